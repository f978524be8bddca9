"""The soak run's DAGs: 27 tasks between them."""

from airflow.sdk import DAG, chain
from kit import step

OPTIONS = {
    "schedule": None,
    "max_active_tasks": 4,
    "default_args": {"pool": "a", "queue": "a", "retries": 4, "retry_delay": 1},
}

with DAG("fan", **OPTIONS):
    step("first") >> [step(f"part{n}", seconds=n % 3) for n in range(16)] >> step("last")

with DAG("chain", **OPTIONS):
    chain(*(step(f"step{n}", cost=1) for n in range(6)))

with DAG("wide", **OPTIONS):
    step("before") >> step("wide", seconds=1, pool_slots=4) >> step("after", priority_weight=2)
