"""One snapshot of the queue for all open pages, taken in the background and only while someone looks."""

from __future__ import annotations

import logging
import math
import threading
import time

from airflow.utils.session import create_session

from ..observer import Observer, Snapshot

MIN_INTERVAL = 2.0
REST_PER_SNAPSHOT = 4  # so that forecasting takes at most a fifth of the API server's time
MAX_WAIT = 0.2
MAX_AGE = 120.0

log = logging.getLogger(__name__)


class SnapshotCache:
    def __init__(self) -> None:
        self._observer: Observer | None = None
        self._snapshot: Snapshot | None = None
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._next_due = -math.inf
        self.failed = False

    def latest(self) -> Snapshot | None:
        """None until a snapshot is ready."""
        with self._lock:
            thread = None
            if time.monotonic() >= self._next_due and not (self._thread and self._thread.is_alive()):
                if time.monotonic() > self._next_due + MAX_AGE:
                    self._snapshot = None
                thread = self._thread = threading.Thread(target=self._take, name="etlsched-snapshot", daemon=True)
                thread.start()
        if thread:
            thread.join(MAX_WAIT)
        return self._snapshot

    def expire(self) -> None:
        self._next_due = min(self._next_due, time.monotonic())

    def _take(self) -> None:
        started = time.monotonic()
        try:
            with create_session(scoped=False) as session:
                self._observer = self._observer or Observer(session)
                if self._snapshot is None:  # ranges take ten times as long, so show the rest first
                    self._snapshot = self._observer.snapshot(session, ranges=False)
                self._snapshot, self.failed = self._observer.snapshot(session), False
        except Exception:
            self._observer, self._snapshot, self.failed = None, None, True
            log.exception("etlsched: cannot work out the queue")
        self._next_due = time.monotonic() + max(MIN_INTERVAL, REST_PER_SNAPSHOT * (time.monotonic() - started))
