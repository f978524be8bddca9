"""What is going on in the database, read cheaply enough to be polled: counts of live rows, from their state indexes.

Polling, unlike LISTEN, works on every database and through PgBouncer, and needs nothing in Airflow's other processes.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from airflow import settings
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance as TI
from sqlalchemy import Connection, func, literal, select, union_all
from sqlalchemy.orm import Session

EXECUTING = ("queued", "running")


class Counts(NamedTuple):
    queued_runs: int = 0
    running_runs: int = 0
    scheduled: int = 0
    executing: int = 0
    deferred: int = 0


@contextmanager
def polling_connection() -> Iterator[Connection]:
    assert settings.engine is not None
    with settings.engine.connect() as connection:
        if connection.dialect.name != "postgresql":
            yield connection
            return
        # One round trip for a poll, not three. SQLAlchemy's own switch would leave a SET in each later checkout.
        driver: Any = connection.connection.driver_connection
        was, driver.autocommit = driver.autocommit, True
        try:
            yield connection
        finally:
            if not connection.invalidated:
                driver.autocommit = was


class Activity:
    def __init__(self) -> None:
        self.counts = Counts()
        self._executing: dict[Any, int] = {}  # each task instance's run
        self._deferred: dict[Any, int] = {}
        runs, tasks = DagRun.__table__.c, TI.__table__.c
        # One branch for each state of a run, since each has a partial index of its own.
        of_runs = [
            select(literal("queued runs"), func.count()).where(runs.state == "queued", runs.run_after <= func.now()),
            select(literal("running runs"), func.count()).where(runs.state == "running"),
        ]
        of_tasks = select(tasks.state, func.count()).where(tasks.state.in_(("scheduled", *EXECUTING, "deferred")))
        self._runs_only = _compiled(union_all(*of_runs))
        self._runs_and_tasks = _compiled(union_all(*of_runs, of_tasks.group_by(tasks.state)))

    def read(self, connection: Connection) -> Counts:
        had_work = self.counts.running_runs or self.counts.executing
        found = {} if had_work else _execute(connection, self._runs_only)
        if had_work or found["running runs"]:
            found = _execute(connection, self._runs_and_tasks)
        return Counts(
            found["queued runs"],
            found["running runs"],
            found.get("scheduled", 0),
            sum(found.get(state, 0) for state in EXECUTING),
            found.get("deferred", 0),
        )

    def advance(self, session: Session, counts: Counts) -> dict[Any, int]:
        """The task instances that have left a worker or a trigger since the last call, each with its run."""
        executing = _rows_in(session, EXECUTING) if counts.executing else {}
        left = {row: run for row, run in self._executing.items() if row not in executing}
        # Thousands may stay deferred for hours, so they are listed only when their number changes.
        if counts.deferred != self.counts.deferred:
            deferred = _rows_in(session, ("deferred",))
            left |= {row: run for row, run in self._deferred.items() if row not in deferred}
            self._deferred = deferred
        self.counts, self._executing = counts, executing
        return left


def _compiled(statement: Any) -> str:
    return str(statement.compile(settings.engine, compile_kwargs={"literal_binds": True}))


def _execute(connection: Connection, statement: str) -> dict[str, int]:
    rows: Any = connection.exec_driver_sql(statement).all()
    connection.rollback()
    return dict(rows)


def _rows_in(session: Session, states: tuple[str, ...]) -> dict[Any, int]:
    rows: Any = session.execute(select(TI.id, DagRun.id).join(TI.dag_run).where(TI.state.in_(states))).all()
    return dict(rows)
