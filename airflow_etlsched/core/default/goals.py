"""The default order's lane: the jobs needed to finish a run, or to meet one of its deadlines."""

from __future__ import annotations

import math
from typing import Any

from ..model.run import Run
from ..queue.ordering import Lane

WORK_WEIGHT = 3.0  # of a goal's remaining work, against a job's slack inside it
BOOST = 2**40  # above any priority_weight
AT_RISK, ELDEST, STARVED, STARVED_BACKFILL, LIVE, BACKFILL = range(6)


def work_weight(slots: float) -> float:
    """A large cluster does any one run's work in no time, but has that many more runs waiting behind it."""
    return WORK_WEIGHT * math.sqrt(min(max(slots / 64, 1.0), 1e4))


class Goal(Lane):
    """A claim's score is minus the longest path from its job's start to the goal."""

    __slots__ = ("alarm", "deadline", "own_seconds", "path", "slack", "span", "work", "work_weight")

    def __init__(self, run: Run, tie_break: tuple[Any, ...], work_weight: float) -> None:
        Lane.__init__(self, run, tie_break)
        self.work_weight = work_weight
        self.deadline = math.inf
        self.work = 0.0  # seconds that its unstarted jobs would keep their pools full
        self.own_seconds = 0.0  # their durations added up, without other runs' jobs
        self.path = 0.0  # longest path left
        self.span = 0.0  # time left if it never waits: its path, or longer under max_active_tasks
        self.slack = math.inf  # about how long it can wait without making the night longer
        self.alarm = math.inf

    @property
    def size(self) -> float:
        return self.work_weight * self.work + self.span

    def measure(self, now: float) -> None:
        ready = self.ready
        path, seconds = 0.0, self.own_seconds
        if ready:
            one_class = ready[0][0] == ready[-1][0]
            path = -(ready[0][1] if one_class else min(claim[1] for claim in ready))
        for job, claim in self.running.items():
            left = job.seconds_left(now)
            seconds += left
            through = left - claim[1] - job.shortest
            if through > path:
                path = through
        capped = seconds / (self.run.dag.max_active_tasks or 1)
        self.path, self.span = path, path if path > capped else capped
