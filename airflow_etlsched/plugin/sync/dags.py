"""Reading one of Airflow's serialized DAGs into a blueprint."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, timedelta, tzinfo
from typing import Any

from airflow.configuration import conf

from ...core.model.dag import AIRFLOW_WEIGHT_RULES, Task
from ...estimates.blueprint import Blueprint, Outline
from ...estimates.hints import Hints
from ...estimates.params import PARAM_NAMES, hints_from_params
from .. import compat
from .hint_rules import HintRule, fill_hints, rules_for_dag
from .sensors import Watch, read_sensor

MAX_REPORTS = 10_000

log = logging.getLogger(__name__)
_reported: set[tuple[str, ...]] = set()


@dataclass(slots=True, eq=False)
class AirflowDag(Blueprint):
    zone: tzinfo = UTC
    timeout: float | None = None
    queues: dict[str, str] = field(default_factory=dict)
    executors: dict[str, str] = field(default_factory=dict)  # of the tasks that name one
    watches: dict[str, list[Watch]] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=dict)
    # Tasks that Airflow is sure to schedule as soon as their upstream has succeeded.
    predictable: set[str] = field(default_factory=set)
    mapped: set[str] = field(default_factory=set)
    mapped_groups: dict[str, str] = field(default_factory=dict)  # of the tasks in one
    has_alert: bool = False  # a DeadlineAlert
    reschedules: bool = False  # some sensor of it may
    tags: frozenset[str] = frozenset()
    from_file: dict[str, dict[str, int]] = field(default_factory=dict)  # by task and hint, the line of its rule
    problems: list[str] = field(default_factory=list)
    by_id: dict[str, Outline] = field(default_factory=dict)


def report_once(message: str) -> None:
    if (message,) not in _reported and len(_reported) < MAX_REPORTS:
        _reported.add((message,))
        log.warning("etlsched: %s", message)


def read_dag(dag: Any, hint_rules: Iterable[HintRule] = ()) -> AirflowDag:
    outlines: list[Outline] = []
    result = AirflowDag(dag.dag_id, outlines, dag.max_active_tasks, dag.timezone)
    result.timeout = dag.dagrun_timeout.total_seconds() if dag.dagrun_timeout else None
    result.has_alert = bool(dag.deadline)
    default_queues = ("default", conf.get("operators", "default_queue"))
    dag_params = _hint_params(dag)
    result.tags = frozenset(dag.tags or ())
    rules = rules_for_dag(hint_rules, dag.dag_id, result.tags)
    for operator in dag.tasks:
        name = operator.task_id
        hints = _read_hints(operator, dag_params, result.problems)
        if rules and (lines := fill_hints(hints, rules, name, is_first=not operator.upstream_task_ids)):
            result.from_file[name] = lines
        arguments = _arguments(operator)
        task = Task(name, _plain(operator.pool, "default_pool"), {}, sorted(operator.upstream_task_ids))
        task.slots, task.weight = _plain(operator.pool_slots, 1), _plain(operator.priority_weight, 1)
        task.max_active_per_dag = operator.max_active_tis_per_dag
        task.max_active_per_run = operator.max_active_tis_per_dagrun
        if isinstance(timeout := operator.execution_timeout, timedelta) and timeout:
            task.timeout = timeout.total_seconds()
        task.blocking, task.transfer_cost = bool(hints.blocking), hints.transfer_cost or 0.0
        task.weight_rule = _weight_rule(arguments.get("_weight_rule") or arguments.get("weight_rule"))
        if operator.is_teardown:
            task.teardown_of = [other for other in task.upstream if dag.task_dict[other].is_setup]
        watches = read_sensor(operator, arguments, task)
        result.reschedules |= task.is_sensor and not task.polls
        outline = Outline(task, hints, operator.operator_name, repeats=compat.in_loop(operator))
        outline.instant = operator.inherits_from_empty_operator and not (
            operator.outlets or operator.inlets or operator.has_on_execute_callback or operator.has_on_success_callback
        )
        task.needs_worker = not outline.instant
        outlines.append(outline)
        result.by_id[name] = outline
        queue = result.queues[name] = _plain(operator.queue, "default")
        outline.queue = None if queue in default_queues else queue
        if isinstance(executor := operator.executor, str):
            result.executors[name] = executor
        if operator.get_needs_expansion():
            outline.width = _fixed_width(operator)
            result.mapped.add(name)
            if (mapped_group := operator.get_closest_mapped_task_group()) and not outline.repeats:
                result.mapped_groups[name] = mapped_group.group_id
        if watches:
            result.watches[name] = watches
            outline.only_waits = not watches[0].triggers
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
    """As a mapping, because `getattr` is slow for a missing argument: Airflow builds an error message for each."""
    arguments: dict[str, Any] = operator.partial_kwargs if operator.is_mapped else vars(operator)
    return arguments


def _weight_rule(rule: object) -> str:
    """Airflow keeps a rule as its name, a class's path, or an instance."""
    if rule is None:
        return AIRFLOW_WEIGHT_RULES[0]
    path = getattr(rule, "value", rule) if isinstance(rule, str) else f"{type(rule).__module__}.{type(rule).__name__}"
    if path == "airflow_etlsched.UpwardRank":
        return "upward_rank"
    for name in AIRFLOW_WEIGHT_RULES:
        if path in (name, f"airflow.task.priority_strategy._{name.title()}PriorityWeightStrategy"):
            return name
    return "custom"


def _fixed_width(operator: Any) -> int | None:
    try:
        return int(operator.get_parse_time_mapped_ti_count())
    except Exception:  # "not mapped" or "not known yet": the modules of these errors differ between Airflow versions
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


def named_tasks(watch: Watch, target: AirflowDag) -> list[str]:
    """Empty if the watch names none, or one that the DAG lacks, such as a template."""
    if watch.group_id:
        return list(target.groups.get(str(watch.group_id), ()))
    return list(watch.task_ids) if target.by_id.keys() >= set(watch.task_ids) else []


def watched_tasks(watch: Watch, target: AirflowDag) -> list[str]:
    """The tasks that it names, or else the run's last ones."""
    if names := named_tasks(watch, target):
        return names
    upstream = {name for outline in target.outlines for name in outline.task.upstream}
    return [name for name in target.by_id if name not in upstream]
