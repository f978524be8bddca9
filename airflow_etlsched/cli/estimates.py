"""`etlsched estimates`"""

from __future__ import annotations

import math
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..report.terminal import print_table
from ..report.wording import duration
from .connect import airflow_session
from .output import print_json

Z_80 = 1.2816


def main(args: Namespace) -> None:
    found: list[dict[str, Any]] = []
    with airflow_session() as session:
        from ..plugin.explain.read_context import ReadContext
        from ..plugin.settings import hints_path

        context, path = ReadContext(session), hints_path()
        for blueprint in context.blueprints(args.dag):
            dag = context.estimator.dag(blueprint)
            for task_id, by_pool in context.estimator.estimates(blueprint).items():
                task = dag.by_id[task_id]
                counts = {"instances": task.instances, "rows_in": task.rows_in, "rows_out": task.rows_out}
                origins = {"hints_from_file": blueprint.from_file.get(task_id, {})} if path else {}
                for pool, estimate in by_pool.items():
                    names = {"dag_id": dag.dag_id, "task_id": task_id, "pool": pool}
                    found.append(names | asdict(estimate) | counts | origins)
    if args.json:
        print_json(found)
    elif not found:
        print("Airflow has no DAGs.")
    else:
        header = ["DAG", "task", "pool", "estimate", "80% range", "source", "runs", "recent error", "times a run"]
        print_table(header, map(_row, found), left=(0, 1, 2, 5))
        if path:
            _print_origins(found, path)


def _print_origins(found: list[dict[str, Any]], path: Path) -> None:
    by_task = {(row["dag_id"], row["task_id"]): row["hints_from_file"] for row in found if row["hints_from_file"]}
    if not by_task:
        print(f"\nNo hint comes from {path}.")
        return
    print(f"\nHints from {path}:")
    rows = ([*names, ", ".join(f"{key} (line {at})" for key, at in lines.items())] for names, lines in by_task.items())
    print_table(["DAG", "task", "hints"], rows, left=(0, 1, 2))


def _row(row: dict[str, Any]) -> list[object]:
    factor = math.exp(Z_80 * row["spread"])
    return [
        row["dag_id"],
        row["task_id"],
        row["pool"],
        duration(row["seconds"]),
        f"{duration(row['seconds'] / factor)} to {duration(row['seconds'] * factor)}",
        row["source"],
        row["runs"] or "",
        "" if row["recent_error"] is None else f"{row['recent_error']:.0%}",
        f"{row['instances']:.3g}",
    ]
