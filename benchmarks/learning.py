"""`make bench-learning`: on a real Airflow, how well replay predicts the demo, and how well it goes without hints."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

from airflow_etlsched.report.terminal import print_table
from demo.passes import SETTINGS, install, run_pass
from demo.sandbox import OURS, STOCK, Sandbox


def main() -> None:
    with tempfile.TemporaryDirectory() as home, Sandbox(Path(home), settings=SETTINGS) as airflow:
        install(airflow)
        stock = run_pass(airflow, STOCK, "stock").mean
        replay = json.loads(airflow.run("etlsched", "replay", "--json").stdout)
        airflow.stop("scheduler")
        airflow.sql("DELETE FROM dag_run")  # so that only the hints are known
        airflow.sql("DELETE FROM task_instance")
        hinted = run_pass(airflow, OURS, "hinted").mean
    with tempfile.TemporaryDirectory() as home, Sandbox(Path(home)) as airflow:
        install(airflow, hinted=False)
        first, second = (run_pass(airflow, OURS, label).mean for label in ("first", "second"))
    rows = [
        ("stock, measured", stock, stock),
        ("stock, replayed", replay["stock"]["mean_turnaround"], stock),
        ("with hints, measured", hinted, hinted),
        ("with hints, predicted by replay", replay["ours"]["mean_turnaround"], hinted),
        ("no hints, first pass", first, hinted),
        ("no hints, second pass", second, hinted),
    ]
    shown = ([name, f"{value:.1f}", f"{value / against - 1:+.0%}"] for name, value, against in rows)
    print_table(["demo workload", "mean turnaround (s)", "against measured"], shown)


if __name__ == "__main__":
    main()
