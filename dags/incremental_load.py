"""Keeps a warehouse table equal to a daily export, by loading only the rows that changed.

It needs the `etl` extra and nothing else: it makes up the exports, and keeps everything under
$AIRFLOW_HOME/incremental_load. Try `airflow dags test incremental_load 2027-01-01`, then the following days.
"""

from __future__ import annotations

import csv
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pendulum
from airflow.sdk import dag, task

from airflow_etlsched import report_rows
from airflow_etlsched.etl.diff import SnapshotDiffOperator, changes_since

HOME = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser() / "incremental_load"
STATE = HOME / "state"
START = pendulum.datetime(2027, 1, 1)


@dag(schedule="@daily", start_date=START, max_active_runs=1, tags=["etlsched"])
def incremental_load() -> None:
    @task(params={"cost": "1s"})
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
        task_id="capture", path=export(), key="id", state=STATE, skip_if_unchanged=True, params={"cost": "2s"}
    )

    @task(params={"cost": "1s", "cost_per_row": 0.0001})
    def load() -> None:
        """The rows and the number of the last result commit together, so no change is lost or applied twice."""
        import pyarrow.parquet as pq

        with closing(sqlite3.connect(HOME / "warehouse.db")) as warehouse, warehouse:
            warehouse.execute("BEGIN IMMEDIATE")
            warehouse.execute("CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, status TEXT, amount TEXT)")
            warehouse.execute("CREATE TABLE IF NOT EXISTS applied (sequence INTEGER)")
            (last,) = warehouse.execute("SELECT coalesce(max(sequence), 0) FROM applied").fetchone()
            pending = changes_since(STATE, last)
            for changes in pending:
                for row in pq.read_table(changes.path).to_pylist():
                    if row["_change"] == "delete":
                        warehouse.execute("DELETE FROM orders WHERE id = :id", row)
                    else:
                        warehouse.execute("REPLACE INTO orders VALUES (:id, :status, :amount)", row)
                warehouse.execute("INSERT INTO applied VALUES (?)", [changes.sequence])
        report_rows(rows_in=sum(changes.total for changes in pending))

    capture >> load()


incremental_load()
