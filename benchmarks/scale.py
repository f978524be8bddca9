"""`make scale`: our share of the scheduler loop, and a history of a million tasks, on PostgreSQL."""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import fmean, median, quantiles
from urllib.error import HTTPError

from airflow_etlsched.report.terminal import print_table
from demo.sandbox import OURS, Sandbox
from demo.servers import Postgres

from .speed import ETLSCHED, timed

SUPPORT = Path(__file__).with_name("support")
EXECUTORS = {"stock": "stopwatch.StockExecutor", "etlsched": "stopwatch.LocalExecutor"}


@contextmanager
def installation(settings: dict[str, str] | None = None) -> Iterator[Sandbox]:
    with (
        tempfile.TemporaryDirectory() as home,
        Postgres() as database,
        Sandbox(Path(home), database.url, settings) as airflow,
    ):
        airflow.env["PYTHONPATH"] = str(SUPPORT)
        shutil.copy(SUPPORT / "load.py", airflow.dags)
        airflow.install({"busy": 4})
        yield airflow


def multiply(airflow: Sandbox, copies: int, apart: str) -> None:
    """Copy every run with its tasks and audit log, each copy `apart` further in the past."""
    for table in ("dag_run", "task_instance", "log"):
        columns = {}
        query = "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = :table"
        for name, kind in airflow.sql(query, table=table):
            if kind == "uuid" and name == "id":
                columns[name] = "gen_random_uuid()"
            elif name != "id":
                shifted = f"{name} - n * interval '{apart}'" if kind.startswith("timestamp") else f'"{name}"'
                columns[name] = f"run_id || '-' || n || 'x{apart.replace(' ', '')}'" if name == "run_id" else shifted
        source = f"{table}, generate_series(1, {copies}) AS n WHERE run_id IS NOT NULL ORDER BY n DESC"
        names = ", ".join(f'"{name}"' for name in columns)
        airflow.sql(f"INSERT INTO {table} ({names}) SELECT {', '.join(columns.values())} FROM {source}")
    airflow.sql("ANALYZE")


def logged_loops(airflow: Sandbox) -> list[dict[str, float]]:
    return [json.loads(line) for line in (airflow.home / "loops").read_text().splitlines()[:-1]]


def loops(airflow: Sandbox, duration: float) -> list[dict[str, float]]:
    (airflow.home / "loops").write_text("")
    time.sleep(duration)
    return logged_loops(airflow)


def count(airflow: Sandbox, table: str, state: str) -> int:
    return int(airflow.sql(f"SELECT count(*) FROM {table} WHERE state = :state", state=state)[0][0])


@contextmanager
def busy_installation() -> Iterator[Sandbox]:
    with installation() as airflow:
        for number in range(10):
            airflow.trigger(f"busy{number}", "r")
        multiply(airflow, 101, "1 second")
        airflow.start_scheduler(EXECUTORS["stock"])
        airflow.wait_for("the queue to fill", lambda: count(airflow, "task_instance", "scheduled") > 11_000, 600)
        airflow.sql("ANALYZE")
        yield airflow


def memory() -> None:
    rows = []
    with busy_installation() as airflow:
        airflow.start_scheduler(EXECUTORS["etlsched"])
        for minute in range(1, 9):
            found = loops(airflow, 60)
            blocks = [f"{loop['blocks']:,}" for loop in found if "blocks" in loop]
            rows.append([minute, f"{found[-1]['megabytes']:.0f}", " ".join(blocks[-1:])])
    print_table(["minute", "scheduler (MB)", "live blocks"], rows)


def compare_loops(airflow: Sandbox) -> None:
    """Leaves our scheduler running."""
    rows = []
    for name, executor in EXECUTORS.items():
        (airflow.home / "loops").write_text("")
        airflow.start_scheduler(executor)
        time.sleep(10)
        first = logged_loops(airflow)
        found = loops(airflow, 60)
        ours = [loop["ours"] * 1000 for loop in found]
        worst = max(loop["ours"] for loop in first + found) * 1000
        rows.append(
            [
                name,
                f"{count(airflow, 'dag_run', 'running'):,} / {count(airflow, 'task_instance', 'scheduled'):,}",
                f"{fmean(loop['seconds'] for loop in found) * 1000:.0f}",
                f"{fmean(ours):.0f} / {quantiles(ours, n=20)[-1]:.0f} / {worst:.0f}",
                f"{fmean(loop['our_cpu'] for loop in found) * 1000:.0f}",
                f"{median(loop['statements'] for loop in found):.0f} / {max(loop['our_statements'] for loop in found)}",
                f"{found[0]['megabytes']:.0f} to {found[-1]['megabytes']:.0f}",
                airflow.log().count("stock ordering"),
            ]
        )
    header = ["executor", "runs / waiting", "mean loop (ms)", "ours: mean / p95 / worst (ms)", "our CPU (ms)"]
    print_table([*header, "statements / ours at most", "MB", "fallbacks"], rows)


def busy_loop() -> None:
    with busy_installation() as airflow:
        compare_loops(airflow)
        open_pages(airflow)


def sensors_on_a_huge_task() -> None:
    with installation({"core.max_map_length": "10000", "core.executor": OURS}) as airflow:
        airflow.trigger("waits", "r", logical_date="2026-02-01T00:00:00Z")
        multiply(airflow, 149, "1 second")
        airflow.trigger("huge", "r", logical_date="2026-01-01T00:00:00Z")
        airflow.start_scheduler(EXECUTORS["stock"])
        airflow.wait_for("the queue to fill", lambda: count(airflow, "task_instance", "scheduled") > 10_000, 600)
        airflow.sql("ANALYZE")
        compare_loops(airflow)


def open_pages(airflow: Sandbox) -> None:
    """Three pages, each refreshing every three seconds."""
    (airflow.home / "loops").write_text("")
    airflow.token("admin")
    started, answers, first = time.monotonic(), [], None
    while time.monotonic() < started + 60:
        asked = time.monotonic()
        with suppress(HTTPError):  # until the first snapshot is ready
            airflow.api("GET", "/etlsched/api/overview")
            first = first or time.monotonic() - started
        answers.append(time.monotonic() - asked)
        time.sleep(1)
    found = logged_loops(airflow)
    print(
        f"page: first snapshot after {first:.1f} s; answers in {median(answers):.2f} s, at worst {max(answers):.2f} s"
    )
    mean_loop = fmean(loop["seconds"] for loop in found) * 1000
    print(f"scheduler meanwhile: mean loop {mean_loop:.0f} ms, ending at {found[-1]['megabytes']:.0f} MB")


def long_history() -> None:
    with installation() as airflow:
        airflow.start_scheduler(EXECUTORS["stock"])
        for number in range(5):
            airflow.trigger("trivial", f"r{number}")
        airflow.wait_for("the first runs", lambda: count(airflow, "dag_run", "success") == 5)
        airflow.stop("scheduler")
        multiply(airflow, 19_999, "1 minute")
        tasks = count(airflow, "task_instance", "success")
        out = airflow.home / "history.json"
        _, took, megabytes = timed(ETLSCHED, "export", "--since", "30d", "--out", str(out), env=airflow.env)
        print(f"export of {tasks:,} tasks: {took:.0f} s, {megabytes:.0f} MB, into {out.stat().st_size / 2**20:.0f} MB")
        (airflow.home / "loops").write_text("")
        airflow.start_scheduler(EXECUTORS["etlsched"])
        time.sleep(20)
        ours = [loop["ours"] for loop in logged_loops(airflow)]
        ((stored,),) = airflow.sql("SELECT count(*) FROM etlsched_store WHERE kind = 'estimates'")
        print(f"learning from it: {stored} DAG stored, and at most {max(ours) * 1000:.0f} ms added to a loop")


PARTS = {"loop": busy_loop, "sensors": sensors_on_a_huge_task, "memory": memory, "history": long_history}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
