"""What `etlsched doctor` looks at."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from airflow import __version__ as airflow_version
from airflow.configuration import conf
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance as TI
from sqlalchemy import select
from sqlalchemy.orm import Session

from ...core.errors import InputError
from ...core.model.dag import DEFAULT_PRIORITY
from ...estimates.memory import DagMemory
from .. import compat
from ..executors.attach import is_attached
from ..history import learner
from ..store import boosts, heartbeat, objectives, table
from ..store.heartbeat import policy_in_force
from ..sync.dags import AirflowDag
from ..sync.queries import OF_ITS_RUN
from .observer import live_schedulers
from .read_context import ReadContext
from .spelling import misspelt_params, unknown_options

RECENT_RUNS = 500
RECENT_TASKS = 20_000
LOOP_SECONDS = 3.0  # any task may wait this long
LONG_WAIT = 30.0  # seconds
INSPECT_TIMEOUT = 3.0


class Diagnosis(NamedTuple):
    level: str  # ok, warning or problem
    text: str


def examine(session: Session) -> Iterator[Diagnosis]:
    yield Diagnosis("ok", f"Airflow {airflow_version} is supported.")
    yield from (Diagnosis("warning", text) for text in unknown_options())
    executors = conf.get("core", "executor") or ""
    try:
        is_named = "airflow_etlsched." in executors
        is_in_use = is_attached() or is_named
        if is_in_use:
            yield Diagnosis("ok", f"[core] executor is {executors}{'' if is_named else ', and we attach to it'}.")
        else:
            remedy = "set it to one of airflow_etlsched's, or set [etlsched] attach = true"
            yield Diagnosis("problem", f"[core] executor is {executors}: {remedy}.")
        context = ReadContext(session)
    except InputError as problem:
        yield Diagnosis("problem", f"{problem}. Until it is fixed, stock ordering applies.")
        return
    settings = context.settings
    if is_in_use:
        text = f"Mode is {settings.mode}, with the {settings.policy.name} policy."
        yield Diagnosis("ok" if settings.mode == "on" else "warning", text)

    schedulers = live_schedulers(session)
    yield Diagnosis("ok" if schedulers else "warning", f"{schedulers} scheduler(s) alive.")
    if schedulers > 1 and session.get_bind().dialect.name != "postgresql":
        yield Diagnosis("warning", "Except on PostgreSQL, one scheduler may start a task that another holds back.")
    if schedulers and settings.mode != "off" and is_in_use and not table.exists(session):
        yield Diagnosis(
            "warning", "The table etlsched_store is missing: restart the scheduler, or let it create tables."
        )
    elif schedulers and settings.mode == "on" and is_in_use and not policy_in_force(session):
        yield Diagnosis(
            "problem", "No scheduler is planning. Restart it if it is older than this setting, or read its log."
        )

    yield from _store_findings(session)

    pools = context.pool_sizes()
    blueprints = list(context.blueprints(None, learn=False))
    yield from _pool_findings(context, blueprints, pools)
    yield from _dag_findings(blueprints)
    yield from (Diagnosis("warning", text) for text in misspelt_params(session, (each.dag_id for each in blueprints)))
    if "CeleryExecutor" in executors:
        yield from _celery_findings(context, blueprints, pools, compat.parallelism() * max(schedulers, 1))
    yield from _history_findings(session)


def _store_findings(session: Session) -> Iterator[Diagnosis]:
    shapes: dict[str, type[object]] = {
        boosts.KIND: boosts.Boost,
        learner.KIND: DagMemory,
        objectives.KIND: objectives.Objectives,
        heartbeat.KIND: heartbeat.Presence,
    }
    for kind, shape in shapes.items() if table.exists(session) else ():
        for name, row in sorted(table.read_all(session, kind, shape).items()):
            if isinstance(row, table.Unreadable):
                yield Diagnosis("warning", table.describe(kind, name, row))


def _pool_findings(context: ReadContext, blueprints: list[AirflowDag], pools: dict[str, float]) -> Iterator[Diagnosis]:
    configured = {*context.settings.pools, *(name for group in context.settings.speeds for name in group)}
    for name in sorted(configured - pools.keys()):
        yield Diagnosis("problem", f"[etlsched] names pool {name!r}, which does not exist.")
    missing: dict[str, list[str]] = defaultdict(list)  # the tasks that name each
    for blueprint in blueprints:
        for outline in blueprint.outlines:
            place, own = f"DAG {blueprint.dag_id!r}, task {outline.task.task_id!r}", context.estimator.speeds(outline)
            if unknown := own.keys() - pools.keys():
                for name in unknown - configured:
                    missing[name].append(place)
            elif all(pools[name] < outline.task.slots for name in own):
                yield Diagnosis("warning", f"{place}: no pool that it may use has {outline.task.slots} slot(s).")
    for name, (first, *others) in sorted(missing.items()):
        more = f" It is named by {len(others)} more task(s)." if others else ""
        yield Diagnosis("warning", f"{first}: pool {name!r} does not exist.{more}")


def _dag_findings(blueprints: list[AirflowDag]) -> Iterator[Diagnosis]:
    for blueprint in blueprints:
        yield from (Diagnosis("warning", problem) for problem in blueprint.problems)
        for task_id, executor in blueprint.executors.items():
            if "." in executor:
                yield Diagnosis(
                    "warning",
                    f"DAG {blueprint.dag_id!r}, task {task_id!r}: name its executor {executor.rpartition('.')[2]!r}, "
                    "which works with and without etlsched.",
                )
    unseen = [
        blueprint.dag_id
        for blueprint in blueprints
        if any(o.task.sensor_timeout is None and o.task.task_id not in blueprint.mapped for o in blueprint.outlines)
    ]
    if unseen:
        yield Diagnosis(
            "warning",
            f"The timeouts of sensors cannot be seen in {len(unseen)} DAG(s), such as {unseen[0]!r}. "
            "Install the package for the DAG processor too, give it the scheduler's settings, and restart it.",
        )
    weighted = sum(any(o.task.weight != DEFAULT_PRIORITY for o in blueprint.outlines) for blueprint in blueprints)
    if weighted > len(blueprints) / 2:
        text = f"{weighted} of {len(blueprints)} DAGs set priority_weight, which outranks shortest-first."
        yield Diagnosis("warning", f"{text} Keep it only where it means importance.")


def _celery_findings(
    context: ReadContext, blueprints: list[AirflowDag], pools: dict[str, float], parallelism: float
) -> Iterator[Diagnosis]:
    """Tasks admitted beyond the workers' capacity wait in the broker, first come first served."""
    try:
        capacity = _celery_capacity()
    except Exception as problem:
        yield Diagnosis("warning", f"Cannot ask the Celery workers for their capacity: {type(problem).__name__}.")
        return
    feeding: dict[str, set[str]] = defaultdict(set)
    for blueprint in blueprints:
        for outline in (outline for outline in blueprint.outlines if not outline.instant):
            own = blueprint.queues[outline.task.task_id]
            for pool in context.estimator.speeds(outline).keys() & pools.keys():
                feeding[own if pool == outline.task.pool else context.settings.queues.get(pool, own)].add(pool)
    for queue, names in sorted(feeding.items()):
        admitted, workers = min(sum(pools[name] for name in names), parallelism), capacity.get(queue, 0)
        if admitted > workers:
            # Nothing here shows whether KEDA adds workers. It counts admitted tasks, so admitting fewer would stop it.
            yield Diagnosis(
                "warning",
                f"Celery queue {queue!r} has workers for {workers} tasks, but Airflow admits up to {admitted:g}. "
                "The rest wait in the broker, beyond our ordering. If workers are autoscaled, that is expected "
                "until they have scaled up. If not, add workers or shrink the pools "
                f"{', '.join(sorted(names))}.",
            )
        else:
            yield Diagnosis(
                "ok", f"Celery workers on {queue!r} have room for all {admitted:g} tasks that Airflow admits."
            )


def _celery_capacity() -> dict[str, int]:
    from airflow.providers.celery.executors.celery_executor_utils import app

    workers: Any = app.control.inspect(timeout=INSPECT_TIMEOUT)
    statistics = workers.stats() or {}
    capacity: dict[str, int] = defaultdict(int)
    for worker, queues in (workers.active_queues() or {}).items():
        own = statistics.get(worker, {})
        for queue in queues:
            capacity[queue["name"]] += own.get("autoscaler", {}).get("max") or own.get("pool", {}).get(
                "max-concurrency", 0
            )
    return capacity


def _history_findings(session: Session) -> Iterator[Diagnosis]:
    runs: Any = session.execute(
        select(DagRun.id, DagRun.queued_at, DagRun.start_date).order_by(DagRun.id.desc()).limit(RECENT_RUNS)
    ).all()
    times = select(TI.scheduled_dttm, TI.queued_dttm, TI.start_date, TI.duration).join(DagRun, OF_ITS_RUN)
    recent = times.where(
        DagRun.id.in_([run.id for run in runs]), TI.start_date > TI.queued_dttm, TI.queued_dttm >= TI.scheduled_dttm
    )
    tasks: Any = session.execute(recent.limit(RECENT_TASKS)).all()
    if not tasks:
        yield Diagnosis("ok", "There is no history to judge yet.")
        return
    waited, launched, ran = np.array(
        [
            ((queued - scheduled).total_seconds(), (start - queued).total_seconds(), seconds or LONG_WAIT)
            for scheduled, queued, start, seconds in tasks
        ]
    ).T
    held = np.mean(waited > ran.clip(LOOP_SECONDS, LONG_WAIT))
    if held < 0.02:
        yield Diagnosis("warning", "Recent tasks hardly waited for slots, so their order has little to gain.")
    else:
        how_long = f"over {LONG_WAIT:.0f} s, or longer than they ran"
        yield Diagnosis("ok", f"{held:.0%} of recent tasks waited for a slot {how_long}: their order matters.")
    if (launch := np.median(launched)) > LONG_WAIT:
        text = f"Tasks take {launch:.0f} s to start once queued, so the real queue is in the broker or the cluster."
        yield Diagnosis("problem", f"{text} Size the pools to what the workers can run once fully scaled up.")
    late = sum(
        (run.start_date - run.queued_at).total_seconds() > LONG_WAIT for run in runs if run.start_date and run.queued_at
    )
    if late > len(runs) / 4:
        yield Diagnosis(
            "warning", f"{late} of the last {len(runs)} runs were held back by max_active_runs, which no order changes."
        )
