"""Our executors, in a scheduler that sleeps for an hour unless it is woken, and that lists the runs it examines.

So a test that ends has shown that the scheduler woke. While the gate `ticking` is open it sleeps only briefly.
"""

import math
import os
from pathlib import Path

from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models.dagrun import DagRun
from airflow.utils.event_scheduler import EventScheduler
from faults import __getattr__  # noqa: F401
from sqlalchemy import text

from airflow_etlsched.plugin.scheduler.wake import agenda

HOME = Path(os.environ["AIRFLOW_HOME"])
real_timers, real_examine = EventScheduler.run, SchedulerJobRunner._schedule_dag_run
real_query, real_fingerprints = DagRun.get_running_dag_runs_to_examine, agenda.fingerprints


def fault():
    return (HOME / "fault").read_text() if (HOME / "fault").exists() else ""


def run_timers(self, blocking=True):
    real_timers(self, blocking)
    with (HOME / "loops").open("a") as log:
        log.write(".")
    agenda.AUDIT_AFTER = 0 if (HOME / "gates" / "auditing").exists() else math.inf
    return 0.1 if (HOME / "gates" / "ticking").exists() else 3600


def examine(self, dag_run, session):
    with (HOME / "examined").open("a") as log:
        log.write(f"{dag_run.dag_id}/{dag_run.run_id}\n")
    if fault() == "examination":
        raise ZeroDivisionError("planted fault")
    return real_examine(self, dag_run, session=session)


def query(**options):
    return [] if fault() == "no query" else real_query(**options)


def fingerprints(session, run_ids):
    if fault() == "fingerprints":
        session.execute(text("SELECT * FROM no_such_table"))
    return real_fingerprints(session, run_ids)


EventScheduler.run, SchedulerJobRunner._schedule_dag_run = run_timers, examine
DagRun.get_running_dag_runs_to_examine, agenda.fingerprints = query, fingerprints
