"""`make soak`: over a thousand tasks on Celery and two schedulers, while everything is killed, restarted or slowed.

Airflow itself retries a task whose worker is killed, so tasks have retries. What must hold: every run succeeds, no
try runs twice, no limit is exceeded, and a task is retried only if a worker or the database went away under it.
"""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random

from sqlalchemy.exc import DBAPIError

from demo.servers import Postgres, redis
from tests.live.harness import Airflow

from .scale import SUPPORT, count, multiply

POOLS = {"a": 6, "b": 4}
RUNS_PER_DAG = 38
SCHEDULERS = ("scheduler1", "scheduler2")
SCHEDULER = ["airflow", "scheduler", "--skip-serve-logs"]
FAULTS = ("kill scheduler", "kill worker", "raise", "slow", "sql", "restart database")
OVER_A_LIMIT = """
SELECT t.pool FROM task_instance t JOIN slot_pool p ON p.pool = t.pool WHERE state IN ('queued', 'running')
GROUP BY t.pool, p.slots HAVING sum(pool_slots) > p.slots
UNION ALL
SELECT run_id FROM task_instance WHERE state IN ('queued', 'running') GROUP BY dag_id, run_id HAVING count(*) > 4
"""


def supervise(airflow: Airflow) -> None:
    """Start whatever is not running, as systemd would."""
    for name in SCHEDULERS:
        if not airflow.is_running(name):
            airflow.stop(name)
            airflow.start(name, SCHEDULER)
    for queue, slots in POOLS.items():
        if not airflow.is_running(queue):
            airflow.start_worker(queue, slots)


def inject(fault: str, airflow: Airflow, database: Postgres, random: Random) -> None:
    if fault == "kill scheduler":
        airflow.stop(random.choice(SCHEDULERS), gently=False)
    elif fault == "kill worker":
        airflow.stop(random.choice(list(POOLS)), gently=False)
    elif fault == "restart database":
        database.control("restart")
    airflow.fault(fault)


def main(seed: int) -> int:
    random = Random(seed)
    with tempfile.TemporaryDirectory() as home, Postgres() as database, redis() as broker:
        settings = {
            "core.executor": "faults.CeleryExecutor",
            "celery.broker_url": broker,
            "celery.sync_parallelism": "1",
            "scheduler.task_instance_heartbeat_timeout": "45",
            "scheduler.task_queued_timeout": "60",
            "scheduler.task_queued_timeout_check_interval": "5",
            "scheduler.orphaned_tasks_check_interval": "15",
            "etlsched.interchangeable_pools": json.dumps({name: {"queue": name} for name in POOLS}),
        }
        airflow = Airflow(Path(home), [], POOLS, database.url, settings)
        shutil.copy(SUPPORT / "soak_dags.py", airflow.dags)
        with airflow:
            for dag_id in ("fan", "chain", "wide"):
                airflow.trigger(dag_id, "r")
            multiply(airflow, RUNS_PER_DAG - 1, "1 second")
            started = next_fault = time.time()
            plan, faults, breaches, outages = [], Counter[str](), 0, []
            while time.time() - started < 3600:
                supervise(airflow)
                if time.time() > next_fault + 25:
                    plan = plan or random.sample(FAULTS, len(FAULTS))
                    fault, next_fault = plan.pop(), time.time()
                    faults[fault] += 1
                    outages += [next_fault] if fault in ("kill worker", "restart database", "kill scheduler") else []
                    inject(fault, airflow, database, random)
                    print(
                        f"{time.time() - started:4.0f} s, {count(airflow, 'task_instance', 'success')} done: {fault}",
                        flush=True,
                    )
                with suppress(DBAPIError):
                    breaches += len(airflow.sql(OVER_A_LIMIT))
                    if not count(airflow, "dag_run", "running") + count(airflow, "dag_run", "queued"):
                        break
                time.sleep(0.5)
            return judge(airflow, faults, breaches, outages, time.time() - started)


def judge(airflow: Airflow, faults: Counter[str], breaches: int, outages: list[float], took: float) -> int:
    tries = Counter(tuple(line[:5]) for line in airflow.executions())
    tasks = airflow.sql("SELECT dag_id, run_id, task_id, state FROM task_instance WHERE working_set")
    failed_tries = airflow.sql("SELECT queued_dttm, end_date FROM task_instance WHERE working_set IS NOT TRUE")
    executed = {key[:3] for key in tries}
    wrong = {
        "runs that did not succeed": 3 * RUNS_PER_DAG - count(airflow, "dag_run", "success"),
        "tasks lost": sum(state != "success" or (dag, run, task) not in executed for dag, run, task, state in tasks),
        "tries run twice": sum(times > 1 for times in tries.values()),
        "limits exceeded": breaches,
        "tries failed with no outage": sum(
            not any(
                queued and queued.timestamp() - 30 < outage < (end.timestamp() if end else time.time())
                for outage in outages
            )
            for queued, end in failed_tries
        ),
    }
    print(f"{len(tasks)} tasks in {took:.0f} s, {len(failed_tries)} tries repeated; faults: {dict(faults)}\n{wrong}")
    return int(any(wrong.values()))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 1))
