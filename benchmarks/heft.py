"""`make bench-peers`: our simulator beside SAGA's HEFT, on one burst of runs. Only the scheduling is timed."""

from __future__ import annotations

import math
import time
from importlib.metadata import version
from itertools import combinations

from saga import Network, TaskGraph
from saga.schedulers import HeftScheduler

from airflow_etlsched.core.policies import POLICIES
from airflow_etlsched.report.terminal import print_table
from airflow_etlsched.simulation.files import spec_from
from airflow_etlsched.simulation.generate import Workload, generate
from airflow_etlsched.simulation.scenario import build_scenario
from airflow_etlsched.simulation.simulate import simulate

SLOTS = 32


def speeds(runs: int) -> list[str]:
    scenario = build_scenario(spec_from(generate(Workload(runs=runs, slots=SLOTS, load=math.inf), 100)))
    steps = [(key[1], task) for key, arrival in scenario.arrivals.items() for task in arrival.dag.tasks]
    graph = TaskGraph.create(
        [(run + task.task_id, task.shortest) for run, task in steps],
        [(run + parent.task_id, run + task.task_id, 0.0) for run, task in steps for parent in task.parents],
    )
    nodes = [f"slot{number}" for number in range(SLOTS)]
    network = Network.create([(node, 1.0) for node in nodes], [(*pair, 1.0) for pair in combinations(nodes, 2)])
    row = [f"{len(steps):,}"]
    for work in (lambda: simulate(scenario, POLICIES["default"]), lambda: HeftScheduler().schedule(network, graph)):
        started = time.process_time()
        work()
        row.append(f"{len(steps) / (time.process_time() - started):,.0f}")
    return row


if __name__ == "__main__":
    print_table(["tasks", "etlsched, a second", f"SAGA {version('anrg-saga')}, a second"], map(speeds, (10, 100)))
