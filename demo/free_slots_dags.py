"""The demo's DAGs for free slots: short steps in a row, and a report whose sensor waits for the last of them."""

from __future__ import annotations

import time

from airflow.providers.standard.operators.python import PythonOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, chain


def work(seconds: float) -> None:
    time.sleep(seconds)


def steps(count: int) -> list[PythonOperator]:
    return [PythonOperator(task_id=f"step_{n}", python_callable=work, op_args=[0.1 + n % 3 / 10]) for n in range(count)]


with DAG("ingest", schedule=None):
    chain(*steps(12))

with DAG("dashboard", schedule=None):
    options = {"external_dag_id": "ingest", "mode": "reschedule", "poke_interval": 30}
    chain(ExternalTaskSensor(task_id="wait_for_ingest", **options), *steps(4))
