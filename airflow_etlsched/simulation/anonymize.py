"""Replace every name in an exported scenario. Shapes, sizes and durations stay; its times are already relative."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from .files import DagSpec, RunSpec, RunWaitSpec, ScenarioSpec, TaskSpec, WaitSpec


def _numbering(prefix: str) -> Callable[[object], str]:
    numbers: dict[str, int] = defaultdict(lambda: len(numbers) + 1)
    return lambda name: f"{prefix}{numbers[str(name)]}"


def anonymize(spec: ScenarioSpec) -> ScenarioSpec:
    pool, dag, task, run, operator = map(_numbering, ("pool", "dag", "task", "run", "operator"))

    def by_task(values: Mapping[str, Any] | None) -> dict[str, Any] | None:
        return {task(name): value for name, value in values.items()} if values else None

    def hide_task(old: TaskSpec) -> TaskSpec:
        assert isinstance(old.upstream, tuple)
        return replace(
            old,
            task_id=task(old.task_id),
            pool=pool(old.pool),
            upstream=tuple(map(task, old.upstream)),
            waits_for=tuple(WaitSpec(dag(wait.dag_id), task(wait.task_id)) for wait in old.waits_for or ()),
            teardown_of=tuple(map(task, old.teardown_of)),
            operator=operator(old.operator),
            cost={pool(name): seconds for name, seconds in old.cost.items()}
            if isinstance(old.cost, dict)
            else old.cost,
        )

    def hide_dag(old: DagSpec) -> DagSpec:
        version_of = None if old.version_of is None else dag(old.version_of)
        return replace(old, dag_id=dag(old.dag_id), tasks=list(map(hide_task, old.tasks)), version_of=version_of)

    def hide_run(old: RunSpec) -> RunSpec:
        waits = [
            RunWaitSpec(task(w.task_id), dag(w.dag_id), run(w.run_id), task(w.target)) for w in old.waits_for or ()
        ]
        return replace(
            old,
            dag_id=dag(old.dag_id),
            run_id=run(old.run_id),
            duration_factor=by_task(old.duration_factor),
            instances=by_task(old.instances),
            pauses=by_task(old.pauses),
            deadlines=by_task(old.deadlines),
            weights=by_task(old.weights),
            waits_for=waits or None,
        )

    pools = [replace(old, name=pool(old.name)) for old in spec.pools]
    return replace(spec, pools=pools, dags=list(map(hide_dag, spec.dags)), runs=list(map(hide_run, spec.runs)))
