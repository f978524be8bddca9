"""A priority weight strategy that works under any executor."""

from __future__ import annotations

import logging
import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from airflow.task.priority_strategy import PriorityWeightStrategy

if TYPE_CHECKING:
    from airflow.models.taskinstance import TaskInstance

MAX_WEIGHT = 2**31 - 1  # and never -2**31, which PostgreSQL cannot negate
STRATA = 16
RANK_STEPS = 2**16
STEPS_PER_DOUBLING = 1024

log = logging.getLogger(__name__)


class UpwardRank(PriorityWeightStrategy):
    """The author's `priority_weight` first, then the longest path still to go, then the earliest stratum."""

    def get_weight(self, ti: TaskInstance) -> int:
        task: Any = ti.task
        try:
            # Kept on the DAG itself, which Airflow drops with its version.
            weights = getattr(task.dag, "_etlsched_weights", None)
            if weights is None or task.task_id not in weights:
                weights = task.dag._etlsched_weights = _weights(task.dag)
            return weights[task.task_id]
        except Exception:
            log.exception("etlsched: no upward rank for %s, so it keeps its own weight", ti)
            return _clamp(getattr(task, "priority_weight", 1))


# Airflow finds a strategy by this path, and users write it in their DAGs.
UpwardRank.__module__ = "airflow_etlsched"


def _weights(airflow_dag: Any) -> dict[str, int]:
    from ..core.model.analysis import strata, upward_ranks
    from ..estimates.estimator import Estimator
    from .sync.dags import read_dag, report_once

    blueprint = read_dag(airflow_dag)
    for problem in blueprint.problems:
        report_once(problem)
    dag = Estimator().dag(blueprint)
    ranks = upward_ranks(dag)
    return {task.task_id: _weight(task.priority, ranks[task], stratum) for task, stratum in strata(dag).items()}


@lru_cache(maxsize=1024)  # a big DAG repeats itself
def _weight(priority: int, rank: float, stratum: int) -> int:
    steps = min(round(math.log2(1 + rank) * STEPS_PER_DOUBLING), RANK_STEPS - 1)
    return _clamp(((priority - 1) * RANK_STEPS + steps) * STRATA + max(STRATA - 1 - stratum, 0))


def _clamp(weight: int) -> int:
    return max(-MAX_WEIGHT, min(weight, MAX_WEIGHT))
