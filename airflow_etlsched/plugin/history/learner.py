"""Learns from finished runs, a little in each scheduler loop."""

from __future__ import annotations

import logging
import math
import time
from datetime import UTC, datetime
from typing import Any

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.utils.session import create_session
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError, SQLAlchemyError
from sqlalchemy.orm import Session

from ...estimates import series
from ...estimates.estimator import Estimator
from ...estimates.memory import DagMemory
from .. import compat
from ..store import table
from ..sync import queries
from ..sync.dag_cache import DagCache
from ..sync.run_view import known_rows
from .executions import finished_runs, observe, read_executions

KIND = "estimates"
STEP_SECONDS = 0.03  # no new piece of work is begun after this long
LOOK_SECONDS = 1.0
SWEEP_SECONDS = 600.0
RETRY_SECONDS = 30.0

log = logging.getLogger(__name__)


class Learner:
    """However long the history, only each DAG's last few runs are read: older ones would have no weight."""

    def __init__(self, estimator: Estimator, dag_cache: DagCache) -> None:
        self._estimator = estimator
        self._dag_cache = dag_cache
        self.persists: bool | None = None
        self._to_do: dict[str, list[Any] | None] = {}  # each DAG's unlearned runs, once they have been listed
        self._active: set[tuple[str, int]] = set()
        self._seen: set[str] = set()
        self._has_read_all = False
        self._next_look = self._next_sweep = self._paused_until = -math.inf

    def step(self, seconds: float = STEP_SECONDS) -> set[str]:
        """Returns the DAGs whose estimates have changed."""
        started = time.monotonic()
        if started < self._paused_until or not (self._to_do or started >= self._next_look):
            return set()
        self._paused_until = started + RETRY_SECONDS  # undone below, unless this step raises
        if self.persists is None:
            self.persists = _create_store()
        changed: set[str] = set()
        with create_session(scoped=False) as session:
            if started >= self._next_look:
                self._look_for_work(session, started)
            while self._to_do and time.monotonic() - started < seconds:
                dag_id = next(iter(self._to_do))
                pending = self._to_do.pop(dag_id)  # so that a DAG that fails does not block the others
                if pending is None:
                    known = self._estimator.memory.dags.get(dag_id)
                    pending = self._unlearned_runs(session, dag_id)
                    if self._estimator.memory.dags.get(dag_id) is not known:
                        changed.add(dag_id)
                elif pending:
                    self._learn_run(session, pending.pop())
                    changed.add(dag_id)
                    if not pending:
                        self._save(session, dag_id)
                if pending:
                    self._to_do = {dag_id: pending, **self._to_do}
        self._paused_until = -math.inf
        return changed

    def catch_up(self, session: Session, dag_ids: list[str]) -> None:
        """Learn all there is about these DAGs without storing it, for commands that only read."""
        self.persists = table.exists(session)
        if self.persists and not self._has_read_all:
            self._has_read_all = True
            for dag_id, memory in table.read(session, KIND, DagMemory).items():
                if dag_id not in self._estimator.memory.dags:
                    self._estimator.memory.put(dag_id, memory)  # tasks with no history borrow from other DAGs
        for dag_id in dag_ids:
            for run in reversed(self._unlearned_runs(session, dag_id)):
                self._learn_run(session, run)

    def _look_for_work(self, session: Session, now: float) -> None:
        """DAGs that have just finished a run or begun their first come before the sweep over all the others."""
        self._next_look = now + LOOK_SECONDS
        query = select(DagRun.dag_id, DagRun.id).where(DagRun.state.in_(("queued", "running")))
        active = {(dag_id, run_id) for dag_id, run_id in session.execute(query)}
        urgent = {dag_id for dag_id, _ in self._active - active} | ({dag_id for dag_id, _ in active} - self._seen)
        self._to_do = dict.fromkeys(sorted(urgent)) | {k: v for k, v in self._to_do.items() if k not in urgent}
        self._active = active
        self._seen |= urgent
        if now >= self._next_sweep:
            self._next_sweep = now + SWEEP_SECONDS
            for dag_id in session.scalars(select(DagModel.dag_id).where(~DagModel.is_stale)):
                self._to_do.setdefault(dag_id)

    def _unlearned_runs(self, session: Session, dag_id: str) -> list[Any]:
        """Adopt the stored estimates if they are newer than ours, and list the runs not yet learned, newest first."""
        memory = self._estimator.memory
        until = memory.dags[dag_id].learned_until if dag_id in memory.dags else 0.0
        found = table.read(session, KIND, DagMemory, dag_id).get(dag_id) if self.persists else None
        if found and found.learned_until > until:
            memory.put(dag_id, found)
            until = found.learned_until
        newer = (DagRun.dag_id == dag_id) & (DagRun.end_date > datetime.fromtimestamp(until, UTC))
        query = finished_runs().where(newer).order_by(DagRun.end_date.desc()).limit(series.WINDOW)
        return list(session.execute(query))

    def _learn_run(self, session: Session, run: Any) -> None:
        memory = self._estimator.memory.dags.setdefault(run.dag_id, DagMemory())
        since, memory.learned_until = memory.learned_until, run.end_date.timestamp()
        executions = read_executions(session, [run.id]).get(run.id, [])
        blueprint = self._dag_cache.for_run(session, run.dag_id, (execution.version for execution in executions))
        if not blueprint:
            return
        # Runs overlap, so only what ended before a cleared run was started again can have been learned already.
        since = min(since, run.start_date.timestamp()) if run.start_date else since
        reported = queries.reported_rows(session, [run.id]).get((run.dag_id, run.run_id))
        observations = observe(blueprint, executions, since)
        self._estimator.learn(blueprint, observations, known_rows(run, blueprint, reported))
        errors = [
            abs(error)
            for seen in observations
            for pool in seen.seconds
            if (error := memory.tasks[seen.task_id].durations[pool][-1].error) is not None
        ]
        if errors:
            compat.metrics().gauge("etlsched.estimate_error", math.expm1(sum(errors) / len(errors)))

    def _save(self, session: Session, dag_id: str) -> None:
        if self.persists:
            try:
                table.write(session, KIND, dag_id, self._estimator.memory.dags[dag_id].encode())
                session.commit()
            except IntegrityError:
                session.rollback()  # another scheduler has just stored the same


def _create_store() -> bool:
    """Two schedulers may race to create the table, so what counts is whether it is there afterwards."""
    try:
        with create_session(scoped=False) as session:
            table.create(session)
    except SQLAlchemyError as problem:
        with create_session(scoped=False) as session:
            if not table.exists(session):
                log.warning(
                    "etlsched: cannot create its table, so estimates are learned anew at each start: %s", problem
                )
                return False
    return True
