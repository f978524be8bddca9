"""When a run with a `dagrun_timeout` must stop giving way. Missing it fails the run, so every margin is generous."""

from __future__ import annotations

import math
from collections import defaultdict
from heapq import nlargest

from ..model.run import DONE, RunKey
from ..state import State
from .goals import Goal

OWN_MARGIN = 2.0  # times a run's own estimates
SHARED_MARGIN = 1.25  # times those of many runs, whose errors partly cancel
REVIEWS_PER_TIMEOUT = 20
SECONDS_PER_RUN = 0.1  # between reviews at the least, since each walks all runs


class Timeouts:
    def __init__(self, state: State) -> None:
        self._state = state
        self.goals: dict[Goal, None] = {}  # of the runs that have one
        self._needed: dict[RunKey, float] = {}  # seconds, with those that time out sooner going first
        self._earliest = self._due = -math.inf

    def note_arrival(self) -> None:
        self._due = self._earliest

    def urgent_from(self, goal: Goal) -> float:
        run = goal.run
        alone = OWN_MARGIN * (goal.span + goal.work)
        among_others = SHARED_MARGIN * (1 + 2 * self._state.overrun) * self._needed.get(run.key, 0.0)
        return run.times_out - max((run.times_out - run.started) / 2, alone, among_others)

    def review(self) -> list[Goal]:
        """The goals that need more time than was thought."""
        state, before = self._state, self._needed
        if state.now < self._due:
            return []
        blocked, work, self._needed = _longest_waits(state), 0.0, {}
        for goal in sorted(self.goals, key=lambda goal: (goal.run.times_out, goal.tie_break)):
            goal.measure(state.now)
            work += goal.work
            wait = max((blocked[job.choices[0][0]] for *_, job in goal.members if job.status != DONE), default=0.0)
            self._needed[goal.run.key] = goal.span + work + wait
        shortest = min(goal.run.times_out - goal.run.started for goal in self.goals)
        self._earliest = state.now + SECONDS_PER_RUN * len(state.runs)
        self._due = max(self._earliest, state.now + shortest / REVIEWS_PER_TIMEOUT)
        return [goal for goal in self.goals if self._needed[goal.run.key] > before.get(goal.run.key, 0.0)]


def _longest_waits(state: State) -> dict[str, float]:
    """For each pool, how long the jobs that we know of could keep all its slots, or all workers, once started."""
    lengths: dict[str, list[tuple[float, int]]] = defaultdict(list)
    for run in state.runs.values():
        for job in run.jobs:
            if job.status != DONE:
                lengths[job.choices[0][0]].append((job.shortest, job.slots))
    workers = _full_for([(seconds, 1) for own in lengths.values() for seconds, _ in own], state.parallelism)
    waits = {pool: max(_full_for(own, state.pools[pool].capacity), workers) for pool, own in lengths.items()}
    return defaultdict(float, waits)


def _full_for(jobs: list[tuple[float, int]], slots: float) -> float:
    for seconds, width in nlargest(int(slots), jobs) if slots < math.inf else ():
        slots -= width
        if slots <= 0:
            return seconds
    return 0.0
