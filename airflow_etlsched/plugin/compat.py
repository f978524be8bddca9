"""What differs between the supported Airflow versions."""

from __future__ import annotations

from typing import Any

from airflow import __version__ as airflow_version
from sqlalchemy import case, null, select, type_coerce
from sqlalchemy.types import NullType

OLDEST, NEWEST = (3, 2), (3, 4)
VERSION = tuple(int(part) for part in airflow_version.split(".")[:2])


def unsupported() -> str | None:
    if OLDEST <= VERSION <= NEWEST:
        return None
    return "airflow-etlsched supports Airflow {}.{} to {}.{}, and this is {}".format(*OLDEST, *NEWEST, airflow_version)


def metrics() -> Any:
    if VERSION >= (3, 3):
        from airflow._shared.observability.metrics import stats

        return stats
    from airflow._shared.observability.metrics.stats import Stats

    return Stats


def in_loop(task: Any) -> bool:
    group = task.task_group if VERSION >= (3, 4) else None
    while group is not None and not hasattr(group, "max_iterations"):
        group = group.parent_group
    return group is not None


def xcom_values(key: str) -> Any:
    """Dag id, run id, task id and value of each XCom with this key, to be narrowed by columns of TaskInstance."""
    from airflow.models import xcom
    from airflow.models.taskinstance import TaskInstance as TI

    if VERSION >= (3, 4):
        model: Any = xcom.XComModelV2
        link = model.task_instance_id == TI.id
    else:
        model = xcom.XComModel
        link = (model.dag_id == TI.dag_id) & (model.run_id == TI.run_id) & (model.task_id == TI.task_id)
        link &= model.map_index == TI.map_index
    return select(TI.dag_id, TI.run_id, TI.task_id, model.value).join(model, link).where(model.key == key)


def parallelism() -> float:
    from airflow.configuration import conf

    return conf.getint("core", "parallelism") or float("inf")


def gets_new_runs() -> Any:
    from airflow.models.dag import DagModel

    return ~DagModel.is_paused & ~DagModel.is_draining if hasattr(DagModel, "is_draining") else ~DagModel.is_paused


def region() -> Any:
    """With a task's id and map index, this tells its instances in a run apart. Only loops make that necessary."""
    from airflow.models.taskinstance import TaskInstance as TI

    return case((TI.map_index >= 0, type_coerce(TI.region_id, NullType()))) if VERSION >= (3, 4) else null()


def audit_log_joins(query: Any) -> list[Any]:
    """A query on TaskInstance, joined in ways that between them find each audit log row of each try once."""
    from airflow.models.log import Log
    from airflow.models.taskinstance import TaskInstance as TI

    by_name = (Log.dag_id == TI.dag_id) & (Log.task_id == TI.task_id) & (Log.run_id == TI.run_id)
    by_name &= Log.map_index == TI.map_index
    if VERSION < (3, 4):
        return [query.join(Log, by_name)]
    # Inside a loop the log has another index than the task's row.
    by_id = query.join(Log, Log.task_instance_id == TI.id).where(TI.map_index >= 0)
    return [
        query.join(Log, by_name).where((TI.map_index < 0) | Log.task_instance_id.is_(None)),
        by_id.execution_options(include_all_attempts=True),
    ]
