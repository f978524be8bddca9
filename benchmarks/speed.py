"""Whole-process speed of `etlsched simulate`, and the time of one decision."""

from __future__ import annotations

import json
import math
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from airflow_etlsched.core.decide import decide
from airflow_etlsched.core.model.run import Job, Run
from airflow_etlsched.core.policies import POLICIES
from airflow_etlsched.core.state import State
from airflow_etlsched.report.terminal import print_table
from airflow_etlsched.simulation.files import spec_from
from airflow_etlsched.simulation.generate import Workload, generate
from airflow_etlsched.simulation.scenario import build_scenario

ETLSCHED = str(Path(sys.executable).with_name("etlsched"))
# A child's peak memory starts at its parent's, so a small process stands between.
MEASURE = """import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.run(sys.argv[1:]).returncode
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
sys.exit(status)"""


def timed(*command: str, env: dict[str, str] | None = None) -> tuple[str, float, float]:
    """Output, seconds and peak megabytes."""
    done = subprocess.run(
        [sys.executable, "-c", MEASURE, *command], env=env, check=True, stdout=subprocess.PIPE, text=True
    )
    output, _, last = done.stdout.rstrip().rpartition("\n")
    seconds, megabytes = map(float, last.split())
    return output, seconds, megabytes


def simulate_row(name: str, path: Path, folder: Path, repeats: int) -> list[str]:
    command = (ETLSCHED, "simulate", str(path), "--json", "--schedule", str(folder / "schedule.out"))
    output, seconds, megabytes = sorted((timed(*command) for _ in range(repeats)), key=lambda run: run[1])[repeats // 2]
    tasks = json.loads(output)["tasks"]
    return [name, f"{tasks:,}", f"{seconds:.2f}", f"{tasks / seconds:,.0f}", f"{megabytes:.0f}"]


def decision_times(pools: dict[str, int], **options: Any) -> tuple[float, float]:
    """Milliseconds for the first decision on 10,000 waiting tasks in 1,000 runs, and the median after each finish."""
    dags = [
        {
            "dag_id": f"d{d}",
            "tasks": [
                {"task_id": f"t{t}", "cost": dict.fromkeys(pools, 30 + (d * 37 + t * 101) % 600)}
                | {key: value(d, t) for key, value in options.items()}
                for t in range(11)
            ],
        }
        for d in range(100)
    ]
    runs = [{"dag_id": f"d{n % 100}", "run_id": f"r{n}", "arrival": n / 100} for n in range(1000)]
    sizes = [{"name": name, "slots": slots} for name, slots in pools.items()]
    state = State(pools)
    state.now = 10.0
    for arrival in build_scenario(spec_from({"pools": sizes, "dags": dags, "runs": runs})).arrivals.values():
        run = Run(arrival.dag, arrival.key[1], arrival.time)
        run.jobs = [Job(run, task) for task in arrival.dag.tasks]
        run.deadlines = {arrival.dag.by_id[name]: moment for name, moment in arrival.deadlines().items()}
        state.arrive(run)
        for job in run.jobs:
            state.release(job)
    running: list[Job] = []
    times = []
    for _ in range(500):
        started = time.perf_counter()
        plan = decide(state, POLICIES["default"])
        times.append((time.perf_counter() - started) * 1000)
        for job, (pool, seconds) in plan.starts.items():
            state.start(job, pool, seconds)
            running.append(job)
        running.sort(key=lambda job: -job.since - job.estimate)
        state.now = running[-1].since + running[-1].estimate
        state.finish(running.pop())
    return times[0], median(times[1:])


def report(files: list[Path], folder: Path) -> None:
    rows = [simulate_row(path.stem, path, folder, 5) for path in files]
    for name, workload in (("steady", Workload(dags=200)), ("all at once", Workload(dags=200, load=math.inf))):
        for runs in (2100, 21000):
            path = folder / "large.json"
            path.write_text(json.dumps(generate(replace(workload, runs=runs), 100)))
            rows.append(simulate_row(f"generated: {name}", path, folder, 1))
    print()
    print_table(["etlsched simulate", "tasks", "seconds", "tasks a second", "peak MB"], rows)

    cases = {
        "one pool": decision_times({"p": 128}),
        "wide tasks, three pools": decision_times({"a": 64, "b": 32, "c": 32}, pool_slots=lambda d, t: 1 + (d + t) % 8),
        "every run has a deadline": decision_times({"p": 128}, deadline=lambda d, t: 3600 + 300 * d),
    }
    print()
    rows = [[name, f"{first:.1f}", f"{usual:.2f}"] for name, (first, usual) in cases.items()]
    print_table(["decide, 10,000 waiting in 1,000 runs", "first (ms)", "median (ms)"], rows)
    print(f"\netlsched --help: {median(timed(ETLSCHED, '--help')[1] for _ in range(5)):.2f} s")
