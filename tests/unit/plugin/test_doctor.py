from types import SimpleNamespace

import pytest
from airflow.sdk import DAG

from airflow_etlsched.plugin.explain import doctor
from airflow_etlsched.plugin.settings import read_settings

from .serialized import bash, blueprint_of


def context():
    settings = read_settings()
    return SimpleNamespace(settings=settings, estimator=settings.estimator())


def tasks_in(pool):
    with DAG("d") as dag:
        for number in range(28):
            bash(f"t{number:02}", pool=pool)
    return [blueprint_of(dag)]


@pytest.mark.parametrize(
    ("managed", "line"),
    [
        ("", "DAG 'd', task 't00': pool 'gone' does not exist. It is named by 27 more task(s)."),
        ("gone", "[etlsched] names pool 'gone', which does not exist."),
    ],
)
def test_a_missing_pool_gets_one_line(monkeypatch, managed, line):
    monkeypatch.setenv("AIRFLOW__ETLSCHED__POOLS", managed)
    assert [finding.text for finding in doctor._pool_findings(context(), tasks_in("gone"), {})] == [line]


@pytest.mark.parametrize("workers", [0, 4])
def test_celery_that_may_yet_scale_up_is_not_told_to_lower_parallelism(monkeypatch, workers):
    monkeypatch.setattr(doctor, "_celery_capacity", lambda: {"default": workers})
    (finding,) = doctor._celery_findings(context(), tasks_in("p"), {"p": 128}, 32)
    assert finding.level == "warning"
    assert "autoscaled" in finding.text
    assert "parallelism" not in finding.text
