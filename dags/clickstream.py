"""An hourly load that may run on either of two clusters, and a small report that its asset triggers.

It needs the pools `fast` and `slow`. The report's priority reaches back to the load that feeds it.
"""

from __future__ import annotations

import time

import pendulum
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import Asset, dag, task

SESSIONS = Asset("sessions")


@dag(schedule="@hourly", start_date=pendulum.datetime(2027, 1, 1), tags=["etlsched"])
def clickstream() -> None:
    @task(params={"etlsched": {"cost": "2s"}})
    def list_files() -> list[str]:
        return [f"clicks-{number}.json.gz" for number in range(12)]

    @task(pool="fast", params={"etlsched": {"cost": {"fast": "20s", "slow": "45s"}, "transfer_cost": "3s"}})
    def sessionize(file: str) -> None:
        time.sleep(20)

    compact = BashOperator(
        task_id="compact",
        bash_command="sleep 15",
        pool="fast",
        pool_slots=2,
        outlets=[SESSIONS],
        params={"etlsched": {"cost": "15s", "blocking": True}},
    )
    sessionize.expand(file=list_files()) >> compact


@dag(schedule=[SESSIONS], tags=["etlsched"])
def traffic_report() -> None:
    """No hints: its durations are learned."""
    BashOperator(task_id="query", bash_command="sleep 3") >> BashOperator(
        task_id="send", bash_command="sleep 1", priority_weight=5
    )


clickstream()
traffic_report()
