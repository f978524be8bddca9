"""A scenario, checked and ready to play."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from ..core.errors import InputError
from ..core.model.dag import Dag, describe_cycle
from ..core.model.run import RunKey
from ..core.objectives import DIRECTIONS, Weights, shares
from ..core.options import MaxDelay, read_max_delay
from ..core.parsing import read_duration
from ..estimates.estimator import Estimator
from ..estimates.hints import deadline_after
from ..estimates.volumes import RowCounts, input_rows
from .files import OverheadSpec, RunSpec, ScenarioSpec, WaitSpec, read_spec
from .templates import Template, estimate, read_template

MAX_TASK_INSTANCES = 10_000_000
RUN_TYPES = ("scheduled", "manual", "backfill")

Wait = tuple[str, RunKey, Sequence[str]]  # the waiting task, the run that it waits for, and that run's tasks


@dataclass(slots=True, eq=False)
class Arrival:
    """A run before it arrives. Only the simulator sees this: its spec holds the true durations."""

    spec: RunSpec
    template: Template
    dag: Dag
    key: RunKey
    time: float
    position: int
    backfill: bool
    waits: Sequence[Wait] = ()
    rows: RowCounts | None = None
    scheduled: bool = False

    def deadlines(self) -> dict[str, float]:
        hinted = {name: deadline_after(hint, self.time) for name, hint in self.template.deadlines.items()}
        return hinted | {name: self.time + seconds for name, seconds in (self.spec.deadlines or {}).items()}

    def factors(self, task_id: str) -> Sequence[float]:
        """The true duration over the estimate, for each execution of a task."""
        spec = self.spec
        if spec.instances and task_id in spec.instances:
            return spec.instances[task_id]
        return (spec.duration_factor.get(task_id, 1.0) if spec.duration_factor else 1.0,)


@dataclass(slots=True)
class Scenario:
    pools: dict[str, float]
    templates: dict[str, Template]
    arrivals: dict[RunKey, Arrival]
    parallelism: float = math.inf
    launch: float = 0.0
    handover: float = 0.0
    learn: bool = False
    estimating: float = 0.0
    objectives: Sequence[tuple[float, Weights]] = ()  # each from its moment on, in order
    max_delay: MaxDelay | None = None


def load_scenario(path: Path) -> Scenario:
    try:
        return build_scenario(read_spec(path))
    except InputError as problem:
        raise InputError(f"{path}: {problem}") from None


def build_scenario(spec: ScenarioSpec) -> Scenario:
    pools: dict[str, float] = {}
    for pool in spec.pools:
        if str(pool.name) in pools:
            raise InputError(f"pool {pool.name!r} is defined twice")
        pools[str(pool.name)] = math.inf if pool.slots == -1 else pool.slots

    templates: dict[str, Template] = {}
    for dag in spec.dags:
        if str(dag.dag_id) in templates:
            raise InputError(f"DAG {dag.dag_id!r} is defined twice")
        try:
            templates[str(dag.dag_id)] = read_template(dag, pools)
        except InputError as problem:
            raise InputError(f"DAG {dag.dag_id!r}, {problem}") from None
    _check_declared_waits(templates)

    arrivals: dict[RunKey, Arrival] = {}
    instances = 0
    for position, run in enumerate(spec.runs):
        try:
            arrival = _read_run(run, position, templates, pools)
            if arrivals.setdefault(arrival.key, arrival) is not arrival:
                raise InputError("it is defined twice")
        except InputError as problem:
            raise InputError(f"run {run.run_id!r} of DAG {run.dag_id!r}: {problem}") from None
        instances += len(arrival.dag.tasks) + (sum(map(len, run.instances.values())) if run.instances else 0)
        if instances > MAX_TASK_INSTANCES:
            raise InputError(f"more than the limit of {MAX_TASK_INSTANCES:,} task instances")
    _check_waited_runs(arrivals)

    overhead = spec.overhead or OverheadSpec()
    try:
        launch, handover, estimating = map(read_duration, (overhead.launch, overhead.handover, overhead.estimate))
    except InputError as problem:
        raise InputError(f"overhead: {problem}") from None
    try:
        aims = [(read_duration(a.at), shares({n: getattr(a, n) for n in DIRECTIONS})) for a in spec.objectives or ()]
    except InputError as problem:
        raise InputError(f"objectives: {problem}") from None
    aims.sort(key=lambda aim: aim[0])
    try:
        max_delay = None if spec.max_delay is None else read_max_delay(spec.max_delay)
    except InputError as problem:
        raise InputError(f"max_delay: {problem}") from None
    parallelism = spec.parallelism or math.inf
    return Scenario(pools, templates, arrivals, parallelism, launch, handover, spec.learn, estimating, aims, max_delay)


def _check_declared_waits(templates: Mapping[str, Template]) -> None:
    before: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for dag_id, template in templates.items():
        if not template.waits:
            continue
        for task_id, wait in template.waits:
            other = templates.get(str(wait.dag_id))
            place = f"DAG {dag_id!r}, task {task_id!r}: waits_for names"
            if other is None:
                raise InputError(f"{place} unknown DAG {wait.dag_id!r}")
            if wait.task_id is not None and str(wait.task_id) not in other.dag.by_id:
                raise InputError(f"{place} unknown task {wait.task_id!r} of DAG {wait.dag_id!r}")
            before.setdefault((dag_id, task_id), []).extend((other.dag.dag_id, t) for t in _targets(wait, other.dag))
        for task in template.dag.tasks:
            before.setdefault((dag_id, task.task_id), []).extend((dag_id, name) for name in task.upstream)
    try:
        TopologicalSorter(before).prepare()
    except CycleError as error:
        raise InputError(f"cycle through waits_for: {describe_cycle(['.'.join(s) for s in error.args[1]])}") from None


def _check_waited_runs(arrivals: Mapping[RunKey, Arrival]) -> None:
    for (dag_id, run_id), arrival in arrivals.items():
        for task_id, key, targets in arrival.waits:
            if key not in arrivals or not all(target in arrivals[key].dag.by_id for target in targets):
                missing = f"no task {targets[0]!r}" if key in arrivals else f"no run {key[1]!r}"
                place = f"run {run_id!r} of DAG {dag_id!r}"
                raise InputError(f"{place}: task {task_id!r} waits for DAG {key[0]!r}, which has {missing}")


def _targets(wait: WaitSpec, dag: Dag) -> list[str]:
    return [task.task_id for task in dag.tasks if not task.children] if wait.task_id is None else [str(wait.task_id)]


def _read_run(spec: RunSpec, position: int, templates: Mapping[str, Template], pools: Mapping[str, float]) -> Arrival:
    template = templates.get(str(spec.dag_id))
    if template is None:
        close = get_close_matches(str(spec.dag_id), templates, n=1)
        raise InputError("unknown DAG" + (f"; did you mean {close[0]!r}?" if close else ""))
    dag, run_id, run_type = template.dag, str(spec.run_id), spec.run_type.strip().lower()
    if run_type not in RUN_TYPES:
        raise InputError(f"run_type {spec.run_type!r} is not one of {', '.join(RUN_TYPES)}")
    waiting = {str(wait.task_id): None for wait in spec.waits_for} if spec.waits_for else None
    for by_task in (spec.duration_factor, spec.instances, spec.pauses, spec.deadlines, spec.weights, waiting):
        if by_task and not by_task.keys() <= dag.by_id.keys():
            raise InputError(f"unknown task {min(by_task.keys() - dag.by_id.keys())!r}")
    try:
        time = read_duration(spec.arrival)
    except InputError as problem:
        raise InputError(f"arrival: {problem}") from None
    arrival = Arrival(spec, template, dag, (dag.dag_id, run_id), time, position, run_type == "backfill")
    arrival.scheduled = run_type == "scheduled"
    if spec.rows is not None:
        blueprint = template.blueprint()
        try:
            arrival.rows = RowCounts(input_rows(blueprint, spec.rows))
        except InputError as problem:
            raise InputError(f"rows: {problem}") from None
        arrival.dag = estimate(Estimator(), blueprint, pools, arrival.rows)
    if template.waits or spec.waits_for:
        arrival.waits = [
            (task_id, (str(wait.dag_id), run_id), _targets(wait, templates[str(wait.dag_id)].dag))
            for task_id, wait in template.waits
        ] + [(str(w.task_id), (str(w.dag_id), str(w.run_id)), [str(w.target)]) for w in spec.waits_for or ()]
    return arrival
