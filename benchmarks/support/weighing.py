"""Times each rule on the serialized DAG, as the scheduler does for a version's first run and for a later one."""

import gc
import json
import time
from types import SimpleNamespace

from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG
from airflow.serialization.serialized_objects import DagSerialization

SHAPES = {
    "stages of 100": lambda n: [n - n % 100 - 100 + (n * 7 + k * 31) % 100 for k in range(2)],
    "chains of 100": lambda n: [n - 1] if n % 100 else [],
    "chains of 10": lambda n: [n - 1] if n % 10 else [],
    "one fan": lambda n: [0] if n else [],
}


RULES = ("downstream", "airflow_etlsched.UpwardRank")


def weigh(task):
    task.weight_rule.get_weight(SimpleNamespace(task=task))


def make_row(task):
    """What Airflow does for each task when it creates a run, short of the INSERT."""
    TaskInstance.insert_mapping("r", task, -1, dag_version_id=None, dag_run=run)


def seconds(size, upstream, rule):
    with DAG("big", schedule=None) as dag:
        tasks = [BashOperator(task_id=f"t{n}", bash_command="true", weight_rule=rule) for n in range(size)]
        for number, task in enumerate(tasks):
            task.set_upstream([tasks[other] for other in upstream(number) if other >= 0])
    stored, cells = DagSerialization.to_dict(dag), []
    for step in (weigh, make_row):
        tasks, times = DagSerialization.from_dict(stored).tasks, []
        for _ in range(2):
            gc.collect()  # or either rule may be charged for the garbage of the set-up
            started = time.perf_counter()
            for task in tasks:
                step(task)
            times.append(time.perf_counter() - started)
        cells.append(" / ".join(f"{each:.3f}" for each in times))
    return cells


run = DagRun("big", "r", run_type="manual")
seconds(1, SHAPES["one fan"], RULES[1])  # the imports
rows = [
    [f"{size:,} tasks, {name}", *(cell for rule in RULES for cell in seconds(size, upstream, rule))]
    for size in (500, 5000)
    for name, upstream in SHAPES.items()
]
print(json.dumps(rows))
