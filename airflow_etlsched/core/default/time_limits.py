"""Limits that fail a task or page someone: `dagrun_timeout`, deadline alerts, and sensors' timeouts.

Work that such a limit depends on follows stock Airflow's schedule job by job, lagging by no more than half of the time
that stock Airflow would have to spare.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping

from ..model.reason import LatestStarts, RankReason
from ..model.run import DONE, RUNNING
from ..state import State
from .twin.backward import unstarted_ancestors
from .twin.run_graph import Node, RunGraph

SPARE_SPENT = 0.5
FAR_OFF = 86400.0  # a sensor's timeout this long after all runs have ended constrains nothing


def meet_time_limits(state: State, graphs: list[RunGraph], found: LatestStarts) -> dict[Node, float]:
    """Adds latest starts to `found`, and returns when the steps that limits wait for are due."""
    lags: dict[Node, float] = {}
    missed: dict[Node, float] = {}
    for target, limit, head_start in _limits(state, graphs, found):
        spare = limit - target.stock_done
        if not math.isfinite(spare):
            continue
        # A limit that we set running sooner than stock Airflow would have also runs out that much sooner.
        lag = SPARE_SPENT * spare if spare >= 0 else max(spare, -head_start)
        lags[target] = min(lag, lags.get(target, lag))
        if spare < -head_start and limit > state.now:
            missed[target] = spare
    follow_stock(lags, RankReason.TIMEOUT, found)
    follow_stock(missed, RankReason.LATE_DEADLINE, found)
    return {target: target.stock_done + lag for target, lag in lags.items()}


def follow_stock(lags: Mapping[Node, float], reason: RankReason, found: LatestStarts) -> None:
    """Each target, and all that it waits for, starts at most its lag after stock Airflow would have started it."""
    seen: set[Node] = set()
    for target in sorted(lags, key=lags.__getitem__):
        for node in unstarted_ancestors([target], seen):
            if node.job and node.stock_start < math.inf:
                found.lower(reason, node.job, node.stock_start + lags[target])


def _limits(state: State, graphs: list[RunGraph], found: LatestStarts) -> Iterator[tuple[Node, float, float]]:
    """What has to be done, by when, and how much sooner than under stock Airflow the clock was started."""
    unexplained: list[float] = []  # timeouts of sensors that may be waiting for anything
    for graph in graphs:
        run = graph.run
        if run.timeout:
            yield graph.end, run.started + run.timeout, max(graph.begin.stock_start - run.started, 0.0)
        if run.alert is not None:
            yield graph.end, run.alert, 0.0
        for sensor in graph.sensors:
            job = sensor.job
            if job is None or job.status == DONE or job.task.sensor_timeout == math.inf:
                continue
            timeout, needs = job.task.sensor_timeout, run.unmet_needs(job.task)
            opened = max(state.now, sensor.stock_start) if job.first_started is None else job.first_started
            for target in (target for need in needs for target in graph.targets_of(need)):
                if timeout is not None:
                    yield target, opened + timeout, max(sensor.stock_start - opened, 0.0)
                elif job.first_started is not None:
                    yield target, target.stock_done, 0.0
            if timeout is not None and job.first_started is not None and not any(need.sure for need in needs):
                unexplained.append(opened + timeout)
    last_end = max(found.stock_ends.values(), default=state.now)
    unexplained = sorted(limit for limit in unexplained if state.now < limit < last_end + FAR_OFF)
    for graph in graphs if unexplained else ():
        yield from _limits_of_unknown_producers(graph, unexplained, found)


def _limits_of_unknown_producers(
    graph: RunGraph, timeouts: list[float], found: LatestStarts
) -> Iterator[tuple[Node, float, float]]:
    """Any job that stock Airflow would finish before a sensor gives up may be the one that it waits for. A whole run
    is held to that limit. Holding every job to it would leave no order but stock's, so jobs only catch up toward it."""
    for node in graph.nodes:
        if (position := bisect_left(timeouts, node.stock_done)) < len(timeouts):
            if node is graph.end:
                yield node, timeouts[position], 0.0
            elif node.job and node.job.status < RUNNING:
                lag = SPARE_SPENT * (timeouts[position] - node.stock_done)
                found.lower(RankReason.TIMEOUT, node.job, node.stock_start + lag)
