from datetime import UTC, datetime, time
from pathlib import Path
from random import Random
from zoneinfo import ZoneInfo

import pytest

from airflow_etlsched.core.model.dag import Task
from airflow_etlsched.estimates.blueprint import Blueprint, Outline
from airflow_etlsched.estimates.estimator import Estimator
from airflow_etlsched.estimates.hints import Hints, deadline_after, read_hints
from airflow_etlsched.estimates.memory import DagMemory, Observation
from airflow_etlsched.estimates.volumes import RowCounts


def outline(name, *upstream, operator="Op", pool="p", repeats=False, **hints):
    return Outline(Task(name, pool, {}, upstream), Hints(**hints), operator, repeats=repeats)


def taught(blueprint, durations, rows=None, pool="p", estimator=None):
    estimator = estimator or Estimator()
    for number, seconds in enumerate(durations):
        known = RowCounts({"t": rows[number]} if rows else {})
        estimator.learn(blueprint, [Observation("t", "Op", {pool: [seconds]}, 1)], known)
    return estimator


def estimate(durations, **hints):
    blueprint = Blueprint("d", [outline("t", **hints)])
    return taught(blueprint, durations).estimates(blueprint)["t"]["p"]


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        *(("cost", text, 5400) for text in (5400, "5400", "90m", "1h30m", "1.5 Hours", " 1h 30m ", "1:30:00")),
        ("cost", {"a": "1m", "b": 2}, {"a": 60, "b": 2}),
        ("rows", "2e6", 2e6),
        ("blocking", "No", False),
        ("deadline", "2h", 7200),
        *(("deadline", text, time(18, 0)) for text in ("18:00", "6pm", "6:00 PM", "18:00:00")),
        ("deadline", "12am", time(0, 0)),
        ("deadline", "12:30pm", time(12, 30)),
        ("deadline", "6:05", time(6, 5)),
    ],
)
def test_hint_spellings(key, value, expected):
    hints, problems = read_hints({key: value, "not_ours": object()})
    assert (getattr(hints, key), problems) == (expected, {})


@pytest.mark.parametrize("value", ["soon", "-5m", float("inf"), 10**400, [], {}, {"a": None}, "9" * 1000, "1,5h"])
def test_an_unreadable_hint_is_ignored_and_the_others_are_kept(value):
    hints, problems = read_hints({"cost": value, "rows": 5})
    assert (hints, list(problems)) == (Hints(rows=5), ["cost"])


def test_a_time_of_day_follows_the_dags_zone_across_a_clock_change():
    due = datetime(2027, 3, 27, 22, tzinfo=UTC).timestamp()
    moment = deadline_after(time(6), due, ZoneInfo("Europe/Paris"))
    assert moment == datetime(2027, 3, 28, 4, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("text", ["24:00", "13pm", "6:60", "6:00:60"])
def test_a_time_that_no_clock_shows_is_refused(text):
    assert "not a time of day" in read_hints({"deadline": text})[1]["deadline"]


def test_a_time_of_day_that_a_clock_change_skips_falls_an_hour_later():
    due = datetime(2027, 3, 27, 22, tzinfo=UTC).timestamp()
    moment = deadline_after(time(2, 30), due, ZoneInfo("Europe/Paris"))
    assert moment == datetime(2027, 3, 28, 1, 30, tzinfo=UTC).timestamp()


def test_a_hint_is_the_prior_and_evidence_replaces_it():
    assert (estimate([], cost=5.0).seconds, estimate([], cost=5.0).source) == (5, "hint")
    assert (estimate([100], cost=5.0).seconds, estimate([100], cost=5.0).source) == (100, "history")


@pytest.mark.parametrize(
    "durations", [[100, 100, 9000], [100] * 10 + [9000], [100, 0.1, 100, 100], [100] * 6 + [900, 900, 100]]
)
def test_outliers_hardly_move_an_estimate(durations):
    assert estimate(durations).seconds == pytest.approx(100, rel=0.1)


@pytest.mark.parametrize("new", [10, 60, 150, 1000])
def test_a_lasting_change_is_followed_within_three_runs(new):
    assert estimate([98, 103, 100, 95, 104] * 4 + [new] * 3).seconds == pytest.approx(new)


@pytest.mark.parametrize("noise", [0.05, 0.5])
def test_the_spread_follows_the_noise(noise):
    random = Random(0)
    spreads = [estimate([100 * random.lognormvariate(0, noise) for _ in range(30)]).spread for _ in range(20)]
    assert sum(spreads) / len(spreads) == pytest.approx(noise, rel=0.4)


def test_duration_is_fitted_to_rows_in_each_pool_despite_a_wild_run():
    blueprint = Blueprint("d", [outline("t", cost={"p": 1.0, "q": 1.0})])
    rows = [100, 5000, 900, 20000, 3000, 7000, 400]
    estimator = taught(blueprint, [9999 if n == 900 else 30 + n / 100 for n in rows], rows)
    taught(blueprint, [5 + n / 10 for n in rows], rows, "q", estimator)
    costs = estimator.dag(blueprint, RowCounts({"t": 100_000})).by_id["t"].costs
    assert costs == {"p": pytest.approx(1030, rel=0.03), "q": pytest.approx(10005, rel=0.01)}


def test_what_upstream_reports_sharpens_the_rest_of_the_run():
    blueprint = Blueprint("d", [outline("a", rows=1000.0, selectivity=0.5), outline("b", "a", cost_per_row=1.0)])
    estimator = Estimator()
    assert estimator.dag(blueprint).by_id["b"].shortest == 500
    assert estimator.dag(blueprint, RowCounts(rows_out={"a": 7})).by_id["b"].shortest == 7
    estimator.learn(blueprint, [Observation("a", "Op", {"p": [1]}, 1)], RowCounts({"a": 1000}, {"a": 100}))
    assert estimator.dag(blueprint, RowCounts({"a": 5000})).by_id["b"].shortest == pytest.approx(500)


def test_history_in_one_pool_corrects_the_others():
    blueprint = Blueprint("d", [outline("t")])
    estimator = taught(blueprint, [100], estimator=Estimator(interchangeable=[{"p": 1, "q": 4}]))
    assert estimator.dag(blueprint).by_id["t"].costs == {"p": pytest.approx(100), "q": pytest.approx(25)}


def test_a_task_never_seen_borrows():
    estimator = taught(Blueprint("other", [outline("t")]), [700])
    outlines = [
        outline("root", operator="A", cost=10.0),
        outline("known", "root", operator="B", cost=40.0),
        outline("sibling", "root", operator="B"),
        outline("cousin", "known", operator="A"),
        outline("same_operator_elsewhere", "known"),
        outline("stranger", "known", operator="C"),
    ]
    found = estimator.estimates(Blueprint("d", outlines))
    assert [found[each.task.task_id]["p"].seconds for each in outlines[2:]] == [40, 10, 700, 25]
    assert Estimator().estimates(Blueprint("d", [outline("t")]))["t"]["p"].source == "default"


def test_widths_passes_and_branches():
    blueprint = Blueprint("d", [outline("mapped"), outline("loop", repeats=True), outline("branch")], 4)
    estimator = Estimator()
    for number in range(19):
        counts = {"mapped": 10, "loop": 3, "branch": int(number < 4)}
        estimator.learn(blueprint, [Observation(name, "Op", {}, count) for name, count in counts.items()], RowCounts())
    found = [(task.instances, task.rounds) for task in estimator.dag(blueprint).tasks]
    assert found == [pytest.approx(pair) for pair in [(10, 3), (3, 3), (0.25, 0.25)]]


def test_memory_stays_bounded_and_forgets_removed_tasks():
    memory = DagMemory()
    sizes = []
    for number in range(300):
        memory.learn([Observation(name, "Op", {"p": [5.0]}, 1) for name in ("kept", f"renamed{number:03}")])
        sizes.append(len(memory.encode()))
    assert sizes[-1] < 1.05 * sizes[110]


def test_estimates_stored_in_format_1_still_open():
    estimator = Estimator()
    estimator.memory.put(
        "d", DagMemory.decode((Path(__file__).parents[2] / "samples" / "estimates-1.json").read_bytes())
    )
    graph = estimator.dag(Blueprint("d", [outline("t")]), RowCounts({"t": 3000}))
    assert (graph.tasks[0].shortest, graph.tasks[0].rows_out) == (pytest.approx(40), pytest.approx(300))
