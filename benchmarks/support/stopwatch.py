"""Executors that write each scheduler loop's seconds, ours among them, statements and memory to $AIRFLOW_HOME/loops."""

import gc
import itertools
import json
import os
import sys
import time
from pathlib import Path

import psutil
from airflow.executors.local_executor import LocalExecutor as StockExecutor  # noqa: F401
from airflow.jobs import scheduler_job_runner
from sqlalchemy import Engine, event

from airflow_etlsched import LocalExecutor  # noqa: F401
from airflow_etlsched.plugin.scheduler.controller import Controller

loop_numbers = itertools.count(1)
loop = {"started": 0.0, "ours": 0.0, "statements": 0, "our_statements": 0}
real_heartbeat, real_scheduling = (
    scheduler_job_runner.perform_heartbeat,
    scheduler_job_runner.SchedulerJobRunner._do_scheduling,
)


@event.listens_for(Engine, "before_cursor_execute")
def count(*_):
    loop["statements"] += 1


def ours(method):
    def timed(*args):
        started, statements = time.perf_counter(), loop["statements"]
        method(*args)
        loop["ours"] += time.perf_counter() - started
        loop["our_statements"] += loop["statements"] - statements

    return timed


def begin(*args):
    loop.update(started=time.perf_counter(), ours=0.0, statements=0, our_statements=0)
    return real_scheduling(*args)


def end(**options):
    real_heartbeat(**options)
    measured = {
        "seconds": time.perf_counter() - loop["started"],
        "megabytes": psutil.Process().memory_info().rss / 2**20,
    }
    if next(loop_numbers) % 50 == 0:  # what is really alive, apart from garbage and fragmentation
        gc.collect()
        measured["blocks"] = sys.getallocatedblocks()
    with Path(os.environ["AIRFLOW_HOME"], "loops").open("a") as log:
        log.write(json.dumps(loop | measured) + "\n")


Controller.before_admission, Controller.after_loop = ours(Controller.before_admission), ours(Controller.after_loop)
scheduler_job_runner.SchedulerJobRunner._do_scheduling, scheduler_job_runner.perform_heartbeat = begin, end
