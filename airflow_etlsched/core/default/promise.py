"""The promise: no run ends more than `max_delay` later than under stock Airflow, nor past a limit that it would meet.

A review plays the twin of stock Airflow, and so learns when each run is due. Runs that would end too late in the usual
order move up in it, and each job gets a latest start, which guards the run's longest path.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from ..model.analysis import job_weight
from ..model.reason import LatestStarts, RankReason
from ..model.run import RUNNING, Run
from ..options import NO_PROMISE, MaxDelay, PolicyOptions
from ..state import State
from .deadlines import sort_out_deadlines
from .priority import keeps_order
from .run_order import places_needed
from .time_limits import follow_stock, meet_time_limits
from .twin.backward import latest_starts
from .twin.run_graph import Node, RunGraph
from .twin.stock import StockTwin

# Estimates are wrong, so only a part of `max_delay` is planned for: a share of it and some seconds, within a cap.
SPENT_SHARE, SPENT_SECONDS, SPENT_AT_MOST = 0.4, 200.0, 0.85
SAFE_LAG = 0.5  # of that part: a job that starts no more than this after stock Airflow would start it is in time
BACKFILL_STRETCH = 8.0  # a backfill keeps at least this fraction of the pace that stock Airflow would give it


class Promise:
    def __init__(self, policy: PolicyOptions) -> None:
        self._max_delay, self._max_wait = policy.max_delay or NO_PROMISE, policy.max_wait
        self._twin = StockTwin()
        self._jobs_timed = 0

    @property
    def size(self) -> int:
        """What a review costs: the steps that it played, or the jobs that it gave latest starts."""
        return max(self._twin.size, self._jobs_timed)

    def note(self, run: Run) -> None:
        """A run that is new, has been read again or has gained jobs, whether it is active or over."""
        self._twin.note(run)

    def catch_up(self, state: State) -> Iterator[None]:
        """While no job waits, this is all that is needed: it lets the twin forget what is settled."""
        return self._twin.play(state)

    def review(self, state: State) -> Iterator[None]:
        """Works in short steps, between which the state may change, and ends by giving the state its latest starts."""
        twin, found = self._twin, LatestStarts()
        yield from twin.play(state)
        graphs = [graph for graph in twin.active if not graph.run.speculative]
        self._record_stock_times(graphs, found)
        due = {
            graph.end: graph.stock_end + _spent(self._max_delay, graph.stock_end - graph.run.arrival)
            for graph in graphs
            if not graph.run.backfill and graph.stock_end < math.inf and self._max_delay != NO_PROMISE
        }
        follow_stock(self._teardown_lags(graphs), RankReason.PROMISE, found)
        due_by_limits = meet_time_limits(state, graphs, found)
        self._pace_backfills(graphs, found)
        yield
        in_reach = sort_out_deadlines(state, twin, found)
        if in_reach:
            yield from latest_starts(state, in_reach, found, RankReason.DEADLINE)
        for earlier in (due_by_limits, in_reach):
            due |= {node: min(time, due.get(node, math.inf)) for node, time in earlier.items()}
        due_runs = {graph: due[graph.end] for graph in graphs if graph.end in due}
        found.places = places_needed(state, due_runs, self._max_wait)
        yield
        lags = {
            graph.run: SAFE_LAG * (time - graph.stock_end)
            for graph, time in due_runs.items()
            if graph.run.key not in state.waiters and time > graph.stock_end
        }
        if due:
            yield from latest_starts(state, due, found, RankReason.PROMISE, lags)
        for graph in graphs:
            if keeps_order(graph.run, graph.jobs):
                _keep_own_order(graph, found)
        self._jobs_timed = sum(len(times) for by_run in found.times.values() for times in by_run.values())
        state.promise(found)

    @staticmethod
    def _record_stock_times(graphs: list[RunGraph], found: LatestStarts) -> None:
        for graph in graphs:
            if graph.stock_end < math.inf:
                found.stock_ends[graph.run.key] = graph.stock_end
            if graph.sensors:
                starts = {node.job.name: node.stock_start for node in graph.sensors if node.job}
                found.stock_starts[graph.run.key] = {name: time for name, time in starts.items() if time < math.inf}

    def _teardown_lags(self, graphs: list[RunGraph]) -> dict[Node, float]:
        """What a setup task has started stays up no longer than under stock Airflow, plus `max_delay`."""
        lags: dict[Node, float] = {}
        for graph in graphs:
            for task in graph.teardowns:
                teardown = graph.last[task]
                for node in graph.nodes:
                    job = node.job
                    if job and job.task.task_id in task.teardown_of and job.first_started is not None:
                        spent = _spent(self._max_delay, teardown.stock_start - node.stock_start)
                        lag = job.first_started - node.stock_start + spent
                        if math.isfinite(lag):
                            lags[teardown] = min(lag, lags.get(teardown, lag))
        return lags

    def _pace_backfills(self, graphs: list[RunGraph], found: LatestStarts) -> None:
        for graph in graphs:
            run = graph.run
            for node in graph.nodes if run.backfill else ():
                if node.job and node.job.status < RUNNING and node.stock_start < math.inf:
                    turn = run.arrival + self._max_wait + BACKFILL_STRETCH * (node.stock_start - run.arrival)
                    found.lower(RankReason.BACKFILL_TURN, node.job, turn)


def _spent(max_delay: MaxDelay, turnaround: float) -> float:
    allowance = max_delay.allowance(turnaround)
    return min(SPENT_SHARE * allowance + SPENT_SECONDS, SPENT_AT_MOST * allowance)


def _keep_own_order(graph: RunGraph, found: LatestStarts) -> None:
    """A job is as urgent as any of its run that has a lower weight, and so has to wait for it."""
    jobs = sorted((job for job in graph.jobs if job.status < RUNNING), key=job_weight)
    for by_run in found.times.values():
        if times := by_run.get(graph.run.key):
            earliest = among_lighter = math.inf
            weight = None
            for job in jobs:
                if job_weight(job) != weight:
                    weight, among_lighter = job_weight(job), earliest
                if (time := min(times.get(job.name, math.inf), among_lighter)) < math.inf:
                    times[job.name], earliest = time, min(earliest, time)
