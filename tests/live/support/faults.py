"""Our executors, with a planner that misbehaves while $AIRFLOW_HOME/fault says so.

Each also records there when it thinks that stock Airflow would end each DAG's run.
"""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from sqlalchemy import text

import airflow_etlsched
from airflow_etlsched.core.policies import POLICIES
from airflow_etlsched.plugin import compat
from airflow_etlsched.plugin.executors.attach import is_attached
from airflow_etlsched.plugin.scheduler import gate, planner

real_decide = planner.decide


def decide(state, policy, **options):
    path = Path(os.environ["AIRFLOW_HOME"], "fault")
    fault = path.read_text() if path.exists() else ""
    if fault == "raise":
        raise ZeroDivisionError("planted fault")
    if fault == "sql":
        gate.scheduler_session().execute(text("SELECT * FROM no_such_table"))
    if fault == "slow":
        time.sleep(2.5)
    if fault == "reorder":
        gate.PLANNING_POINT = "a_function_that_airflow_no_longer_has"
    if fault.startswith("policy "):  # no fault, but it saves a restart for each policy
        policy = POLICIES[fault.split()[1]]
    record = path.with_name(f"stock-ends-{os.getpid()}")
    record.write_text(json.dumps({dag_id: end for (dag_id, _), end in state.latest_starts.stock_ends.items()}))
    with suppress(FileNotFoundError):  # a test has just cleared these
        record.replace(record.with_suffix(".json"))
    return real_decide(state, policy, **options)


planner.decide = decide
if version := os.environ.get("PRETEND_AIRFLOW"):
    compat.airflow_version, compat.VERSION = version, tuple(map(int, version.split(".")[:2]))


def __getattr__(name):
    ours = getattr(airflow_etlsched, name)
    return ours.__bases__[1] if is_attached() else ours
