"""For the live tests' DAGs. A gated task runs until the test opens its gate, so no test depends on timing."""

import os
import time
from pathlib import Path

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, BaseOperator
from airflow.triggers.base import BaseTrigger, TriggerEvent


def gate(name):
    return Path(os.environ["AIRFLOW_HOME"], "gates", name)


def _work(seconds, gated, dag, ti):
    with Path(os.environ["AIRFLOW_HOME"], "executions").open("a") as log:
        log.write(
            f"{dag.dag_id} {ti.run_id} {ti.task_id} {ti.map_index} {ti.try_number} {os.environ.get('WORKER', '-')}\n"
        )
    while gated and not gate(gated).exists():
        time.sleep(0.1)
    time.sleep(seconds)


def step(task_id="t", cost=None, gated=None, seconds=0, params=None, **options):
    params = (params or {}) | ({} if cost is None else {"etlsched": {"cost": cost}})
    return PythonOperator(task_id=task_id, python_callable=_work, op_args=[seconds, gated], params=params, **options)


def many(count, task_id="t", cost=None, gated=None, **options):
    partial = PythonOperator.partial(
        task_id=task_id, python_callable=_work, params={"etlsched": {"cost": cost}}, **options
    )
    return partial.expand(op_args=[[0, gated]] * count)


def single(dag_id, cost=None, dag_options=None, **options):
    with DAG(dag_id, **{"schedule": None, "max_active_runs": 64, **(dag_options or {})}) as dag:
        step(cost=cost, **options)
    return dag


def holder(pool, cost="10m", **options):
    """`hold_POOL` keeps a slot of the pool until the gate of the pool's name opens."""
    return single(f"hold_{pool}", cost, gated=pool, pool=pool, **options)


class GateTrigger(BaseTrigger):
    def __init__(self, name):
        super().__init__()
        self.name = name

    def serialize(self):
        return "kit.GateTrigger", {"name": self.name}

    async def run(self):
        import asyncio

        while not gate(self.name).exists():
            await asyncio.sleep(0.2)
        yield TriggerEvent(True)


class Deferring(BaseOperator):
    def __init__(self, gated, **options):
        super().__init__(**options)
        self.gated = gated

    def execute(self, context):
        self.defer(trigger=GateTrigger(self.gated), method_name="resume")

    def resume(self, context, event):
        pass
