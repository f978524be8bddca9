"""What can give a job its place in the queue, and the latest starts behind the urgent reasons."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from .run import Job, RunKey


class RankReason(StrEnum):
    """In the default policy's order of precedence. Each reads as the end of "it is ahead because of"."""

    BOOST = "a boost"
    TIMEOUT = "a timeout or alert that is near"
    DEADLINE = "a deadline at risk"
    WIDE_TURN = "a wide task's turn"
    PROMISE = "the max_delay promise"
    LATE_DEADLINE = "a deadline that will be missed"
    BACKFILL_TURN = "a backfill's turn"
    MOVED_UP = "the work that its run must do to keep the max_delay promise"
    WEIGHT = "its priority_weight"
    LONG_WAIT = "a long wait"
    WORK_LEFT = "the work left in its run"
    BACKFILL = "being a backfill"
    SENSOR = "being a sensor that could only poll"
    POLICY = "the policy's order"


class QueuePlace(NamedTuple):
    """A position in the default order: lower is sooner."""

    level: float  # minus the priority
    score: float


@dataclass(slots=True)
class LatestStarts:
    """What one review of the promise found."""

    times: dict[RankReason, dict[RunKey, dict[str, float]]] = field(default_factory=dict)  # by job name
    stock_ends: dict[RunKey, float] = field(default_factory=dict)
    stock_starts: dict[RunKey, dict[str, float]] = field(default_factory=dict)  # only of runs with a sensor
    places: dict[RunKey, QueuePlace] = field(default_factory=dict)  # of the runs that move up

    def lower(self, reason: RankReason, job: Job, time: float) -> None:
        own = self.times.setdefault(reason, {}).setdefault(job.run.key, {})
        if time < own.get(job.name, time + 1):
            own[job.name] = time

    def of(self, reason: RankReason, job: Job) -> float | None:
        return _look_up(self.times.get(reason, {}), job)

    def stock_start(self, job: Job) -> float | None:
        return _look_up(self.stock_starts, job)


def _look_up(times: dict[RunKey, dict[str, float]], job: Job) -> float | None:
    """The instances of a task that has been expanded since the review take the time of the whole task."""
    own = times.get(job.run.key)
    return own.get(job.name, own.get(job.task.task_id)) if own else None
