"""Among the runs that have waited too long, the one in each pool that has waited longest.

Only it passes the other starved runs, which keep the usual order. Serving them all in turn would end shortest-first
whenever the cluster is busy for longer than `max_wait`.
"""

from __future__ import annotations

from heapq import heappop, heappush
from itertools import count
from typing import Any

from .goals import ELDEST, STARVED, Goal

_Place = tuple[float, tuple[Any, ...], int, Goal]  # idle since, a tie-break, a number, the goal


class Starved:
    def __init__(self) -> None:
        self.waiting: dict[str, list[_Place]] = {}  # heaps by pool, which keep stale places until they surface
        self._places: dict[Goal, tuple[str, float]] = {}
        self._eldest: dict[str, Goal] = {}
        self._numbers = count()

    def is_eldest(self, goal: Goal) -> bool:
        """Also enters the goal, which must be starved, for the next election."""
        pool, since = goal.ready[0][3].choices[0][0], goal.run.idle_since
        if self._places.get(goal) != (pool, since):
            self._places[goal] = (pool, since)
            heappush(self.waiting.setdefault(pool, []), (since, goal.tie_break, next(self._numbers), goal))
        return self._eldest.get(pool) is goal

    def elect(self) -> list[Goal]:
        """The goals whose tier has to change."""
        changed = []
        for pool, heap in tuple(self.waiting.items()):
            since, _, _, goal = heap[0]
            if goal.tier == ELDEST and goal.head and self._eldest.get(pool) is goal and goal.run.idle_since == since:
                continue
            while heap:
                since, _, _, goal = heap[0]
                if self._places.get(goal) == (pool, since):
                    if goal.head and goal.tier in (ELDEST, STARVED):
                        break
                    del self._places[goal]
                heappop(heap)
            former = self._eldest.pop(pool, None)
            if heap:
                self._eldest[pool] = goal
                if goal.tier != ELDEST:
                    changed.append(goal)
            else:
                del self.waiting[pool]
            if former and former.tier == ELDEST and former is not self._eldest.get(pool):
                changed.append(former)
        return changed
