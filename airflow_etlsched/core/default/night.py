"""When the present backlog will be done, and so which runs must not wait for shorter ones.

Shortest-first leaves the longest runs to the end of a burst, where they finish alone on an idle cluster.
"""

from __future__ import annotations

import math

from ..model.dag import Task
from ..state import State
from .goals import Goal

PATH_MARGIN = 0.25  # a run takes longer than its longest path: stages are uneven and estimates are off
TOLERANCE = 0.02  # how much longer a busy spell may get so that short runs go first
FILLS_ITS_POOL = 0.9  # such a run leaves no slots idle when it goes last
TRIFLE = 0.05  # runs this short go first after all, if between them they are no more than this share of the night
LONGEST_NIGHT = 86400.0
INFLOW_WEIGHT = 3.0


class Resource:
    """A pool, or a set of pools that some tasks may choose from."""

    __slots__ = ("backlog", "slot_share", "worker_share")

    def __init__(self, slots: float, workers: float) -> None:
        self.slot_share = 1 / max(slots, 1)
        self.worker_share = 1 / max(workers, 1)
        self.backlog = 0.0  # seconds that it needs for the live work not yet started


class Night:
    def __init__(self, state: State) -> None:
        self._state = state
        self.resources: dict[tuple[str, ...] | str, Resource] = {}
        self._distinct: list[Resource] = []
        self._goals: set[Goal] = set()
        self._busy_since = state.now
        self._courtesy = 0.0  # work that may pass the hurried runs
        self._end = state.now
        self._longest: Goal | None = None
        self._longest_end = -math.inf
        self._last_arrival = -math.inf
        self._arrivals = 0
        self._mean_gap = math.inf
        self._mean_work = 0.0

    def add_resource(self, key: tuple[str, ...] | str, task: Task) -> Resource:
        pools = tuple(sorted(task.costs))
        if pools not in self.resources:
            slots = sum(self._state.capacity.get(pool, 0) for pool in pools)
            self.resources[pools] = Resource(slots, self._state.parallelism)
            self._distinct.append(self.resources[pools])
        resource = self.resources[key] = self.resources[pools]
        return resource

    def note_arrival(self, goal: Goal) -> None:
        """Runs that arrive together count as one arrival: a burst is not a stream."""
        if not self._goals or goal.run.arrival < self._busy_since:
            self._busy_since = goal.run.arrival
        self._goals.add(goal)
        gap = goal.run.arrival - self._last_arrival
        if gap > 0:
            self._last_arrival = goal.run.arrival
            self._mean_gap = gap if self._mean_gap == math.inf else self._mean_gap + (gap - self._mean_gap) / 8
        if gap >= 0:
            self._arrivals += 1
            self._mean_work += (goal.work - self._mean_work) / min(self._arrivals, 32)

    def forget(self, goal: Goal) -> None:
        self._goals.discard(goal)
        if goal is self._longest:
            self._longest, self._longest_end = None, -math.inf

    def update(self, now: float, changed: list[Goal]) -> None:
        """Set the slack of the goals that have changed, which include all that are being hurried."""
        for goal in changed:
            if now + goal.span > self._longest_end:
                self._longest, self._longest_end = goal, now + goal.span
        end, backlog = self._longest_end, 0.0
        for resource in self._distinct:
            backlog += resource.backlog
            if now + resource.backlog > end:
                end = now + resource.backlog
        length = end - (self._busy_since if self._busy_since > now - LONGEST_NIGHT else now - LONGEST_NIGHT)
        self._end = end + TOLERANCE * length
        hurried = longest = 0.0
        for goal in changed:
            goal.slack = self._slack(goal, now)
            if not goal.slack:
                hurried, longest = hurried + goal.work, max(longest, goal.span)
        if hurried > FILLS_ITS_POOL * longest:
            self._courtesy = backlog - hurried  # the hurried runs leave no slots idle at the end
        elif longest:
            self._courtesy = self._trifles(TRIFLE * length)

    def _trifles(self, most: float) -> float:
        """The work of the runs that were short from the start. The remains of a long run can wait."""
        work = 0.0
        for goal in self._goals:
            if goal.run.dag.critical_seconds <= most:
                work += goal.work
                if work > most:
                    return 0.0
        return work

    def _slack(self, goal: Goal, now: float) -> float:
        if goal.work > FILLS_ITS_POOL * goal.span:
            return math.inf
        slack = self._end - now - goal.span - PATH_MARGIN * goal.path
        if slack > 0.01 * goal.span:
            return slack
        if goal.span > goal.path:
            # Hurrying a run that is held by max_active_tasks takes many slots, and gains nothing while work keeps
            # arriving: then this backlog is not the end of the night.
            inflow = self._mean_work / max(self._mean_gap, now - self._last_arrival, 1e-9)
            if slack + INFLOW_WEIGHT * min(inflow, 1.0) * goal.span > 0.01 * goal.span:
                return goal.span / 10
        return 0.0

    def hurried_score(self, goal: Goal, now: float) -> float:
        """The run's size no longer counts: only its jobs' slack, and some of the time that it still has to spare."""
        score = (goal.path if goal.path == goal.span else 0.0) + 0.5 * max(0.0, self._end - now - goal.span)
        return score + (goal.work_weight + 1) * self._courtesy
