"""Both ways of running `for_every`, on a real scheduler with our executor and PostgreSQL."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from demo.sandbox import OURS
from tests.live.harness import Airflow

pytestmark = pytest.mark.live

MAX_MAP_LENGTH = 4


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, postgres):
    settings = {"core.max_map_length": str(MAX_MAP_LENGTH), "core.parallelism": "4"}
    airflow = Airflow(tmp_path_factory.mktemp("airflow"), [], {}, postgres.url, settings)
    airflow.env["AIRFLOW_CONN_WAREHOUSE"] = postgres.url.replace("postgresql+psycopg2", "postgres")
    shutil.copy(Path(__file__).parent / "dags" / "chunked.py", airflow.dags)
    with airflow:
        airflow.api("POST", "/api/v2/variables", {"key": "greeting", "value": "hello"})
        airflow.start_scheduler(OURS)
        for dag_id in ("in_a_task", "cleared", "groups"):
            airflow.trigger(dag_id, "r")
        airflow.trigger("million", "r", conf={"rows": 1_000_000})
        yield airflow
        airflow.assert_never_fell_back()


def ended(airflow, dag_id):
    query = "SELECT state FROM dag_run WHERE dag_id = :d AND state IN ('success', 'failed')"
    return airflow.wait_for(f"{dag_id} to end", lambda: airflow.sql(query, d=dag_id), timeout=600)[0].state


def xcom(airflow, dag_id, task_id, key="return_value", map_index=-1):
    assert ended(airflow, dag_id) == "success"
    path = f"/api/v2/dags/{dag_id}/dagRuns/r/taskInstances/{task_id}/xcomEntries/{key}?map_index={map_index}"
    return airflow.api("GET", path)["value"]


def times_done(airflow, label):
    return Counter(int(number) for name, number in airflow.executions() if name == label)


def test_a_retry_redoes_only_what_was_unfinished(airflow):
    assert xcom(airflow, "in_a_task", "retried") == sum(range(40))
    assert airflow.task("in_a_task", "retried").try_number == 2
    assert times_done(airflow, "retried") == Counter(range(40))


def test_a_retry_does_not_repeat_an_earlier_call_that_had_finished(airflow):
    assert xcom(airflow, "in_a_task", "twice") == sum(range(10)) + sum(range(40))
    assert airflow.task("in_a_task", "twice").try_number == 2
    assert (times_done(airflow, "first"), times_done(airflow, "twice")) == (Counter(range(10)), Counter(range(40)))
    folder = airflow.home / "etlsched-chunks"
    airflow.wait_for("its progress to be deleted", lambda: not list(folder.glob("*.twice-*")))


def test_by_default_a_task_that_empties_its_target_loses_no_row_to_a_retry(airflow):
    assert ended(airflow, "in_a_task") == "success"
    assert airflow.task("in_a_task", "reloaded").try_number == 2
    assert (airflow.home / "target").read_text().split() == [str(number) for number in range(40)]


def test_threads_may_call_the_sdk_and_forked_workers_are_stopped_from_it(airflow):
    in_threads, refusal, afterwards = xcom(airflow, "in_a_task", "sdk")
    assert in_threads == ["hello"] * 4
    assert "a forked worker cannot call the Task SDK" in refusal
    assert afterwards == "hello"


def test_the_work_may_skip_its_task(airflow):
    assert ended(airflow, "in_a_task") == "success"
    assert airflow.task("in_a_task", "skipped").state == "skipped"


def test_a_query_on_an_airflow_connection_reports_its_counts(airflow):
    assert xcom(airflow, "in_a_task", "by_connection_id") == [1, None, 3, None, 5, None, 7, None, 9, None]
    assert xcom(airflow, "in_a_task", "by_connection_id", "etlsched_rows") == {"in": 10, "out": 5}


def test_a_cleared_task_starts_over(airflow):
    assert ended(airflow, "cleared") == "failed"
    airflow.open("mended")
    airflow.api("POST", "/api/v2/dags/cleared/clearTaskInstances", {"dry_run": False, "dag_run_id": "r"})
    assert ended(airflow, "cleared") == "success"
    assert times_done(airflow, "cleared") == Counter(range(8)) + Counter(range(5))


def test_a_million_rows_pass_by_reference_within_the_map_limit(airflow):
    assert xcom(airflow, "million", "g.reduce") == 1_000_000
    assert len(json.dumps(xcom(airflow, "million", "g.plan"))) < 5000
    chunks = sorted(airflow.tasks("million", "g.chunk"), key=lambda chunk: chunk.start_date)
    assert len(chunks) == MAX_MAP_LENGTH
    assert chunks[2].start_date >= min(chunks[0].end_date, chunks[1].end_date)  # two at a time
    assert xcom(airflow, "million", "g.chunk", "etlsched_rows", 1) == {"in": 250_000, "out": 250_000}


def test_a_groups_retry_redoes_only_what_was_unfinished(airflow):
    assert xcom(airflow, "groups", "flaky.reduce") == list(range(40))
    assert sorted(chunk.try_number for chunk in airflow.tasks("groups", "flaky.chunk")) == [1, 2]
    assert times_done(airflow, "flaky.chunk") == Counter(range(40))


def test_a_group_stops_at_its_condition_and_reduces_scratch_files(airflow):
    assert xcom(airflow, "groups", "stopping.reduce") == [f"{{{{ braces }}}}{n}" for n in range(5)]
    assert airflow.task("groups", "stopping.plan").start_date > airflow.task("groups", "numbers").end_date


def test_a_group_without_rows_succeeds(airflow):
    assert xcom(airflow, "groups", "empty.reduce") == 0


def test_finished_groups_leave_no_files(airflow):
    assert {ended(airflow, "groups"), ended(airflow, "million")} == {"success"}
    assert not [*(airflow.home / "objects").iterdir(), *(airflow.home / "etlsched-chunks").glob("*.plan-*")]
