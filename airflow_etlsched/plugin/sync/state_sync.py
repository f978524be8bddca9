"""Keeps the core's state equal to Airflow's database, reading again only the runs that changed."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime
from statistics import fmean
from typing import Any

from sqlalchemy.orm import Session

from ...core.model.dag import Dag, Task
from ...core.model.run import RunKey
from ...core.state import State
from ...estimates.estimator import Estimator
from ...estimates.volumes import Counts
from ..settings import Settings
from ..store import moves, notices
from ..store import table as store
from ..store.moves import Away
from . import links, queries
from .dag_cache import Catalog, chunks
from .dags import AirflowDag
from .executor_limits import Crews
from .queries import FINISHED_STATES, PoolRow
from .run_view import LAUNCH_SECONDS, Rules, RunView, known_rows, view_run
from .stalls import Stalls

RECHECK_SECONDS = 30.0  # DAG versions, asset links, and runs that seem unchanged
RECHECKS_PER_SYNC = 10  # runs
RUNS_PER_QUERY = 200
OVERRUN_PER_SPREAD = 0.3  # the mean of max(0, error), for errors that average out


class OutOfTime(Exception):
    """What was read so far is kept, and the next sync goes on from there."""


class Mirror:
    def __init__(self, settings: Settings, estimator: Estimator, catalog: Catalog) -> None:
        self.settings = settings
        self.estimator = estimator
        self.catalog = catalog
        self.state = State({})
        self.views: dict[RunKey, RunView] = {}
        self.unreadable: set[RunKey] = set()
        self.pools: dict[str, PoolRow] = {}
        self.stalls = Stalls(settings.stalled_after)
        self.crews = Crews()  # only a scheduler knows its executors
        self.refused: set[Any] = set()  # ids of rows that Airflow would not admit, and that are left to it
        self._read: dict[RunKey, tuple[tuple[Any, ...], float]] = {}  # fingerprint, and when; oldest first
        self._dags: dict[AirflowDag, Dag] = {}
        self._consumers: dict[str, dict[str, list[str]]] = {}
        self._finished_dates: set[tuple[str, datetime]] = set()
        self._relink: set[str] = set()  # DAGs whose runs have changed
        self._rechecked = -math.inf
        self._has_store = False
        self.boosts: dict[RunKey, float] = {}  # and until when

    def sync(self, session: Session, now: float, grace: float, deadline: float = math.inf) -> None:
        """`deadline` is on the monotonic clock."""
        self.state.now = now
        if now - self._rechecked > RECHECK_SECONDS:
            self.catalog.forget_stale(session)
            self._has_store = False
            self._consumers = queries.asset_consumers(session)
            in_use = {view.blueprint for view in self.views.values()}
            self._dags = {blueprint: dag for blueprint, dag in self._dags.items() if blueprint in in_use}
            self._finished_dates, self._rechecked = set(), now
        self._read_pools(session, now)
        self._read_boosts(session, now)

        fingerprints = queries.run_fingerprints(session)
        for key in self._read.keys() - fingerprints.keys():
            self._drop(key)
        changed = [key for key, mark in fingerprints.items() if self._needs_reading(key, mark, now)]
        for key, (_, when) in zip(self._read, list(self._read.values())[:RECHECKS_PER_SYNC], strict=False):
            if now - when > RECHECK_SECONDS and key not in changed:
                changed.append(key)
        settings = self.settings
        rules = Rules(now, grace, settings.policy.moves_tasks, self._is_ours, settings.queues, self.stalls.victims)
        for keys in chunks(changed, RUNS_PER_QUERY):
            self._read_runs(session, {key: fingerprints[key] for key in keys}, rules, deadline)
        if self._relink:
            self._link_sensors(session)

        self.state.resize({name: pool.slots for name, pool in self.pools.items()}, self.state.parallelism)
        for name in self.state.pools.keys() | self.pools.keys():
            self.state.pools[name].free = self.pools[name].free if name in self.pools else 0

    def invalidate(self, dag_ids: Collection[str] | None = None) -> None:
        """Estimates or pools have changed for these DAGs, or for all."""
        self._dags = {b: dag for b, dag in self._dags.items() if dag_ids is not None and b.dag_id not in dag_ids}
        for key in self._read:
            if dag_ids is None or key[0] in dag_ids:
                self.expire(key)

    def expire(self, key: RunKey) -> None:
        self._read[key] = ((), self._read[key][1])

    def _is_ours(self, row: Any) -> bool:
        return self.settings.manages(row.pool) and row.id not in self.refused

    def _needs_reading(self, key: RunKey, fingerprint: tuple[Any, ...], now: float) -> bool:
        read = self._read.get(key)
        return read is None or read[0] != fingerprint or (key in self.views and self.views[key].expires <= now)

    def _read_pools(self, session: Session, now: float) -> None:
        pools = queries.pools(session, self.settings.queues)
        shapes = [{name: (pool.slots, pool.team) for name, pool in found.items()} for found in (pools, self.pools)]
        if self.stalls.update(pools, now) or shapes[0] != shapes[1]:
            self.invalidate()
        self.pools = pools

    def _read_boosts(self, session: Session, now: float) -> None:
        self._has_store = self._has_store or store.exists(session)
        boosts = notices.boosts(session, now) if self._has_store else {}
        for key in (boosts.keys() ^ self.boosts.keys()) & self._read.keys():
            self.expire(key)
        self.boosts = boosts

    def _read_runs(
        self, session: Session, fingerprints: dict[RunKey, tuple[Any, ...]], rules: Rules, deadline: float
    ) -> None:
        ids = [fingerprint[0] for fingerprint in fingerprints.values()]
        rows = queries.task_instances(session, ids)
        reported = queries.reported_rows(session, ids)
        for header in queries.runs(session, ids):
            key = (header.dag_id, header.run_id)
            self._drop(key)
            own = rows.get(key, [])
            versions = (row.dag_version_id for row in own if row.state not in FINISHED_STATES and row.dag_version_id)
            version = max(versions, default=None)  # version ids grow with time
            blueprint = self.catalog.version(session, version) if version else self.catalog.latest(session, key[0])
            if blueprint is None:
                self.unreadable.add(key)
            else:
                away = self._moved_by_us(session, own, blueprint, rules.now)
                blueprint.max_active_tasks = header.max_active_tasks
                dag = self._dag(session, blueprint, known_rows(header, blueprint, reported.get(key)))
                view = self.views[key] = view_run(header, own, away, blueprint, dag, rules)
                view.run.boosted = key in self.boosts
                view.consumers = links.future_consumers(view, self._consumers, lambda name: self.latest(session, name))
                for run in (view.run, *view.consumers):
                    self.state.arrive(run)
                spread = fmean([job.task.spread for job in view.run.jobs] or [0.0])
                self.state.overrun += (OVERRUN_PER_SPREAD * spread - self.state.overrun) / 8
            self._read[key] = (fingerprints[key], rules.now)
            if time.monotonic() > deadline:
                raise OutOfTime

    def _moved_by_us(self, session: Session, rows: list[Any], blueprint: AirflowDag, now: float) -> Mapping[Any, Away]:
        """It takes a statement only if a task waits in another of its pools than its own, which is rare."""
        elsewhere = [
            row
            for row in rows
            if row.state == "scheduled"
            and (outline := blueprint.by_id.get(row.task_id))
            and row.pool != outline.task.pool
            and row.pool in self.estimator.speeds(outline)
        ]
        away = moves.find_ours(session, elsewhere) if elsewhere else {}
        for row in elsewhere:
            if row.id in away and away[row.id].got_stuck:
                self.stalls.note_stuck(row, now)
        return away

    def _drop(self, key: RunKey) -> None:
        self._read.pop(key, None)
        self.unreadable.discard(key)
        self._relink.add(key[0])
        if view := self.views.pop(key, None):
            for run in (view.run, *view.consumers):
                self.state.depart(run)
                run.jobs = []  # or the cycle would keep it until a full garbage collection

    def _link_sensors(self, session: Session) -> None:
        watching = [
            view
            for view in self.views.values()
            if view.blueprint.watches
            and not self._relink.isdisjoint({view.run.key[0], *(w.dag_id for w in view.blueprint.watches.values())})
        ]
        if watching:
            active = defaultdict(list)
            for view in self.views.values():
                active[view.run.key[0]].append(view)
            dates = {
                (watch.dag_id, view.header.logical_date)
                for view in watching
                for watch in links.open_watches(view).values()
                if view.header.logical_date
            }
            self._finished_dates |= queries.finished_runs_on(session, dates - self._finished_dates)
            for view in watching:
                self.state.depart(view.run)
                view.run.needs = links.sensor_needs(
                    view, active, self._finished_dates, lambda name: self.latest(session, name)
                )
                self.state.arrive(view.run)
        self._relink = set()

    def latest(self, session: Session, dag_id: str) -> tuple[AirflowDag, Dag] | None:
        blueprint = self.catalog.latest(session, dag_id)
        return (blueprint, self._dag(session, blueprint, Counts())) if blueprint else None

    def _dag(self, session: Session, blueprint: AirflowDag, known: Counts) -> Dag:
        def adjust(task: Task) -> None:
            self._fit_to_pools(task)
            task.executor_limit = self.crews.limit_for(session, blueprint.dag_id, blueprint.executors.get(task.task_id))

        if known:
            return self.estimator.dag(blueprint, known, adjust)
        dag = self._dags.get(blueprint)
        if dag is None or dag.max_active_tasks != blueprint.max_active_tasks:
            dag = self._dags[blueprint] = self.estimator.dag(blueprint, None, adjust)
        return dag

    def _fit_to_pools(self, task: Task) -> None:
        """Keep the pools that the task can really use. If there is none, it stays where its DAG put it."""
        home = self.pools.get(task.pool)
        usable = {
            name: seconds
            for name, seconds in task.costs.items()
            if (pool := self.pools.get(name))
            and pool.slots >= task.slots
            and pool.team in (None, home and home.team)
            and self.settings.manages(name)
            and name not in self.stalls.pools
        }
        if not usable or not self.settings.manages(task.pool):
            usable = {task.pool: task.costs.get(task.pool, max(task.costs.values()))}
        task.costs = {name: seconds + LAUNCH_SECONDS for name, seconds in usable.items()}
