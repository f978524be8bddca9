"""What tight `dagrun_timeout`s cost, and whether any run times out that would not under stock Airflow."""

from __future__ import annotations

from collections.abc import Sequence

from airflow_etlsched.core.policies import POLICIES
from airflow_etlsched.report.terminal import print_table
from airflow_etlsched.simulation.files import spec_from
from airflow_etlsched.simulation.generate import Workload, generate
from airflow_etlsched.simulation.metrics import turnarounds
from airflow_etlsched.simulation.replay import STOCK, play
from airflow_etlsched.simulation.scenario import build_scenario

MARGINS = (2.0, 1.5, 1.1)  # each DAG's timeout, over its slowest run under stock Airflow


def report(workloads: Sequence[Workload], seed: int) -> None:
    rows = []
    for margin in MARGINS:
        gains, failed, runs = [], 0, 0
        for workload in workloads:
            document = generate(workload, seed)
            stock = play(build_scenario(spec_from(document)), STOCK)
            limits: dict[str, float] = {}
            for (dag_id, _), time in turnarounds(stock.scenario, stock.outcome).items():
                limits[dag_id] = max(limits.get(dag_id, 0.0), margin * time)
            for dag in document["dags"]:
                dag["dagrun_timeout"] = limits.get(dag["dag_id"])
            ours = play(build_scenario(spec_from(document)), POLICIES["default"])
            times = turnarounds(ours.scenario, ours.outcome)
            failed, runs = failed + sum(time > limits[key[0]] for key, time in times.items()), runs + len(times)
            gains.append(stock.metrics.mean_turnaround / ours.metrics.mean_turnaround)
        rows.append([f"{margin}x", f"{min(gains):.2f}x to {max(gains):.2f}x", f"{failed} of {runs}"])
    print_table(["timeout", "sooner than stock", "timed out"], rows)
