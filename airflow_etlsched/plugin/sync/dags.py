"""Reading one of Airflow's serialized DAGs into a blueprint."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, timedelta, tzinfo
from typing import Any

from airflow.configuration import conf

from ...core.model.dag import Task
from ...estimates.blueprint import Blueprint, Outline
from ...estimates.hints import Hints
from ...estimates.params import PARAM_NAMES, hints_from_params
from .. import compat

MAX_REPORTS = 10_000

log = logging.getLogger(__name__)
_reported: set[tuple[str, ...]] = set()


@dataclass(frozen=True, slots=True)
class Watch:
    """What a sensor, or an operator that triggers a DAG and waits, is waiting for."""

    dag_id: str
    task_ids: Sequence[str] = ()  # the whole run if this and the group are empty
    group_id: str | None = None
    triggers: bool = False


@dataclass(slots=True, eq=False)
class AirflowDag(Blueprint):
    zone: tzinfo = UTC
    timeout: float | None = None
    queues: dict[str, str] = field(default_factory=dict)
    executors: dict[str, str] = field(default_factory=dict)  # of the tasks that name one
    watches: dict[str, Watch] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=dict)
    # Tasks that Airflow is sure to schedule as soon as their upstream has succeeded.
    predictable: set[str] = field(default_factory=set)
    mapped: set[str] = field(default_factory=set)
    has_own_weight_rule: bool = False
    problems: list[str] = field(default_factory=list)
    by_id: dict[str, Outline] = field(default_factory=dict)


def report_once(message: str) -> None:
    if (message,) not in _reported and len(_reported) < MAX_REPORTS:
        _reported.add((message,))
        log.warning("etlsched: %s", message)


def read_dag(dag: Any) -> AirflowDag:
    outlines: list[Outline] = []
    result = AirflowDag(dag.dag_id, outlines, dag.max_active_tasks, dag.timezone)
    result.timeout = dag.dagrun_timeout.total_seconds() if dag.dagrun_timeout else None
    default_queues = ("default", conf.get("operators", "default_queue"))
    dag_params = _hint_params(dag)
    for operator in dag.tasks:
        name = operator.task_id
        hints = _read_hints(operator, dag_params, result.problems)
        arguments = _arguments(operator)
        # Only a mapped operator keeps the flag when it is deserialized.
        is_sensor = "reschedule" in arguments or bool(arguments.get("_is_sensor"))
        watch = _read_watch(arguments, is_sensor)
        task = Task(name, _plain(operator.pool, "default_pool"), {}, sorted(operator.upstream_task_ids))
        task.slots, task.weight = _plain(operator.pool_slots, 1), _plain(operator.priority_weight, 1)
        task.max_active_per_dag = operator.max_active_tis_per_dag
        task.max_active_per_run = operator.max_active_tis_per_dagrun
        if isinstance(timeout := operator.execution_timeout, timedelta) and timeout:
            task.timeout = timeout.total_seconds()
        task.blocking, task.transfer_cost = bool(hints.blocking), hints.transfer_cost or 0.0
        reschedules = arguments.get("reschedule") or arguments.get("mode") == "reschedule"
        task.polls = (watch is not None or is_sensor) and not reschedules
        outline = Outline(task, hints, operator.operator_name, repeats=compat.in_loop(operator))
        outline.instant = operator.inherits_from_empty_operator and not (
            operator.outlets or operator.inlets or operator.has_on_execute_callback or operator.has_on_success_callback
        )
        outlines.append(outline)
        result.by_id[name] = outline
        queue = result.queues[name] = _plain(operator.queue, "default")
        outline.queue = None if queue in default_queues else queue
        result.has_own_weight_rule |= _is_custom(arguments.get("_weight_rule") or arguments.get("weight_rule"))
        if isinstance(executor := operator.executor, str):
            result.executors[name] = executor
        if operator.get_needs_expansion():
            outline.width = _fixed_width(operator)
            result.mapped.add(name)
        if watch:
            result.watches[name] = watch
            outline.only_waits = not watch.triggers
        if operator.trigger_rule in _MET_BY_SUCCESS and not (operator.depends_on_past or outline.instant):
            result.predictable.add(name)
        group = operator.task_group
        while group is not None and group.group_id:
            result.groups.setdefault(group.group_id, []).append(name)
            group = group.parent_group
    return result


_MET_BY_SUCCESS = ("all_success", "all_done", "none_failed", "none_skipped", "none_failed_min_one_success")


def _plain(value: Any, default: Any) -> Any:
    return value if isinstance(value, type(default)) else default


def _arguments(operator: Any) -> dict[str, Any]:
    """Not through `getattr`: Airflow words an error for each one that is missing, which is most of them."""
    own: dict[str, Any] = vars(operator)
    return own | own["partial_kwargs"] if own.get("partial_kwargs") else own


def _is_custom(rule: object) -> bool:
    """A weight rule is a name, a class's path, or an instance."""
    path = rule if isinstance(rule, str) else f"{type(rule).__module__}."
    return rule is not None and "." in path and not path.startswith(("airflow.", "airflow_etlsched."))


def _fixed_width(operator: Any) -> int | None:
    try:
        return int(operator.get_parse_time_mapped_ti_count())
    except Exception:  # Airflow has one class for "not mapped" and one for "not known yet", and moves them
        return None


def _hint_params(owner: Any) -> dict[str, Any]:
    values = {key: owner.params[key] for key in owner.params or () if key in PARAM_NAMES}
    return {key: value for key, value in values.items() if type(value).__name__ != "ArgNotSet"}


def _read_hints(operator: Any, dag_params: dict[str, Any], problems: list[str]) -> Hints:
    own = _hint_params(operator)
    if not own and not dag_params:
        return Hints()
    hints, unreadable = hints_from_params(own, dag_params, is_first=not operator.upstream_task_ids)
    for key, problem in unreadable.items():
        problems.append(f"DAG {operator.dag_id!r}, task {operator.task_id!r}: hint {key!r} is ignored: {problem}")
    return hints


def _read_watch(arguments: dict[str, Any], is_sensor: bool) -> Watch | None:
    if arguments.get("wait_for_completion") and isinstance(dag_id := arguments.get("trigger_dag_id"), str):
        return Watch(dag_id, triggers=True)
    if not is_sensor or not isinstance(dag_id := arguments.get("external_dag_id"), str):
        return None
    task_ids = arguments.get("external_task_ids") or arguments.get("external_task_id") or ()
    task_ids = [task_ids] if isinstance(task_ids, str) else [name for name in task_ids if isinstance(name, str)]
    return Watch(dag_id, task_ids, arguments.get("external_task_group_id"))


def watched_tasks(watch: Watch, target: AirflowDag) -> list[str]:
    """A name that is a template cannot be resolved here, so it means the whole run."""
    names = target.groups.get(watch.group_id or "") or [name for name in watch.task_ids if name in target.by_id]
    if names:
        return list(names)
    upstream = {name for outline in target.outlines for name in outline.task.upstream}
    return [name for name in target.by_id if name not in upstream]
