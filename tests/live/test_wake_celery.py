"""Two schedulers that act on events, on PostgreSQL and Celery. Left alone, each would sleep for an hour."""

from collections import Counter

import pytest

from .harness import Airflow
from .test_wake import SETTINGS, day, wait_until_watching

SCHEDULERS = ("scheduler", "second")


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, postgres, broker):
    settings = SETTINGS | {
        "core.executor": "airflow_etlsched.CeleryExecutor",
        "core.parallelism": "1",
        "celery.broker_url": broker,
        "celery.sync_parallelism": "1",
        "scheduler.scheduler_health_check_threshold": "3600",
    }
    with Airflow(tmp_path_factory.mktemp("airflow"), ["waking"], {"closed": 0}, postgres.url, settings) as airflow:
        airflow.start_worker("default", 4)
        airflow.start("triggerer", ["airflow", "triggerer", "--skip-serve-logs"])
        for name, attach in zip(SCHEDULERS, ("false", "true"), strict=True):
            airflow.start_scheduler("sleeper.CeleryExecutor", {"etlsched.attach": attach}, name)
        yield airflow


def test_two_schedulers_with_one_worker_each_run_every_try_once(airflow):
    airflow.open("tail")
    airflow.trigger("watcher", "r", logical_date=day(1))
    wait_until_watching(airflow, "r")
    airflow.trigger("source", "r", logical_date=day(1))
    for dag_id in ("shapes", "retried"):
        airflow.trigger(dag_id, "r")
    airflow.finish("watcher", "shapes", "retried")
    assert set(Counter(tuple(line) for line in airflow.executions()).values()) == {1}
    assert len(airflow.sql("SELECT DISTINCT queued_by_job_id FROM task_instance WHERE queued_by_job_id > 0")) == 2
    assert not airflow.sql("SELECT 1 FROM log WHERE event = 'state mismatch'")
    for name in SCHEDULERS:
        airflow.assert_never_fell_back(name)
