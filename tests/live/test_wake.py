"""The scheduler acts on events. Left alone it would sleep for an hour here, so no test has to measure time."""

import time

import pytest

from demo.sandbox import seconds

from .harness import Airflow

SLEEPER = "sleeper.LocalExecutor"
SETTINGS = {
    "scheduler.scheduler_idle_sleep_time": "3600",
    "scheduler.max_dagruns_per_loop_to_schedule": "5",
    "core.parallelism": "3",
}


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    with Airflow(tmp_path_factory.mktemp("airflow"), ["waking"], {"closed": 0}, settings=SETTINGS) as airflow:
        airflow.start("triggerer", ["airflow", "triggerer", "--skip-serve-logs"])
        airflow.start_scheduler(SLEEPER)
        yield airflow


@pytest.fixture
def ticking(airflow):
    airflow.open("ticking")
    airflow.trigger("quick", run_id := f"to_wake_{time.time_ns()}")
    airflow.wait_run("quick", run_id)
    yield
    airflow.close("ticking")
    airflow.fault("")


def day(number):
    return f"2026-01-{number:02}T00:00:00Z"


def examinations(airflow, run):
    return (airflow.home / "examined").read_text().split().count(run)


def pass_loops(airflow, count=10):
    loops = airflow.home / "loops"
    until = loops.stat().st_size + count
    airflow.wait_for("some loops", lambda: loops.stat().st_size >= until)


def reschedules(airflow, dag_id, run_id="r"):
    query = (
        "SELECT r.start_date, r.reschedule_date FROM task_reschedule r JOIN task_instance t ON t.id = r.ti_id "
        "WHERE dag_id = :d AND run_id = :r ORDER BY r.id"
    )
    return airflow.sql(query, d=dag_id, r=run_id)


def wait_until_watching(airflow, run_id):
    for name in ("task", "group", "templated", "mapped", "run"):
        airflow.wait_state("up_for_reschedule", "watcher", name, run_id)


def test_a_triggered_run_goes_through_empty_mapped_and_skipped_tasks_and_starts_its_consumer(airflow):
    airflow.trigger("shapes", "r")
    airflow.finish("shapes")
    assert airflow.task("shapes", "also_skipped").state == "skipped"
    consumed = "SELECT 1 FROM dag_run WHERE dag_id = 'consumer' AND state = 'success'"
    airflow.wait_for("the consumer", lambda: airflow.sql(consumed))


def test_retries_pokes_and_timeouts_wake_the_scheduler(airflow):
    airflow.trigger("timed_out", "r")
    airflow.wait_state("skipped", "timed_out")
    airflow.trigger("retried", "r")
    airflow.finish("retried")
    assert airflow.task("retried").try_number == 3
    airflow.trigger("polled", "r")
    airflow.wait_for("a second poke", lambda: len(reschedules(airflow, "polled")) > 1)
    airflow.open("polled")
    airflow.finish("polled")


def test_a_task_that_resumes_wakes_the_scheduler(airflow):
    airflow.trigger("deferred", "r")
    airflow.wait_state("deferred", "deferred")
    airflow.open("deferred")
    airflow.finish("deferred")


def test_sensors_of_every_kind_are_woken_when_their_own_target_ends(airflow):
    airflow.trigger("watcher", "r", logical_date=day(1))
    wait_until_watching(airflow, "r")
    airflow.wait_for("the trigger's first look", lambda: airflow.sql("SELECT 1 FROM trigger WHERE triggerer_id > 0"))
    airflow.trigger("source", "r", logical_date=day(1))
    for name in ("task", "group", "templated", "mapped", "deferred"):
        sensor = airflow.wait_state("success", "watcher", name)
        assert sensor.try_number == 1
        assert seconds(sensor.start_date) <= seconds(sensor.end_date)
    assert airflow.task("watcher", "run").state == "up_for_reschedule"
    airflow.open("tail")
    airflow.finish("watcher")
    assert len(reschedules(airflow, "watcher")) == 5


def test_a_deferred_wait_for_a_triggered_run_is_woken(airflow):
    airflow.trigger("parent", "r")
    first = airflow.wait_state("deferred", "parent").trigger_id
    taken = "SELECT 1 FROM trigger WHERE id = :id AND triggerer_id > 0"
    airflow.wait_for("the trigger's first look", lambda: airflow.sql(taken, id=first))
    time.sleep(2)
    airflow.open("child")
    airflow.finish("parent")


def test_a_wrong_guess_past_the_timeout_neither_fails_a_sensor_nor_moves_its_pokes(airflow):
    airflow.trigger("yesterday", "r", logical_date=day(11))
    airflow.wait_state("up_for_reschedule", "yesterday")
    ((first_poke, regular),) = reschedules(airflow, "yesterday")
    time.sleep(5)  # its timeout
    airflow.trigger("quick", "wrong", logical_date=day(11))

    def is_restored():
        rows = reschedules(airflow, "yesterday")
        assert airflow.task("yesterday").state != "failed"
        return len(rows) == 2 and (rows[0].start_date, rows[1].reschedule_date) == (first_poke, regular)

    airflow.wait_for("the extra poke", is_restored)
    airflow.trigger("quick", "right", logical_date=day(10))
    airflow.finish("yesterday")


def test_runs_of_other_dates_cost_a_sensor_only_a_few_pokes(airflow):
    airflow.trigger("same_day", "r", logical_date=day(20))
    for number in range(1, 6):
        airflow.wait_for("a poke", lambda: len(reschedules(airflow, "same_day")) == min(number, 4))  # noqa: B023
        airflow.trigger("quick", f"other{number}", logical_date=day(20 + number))
        airflow.wait_run("quick", f"other{number}")
    airflow.trigger("quick", "same", logical_date=day(20))
    airflow.finish("same_day")
    assert len(reschedules(airflow, "same_day")) == 4


def test_a_target_that_fails_wakes_no_sensor(airflow, ticking):
    airflow.trigger("strict", "r", logical_date=day(1))
    airflow.wait_state("up_for_reschedule", "strict")
    airflow.trigger("failing", "r", logical_date=day(1))
    airflow.wait_state("failed", "failing")
    pass_loops(airflow)
    assert airflow.task("strict").state == "up_for_reschedule"


def test_an_unchanged_run_is_left_alone_but_for_audits(airflow, ticking):
    airflow.enqueue("stuck")
    pass_loops(airflow)
    before = examinations(airflow, "stuck/r")
    airflow.trigger("quick", "beside")
    airflow.wait_run("quick", "beside")
    pass_loops(airflow)
    assert examinations(airflow, "stuck/r") == before
    airflow.open("auditing")
    airflow.wait_for("an audit", lambda: examinations(airflow, "stuck/r") > before)
    airflow.close("auditing")


def test_changes_made_by_hand_are_seen(airflow, ticking):
    airflow.enqueue("stuck", run_id="hand")
    pass_loops(airflow)
    airflow.pause("stuck")
    airflow.api("PATCH", "/api/v2/dags/stuck/dagRuns/hand/taskInstances/t", {"new_state": "success"})
    pass_loops(airflow)
    airflow.pause("stuck", False)
    airflow.wait_run("stuck", "hand")
    clearing = {"dry_run": False, "only_failed": False, "dag_run_id": "hand"}
    airflow.api("POST", "/api/v2/dags/stuck/clearTaskInstances", clearing)
    airflow.wait_state("scheduled", "stuck", run_id="hand")
    pass_loops(airflow)
    airflow.sql("UPDATE task_instance SET state = 'failed' WHERE run_id = 'hand' AND state = 'scheduled'")
    airflow.wait_state("upstream_failed", "stuck", "after", "hand")


def test_a_task_added_to_the_dag_joins_a_waiting_run(airflow, ticking):
    airflow.enqueue("stuck", run_id="edited")
    path = airflow.dags / "waking.py"
    line = '    step("t", pool="closed") >> step("after")\n'
    path.write_text(path.read_text().replace(line, line + '    step("added")\n'))
    airflow.parse()
    airflow.wait_state("success", "stuck", "added", "edited")


def test_a_run_that_depends_on_the_past_sees_the_run_before_it(airflow, ticking):
    for number in (1, 2):
        airflow.trigger("in_order", f"r{number}", logical_date=day(number))
    airflow.wait_state("running", "in_order", run_id="r1")
    pass_loops(airflow)
    assert airflow.task("in_order", run_id="r2").state is None
    airflow.open("in_order")
    airflow.wait_run("in_order", "r2")


def test_a_run_whose_examination_failed_is_examined_again(airflow, ticking):
    airflow.enqueue("stuck", run_id="unlucky")
    pass_loops(airflow)
    airflow.fault("examination")
    airflow.api("PATCH", "/api/v2/dags/stuck/dagRuns/unlucky/taskInstances/t", {"new_state": "success"})
    pass_loops(airflow)
    assert airflow.task("stuck", "after", "unlucky").state is None
    airflow.fault("")
    airflow.wait_run("stuck", "unlucky")


def test_a_loopful_of_runs_dated_in_the_future_holds_up_no_other(airflow, ticking):
    for number in range(1, 7):
        airflow.trigger("in_order", f"future{number}", logical_date=f"2100-01-0{number}T00:00:00Z")
    started = "SELECT 1 FROM dag_run WHERE run_id LIKE 'future%' AND state = 'running'"
    airflow.wait_for("the runs to start", lambda: len(airflow.sql(started)) == 6)
    airflow.open("tail")
    airflow.trigger("source", "after_future")
    airflow.wait_state("success", "source", "tail", "after_future")
    airflow.sql("UPDATE dag_run SET state = 'failed' WHERE run_id LIKE 'future%'")


def test_none_of_the_above_fell_back(airflow):
    assert "stock timing" not in airflow.log()
    assert not airflow.sql("SELECT 1 FROM log WHERE event = 'state mismatch'")


@pytest.mark.parametrize(
    ("fault", "message"), [("fingerprints", "could not follow events"), ("no query", "chooses the runs to examine")]
)
def test_a_fault_of_ours_or_another_airflow_leaves_stock_timing(airflow, ticking, fault, message):
    airflow.fault(fault)
    airflow.wait_for("the log line", lambda: message in airflow.log())
    if fault == "no query":
        airflow.fault("")
    before = examinations(airflow, "stuck/r")
    airflow.trigger("shapes", fault.replace(" ", "_"))
    airflow.wait_run("shapes", fault.replace(" ", "_"))
    assert examinations(airflow, "stuck/r") > before


@pytest.mark.parametrize(("mode", "date"), [("shadow", day(27)), ("off", day(28))])
def test_shadow_and_off_keep_stock_timing(airflow, ticking, mode, date):
    airflow.start_scheduler(SLEEPER, {"etlsched.mode": mode})
    airflow.trigger("same_day", mode, logical_date=date)
    airflow.wait_state("up_for_reschedule", "same_day", run_id=mode)
    airflow.trigger("quick", mode, logical_date=date)
    airflow.wait_run("quick", mode)
    before = examinations(airflow, "stuck/r")
    pass_loops(airflow)
    assert examinations(airflow, "stuck/r") > before + 2
    assert airflow.task("same_day", run_id=mode).state == "up_for_reschedule"
