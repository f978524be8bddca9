"""`make bench-handoff`: from one task's end to the next one's start, and what an idle scheduler costs."""

from __future__ import annotations

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median

import psutil

from airflow_etlsched.report.terminal import print_table
from demo.sandbox import Sandbox, seconds
from demo.servers import Postgres, redis

from .scale import SUPPORT, count, multiply

WORKERS = 8
VARIANTS = {
    "stock": ("{}Executor", {}),
    "stock-0.05": ("{}Executor", {"scheduler.scheduler_idle_sleep_time": "0.05"}),
    "etlsched": ("airflow_etlsched.{}Executor", {}),
}
SLOW_ROW_SECONDS = 90  # after which the hand-offs so far are enough
IDLE_SECONDS = 30


@dataclass
class Trial:
    airflow: Sandbox
    executor: str
    settings: dict[str, str]
    schedulers: int
    started: list[str] = field(default_factory=list)

    def start(self, **settings: str) -> None:
        for number in range(self.schedulers):
            self.started.append(name := f"scheduler{number}")
            self.airflow.start_scheduler(self.executor, self.settings | settings, name)

    def park(self, dag_id: str, runs: int) -> None:
        """Runs whose first task is deferred, as a triggerer on another machine would leave them."""
        self.airflow.trigger(dag_id, "r")
        self.airflow.sql("UPDATE task_instance SET state = 'deferred' WHERE task_id = 'wait'")
        self.airflow.sql("UPDATE dag_run SET state = 'running', start_date = now()")
        multiply(self.airflow, runs - 1, "1 second")

    def settle(self) -> None:
        unseen = "SELECT 1 FROM dag_run WHERE last_scheduling_decision IS NULL"
        self.airflow.wait_for("every run to be examined", lambda: not self.airflow.sql(unseen), 900)
        time.sleep(10)

    def clean_up(self) -> None:
        for name in self.started:
            self.airflow.stop(name, gently=False)
        for table in ("dag_run", "log", "job"):
            self.airflow.sql(f"DELETE FROM {table}")


@contextmanager
def installation(kind: str, large: bool) -> Iterator[Sandbox]:
    with ExitStack() as stack:
        home, database = stack.enter_context(tempfile.TemporaryDirectory()), stack.enter_context(Postgres())
        settings = {"core.parallelism": str(WORKERS), "core.executor": f"{kind}Executor"}
        if kind == "Celery":
            settings["celery.broker_url"] = stack.enter_context(redis())
        airflow = stack.enter_context(Sandbox(Path(home), database.url, settings))
        shutil.copy(SUPPORT / "handoff_dags.py", airflow.dags)
        shutil.copy(SUPPORT / "load.py", airflow.dags)
        if large:
            shutil.copy(SUPPORT / "large_dag.py", airflow.dags)
        airflow.install({})
        if kind == "Celery":
            airflow.start("worker", ["airflow", "celery", "worker", "--skip-serve-logs", "--concurrency", str(WORKERS)])
            airflow.wait_for("the worker", lambda: " ready." in airflow.log("worker"))
        yield airflow


def chain(trial: Trial, dag_id: str = "short_steps", parked: tuple[str, int] | None = None, **settings: str) -> str:
    airflow = trial.airflow
    if parked:
        trial.park(*parked)
    trial.start(**settings)
    if parked:
        trial.settle()
    airflow.trigger(dag_id, "r")
    give_up = time.monotonic() + SLOW_ROW_SECONDS

    def ended() -> list[tuple[float, float]]:
        rows = airflow.sql(
            "SELECT start_date, end_date FROM task_instance WHERE dag_id = :d ORDER BY task_id", d=dag_id
        )
        done = [(seconds(start), seconds(end)) for start, end in rows if end]
        return done if len(done) == len(rows) or (len(done) > 3 and time.monotonic() > give_up) else []

    tasks = airflow.wait_for("the chain", ended, 1800)
    return _summary([start - end for (_, end), (start, _) in pairwise(tasks)])


def _summary(gaps: list[float]) -> str:
    print("  ", *(f"{gap:.2f}" for gap in gaps), file=sys.stderr)
    return f"{fmean(gaps):.3f} ({median(gaps):.3f})"


def sensor(trial: Trial) -> str:
    """Four sensors, whose targets end at evenly spread points of the minute between pokes."""
    airflow = trial.airflow
    trial.start()
    dates = [f"2026-01-0{day}T00:00:00Z" for day in range(1, 5)]
    for date in dates:
        airflow.trigger("watcher", date, logical_date=date)
    airflow.wait_for("the first pokes", lambda: count(airflow, "task_instance", "up_for_reschedule") == len(dates))
    for number, date in enumerate(dates):
        time.sleep(15 if number else 5)
        airflow.trigger("source", date, logical_date=date)
    airflow.wait_for("the sensors", lambda: count(airflow, "dag_run", "success") == 2 * len(dates), 300)
    gaps = airflow.sql(
        "SELECT after.start_date - load.end_date FROM task_instance after JOIN task_instance load USING (run_id) "
        "WHERE after.task_id = 'after' AND load.task_id = 'load'"
    )
    return _summary([gap.total_seconds() for (gap,) in gaps])


def triggered(trial: Trial) -> str:
    airflow = trial.airflow
    trial.start()
    for number in range(8):
        time.sleep(2 + number * 0.618 % 1)
        airflow.trigger("source", f"r{number}")
        airflow.wait_for("the run", lambda number=number: count(airflow, "dag_run", "success") > number)
    gaps = airflow.sql("SELECT t.start_date - r.queued_at FROM task_instance t JOIN dag_run r USING (run_id)")
    return _summary([gap.total_seconds() for (gap,) in gaps])


def idle(trial: Trial, parked: tuple[str, int] | None = None, busy: bool = False) -> str:
    """The processor time of the scheduler's own process, and of the database's processes that serve it."""
    airflow = trial.airflow
    if parked:
        trial.park(*parked)
    trial.start()
    if busy:
        airflow.trigger("busy", "r")
    trial.settle()
    time.sleep(20)
    schedulers = [psutil.Process(airflow.pid(name)) for name in trial.started]
    ports = [link.laddr.port for process in schedulers for link in process.net_connections()]
    backends = airflow.sql("SELECT pid FROM pg_stat_activity WHERE client_port = ANY(:ports)", ports=ports)
    groups = [process.pid for process in schedulers], [pid for (pid,) in backends]
    before = [sum(map(_processor_seconds, pids)) for pids in groups]
    time.sleep(IDLE_SECONDS)
    used = [sum(map(_processor_seconds, pids)) - then for pids, then in zip(groups, before, strict=True)]
    if busy:
        airflow.api("PATCH", "/api/v2/dags/busy/dagRuns/r", {"state": "failed"})
    return " / ".join(f"{1000 * value / IDLE_SECONDS:.1f}" for value in used)


def _processor_seconds(pid: int) -> float:
    """Finer than psutil's figure, which counts hundredths."""
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def trivial(trial: Trial, dag_id: str, runs: int) -> str:
    airflow = trial.airflow
    airflow.sql("UPDATE dag SET is_paused = true WHERE dag_id = :d", d=dag_id)
    airflow.trigger(dag_id, "r")
    multiply(airflow, runs - 1, "1 second")
    trial.start(**{"core.parallelism": "32"})
    airflow.sql("UPDATE dag SET is_paused = false")
    airflow.wait_for("500 tasks", lambda: count(airflow, "dag_run", "success") == runs, 1800)
    ((first, last),) = airflow.sql("SELECT min(start_date), max(end_date) FROM dag_run")
    return f"{seconds(last) - seconds(first):.1f}"


ROWS: dict[str, tuple[str, Callable[[Trial], str]]] = {
    "alone": ("A chain, alone (s)", chain),
    "long": ("The same, of 12-second tasks (s)", partial(chain, dag_id="long_steps")),
    "full": ("With parallelism full (s)", partial(chain, **{"core.parallelism": "1"})),
    "200": ("With 200 runs deferred (s)", partial(chain, parked=("parked", 200))),
    "1000": ("With 1,000 runs deferred (s)", partial(chain, parked=("parked", 1000))),
    "large": ("With ten idle runs of 2,000 tasks (s)", partial(chain, parked=("large", 10))),
    "sensor": ("Through a sensor rescheduled every minute (s)", sensor),
    "triggered": ("From a trigger to the first task (s)", triggered),
    "idle": ("Idle: scheduler / database (ms a second)", idle),
    "idle-busy": ("The same, while one task runs", partial(idle, busy=True)),
    "idle-200": ("The same, with 200 runs deferred", partial(idle, parked=("parked", 200))),
    "chains": ("500 trivial tasks in 25 chains (s)", partial(trivial, dag_id="chain", runs=25)),
    "fans": ("500 trivial tasks in 50 fans (s)", partial(trivial, dag_id="trivial", runs=50)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--executors", nargs="+", choices=("Local", "Celery"), default=["Local", "Celery"])
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--schedulers", type=int, default=1)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the servers are stopped on the way out
    table = []
    for kind in options.executors:
        with installation(kind, "large" in options.rows) as airflow:
            for title, measure in map(ROWS.get, options.rows):
                figures = []
                for executor, settings in map(VARIANTS.get, options.variants):
                    trial = Trial(airflow, executor.format(kind), settings, options.schedulers)
                    figures.append(measure(trial))
                    trial.clean_up()
                table.append([kind, title, *figures, f"{os.getloadavg()[0]:.1f}"])
                print(*table[-1], sep=" | ", flush=True)
    print_table(["executor", "", *options.variants, "load"], table)


if __name__ == "__main__":
    main()
