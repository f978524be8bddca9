"""When stock ordering takes over from ours, and for how long."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .. import compat

REST_PER_OVERRUN = 10  # after a plan over budget, stock ordering lasts this many times as long as the plan took
MAX_REST = 300.0
TRACEBACK_INTERVAL = 60.0

log = logging.getLogger(__name__)


@contextmanager
def logged(failure: str) -> Iterator[None]:
    """No error of ours may reach the scheduler."""
    try:
        yield
    except Exception:
        log.exception("etlsched: %s", failure)


class Fallback:
    def __init__(self) -> None:
        self.is_permanent = False
        self._stats = compat.metrics()
        self._rest_until = -math.inf
        self._last_traceback = -math.inf

    def skips_this_loop(self) -> bool:
        resting = time.monotonic() < self._rest_until
        if resting:
            self._stats.incr("etlsched.fallbacks")
        return resting

    def for_this_loop(self, why: str, with_traceback: bool = False) -> None:
        now = time.monotonic()
        with_traceback = with_traceback and now - self._last_traceback > TRACEBACK_INTERVAL
        if with_traceback:
            self._last_traceback = now
        log.warning("etlsched: %s; stock ordering for this loop", why, exc_info=with_traceback)
        self._stats.incr("etlsched.fallbacks")

    def after_overrun(self, seconds: float) -> None:
        self._rest_until = time.monotonic() + min(REST_PER_OVERRUN * seconds, MAX_REST)
        log.warning("etlsched: planning took %.1f s, over time_budget; stock ordering for a while", seconds)

    def until_restart(self) -> None:
        if not self.is_permanent:
            self.is_permanent = True
            log.error(
                "etlsched: this Airflow queues tasks without asking our executor first, "
                "so etlsched stands aside and stock ordering applies until the scheduler restarts"
            )
