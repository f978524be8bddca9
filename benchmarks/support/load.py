"""DAGs for the scale benchmarks."""

import os
import time
from datetime import UTC, datetime

from airflow.providers.standard.operators.python import PythonOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, chain


def work(seconds):
    time.sleep(seconds)


def step(task_id, seconds, **options):
    return PythonOperator(task_id=task_id, python_callable=work, op_args=[seconds], **options)


for number in range(10):
    with DAG(f"busy{number}", schedule=None, max_active_runs=1000):
        [step(f"part{n}", 3, pool="busy", params={"etlsched": {"cost": 3 + number}}) for n in range(11)] >> step(
            "join", 1, pool="busy"
        )

with DAG("trivial", schedule=None, max_active_runs=1000):
    step("a", 0) >> [step(f"b{n}", 0) for n in range(8)] >> step("c", 0)

with DAG("chain", schedule=None, max_active_runs=1000):
    chain(*(step(f"t{n}", 0) for n in range(20)))

with DAG("huge", schedule=None):
    partial = PythonOperator.partial(task_id="part", python_callable=work, pool="busy")
    partial.expand(op_args=[[3]] * int(os.environ.get("AIRFLOW__CORE__MAX_MAP_LENGTH", 1)))

with DAG("waits", schedule=None, max_active_runs=1000):
    ExternalTaskSensor(
        task_id="sensor",
        external_dag_id="huge",
        external_task_id="part",
        execution_date_fn=lambda _: datetime(2026, 1, 1, tzinfo=UTC),
        mode="reschedule",
        poke_interval=300,
        pool="busy",
    ) >> step("load", 1, pool="busy")
