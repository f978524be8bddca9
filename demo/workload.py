"""The demo's DAGs: a warehouse at midnight, scaled to seconds. Each task sleeps. This file is the DAG file itself.

Two long loads and a model with a 4-slot step are due at the same moment as twelve small reports. The loads have been
split by hand between the two pools, as an operator of stock Airflow would do.
"""

from __future__ import annotations

import time
from typing import Any

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG

HINTED = True


def work(seconds: float) -> None:
    time.sleep(seconds)


def step(task_id: str, seconds: float, pool: str = "warehouse", **options: Any) -> PythonOperator:
    params = {"etlsched": {"cost": seconds}} if HINTED else {}
    return PythonOperator(task_id=task_id, python_callable=work, op_args=[seconds], pool=pool, params=params, **options)


for source, partitions in (("orders", 16), ("events", 12)):
    with DAG(f"load_{source}", schedule=None):
        transforms = [
            step(f"transform_{n}", 11 + n % 3, "spare" if n % 4 == 3 else "warehouse") for n in range(partitions)
        ]
        step("extract", 2) >> transforms >> step("merge", 3) >> step("index", 2)

with DAG("train_model", schedule=None):
    step("features", 3) >> step("fit", 6, pool_slots=4)

for number, subject in enumerate(("sales", "stock", "churn", "refunds", "signups", "uptime")):
    with DAG(f"report_{subject}", schedule=None):
        step("query", 1 + number % 3) >> step("publish", 1)
