"""The demo's second case: no task waits for a slot, so all that can be saved is the time between tasks."""

from __future__ import annotations

import shutil
from datetime import UTC, datetime
from pathlib import Path

from .passes import Pass, wait_for_runs
from .sandbox import Sandbox

DAG_IDS = ("ingest", "dashboard")


def add_dags(airflow: Sandbox) -> None:
    shutil.copy(Path(__file__).with_name("free_slots_dags.py"), airflow.dags)


def run_with_free_slots(airflow: Sandbox, label: str) -> Pass:
    """Under the scheduler that is running."""
    logical_date = datetime.now(UTC).isoformat()
    for dag_id in DAG_IDS:
        airflow.trigger(dag_id, f"free_{label}_0", logical_date=logical_date)
    return wait_for_runs(airflow, f"free_{label}")
