"""`make bench-forecast`: forecasts made as the demo's runs start, against how they end on a real Airflow."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from demo.passes import SETTINGS, install, run_pass
from demo.sandbox import OURS, Sandbox, seconds

# Started beforehand, because importing Airflow takes as long as a short run.
WATCH = """import time, msgspec
from airflow_etlsched.cli.connect import airflow_session
from airflow_etlsched.plugin.explain.observer import Observer
from airflow_etlsched.plugin.store import heartbeat
from airflow_etlsched.plugin.sync import queries
while True:
    with airflow_session() as session:
        if queries.run_fingerprints(session) and heartbeat.policy_in_force(session):
            runs = Observer(session).snapshot(session).runs
            break
    time.sleep(0.2)
print(msgspec.json.encode(runs).decode())"""


def main() -> None:
    with tempfile.TemporaryDirectory() as home, Sandbox(Path(home), settings=SETTINGS) as airflow:
        install(airflow)
        for label in ("hints only", "after one pass"):
            airflow.stop("scheduler")
            with subprocess.Popen([sys.executable, "-c", WATCH], env=airflow.env, stdout=subprocess.PIPE) as watch:
                try:
                    run_pass(airflow, OURS, label.split()[0])
                    runs = json.loads(watch.communicate(timeout=10)[0].splitlines()[-1])
                finally:
                    watch.kill()
            rows = airflow.sql("SELECT dag_id, run_id, start_date, end_date FROM dag_run")
            real = {(dag_id, run_id): (seconds(start), seconds(end)) for dag_id, run_id, start, end in rows}
            errors, inside = [], 0
            for run in runs:
                start, end = real[run["dag_id"], run["run_id"]]
                errors.append(abs(run["finish"] - end) / (end - start))
                print(f"  {run['dag_id']:16} forecast {run['finish'] - start:5.1f} s, real {end - start:5.1f} s")
                inside += run["low"] <= end <= run["high"]
            print(f"{label}: median error {median(errors):.0%} of turnaround; {inside} of {len(runs)} within range")


if __name__ == "__main__":
    main()
