"""What real installations contain, on a real scheduler and PostgreSQL."""

import time

import pytest

from demo.sandbox import OURS, STOCK

from .harness import FAULTY, Airflow

SETTINGS = {
    "etlsched.max_delay": "100% + 10m",  # lets a task be held for as long as these tests need
    "scheduler.task_queued_timeout": "20",
    "scheduler.task_queued_timeout_check_interval": "2",
    "scheduler.max_dagruns_per_loop_to_schedule": "4",
}


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, postgres):
    pools = {"one": 1, "two": 2, "three": 3, "elastic": 0}
    with Airflow(tmp_path_factory.mktemp("airflow"), ["real"], pools, postgres.url, SETTINGS) as airflow:
        airflow.start("triggerer", ["airflow", "triggerer", "--skip-serve-logs"])
        airflow.start_scheduler(FAULTY)
        yield airflow


def before(airflow, first, second, run_id):
    return airflow.queued_at(first, run_id=run_id) < airflow.queued_at(second, run_id=run_id)


def test_mapping_loops_branches_setup_teardown_retries_triggers_and_clearing(airflow):
    airflow.trigger("zoo", "r")
    airflow.finish("zoo")
    counts = dict(
        airflow.sql("SELECT task_id, count(*) FROM task_instance WHERE dag_id = 'zoo' AND state = 'success' GROUP BY 1")
    )
    assert [counts.get(name) for name in ("mapped_group.echo", "loop.body", "limited", "not_taken", "teardown")] == [
        2,
        3,
        3,
        None,
        1,
    ]
    (body,) = [row for row in airflow.etlsched("estimates", "zoo") if row["task_id"] == "loop.body"]
    assert (body["source"], body["instances"]) == ("history", 3)
    cleared = {"dry_run": False, "dag_run_id": "r", "task_ids": ["joined"], "only_failed": False}
    airflow.api("POST", "/api/v2/dags/zoo/clearTaskInstances", cleared)
    airflow.finish("zoo")
    assert airflow.task("zoo", "joined").try_number == 2


def test_triggers_that_wait_can_be_nested_in_a_pool_that_just_fits_them(airflow):
    airflow.trigger("grandparent", "r")
    airflow.finish("grandparent")
    assert airflow.sql("SELECT state FROM dag_run WHERE dag_id = 'grandchild'") == [("success",)]


def test_a_task_resuming_from_a_trigger_goes_early(airflow):
    airflow.trigger("defers", "d")
    airflow.wait_state("deferred", "defers", run_id="d")
    airflow.hold("one", "d")
    airflow.enqueue("short", run_id="d")
    airflow.open("trigger")
    airflow.wait_state("scheduled", "defers", run_id="d")
    airflow.open("one")
    airflow.finish("defers", "short", run_id="d")
    assert before(airflow, "defers", "short", "d")


def test_include_deferred_keeps_the_slot(airflow):
    airflow.set_pool("one", 1, include_deferred=True)
    airflow.close("trigger")
    airflow.trigger("defers", "i")
    airflow.wait_state("deferred", "defers", run_id="i")
    airflow.enqueue("short", run_id="i")
    time.sleep(2)
    assert airflow.task("short", run_id="i").state == "scheduled"
    airflow.open("trigger")
    airflow.finish("defers", "short", run_id="i")
    airflow.set_pool("one", 1)
    airflow.stop("triggerer")


def test_a_rescheduling_sensor_lends_its_priority(airflow):
    date = {"logical_date": "2026-01-01T00:00:00Z"}
    airflow.trigger("rescheduler", "s", **date)
    airflow.wait_state("up_for_reschedule", "rescheduler", run_id="s")
    airflow.hold("one", "s")
    airflow.enqueue("short", run_id="s")
    airflow.enqueue("target", run_id="s", **date)
    airflow.open("one")
    airflow.finish("rescheduler", "short", run_id="s")
    assert before(airflow, "target", "short", "s")


def test_todays_run_passes_a_backfill_and_a_rerun_of_an_old_date(airflow):
    airflow.hold("one", "b")
    dates = {"from_date": "2026-01-01T00:00:00Z", "to_date": "2026-01-02T00:00:00Z"}
    airflow.api("POST", "/api/v2/backfills", {"dag_id": "daily", **dates})
    waiting = "SELECT run_id FROM task_instance WHERE dag_id = 'daily' AND state = 'scheduled' ORDER BY 1"
    old = airflow.wait_for("the backfill", lambda: len(rows := airflow.sql(waiting)) == 2 and rows)
    airflow.enqueue("today", run_id="b")
    airflow.open("one")
    for (run_id,) in old:
        airflow.wait_run("daily", run_id)
        assert airflow.queued_at("daily", run_id=run_id) > airflow.queued_at("today", run_id="b")

    for day in (1, 2):
        airflow.trigger("short", f"day{day}", logical_date=f"2026-01-0{day}T00:00:00Z")
        airflow.wait_run("short", f"day{day}")
    airflow.hold("one", "c")
    airflow.api("POST", "/api/v2/dags/short/dagRuns/day1/clear", {"dry_run": False})
    airflow.wait_state("scheduled", "short", run_id="day1")
    airflow.enqueue("target", run_id="c", logical_date="2026-02-01T00:00:00Z")
    airflow.open("one")
    airflow.wait_run("short", "day1")
    assert airflow.queued_at("short", run_id="day1") > airflow.queued_at("target", run_id="c")


def test_a_hold_outlasts_task_queued_timeout_and_a_paused_dag_keeps_no_slot(airflow):
    airflow.hold("two", "p")
    airflow.enqueue("wide", run_id="p")
    airflow.enqueue("narrow", run_id="p")
    time.sleep(25)
    assert [airflow.task(name, run_id="p").state for name in ("wide", "narrow")] == ["scheduled"] * 2
    airflow.pause("wide")
    airflow.finish("narrow", run_id="p")
    airflow.pause("wide", False)
    airflow.open("two")
    airflow.finish("wide", run_id="p")
    assert airflow.task("wide", run_id="p").try_number == 1


def test_pools_that_are_zero_deleted_unlimited_or_resized(airflow):
    airflow.enqueue("elastic")
    airflow.sql("DELETE FROM slot_pool WHERE pool = 'elastic'")
    airflow.trigger("free", "e")
    airflow.finish("free", run_id="e")
    assert airflow.task("elastic").state == "scheduled"
    airflow.set_pool("elastic", -1)
    airflow.finish("elastic")

    airflow.set_pool("two", 1)
    airflow.enqueue("wide", run_id="e")
    airflow.trigger("narrow", "e")
    airflow.finish("narrow", run_id="e")
    airflow.set_pool("two", 2)
    airflow.finish("wide", run_id="e")


def test_a_new_version_in_mid_run(airflow):
    source = "from airflow.sdk import DAG\nfrom kit import step\n"
    source += "with DAG('edited', schedule=None):\n    step(gated='edit') >> step('{}')\n"
    (airflow.dags / "edited.py").write_text(source.format("old"))
    airflow.parse()
    airflow.trigger("edited", "r")
    airflow.wait_state("running", "edited")
    (airflow.dags / "edited.py").write_text(source.format("brand_new"))
    airflow.parse()
    airflow.open("edit")
    airflow.finish("edited")
    assert airflow.task("edited", "brand_new").state == "success"


def test_a_thousand_heavy_tasks_in_a_nearly_full_pool_do_not_delay_a_free_pool(airflow):
    """apache/airflow#45636"""
    airflow.hold("two", "f")
    airflow.enqueue("flood")
    airflow.trigger("free", "f")
    airflow.finish("free", run_id="f")
    assert {row.state for row in airflow.tasks("flood")} == {"scheduled"}
    airflow.abandon("flood")
    airflow.open("two")


def test_a_capped_dag_with_500_waiting_tasks_does_not_delay_a_small_one(airflow):
    """apache/airflow#21951"""
    airflow.trigger("capped", "r")
    airflow.wait_state("running", "capped")
    airflow.trigger("free", "c")
    airflow.finish("free", run_id="c")
    assert sum(row.state == "scheduled" for row in airflow.tasks("capped")) == 498
    airflow.abandon("capped")
    airflow.open("capped")


def test_nothing_slips_in_between_the_steps_of_an_important_chain(airflow):
    """apache/airflow#26933, with more runs active than Airflow looks at in a loop"""
    airflow.trigger("chain", "r")
    airflow.wait_state("running", "chain")
    others = [f"n{number}" for number in range(16)]
    for run_id in others:
        airflow.trigger("short", run_id)
    for run_id in others:
        airflow.wait_state("scheduled", "short", run_id=run_id)
    airflow.open("chain")
    for run_id in others:
        airflow.wait_run("short", run_id)
        assert airflow.queued_at("short", run_id=run_id) > airflow.queued_at("chain", "v")


def test_all_of_the_above_was_planned_by_us(airflow):
    airflow.assert_never_fell_back()
    assert "does not admit" not in airflow.log()


def test_a_failed_statement_does_not_poison_the_schedulers_transaction(airflow):
    airflow.fault("sql")
    airflow.trigger("free", "sql")
    airflow.finish("free", run_id="sql")
    airflow.fault("")
    assert "planning failed" in airflow.log()


def held_behind_a_reservation(airflow, run_id):
    """`narrow` fits, so stock Airflow would start it."""
    airflow.hold("two", run_id)
    airflow.enqueue("wide", run_id=run_id)
    airflow.trigger("narrow", run_id)


@pytest.fixture
def fresh(airflow):
    """Forget how quickly these DAGs really ran, so that their hints count again."""
    airflow.stop("scheduler")
    airflow.sql("DELETE FROM etlsched_store")
    airflow.sql("DELETE FROM dag_run WHERE dag_id IN ('hold_two', 'wide', 'narrow')")
    return airflow


def test_two_schedulers_keep_each_others_holds_and_leaving_strands_nothing(fresh):
    fresh.start_scheduler(OURS)
    fresh.start_scheduler(OURS, name="second")
    held_behind_a_reservation(fresh, "ha")
    for number in range(10):
        fresh.trigger("free", f"ha{number}")
    for number in range(10):
        fresh.wait_run("free", f"ha{number}")
    assert fresh.task("narrow", run_id="ha").state == "scheduled"
    fresh.assert_never_fell_back("second")

    fresh.start_scheduler(STOCK, name="third")
    fresh.finish("narrow", run_id="ha")
    fresh.open("two")
    fresh.finish("wide", run_id="ha")
    fresh.stop("second")
    fresh.stop("third")


@pytest.mark.parametrize(
    ("settings", "logged"),
    [
        ({"etlsched.mode": "shadow"}, "would have started [] and held ['narrow/m/t']"),
        ({"etlsched.mode": "off"}, "mode off"),
        ({"etlsched.pools": "one, default_pool"}, "mode on"),
        ({"etlsched.policy": "nonsense"}, "[etlsched] policy: unknown policy 'nonsense'"),
    ],
    ids=["shadow", "off", "other pools", "bad setting"],
)
def test_settings_that_leave_a_pool_to_airflow(fresh, settings, logged):
    fresh.start_scheduler(OURS, settings)
    held_behind_a_reservation(fresh, "m")
    fresh.finish("narrow", run_id="m")
    fresh.open("two")
    fresh.finish("wide", "hold_two", run_id="m")
    assert logged in fresh.log()
