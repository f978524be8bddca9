"""What succeeds or is on time under stock Airflow is so under ours: on a real scheduler and PostgreSQL."""

import json
import shutil
import time

import pytest

from demo.sandbox import OURS, seconds

from .harness import FAULTY, HERE, Airflow

# Among equal weights stock Airflow starts the earliest logical date, and on PostgreSQL a run without one last.
MONDAY, TUESDAY = ({"logical_date": f"2026-01-0{day}T00:00:00Z"} for day in (5, 6))


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, postgres):
    home = tmp_path_factory.mktemp("airflow")
    (home / "plugins").mkdir()
    shutil.copy(HERE / "support" / "strategies.py", home / "plugins")
    with Airflow(home, ["promise"], {"one": 1, "four": 4}, postgres.url, {"core.executor": OURS}) as airflow:
        airflow.start("triggerer", ["airflow", "triggerer", "--skip-serve-logs"])
        airflow.start_scheduler(FAULTY)
        yield airflow


def first_of(airflow, dag_id, rival):
    """Which gets the one slot, when stock Airflow would give it to `dag_id`."""
    airflow.hold("one", dag_id)
    airflow.enqueue(dag_id, **MONDAY)
    airflow.enqueue(rival)
    airflow.open("one")
    airflow.finish(dag_id, rival)
    return min(dag_id, rival, key=airflow.queued_at)


@pytest.mark.parametrize("dag_id", ["notifies", "chain"])
def test_a_chain_that_stock_weighs_higher_keeps_its_dagrun_timeout(airflow, dag_id):
    assert first_of(airflow, dag_id, f"passes_{dag_id}") == dag_id


def test_a_short_run_passes_a_long_one_within_max_delay(airflow):
    assert first_of(airflow, "makes_no_limit", "passes_no_limit") == "passes_no_limit"


@pytest.mark.parametrize(
    ("mode", "waiting"),
    [("poke", "running"), ("reschedule", "up_for_reschedule"), ("deferrable", "deferred"), ("file", "running")],
)
def test_it_does_not_when_a_sensor_would_time_out(airflow, mode, waiting):
    airflow.trigger(f"awaits_{mode}", "r", **TUESDAY)
    airflow.wait_state(waiting, f"awaits_{mode}")
    try:
        assert first_of(airflow, f"makes_{mode}", f"passes_{mode}") == f"makes_{mode}"
    finally:
        airflow.open(mode)
    airflow.finish(f"awaits_{mode}")


def test_nor_when_a_deadline_alert_would_fire(airflow):
    assert first_of(airflow, "makes_alert", "passes_alert") == "makes_alert"


def test_a_sensor_whose_target_has_succeeded_is_not_held_for_another_date(airflow):
    airflow.trigger("yesterdays", "r", **MONDAY)
    airflow.finish("yesterdays")
    for dag_id in ("by_delta", "by_function"):
        airflow.trigger(dag_id, "r", **TUESDAY)
    airflow.finish("by_delta", "by_function")


def test_a_deferrable_trigger_is_not_held_for_the_run_that_it_creates(airflow):
    airflow.trigger("parent", "r")
    airflow.finish("parent")


@pytest.mark.parametrize(("sensors", "target"), [("mapped_sensors", "two_tables"), ("guessing", "guessed")])
def test_sensors_leave_the_only_slot_to_their_target(airflow, sensors, target):
    airflow.hold("one", sensors)
    for dag_id in (sensors, target):
        airflow.enqueue(dag_id, **MONDAY)
    airflow.open("one")
    airflow.finish(target, sensors)


def test_a_reservation_does_not_hold_the_task_that_a_running_one_waits_for(airflow):
    airflow.trigger("needs_a_file", "r")
    airflow.wait_state("running", "needs_a_file")
    airflow.enqueue("wide")
    airflow.trigger("makes_the_file", "r")
    airflow.finish("needs_a_file", "wide")


@pytest.mark.parametrize("dag_id", ["depth_upstream", "depth_hooked", "depth_custom"])
def test_weights_take_a_mapped_group_depth_first(airflow, dag_id):
    airflow.trigger(dag_id, "r")
    airflow.finish(dag_id)
    order = [task_id for name, _, task_id in started(airflow) if name == dag_id]
    assert order == ["group.first", "group.second"] * 3


def started(airflow):
    return airflow.sql("SELECT dag_id, run_id, task_id FROM task_instance ORDER BY queued_dttm")


def test_an_absolute_weight_does_not_pass_to_its_upstream(airflow):
    airflow.trigger("absolute", "r")
    airflow.finish("absolute")
    assert [task_id for name, _, task_id in started(airflow) if name == "absolute"] == ["t", "light", "heaviest"]


def test_an_export_has_what_the_promise_depends_on(airflow):
    airflow.trigger("cluster", "r")
    airflow.finish("cluster")
    airflow.run("etlsched", "export", "--out", "history.json")
    exported = json.loads((airflow.home / "history.json").read_text())
    dags, runs = ({each["dag_id"]: each for each in exported[kind]} for kind in ("dags", "runs"))
    assert [dags[name]["weight_rule"] for name in ("depth_upstream", "depth_custom")] == ["upstream", "custom"]
    assert dags["awaits_reschedule"]["tasks"][0]["sensor_timeout"] == 11 * 60
    assert [task.get("teardown_of") for task in dags["cluster"]["tasks"] if task["task_id"] == "down"] == [["up"]]
    assert runs["depth_hooked"]["weights"] == {"group.first": 10, "group.second": 20}
    assert "weights" not in runs["depth_upstream"]
    ((queued, start),) = airflow.sql("SELECT queued_at, start_date FROM dag_run WHERE dag_id = 'makes_alert'")
    assert runs["makes_alert"]["alert"] == pytest.approx(11 * 60 - (start - queued).total_seconds(), abs=1)
    assert airflow.etlsched("simulate", "history.json")["runs"]


def stock_ends_of_big(airflow, schedulers):
    """As each scheduler has it from now on."""
    for path in airflow.home.glob("stock-ends-*"):
        path.unlink(missing_ok=True)

    def found():
        ends = [json.loads(path.read_text()) for path in airflow.home.glob("stock-ends-*.json")]
        return len(ends) == schedulers and all("tiny" in each for each in ends) and [each["big"] for each in ends]

    return airflow.wait_for("each scheduler's review", found)


def test_the_promise_survives_a_restart_and_holds_with_two_schedulers(airflow):
    """Under stock Airflow `big` would have started when `earlier` ended, which only the database still knows."""
    airflow.trigger("earlier", "r")
    airflow.wait_state("running", "earlier")
    airflow.enqueue("big", **MONDAY)
    airflow.enqueue("passing")
    time.sleep(5)
    airflow.open("earlier")
    airflow.finish("earlier")
    airflow.wait_state("running", "passing")
    for dag_id in ("too_long_to_pass", "tiny"):
        airflow.enqueue(dag_id)
    ((arrival,),) = airflow.sql("SELECT queued_at FROM dag_run WHERE dag_id = 'earlier'")
    earlier = airflow.task("earlier")
    expected = pytest.approx(seconds(arrival) + seconds(earlier.end_date) - seconds(earlier.queued_dttm) + 600, abs=2)
    assert stock_ends_of_big(airflow, 1) == [expected]
    airflow.assert_never_fell_back()

    airflow.start_scheduler(FAULTY, name="second")
    assert stock_ends_of_big(airflow, 2) == [expected] * 2
    (outlook,) = airflow.etlsched("eta", "big")["runs"]
    assert outlook["stock_finish"] == expected
    assert outlook["promised"] - outlook["stock_finish"] == pytest.approx(60 + 120, abs=20)
    # LocalExecutor's tasks end with their scheduler, so a pool of no slots keeps the others waiting meanwhile.
    airflow.set_pool("one", 0)
    airflow.open("passing")
    airflow.finish("passing")
    airflow.stop("second", gently=False)
    airflow.stop("scheduler", gently=False)
    for name in ("scheduler", "second"):
        airflow.start_scheduler(FAULTY, name=name)
    airflow.set_pool("one", 1)
    airflow.finish("big", "tiny", "too_long_to_pass")
    assert sorted(("big", "tiny", "too_long_to_pass"), key=airflow.queued_at) == ["tiny", "big", "too_long_to_pass"]
    for name in ("scheduler", "second"):
        airflow.assert_never_fell_back(name)
