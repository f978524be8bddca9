"""All that `inspect` and the page show of one DAG."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..model.analysis import critical_path, subflows, upward_ranks
from ..model.dag import Dag
from .erot import erot


def describe(dag: Dag, pools: Mapping[str, float]) -> dict[str, Any]:
    ranks, parts = upward_ranks(dag), subflows(dag)
    return {
        "dag_id": dag.dag_id,
        "erot": erot(dag.ordered, ranks, pools),
        "critical_path": [task.task_id for task in critical_path(dag, ranks)],
        "subflows": [
            {"stratum": part.stratum, "erot": erot(part.tasks, ranks, pools), "tasks": [t.task_id for t in part.tasks]}
            for part in parts
        ],
        "tasks": [
            {
                "task_id": task.task_id,
                "cost": task.costs,
                "rank": ranks[task],
                "subflow": number,
                "stratum": part.stratum,
            }
            | {"upstream": [parent.task_id for parent in task.parents]}
            | {"rows_in": task.rows_in, "rows_out": task.rows_out}
            for number, part in enumerate(parts)
            for task in sorted(part.tasks, key=lambda task: -ranks[task])
        ],
    }
