import math
from collections import defaultdict, deque
from statistics import fmean

import pytest

from airflow_etlsched.core.default.twin.stock import StockTwin
from airflow_etlsched.core.errors import InputError
from airflow_etlsched.core.options import NO_PROMISE, MaxDelay, read_max_delay
from airflow_etlsched.simulation.generate import Workload, generate
from tests.builders import Played, chain, dag, document, run, single, stream, task


def turnarounds(played):
    return {key: end - played.scenario.arrivals[key].time for key, end in played.outcome.ends.items()}


def broken(doc):
    """The runs that end more than the default max_delay after stock Airflow ends them."""
    ours, stock = turnarounds(Played(doc)), turnarounds(Played(doc | {"max_delay": "10% + 2m"}, "airflow"))
    return [key for key in ours if ours[key] > 1.1 * stock[key] + 120]


@pytest.mark.parametrize(
    "workload",
    [
        Workload(runs=40, largest_dag=40, slots=8, load=0.95),
        Workload(runs=30, largest_dag=40, slots=8, load=math.inf),
        Workload(dags=25, largest_dag=20, slots=8, load=10, waits=0.6),
        Workload(dags=6, largest_dag=60, slots=8, days=1, load=0.8),
    ],
    ids=["stream", "burst", "linked", "timetable"],
)
@pytest.mark.parametrize("seed", range(3))
def test_random_workloads_end_sooner_than_under_stock_and_hardly_a_run_much_later(workload, seed):
    """Not every run: estimates are off by 30% here, and a task that has started is never stopped for a newcomer."""
    doc = generate(workload, seed)
    ours, stock = turnarounds(Played(doc)), turnarounds(Played(doc, "airflow"))
    by_dag = defaultdict(list)
    for key in ours:
        by_dag[key[0]].append(key)
    assert fmean(ours.values()) < fmean(stock.values())
    assert fmean(ours[key] > 1.25 * stock[key] + 600 for key in ours) <= 0.01
    for keys in (keys for keys in by_dag.values() if len(keys) > 3):
        assert fmean(map(ours.get, keys)) <= 1.1 * fmean(map(stock.get, keys)) + 120


@pytest.mark.parametrize("seed", range(5))
def test_the_twin_ends_runs_when_stock_airflow_does_whether_it_follows_along_or_is_rebuilt(seed):
    doc = generate(Workload(runs=25, largest_dag=30, slots=8, load=math.inf, widest=4, error=0), seed)
    for spec in (spec for each in doc["dags"] for spec in each["tasks"]):
        spec["cost"] = round(spec["cost"]["pool0"])  # or rounding errors decide which of two tasks ends first
    stock, twin, checks = Played(doc, "airflow").outcome.ends, StockTwin(), []
    seen = {}

    def check(plan):
        state, rebuilt = plan.state, StockTwin()
        for each in state.runs.values():
            if each.key not in seen:
                seen[each.key] = (each, each.jobs)
                twin.note(each)
        if state.now >= 1000 * len(checks):
            for each, jobs in seen.values():
                kept, each.jobs = each.jobs, jobs  # the simulator empties a run that has ended
                rebuilt.note(each)
                each.jobs = kept
            for own in (twin, rebuilt):
                deque(own.play(state), maxlen=0)
                ends = {graph.run.key: graph.stock_end for graph in own.active}
                assert ends == pytest.approx({key: stock[key] for key in state.runs})
            checks.append(state.now)

    Played(doc, observe=check)
    assert len(checks) > 3


def test_a_chain_is_not_pushed_back_by_a_stream_of_short_runs_unless_the_promise_is_off():
    doc = document(2, [dag("daily", *chain(*[600] * 12)), single("s", 100)], [run("daily", 1), *stream("s", 50, 900)])
    assert ("daily", "r") not in broken(doc)
    assert Played(doc | {"max_delay": "off"}).end("daily") > 2 * Played(doc).end("daily")


def test_a_wide_run_gets_its_slots_in_time_beside_runs_of_a_higher_weight():
    parts = [task(f"p{n}", 300) for n in range(24)]
    load = dag("load", *parts, *chain(1, 1), task("done", 1, "t1", *(part["task_id"] for part in parts)))
    for part in parts:
        load["tasks"][24]["upstream"].append(part["task_id"])
    doc = document(4, [load, single("s", 100, priority_weight=2)], [run("load", 1), *stream("s", 25, 200)])
    assert ("load", "r") not in broken(doc)


def test_an_hourly_chain_with_max_active_runs_keeps_up():
    dags = [dag("hourly", *chain(*[720] * 4), max_active_runs=1), single("s", 160)]
    doc = document(2, dags, [*stream("hourly", 3600, 12), *stream("s", 150, 290)])
    assert not [key for key in broken(doc) if key[0] == "hourly"]


def test_scheduled_runs_of_one_dag_end_in_date_order_whatever_their_rows():
    daily = dag("daily", task("a", 600, rows=1000), task("b", 600, "a"))
    runs = [run("daily", n, f"day{n}", rows=1000 * (5 - n), run_type="scheduled") for n in range(5)]
    ends = Played(document(1, [daily], runs)).outcome.ends
    assert sorted(ends, key=ends.get) == sorted(ends)


def test_a_weight_rule_keeps_its_order_inside_the_run():
    tasks = [each for n in range(6) for each in (task(f"fetch{n}", 600), task(f"purge{n}", 60, f"fetch{n}"))]
    doc = document(1, [dag("d", *tasks, weight_rule="upstream")])
    assert [row.task_id[0] for row in Played(doc).outcome.rows] == list("fp" * 6)


def test_what_a_setup_starts_is_torn_down_within_max_delay():
    tasks = [task("up", 10), task("w1", 600, "up"), task("w2", 600, "w1"), task("down", 10, "w2", teardown_of=["up"])]
    tasks += [task("tail", 10, "down"), task("last", 10, "tail")]
    doc = document(2, [dag("d", *tasks), single("s", 100)], [run("d", 1), *stream("s", 50, 200)])
    ours, stock = (
        played("d", "down").start - played("d", "up").start for played in (Played(doc), Played(doc, "airflow"))
    )
    assert ours <= 1.1 * stock + 120


def test_an_alert_that_stock_airflow_meets_is_met_with_the_promise_off():
    runs = [run("d", 1, alert=2400), *stream("s", 50, 200)]
    doc = document(
        2, [dag("d", *chain(600, 600, 600), task("end", 1, "t2", priority_weight=2)), single("s", 100)], runs
    )
    assert Played(doc, "airflow").end("d") <= 2401
    assert Played(doc | {"max_delay": "off"}).end("d") <= 2401


@pytest.mark.parametrize(
    ("text", "delay"),
    [
        ("10% + 2m", MaxDelay()),
        ("2m+10 %", MaxDelay()),
        ("25%", MaxDelay(0.25, 0)),
        (300, MaxDelay(0, 300)),
        (" OFF ", NO_PROMISE),
        (False, NO_PROMISE),
    ],
)
def test_max_delay_is_read_as_people_write_it(text, delay):
    assert read_max_delay(text) == delay == read_max_delay(str(delay))


@pytest.mark.parametrize("text", ["", "10% + 5%", "1m + 2m", "10% +", "-5%", "soon", True])
def test_a_bad_max_delay_is_refused(text):
    with pytest.raises(InputError):
        read_max_delay(text)
