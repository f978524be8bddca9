import csv
import json
from collections import Counter
from statistics import fmean

import pytest

from airflow_etlsched.cli.experiment import STUDIES
from airflow_etlsched.cli.main import main
from airflow_etlsched.core.errors import InputError
from airflow_etlsched.core.objectives import Adaptation, read_weights
from airflow_etlsched.core.published.selection import Selector
from airflow_etlsched.simulation.generate import Workload, generate
from airflow_etlsched.simulation.studies.study import confidence
from tests.builders import Played, assert_valid, dag, document, run, single, task


class TestSelector:
    def test_it_gives_the_totals_of_the_slides(self):
        """Slide 16, whose 1.65 for Chain does not follow from its own weights."""
        selector = Selector(["mtiq", "fifo", "chain"], {"rate": 0.6, "memory": -0.25, "delay": -0.15})
        standings = {"mtiq": (0.10, 0.12, 0.46), "fifo": (0.20, -0.31, -0.16), "chain": (0.17, -0.50, -0.21)}
        selector.standings = {name: dict(zip(selector.objectives, z, strict=True)) for name, z in standings.items()}
        assert [round(selector.score(name), 2) for name in standings] == [0.96, 1.22, 1.26]

    def test_old_statistics_decay(self):
        selector = Selector("ab", {"delay": -1})
        selector.record("a", {"delay": 0})
        selector.record("b", {"delay": 10})
        assert (selector.score("a"), selector.score("b")) == (1.5, 0.5)
        selector.record("a", {"delay": 20})  # half the range above the mean
        assert selector.score("a") == 1 - (0.25 * -0.5 + 0.75 * 0.5)

    def test_each_is_tried_and_then_drawn_by_its_score_under_the_present_objectives(self):
        selector = Selector("ab", {"delay": -1})
        for expected, delay in (("a", 0), ("b", 10)):
            assert selector.spin() == expected
            selector.record(expected, {"delay": delay, "rate": delay})
        assert Counter(selector.spin() for _ in range(2000))["a"] == pytest.approx(1500, abs=60)
        selector.objectives = {"rate": 1}
        assert Counter(selector.spin() for _ in range(2000))["a"] == pytest.approx(500, abs=60)


@pytest.mark.parametrize("text", ["turnaround=3,memory=1", " Turnaround : 75; MEMORY = 25 ", "memory turnaround=3e0"])
def test_weights_as_people_type_them(text):
    assert read_weights(text) == {"turnaround": 0.75, "memory": 0.25}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("speed=1", "unknown objective 'speed'"),
        ("memory=0,5", "unknown objective '5'"),
        ("memory=lots", "not a number"),
        ("memory=nan", "finite"),
        ("memory=-1,turnaround=2", "not negative"),
        ("", "above 0"),
        ("memory,memory", "twice"),
    ],
)
def test_bad_weights_name_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_weights(text)


def test_it_follows_objectives_that_change():
    """`hoard` has a million rows waiting for a long task, and `quick` is short."""
    hoard = dag("hoard", task("fetch", 10, rows=1e6), task("t", 1000, "fetch"))
    runs = [run(name, start + n * 5, f"at{start}") for start in (0, 5000) for n, name in enumerate(("hoard", "quick"))]
    aims = [{"at": "1h", "memory": 1}, {"turnaround": 1}]
    played = Played(document(1, [hoard, single("quick", 100)], runs, objectives=aims), "adaptive")
    assert (played.end("quick", "at0"), played.end("hoard", "at5000")) == (110, 6010)


def test_the_roulette_wheel_is_reproducible_from_its_seed():
    doc = generate(Workload(runs=30, largest_dag=20, slots=4, volumes=True), 1)
    first, again, other = (Played(doc, "adaptive", adaptation=Adaptation(None, "roulette", s)) for s in (1, 1, 2))
    assert_valid(doc, first)
    assert first.outcome == again.outcome
    assert first.outcome.choices != other.outcome.choices


@pytest.mark.parametrize(("aim", "limit"), [("turnaround", 1.1), ("memory", 1.1), ("turnaround then memory", 1.0)])
def test_it_keeps_up_with_the_best_fixed_policy_and_beats_them_all_when_the_objective_changes(aim, limit):
    found = [STUDIES["objectives"].measure(aim, seed) for seed in range(3)]
    costs = {policy: fmean(each[policy]["cost over the best"] for each in found) for policy in found[0]}
    assert costs["adaptive (trial)"] < limit * min(cost for name, cost in costs.items() if "adaptive" not in name)


def test_a_confidence_interval_is_students():
    assert confidence([1, 2, 3, 4, 5]) == pytest.approx((3, 3 - 1.963, 3 + 1.963), abs=0.005)
    assert confidence([0, 2] * 15 + [1])[2] == pytest.approx(1 + 2.042 / 31**0.5, abs=0.002)


@pytest.mark.parametrize("name", STUDIES)
def test_each_experiment_writes_its_table_and_charts(name, tmp_path, capsys):
    assert main(["experiment", name, "--repeats", "1", "--out", str(tmp_path / "new"), "--json"]) == 0
    findings = json.loads(capsys.readouterr().out)
    with (tmp_path / "new" / f"{name}.csv").open(newline="") as file:
        assert [float(row["mean"]) for row in csv.DictReader(file)] == [each["mean"] for each in findings]
    policies = {each["policy"] for each in findings}
    assert name == "runner" or {"airflow", "default"} <= policies
    page = (tmp_path / "new" / f"{name}.html").read_text()
    assert "<svg" in page
    assert all(policy in page for policy in policies)
