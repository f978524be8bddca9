from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, task, task_group
from kit import Deferring, holder, many, single, step
from pendulum import datetime

holder("one")
holder("two")
single("short", "1m", pool="one")
single("free", "1m")

with DAG("zoo", schedule=None, default_args={"pool": "two"}):

    @task
    def numbers():
        return [1, 2]

    @task
    def echo(value=None):
        return value

    @task_group
    def mapped_group(value):
        echo(echo(value))

    @task_group
    def loop():
        echo.override(task_id="body")()

    @task.branch
    def choose():
        return "taken"

    @task(retries=1, retry_delay=1)
    def flaky(ti):
        assert ti.try_number > 1

    mapped_group.expand(value=numbers())
    echo.override(task_id="none_at_all").expand(value=[])
    (
        choose()
        >> [step("taken"), step("not_taken")]
        >> step("joined", trigger_rule="none_failed_min_one_success", pool_slots=2)
    )
    setup = step("setup").as_setup()
    setup >> EmptyOperator(task_id="empty") >> flaky() >> step("teardown").as_teardown(setups=setup)
    many(3, "limited", max_active_tis_per_dagrun=1, pool="two")
    loop.loop(max_iterations=3)
    TriggerDagRunOperator(task_id="trigger", trigger_dag_id="child", wait_for_completion=True, poke_interval=1)
single("child", pool="two")

for name, triggered in (("grandparent", "parent"), ("parent", "grandchild")):
    with DAG(name, schedule=None, default_args={"pool": "three"}):
        TriggerDagRunOperator(task_id="t", trigger_dag_id=triggered, wait_for_completion=True, poke_interval=1)
single("grandchild", pool="three")

with DAG("defers", schedule=None):
    Deferring(task_id="t", gated="trigger", pool="one", params={"cost": "5h"})

with DAG("rescheduler", schedule=None):
    ExternalTaskSensor(
        task_id="t", external_dag_id="target", mode="reschedule", poke_interval=1, pool="one", priority_weight=5
    )
single("target", "3h", pool="one")

single(
    "daily",
    "1s",
    pool="one",
    dag_options={"schedule": "@daily", "start_date": datetime(2026, 1, 1), "end_date": datetime(2026, 1, 3)},
)
single("today", "1h", pool="one")

single("wide", 1, pool="two", pool_slots=2, priority_weight=2)
single("narrow", "9h", pool="two")
single("elastic", pool="elastic")

with DAG("flood", schedule=None, max_active_tasks=2000):
    many(1000, pool="two", pool_slots=2, priority_weight=100)
with DAG("capped", schedule=None, max_active_tasks=2):
    many(500, gated="capped", priority_weight=100)
with DAG("chain", schedule=None, default_args={"pool": "one", "priority_weight": 10}):
    step("t", gated="chain") >> EmptyOperator(task_id="empty") >> step("u") >> step("v")
single("bystander", gated="bystander")
