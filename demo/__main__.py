"""`make demo`: two workloads on a real Airflow, under the stock executor and then under ours."""

from __future__ import annotations

import os
import signal
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from airflow_etlsched.core.options import MaxDelay
from airflow_etlsched.report.terminal import print_table, progress
from airflow_etlsched.report.wording import change, duration

from .free_slots import add_dags, run_with_free_slots
from .passes import Pass, install, run_pass
from .sandbox import OURS, STOCK, Sandbox


def timed_pass(airflow: Sandbox, executor: str, label: str) -> Pass:
    print(f"\nexecutor = {executor}{', attached' if (executor, label) == (STOCK, 'ours') else ''}", flush=True)
    with progress() as bar:
        tasks, shown = bar.add_task("tasks done", total=None), {0}

        def advance(done: int, total: int) -> None:
            bar.update(tasks, completed=done, total=total)
            if not bar.console.is_terminal and done // 10 not in shown:
                shown.add(done // 10)
                print(f"  {done} of {total} tasks done", flush=True)

        return run_pass(airflow, executor, label, advance)


def main(attach: bool) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that Airflow is stopped on the way out
    with tempfile.TemporaryDirectory(prefix="etlsched-demo-") as home, Sandbox(Path(home)) as airflow:
        print(f"Starting Airflow on SQLite at {airflow.url} ...", flush=True)
        add_dags(airflow)
        install(airflow)
        contended, free = [], []
        for executor, label in ((STOCK, "stock"), (STOCK if attach else OURS, "ours")):
            airflow.env["AIRFLOW__ETLSCHED__ATTACH"] = str(attach and label == "ours")
            contended.append(timed_pass(airflow, executor, label))
            print("  and with slots to spare ...", flush=True)
            free.append(run_with_free_slots(airflow, label))
    compare("slots contended", *contended)
    compare("slots to spare", *free)
    print(worst_off(*contended))


def worst_off(stock: Pass, ours: Pass) -> str:
    name = max(stock.turnarounds, key=lambda name: fmean(ours.turnarounds[name]) / fmean(stock.turnarounds[name]))
    before, after, promise = fmean(stock.turnarounds[name]), fmean(ours.turnarounds[name]), MaxDelay()
    return (
        f"\nWith slots contended, {name} fares worst: {duration(after)} against {duration(before)} under stock. "
        f"max_delay = {promise} allows it {duration(before + promise.allowance(before))}."
    )


def compare(title: str, stock: Pass, ours: Pass) -> None:
    rows = [(dag_id, fmean(times), fmean(ours.turnarounds[dag_id])) for dag_id, times in stock.turnarounds.items()]
    rows += [("mean run turnaround", stock.mean, ours.mean), ("makespan", stock.makespan, ours.makespan)]
    print()
    print_table(
        [title, "stock", "etlsched", ""], ([name, duration(a), duration(b), change(a, b)] for name, a, b in rows)
    )


if __name__ == "__main__":
    main(attach=os.environ.get("ETLSCHED_ATTACH") == "true")
