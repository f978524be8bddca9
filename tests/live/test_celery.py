"""Real Redis and PostgreSQL, and two unequal clusters of Celery workers: the topology of docker/compose.yaml."""

import json
import time

import pytest

from .harness import Airflow

EXECUTORS = "airflow_etlsched.CeleryExecutor,airflow_etlsched.LocalExecutor"
CLUSTERS = {"big": {"speed": 2, "queue": "big"}, "small": {"queue": "small"}}


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, postgres, broker):
    settings = {
        "core.executor": EXECUTORS,
        "celery.broker_url": broker,
        "celery.sync_parallelism": "1",
        "scheduler.task_queued_timeout": "25",
        "scheduler.task_queued_timeout_check_interval": "2",
        "etlsched.interchangeable_pools": json.dumps(CLUSTERS),
        "etlsched.stalled_after": "15s",
    }
    pools = {"big": 1, "small": 2, "shared": 1, "owned": 1}
    with Airflow(tmp_path_factory.mktemp("airflow"), ["clusters"], pools, postgres.url, settings) as airflow:
        airflow.start_worker("big", 3)
        airflow.start_worker("small", 1)
        airflow.start_scheduler(EXECUTORS)
        yield airflow


def worker_of(airflow, dag_id, run_id):
    (worker,) = [line[-1] for line in airflow.executions() if line[:2] == [dag_id, run_id]]
    return worker


def test_placement_reaches_the_right_worker(airflow):
    airflow.open("big")
    airflow.trigger("movable", "idle")
    airflow.finish("movable", run_id="idle")
    airflow.hold("big")
    airflow.trigger("movable", "busy")
    airflow.finish("movable", run_id="busy")
    assert [worker_of(airflow, "movable", run_id) for run_id in ("idle", "busy")] == ["big", "small"]


def test_two_executors_share_one_plan(airflow):
    airflow.hold("shared")
    airflow.enqueue("local")
    airflow.enqueue("remote")
    airflow.open("shared")
    airflow.finish("local", "remote")
    assert airflow.queued_at("remote") < airflow.queued_at("local")
    assert [worker_of(airflow, dag_id, "r") for dag_id in ("remote", "local")] == ["big", "-"]


def test_a_task_that_names_celery_has_its_id_as_it_is_queued_so_that_a_crash_cannot_lose_it(airflow):
    has_id = "dag_id != 'named' OR state != 'queued' OR external_executor_id IS NOT NULL"
    airflow.sql(f"ALTER TABLE task_instance ADD CHECK ({has_id})")
    airflow.trigger("named", "r")
    airflow.finish("named")


def test_placement_never_enters_another_teams_pool(airflow):
    airflow.sql("INSERT INTO team (name) VALUES ('theirs')")
    airflow.sql("UPDATE slot_pool SET team_name = 'theirs' WHERE pool = 'owned'")
    airflow.enqueue("teamless")
    time.sleep(3)
    assert (airflow.task("teamless").state, airflow.task("teamless").pool) == ("scheduled", "big")


def test_doctor_sees_more_slots_than_workers(airflow):
    found = json.loads(airflow.run("etlsched", "doctor", "--json", check=False).stdout)
    problems = " ".join(finding["text"] for finding in found if finding["level"] != "ok")
    assert "queue 'small'" in problems
    assert "queue 'big'" not in problems


def test_a_cluster_whose_workers_are_gone_stops_receiving_tasks(airflow):
    airflow.stop("small")
    airflow.trigger("movable", "lost")
    assert airflow.wait_state("queued", "movable", run_id="lost").pool == "small"
    airflow.wait_for("the stall to be noticed", lambda: "pool 'small' starts none" in airflow.log())
    airflow.enqueue("movable", run_id="kept")
    airflow.open("big")
    airflow.finish("movable", run_id="kept")
    assert worker_of(airflow, "movable", "kept") == "big"
    airflow.finish("movable", run_id="lost")
    assert (worker_of(airflow, "movable", "lost"), airflow.task("movable", run_id="lost").try_number) == ("big", 1)
    airflow.assert_never_fell_back()


def test_a_moved_task_that_got_stuck_goes_home_though_no_scheduler_saw_it_stall(airflow):
    airflow.finish("teamless")
    airflow.start_scheduler(EXECUTORS, {"scheduler.task_queued_timeout": "5", "etlsched.stalled_after": "1h"})
    airflow.hold("big", "quiet")
    airflow.trigger("slow_at_home", "r")
    assert airflow.wait_state("queued", "slow_at_home").pool == "small"
    airflow.wait_state("scheduled", "slow_at_home")
    airflow.start_scheduler(EXECUTORS)
    airflow.open("big")
    airflow.finish("slow_at_home")
    assert (worker_of(airflow, "slow_at_home", "r"), airflow.task("slow_at_home").try_number) == ("big", 1)


def test_attached_to_two_stock_executors_we_make_one_plan(airflow):
    airflow.start_scheduler("CeleryExecutor,LocalExecutor", {"etlsched.attach": "true"})
    airflow.hold("shared", "a")
    for dag_id in ("new_local", "new_named"):
        airflow.enqueue(dag_id, run_id="a")
    airflow.open("shared")
    airflow.finish("new_local", "new_named", run_id="a")
    assert airflow.queued_at("new_named", run_id="a") < airflow.queued_at("new_local", run_id="a")
    assert [worker_of(airflow, dag_id, "a") for dag_id in ("new_named", "new_local")] == ["big", "-"]
    airflow.assert_never_fell_back()
