"""A scenario's DAGs, checked and estimated."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from ..core.errors import InputError
from ..core.model.dag import WEIGHT_RULES, Dag, Task
from ..core.parsing import MAX_SECONDS, read_duration, shown
from ..estimates.blueprint import Blueprint, Outline
from ..estimates.estimator import Estimator
from ..estimates.hints import READERS, Deadline, Hints, read_hints
from ..estimates.volumes import RowCounts
from .files import DagSpec, TaskSpec, WaitSpec

_NO_HINTS = (None,) * 6


@dataclass(slots=True, eq=False)
class Template:
    spec: DagSpec
    dag: Dag
    deadlines: Mapping[str, Deadline]
    waits: list[tuple[str, WaitSpec]]
    timeout: float | None = None

    @property
    def name(self) -> str:
        """The Airflow DAG that this is one version of."""
        return self.dag.dag_id if self.spec.version_of is None else str(self.spec.version_of)

    def blueprint(self) -> Blueprint:
        return _blueprint(self.spec)

    def blueprint_without_hindsight(self) -> Blueprint:
        blueprint = self.blueprint()
        for spec, outline, task in zip(self.spec.tasks, blueprint.outlines, self.dag.tasks, strict=True):
            if spec.measured:
                at_home = task.costs[task.pool] or 1.0
                outline.speeds = {pool: at_home / (seconds or 1.0) for pool, seconds in task.costs.items()}
                outline.hints = replace(outline.hints, cost=None)
        return blueprint


def read_template(spec: DagSpec, pools: Mapping[str, float]) -> Template:
    try:
        timeout = None if spec.dagrun_timeout is None else read_duration(spec.dagrun_timeout)
    except InputError as problem:
        raise InputError(f"dagrun_timeout: {problem}") from None
    _check_teardowns(spec)
    tasks, waits = [], []
    for task_spec in spec.tasks:
        cost = task_spec.cost
        others = (
            task_spec.cost_per_row,
            task_spec.rows,
            task_spec.selectivity,
            task_spec.transfer_cost,
            task_spec.blocking,
            task_spec.deadline,
        )
        if task_spec.waits_for:
            waits += [(str(task_spec.task_id), wait) for wait in task_spec.waits_for]
        # Nearly all tasks of a large scenario have only a plain cost, and need no estimating.
        if (type(cost) is float or type(cost) is int) and 0 <= cost <= MAX_SECONDS and others == _NO_HINTS:
            task = _task(task_spec, spec)
            task.costs[task.pool] = float(cost)
            if pools.get(task.pool, 0) >= task.slots:
                tasks.append(task)
    if len(tasks) == len(spec.tasks):
        return Template(spec, Dag(str(spec.dag_id), tasks, spec.max_active_tasks), {}, waits, timeout)
    blueprint = _blueprint(spec)
    deadlines = {o.task.task_id: o.hints.deadline for o in blueprint.outlines if o.hints.deadline is not None}
    return Template(spec, estimate(Estimator(), blueprint, pools), deadlines, waits, timeout)


def _check_teardowns(spec: DagSpec) -> None:
    for task in spec.tasks:
        for name in task.teardown_of:
            if not any(str(other.task_id) == str(name) for other in spec.tasks):
                raise InputError(f"task {task.task_id!r}: teardown_of names unknown task {name!r}")


def estimate(
    estimator: Estimator, blueprint: Blueprint, pools: Mapping[str, float], known: RowCounts | None = None
) -> Dag:
    return estimator.dag(blueprint, known, partial(_fit_to_pools, pools))


def _task(spec: TaskSpec, dag: DagSpec) -> Task:
    upstream = spec.upstream
    names = [str(upstream)] if isinstance(upstream, str | int) else list(map(str, upstream)) if upstream else ()
    task = Task(str(spec.task_id), str(spec.pool), {}, names, spec.pool_slots, spec.priority_weight)
    task.max_active_per_dag, task.max_active_per_run = spec.max_active_tis_per_dag, spec.max_active_tis_per_dagrun
    task.polls, task.teardown_of = spec.polls, tuple(map(str, spec.teardown_of or ()))
    if (rule := spec.weight_rule or dag.weight_rule) != task.weight_rule:
        task.weight_rule = rule.strip().lower()
        if task.weight_rule not in WEIGHT_RULES:
            raise InputError(
                f"task {spec.task_id!r}: weight_rule {shown(rule)} is not one of {', '.join(WEIGHT_RULES)}"
            )
    if spec.sensor_timeout is not None:
        try:
            task.is_sensor, task.sensor_timeout = True, read_duration(spec.sensor_timeout)
        except InputError as problem:
            raise InputError(f"task {spec.task_id!r}: sensor_timeout: {problem}") from None
    return task


def _blueprint(spec: DagSpec) -> Blueprint:
    outlines = []
    for task_spec in spec.tasks:
        hints, problems = read_hints({key: getattr(task_spec, key) for key in READERS})
        for key, problem in problems.items():
            raise InputError(f"task {task_spec.task_id!r}: {key}: {problem}")
        outlines.append(_outline(_task(task_spec, spec), task_spec, hints))
    return Blueprint(str(spec.dag_id), outlines, spec.max_active_tasks)


def _outline(task: Task, spec: TaskSpec, hints: Hints) -> Outline:
    task.blocking, task.transfer_cost = bool(hints.blocking), hints.transfer_cost or 0.0
    return Outline(task, hints, spec.operator)


def _fit_to_pools(pools: Mapping[str, float], task: Task) -> None:
    """Keep the pools that are large enough. If the task's own is not among them, the first that is takes its place."""
    for pool in [*task.costs, *([task.pool] if task.pool != "default_pool" else [])]:
        if pool not in pools:
            known = ", ".join(map(repr, list(pools)[:10])) or "none"
            raise InputError(f"task {task.task_id!r}: unknown pool {pool!r}; the pools are {known}")
    usable = {pool: seconds for pool, seconds in task.costs.items() if pools[pool] >= task.slots}
    if not usable:
        sizes = ", ".join(f"{pool!r} has {pools[pool]:g}" for pool in task.costs)
        raise InputError(f"task {task.task_id!r}: pool_slots is {task.slots}, wider than any pool it may use ({sizes})")
    task.costs = usable
    if task.pool not in usable:
        task.pool = next(iter(usable))
