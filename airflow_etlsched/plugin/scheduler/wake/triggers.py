"""Triggers that poll another DAG. A new one looks at once, so replacing a trigger wakes it, and it alone decides."""

from __future__ import annotations

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

from airflow.models.taskinstance import TaskInstance as TI
from airflow.models.trigger import Trigger
from sqlalchemy import insert
from sqlalchemy.orm import Session

from .targets import Target

# These keep no state, and do nothing when they are cancelled. That need not hold for a subclass.
RESTARTABLE = (
    "airflow.providers.standard.triggers.external_task.WorkflowTrigger",
    "airflow.providers.standard.triggers.external_task.DagStateTrigger",
)


def read_trigger(trigger: Trigger) -> tuple[Target | None, Collection[Any]]:
    """Its target, and the ids or logical dates of the runs that it looks at."""
    try:
        arguments = trigger.kwargs
    except Exception:  # the triggerer reports it, and fails the task
        return None, ()
    target = Target.named_in({"external_dag_id": arguments.get("dag_id"), **arguments})
    return target, arguments.get("run_ids") or arguments.get("logical_dates") or arguments.get("execution_dates") or ()


def restart_trigger(session: Session, task_instance: TI) -> None:
    """The task's row must be locked. The triggerer drops the old trigger, which no task refers to any more."""
    table: Any = Trigger.__table__
    query = table.select().where(table.c.id == task_instance.trigger_id, table.c.classpath.in_(RESTARTABLE))
    if old := session.execute(query).mappings().first():
        values = {name: value for name, value in old.items() if name not in ("id", "triggerer_id")}
        inserted: Any = session.execute(insert(table).values(values | {"created_date": datetime.now(UTC)}))
        task_instance.trigger_id = inserted.inserted_primary_key[0]
