"""Runs that will compete for slots but are not running yet."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from ...core.model.run import Job, Run
from .. import compat
from ..sync.run_view import deadlines
from ..sync.state_sync import StateSync

HORIZON = 12 * 3600.0
MAX_TASKS = 20_000  # of runs that do not exist yet


def queued_runs(session: Session, sync: StateSync) -> list[Run]:
    query = select(DagRun.dag_id, DagRun.run_id, DagRun.run_after, DagRun.queued_at, DagRun.run_type)
    rows: Any = session.execute(
        query.join(DagModel, DagModel.dag_id == DagRun.dag_id).where(DagRun.state == "queued", ~DagModel.is_paused)
    )
    runs = []
    for dag_id, run_id, due, queued, kind in rows.all():
        # A backfill has its own limit on active runs, which the forecast does not model.
        if kind != "backfill" and (run := _run(session, sync, dag_id, run_id, due.timestamp())):
            run.arrival = run.idle_since = max(due, queued or due).timestamp()
            runs.append(run)
    return runs


def due_runs(session: Session, sync: StateSync) -> list[Run]:
    """Each schedule's next run, repeated at the distance that it has from the last."""
    now = sync.state.now
    last = select(func.max(DagRun.run_after)).where(DagRun.dag_id == DagModel.dag_id, DagRun.run_type == "scheduled")
    soon = DagModel.next_dagrun_create_after < datetime.fromtimestamp(now + HORIZON, UTC)
    query = select(DagModel.dag_id, DagModel.next_dagrun_create_after, last.scalar_subquery())
    rows: Any = session.execute(query.where(soon, compat.gets_new_runs(), ~DagModel.is_stale))
    times = []
    for dag_id, following, previous in rows.all():
        first = max(following.timestamp(), now)
        period = max((following - previous).total_seconds(), 60.0) if previous and previous < following else HORIZON
        times += [(first + n * period, dag_id) for n in range(int((now + HORIZON - first) // period) + 1)]
    runs, tasks = [], 0
    for due, dag_id in sorted(times):
        if tasks < MAX_TASKS and (run := _run(session, sync, dag_id, f"(due at {due:.0f})", due)):
            runs.append(run)
            tasks += len(run.jobs)
    return runs


def _run(session: Session, sync: StateSync, dag_id: str, run_id: str, due: float) -> Run | None:
    found = sync.dags.latest(session, dag_id)
    if found is None:
        return None
    run = Run(found[1], run_id, due)
    run.jobs = [Job(run, task) for task in run.dag.tasks if not found[0].by_id[task.task_id].instant]
    run.deadlines = deadlines(*found, due)
    run.timeout = found[0].timeout
    run.boosted = run.key in sync.boosts
    return run
