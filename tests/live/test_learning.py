"""History is made under the stock executor, and then read by the commands and by our executor."""

import json

import pytest

from demo.sandbox import OURS, STOCK

from .harness import Airflow

DATE = "2026-01-01T00:00:00Z"
CHANGING = """
from airflow.sdk import DAG
from kit import single, step

single("file_removed")
single("erased")
with DAG("changed", schedule=None):
    {body}
"""


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    with Airflow(tmp_path_factory.mktemp("airflow"), ["learning"], {"one": 1}) as airflow:
        airflow.empty_export = airflow.run("etlsched", "export", "--out", "empty.json", check=False)
        airflow.start("triggerer", ["airflow", "triggerer", "--skip-serve-logs"])
        airflow.start_scheduler(STOCK)
        airflow.trigger("hold_one", "warm")  # the API server's first request takes seconds
        airflow.open("one")
        airflow.wait_run("hold_one", "warm")
        for dag_id in ("shapes", "after_shapes", "looks_short", "looks_long", "marked"):
            airflow.trigger(dag_id, "r", logical_date=DATE)
        airflow.wait_state("running", "marked")
        airflow.api("PATCH", "/api/v2/dags/marked/dagRuns/r/taskInstances/t", {"new_state": "success"})
        airflow.open("marked")
        airflow.wait_state("success", "shapes", "flaky")
        airflow.wait_state("deferred", "shapes", "deferred")
        airflow.open("away")
        airflow.finish("shapes", "after_shapes", "looks_short", "looks_long", "marked")
        airflow.stop("triggerer")
        for rows in (1000, 4000):
            airflow.trigger("sized", f"r{rows}", conf={"rows": rows})
            airflow.wait_run("sized", f"r{rows}")
        airflow.hold("one", "unfinished")
        yield airflow


@pytest.fixture(scope="module")
def estimates(airflow):
    return {(row["dag_id"], row["task_id"]): row for row in airflow.etlsched("estimates")}


def test_evidence_replaces_a_hint(estimates):
    row = estimates["looks_short", "t"]
    assert row["source"] == "history"
    assert row["seconds"] >= 3


def test_time_that_was_not_the_tasks_own_work_is_left_out(airflow, estimates):
    for task_id in ("deferred", "rescheduled"):
        assert estimates["shapes", task_id]["source"] == "history"
        assert estimates["shapes", task_id]["seconds"] < 5  # each was away for longer than flaky's first try
    assert estimates["shapes", "flaky"]["seconds"] == pytest.approx(airflow.task("shapes", "flaky").duration, abs=0.1)
    assert estimates["marked", "t"]["source"] == "operator"
    assert estimates["shapes", "not_taken"]["source"] == "siblings"


def test_widths_and_branches_are_learned(estimates):
    assert [estimates["shapes", name]["instances"] for name in ("each", "taken", "not_taken")] == [3, 1, 0.5]


def test_rows_flow_from_conf_and_reports_into_a_fitted_duration(estimates):
    extract, load = estimates["sized", "extract"], estimates["sized", "load"]
    assert extract["rows_out"] == pytest.approx(extract["rows_in"] / 10)
    assert (load["source"], load["rows_in"]) == ("history, by rows", pytest.approx(extract["rows_out"]))


def test_an_empty_history_gets_a_clear_message(airflow):
    assert airflow.empty_export.returncode == 2
    assert "no finished DAG run" in airflow.empty_export.stderr.splitlines()[-1]


def test_export_has_the_real_shapes_and_waits(airflow):
    done = airflow.run("etlsched", "export", "--out", "history.json")
    assert "1 unfinished run(s) left out" in done.stderr
    history = json.loads((airflow.home / "history.json").read_text())
    dags = {dag["dag_id"]: {task["task_id"]: task for task in dag["tasks"]} for dag in history["dags"]}
    shapes = next(run for run in history["runs"] if run["dag_id"] == "shapes")
    assert {name: len(factors) for name, factors in shapes["instances"].items()} == {"each": 3, "not_taken": 0}
    assert set(shapes["pauses"]) == {"flaky", "deferred", "rescheduled"}
    assert dags["shapes"]["flaky"]["cost"] > 6
    assert dags["after_shapes"]["wait"]["waits_for"] == [{"dag_id": "shapes", "task_id": "flaky"}]
    assert {"name": "one", "slots": 1} in history["pools"]


def test_an_anonymized_export_names_nothing_and_replays_alike(airflow):
    airflow.run("etlsched", "export", "--out", "anonymous.json", "--anonymize")
    text = (airflow.home / "anonymous.json").read_text()
    assert not [name for name in ("shapes", "flaky", '"one"', "r1000", "Sensor", "2026-") if name in text]
    direct, from_file = airflow.etlsched("replay"), airflow.etlsched("replay", "anonymous.json")
    assert from_file["stock"] == direct["stock"]
    assert direct["stock"]["mean_turnaround"] == pytest.approx(direct["observed_mean_turnaround"], rel=0.3)


def test_export_keeps_each_version_of_a_changed_dag_and_the_runs_of_a_deleted_one(airflow):
    path = airflow.dags / "changing.py"
    for run_id, body in (("old", 'step("a") >> step("b")'), ("new", 'step("a") >> step("c") >> step("d")')):
        path.write_text(CHANGING.format(body=body))
        airflow.parse()
        airflow.trigger("changed", run_id)
        airflow.wait_run("changed", run_id)
    for dag_id in ("file_removed", "erased"):
        airflow.trigger(dag_id, "r")
    airflow.finish("file_removed", "erased")
    path.unlink()
    airflow.parse()
    airflow.api("DELETE", "/api/v2/dags/erased")

    airflow.run("etlsched", "export", "--out", "changes.json")
    history = json.loads((airflow.home / "changes.json").read_text())
    shapes = {d["dag_id"]: (d.get("version_of"), "".join(t["task_id"] for t in d["tasks"])) for d in history["dags"]}
    runs = {(run["dag_id"], run["run_id"]) for run in history["runs"]}
    assert (shapes["changed@1"], shapes["changed"]) == (("changed", "ab"), (None, "acd"))
    assert {("changed@1", "old"), ("changed", "new"), ("file_removed", "r")} <= runs
    assert "erased" not in shapes
    replayed = {dag["name"]: dag["runs"] for dag in airflow.etlsched("replay", "changes.json")["dags"]}
    assert (replayed["changed"], replayed["file_removed"]) == (2, 1)
    for dag_id in ("changed", "file_removed"):
        airflow.api("DELETE", f"/api/v2/dags/{dag_id}")


def test_installing_and_reading_change_nothing(airflow, estimates):
    assert not airflow.sql("SELECT name FROM sqlite_master WHERE name LIKE 'etlsched%'")


def test_what_was_learned_survives_db_clean_and_a_restart(airflow):
    airflow.open("one")
    airflow.wait_run("hold_one", "unfinished")
    airflow.start_scheduler(OURS)
    airflow.wait_for("the table", lambda: airflow.sql("SELECT 1 FROM sqlite_master WHERE name = 'etlsched_store'"))
    airflow.wait_for("learning", lambda: len(airflow.sql("SELECT 1 FROM etlsched_store WHERE kind = 'estimates'")) == 7)
    airflow.stop("scheduler")
    airflow.run("airflow", "db", "clean", "--clean-before-timestamp", "2999-01-01", "--skip-archive", "--yes")
    assert not airflow.sql("SELECT 1 FROM task_instance")
    airflow.parse()

    airflow.start_scheduler(OURS)
    airflow.hold("one", "again")
    for dag_id in ("looks_short", "looks_long"):
        airflow.enqueue(dag_id, run_id="again")
    airflow.open("one")
    airflow.finish("looks_short", "looks_long", run_id="again")
    assert airflow.queued_at("looks_long", run_id="again") < airflow.queued_at("looks_short", run_id="again")
    airflow.assert_never_fell_back()
