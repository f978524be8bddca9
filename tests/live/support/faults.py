"""Our executors, with a planner that misbehaves while $AIRFLOW_HOME/fault says so."""

import os
import time
from pathlib import Path

from sqlalchemy import text

import airflow_etlsched
from airflow_etlsched.plugin import gate, planner

real_decide = planner.decide


def decide(*args):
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
    return real_decide(*args)


planner.decide = decide


def __getattr__(name):
    return getattr(airflow_etlsched, name)
