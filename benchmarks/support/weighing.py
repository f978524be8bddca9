"""Times each rule on the serialized DAG, as the scheduler does for a version's first run and for a later one."""

import json
import time
from types import SimpleNamespace

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG
from airflow.serialization.serialized_objects import DagSerialization

SHAPES = {
    "stages of 100": lambda n: [n - n % 100 - 100 + (n * 7 + k * 31) % 100 for k in range(2)],
    "chains of 100": lambda n: [n - 1] if n % 100 else [],
    "chains of 10": lambda n: [n - 1] if n % 10 else [],
    "one fan": lambda n: [0] if n else [],
}


def seconds(size, upstream, rule):
    with DAG("big", schedule=None) as dag:
        tasks = [BashOperator(task_id=f"t{n}", bash_command="true", weight_rule=rule) for n in range(size)]
        for number, task in enumerate(tasks):
            task.set_upstream([tasks[other] for other in upstream(number) if other >= 0])
    stored = DagSerialization.to_dict(dag)
    tasks, times = DagSerialization.from_dict(stored).tasks, []
    for _ in range(2):
        started = time.perf_counter()
        for task in tasks:
            task.weight_rule.get_weight(SimpleNamespace(task=task))
        times.append(time.perf_counter() - started)
    return " / ".join(f"{each:.3f}" for each in times)


seconds(1, SHAPES["one fan"], "airflow_etlsched.UpwardRank")  # the imports
rows = [
    [
        f"{size:,} tasks, {name}",
        *(seconds(size, upstream, rule) for rule in ("downstream", "airflow_etlsched.UpwardRank")),
    ]
    for size in (500, 5000)
    for name, upstream in SHAPES.items()
]
print(json.dumps(rows))
