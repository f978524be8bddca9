"""Airflow's history as a scenario. It only reads."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from statistics import fmean, median
from typing import Any

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from ..core.errors import InputError
from ..estimates.estimator import Estimator
from ..estimates.hints import deadline_after
from ..simulation.files import DagSpec, OverheadSpec, PoolSpec, RunSpec, RunWaitSpec, ScenarioSpec, TaskSpec, WaitSpec
from . import compat, history, queries
from .catalog import Catalog
from .dags import AirflowDag, watched_tasks
from .history import Execution
from .overheads import Overheads
from .settings import Settings

TASKS_PER_QUERY = 20_000
RUN_HANDOVER = 10.0  # seconds within which one run's start counts as following from another's end
SHORTEST_COST = 0.001


@dataclass(slots=True, eq=False)
class _Version:
    """One shape of a DAG, and what its runs did."""

    blueprint: AirflowDag
    speeds: dict[str, dict[str, float]]  # by task: how much faster than its own each pool is that it may use
    name: str = ""
    runs: list[_Run] = field(default_factory=list)
    placed: dict[str, tuple[str, int]] = field(default_factory=dict)  # the pool and slots that a task really had
    defers: set[str] = field(default_factory=set)


@dataclass(slots=True, eq=False)
class _Run:
    row: Any
    version: _Version
    arrival: float
    seconds: dict[str, list[float]] = field(default_factory=dict)  # on a worker in its own pool, by task
    pauses: dict[str, float] = field(default_factory=dict)
    spans: dict[str, tuple[float, float]] = field(default_factory=dict)  # of succeeded tasks, if a sensor is involved
    waits: list[tuple[str, _Run, str]] = field(default_factory=list)


def export_history(
    session: Session, settings: Settings, since: datetime, advance: Callable[[int, int], None]
) -> tuple[ScenarioSpec, list[str]]:
    """The scenario, and notes on what had to be left out or assumed. `advance` is told the runs done, and in all."""
    rows = list(session.execute(history.finished_runs().where(DagRun.start_date >= since).order_by(DagRun.start_date)))
    running = session.scalar(select(func.count(DagRun.id)).where(DagRun.state == "running"))
    exporter = _Exporter(session, settings)
    done, batch = 0, 10
    while done < len(rows):
        advance(done, len(rows))
        part = rows[done : done + batch]
        executions = history.executions(session, [row.id for row in part])
        for row in part:
            exporter.add(row, executions.get(row.id, []))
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
        self.versions: dict[Any, _Version] = {}
        self.left_out: Counter[str] = Counter()
        self._session = session
        self._catalog = Catalog()
        self._estimator = Estimator(interchangeable=settings.speeds)
        self._pools = queries.pools(session)
        self._by_blueprint: dict[AirflowDag, _Version] = {}
        self._ends: dict[str, list[float]] = defaultdict(list)  # of each DAG's runs
        self._overheads = Overheads()

    def add(self, row: Any, executions: list[Execution]) -> None:
        started = row.start_date.timestamp()
        ran = [e for e in executions if e.held and e.end is not None and e.end > started]
        version_id = max((execution.version for execution in ran if execution.version), default=None)
        catalog, session = self._catalog, self._session
        blueprint = (version_id and catalog.version(session, version_id)) or catalog.latest(session, row.dag_id)
        if not blueprint or not any(execution.task_id in blueprint.by_id for execution in ran):
            self.left_out["none of their tasks ran on a worker" if blueprint else "their DAG is gone"] += 1
            return
        version = self._version(blueprint)
        # A run that started as another ended was held by max_active_runs, which the simulator applies itself.
        ends = self._ends[row.dag_id]
        was_held = (
            row.queued_at and row.run_type != "backfill" and any(0 <= started - e < RUN_HANDOVER for e in ends[-64:])
        )
        run = _Run(row, version, min(row.queued_at.timestamp(), started) if was_held else started)
        ends.append(row.end_date.timestamp())
        version.runs.append(run)

        by_task: dict[str, list[Execution]] = defaultdict(list)
        for execution in ran:
            if execution.task_id in blueprint.by_id:
                by_task[execution.task_id].append(execution)
        for name, own in by_task.items():
            self._add_task(run, name, own)
        for execution in executions:
            if execution.state == "success" and execution.end:
                first, last = run.spans.get(execution.task_id, (execution.first_start or execution.end, execution.end))
                run.spans[execution.task_id] = (first, max(last, execution.end))
        self._overheads.add(blueprint, by_task)

    def _add_task(self, run: _Run, name: str, own: list[Execution]) -> None:
        version = run.version
        outline, speeds = version.blueprint.by_id[name], version.speeds[name]
        last = own[-1]
        version.placed[name] = (outline.task.pool if last.pool in speeds else last.pool, last.slots)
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

    def _version(self, blueprint: AirflowDag) -> _Version:
        """Airflow makes a version for any edit. Those that differ in nothing that we use are one here."""
        if blueprint not in self._by_blueprint:
            shape = (
                blueprint.dag_id,
                blueprint.max_active_tasks,
                repr(blueprint.watches),
                *map(_shape, blueprint.outlines),
            )
            if shape not in self.versions:
                speeds = {}
                for name, estimates in self._estimator.estimates(blueprint).items():
                    costs = {pool: e.seconds or 1.0 for pool, e in estimates.items() if pool in self._pools}
                    home = costs.get(blueprint.by_id[name].task.pool) or fmean(costs.values() or [1.0])
                    speeds[name] = {pool: home / seconds for pool, seconds in costs.items()}
                self.versions[shape] = _Version(blueprint, speeds)
            self._by_blueprint[blueprint] = self.versions[shape]
        return self._by_blueprint[blueprint]

    def scenario(self, notes: list[str]) -> ScenarioSpec:
        by_dag: dict[str, list[_Version]] = defaultdict(list)
        for version in self.versions.values():
            by_dag[version.blueprint.dag_id].append(version)
        for dag_id, versions in by_dag.items():
            versions.sort(key=lambda version: version.runs[-1].arrival)
            for number, version in enumerate(versions, start=1):
                version.name = dag_id if version is versions[-1] else f"{dag_id}@{number}"
        _link_sensors(by_dag)
        limits = dict(self._session.execute(select(DagModel.dag_id, DagModel.max_active_runs)).all())
        origin = min(run.arrival for version in self.versions.values() for run in version.runs)
        dags, runs = [], []
        for version in self.versions.values():
            dag = _dag_spec(version, limits.get(version.blueprint.dag_id) or None)
            dags.append(dag)
            runs += [_run_spec(run, dag, origin) for run in version.runs]
        runs.sort(key=lambda run: float(run.arrival))
        launch, handover = self._overheads.typical()
        parallelism = compat.parallelism()
        return ScenarioSpec(
            pools=self._pool_specs(dags, notes),
            dags=dags,
            runs=runs,
            parallelism=int(parallelism) if parallelism < 2**31 else None,
            overhead=OverheadSpec(round(launch, 3), round(handover, 3)),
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
    return (task.task_id, task.pool, *task.upstream, limits, task.polls, outline.instant, repr(outline.hints))


def _link_sensors(by_dag: dict[str, list[_Version]]) -> None:
    """A sensor waited for the run whose watched tasks were the last to succeed before it did."""
    endings: dict[Any, list[tuple[float, int, _Run, list[str]]]] = {}
    for version in (version for versions in by_dag.values() for version in versions):
        for name, watch in version.blueprint.watches.items():
            if watch.triggers:
                continue
            key = repr(watch)
            if key not in endings:
                endings[key] = sorted(
                    (max(run.spans[target][1] for target in targets), run.row.id, run, targets)
                    for other in by_dag.get(watch.dag_id, ())
                    if (targets := watched_tasks(watch, other.blueprint))
                    for run in other.runs
                    if all(target in run.spans for target in targets)
                )
            on_date = {ending[2].row.logical_date: ending for ending in endings[key] if ending[2].row.logical_date}
            for run in version.runs:
                if name not in run.spans or name not in run.seconds:
                    continue
                start, end = run.spans[name]
                earlier = bisect_right(endings[key], (end,))
                ending = on_date.get(run.row.logical_date)
                if ending is None or ending[0] >= end:
                    ending = endings[key][earlier - 1] if earlier else None
                if ending is not None and ending[2] is not run:
                    run.waits += [(name, ending[2], target) for target in ending[3]]
                    lag = end - max(start, ending[0])  # from the target's end until the sensor noticed
                    run.seconds[name] = [min(seconds, lag) for seconds in run.seconds[name]]
                    run.pauses[name] = lag - max(run.seconds[name])


def _dag_spec(version: _Version, max_active_runs: int | None) -> DagSpec:
    blueprint = version.blueprint
    # A wait that every run has, for the run with its own id, belongs to the DAG.
    same_id = [
        {(name, other.version.name, target) for name, other, target in run.waits if other.row.run_id == run.row.run_id}
        for run in version.runs
    ]
    common = sorted(set.intersection(*same_id))
    tasks = []
    for outline in blueprint.outlines:
        task, hints = outline.task, outline.hints
        name = task.task_id
        pool, slots = version.placed.get(name, (task.pool, task.slots))
        speeds = version.speeds[name] if pool == task.pool and version.speeds[name] else {pool: 1.0}
        declared = hints.cost if hints.cost_per_row is None else None
        if isinstance(declared, dict):
            declared = fmean([declared[p] * speed for p, speed in speeds.items() if p in declared] or [0.0])
        seen = [seconds for run in version.runs for seconds in run.seconds.get(name, ())]
        at_home = max(declared or (median(seen) if seen else 0.0), SHORTEST_COST)
        costs = {p: max(round(at_home / speed, 3), SHORTEST_COST) for p, speed in speeds.items()}
        pool = pool if pool in costs else next(iter(costs))
        spec = TaskSpec(name, pool, tuple(task.upstream), cost=costs if len(costs) > 1 else costs[pool])
        spec.waits_for = tuple(WaitSpec(dag_id, target) for own, dag_id, target in common if own == name)
        spec.pool_slots, spec.priority_weight = max(slots, 1), task.weight
        spec.max_active_tis_per_dag, spec.max_active_tis_per_dagrun = (
            task.max_active_per_dag or None,
            task.max_active_per_run or None,
        )
        spec.polls = task.polls and name not in version.defers
        spec.operator, spec.measured, spec.blocking = (
            outline.operator,
            not declared and not outline.instant,
            hints.blocking,
        )
        tasks.append(spec)
    version_of = blueprint.dag_id if version.name != blueprint.dag_id else None
    return DagSpec(version.name, tasks, max(blueprint.max_active_tasks, 1), max_active_runs, version_of)


def _run_spec(run: _Run, dag: DagSpec, origin: float) -> RunSpec:
    row, version = run.row, run.version
    factors, instances, deadlines = {}, {}, {}
    for task in dag.tasks:
        name = str(task.task_id)
        cost = task.cost[task.pool] if isinstance(task.cost, dict) else task.cost
        cost *= version.speeds[name].get(str(task.pool), 1.0)
        own = [round(seconds / cost, 4) for seconds in run.seconds.get(name, ())]
        if len(own) == 1:
            factors[name] = own[0]
        else:
            instances[name] = own
        if (hint := version.blueprint.by_id[name].hints.deadline) is not None:
            deadlines[name] = round(
                deadline_after(hint, row.run_after.timestamp(), version.blueprint.zone) - run.arrival, 3
            )
    declared = {(str(task.task_id), wait.dag_id, wait.task_id) for task in dag.tasks for wait in task.waits_for or ()}
    waits = [
        RunWaitSpec(name, other.version.name, other.row.run_id, target)
        for name, other, target in run.waits
        if (name, other.version.name, target) not in declared
    ]
    return RunSpec(
        dag.dag_id,
        row.run_id,
        round(run.arrival - origin, 3),
        str(row.run_type) if row.run_type in ("scheduled", "backfill") else "manual",
        duration_factor=factors or None,
        instances=instances or None,
        pauses={name: round(seconds, 3) for name, seconds in run.pauses.items() if seconds > 0} or None,
        deadlines=deadlines or None,
        waits_for=waits or None,
        observed=round(max(row.end_date.timestamp() - run.arrival, 0.0), 3),
    )
