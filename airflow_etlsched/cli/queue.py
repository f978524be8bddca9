"""`etlsched queue`"""

from __future__ import annotations

from argparse import Namespace

from ..report.terminal import print_table
from ..report.wording import duration, moment
from .connect import airflow_session
from .output import print_json


def main(args: Namespace) -> None:
    with airflow_session() as session:
        from ..plugin.explain.observer import Observer

        snapshot = Observer(session).snapshot(session, ranges=False)
    if args.json:
        print_json(snapshot.queue)
        return
    shown = snapshot.queue[: max(args.limit, 0)]
    rows = (
        [
            each.position,
            f"{each.dag_id}.{each.task_id}" + (f"[{each.map_index}]" if each.map_index >= 0 else ""),
            each.run_id,
            duration(each.rank),
            duration(each.run_remaining),
            each.pool,
            moment(each.expected_start, snapshot.now),
            each.reason,
        ]
        for each in shown
    )
    if shown:
        print_table(
            ["#", "task", "run", "rank", "run has left", "pool", "starts", "reason"], rows, left=(1, 2, 5, 6, 7)
        )
    order = f"the {snapshot.policy} policy" if snapshot.policy else "stock Airflow's order"
    print(f"{len(snapshot.queue):,} task(s) waiting, under {order}.")
