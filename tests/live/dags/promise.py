"""Hints of hours and gates stand in for long tasks. Each DAG runs in one test only, since a run replaces its hints."""

from datetime import timedelta

from airflow.providers.standard.operators.python import PythonOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.sdk import DAG, AsyncCallback, DeadlineAlert, DeadlineReference, task, task_group
from kit import gate, holder, single, step

holder("one", "1s")
MINUTE = timedelta(minutes=1)
SENSOR_MODES = {"poke": {}, "reschedule": {"mode": "reschedule"}, "deferrable": {"deferrable": True}}
LIMITS = (*SENSOR_MODES, "file", "alert", "no_limit")

with DAG("notifies", schedule=None, dagrun_timeout=90 * MINUTE):
    step("t", "1h", pool="one") >> step("load", "10m") >> step("notify", 1, priority_weight=0)
single("passes_notifies", "30m", pool="one")
with DAG("chain", schedule=None, dagrun_timeout=90 * MINUTE):
    step("t", "1h", pool="one") >> step("load", "10m") >> step("publish", 1)
single("passes_chain", "30m", pool="one", priority_weight=2)

# A minute's wait is within max_delay, but it is all the time that a limit of 11 minutes leaves.
alert = DeadlineAlert(DeadlineReference.DAGRUN_QUEUED_AT, 11 * MINUTE, AsyncCallback("asyncio.sleep"))
for name in LIMITS:
    single(f"makes_{name}", "10m", pool="one", dag_options={"deadline": alert} if name == "alert" else {})
    single(f"passes_{name}", "1m", pool="one")
for name, options in SENSOR_MODES.items():
    with DAG(f"awaits_{name}", schedule=None):
        ExternalTaskSensor(
            task_id="t",
            external_dag_id=f"makes_{name}",
            execution_delta=timedelta(days=1),
            timeout=11 * MINUTE,
            poke_interval=1,
            params={"etlsched": {"cost": "10h"}},  # so that the sensor's own run is no reason to hurry
            **options,
        )
with DAG("awaits_file", schedule=None):
    PythonSensor(task_id="t", python_callable=lambda: gate("file").exists(), timeout=11 * MINUTE, poke_interval=1)

single("yesterdays", pool="one")
for name, options in {
    "by_delta": {"execution_delta": timedelta(days=1)},
    "by_function": {"execution_date_fn": lambda date: date - timedelta(days=1)},
}.items():
    with DAG(name, schedule=None):
        ExternalTaskSensor(task_id="t", external_dag_id="yesterdays", poke_interval=1, pool="one", **options)
with DAG("parent", schedule=None):
    TriggerDagRunOperator(
        task_id="t", trigger_dag_id="child", wait_for_completion=True, deferrable=True, poke_interval=1, pool="one"
    )
single("child", pool="one")
with DAG("guessing", schedule=None):
    ExternalTaskSensor(
        task_id="t",
        external_dag_id="guessed",
        execution_date_fn=lambda date: date,
        poke_interval=1,
        pool="one",
        priority_weight=9,
    )
single("guessed", "1h", pool="one")
with DAG("mapped_sensors", schedule=None):
    ExternalTaskSensor.partial(
        task_id="t", external_dag_id="two_tables", poke_interval=1, pool="one", priority_weight=9
    ).expand(external_task_id=["t", "u"])
with DAG("two_tables", schedule=None):
    step("t", "1h", pool="one") >> step("u", "1h", pool="one")

single("needs_a_file", "2s", gated="made", pool="four")
single("wide", "5s", pool="four", pool_slots=4, priority_weight=2)
with DAG("makes_the_file", schedule=None):
    hints = {"etlsched": {"cost": "20s"}}
    PythonOperator(task_id="t", python_callable=lambda: gate("made").touch(), pool="four", params=hints)

for name, rule in {"upstream": "upstream", "hooked": "downstream", "custom": "strategies.DepthFirst"}.items():
    with DAG(f"depth_{name}", schedule=None, default_args={"pool": "one", "weight_rule": rule}):

        @task
        def first(item):
            return item

        @task
        def second(item):
            return item

        @task_group
        def group(item):
            second(first(item))

        group.expand(item=[0, 1, 2])
with DAG("absolute", schedule=None, default_args={"pool": "one", "weight_rule": "absolute"}):
    step("light", "1h") >> step("heaviest", 1, priority_weight=9)
    step("t", 1, priority_weight=2)

single("earlier", "1s", gated="earlier", pool="one")
single("big", "10m", pool="one")
single("passing", "1s", gated="passing", pool="one")
single("tiny", "5s", pool="one")
single("too_long_to_pass", "5m", pool="one")

with DAG("cluster", schedule=None):
    setup = step("up").as_setup()
    setup >> step("t") >> step("down").as_teardown(setups=setup)
