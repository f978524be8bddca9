"""What a serialized operator waits for, how, and for how long."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import product
from typing import Any

from airflow.configuration import conf

from ...core.model.dag import Task
from ..cluster_policy import FIELD, sensor_facts

KNOWN_OPERATORS = ("ExternalTaskSensor", "TriggerDagRunOperator")  # a subclass may wait for anything
MAX_INSTANCES = 256  # of a mapped sensor, that are told apart
UNKNOWN = "<known at run time>"


@dataclass(frozen=True, slots=True)
class Watch:
    """The DAG that a sensor waits for, or that an operator triggers and then waits for."""

    dag_id: str
    task_ids: Sequence[str] = ()  # the whole run if this and the group are empty
    group_id: str | None = None
    triggers: bool = False
    date_offset: timedelta | None = None  # `execution_delta`; None if the date cannot be worked out here
    exact: bool = False  # nothing but the success of just these tasks ends the wait well


def read_sensor(operator: Any, arguments: Mapping[str, Any], task: Task) -> list[Watch]:
    """Fills in how the task waits, if it does. A mapped task is done once all that its instances watch is."""
    # Only a mapped operator keeps the flag when it is deserialized.
    is_sensor = operator._is_sensor if operator.is_mapped else "reschedule" in arguments
    triggers = bool(arguments.get("wait_for_completion")) and "trigger_dag_id" in operator.template_fields
    if not (is_sensor or triggers):
        return []
    is_known = operator.task_type in KNOWN_OPERATORS
    if operator.is_mapped:
        instances = [(each, sensor_facts(each)) for each in _instance_arguments(operator, arguments)]
    else:
        instances = [(arguments, json.loads(arguments.get(FIELD) or "{}"))]
    task.is_sensor = True
    task.polls = not all(
        facts.get("deferrable") or own.get("reschedule") or own.get("mode") == "reschedule" for own, facts in instances
    )
    timeouts = [math.inf if triggers else facts.get("timeout") for _, facts in instances]
    known = [timeout for timeout in timeouts if timeout is not None]
    task.sensor_timeout = min(*known, task.timeout if task.polls else math.inf) if known == timeouts else None
    watches = (_watch(own, facts, triggers, is_known) for own, facts in instances)
    return list(dict.fromkeys(filter(None, watches)))


def _watch(arguments: Mapping[str, Any], facts: Mapping[str, Any], triggers: bool, is_known: bool) -> Watch | None:
    dag_id = arguments.get("trigger_dag_id" if triggers else "external_dag_id")
    if not isinstance(dag_id, str) or dag_id == UNKNOWN:
        return None
    exact = is_known and bool(facts.get("needs_success"))
    if triggers:
        return Watch(dag_id, triggers=True, exact=exact)
    names = arguments.get("external_task_ids") or arguments.get("external_task_id") or ()
    task_ids = tuple(map(str, names)) if isinstance(names, list | tuple | set) else (str(names),)
    group = arguments.get("external_task_group_id")
    offset = None if facts.get("date_offset") is None else timedelta(seconds=facts["date_offset"])
    return Watch(dag_id, task_ids, group and str(group), False, offset, exact)


def _instance_arguments(operator: Any, partial: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The arguments of each instance of a mapped operator, as far as the DAG spells them out."""
    shared = {name: value for name, value in partial.items() if value is not None}
    if operator._task_module.startswith("airflow."):  # another class may have other defaults
        shared.setdefault("timeout", conf.getfloat("sensors", "default_timeout"))
    if operator.task_type in KNOWN_OPERATORS:
        shared.setdefault("deferrable", conf.getboolean("operators", "default_deferrable"))
    expanded = operator._get_specified_expand_input().value
    if isinstance(expanded, Mapping):  # expand()
        is_small = math.prod(len(each) for each in expanded.values() if isinstance(each, list)) <= MAX_INSTANCES
        choices = [each if is_small and isinstance(each, list) and each else [UNKNOWN] for each in expanded.values()]
        return [shared | dict(zip(expanded, values, strict=True)) for values in product(*choices)]
    is_literal = isinstance(expanded, list) and all(isinstance(each, Mapping) for each in expanded)
    if is_literal and 0 < len(expanded) <= MAX_INSTANCES:  # expand_kwargs()
        return [shared | dict(each) for each in expanded]
    return [dict.fromkeys(("timeout", "execution_date_fn", "allowed_states"), UNKNOWN) | shared]
