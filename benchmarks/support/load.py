"""DAGs for the scale benchmarks."""

import time

from airflow.providers.standard.operators.python import PythonOperator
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
