"""Pools whose workers seem to be gone."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from .dags import AirflowDag
from .queries import PoolRow

TRY_AGAIN_AFTER = 1800.0  # seconds without news of a stalled pool
REMEMBER_VICTIMS = 86400.0

log = logging.getLogger(__name__)


class Stalls:
    def __init__(self, stalled_after: float) -> None:
        self._stalled_after = stalled_after
        self.pools: dict[str, float] = {}  # and when each was last seen stalled
        self.victims: dict[Any, float] = {}  # ids of rows that we moved to one

    def update(self, pools: Mapping[str, PoolRow], now: float) -> bool:
        """True if the set has changed. An empty queue is no sign of life: Airflow takes stuck tasks back."""
        before = set(self.pools)
        for name, pool in pools.items():
            if pool.running or now - self.pools.get(name, now) > TRY_AGAIN_AFTER:
                self.pools.pop(name, None)
            elif pool.queued_since and now - pool.queued_since.timestamp() > self._stalled_after:
                self.pools[name] = now
        for name in self.pools.keys() - before:
            log.warning("etlsched: pool %r starts none of its queued tasks, so no task is moved there for now", name)
        if self.victims:
            self.victims = {row: when for row, when in self.victims.items() if now - when < REMEMBER_VICTIMS}
        return before != self.pools.keys()

    def note_victims(self, rows: Iterable[Any], blueprint: AirflowDag, now: float) -> None:
        for row in rows if self.pools else ():
            outline = blueprint.by_id.get(row.task_id)
            if (
                row.state in ("queued", "scheduled")
                and row.pool in self.pools
                and outline
                and row.pool != outline.task.pool
            ):
                self.victims[row.id] = now
