"""What a waiting task waits for in another DAG, and in which runs that has happened."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance as TI
from sqlalchemy import case, func, or_, select
from sqlalchemy.orm import Session


class Ending(NamedTuple):
    run_id: str
    logical_date: datetime | None
    at: datetime


@dataclass(frozen=True, slots=True)
class Target:
    dag_id: str
    task_ids: tuple[str, ...] = ()  # the whole run, if this and the group are empty
    group_id: str | None = None

    @classmethod
    def named_in(cls, fields: Mapping[str, Any]) -> Target | None:
        """From the arguments of an `ExternalTaskSensor`, or of one of the triggers that wait for another DAG."""
        dag_id, group_id = fields.get("external_dag_id"), fields.get("external_task_group_id")
        task_ids = fields.get("external_task_ids") or fields.get("external_task_id") or ()
        if not isinstance(dag_id, str) or not isinstance(task_ids, str | Sequence):
            return None
        task_ids = (task_ids,) if isinstance(task_ids, str) else tuple(map(str, task_ids))
        return cls(dag_id, task_ids, group_id if isinstance(group_id, str) else None)


def endings(session: Session, target: Target, since: datetime) -> list[Ending]:
    """The runs in which the target has ended well since then.

    A failure wakes nobody: someone may clear it before the next poke, and the sensor would then never have seen it.
    """
    run = (DagRun.run_id, DagRun.logical_date)
    recent = (DagRun.dag_id == target.dag_id, or_(DagRun.end_date.is_(None), DagRun.end_date > since))
    # Also for tasks, whose names may not tell their group: once their run has succeeded, they have ended.
    query: Any = select(*run, DagRun.end_date).where(*recent, DagRun.state == "success")
    found = {row.run_id: Ending(*row) for row in session.execute(query) if row.end_date}
    if target.task_ids or target.group_id:
        in_group = TI.task_id.startswith(f"{target.group_id}.", autoescape=True)
        unfinished = func.sum(case((TI.state.in_(("success", "skipped", "removed")), 0), else_=1))
        query = select(*run, func.max(TI.end_date), unfinished).join(TI.dag_run).where(*recent).group_by(*run)
        for run_id, logical_date, at, left in session.execute(
            query.where(TI.task_id.in_(target.task_ids) if target.task_ids else in_group)
        ):
            if at and not left:
                found[run_id] = Ending(run_id, logical_date, at)
    return [ending for ending in found.values() if ending.at > since]
