"""DAGs for the hand-off benchmark."""

import time
from datetime import timedelta

from airflow.providers.standard.operators.python import PythonOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, chain


def work(seconds):
    time.sleep(seconds)


def step(task_id, seconds):
    return PythonOperator(task_id=task_id, python_callable=work, op_args=[seconds])


# Lengths vary evenly over a second, or the tasks would lock onto the phase of the stock scheduler's sleep.
with DAG("short_steps", schedule=None):
    chain(*(step(f"t{n:02}", 0.3 + n * 0.618 % 1) for n in range(17)))

with DAG("long_steps", schedule=None):
    chain(*(step(f"t{n:02}", 12 + n * 0.618 % 1) for n in range(7)))

with DAG("parked", schedule=None, max_active_runs=2000, dagrun_timeout=timedelta(days=1)):
    step("wait", 0) >> step("after", 0)

with DAG("busy", schedule=None):
    step("work", 3600)

with DAG("source", schedule=None):
    step("load", 1)

with DAG("watcher", schedule=None):
    options = {"external_dag_id": "source", "external_task_id": "load", "mode": "reschedule", "poke_interval": 60}
    ExternalTaskSensor(task_id="wait", **options) >> step("after", 0)
