"""What the outcome of examining a run depends on. While none of it changes, examining the run again does nothing."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from airflow.models.dag_version import DagVersion
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance as TI
from airflow.models.taskreschedule import TaskReschedule
from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session

# Passing through these unblocks no other task, and a running task's heartbeat keeps changing `updated_at`.
IN_PROGRESS = ("scheduled", "queued", "running")


@dataclass(frozen=True, slots=True)
class Fingerprint:
    run: tuple[Any, ...]  # its start, how often it was cleared, and its DAG's latest version
    states: dict[str | None, tuple[int, datetime | None]]  # how many tasks, and when the last of them changed


@dataclass(frozen=True, slots=True)
class Examination:
    dag: Any
    run_start: datetime | None
    at: datetime
    seconds: float

    @property
    def depends_on_other_runs(self) -> bool:
        return any(task.depends_on_past for task in self.dag.tasks)


def fingerprints(session: Session, run_ids: Collection[int]) -> dict[int, Fingerprint]:
    version = select(func.max(DagVersion.version_number)).where(DagVersion.dag_id == DagRun.dag_id).scalar_subquery()
    run = (DagRun.id, DagRun.dag_id, DagRun.start_date, DagRun.clear_number)
    query = select(*run, version, TI.state, func.count(), func.max(TI.updated_at)).join(TI.dag_run)
    found: dict[int, Fingerprint] = {}
    for run_id, _, *header, state, count, changed in session.execute(
        query.where(DagRun.id.in_(run_ids)).group_by(*run, TI.state)
    ):
        states = found.setdefault(run_id, Fingerprint(tuple(header), {})).states
        if state not in IN_PROGRESS:
            states[state] = count, changed
    return found


def next_due(session: Session, run_id: int, fingerprint: Fingerprint, examination: Examination) -> float:
    """When time alone will next change the outcome: a retry, a sensor's next poke, or the run's timeout."""
    dag, moments = examination.dag, []
    if dag.dagrun_timeout and examination.run_start:
        moments.append(examination.run_start + dag.dagrun_timeout)
    of_run = select(TI).join(TI.dag_run).where(DagRun.id == run_id)
    if "up_for_retry" in fingerprint.states:
        for task_instance in session.scalars(of_run.where(TI.state == "up_for_retry")).all():
            task_instance.task = dag.get_task(task_instance.task_id)
            moments.append(task_instance.next_retry_datetime())
    if "up_for_reschedule" in fingerprint.states or None in fingerprint.states:
        pokes = of_run.with_only_columns(func.min(TaskReschedule.reschedule_date)).select_from(TI)
        pokes = pokes.join(TaskReschedule, TaskReschedule.ti_id == TI.id)
        waits = or_(TI.state == "up_for_reschedule", TI.state.is_(None))
        moments.append(session.scalar(pokes.where(waits, TaskReschedule.reschedule_date >= examination.at)))
    return min((moment.timestamp() for moment in moments if moment and moment >= examination.at), default=math.inf)
