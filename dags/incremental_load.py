"""Keeps a warehouse table equal to a daily export, by loading only the rows that changed.

It needs the `etl` extra and nothing else: it makes up the exports, and keeps everything under
$AIRFLOW_HOME/incremental_load. Try `airflow dags test incremental_load 2027-01-01`, then the following days.
"""

from __future__ import annotations

import csv
import os
import sqlite3
from functools import partial
from pathlib import Path

import pendulum
from airflow.sdk import dag, task

from airflow_etlsched.etl.diff import SnapshotDiffOperator, apply_changes

HOME = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser() / "incremental_load"
STATE = HOME / "state"
START = pendulum.datetime(2027, 1, 1)


@dag(schedule="@daily", start_date=START, max_active_runs=1, tags=["etlsched"])
def incremental_load() -> None:
    @task(params={"etlsched": {"cost": "1s"}})
    def export(logical_date: pendulum.DateTime | None = None) -> str:
        """Stands in for the source system: each day 20 orders are archived, 20 arrive, and some move on."""
        date = (logical_date or pendulum.now("UTC")).date()
        first = 20 * date.toordinal()
        HOME.mkdir(parents=True, exist_ok=True)
        path = HOME / f"orders-{date}.csv"
        with path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["id", "status", "amount"])
            for age, number in enumerate(reversed(range(first, first + 1000))):
                status = "placed" if age < 30 else "shipped" if age < 100 else "delivered"
                writer.writerow([f"{number:010}", status, f"{number % 9973 / 100:.2f}"])
        return str(path)

    capture = SnapshotDiffOperator(
        task_id="capture",
        path=export(),
        key="id",
        state=STATE,
        skip_if_unchanged=True,
        params={"etlsched": {"cost": "2s"}},
    )

    @task(params={"etlsched": {"cost": "1s", "cost_per_row": 0.0001}})
    def load() -> None:
        """With an Airflow connection, this task is `ApplyChangesOperator(state=..., conn_id=..., table=...)`."""
        apply_changes(STATE, partial(sqlite3.connect, HOME / "warehouse.db"), "orders")

    capture >> load()


incremental_load()
