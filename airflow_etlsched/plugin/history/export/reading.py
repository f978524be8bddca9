"""Reads finished runs in batches, and puts the scenario together."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import datetime
from statistics import fmean
from typing import Any

from airflow.models.dagrun import DagRun
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from ....core.errors import InputError
from ....core.model.analysis import airflow_weights
from ....core.options import MaxDelay
from ....simulation.files import DagSpec, OverheadSpec, PoolSpec, ScenarioSpec
from ... import compat
from ...settings import Settings
from ...sync import queries
from ...sync.dag_cache import DagCache
from ...sync.dags import AirflowDag
from ..executions import Execution, by_task, finished_runs, read_executions
from ..overheads import Overheads
from .alerts import alert_times
from .records import PastRun, Version
from .sensors import link_sensors
from .specs import dag_spec, run_spec

TASKS_PER_QUERY = 20_000
RUN_HANDOVER = 10.0  # seconds within which one run's start counts as following from another's end


def export_history(
    session: Session, settings: Settings, since: datetime, advance: Callable[[int, int], None]
) -> tuple[ScenarioSpec, list[str]]:
    """The scenario, and notes on what had to be left out or assumed. `advance` is told the runs done, and in all."""
    rows = list(session.execute(finished_runs().where(DagRun.start_date >= since).order_by(DagRun.start_date)))
    running = session.scalar(select(func.count(DagRun.id)).where(DagRun.state == "running"))
    exporter = _Exporter(session, settings)
    done, batch = 0, 10
    while done < len(rows):
        advance(done, len(rows))
        part = rows[done : done + batch]
        executions = read_executions(session, [row.id for row in part])
        alerts = alert_times(session, [row.id for row in part])
        for row in part:
            exporter.add(row, executions.get(row.id, []), alerts.get(row.id))
        done += len(part)
        batch = max(1, min(2000, TASKS_PER_QUERY * len(part) // max(sum(map(len, executions.values())), 1)))
    advance(done, len(rows))
    notes = [f"{count} run(s) left out: {why}" for why, count in exporter.left_out.items()]
    if running:
        notes.append(f"{running} unfinished run(s) left out, so the slots that they held look free")
    if not exporter.versions:
        raise InputError("; ".join([f"no finished DAG run has started since {since:%Y-%m-%d %H:%M} UTC", *notes]))
    return exporter.scenario(notes), notes


class _Exporter:
    def __init__(self, session: Session, settings: Settings) -> None:
        self.versions: dict[Any, Version] = {}
        self.left_out: Counter[str] = Counter()
        self._session = session
        self._dag_cache = DagCache()
        self._estimator = settings.estimator()
        self._max_delay = settings.policy.max_delay
        self._pools = queries.pools(session)
        self._by_blueprint: dict[AirflowDag, Version] = {}
        self._ends: dict[str, list[float]] = defaultdict(list)  # of each DAG's runs
        self._overheads = Overheads()

    def add(self, row: Any, executions: list[Execution], alert: float | None) -> None:
        started = row.start_date.timestamp()
        ran = [e for e in executions if e.held and e.end is not None and e.end > started]
        blueprint = self._dag_cache.for_run(self._session, row.dag_id, (execution.version for execution in ran))
        if not blueprint or not any(execution.task_id in blueprint.by_id for execution in ran):
            self.left_out["none of their tasks ran on a worker" if blueprint else "their DAG is gone"] += 1
            return
        version = self._version(blueprint)
        # A run that started as another ended was held by max_active_runs, which the simulator applies itself.
        ends = self._ends[row.dag_id]
        was_held = (
            row.queued_at and row.run_type != "backfill" and any(0 <= started - e < RUN_HANDOVER for e in ends[-64:])
        )
        run = PastRun(row, version, min(row.queued_at.timestamp(), started) if was_held else started)
        ends.append(row.end_date.timestamp())
        version.runs.append(run)
        run.alert = alert

        grouped = by_task(blueprint, ran)
        for name, own in grouped.items():
            self._add_task(run, name, own)
        for execution in executions:
            if execution.state == "success" and execution.end:
                first, last = run.spans.get(execution.task_id, (execution.first_start or execution.end, execution.end))
                run.spans[execution.task_id] = (first, max(last, execution.end))
        self._overheads.add(blueprint, grouped)

    def _add_task(self, run: PastRun, name: str, own: list[Execution]) -> None:
        version = run.version
        outline, speeds = version.blueprint.by_id[name], version.speeds[name]
        last = own[-1]
        version.placed[name] = (outline.task.pool if last.pool in speeds else last.pool, last.slots)
        if last.weight not in (None, version.weights[name]):
            run.weights[name] = last.weight or 0
        seconds = [execution.held * speeds.get(execution.pool, 1.0) for execution in own]
        away = 0.0
        if outline.repeats and len(own) > 1:
            seconds = [sum(seconds)]
        elif any(execution.stints > 1 for execution in own):
            away = max((e.end or 0.0) - max(e.first_start or 0.0, run.arrival) - e.held for e in own)
            version.defers.add(name)
        run.seconds[name] = seconds
        if away > 0:
            run.pauses[name] = away

    def _version(self, blueprint: AirflowDag) -> Version:
        """Airflow makes a DAG version for any edit. Versions that differ in nothing that we export are merged."""
        if blueprint not in self._by_blueprint:
            shape = (
                blueprint.dag_id,
                blueprint.max_active_tasks,
                blueprint.timeout,
                repr(blueprint.watches),
                *map(_shape, blueprint.outlines),
            )
            if shape not in self.versions:
                speeds = {}
                for name, estimates in self._estimator.estimates(blueprint).items():
                    costs = {pool: e.seconds or 1.0 for pool, e in estimates.items() if pool in self._pools}
                    home = costs.get(blueprint.by_id[name].task.pool) or fmean(costs.values() or [1.0])
                    speeds[name] = {pool: home / seconds for pool, seconds in costs.items()}
                weights = airflow_weights(self._estimator.dag(blueprint))
                self.versions[shape] = Version(blueprint, speeds, {task.task_id: w for task, w in weights.items()})
            self._by_blueprint[blueprint] = self.versions[shape]
        return self._by_blueprint[blueprint]

    def scenario(self, notes: list[str]) -> ScenarioSpec:
        by_dag: dict[str, list[Version]] = defaultdict(list)
        for version in self.versions.values():
            by_dag[version.blueprint.dag_id].append(version)
        for dag_id, versions in by_dag.items():
            versions.sort(key=lambda version: version.runs[-1].arrival)
            for number, version in enumerate(versions, start=1):
                version.name = dag_id if version is versions[-1] else f"{dag_id}@{number}"
        link_sensors(by_dag)
        limits = queries.max_active_runs(self._session)
        origin = min(run.arrival for version in self.versions.values() for run in version.runs)
        dags, runs = [], []
        for version in self.versions.values():
            dag = dag_spec(version, limits.get(version.blueprint.dag_id) or None)
            dags.append(dag)
            runs += [run_spec(run, dag, origin) for run in version.runs]
        runs.sort(key=lambda run: float(run.arrival))
        launch, handover = self._overheads.typical()
        parallelism = compat.parallelism()
        return ScenarioSpec(
            pools=self._pool_specs(dags, notes),
            dags=dags,
            runs=runs,
            parallelism=int(parallelism) if parallelism < 2**31 else None,
            overhead=OverheadSpec(round(launch, 3), round(handover, 3)),
            max_delay=None if self._max_delay in (None, MaxDelay()) else str(self._max_delay),
            learn=True,
            format=1,
        )

    def _pool_specs(self, dags: list[DagSpec], notes: list[str]) -> list[PoolSpec]:
        widest: dict[str, int] = defaultdict(int)
        for dag in dags:
            for task in dag.tasks:
                for pool in {task.pool, *(task.cost if isinstance(task.cost, dict) else ())}:
                    widest[str(pool)] = max(widest[str(pool)], task.pool_slots if pool == task.pool else 0)
        specs = []
        for name in sorted(widest):
            slots = self._pools[name].slots if name in self._pools else 0
            if slots < widest[name]:
                slots = max(self._overheads.peak(name), widest[name])
                notes.append(
                    f"pool {name!r} is gone or too small now, so it has the {slots} slots that it was seen using"
                )
            specs.append(PoolSpec(name, int(slots) if slots < 2**31 else -1))
        return specs


def _shape(outline: Any) -> tuple[Any, ...]:
    task = outline.task
    limits = (task.slots, task.weight, task.max_active_per_dag, task.max_active_per_run)
    kind = (task.polls, task.sensor_timeout, task.weight_rule, *task.teardown_of)
    return (task.task_id, task.pool, *task.upstream, limits, kind, outline.instant, repr(outline.hints))
