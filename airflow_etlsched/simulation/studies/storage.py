"""The study of requests to storages: where estimating them starts to pay."""

from __future__ import annotations

from random import Random

from .study import Figures, Study, play_all

# Seconds a record, in the range of the paper's Figure 4. A request's stages overlap, so the slowest counts.
LOOKING_UP, FETCHING, ARCHIVING = 1e-6, {"kascade": 2e-5, "tunka": 8e-6}, 1e-5
LONGEST_SET_UP = 0.5
MEAN_ESTIMATING = 0.8


def _with_requests(count: int, seed: int) -> Figures:
    random = Random(seed)
    dags = []
    for number in range(count):
        storage = random.choice(list(FETCHING))
        task = {"task_id": "request", "pool": storage, "rows": round(10 ** random.uniform(3, 6))}
        task |= {"cost": random.uniform(0, LONGEST_SET_UP)}
        task |= {"cost_per_row": max(LOOKING_UP, FETCHING[storage], ARCHIVING)}
        dags.append({"dag_id": f"request{number}", "tasks": [task]})
    document = {
        "pools": [{"name": name, "slots": 1} for name in FETCHING],
        "dags": dags,
        "runs": [{"dag_id": dag["dag_id"], "run_id": "r", "arrival": n / 1e6} for n, dag in enumerate(dags)],
        "overhead": {"estimate": MEAN_ESTIMATING},
    }
    metrics = [result.metrics for result in play_all(document, ("fifo", "lifo", "sjf"))]
    return {
        m.policy: {"turnaround (s)": m.mean_turnaround, "over fifo": m.mean_turnaround / metrics[0].mean_turnaround}
        for m in metrics
    }


STUDIES = {
    "requests": Study(
        "From how many requests on is shortest-first worth the cost of estimating?",
        "requests at once",
        (2, 5, 10, 20, 50, 200, 1000),
        20,
        _with_requests,
    )
}
