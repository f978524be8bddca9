"""A DAG version and its runs, as a scenario file has them."""

from __future__ import annotations

from statistics import fmean, median, mode

from ....core.parsing import MAX_SECONDS
from ....estimates.hints import deadline_after
from ....simulation.files import DagSpec, RunSpec, RunWaitSpec, TaskSpec, WaitSpec
from .records import PastRun, Version

SHORTEST_COST = 0.001


def dag_spec(version: Version, max_active_runs: int | None) -> DagSpec:
    blueprint = version.blueprint
    # A wait that every run has, for the run with its own id, belongs to the DAG.
    same_id = [
        {(name, other.version.name, target) for name, other, target in run.waits if other.row.run_id == run.row.run_id}
        for run in version.runs
    ]
    common = sorted(set.intersection(*same_id))
    rule = mode(outline.task.weight_rule for outline in blueprint.outlines)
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
        spec.weight_rule = None if task.weight_rule == rule else task.weight_rule
        spec.teardown_of = tuple(task.teardown_of)
        if task.sensor_timeout is not None and task.sensor_timeout <= MAX_SECONDS:
            spec.sensor_timeout = task.sensor_timeout
        spec.polls = task.polls and name not in version.defers
        spec.operator, spec.measured, spec.blocking = (
            outline.operator,
            not declared and not outline.instant,
            hints.blocking,
        )
        tasks.append(spec)
    version_of = blueprint.dag_id if version.name != blueprint.dag_id else None
    return DagSpec(
        version.name, tasks, max(blueprint.max_active_tasks, 1), max_active_runs, version_of, blueprint.timeout, rule
    )


def run_spec(run: PastRun, dag: DagSpec, origin: float) -> RunSpec:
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
        weights=run.weights or None,
        alert=None if run.alert is None else round(run.alert - run.arrival, 3),
        observed=round(max(row.end_date.timestamp() - run.arrival, 0.0), 3),
    )
