"""What the planner reads from Airflow's tables. The number of statements does not grow with the number of tasks."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

from airflow.models.asset import DagScheduleAssetReference, TaskOutletAssetReference
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.deadline import Deadline
from airflow.models.pool import Pool
from airflow.models.taskinstance import TaskInstance as TI
from airflow.models.taskreschedule import TaskReschedule
from sqlalchemy import bindparam, case, exists, func, select, tuple_
from sqlalchemy.orm import Session, aliased

from ...core.errors import InputError
from ...core.model.run import RunKey
from ...core.parsing import read_number
from ...estimates.volumes import RowCounts
from ...rows import XCOM_KEY
from .. import compat
from .dag_cache import chunks

ON_A_WORKER = ("queued", "running")
PARKED_STATES = ("deferred", "awaiting_input")
FINISHED_STATES = ("success", "failed", "skipped", "upstream_failed", "removed")
FINISHED_RUN_STATES = ("success", "failed")

OF_ITS_RUN = (TI.dag_id == DagRun.dag_id) & (TI.run_id == DagRun.run_id)

# What every loop asks is built once: building a statement takes longer than running it.
_GIVEN_RUNS = DagRun.id.in_(bindparam("runs", expanding=True))
_ONE_SCHEDULED: Any = select(TI.dag_id).where(TI.state == "scheduled").limit(1)
_RUNNING_RUNS: Any = select(DagRun.dag_id, DagRun.run_id).where(DagRun.state == "running")
_RUN_SIZES: Any = select(DagRun.id, func.count(TI.id)).join(TI, OF_ITS_RUN).where(_GIVEN_RUNS).group_by(DagRun.id)
_POOLS: Any = select(Pool.pool, Pool.slots, Pool.include_deferred, Pool.team_name)
_POOL_USE: Any = (
    select(TI.pool, TI.state, TI.queue, func.sum(TI.pool_slots), func.min(TI.queued_dttm))
    .where(TI.state.in_((*ON_A_WORKER, "deferred")))
    .group_by(TI.pool, TI.state, TI.queue)
)


@dataclass(slots=True)
class PoolRow:
    slots: float
    free: float
    team: str | None
    # If the pool has a queue in `interchangeable_pools`, these two count only the tasks on that queue.
    running: int = 0
    queued_since: datetime | None = None


def anything_scheduled(session: Session) -> bool:
    return session.scalar(_ONE_SCHEDULED) is not None


def tasks_on_workers(session: Session) -> int:
    return session.scalar(select(func.count(TI.id)).where(TI.state.in_(ON_A_WORKER))) or 0


def running_runs(session: Session) -> set[RunKey]:
    return {(dag_id, run_id) for dag_id, run_id in session.execute(_RUNNING_RUNS)}


def pools(session: Session, queues: Mapping[str, str] | None = None) -> dict[str, PoolRow]:
    found: dict[Any, PoolRow] = {}
    counts_deferred = set()
    for name, slots, include_deferred, team in session.execute(_POOLS):
        found[name] = PoolRow(math.inf if slots == -1 else slots, math.inf if slots == -1 else slots, team)
        if include_deferred:
            counts_deferred.add(name)
    for name, state, queue, slots, since in session.execute(_POOL_USE):
        if name in found and (state != "deferred" or name in counts_deferred):
            found[name].free -= int(slots)
            if queues and queues.get(name, queue) != queue:
                continue
            if state == "running":
                found[name].running += int(slots)
            elif state == "queued" and since:
                found[name].queued_since = min(since, found[name].queued_since or since)
    return found


def run_fingerprints(session: Session) -> dict[RunKey, tuple[Any, ...]]:
    """For each running run, a value that changes when the run needs reading again. It starts with the run's id."""
    return {(row[0], row[1]): row[2:] for row in session.execute(_fingerprints())}


@cache
def _fingerprints() -> Any:
    # Far apart, so that a sum of them changes whenever a task changes state.
    weights = {"scheduled": 1, "queued": 1009, "running": 1000003, **dict.fromkeys(PARKED_STATES, 100000007)}
    active = (
        select(
            TI.dag_id,
            TI.run_id,
            func.sum(case(weights, value=TI.state)).label("states"),
            func.max(TI.scheduled_dttm).label("scheduled"),
            func.max(TI.queued_dttm).label("queued"),
        )
        .where(TI.state.in_(weights))
        .group_by(TI.dag_id, TI.run_id)
        .subquery()
    )
    return (
        select(DagRun.dag_id, DagRun.run_id, DagRun.id, DagModel.is_paused, DagModel.max_active_tasks)
        .add_columns(active.c.states, active.c.scheduled, active.c.queued)
        .join(DagModel, DagModel.dag_id == DagRun.dag_id)
        .outerjoin(active, (active.c.dag_id == DagRun.dag_id) & (active.c.run_id == DagRun.run_id))
        .where(DagRun.state == "running")
    )


def runs(session: Session, ids: list[int]) -> list[Any]:
    return list(session.execute(_headers(), {"runs": ids}))


@cache
def _headers() -> Any:
    # A cleared or manual run counts as a backfill if its DAG has a run of a later date.
    later = aliased(DagRun)
    was_cleared = DagRun.clear_number > 0
    newer_date = exists().where(
        later.dag_id == DagRun.dag_id,
        later.logical_date > DagRun.logical_date,
        was_cleared | (later.run_type == "scheduled"),
    )
    is_backfill = case(
        (DagRun.run_type == "backfill", True), (was_cleared | (DagRun.run_type == "manual"), newer_date), else_=False
    )
    earlier = aliased(DagRun)
    is_on_timetable = (DagRun.run_type == "scheduled") & ~was_cleared

    def of_previous_run(column: Any) -> Any:
        same_dag = (earlier.dag_id == DagRun.dag_id) & (earlier.run_type == "scheduled")
        query = select(column).where(same_dag, earlier.logical_date < DagRun.logical_date)
        return case((is_on_timetable, query.order_by(earlier.logical_date.desc()).limit(1).scalar_subquery()))

    query = select(
        DagRun.id,
        DagRun.dag_id,
        DagRun.run_id,
        DagRun.logical_date,
        DagRun.run_after,
        DagRun.queued_at,
        DagRun.start_date,
        DagRun.conf,
        DagModel.max_active_tasks,
        DagModel.max_active_runs,
        is_on_timetable.label("scheduled"),
        of_previous_run(earlier.queued_at).label("previous_queued_at"),
        of_previous_run(earlier.end_date).label("previous_end_date"),
        (DagModel.is_paused | DagModel.bundle_name.is_(None)).label("paused"),
        is_backfill.label("backfill"),
    ).join(DagModel, DagModel.dag_id == DagRun.dag_id)
    return query.where(_GIVEN_RUNS)


def run_sizes(session: Session, run_ids: list[int]) -> dict[int, int]:
    return dict(session.execute(_RUN_SIZES, {"runs": run_ids}).all())


def alerts(session: Session, run_ids: list[int]) -> dict[int, float]:
    """When each run's next DeadlineAlert fires."""
    query: Any = select(Deadline.dagrun_id, func.min(Deadline.deadline_time)).group_by(Deadline.dagrun_id)
    rows = session.execute(query.where(Deadline.dagrun_id.in_(run_ids), ~Deadline.missed))
    return {run_id: moment.timestamp() for run_id, moment in rows}


def first_pokes(session: Session, run_ids: list[int]) -> dict[Any, float]:
    """By row id, for sensors that have been rescheduled: each poke resets the row's own `start_date`."""
    query: Any = select(TI.id, func.min(TaskReschedule.start_date)).join(TaskReschedule, TaskReschedule.ti_id == TI.id)
    rows = session.execute(query.join(DagRun, OF_ITS_RUN).where(_GIVEN_RUNS).group_by(TI.id), {"runs": run_ids})
    return {row_id: moment.timestamp() for row_id, moment in rows}


def recent_runs(session: Session, after_id: int, also: list[int], limit: int) -> list[Any]:
    """By id alone, since Airflow has no index on when a run ended."""
    query: Any = select(DagRun.id, DagRun.state, DagRun.queued_at, DagRun.end_date)
    rows = list(session.execute(query.where(DagRun.id > after_id).order_by(DagRun.id.desc()).limit(limit)))
    known = [run_id for run_id in also if run_id <= after_id]
    return rows + [row for part in chunks(known) for row in session.execute(query.where(DagRun.id.in_(part)))]


def task_instances(session: Session, run_ids: list[int]) -> dict[RunKey, list[Any]]:
    found = defaultdict(list)
    for row in session.execute(_task_rows(), {"runs": run_ids}):
        found[row[0], row[1]].append(row)
    return found


@cache
def _task_rows() -> Any:
    is_in_this_try = TI.state.in_(("running", *PARKED_STATES, *FINISHED_STATES)) | TI.next_method.is_not(None)
    query = select(
        TI.dag_id,
        TI.run_id,
        TI.id,
        TI.task_id,
        TI.state,
        TI.pool,
        TI.queue,
        TI.pool_slots,
        TI.priority_weight,
        TI.dag_version_id,
        TI.next_method,
        TI.map_index.label("map_index"),
        # Parsing times is most of the cost of reading a row, so each is null unless it is needed.
        case(
            {"scheduled": TI.scheduled_dttm, "queued": TI.queued_dttm, "running": TI.queued_dttm},
            value=TI.state,
            else_=TI.end_date,
        ).label("since"),
        case((TI.state.in_(FINISHED_STATES), TI.queued_dttm)).label("queued"),
        case((is_in_this_try, TI.start_date)).label("started"),
        case((is_in_this_try & (TI.start_date < TI.scheduled_dttm), TI.scheduled_dttm)).label("resumed"),
    )
    return query.join(DagRun, OF_ITS_RUN).where(_GIVEN_RUNS)


@cache
def _row_reports() -> Any:
    return compat.xcom_values(XCOM_KEY).join(DagRun, OF_ITS_RUN).where(_GIVEN_RUNS, TI.state == "success")


def reported_rows(session: Session, run_ids: list[int]) -> dict[RunKey, RowCounts]:
    """What succeeded tasks passed to `report_rows`, added up over a mapped task's instances."""
    found: dict[RunKey, RowCounts] = defaultdict(RowCounts)
    for dag_id, run_id, task_id, value in session.execute(_row_reports(), {"runs": run_ids}):
        counts = found[dag_id, run_id]
        for side, totals in (("in", counts.rows_in), ("out", counts.rows_out)):
            try:
                totals[task_id] = totals.get(task_id, 0.0) + read_number(value[side])
            except (InputError, KeyError, TypeError):
                continue  # not given, or a custom XCom backend keeps it elsewhere
    return found


def runs_that_have_ended(session: Session, dates: Iterable[tuple[str, datetime]]) -> set[tuple[str, datetime]]:
    """Which of these (DAG, logical date) pairs have a run that has ended, even if it has been cleared since."""
    has_ended = DagRun.state.in_(FINISHED_RUN_STATES) | (DagRun.clear_number > 0)
    query: Any = select(DagRun.dag_id, DagRun.logical_date).where(has_ended)
    pair = tuple_(DagRun.dag_id, DagRun.logical_date)
    return {(row[0], row[1]) for part in chunks(list(dates)) for row in session.execute(query.where(pair.in_(part)))}


def asset_consumers(session: Session) -> dict[str, dict[str, list[str]]]:
    """For each DAG, the unpaused DAGs that its assets trigger, and which of its tasks produce them."""
    outlet, consumer = TaskOutletAssetReference, DagScheduleAssetReference
    query = (
        select(outlet.dag_id, consumer.dag_id, outlet.task_id)
        .join(consumer, consumer.asset_id == outlet.asset_id)
        .join(DagModel, DagModel.dag_id == consumer.dag_id)
        .where(compat.gets_new_runs(), ~DagModel.is_stale)
        .distinct()
    )
    found: dict[str, dict[str, list[str]]] = {}
    for producer, triggered, task_id in session.execute(query):
        found.setdefault(producer, {}).setdefault(triggered, []).append(task_id)
    return found


def active_dags(session: Session) -> list[str]:
    return list(session.scalars(select(DagRun.dag_id).where(DagRun.state.in_(("queued", "running"))).distinct()))


def max_active_runs(session: Session) -> dict[str, int | None]:
    return dict(session.execute(select(DagModel.dag_id, DagModel.max_active_runs)).all())
