from datetime import datetime, timedelta

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.sdk import DAG, Asset, TaskGroup, chain, task
from kit import Deferring, gate, many, single, step

HOUR = 3600

with DAG("shapes", schedule=None):

    @task.branch
    def choose():
        return "taken"

    empties = [EmptyOperator(task_id=f"empty{n}") for n in range(3)]
    branch, last = choose(), step("last", trigger_rule="none_failed", outlets=[Asset("shaped")])
    chain(*empties, many(5, "mapped"), branch)
    branch >> step("taken") >> last
    branch >> step("skipped") >> step("also_skipped") >> last
single("consumer", dag_options={"schedule": [Asset("shaped")]})

with DAG("retried", schedule=None):

    @task(task_id="t", retries=2, retry_delay=1, retry_exponential_backoff=2.0)
    def succeed_at_last(ti):
        if ti.try_number < 3:
            raise ValueError("not yet")

    succeed_at_last()

with DAG("polled", schedule=None):
    PythonSensor(task_id="t", python_callable=lambda: gate("polled").exists(), mode="reschedule", poke_interval=2)

single("timed_out", pool="closed", dag_options={"dagrun_timeout": timedelta(seconds=3)})

with DAG("deferred", schedule=None):
    Deferring(task_id="t", gated="deferred") >> step("after")

with DAG("stuck", schedule=None):
    step("t", pool="closed") >> step("after")

with DAG("in_order", schedule=None, start_date=datetime(2025, 1, 1)):
    step("t", gated="in_order", depends_on_past=True)

with DAG("source", schedule=None):
    with TaskGroup("group"):
        loads = [step("a"), step("b")]
    loads >> step("tail", gated="tail")

with DAG("failing", schedule=None):
    task(lambda: 1 / 0, task_id="t")()

single("quick")


def sensor(task_id="t", **options):
    options = {"external_dag_id": "source", "mode": "reschedule", "poke_interval": HOUR} | options
    return ExternalTaskSensor(task_id=task_id, **options)


with DAG("watcher", schedule=None, params={"name": "source"}):
    sensor("task", external_task_id="group.a")
    sensor("group", external_task_group_id="group")
    sensor("templated", external_dag_id="{{ params.name }}", external_task_ids=["group.a", "group.b"])
    sensor("deferred", external_task_id="group.b", deferrable=True)
    sensor("run")
    ExternalTaskSensor.partial(
        task_id="mapped", external_dag_id="source", mode="reschedule", poke_interval=HOUR
    ).expand(external_task_id=["group.a"])

with DAG("yesterday", schedule=None):
    sensor(external_dag_id="quick", execution_delta=timedelta(days=1), timeout=5)

with DAG("same_day", schedule=None):
    sensor(external_dag_id="quick")

with DAG("strict", schedule=None):
    sensor(external_dag_id="failing", external_task_id="t", failed_states=["failed"])

single("child", gated="child")
with DAG("parent", schedule=None):
    TriggerDagRunOperator(
        task_id="t", trigger_dag_id="child", wait_for_completion=True, deferrable=True, poke_interval=HOUR
    )
