"""The studies of ETL workflows on several clusters: load, wrong estimates, input size and the worked example."""

from __future__ import annotations

from random import Random

from ..generate import Document, Workload, generate
from ..metrics import win_shares
from ..replay import Result
from .study import Figures, Study, play_all

COMPARED = ("hybd", "owm", "mcms", "mcmp", "mcmsp")
FAMILY = ("rr", "mc", "mm", "mcm", "mcms", "mcmp", "mcmsp")
RUNS = 30
GIGABYTES = {"dms": (0.70, 0.66, 0.55), "calls": (1.28, 1.03, 0.65), "gis": (1.57, 1.38, 0.86)}  # Table 2, by district
# Table 4: slots, and seconds on each cluster. Then our own edges, whose costs give the ranks of Table 5.
EXAMPLE = {
    "A1": (4, (10, 15, 5), "", 15),
    "A2": (5, (15, 5, 10), "A1", 15),
    "A3": (5, (5, 15, 25), "A1", 20),
    "A4": (6, (15, 15, 15), "A2 A3", 0),
    "B1": (7, (15, 15, 30), "", 5),
    "B2": (5, (10, 15, 5), "B1", 10),
    "B3": (7, (5, 5, 5), "B1", 10),
    "B4": (6, (20, 10, 15), "B3", 15),
    "B5": (5, (5, 15, 10), "B2", 10),
    "B6": (6, (5, 5, 5), "B4 B5", 0),
    "C1": (5, (15, 15, 15), "", 10),
    "C2": (7, (20, 5, 5), "C1", 15),
    "C3": (4, (15, 20, 10), "C2", 15),
    "C4": (7, (15, 5, 10), "C2", 5),
    "C5": (4, (25, 10, 10), "C3", 5),
    "C6": (9, (15, 20, 25), "C4", 0),
    "C7": (8, (5, 5, 5), "C5", 0),
}
EXAMPLE_CLUSTERS = {"cluster 1": 9, "cluster 2": 10, "cluster 3": 12}


def _workflows(interarrival: float, seed: int) -> Document:
    """A seed gives the same workflows at every point, so that only the point differs."""
    workload = Workload(runs=1, dags=RUNS, largest_dag=30, slots=48, pools=3, widest=8, error=0, volumes=True)
    document, random, arrival = generate(workload, seed), Random(seed), 0.0
    document["runs"] = []
    for dag in document["dags"]:
        document["runs"].append({"dag_id": dag["dag_id"], "run_id": "r", "arrival": arrival})
        arrival += random.expovariate(1 / interarrival)
    return document


def _turnarounds(results: list[Result]) -> Figures:
    wins = win_shares([result.outcome for result in results])
    return {
        m.policy: {"turnaround (s)": m.mean_turnaround, "SLR": m.slr, "win share": share, "gap fills": m.gap_fills}
        for m, share in zip((result.metrics for result in results), wins, strict=True)
    }


def _at_interarrival(seconds: float, seed: int) -> Figures:
    return _turnarounds(play_all(_workflows(seconds, seed), COMPARED))


def _at_uncertainty(percent: float, seed: int) -> Figures:
    """Equation 6: each true time is drawn evenly from 1 s to the estimate x (1 + 2 x uncertainty)."""
    document, random = _workflows(100, seed), Random(seed)
    for dag, run in zip(document["dags"], document["runs"], strict=True):
        estimates = {task["task_id"]: task["cost"][task["pool"]] for task in dag["tasks"]}
        run["duration_factor"] = {name: random.uniform(1 / e, 1 + 2 * percent / 100) for name, e in estimates.items()}
    return _turnarounds(play_all(document, COMPARED))


def _districts(gigabytes: float, seed: int) -> Document:
    """Each district's three sources are cleaned and sorted, then joined, summed and loaded. A row is a megabyte."""
    random, scale = Random(seed), 1000 * gigabytes / sum(map(sum, GIGABYTES.values()))
    slowness = {"fast": 1.0, "medium": 1.5, "slow": 2.0}

    def step(name: str, *upstream: str, keeps: tuple[float, float], blocking: bool = False) -> Document:
        rate = random.uniform(0.02, 0.2)
        task = {"task_id": name, "upstream": upstream, "pool": home, "pool_slots": random.randint(1, 3) + blocking}
        task |= {"cost": dict.fromkeys(slowness, 2), "cost_per_row": {p: rate * x for p, x in slowness.items()}}
        return task | {"selectivity": random.uniform(*keeps), "blocking": blocking}

    dags = []
    for district, home in enumerate(slowness):  # noqa: B007
        tasks = []
        for source, sizes in GIGABYTES.items():
            tasks.append(step(f"{source}_extract", keeps=(1, 1)) | {"rows": sizes[district] * scale})
            for half in "ab":
                tasks.append(step(f"{source}_clean_{half}", f"{source}_extract", keeps=(0.1, 0.5)))
            tasks.append(step(f"{source}_sort", f"{source}_clean_a", f"{source}_clean_b", keeps=(1, 1), blocking=True))
            tasks.append(step(f"{source}_convert", f"{source}_sort", keeps=(0.3, 1.2)))
        tasks.append(step("join", *(f"{source}_convert" for source in GIGABYTES), keeps=(0.5, 1), blocking=True))
        tasks += [step("sum", "join", keeps=(0.05, 0.2), blocking=True), step("load", "sum", keeps=(1, 1))]
        dags.append({"dag_id": f"district{district + 1}", "tasks": tasks})
    runs = [{"dag_id": dag["dag_id"], "run_id": "day"} for dag in dags]
    return {"pools": [{"name": name, "slots": 4} for name in slowness], "dags": dags, "runs": runs}


def _at_size(gigabytes: float, seed: int) -> Figures:
    return {
        m.policy: {"turnaround (s)": m.mean_turnaround, "mean MB held": m.mean_memory, "peak MB held": m.peak_memory}
        for m in (result.metrics for result in play_all(_districts(gigabytes, seed), FAMILY))
    }


def example() -> Document:
    tasks: dict[str, list[Document]] = {"A": [], "B": [], "C": []}
    homes = dict(zip(tasks, EXAMPLE_CLUSTERS, strict=True))
    for name, (slots, seconds, upstream, transfer) in EXAMPLE.items():
        task = {"task_id": name, "upstream": upstream.split(), "pool": homes[name[0]], "pool_slots": slots}
        cost = dict(zip(EXAMPLE_CLUSTERS, seconds, strict=True))
        tasks[name[0]].append(task | {"cost": cost, "transfer_cost": transfer})
    return {
        "pools": [{"name": name, "slots": slots} for name, slots in EXAMPLE_CLUSTERS.items()],
        "dags": [{"dag_id": name, "tasks": own} for name, own in tasks.items()],
        "runs": [{"dag_id": name, "run_id": "r"} for name in tasks],
    }


def _example_schedules() -> list[Result]:
    return play_all(example(), ("hybd", "mcmsp"))


def _example_figures(_point: str, _seed: int) -> Figures:
    metrics = (result.metrics for result in _example_schedules())
    return {m.policy: {"turnaround (s)": m.mean_turnaround, "makespan (s)": m.makespan} for m in metrics}


STUDIES = {
    "interarrival": Study(
        "How do turnaround, SLR and win share change with the load?",
        "mean interarrival time (s)",
        (10, 50, 100, 200, 500, 1000),
        10,
        _at_interarrival,
    ),
    "uncertainty": Study(
        "How much do wrong estimates cost?", "uncertainty (%)", (100, 200, 300, 400, 500), 10, _at_uncertainty
    ),
    "input-size": Study(
        "What time and memory does the MCM family need as the input grows?",
        "input (GB)",
        (2.17, 4.34, 8.68, 17.36, 34.72),
        40,
        _at_size,
    ),
    "subflows": Study(
        "Three subflows on three clusters: a reconstruction that fits the published costs and ranks",
        "example",
        ("three subflows",),
        1,
        _example_figures,
        _example_schedules,
    ),
}
