"""What a serialized operator waits for, how, and for how long."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from airflow.configuration import conf

from ...core.model.dag import Task
from ..cluster_policy import FIELD, sensor_facts

KNOWN_OPERATORS = ("ExternalTaskSensor", "TriggerDagRunOperator")  # a subclass may wait for anything


@dataclass(frozen=True, slots=True)
class Watch:
    """The DAG that a sensor waits for, or that an operator triggers and then waits for."""

    dag_id: str
    task_ids: Sequence[str] = ()  # the whole run if this and the group are empty
    group_id: str | None = None
    triggers: bool = False
    date_offset: timedelta | None = None  # `execution_delta`; None if the date cannot be worked out here
    exact: bool = False  # nothing but the success of just these tasks ends the wait well


def read_sensor(operator: Any, arguments: Mapping[str, Any], task: Task) -> Watch | None:
    """Fills in how the task waits, if it does."""
    # Only a mapped operator keeps the flag when it is deserialized.
    is_sensor = operator._is_sensor if operator.is_mapped else "reschedule" in arguments
    triggers = bool(arguments.get("wait_for_completion")) and "trigger_dag_id" in operator.template_fields
    if not (is_sensor or triggers):
        return None
    facts = _mapped_facts(operator, arguments) if operator.is_mapped else json.loads(arguments.get(FIELD) or "{}")
    leaves_its_slot = facts.get("deferrable") or arguments.get("reschedule") or arguments.get("mode") == "reschedule"
    task.is_sensor, task.polls = True, not leaves_its_slot
    timeout = math.inf if triggers else facts.get("timeout")
    task.sensor_timeout = min(timeout, task.timeout) if timeout is not None and task.polls else timeout

    dag_id = arguments.get("trigger_dag_id" if triggers else "external_dag_id")
    if not isinstance(dag_id, str):
        return None
    # The instances of a mapped sensor each wait for something else.
    exact = bool(facts.get("needs_success")) and operator.task_type in KNOWN_OPERATORS and not operator.is_mapped
    if triggers:
        return Watch(dag_id, triggers=True, exact=exact)
    task_ids = arguments.get("external_task_ids") or arguments.get("external_task_id") or ()
    task_ids = [task_ids] if isinstance(task_ids, str) else [str(name) for name in task_ids]
    offset = None if facts.get("date_offset") is None else timedelta(seconds=facts["date_offset"])
    return Watch(dag_id, task_ids, arguments.get("external_task_group_id"), False, offset, exact)


def _mapped_facts(operator: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """What `partial` gives. An argument that `expand` gives, or that a subclass may set, is not known."""
    expanded = operator._get_specified_expand_input().value
    if isinstance(expanded, list) and all(isinstance(each, Mapping) for each in expanded):
        expanded = {name: None for each in expanded for name in each}
    if not isinstance(expanded, Mapping):
        return {}
    defaults = {
        "timeout": conf.getfloat("sensors", "default_timeout"),
        "deferrable": operator.task_type in KNOWN_OPERATORS and conf.getboolean("operators", "default_deferrable"),
    }
    given = {name: value for name, value in arguments.items() if value is not None}
    is_airflows = operator._task_module.startswith("airflow.")
    return sensor_facts((defaults if is_airflows else {}) | given | dict.fromkeys(expanded, "not known"))
