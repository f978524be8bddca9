"""How far jobs have lately run past their estimates."""

from __future__ import annotations

import math
from bisect import bisect_left

from .run import Job, JobKey

MEMORY = 50  # finished jobs
ASSUMED = 0.04  # for each of those that has not been seen yet
UNIT = 1e6  # whole numbers add up to the same total in any order


class Overrun:
    def __init__(self) -> None:
        self.mean = ASSUMED  # of ln(actual / estimated duration), counting an early end as 0
        self._recent: list[tuple[float, JobKey, int]] = []
        self._total = 0

    @property
    def measured(self) -> float:
        """`mean`, without the allowance for jobs not yet seen."""
        return self._total / UNIT / (len(self._recent) or 1)

    def copy(self) -> Overrun:
        other = Overrun()
        other.mean, other._recent, other._total = self.mean, list(self._recent), self._total
        return other

    def add(self, job: Job) -> None:
        """A finished job. Jobs may come in any order, and more than once."""
        if not job.took or not job.estimate or job.task.polls:
            return
        recent = self._recent
        position = bisect_left(recent, (job.ended, job.key))
        if position < len(recent) and recent[position][1] == job.key:
            return
        error = round(UNIT * math.log(job.took / job.estimate)) if job.took > job.estimate else 0
        recent.insert(position, (job.ended, job.key, error))
        self._total += error
        if len(recent) > MEMORY:
            self._total -= recent.pop(0)[2]
        self.mean = (self._total / UNIT + ASSUMED * (MEMORY - len(recent))) / MEMORY
