"""`etlsched inspect`"""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.published.anatomy import describe
from ..report.terminal import print_table
from ..report.wording import duration, printable
from ..simulation.scenario import load_scenario
from .connect import airflow_session
from .output import print_json


def main(args: Namespace) -> None:
    path = Path(args.source)
    if path.is_file() or args.dag or path.suffix.lower() in (".json", ".yaml", ".yml") or "/" in args.source:
        scenario = load_scenario(path)
        if args.dag and args.dag not in scenario.templates:
            raise InputError(f"{path}: no DAG {args.dag!r}")
        dags = [template.dag for name, template in scenario.templates.items() if args.dag in (None, name)]
        pools = scenario.pools
    else:
        with airflow_session() as session:
            from ..plugin.explain.read_context import ReadContext

            context = ReadContext(session)
            dags = [context.estimator.dag(blueprint) for blueprint in context.blueprints(args.source)]
            pools = context.pool_sizes()
    analyses = [describe(dag, pools) for dag in dags]
    if args.json:
        print_json(analyses)
        return
    for analysis in analyses:
        _print(analysis)


def _print(analysis: dict[str, Any]) -> None:
    critical = set(analysis["critical_path"])
    print(printable(f"DAG {analysis['dag_id']}: EROT {duration(analysis['erot'])}"))
    print(printable(f"Critical path: {' > '.join(analysis['critical_path'])}"), end="\n\n")
    rows = (
        [
            task["task_id"] + (" *" if task["task_id"] in critical else ""),
            ", ".join(f"{duration(seconds)} in {pool}" for pool, seconds in task["cost"].items()),
            f"{task['rank']:.1f}",
            task["subflow"],
            task["stratum"],
            *(f"{task[side]:,.0f}" if task["rows_in"] else "" for side in ("rows_in", "rows_out")),
        ]
        for task in analysis["tasks"]
    )
    print_table(
        ["task (* critical)", "cost", "rank (s)", "subflow", "stratum", "rows in", "rows out"], rows, left=(0, 1)
    )
    print()
    parts = (
        [n, part["stratum"], len(part["tasks"]), duration(part["erot"])] for n, part in enumerate(analysis["subflows"])
    )
    print_table(["subflow", "stratum", "tasks", "EROT"], parts)
    print()
