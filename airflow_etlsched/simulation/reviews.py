"""When a simulation reviews the promise.

A real scheduler does so every few seconds. That would make a long simulation slow, so each job that arrives or starts
pays for a fixed number of the twin's steps, and a review waits until it is paid for.
"""

from __future__ import annotations

import math
from collections import deque

from ..core.default.promise import Promise
from ..core.model.run import Run
from ..core.options import PolicyOptions
from ..core.state import State

STEPS_PER_JOB = 7.0
STEPS_PER_REVIEW = 15  # what even the smallest review costs
FIRST_CREDIT, MOST_CREDIT = 60_000.0, 100_000.0  # steps
RESERVE = 50_000.0  # that arrivals may not spend, so that a large backlog still gets its regular reviews
TIME_LIMIT_BONUS = 10  # a run with a deadline or a timeout pays this many times as much
# Unless a run arrives, reviews are spread over the time until the last run is due, with some seconds between them.
INTERVAL_SHARE, SHORTEST_INTERVAL = 0.05, 30.0
CATCH_UP_JOBS = 2000


class Reviews:
    def __init__(self, policy: PolicyOptions) -> None:
        self._promise = Promise(policy)
        self._credit = FIRST_CREDIT
        self._new_jobs = 0  # since the last review
        self._unplayed_jobs = 0
        self._started = 0
        self._next = -math.inf

    def note(self, run: Run, jobs: int) -> None:
        self._promise.note(run)
        self._new_jobs += jobs
        self._unplayed_jobs += jobs
        self._credit += STEPS_PER_JOB * jobs * (TIME_LIMIT_BONUS if run.deadlines or run.time_limit < math.inf else 1)

    def before_decision(self, state: State, started: int) -> None:
        """`started` is the number of jobs that have started so far."""
        self._credit += STEPS_PER_JOB * (started - self._started)
        self._started = started
        cost = self._promise.size + STEPS_PER_REVIEW
        is_time = state.now >= self._next
        if (is_time or self._new_jobs) and self._credit >= cost + (0 if is_time else RESERVE) and state.is_contended:
            deque(self._promise.review(state), maxlen=0)
            self._credit = min(self._credit - self._promise.size - STEPS_PER_REVIEW, MOST_CREDIT)
            backlog = max(state.latest_starts.stock_ends.values(), default=state.now) - state.now
            self._next = state.now + max(INTERVAL_SHARE * backlog, SHORTEST_INTERVAL)
            self._new_jobs = self._unplayed_jobs = 0
        elif self._unplayed_jobs > max(CATCH_UP_JOBS, 2 * cost):
            deque(self._promise.catch_up(state), maxlen=0)
            self._unplayed_jobs = 0
