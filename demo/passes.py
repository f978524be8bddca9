"""One pass of the demo's workload under one executor."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from .sandbox import Sandbox, seconds

POOLS = {"warehouse": 6, "spare": 2}
SETTINGS = {"etlsched.interchangeable_pools": json.dumps({name: {} for name in POOLS})}


@dataclass(frozen=True)
class Pass:
    turnarounds: dict[str, list[float]]  # by DAG
    makespan: float

    @property
    def mean(self) -> float:
        return fmean(value for values in self.turnarounds.values() for value in values)


def install(airflow: Sandbox, hinted: bool = True) -> None:
    source = Path(__file__).with_name("workload.py").read_text()
    (airflow.dags / "workload.py").write_text(source.replace("HINTED = True", f"HINTED = {hinted}"))
    airflow.install(POOLS)


def run_pass(airflow: Sandbox, executor: str, label: str, advance: Callable[[int, int], None] | None = None) -> Pass:
    """The runs are created while no scheduler is up, so that all are due together."""
    airflow.stop("scheduler")
    for (dag_id,) in airflow.sql("SELECT dag_id FROM dag WHERE relative_fileloc = 'workload.py' ORDER BY dag_id"):
        for number in range(2 if dag_id.startswith("report") else 1):
            airflow.trigger(dag_id, f"{label}_{number}")
    airflow.start_scheduler(executor, SETTINGS)
    return wait_for_runs(airflow, label, advance)


def wait_for_runs(airflow: Sandbox, label: str, advance: Callable[[int, int], None] | None = None) -> Pass:
    ours = {"runs": f"{label}_%"}

    def finished() -> bool:
        states = [state for (state,) in airflow.sql("SELECT state FROM task_instance WHERE run_id LIKE :runs", **ours)]
        if "failed" in states:
            raise RuntimeError(f"a task failed:\n{airflow.log()[-4000:]}")
        if advance:
            advance(states.count("success"), len(states))
        return not airflow.sql("SELECT 1 FROM dag_run WHERE run_id LIKE :runs AND state != 'success'", **ours)

    airflow.wait_for("the runs to finish", finished, timeout=600)
    runs = airflow.sql("SELECT dag_id, start_date, end_date FROM dag_run WHERE run_id LIKE :runs", **ours)
    due = min(seconds(start) for _, start, _ in runs)
    turnarounds: dict[str, list[float]] = {}
    for dag_id, _, end in sorted(runs):
        turnarounds.setdefault(dag_id, []).append(seconds(end) - due)
    return Pass(turnarounds, max(map(max, turnarounds.values())))
