"""What `etlsched doctor` looks at."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean, median
from typing import Any, NamedTuple

from airflow import __version__ as airflow_version
from airflow.configuration import conf
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance as TI
from sqlalchemy import select
from sqlalchemy.orm import Session

from ...core.errors import InputError
from ...core.model.dag import DEFAULT_PRIORITY
from .. import compat
from ..store import notices
from ..store import table as store
from ..sync.dags import AirflowDag
from ..sync.queries import OF_ITS_RUN
from .observer import live_schedulers
from .read_context import Knowledge

RECENT_RUNS = 500
RECENT_TASKS = 20_000
LOOP_SECONDS = 3.0  # any task may wait this long
LONG_WAIT = 30.0  # seconds
INSPECT_TIMEOUT = 3.0


class Finding(NamedTuple):
    level: str  # ok, warning or problem
    text: str


def examine(session: Session) -> Iterator[Finding]:
    yield Finding("ok", f"Airflow {airflow_version} is supported.")
    executors = conf.get("core", "executor") or ""
    if "airflow_etlsched." in executors:
        yield Finding("ok", f"[core] executor is {executors}.")
    else:
        yield Finding("problem", f"[core] executor is {executors}: set it to one of airflow_etlsched's.")
    try:
        knowledge = Knowledge(session)
    except InputError as problem:
        yield Finding("problem", f"{problem}. Until it is fixed, stock ordering applies.")
        return
    settings = knowledge.settings
    yield Finding(
        "ok" if settings.mode == "on" else "warning",
        f"Mode is {settings.mode}, with the {settings.policy.name} policy.",
    )

    schedulers = live_schedulers(session)
    yield Finding("ok" if schedulers else "warning", f"{schedulers} scheduler(s) alive.")
    if schedulers > 1 and session.get_bind().dialect.name != "postgresql":
        yield Finding("warning", "Several schedulers keep each other's holds only on PostgreSQL.")
    if schedulers and settings.mode != "off" and "airflow_etlsched." in executors and not store.exists(session):
        yield Finding("warning", "The table etlsched_store is missing: restart the scheduler, or let it create tables.")
    elif (
        schedulers
        and settings.mode == "on"
        and "airflow_etlsched." in executors
        and not notices.policy_in_force(session)
    ):
        yield Finding(
            "problem", "No scheduler is planning. Restart it if it is older than this setting, or read its log."
        )

    pools = knowledge.pool_sizes()
    for name in sorted({*settings.pools, *(name for group in settings.speeds for name in group)} - pools.keys()):
        yield Finding("problem", f"[etlsched] names pool {name!r}, which does not exist.")
    blueprints = list(knowledge.blueprints(None, learn=False))
    yield from _dag_findings(knowledge, blueprints, pools)
    if "CeleryExecutor" in executors:
        yield from _celery_findings(knowledge, blueprints, pools, compat.parallelism() * max(schedulers, 1))
    yield from _history_findings(session)


def _dag_findings(knowledge: Knowledge, blueprints: list[AirflowDag], pools: dict[str, float]) -> Iterator[Finding]:
    for blueprint in blueprints:
        yield from (Finding("warning", problem) for problem in blueprint.problems)
        for task_id, executor in blueprint.executors.items():
            if "." in executor:
                yield Finding(
                    "warning",
                    f"DAG {blueprint.dag_id!r}, task {task_id!r}: name its executor {executor.rpartition('.')[2]!r}, "
                    "which works with and without etlsched.",
                )
        if blueprint.has_own_weight_rule:
            yield Finding("warning", f"DAG {blueprint.dag_id!r}: its custom weight_rule plays no part in our order.")
        for outline in blueprint.outlines:
            place, own = f"DAG {blueprint.dag_id!r}, task {outline.task.task_id!r}", knowledge.estimator.speeds(outline)
            if unknown := sorted(own.keys() - pools.keys()):
                yield Finding("warning", f"{place}: pool {unknown[0]!r} does not exist.")
            elif all(pools[name] < outline.task.slots for name in own):
                yield Finding("warning", f"{place}: no pool that it may use has {outline.task.slots} slot(s).")
    weighted = sum(any(o.task.weight != DEFAULT_PRIORITY for o in blueprint.outlines) for blueprint in blueprints)
    if weighted > len(blueprints) / 2:
        text = f"{weighted} of {len(blueprints)} DAGs set priority_weight, which outranks shortest-first."
        yield Finding("warning", f"{text} Keep it only where it means importance.")


def _celery_findings(
    knowledge: Knowledge, blueprints: list[AirflowDag], pools: dict[str, float], parallelism: float
) -> Iterator[Finding]:
    """Tasks admitted beyond the workers' capacity wait in the broker, first come first served."""
    try:
        capacity = _celery_capacity()
    except Exception as problem:
        yield Finding("warning", f"Cannot ask the Celery workers for their capacity: {type(problem).__name__}.")
        return
    feeding: dict[str, set[str]] = defaultdict(set)
    for blueprint in blueprints:
        for outline in (outline for outline in blueprint.outlines if not outline.instant):
            own = blueprint.queues[outline.task.task_id]
            for pool in knowledge.estimator.speeds(outline).keys() & pools.keys():
                feeding[own if pool == outline.task.pool else knowledge.settings.queues.get(pool, own)].add(pool)
    for queue, names in sorted(feeding.items()):
        admitted, workers = min(sum(pools[name] for name in names), parallelism), capacity.get(queue, 0)
        if admitted > workers:
            yield Finding(
                "problem" if workers else "warning",
                f"Celery queue {queue!r} has workers for {workers} tasks, but Airflow admits up to {admitted:g}. "
                "The rest wait in the broker, beyond our ordering: "
                f"lower parallelism or the pools {', '.join(sorted(names))}.",
            )
        else:
            yield Finding(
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


def _history_findings(session: Session) -> Iterator[Finding]:
    runs: Any = session.execute(
        select(DagRun.id, DagRun.queued_at, DagRun.start_date).order_by(DagRun.id.desc()).limit(RECENT_RUNS)
    ).all()
    times = select(TI.scheduled_dttm, TI.queued_dttm, TI.start_date, TI.duration).join(DagRun, OF_ITS_RUN)
    recent = times.where(
        DagRun.id.in_([run.id for run in runs]), TI.start_date > TI.queued_dttm, TI.queued_dttm >= TI.scheduled_dttm
    )
    tasks: Any = session.execute(recent.limit(RECENT_TASKS)).all()
    if not tasks:
        yield Finding("ok", "There is no history to judge yet.")
        return
    held = fmean(
        (queued - scheduled).total_seconds() > min(LONG_WAIT, max(ran or LONG_WAIT, LOOP_SECONDS))
        for scheduled, queued, _, ran in tasks
    )
    if held < 0.02:
        yield Finding("warning", "Recent tasks hardly waited for slots, so there is little to gain.")
    else:
        how_long = f"over {LONG_WAIT:.0f} s, or longer than they ran"
        yield Finding("ok", f"{held:.0%} of recent tasks waited for a slot {how_long}: their order matters.")
    if (launch := median((start - queued).total_seconds() for _, queued, start, _ in tasks)) > LONG_WAIT:
        text = f"Tasks take {launch:.0f} s to start once queued, so the real queue is in the broker or the cluster."
        yield Finding("problem", f"{text} Lower parallelism to what the workers can run at once.")
    late = sum(
        (run.start_date - run.queued_at).total_seconds() > LONG_WAIT for run in runs if run.start_date and run.queued_at
    )
    if late > len(runs) / 4:
        yield Finding(
            "warning", f"{late} of the last {len(runs)} runs waited to start, which max_active_runs decides, not we."
        )
