"""`make demo`: one workload on a real Airflow, under the stock executor and then under ours."""

from __future__ import annotations

import signal
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from airflow_etlsched.core.options import MaxDelay
from airflow_etlsched.report.terminal import print_table, progress
from airflow_etlsched.report.wording import change, duration

from .passes import Pass, install, run_pass
from .sandbox import OURS, STOCK, Sandbox


def timed_pass(airflow: Sandbox, executor: str, label: str) -> Pass:
    print(f"\nexecutor = {executor}", flush=True)
    with progress() as bar:
        tasks, shown = bar.add_task("tasks done", total=None), {0}

        def advance(done: int, total: int) -> None:
            bar.update(tasks, completed=done, total=total)
            if not bar.console.is_terminal and done // 10 not in shown:
                shown.add(done // 10)
                print(f"  {done} of {total} tasks done", flush=True)

        return run_pass(airflow, executor, label, advance)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that Airflow is stopped on the way out
    with tempfile.TemporaryDirectory(prefix="etlsched-demo-") as home, Sandbox(Path(home)) as airflow:
        print(f"Starting Airflow on SQLite at {airflow.url} ...", flush=True)
        install(airflow)
        stock, ours = timed_pass(airflow, STOCK, "stock"), timed_pass(airflow, OURS, "ours")
    by_dag = [(dag_id, fmean(times), fmean(ours.turnarounds[dag_id])) for dag_id, times in stock.turnarounds.items()]
    rows = [*by_dag, ("mean run turnaround", stock.mean, ours.mean), ("makespan", stock.makespan, ours.makespan)]
    print()
    print_table(["", "stock", "etlsched", ""], ([name, duration(a), duration(b), change(a, b)] for name, a, b in rows))
    name, before, after = max(by_dag, key=lambda row: row[2] / row[1])
    allowed = before + MaxDelay().allowance(before)
    print(
        f"{name} fares worst: {duration(after)} against {duration(before)}. "
        f"max_delay = {MaxDelay()} allows it {duration(allowed)}."
    )


if __name__ == "__main__":
    main()
