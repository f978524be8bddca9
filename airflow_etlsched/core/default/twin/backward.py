"""The latest start of each job: pack the remaining work backwards from the times that it is due."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from heapq import heappop, heappush

from ...model.reason import LatestStarts, RankReason
from ...model.run import RUNNING, Job, Run
from ...state import State
from .list_schedule import EVENTS_PER_PAUSE
from .run_graph import Node

PADDING_PER_OVERRUN = 3.0  # of the path from a job to its run's end
OWN_PADDING = 2.0  # times as much for the job itself: errors along a path partly cancel, and one job's do not

Use = tuple[object, float, int]  # which pool or limit, its size, and how much of it a job takes


def unstarted_ancestors(targets: Iterable[Node], seen: set[Node]) -> list[Node]:
    """The targets and all that they wait for, in any run, other than what has started or is in `seen`."""
    found: list[Node] = []
    stack = list(targets)
    while stack:
        node = stack.pop()
        if node not in seen and not ((job := node.job) and job.status >= RUNNING):
            seen.add(node)
            found.append(node)
            stack += node.parents
    return found


class _Slots:
    """A pool or a limit, filled from the end of time."""

    __slots__ = ("_taken", "_unused")

    def __init__(self, size: float) -> None:
        self._unused = size
        self._taken: list[tuple[float, float]] = []  # a heap: minus the time from which they are taken, and how many

    def take(self, slots: float, end: float) -> float:
        """The latest time up to `end` until which that many are free."""
        while self._unused < slots and self._taken:
            minus_time, count = heappop(self._taken)
            self._unused += count
            end = min(end, -minus_time)
        self._unused -= slots
        return end

    def hold_from(self, start: float, slots: float) -> None:
        heappush(self._taken, (-start, slots))


def latest_starts(
    state: State,
    due: Mapping[Node, float],
    found: LatestStarts,
    reason: RankReason,
    lags: Mapping[Run, float] | None = None,
) -> Iterator[None]:
    """Adds them to `found`, pausing now and then.

    Without `lags`, all the work is packed into the pools together. With them, the caller has seen to the order of the
    runs, so each has the pools to itself, and no job need start sooner than its run's lag after stock Airflow's start.
    """
    ends = {node: due.get(node, math.inf) for node in unstarted_ancestors(due, set())}
    children_left = Counter([parent for node in ends for parent in node.parents])
    heap = sorted([(-end, -node.head, node.order, node) for node, end in ends.items() if node not in children_left])
    capacities: dict[object, _Slots] = {}
    padding, placed = PADDING_PER_OVERRUN * state.overrun.measured, 0
    while heap:
        node = heappop(heap)[-1]
        start = ends[node] - node.estimate
        if job := node.job:
            start = _place(node, ends[node], _uses(node, job, None if lags is None else job.run, state), capacities)
            latest = start - padding * (job.task.tail + OWN_PADDING * node.estimate)
            if lags and job.run in lags:
                latest = max(latest, node.stock_start + lags[job.run])
            found.lower(reason, job, latest)
        for parent in node.parents:
            if parent in ends:
                ends[parent] = min(ends[parent], start)
                children_left[parent] -= 1
                if not children_left[parent]:
                    heappush(heap, (-ends[parent], -parent.head, parent.order, parent))
        if not (placed := placed + 1) % EVENTS_PER_PAUSE:
            yield


def _uses(node: Node, job: Job, owner: Run | None, state: State) -> list[Use]:
    if not (line := node.home):
        return []
    size = line.pool.size if len(job.choices) == 1 else sum([state.capacity.get(pool, 0) for pool, _ in job.choices])
    uses: list[Use] = [((line.pool, owner), size, line.slots)]
    if state.parallelism < size:
        uses.append((owner, state.parallelism, 1))
    return uses + [(limit, limit.size, 1) for limit in node.own_limits] if node.own_limits else uses


def _place(node: Node, end: float, uses: list[Use], capacities: dict[object, _Slots]) -> float:
    for key, size, slots in uses:
        if key not in capacities:
            capacities[key] = _Slots(size)
        end = capacities[key].take(slots, end)
    for key, _, slots in uses:
        capacities[key].hold_from(end - node.estimate, slots)
    return end - node.estimate
