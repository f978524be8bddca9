"""Where planning enters Airflow's scheduler loop. Only this and `wake/hooks.py` lean on the inside of that loop.

The scheduler asks each executor for `slots_available` just before it queues tasks, on the session and in the
transaction that will queue them. From then until that transaction ends, scheduled rows that the plan holds back are
hidden from its query. They stay SCHEDULED: no slot, no timeout, no retry spent. Airflow still enforces every limit.
"""

from __future__ import annotations

import sys
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from airflow import settings
from airflow.models.taskinstance import TaskInstance as TI
from airflow.utils.db import DBLocks
from sqlalchemy import ColumnElement, event, false, func, or_, select
from sqlalchemy.orm import ORMExecuteState, Session, SessionTransaction, with_loader_criteria

PLANNING_POINT = "_do_scheduling"
_KEY = "etlsched"


@dataclass(slots=True)
class Passes:
    """The scheduled rows that Airflow may see."""

    ids: list[Any] = field(default_factory=list)
    dag_ids: Collection[str] = ()
    pools_other_than: Collection[str] = ()
    applied: bool = False

    def criterion(self) -> ColumnElement[bool]:
        return or_(
            TI.state != "scheduled",
            TI.state.is_(None),
            TI.id.in_(self.ids),
            TI.dag_id.in_(self.dag_ids) if self.dag_ids else false(),
            TI.pool.not_in(self.pools_other_than) if self.pools_other_than else false(),
        )


def executors_at_planning_point() -> list[Any]:
    """For `slots_available`: all of the scheduler's executors if it is about to queue tasks, and otherwise none."""
    frame: Any = sys._getframe(1)
    while frame.f_code.co_name in ("<listcomp>", "<genexpr>", "slots_available"):
        frame = frame.f_back
    return list(frame.f_locals["self"].executors) if frame.f_code.co_name == PLANNING_POINT else []


def starting_scheduler() -> Any:
    """For an executor's `start`: the scheduler that is starting it. None for anything else, such as `dag.test()`."""
    frame: Any = sys._getframe(1)
    while frame and type(frame.f_locals.get("self")).__name__ != "SchedulerJobRunner":
        frame = frame.f_back
    return frame and frame.f_locals["self"]


def scheduler_session() -> Session:
    """The thread's own session. Never commit it: the scheduler forbids that here, and dies of it."""
    assert settings.Session is not None
    session: Session = settings.Session()
    return session


def lock_out_other_schedulers(session: Session) -> bool:
    """Take the critical section's lock early, or two schedulers would plan on each other's stale reads."""
    if session.get_bind().dialect.name != "postgresql":
        return True
    return bool(session.scalar(select(func.pg_try_advisory_xact_lock(DBLocks.SCHEDULER_CRITICAL_SECTION.value))))


def admit_only(session: Session, passes: Passes) -> None:
    if not event.contains(session, "do_orm_execute", _hide_held_rows):
        event.listen(session, "do_orm_execute", _hide_held_rows)
        event.listen(session, "after_transaction_end", _open_again)
    session.connection()  # a transaction has to begin for its end to be seen
    session.info[_KEY] = passes


def _hide_held_rows(execution: ORMExecuteState) -> None:
    passes: Passes | None = execution.session.info.get(_KEY)
    if passes is None or not execution.is_select or execution.is_column_load or execution.is_relationship_load:
        return
    columns = getattr(execution.statement, "column_descriptions", ())
    if columns and columns[0]["expr"] is TI:
        hidden = with_loader_criteria(TI, passes.criterion(), propagate_to_loaders=False)
        execution.statement = execution.statement.options(hidden)
        passes.applied = True


def _open_again(session: Session, transaction: SessionTransaction) -> None:
    if transaction.parent is None:
        session.info.pop(_KEY, None)
