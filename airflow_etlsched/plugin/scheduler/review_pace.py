"""When a scheduler works on the promise, and for how long."""

from __future__ import annotations

import math
import time

from sqlalchemy.orm import Session

from ...core.model.run import RunKey
from ..sync.promise_review import PromiseReview
from ..sync.state_sync import StateSync

SHARE = 0.02  # of the scheduler's time, in the long run
MOST_SAVED = 1.5  # seconds, so that a restart or a burst of runs gets its review at once
MOST_PER_LOOP = 0.25  # seconds
INTERVAL = 1.0  # seconds between reviews, unless a run has arrived or a pool was resized
IDLE_INTERVAL = 10.0  # the same, while no task could start or none has to wait


class ReviewPace:
    def __init__(self, sync: StateSync) -> None:
        self._sync, self._review = sync, PromiseReview(sync)
        self._saved, self._saved_at = MOST_SAVED, time.monotonic()
        self._began = -math.inf
        self._runs: set[RunKey] = set()  # active when the last review began
        self._capacity: dict[str, float] = {}  # of each pool, then

    @property
    def is_overdue(self) -> bool:
        """It is worth reading the database for the promise alone."""
        waits = self._review.is_under_way or time.monotonic() > self._began + IDLE_INTERVAL
        return waits and self._seconds_saved() > MOST_PER_LOOP / 2

    def step(self, session: Session, is_contended: bool, deadline: float) -> None:
        started, seconds = time.monotonic(), self._seconds_saved()
        if seconds <= 0 or started > deadline:
            return
        if not self._review.is_under_way:
            views, capacity = self._sync.views, self._sync.state.capacity
            has_news = is_contended and (capacity != self._capacity or not self._runs.issuperset(views))
            if not has_news and started < self._began + (INTERVAL if is_contended else IDLE_INTERVAL):
                return
            self._began, self._runs, self._capacity = started, set(views if is_contended else ()), capacity
        until = min(started + min(seconds, MOST_PER_LOOP), deadline)
        self._review.work(session, is_contended, lambda: time.monotonic() > until)
        self._saved, self._saved_at = seconds - (time.monotonic() - started), started

    def _seconds_saved(self) -> float:
        return min(self._saved + SHARE * (time.monotonic() - self._saved_at), MOST_SAVED)
