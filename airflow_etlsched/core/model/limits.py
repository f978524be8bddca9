"""Airflow's limits on how many tasks run at once, other than pools."""

from __future__ import annotations

from .dag import Limit
from .run import Job


def instance_limits(job: Job) -> list[Limit]:
    """`max_active_tis_per_*`, and its executor's own `parallelism`."""
    task, (dag_id, run_id) = job.task, job.run.key
    limits = (
        ((dag_id, task.task_id), task.max_active_per_dag),
        ((dag_id, task.task_id, run_id), task.max_active_per_run),
        task.executor_limit or ((), None),
    )
    return [(key, limit) for key, limit in limits if limit is not None]
