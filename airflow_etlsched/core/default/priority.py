"""What a DAG's author has said about order, read from each job's weight."""

from __future__ import annotations

from collections.abc import Iterable

from ..model.analysis import airflow_weights
from ..model.run import Job, Run


def has_own_weight(job: Job) -> bool:
    """No rule of Airflow's explains it, so a cluster policy or a strategy has set it."""
    if job.weight is None or job.task.weight_rule == "upward_rank":
        return False
    return job.task.weight_rule == "custom" or job.weight != airflow_weights(job.run.dag)[job.task]


def declared_priority(job: Job) -> int:
    """It counts between runs. The rest of an effective weight only says how many relatives a task has."""
    return job.weight if job.weight is not None and has_own_weight(job) else job.task.priority


def keeps_order(run: Run, jobs: Iterable[Job]) -> bool:
    """The run's jobs go in the order of their weights, as under stock Airflow."""
    return run.dag.keeps_order or any(job.weight is not None and has_own_weight(job) for job in jobs)
