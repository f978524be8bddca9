"""Finished runs as they really went. Both learning and export read them here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from airflow.models.dagrun import DagRun
from airflow.models.log import Log
from airflow.models.taskinstance import TaskInstance as TI
from sqlalchemy import select
from sqlalchemy.orm import Session

from ...estimates.memory import Observation
from .. import compat
from ..sync.dags import AirflowDag
from ..sync.queries import FINISHED_RUN_STATES, OF_ITS_RUN

# What a worker reports when it gives its slot back. Marking a task by hand reports none of these.
_STOPS = ("success", "failed", "skipped", "deferred", "awaiting_input", "up_for_reschedule", "up_for_retry")


@dataclass(slots=True)
class Execution:
    """One task instance."""

    task_id: str
    map_index: int
    state: str | None
    pool: str
    slots: int
    weight: int | None
    version: Any
    scheduled: float | None
    queued: float | None
    start: float | None
    end: float | None
    first_start: float | None  # of its first try
    seconds: float | None = None  # on a worker in its last try; None unless that worker reported success
    held: float = 0.0  # on a worker in all its tries
    stints: int = 0  # how many times it had a worker


def finished_runs() -> Any:
    return select(
        DagRun.id,
        DagRun.dag_id,
        DagRun.run_id,
        DagRun.run_type,
        DagRun.state,
        DagRun.logical_date,
        DagRun.run_after,
        DagRun.queued_at,
        DagRun.start_date,
        DagRun.end_date,
        DagRun.conf,
    ).where(DagRun.state.in_(FINISHED_RUN_STATES), DagRun.end_date.is_not(None))


def read_executions(session: Session, run_ids: list[int]) -> dict[int, list[Execution]]:
    """By run. Airflow's `duration` includes time deferred or rescheduled, so the audit log is read too."""
    instance: Any = select(DagRun.id, TI.task_id, TI.map_index, compat.region()).select_from(TI)
    instance = instance.join(DagRun, OF_ITS_RUN).where(DagRun.id.in_(run_ids))
    events = instance.add_columns(Log.dttm, Log.try_number, Log.event).where(Log.event.in_(("running", *_STOPS)))
    logged: dict[tuple[Any, ...], list[Any]] = defaultdict(list)
    for query in compat.audit_log_joins(events):
        for row in session.execute(query):
            logged[row[:4]].append(row[4:])
    has_log = {key[0] for key in logged}

    rows = instance.add_columns(TI.try_number, TI.state, TI.pool, TI.pool_slots, TI.priority_weight, TI.dag_version_id)
    rows = rows.add_columns(TI.scheduled_dttm, TI.queued_dttm, TI.start_date, TI.end_date)
    found: dict[int, list[Execution]] = defaultdict(list)
    for run_id, task_id, index, region, try_number, state, pool, slots, weight, version, *times in session.execute(
        rows
    ):
        scheduled, queued, start, end = (moment and moment.timestamp() for moment in times)
        execution = Execution(task_id, index, state, pool, slots, weight, version, scheduled, queued, start, end, start)
        if start is not None and end is not None and queued is not None and end > start:
            if run_id in has_log:
                _measure(execution, try_number, logged.get((run_id, task_id, index, region), []))
            else:
                # The audit log has been cleaned. A task queued after its own start was deferred, so it has no duration.
                execution.held, execution.stints = end - max(start, queued), 1
                execution.seconds = execution.held if state == "success" and queued <= start else None
        found[run_id].append(execution)
    return found


def _measure(execution: Execution, last_try: int, events: list[tuple[datetime, int, str]]) -> None:
    assert execution.start is not None and execution.end is not None
    began, last_event, in_last_try = None, None, []
    for moment, try_number, event in sorted(events):
        time = moment.timestamp()
        if event == "running":
            began = time
            execution.first_start = min(time, execution.start, execution.first_start or time)
        elif began is not None:
            if try_number == last_try:
                in_last_try.append(time - began)
            else:
                execution.held += time - began
            execution.stints += 1
            began = None
        last_event = event
    # A try that never left its worker is timed better by its own row than by the audit log.
    seconds = sum(in_last_try) if len(in_last_try) > 1 else execution.end - execution.start
    execution.held += seconds
    if last_event == execution.state == "success" and in_last_try:
        execution.seconds = seconds


def by_task(blueprint: AirflowDag, run_executions: Iterable[Execution]) -> dict[str, list[Execution]]:
    """Of the tasks that this version of the DAG has."""
    grouped: dict[str, list[Execution]] = defaultdict(list)
    for execution in run_executions:
        if execution.task_id in blueprint.by_id and execution.state != "removed":
            grouped[execution.task_id].append(execution)
    return grouped


def observe(blueprint: AirflowDag, run_executions: list[Execution], since: float) -> list[Observation]:
    """What one run teaches. Executions that ended before `since` were learned before the run was cleared."""
    observations = []
    for task_id, own in by_task(blueprint, run_executions).items():
        seen = Observation(task_id, blueprint.by_id[task_id].operator)
        fresh = [execution for execution in own if execution.end is None or execution.end > since]
        for execution in fresh:
            if execution.seconds is not None:
                seen.seconds.setdefault(execution.pool, []).append(execution.seconds)
        if fresh and all(execution.state in ("success", "skipped") for execution in own):
            seen.count = sum(execution.state == "success" for execution in own)
        observations.append(seen)
    return observations
