"""Which `deadline` hints can still be met. The others stay urgent, but give way to those."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from heapq import heappop, heappush

from ..model.reason import LatestStarts, RankReason
from ..model.run import DONE, RUNNING
from ..state import State
from .sizes import pool_seconds
from .twin.backward import unstarted_ancestors
from .twin.list_schedule import Capacity
from .twin.run_graph import Node, RunGraph
from .twin.stock import StockTwin

MAX_DEADLINES_PER_RUN = 32  # each costs a walk of the run; beyond this, neighbours share the earlier one
MARGIN = 0.1  # of the time from a run's arrival to its deadline, and more if jobs overrun


@dataclass(slots=True)
class _Deadline:
    time: float
    graph: RunGraph
    targets: list[Node]
    pool: Capacity | None = None  # the one that it needs most
    work: float = 0.0  # seconds of that pool, without what earlier deadlines need too


def sort_out_deadlines(state: State, twin: StockTwin, found: LatestStarts) -> dict[Node, float]:
    """Returns when the steps of the deadlines in reach are due, and adds the jobs of the others to `found`."""
    now = state.now
    deadlines = [deadline for graph in twin.active if graph.run.deadlines for deadline in _deadlines_of(graph)]
    deadlines.sort(key=lambda deadline: (deadline.time, deadline.graph.run.key))
    earliest_ends: dict[Node, float] = {}
    counted: set[Node] = set()
    in_reach, late = [], []
    for deadline in deadlines:
        if max(_earliest_end(target, now, earliest_ends) for target in deadline.targets) > deadline.time:
            late.append(deadline)
        else:
            _weigh(deadline, unstarted_ancestors(deadline.targets, counted), state)
            in_reach.append(deadline)
    given_up = _given_up(in_reach, now)
    late += [in_reach[number] for number in sorted(given_up)]

    seen: set[Node] = set()
    for deadline in late:
        for node in unstarted_ancestors(deadline.targets, seen):
            if node.job:  # in the past, and in the order in which they would have had to start
                found.lower(
                    RankReason.LATE_DEADLINE,
                    node.job,
                    min(deadline.time, now) - deadline.graph.end.head + node.head - node.estimate,
                )
    margin = min(MARGIN + state.overrun.mean, 0.5)
    return {
        target: deadline.time - margin * max(deadline.time - deadline.graph.run.arrival, 0.0)
        for number, deadline in enumerate(in_reach)
        if number not in given_up
        for target in deadline.targets
    }


def _deadlines_of(graph: RunGraph) -> list[_Deadline]:
    unfinished = {job.task for job in graph.jobs if job.status != DONE}
    by_time: dict[float, list[Node]] = defaultdict(list)
    for task, time in graph.run.deadlines.items():
        if task in unfinished:
            by_time[time].append(graph.last[task])
    times = sorted(by_time)
    size = math.ceil(len(times) / MAX_DEADLINES_PER_RUN) or 1
    return [
        _Deadline(times[first], graph, [node for time in times[first : first + size] for node in by_time[time]])
        for first in range(0, len(times), size)
    ]


def _earliest_end(target: Node, now: float, ends: dict[Node, float]) -> float:
    """If nothing waited for a slot. It does not recurse: chains outgrow the call stack, and waits can loop."""
    stack = [(target, False)]
    while stack:
        node, has_parents_ends = stack.pop()
        job = node.job
        if has_parents_ends:
            ends[node] = max([now, *(ends[parent] for parent in node.parents)]) + node.estimate
        elif node not in ends:
            ends[node] = now + job.seconds_left(now) if job and job.status == RUNNING else now
            if not job or job.status < RUNNING:
                stack += [(node, True), *((parent, False) for parent in node.parents)]
    return ends[target]


def _weigh(deadline: _Deadline, nodes: list[Node], state: State) -> None:
    work: dict[Capacity, float] = defaultdict(float)
    for node in nodes:
        if (line := node.home) and node.job:
            slots = sum(state.capacity.get(pool, 0) for pool, _ in node.job.choices)
            work[line.pool] += pool_seconds(node.estimate, line.slots, slots, state.parallelism)
    if work:
        deadline.pool, deadline.work = max(work.items(), key=lambda item: item[1])


def _given_up(by_time: list[_Deadline], now: float) -> set[int]:
    """When not all can be met, give up the largest: that misses the fewest (Moore and Hodgson, 1968)."""
    given_up = set()
    kept: dict[Capacity | None, list[tuple[float, int]]] = defaultdict(list)
    busy: dict[Capacity | None, float] = defaultdict(float)
    for number, deadline in enumerate(by_time):
        heappush(kept[deadline.pool], (-deadline.work, -number))
        busy[deadline.pool] += deadline.work
        if now + busy[deadline.pool] > deadline.time:
            minus_work, minus_number = heappop(kept[deadline.pool])
            busy[deadline.pool] += minus_work
            given_up.add(-minus_number)
    return given_up
