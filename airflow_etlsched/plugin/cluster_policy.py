"""A cluster policy that keeps, in the serialized DAG, the arguments of a sensor that Airflow would drop.

Every Airflow process loads this, so it imports next to nothing. It changes nothing unless etlsched is switched on.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from datetime import timedelta
from functools import partial
from typing import Any

from airflow.policies import hookimpl

FIELD = "etlsched_sensor"  # JSON text, as `sensor_facts` gives it

log = logging.getLogger(__name__)


def sensor_facts(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """From the arguments of a sensor, or of an operator that triggers a DAG and waits."""
    waits_for_success = arguments.get("allowed_states") in (None, [], ["success"])
    may_skip = any(arguments.get(name) for name in ("soft_fail", "never_fail", "skipped_states"))
    return {
        "format": 1,
        "timeout": _seconds(arguments.get("timeout")),
        "deferrable": arguments.get("deferrable") is True,
        "date_offset": None if arguments.get("execution_date_fn") else _seconds(arguments.get("execution_delta") or 0),
        "needs_success": waits_for_success and not may_skip,
    }


def _seconds(value: object) -> float | None:
    return value.total_seconds() if isinstance(value, timedelta) else value if isinstance(value, int | float) else None


@hookimpl(trylast=True)  # after the installation's own policies, which may set a timeout
def task_policy(task: Any) -> None:
    try:
        if task.is_mapped:  # Airflow keeps a mapped operator's arguments
            return
        is_sensor = getattr(task, "_is_sensor", False)
        if (is_sensor or hasattr(task, "trigger_dag_id")) and _is_in_use():
            setattr(task, FIELD, json.dumps(sensor_facts(vars(task))))
            task.get_serialized_fields = partial(frozenset, {FIELD, *task.get_serialized_fields()})
    except Exception:  # or Airflow would refuse the whole DAG
        log.exception("etlsched: cannot read the arguments of %s", task)


def _is_in_use() -> bool:
    from airflow.configuration import conf

    from .executors.attach import is_attached

    mode = (conf.get("etlsched", "mode", fallback="on") or "on").strip().lower()
    is_named = "airflow_etlsched." in (conf.get("core", "executor") or "")
    return (is_named or is_attached()) and mode not in ("off", "false")
