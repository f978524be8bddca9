"""`etlsched eta`"""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from ..report.terminal import print_table
from ..report.wording import duration, moment
from .connect import airflow_session
from .output import print_json

AT_RISK = 0.1


def main(args: Namespace) -> None:
    with airflow_session() as session:
        from ..plugin.explain.observer import Observer
        from ..plugin.explain.read_context import ReadContext

        if args.dag:
            ReadContext(session).blueprints(args.dag, learn=False)  # refuses a misspelt name
        snapshot = Observer(session).snapshot(session)
    runs = [run for run in snapshot.runs if args.dag in (None, run.dag_id)]
    if args.json:
        print_json({"now": snapshot.now, "runs": runs})
    elif runs:
        header = ["DAG", "run", "state", "finishes", "80% range", "deadline"]
        print_table(header, (_row(run, snapshot.now) for run in runs), left=range(6))
    else:
        print("No run is active.")


def _row(run: Any, now: float) -> list[str]:
    deadline = ""
    if run.deadline is not None:
        risk = f"AT RISK ({run.chance_late:.0%})" if run.chance_late >= AT_RISK else "on time"
        deadline = f"{risk}: {run.deadline_task} is due {moment(run.deadline, now)}"
    spread = "" if run.finish is None else f"{duration(run.low - now)} to {duration(run.high - now)}"
    return [
        run.dag_id,
        run.run_id,
        run.state + (", boosted" if run.boosted_until else ""),
        moment(run.finish, now),
        spread,
        deadline,
    ]
