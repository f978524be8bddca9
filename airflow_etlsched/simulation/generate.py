"""Seeded, made-up workloads, for testing and tuning on scenarios that nobody chose."""

from __future__ import annotations

import math
from dataclasses import dataclass
from random import Random
from typing import Any

Document = dict[str, Any]

DAY = 86400
PERIODS = (300, 900, 900, 3600, 3600, 4 * 3600)


@dataclass(frozen=True)
class Workload:
    runs: int = 120
    dags: int = 16
    largest_dag: int = 200  # tasks; sizes are spread evenly on a log scale
    slots: int = 32
    pools: int = 1  # with more, every task may use any, at speeds that differ by pool and by task
    load: float = 0.85  # work arriving over capacity; infinity makes every run arrive at once
    widest: int = 1
    error: float = 0.3  # standard deviation of ln(true / estimated duration)
    waits: float = 0.0  # share of DAGs that wait for an earlier DAG; every DAG then runs once
    volumes: bool = False  # tasks have rows and selectivities, and some joins block
    deadlines: float = 0.0  # share of DAGs with one, at a few times their own work
    days: int = 0  # if set, DAGs run on timetables for that long, in place of `runs` random arrivals
    busy_hours: float = 24.0  # daily DAGs start within this many hours of midnight


def generate(workload: Workload, seed: int) -> Document:
    random = Random(seed)
    sizes = {f"pool{number}": workload.slots // workload.pools for number in range(workload.pools)}
    dags = [_dag(f"dag{number}", workload, sizes, random) for number in range(workload.dags)]
    for number, dag in enumerate(dags):
        if number and random.random() < workload.waits:
            other = random.choice(dags[:number])
            wait = {"dag_id": other["dag_id"], "task_id": random.choice(other["tasks"])["task_id"]}
            dag["tasks"][0]["waits_for"] = [wait]

    for dag in dags:
        if workload.volumes:
            _add_volumes(dag, random)
        if workload.deadlines and random.random() < workload.deadlines:
            longest = max(task["cost"][task["pool"]] for task in dag["tasks"])
            dag["tasks"][-1]["deadline"] = round(random.uniform(4, 12) * (longest + _work(dag) / workload.slots))

    if workload.days:
        runs = _timetabled_runs(dags, workload, random)
    else:
        chosen = dags if workload.waits else [random.choice(dags) for _ in range(workload.runs)]
        gap = sum(map(_work, chosen)) / len(chosen) / workload.slots / workload.load
        runs, arrival = [], 0.0
        for number, dag in enumerate(chosen):
            runs.append(_run(dag, "night" if workload.waits else f"run{number}", arrival, workload, random))
            arrival += random.expovariate(1 / gap) if gap else 0.0
    return {"pools": [{"name": name, "slots": slots} for name, slots in sizes.items()], "dags": dags, "runs": runs}


def _run(dag: Document, run_id: str, arrival: float, workload: Workload, random: Random) -> Document:
    mean_one = -(workload.error**2) / 2
    factors = {t["task_id"]: round(random.lognormvariate(mean_one, workload.error), 3) for t in dag["tasks"]}
    return {"dag_id": dag["dag_id"], "run_id": run_id, "arrival": round(arrival), "duration_factor": factors}


def _timetabled_runs(dags: list[Document], workload: Workload, random: Random) -> list[Document]:
    """The DAGs made so far run daily. Short chains that run more often are added, and take a third of the load."""
    daily_work = workload.load * workload.slots * DAY
    _scale(dags, daily_work * 2 / 3 / sum(map(_work, dags)))
    timetable = [(dag, DAY, 1800 * random.randrange(round(2 * workload.busy_hours))) for dag in dags]
    chains = len(dags) // 2
    for number in range(chains):
        period, pool = random.choice(PERIODS), random.choice(dags)["tasks"][0]["pool"]
        tasks = [
            {"task_id": f"task{n}", "upstream": [f"task{n - 1}"] if n else [], "pool": pool, "pool_slots": 1}
            | {"cost": {pool: random.lognormvariate(0, 0.8)}}
            for n in range(random.randint(1, 6))
        ]
        dags.append(chain := {"dag_id": f"chain{number}", "tasks": tasks})
        busy = min(daily_work / 3 / chains / DAY * random.lognormvariate(-0.5, 1), 0.8)  # slots, on average
        _scale([chain], busy * period / _work(chain))
        timetable.append((chain, period, 0))
    runs = [
        _run(dag, f"run{number}", arrival, workload, random) | {"run_type": "scheduled"}
        for dag, period, first in timetable
        for number, arrival in enumerate(range(first, workload.days * DAY, period))
    ]
    return sorted(runs, key=lambda run: run["arrival"])


def _scale(dags: list[Document], factor: float) -> None:
    for task in (task for dag in dags for task in dag["tasks"]):
        task["cost"] = {pool: round(seconds * factor, 1) + 0.1 for pool, seconds in task["cost"].items()}


def _work(dag: Document) -> float:
    costs = ((task["cost"][task["pool"]], task["pool_slots"]) for task in dag["tasks"])
    return float(sum(seconds * slots for seconds, slots in costs))


def _add_volumes(dag: Document, random: Random) -> None:
    for task in dag["tasks"]:
        task["selectivity"] = round(min(random.lognormvariate(-0.7, 0.8), 2.0), 3)
        task["blocking"] = len(task["upstream"]) > 1 and random.random() < 0.5
        if not task["upstream"]:
            task["rows"] = round(random.lognormvariate(math.log(1e5), 1.5))


def _dag(dag_id: str, workload: Workload, sizes: dict[str, int], random: Random) -> Document:
    """Stages of similar tasks, each fed by a few tasks of the stage before."""
    size = round(math.exp(random.uniform(math.log(min(4, workload.largest_dag)), math.log(workload.largest_dag))))
    typical, home = random.lognormvariate(math.log(90), 0.7), random.choice(list(sizes))
    tasks: list[Document] = []
    previous: list[str] = []
    while len(tasks) < size:
        width = min(size - len(tasks), random.choice([1, random.randint(1, max(size // 3, 1))]))
        seconds = typical * random.lognormvariate(0, 0.8)
        slots = min(2 ** int(random.random() ** 2 * (math.log2(workload.widest) + 1)), sizes[home])
        slowness = {pool: (1 + number / 2) * random.lognormvariate(0, 0.3) for number, pool in enumerate(sizes)}
        stage = [f"task{len(tasks) + number}" for number in range(width)]
        for task_id in stage:
            scale = seconds * random.lognormvariate(0, 0.4)
            fan_in = len(previous) if width == 1 else min(len(previous), random.randint(1, 2))
            task = {"task_id": task_id, "upstream": random.sample(previous, fan_in), "pool": home, "pool_slots": slots}
            tasks.append(task | {"cost": {pool: round(scale * factor, 1) + 1 for pool, factor in slowness.items()}})
        previous = stage
    return {"dag_id": dag_id, "tasks": tasks}
