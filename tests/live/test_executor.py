"""The executor on a real scheduler and SQLite. `make versions` runs this file on each supported Airflow."""

import json
import zlib

import pytest

from demo.sandbox import STOCK

from .harness import FAULTY, HERE, Airflow

POOLS = {"one": 1, "four": 4, "fast": 1, "slow": 1, "home": 1, "away": 1}
SETTINGS = {"etlsched.interchangeable_pools": json.dumps({"home": {}, "away": {"speed": 0.5, "queue": "far"}})}


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    with Airflow(tmp_path_factory.mktemp("airflow"), ["ordering"], POOLS, settings=SETTINGS) as airflow:
        airflow.start_scheduler(FAULTY)
        yield airflow


def test_a_deadline_at_risk_then_priority_then_a_short_run_overtake_a_long_one(airflow):
    assert airflow.race("r", "long", "short", "due", "vip") == ["due", "vip", "short", "long"]


def test_a_wide_task_starts_despite_narrow_ones_while_a_short_one_fills_the_gap(airflow):
    airflow.hold("four")
    airflow.enqueue("wide")
    for number in range(4):
        airflow.enqueue("narrow", run_id=f"r{number}")
    airflow.trigger("filler", "r")
    airflow.finish("filler")
    assert airflow.task("wide").state == "scheduled"
    airflow.open("four")
    for number in range(4):
        airflow.wait_run("narrow", f"r{number}")
        assert airflow.queued_at("narrow", run_id=f"r{number}") > airflow.queued_at("wide")


def test_a_task_moves_to_a_pool_that_its_cost_names_if_that_ends_sooner(airflow):
    airflow.hold("fast")
    airflow.enqueue("patient")
    airflow.trigger("movable", "r")
    airflow.finish("movable")
    assert airflow.task("patient").state == "scheduled"
    airflow.open("fast")
    airflow.finish("patient")
    assert (airflow.task("movable").pool, airflow.task("patient").pool) == ("slow", "fast")


def test_params_that_only_share_a_hints_name_move_no_task_and_set_no_deadline(airflow):
    airflow.hold("fast", "p")
    airflow.enqueue("priced")
    assert airflow.race("p", "remote_call", "short") == ["short", "remote_call"]
    assert airflow.task("priced").state == "scheduled"
    airflow.open("fast")
    airflow.finish("priced")
    assert airflow.task("priced").pool == "fast"
    assert "task 't': hint 'deadline' is ignored: 7500 may mean something else" in airflow.log()


def test_a_tasks_hint_leaves_its_dags_own_param_alone(airflow):
    assert [row["seconds"] for row in airflow.etlsched("estimates", "billing")] == [300]
    airflow.trigger("billing", "r")
    airflow.finish("billing")


def test_a_task_moves_between_interchangeable_pools_and_takes_their_queue(airflow):
    airflow.hold("home")
    airflow.trigger("unhinted", "r")
    airflow.finish("unhinted")
    airflow.open("home")
    airflow.finish("hold_home")
    assert (airflow.task("unhinted").pool, airflow.task("unhinted").queue) == ("away", "far")
    ((logged,),) = airflow.sql("SELECT extra FROM log WHERE event = 'etlsched.move' AND dag_id = 'unhinted'")
    assert json.loads(logged) == json.loads((HERE.parent / "samples" / "move-1.json").read_text())


def test_a_move_keeps_a_tasks_own_queue_and_what_a_cluster_policy_chose(airflow):
    airflow.hold("home", "q")
    airflow.set_pool("away", 0)
    for dag_id in ("on_gpu", "policy_queue", "policy_pool"):
        airflow.enqueue(dag_id)
    airflow.set_pool("away", 1)
    airflow.finish("policy_pool")
    airflow.set_pool("away", 0)
    airflow.enqueue("policy_pool", run_id="again")
    airflow.open("home")
    airflow.finish("on_gpu", "policy_queue")
    assert airflow.task("policy_pool", run_id="again").state == "scheduled"
    airflow.set_pool("away", 1)
    airflow.finish("policy_pool", run_id="again")
    places = [(airflow.task(name).pool, airflow.task(name).queue) for name in ("on_gpu", "policy_queue", "policy_pool")]
    assert places == [("home", "gpu"), ("home", "routed"), ("away", "default")]


def test_a_pool_that_does_not_exist_is_logged(airflow):
    airflow.enqueue("lost")
    airflow.wait_for("the log line", lambda: "pool 'misspelt', which does not exist" in airflow.log())
    airflow.abandon("lost")


def test_a_sensor_lends_its_priority_to_its_target_and_never_locks_it_out(airflow):
    airflow.hold("one", "s")
    airflow.enqueue("short", run_id="s")
    for dag_id in ("watcher", "source"):
        airflow.enqueue(dag_id, run_id="s", logical_date="2026-01-01T00:00:00Z")
    airflow.open("one")
    airflow.finish("watcher", "short", run_id="s")
    order = sorted(("short", "watcher", "source"), key=lambda dag_id: airflow.queued_at(dag_id, run_id="s"))
    assert order == ["source", "watcher", "short"]


def test_priority_reaches_the_producer_of_an_asset(airflow):
    assert airflow.race("a", "producer", "short") == ["producer", "short"]


def test_hints_are_read_from_every_kind_of_task_and_a_bad_one_is_reported_once(airflow):
    (dag,) = airflow.etlsched("inspect", "hints")
    found = {task["task_id"]: (task["cost"]["default_pool"], task["rows_in"], task["stratum"]) for task in dag["tasks"]}
    assert [found[name] for name in ("decorated", "classic", "mapped")] == [(300, 1000, 0), (7, 100, 0), (200, 100, 1)]
    for run_id in ("r1", "r2"):
        airflow.trigger("hints", run_id)
    for run_id in ("r1", "r2"):
        airflow.wait_run("hints", run_id)
    assert airflow.log().count("DAG 'hints', task 'bad': hint 'cost' is ignored") == 1
    assert airflow.log().count("DAG 'hints', task 'bad': hint 'selectivity' is ignored") == 1


def test_all_of_the_above_was_planned_by_us(airflow):
    airflow.assert_never_fell_back()


def test_the_command_is_mounted_in_airflow(airflow):
    assert "Critical path: t > u" in airflow.run("airflow", "etlsched", "inspect", "long").stdout
    missing = airflow.run("airflow", "etlsched", "inspect", "nothing", check=False)
    assert (missing.returncode, missing.stderr.splitlines()[-1]) == (2, "etlsched: Airflow has no DAG 'nothing'")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", "planning failed; stock ordering for this loop"),
        ("slow", "over time_budget"),
        ("reorder", "etlsched stands aside"),
    ],
)
def test_a_faulty_planner_leaves_every_run_succeeding_in_stock_order(airflow, fault, message):
    if fault == "reorder":
        airflow.start_scheduler(FAULTY)  # the slow planner is still resting
    airflow.fault(fault)
    try:
        assert airflow.race(fault, "short", "long") == ["long", "short"]
    finally:
        airflow.fault("")
    assert message in airflow.log()
    assert airflow.is_running("scheduler")


def test_an_unsupported_airflow_gets_a_plain_message_and_stock_order(airflow, monkeypatch):
    monkeypatch.setitem(airflow.env, "PRETEND_AIRFLOW", "4.0.0")
    airflow.start_scheduler(FAULTY)
    assert airflow.race("old", "short", "long") == ["long", "short"]
    assert "supports Airflow 3.2 to 3.4, and this is 4.0.0; stock ordering applies" in airflow.log()


@pytest.mark.parametrize(
    ("attach", "order", "message"),
    [
        ("True", ["short", "long"], "attached to LocalExecutor"),
        ("ture", ["long", "short"], "[etlsched] attach: 'ture' is not true or false"),
    ],
)
def test_attach_plans_under_the_stock_executor(airflow, attach, order, message):
    settings = {"etlsched.attach": attach}
    airflow.start_scheduler(STOCK, settings)
    assert airflow.race(attach, "short", "long") == order
    assert message in airflow.log()
    problems = airflow.run("etlsched", "doctor", "--json", settings=settings, check=False).stdout
    about_us = [one["level"] for one in json.loads(problems) if "attach" in one["text"]]
    assert about_us == ["ok" if attach == "True" else "problem"]


def test_the_weight_strategy_works_under_the_stock_executor(airflow):
    airflow.start_scheduler(STOCK, {"etlsched.attach": "false"})
    assert "etlsched:" not in airflow.log()
    airflow.trigger("ranked", "r")
    airflow.finish("ranked")
    order = sorted(("many", "heavy", "declared", "lowered"), key=lambda name: airflow.queued_at("ranked", name))
    assert order == ["declared", "heavy", "many", "lowered"]
    assert [airflow.task("ranked", name).priority_weight for name in ("declared", "lowered")] == [2**31 - 1, 1 - 2**31]


def test_planning_and_learning_go_on_past_rows_that_cannot_be_read(airflow):
    newer = zlib.compress(b'{"format": 2}')
    airflow.stop("scheduler")
    airflow.sql("DELETE FROM etlsched_store")
    rows = {("boost", "0"): newer, ("presence", "scheduler"): newer, ("estimates", "short"): b"damaged"}
    for (kind, name), value in rows.items():
        airflow.sql("INSERT INTO etlsched_store VALUES (:kind, :name, :value)", kind=kind, name=name, value=value)
    airflow.start_scheduler(FAULTY)
    assert airflow.race("unreadable", "long", "short") == ["short", "long"]
    with_value = "SELECT 1 FROM etlsched_store WHERE value = :value"
    airflow.wait_for("new estimates", lambda: not airflow.sql(with_value, value=b"damaged"))
    assert len(airflow.sql(with_value, value=newer)) == 2
    findings = airflow.run("etlsched", "doctor", check=False).stdout
    assert "The boost row '0' of etlsched_store cannot be read" in findings
    assert "No scheduler is planning" not in findings
