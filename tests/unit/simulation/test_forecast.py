from random import Random

import pytest

from airflow_etlsched.core.model.run import Job, Run
from airflow_etlsched.core.policies import POLICIES
from airflow_etlsched.simulation.forecast import Present, forecast
from airflow_etlsched.simulation.generate import Workload, generate
from tests.builders import Played, chain, dag, document, run, scenario, single, stream, task

DEFAULT = POLICIES["default"]


def forecast_at(doc, time, samples=0, spread=0.0, **options):
    """Play the scenario, and forecast from the first decision at or after `time`."""
    made = []

    def look(plan):
        state = plan.state
        if state.now >= time and not made:
            for each in state.runs.values():
                for spec in each.dag.tasks:
                    spec.spread = spread
            made.append(forecast(Present(state, list(state.runs.values()), **options), DEFAULT, samples))

    return Played(doc, observe=look), made[0]


def busy_until_minute_40(**options):
    tasks = chain(600, 1200, 1800)
    tasks[2] |= {"pool": "busy", **options}
    return document({"default_pool": 1, "busy": 1}, [single("holder", 2400, pool="busy"), dag("d", *tasks)])


@pytest.mark.parametrize("time", [0, 600, 1800])
def test_contention_counts(time):
    assert forecast_at(busy_until_minute_40(), time)[1].runs["d", "r"].finish == 70 * 60


@pytest.mark.parametrize(("deadline", "chance"), [("65m", 1), ("75m", 0)])
def test_deadline_risk(deadline, chance):
    outlook = forecast_at(busy_until_minute_40(deadline=deadline), 0, samples=9)[1].runs["d", "r"]
    assert (outlook.deadline_task, outlook.chance_late) == ("t2", chance)


def test_runs_that_are_due_later_count():
    short = scenario(document(1, [single("short", 50)])).templates["short"].dag
    due = Run(short, "later", 10)
    due.jobs = [Job(due, short.tasks[0])]
    doc = document(1, [dag("d", *chain(100, 1000))])
    assert forecast_at(doc, 0, future=[due])[1].runs["d", "r"].finish == 1150


def test_mapped_tasks_under_way_and_waits_on_other_runs():
    after = single("after", 7, waits_for=[{"dag_id": "d", "task_id": "m"}])
    doc = document(
        2,
        [dag("d", task("m", 100)), after, single("tick", 0)],
        [run("d", instances={"m": [1] * 5}), run("after"), *stream("tick", 0, 1, 150)],
    )
    played, made = forecast_at(doc, 150)
    assert made.runs["after", "r"].finish == played.end("after") == 307


def test_the_80_percent_range_holds_about_that_often():
    inside = []
    for seed in range(40):
        doc = generate(Workload(runs=8, largest_dag=12, slots=4, load=3, error=0.3), seed)
        last = doc["runs"][-1]["arrival"]
        played, made = forecast_at(doc, last + Random(seed).uniform(0, 60), samples=19, spread=0.3)
        inside += [each.low <= played.outcome.ends[key] <= each.high for key, each in made.runs.items()]
    assert 0.72 <= sum(inside) / len(inside) <= 0.9
