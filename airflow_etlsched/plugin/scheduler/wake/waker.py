"""The scheduler's sleep, which ends when something happens, and the choice of runs for the loop after it."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from airflow.utils.session import create_session

from .activity import Activity, Counts, polling_connection
from .agenda import Agenda
from .reports import Reports
from .sensors import Sensors

# Polls are this far apart just after something has happened, and spread out while nothing does.
SHORTEST_PAUSE = 0.015
LONGEST_PAUSE = 0.25
PAUSE_WHILE_EXECUTING = 0.01  # as a share of the time since the last event
PAUSE_OTHERWISE = 0.1
PAUSE_PER_POLL = 10  # times as long as the quickest recent poll took
REST_AFTER_FAILURE = 10.0

log = logging.getLogger(__name__)


class Waker:
    def __init__(
        self, job_id: int, executors: Sequence[Any], dag_of: Callable[..., Any], runs_per_loop: int, sleep: float
    ) -> None:
        self.reports = Reports(executors)
        self._new_agenda = partial(Agenda, runs_per_loop, sleep)
        self.agenda = self._new_agenda()
        self._activity = Activity()
        self._sensors = Sensors(job_id, self.reports, dag_of)
        self._polled: Counts | None = None  # just now, by the sleep that this loop follows
        self._is_reviewed = True
        self._occupied = 0  # workers, when the last loop began
        self._last_event = time.monotonic()
        self._poll_seconds = 0.0
        self._rest_until = -math.inf

    def before_loop(self) -> list[int] | None:
        """The runs to examine, or None to leave the choice to Airflow."""
        if time.monotonic() < self._rest_until:
            return None
        with self._resting_on_failure():
            self._review()
            counts, self._polled, self._is_reviewed = self._polled, None, False
            if counts is None:
                with polling_connection() as connection:
                    counts = self._activity.read(connection)
            has_changed = counts != self._activity.counts
            with create_session() as session:
                left = self._activity.advance(session, counts)
            if has_changed or left:
                self._last_event = time.monotonic()
            self.reports.note_ended(left)
            self.agenda.hurry(left.values())
            # Airflow asks executors only after it has queued tasks, and would so see a freed worker a loop late.
            if self.reports.is_full:
                self.reports.collect(self.reports.wait(0))
            self._occupied = self.reports.occupied
            return self.agenda.choose()
        return None

    @property
    def saw_scheduled_tasks(self) -> bool:
        """When this loop began. One that is scheduled later changes the counts, and so brings another loop."""
        return bool(self._activity.counts.scheduled)

    def sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        if time.monotonic() >= self._rest_until:
            with self._resting_on_failure():
                self._review()
                if self.reports.occupied >= self._occupied or not self.saw_scheduled_tasks:
                    self._wait(min(until, time.monotonic() + self.agenda.seconds_until_needed()))
                return
        time.sleep(max(0.0, until - time.monotonic()))

    def _wait(self, until: float) -> None:
        """Counts are compared with those from before the last loop, so that nothing is missed that happened in it."""
        if time.monotonic() >= until:
            return
        with polling_connection() as connection:
            next_poll = time.monotonic() + self._pause()
            while True:
                is_reported = self.reports.collect(self.reports.wait(min(until, next_poll) - time.monotonic()))
                started = time.monotonic()
                if is_reported or started >= min(until, next_poll):
                    counts = self._activity.read(connection)
                    if is_reported or started >= until or counts != self._activity.counts:
                        self._polled = counts
                        return
                    took = time.monotonic() - started
                    self._poll_seconds = min(took, 1.1 * self._poll_seconds or took)
                    next_poll = time.monotonic() + self._pause()

    def _pause(self) -> float:
        share = PAUSE_WHILE_EXECUTING if self._activity.counts.executing else PAUSE_OTHERWISE
        pause = min(share * (time.monotonic() - self._last_event), LONGEST_PAUSE)
        return max(pause, SHORTEST_PAUSE, PAUSE_PER_POLL * self._poll_seconds)

    def _review(self) -> None:
        if self._is_reviewed:
            return
        self._is_reviewed = True
        with create_session() as session:
            changes = self.agenda.review(session, bool(self._activity.counts.running_runs))
            self.agenda.hurry(self._sensors.review(session, changes))

    @contextmanager
    def _resting_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            log.exception("etlsched: could not follow events; stock timing for %d s", REST_AFTER_FAILURE)
            self._rest_until = time.monotonic() + REST_AFTER_FAILURE
            self.agenda, self._polled, self._is_reviewed = self._new_agenda(), None, True
