"""Which deadlines need help: those that the usual order would miss, and that can still be met."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import accumulate
from typing import cast

from ..model.dag import Task
from ..model.run import Run
from ..state import State
from .goals import Goal

MAX_DEADLINES_PER_RUN = 32  # each costs a walk of the run; beyond this, neighbours share the earlier one


def deadline_groups(run: Run) -> list[tuple[float, list[Task]]]:
    tasks_by_time: dict[float, list[Task]] = defaultdict(list)
    for task, time in run.deadlines.items():
        tasks_by_time[time].append(task)
    times = sorted(tasks_by_time)
    size = math.ceil(len(times) / MAX_DEADLINES_PER_RUN)
    return [
        (times[first], [task for time in times[first : first + size] for task in tasks_by_time[time]])
        for first in range(0, len(times), size)
    ]


def goals_at_risk(state: State, goals: Iterable[Goal]) -> set[Goal]:
    now = state.now
    reachable = []
    for goal in goals:
        if goal.ready or goal.running:
            goal.measure(now)
            if now + max(goal.span, goal.work) <= goal.deadline:
                reachable.append(goal)
    if not any(goal.ready for goal in reachable):
        return set()
    reachable.sort(key=lambda goal: (goal.deadline, goal.tie_break))

    rivals = _Rivals(state)
    caution = 1.1 + 2 * state.overrun
    slack = {goal: (goal.deadline - now) / caution - rivals.delay(goal) - goal.work - goal.span for goal in reachable}
    # Helping one goal delays the others, which can put them at risk in turn.
    at_risk: set[Goal] = set()
    promoted = 0.0
    for goal in sorted(reachable, key=slack.__getitem__):
        if slack[goal] > promoted * caution:
            break
        at_risk.add(goal)
        promoted += goal.work
    return at_risk - _given_up([goal for goal in reachable if goal in at_risk], now)


def _given_up(by_deadline: list[Goal], now: float) -> set[Goal]:
    """When not all can be met, give up the largest: that misses the fewest (Moore and Hodgson, 1968)."""
    given_up = set()
    kept: dict[str, list[tuple[float, int, Goal]]] = defaultdict(list)
    busy: dict[str, float] = defaultdict(float)
    counted: dict[Run, float] = defaultdict(float)  # a run's later deadlines mostly repeat its earlier ones' jobs
    for number, goal in enumerate(by_deadline):
        if not goal.ready:
            continue
        pool = goal.ready[0][3].choices[0][0]
        work = max(goal.work - counted[goal.run], 0.0) if not goal.shared else 0.0
        counted[goal.run] += work
        heappush(kept[pool], (-work, -number, goal))
        busy[pool] += work
        if now + busy[pool] > goal.deadline:
            minus_work, _, largest = heappop(kept[pool])
            busy[pool] += minus_work
            given_up.add(largest)
    return given_up


class _Rivals:
    """The work that the usual order puts ahead of a run."""

    def __init__(self, state: State) -> None:
        self._state = state
        goals = [cast(Goal, run.lanes[0]) for run in state.runs.values()]
        ranked = sorted((self._rank(goal), goal.work) for goal in goals)
        self._ranks = [rank for rank, _ in ranked]
        self._work_up_to = [0.0, *accumulate(work for _, work in ranked)]
        self._drain: dict[str, float] = {}

    def _rank(self, goal: Goal) -> tuple[bool, float]:
        return goal.run.backfill, goal.size

    def delay(self, urgent: Goal) -> float:
        whole = cast(Goal, urgent.run.lanes[0])
        ahead = self._work_up_to[bisect_right(self._ranks, self._rank(whole))] - urgent.work
        return ahead + (self._time_to_drain(urgent.ready[0][3].choices[0][0]) if urgent.ready else 0.0)

    def _time_to_drain(self, pool: str) -> float:
        if pool not in self._drain:
            state = self._state
            left = sum(seconds * job.slots for seconds, job in state.pools[pool].releases(state.now))
            self._drain[pool] = left / max(min(state.capacity.get(pool, 0), state.parallelism), 1)
        return self._drain[pool]
