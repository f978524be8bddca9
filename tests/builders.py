"""Short ways to write scenarios, and an independent check of any schedule."""

from collections import defaultdict
from dataclasses import replace

from airflow_etlsched.core.policies import POLICIES
from airflow_etlsched.simulation.files import spec_from
from airflow_etlsched.simulation.scenario import build_scenario
from airflow_etlsched.simulation.simulate import simulate

EPSILON = 1e-6


def task(task_id, cost, *upstream, **options):
    return {"task_id": task_id, "cost": cost, "upstream": list(upstream), **options}


def chain(*costs, **options):
    return [task(f"t{n}", cost, *([f"t{n - 1}"] if n else []), **options) for n, cost in enumerate(costs)]


def dag(dag_id, *tasks, **options):
    return {"dag_id": dag_id, "tasks": list(tasks), **options}


def single(dag_id, cost, **options):
    return dag(dag_id, task("t", cost, **options))


def run(dag_id, arrival=0, run_id="r", **options):
    return {"dag_id": dag_id, "run_id": run_id, "arrival": arrival, **options}


def stream(dag_id, every, count, start=0, **options):
    return [run(dag_id, start + n * every, f"r{n:04}", **options) for n in range(count)]


def document(pools, dags, runs=None, **options):
    pools = pools if isinstance(pools, dict) else {"default_pool": pools}
    return {
        "pools": [{"name": name, "slots": slots} for name, slots in pools.items()],
        "dags": dags,
        "runs": [run(each["dag_id"]) for each in dags] if runs is None else runs,
        **options,
    }


def scenario(doc):
    return build_scenario(spec_from(doc))


class Played:
    def __init__(self, doc, policy="default", observe=None, **policy_options):
        self.scenario = scenario(doc)
        self.outcome = simulate(self.scenario, replace(POLICIES[policy], **policy_options), observe)
        self.rows = {(row.dag_id, row.run_id, row.task_id): row for row in self.outcome.rows}

    def __call__(self, dag_id, task_id="t", run_id="r"):
        return self.rows[dag_id, run_id, task_id]

    def end(self, dag_id, run_id="r"):
        return self.outcome.ends[dag_id, run_id]

    @property
    def mean(self):
        arrivals = self.scenario.arrivals
        return sum(end - arrivals[key].time for key, end in self.outcome.ends.items()) / len(arrivals)

    @property
    def makespan(self):
        return max(self.outcome.ends.values())


def peak(uses):
    steps = sorted(step for start, end, n in uses if end > start for step in ((start + EPSILON, n), (end, -n)))
    level = highest = 0
    for _, change in steps:
        level += change
        highest = max(highest, level)
    return highest


def assert_valid(doc, played):
    """Reads only the document and the rows, so that it shares no logic with the scheduler."""
    dags = {each["dag_id"]: each for each in doc["dags"]}
    uses, limits = defaultdict(list), {("pool", pool["name"]): pool["slots"] for pool in doc["pools"]}
    assert len(played.outcome.rows) == sum(len(dags[each["dag_id"]]["tasks"]) for each in doc["runs"])
    for each in doc["runs"]:
        dag_id, run_id = each["dag_id"], each["run_id"]
        for spec in dags[dag_id]["tasks"]:
            row = played(dag_id, spec["task_id"], run_id)
            costs = spec["cost"] if isinstance(spec["cost"], dict) else {spec.get("pool", "default_pool"): spec["cost"]}
            factor = each.get("duration_factor", {}).get(spec["task_id"], 1)
            assert abs(row.end - row.start - costs[row.pool] * factor) < EPSILON
            before = [played(dag_id, name, run_id) for name in spec["upstream"]]
            before += [played(wait["dag_id"], wait["task_id"], run_id) for wait in spec.get("waits_for", [])]
            assert row.start >= max([each["arrival"], *(other.end for other in before)]) - EPSILON
            uses["pool", row.pool].append((row.start, row.end, spec.get("pool_slots", 1)))
            for key, limit in {
                ("workers",): doc.get("parallelism"),
                ("run", dag_id, run_id): dags[dag_id].get("max_active_tasks", 16),
                ("task", dag_id, spec["task_id"]): spec.get("max_active_tis_per_dag"),
            }.items():
                if limit:
                    limits[key] = limit
                    uses[key].append((row.start, row.end, 1))
    for key, own in uses.items():
        assert peak(own) <= limits[key], key
