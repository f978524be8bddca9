from datetime import timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, Asset, task
from kit import holder, single, step

for pool in ("one", "fast", "home"):
    holder(pool)
holder("four", "5m")

with DAG("long", schedule=None):
    step("t", "1h", pool="one") >> step("u", "1h", pool="one")
single("short", "1m", pool="one")
single("vip", "5h", pool="one", priority_weight=3)
single("due", "20m", pool="one", dag_options={"params": {"deadline": "25m"}})

single("timed", "4h", pool="one", dag_options={"dagrun_timeout": timedelta(hours=5)})

single("wide", 5, pool="four", pool_slots=4)
single("narrow", "20m", pool="four")
single("filler", 60, pool="four")

single("movable", {"fast": "1m", "slow": "2m"}, pool="fast")
single("patient", {"fast": "1m", "slow": "5h"}, pool="fast")
single("priced", pool="fast", params={"cost": {"fast": 250.0, "slow": 0.4}})
single("remote_call", "2h", pool="one", params={"deadline": 7500})
with DAG("billing", schedule=None, params={"cost": 12.5}):
    BashOperator(task_id="t", bash_command="test {{ params.cost }} = 12.5", params={"etlsched": {"cost": "5m"}})
single("unhinted", pool="home")
single("on_gpu", pool="home", queue="gpu")
single("policy_queue", pool="home")
single("policy_pool", pool="home")
single("lost", pool="misspelt")

with DAG("watcher", schedule=None):
    ExternalTaskSensor(
        task_id="t", external_dag_id="source", external_task_id="t", poke_interval=1, pool="one", priority_weight=9
    )
single("source", "3h", pool="one")

table = Asset("table")
single("producer", "3h", pool="one", outlets=[table])
single("consumer", "1m", priority_weight=7, dag_options={"schedule": [table]})

with DAG("hints", schedule=None, params={"rows": 1000}):

    @task(params={"cost": "5m", "selectivity": 0.1})
    def decorated():
        return ["true", "true"]

    @task(params={"cost_per_row": "2s", "blocking": True})
    def mapped(command):
        pass

    commands = decorated()
    classic = BashOperator.partial(task_id="classic", params={"cost": 7}).expand(bash_command=commands)
    [classic, mapped.expand(command=commands)] >> step("bad", "soon", params={"selectivity": -1})

with DAG("ranked", schedule=None, default_args={"weight_rule": "airflow_etlsched.UpwardRank", "pool": "one"}):
    step("many", 1) >> step("small", 1) >> step("steps", 1)
    step("heavy", "1h")
    step("declared", 1, priority_weight=2**30)
    step("lowered", "9h", priority_weight=-(2**30))
