import time

from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, PokeReturnValue, task
from kit import Deferring, gate, holder, single, step

from airflow_etlsched import report_rows

holder("one")
single("looks_short", 1, seconds=3, pool="one")
single("looks_long", "1h", pool="one")
single("marked", gated="marked")

with DAG("sized", schedule=None):

    @task
    def extract(dag_run):
        report_rows(rows_in=dag_run.conf["rows"], rows_out=dag_run.conf["rows"] // 10)

    @task
    def load(dag_run):
        time.sleep(dag_run.conf["rows"] / 1000)

    extract() >> load()

with DAG("shapes", schedule=None):

    @task
    def partitions():
        return [1, 2, 3]

    @task
    def each(partition):
        pass

    @task.branch
    def choose():
        return "taken"

    @task(retries=1, retry_delay=1)
    def flaky(ti):
        if ti.try_number == 1:
            time.sleep(6)
            raise ValueError("the first try fails")

    @task.sensor(mode="reschedule", poke_interval=3)
    def rescheduled():
        return PokeReturnValue(gate("away").exists())

    each.expand(partition=partitions())
    choose() >> [step("taken"), step("not_taken")]
    flaky()
    rescheduled()
    Deferring(task_id="deferred", gated="away")

with DAG("after_shapes", schedule=None):
    ExternalTaskSensor(task_id="wait", external_dag_id="shapes", external_task_id="flaky", poke_interval=1) >> step()
