"""Keeps the core's state equal to Airflow's database, reading again only the runs that changed."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from sqlalchemy.orm import Session

from ...core.errors import OutOfTime
from ...core.model.run import Run, RunKey
from ...core.state import State
from ...estimates.estimator import Estimator
from ..settings import Settings
from ..store import table
from ..store.boosts import read_boosts
from . import queries
from .changes import RECHECK_SECONDS, RunChanges
from .dag_cache import DagCache
from .estimated_dags import EstimatedDags
from .executor_limits import ExecutorLimits
from .links import SensorLinks, future_consumers
from .run_reader import RunReader
from .run_view import Rules, RunView

MIN_GRACE = 5.0  # seconds that a slot is kept for a task that Airflow has yet to schedule
CENTURIES = 1e10  # seconds


class StateSync:
    def __init__(self, settings: Settings, estimator: Estimator, dag_cache: DagCache) -> None:
        self.settings = settings
        self.state = State({})
        self.views: dict[RunKey, RunView] = {}
        self.unreadable: set[RunKey] = set()
        self.dags = EstimatedDags(settings, estimator, dag_cache)
        self.reader = RunReader(estimator, dag_cache, self.dags)
        self.changes = RunChanges()
        self.grace = MIN_GRACE
        self.refused: set[Any] = set()  # ids of rows that Airflow would not admit, and that are left to it
        self.boosts: dict[RunKey, float] = {}  # and until when
        self.on_read: Callable[[Run], None] = lambda run: None  # told of each run that is new or has changed
        self._dag_cache = dag_cache
        self._hint_rules = dag_cache.follow_hints_file()
        self._links = SensorLinks()
        self._consumers: dict[str, dict[str, list[str]]] = {}
        self._rechecked = -math.inf
        self._has_store = False
        self._undated_offset = 0.0

    def update(
        self, session: Session, now: float, limits: ExecutorLimits, out_of_time: Callable[[], bool] = lambda: False
    ) -> None:
        """After `OutOfTime`, what was read so far is kept, and the next call goes on from there."""
        state = self.state
        state.advance(now)
        self.dags.executor_limits = limits
        if now - self._rechecked > RECHECK_SECONDS:
            self._recheck(session)
            self._rechecked = now
        if (hint_rules := self._dag_cache.follow_hints_file()) is not self._hint_rules:
            self._hint_rules = hint_rules
            self.invalidate()
        if self.dags.read_pools(session, now):
            self.invalidate()
        pools = self.dags.pools
        state.resize({name: pool.slots for name, pool in pools.items()}, limits.parallelism)
        self._read_boosts(session, now)
        self._read_runs(session, out_of_time)
        for run, needs in self._links.changed_needs(session, self.views.values(), partial(self.dags.latest, session)):
            state.link(run, needs)
            self.on_read(run)
            if out_of_time():
                raise OutOfTime
        state.observe({name: pool.free for name, pool in pools.items()}, limits.free_workers, limits.occupied())

    def rules(self) -> Rules:
        settings, stay_home = self.settings, self.dags.stalled.stuck_rows
        moves_tasks, now = settings.policy.moves_tasks, self.state.now
        return Rules(now, self.grace, moves_tasks, self._is_ours, settings.queues, stay_home, self._undated_offset)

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
        # Airflow breaks ties by logical date, and only PostgreSQL sorts a missing one last.
        self._undated_offset = CENTURIES if session.get_bind().dialect.name == "postgresql" else -CENTURIES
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

    def _read_runs(self, session: Session, out_of_time: Callable[[], bool]) -> None:
        fingerprints, rules = queries.run_fingerprints(session), self.rules()
        for key in self.changes.read.keys() - fingerprints.keys():
            self._drop(key)
        stale = [fingerprints[key][0] for key in self.changes.stale(fingerprints, rules.now)]
        for batch in self.reader.batches(session, stale):
            for key, view in self.reader.read(session, batch, rules):
                self._drop(key)
                self.changes.record(key, fingerprints[key], rules.now, view.expires if view else math.inf)
                if view:
                    self._add(session, view)
                else:
                    self.unreadable.add(key)
                if out_of_time():
                    raise OutOfTime

    def _add(self, session: Session, view: RunView) -> None:
        self.views[view.run.key] = view
        view.run.boosted = view.run.key in self.boosts
        view.consumers = future_consumers(view, self._consumers, partial(self.dags.latest, session))
        for run in (view.run, *view.consumers):
            self.state.arrive(run)
            self.on_read(run)

    def _drop(self, key: RunKey) -> None:
        self.changes.forget(key)
        self.unreadable.discard(key)
        self._links.note_change(key[0])
        if view := self.views.pop(key, None):
            for run in (view.run, *view.consumers):
                self.state.depart(run)
                run.jobs = []  # breaks the run-job reference cycle, so that no garbage collection is needed
