"""`make bench-interfaces`: the weight strategy beside Airflow's default rule, and each command that reads Airflow."""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path

from airflow_etlsched.report.terminal import print_table
from airflow_etlsched.simulation.generate import Workload, generate
from demo.sandbox import OURS, Sandbox

from .scale import SUPPORT, count, installation, multiply
from .speed import ETLSCHED, timed


def weights() -> None:
    with tempfile.TemporaryDirectory() as home, Sandbox(Path(home)) as airflow:
        rows = json.loads(airflow.run(sys.executable, str(SUPPORT / "weighing.py")).stdout.splitlines()[-1])
    print_table(["first run / later runs", "downstream (s)", "with the rows", "UpwardRank (s)", "with the rows"], rows)


def _row(*arguments: str, env: dict[str, str] | None = None, program: str = ETLSCHED) -> str:
    _, seconds, megabytes = timed(program, *arguments, env=env)
    return f"{seconds:.1f} s, {megabytes:.0f} MB"


def offline() -> None:
    rows: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as folder:
        path, page = f"{folder}/scenario.json", f"{folder}/report.html"
        for runs in (20, 200, 2000):
            Path(path).write_text(json.dumps(generate(Workload(runs=runs, dags=runs // 4, widest=4), 7)))
            for name, *options in (["simulate"], ["inspect"], ["compare"], ["replay"], ["replay", "--html", page]):
                rows.setdefault(" ".join([name, *options[:1]]), []).append(_row(name, path, *options))
    print_table(["etlsched", "20 runs", "200 runs", "2,000 runs"], ([name, *own] for name, own in rows.items()))


def live() -> None:
    commands = (
        ["queue"],
        ["why", "busy9"],
        ["eta"],
        ["boost", "busy9"],
        ["estimates"],
        ["inspect", "busy9"],
        ["doctor"],
    )
    rows: dict[str, list[str]] = {}
    with installation() as airflow:
        for number in range(10):
            airflow.trigger(f"busy{number}", "r")
        for runs, apart in ((100, "1 second"), (1000, "1 minute")):
            airflow.stop("scheduler")
            airflow.sql("UPDATE task_instance SET state = NULL WHERE state IN ('queued', 'running')")
            multiply(airflow, 9, apart)
            airflow.start_scheduler(OURS)
            airflow.wait_for("the queue", lambda n=runs: count(airflow, "task_instance", "scheduled") > 9 * n, 600)
            airflow.sql("ANALYZE")
            env = airflow.env | {"AIRFLOW__CORE__EXECUTOR": OURS}
            rows.setdefault("(airflow pools list)", []).append(_row("pools", "list", env=env, program="airflow"))
            for command in commands:
                rows.setdefault(command[0], []).append(_row(*command, env=env))
    print_table(["etlsched", "100 active runs", "1,000 active runs"], ([name, *own] for name, own in rows.items()))


PARTS = {"weights": weights, "offline": offline, "live": live}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
