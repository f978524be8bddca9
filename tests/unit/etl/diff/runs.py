"""Runs of a made-up task. As a program, it is one that is killed after so many file operations."""

import os
import signal
import sys
from datetime import UTC, datetime, timedelta
from itertools import count

from airflow_etlsched.etl.diff.capture import Capture
from airflow_etlsched.etl.diff.options import Options
from airflow_etlsched.etl.diff.state import CaptureRun, StateStore


def run_on(day):
    return CaptureRun("shop.capture", f"day {day}", -1, datetime(2027, 1, 1, tzinfo=UTC) + timedelta(day - 1))


def capture(source, state, day, engine="duckdb", progress=None, key=("id",), ignore=(), format="parquet", **more):
    options = Options(key, ignore, more.pop("max_shrink", None), format, engine=engine, progress=progress)
    return Capture(source, StateStore(state, engine), options, **more).run(run_on(day))


def die_after(operations):
    done = count()

    def die(event, arguments):
        writes = event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir") or (
            event == "open" and arguments[1] == "w"
        )
        if writes and next(done) == operations:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(die)


if __name__ == "__main__":
    source, state, allowed = sys.argv[1:]
    die_after(int(allowed))
    capture(source, state, 2, keep_changes=timedelta(0))
