"""Keeps the core's state equal to Airflow's database, reading again only the runs that changed."""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Mapping
from functools import partial
from statistics import fmean
from typing import Any

from sqlalchemy.orm import Session

from ...core.model.run import RunKey
from ...core.state import State
from ...estimates.estimator import Estimator
from ..settings import Settings
from ..store import moves, table
from ..store.boosts import read_boosts
from ..store.moves import MoveRecord
from . import queries
from .changes import RECHECK_SECONDS, Fingerprint, RunChanges
from .dag_cache import DagCache, chunks
from .dags import AirflowDag
from .estimated_dags import EstimatedDags
from .links import SensorLinks, future_consumers
from .queries import FINISHED_STATES
from .run_view import Rules, RunView, known_rows, view_run

RUNS_PER_QUERY = 200
OVERRUN_PER_SPREAD = 0.3  # the mean of max(0, error), for errors that average out


class OutOfTime(Exception):
    """What was read so far is kept, and the next sync goes on from there."""


class StateSync:
    def __init__(self, settings: Settings, estimator: Estimator, dag_cache: DagCache) -> None:
        self.settings = settings
        self.state = State({})
        self.views: dict[RunKey, RunView] = {}
        self.unreadable: set[RunKey] = set()
        self.dags = EstimatedDags(settings, estimator, dag_cache)
        self.changes = RunChanges()
        self.refused: set[Any] = set()  # ids of rows that Airflow would not admit, and that are left to it
        self.boosts: dict[RunKey, float] = {}  # and until when
        self._estimator, self._dag_cache = estimator, dag_cache
        self._links = SensorLinks()
        self._consumers: dict[str, dict[str, list[str]]] = {}
        self._rechecked = -math.inf
        self._has_store = False

    def update(self, session: Session, now: float, grace: float, deadline: float = math.inf) -> None:
        """`deadline` is on the monotonic clock."""
        self.state.now = now
        if now - self._rechecked > RECHECK_SECONDS:
            self._recheck(session)
            self._rechecked = now
        if self.dags.read_pools(session, now):
            self.invalidate()
        self._read_boosts(session, now)

        fingerprints = queries.run_fingerprints(session)
        for key in self.changes.read.keys() - fingerprints.keys():
            self._drop(key)
        settings, stay_home = self.settings, self.dags.stalled.stuck_rows
        rules = Rules(now, grace, settings.policy.moves_tasks, self._is_ours, settings.queues, stay_home)
        for keys in chunks(self.changes.stale(fingerprints, now), RUNS_PER_QUERY):
            self._read_runs(session, {key: fingerprints[key] for key in keys}, rules, deadline)
        self._links.update(session, self.state, self.views.values(), partial(self.dags.latest, session))

        pools = self.dags.pools
        self.state.resize({name: pool.slots for name, pool in pools.items()}, self.state.parallelism)
        for name in self.state.pools.keys() | pools.keys():
            self.state.pools[name].free = pools[name].free if name in pools else 0

    def invalidate(self, dag_ids: Collection[str] | None = None) -> None:
        """Estimates or pools have changed for these DAGs, or for all."""
        self.dags.keep_only(lambda blueprint: dag_ids is not None and blueprint.dag_id not in dag_ids)
        for key in self.changes.read:
            if dag_ids is None or key[0] in dag_ids:
                self.changes.expire(key)

    def _recheck(self, session: Session) -> None:
        """Read again what changes too rarely to look at in every loop."""
        self._dag_cache.forget_stale(session)
        self._has_store = False
        self._consumers = queries.asset_consumers(session)
        self.dags.keep_only({view.blueprint for view in self.views.values()}.__contains__)
        self._links.forget_finished_runs()

    def _is_ours(self, row: Any) -> bool:
        return self.settings.manages(row.pool) and row.id not in self.refused

    def _read_boosts(self, session: Session, now: float) -> None:
        self._has_store = self._has_store or table.exists(session)
        boosts = read_boosts(session, now) if self._has_store else {}
        for key in boosts.keys() ^ self.boosts.keys():
            self.changes.expire(key)
        self.boosts = boosts

    def _read_runs(
        self, session: Session, fingerprints: dict[RunKey, Fingerprint], rules: Rules, deadline: float
    ) -> None:
        ids = [fingerprint[0] for fingerprint in fingerprints.values()]
        rows = queries.task_instances(session, ids)
        reported = queries.reported_rows(session, ids)
        for header in queries.runs(session, ids):
            key = (header.dag_id, header.run_id)
            self._drop(key)
            own = rows.get(key, [])
            versions = (row.dag_version_id for row in own if row.state not in FINISHED_STATES)
            blueprint = self._dag_cache.for_run(session, key[0], versions)
            if blueprint is None:
                self.unreadable.add(key)
                self.changes.record(key, fingerprints[key], rules.now)
            else:
                moved = self._moved_by_us(session, own, blueprint, rules.now)
                blueprint.max_active_tasks = header.max_active_tasks
                dag = self.dags.get(session, blueprint, known_rows(header, blueprint, reported.get(key)))
                view = self.views[key] = view_run(header, own, moved, blueprint, dag, rules)
                view.run.boosted = key in self.boosts
                view.consumers = future_consumers(view, self._consumers, partial(self.dags.latest, session))
                for run in (view.run, *view.consumers):
                    self.state.arrive(run)
                spread = fmean([job.task.spread for job in view.run.jobs] or [0.0])
                self.state.overrun += (OVERRUN_PER_SPREAD * spread - self.state.overrun) / 8
                self.changes.record(key, fingerprints[key], rules.now, view.expires)
            if time.monotonic() > deadline:
                raise OutOfTime

    def _moved_by_us(
        self, session: Session, rows: list[Any], blueprint: AirflowDag, now: float
    ) -> Mapping[Any, MoveRecord]:
        """It takes a statement only if a task waits in another of its pools than its own, which is rare."""
        elsewhere = [
            row
            for row in rows
            if row.state == "scheduled"
            and (outline := blueprint.by_id.get(row.task_id))
            and row.pool != outline.task.pool
            and row.pool in self._estimator.speeds(outline)
        ]
        moved = moves.find_ours(session, elsewhere) if elsewhere else {}
        for row in elsewhere:
            if row.id in moved and moved[row.id].got_stuck:
                self.dags.stalled.note_stuck(row, now)
        return moved

    def _drop(self, key: RunKey) -> None:
        self.changes.forget(key)
        self.unreadable.discard(key)
        self._links.note_change(key[0])
        if view := self.views.pop(key, None):
            for run in (view.run, *view.consumers):
                self.state.depart(run)
                run.jobs = []  # or the cycle would keep it until a full garbage collection
