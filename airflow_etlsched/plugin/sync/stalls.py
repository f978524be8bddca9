"""Pools whose workers seem to be gone."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from .queries import PoolRow

TRY_AGAIN_AFTER = 1800.0  # seconds without news of a stalled pool
REMEMBER_STUCK_ROWS = 86400.0

log = logging.getLogger(__name__)


class StalledPools:
    def __init__(self, stalled_after: float) -> None:
        self._stalled_after = stalled_after
        self.pools: dict[str, float] = {}  # and when each was last seen stalled
        self.stuck_rows: dict[Any, float] = {}  # ids of rows that we moved to a stalled pool, and when
        self._announced: set[str] = set()

    def update(self, pools: Mapping[str, PoolRow], now: float) -> bool:
        """True if the set of stalled pools has changed.

        Only a running task shows that a pool has workers: its queue also empties when Airflow takes stuck tasks back.
        """
        for name, pool in pools.items():
            if pool.running or now - self.pools.get(name, now) > TRY_AGAIN_AFTER:
                self.pools.pop(name, None)
            elif pool.queued_since and now - pool.queued_since.timestamp() > self._stalled_after:
                self.pools[name] = now
        before, self._announced = self._announced, set(self.pools)
        for name in self._announced - before:
            log.warning("etlsched: pool %r starts none of its queued tasks, so no task is moved there for now", name)
        if self.stuck_rows:
            self.stuck_rows = {row: when for row, when in self.stuck_rows.items() if now - when < REMEMBER_STUCK_ROWS}
        return before != self._announced

    def note_stuck(self, row: Any, now: float) -> None:
        """A row that we moved stayed queued until Airflow's task_queued_timeout."""
        if row.id not in self.stuck_rows:
            self.pools[row.pool] = self.stuck_rows[row.id] = now
