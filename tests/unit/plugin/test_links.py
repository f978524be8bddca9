from datetime import timedelta

import pytest
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, TaskGroup

from airflow_etlsched.estimates.estimator import Estimator
from airflow_etlsched.plugin.sync.links import sensor_needs

from .serialized import OURS, at, bash, blueprint_of, row, view_of

DAY = 86400


@pytest.fixture(scope="module")
def source():
    with DAG("source") as dag:
        with TaskGroup("group"):
            inner = bash("inner")
        bash("a") >> inner >> bash("z")
    return blueprint_of(dag)


def run_on(source, day, a=None, **columns):
    rows = [row("a", a), row("group.inner"), row("z")]
    return view_of(source, rows, logical_date=at(day * DAY), run_id=f"day {day}", **columns)


def needs(dag, source, active, finished=(), environment=OURS, rows=None):
    view = view_of(blueprint_of(dag, environment), rows or [row("t", "scheduled")], logical_date=at(0))
    found = sensor_needs(view, {"source": active}, finished, lambda _: (source, Estimator().dag(source)))
    return [(need.run_key[1], [task.task_id for task in need.targets], need.sure, need.met) for need in found]


def sensor(**options):
    with DAG("d") as dag:
        ExternalTaskSensor(task_id="t", external_dag_id="source", **options)
    return dag


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("day 0", ["z"], True, False)),
        ({"external_task_group_id": "group"}, ("day 0", ["group.inner"], True, False)),
        ({"external_task_id": "a", "execution_delta": timedelta(days=1)}, ("day -1", ["a"], True, True)),
        ({"external_task_id": "{{ params.name }}"}, ("day 0", ["z"], False, False)),
        ({"execution_date_fn": lambda date: date}, ("day 0", ["z"], False, False)),
        ({"allowed_states": ["running"]}, ("day 0", ["z"], False, False)),
        ({"soft_fail": True}, ("day 0", ["z"], False, False)),
    ],
)
def test_which_tasks_a_sensor_waits_for_and_whether_that_is_sure(source, options, expected):
    active = [run_on(source, -1, "success"), run_on(source, 0), run_on(source, 1)]
    assert needs(sensor(**options), source, active) == [expected]


def test_a_target_that_has_ended_is_no_need_and_one_that_is_to_come_is(source):
    dag, todays = sensor(execution_delta=timedelta(days=1)), [run_on(source, 0)]
    assert needs(dag, source, todays, finished={("source", at(-DAY))}) == []
    assert needs(dag, source, todays) == [("", [], True, False)]


def test_without_its_arguments_a_sensors_target_is_a_guess_and_never_a_run_to_come(source):
    assert needs(sensor(), source, [run_on(source, -1)], environment={}) == [("day -1", ["z"], False, False)]
    assert needs(sensor(), source, [], environment={}) == []


def test_a_mapped_sensor_waits_for_the_targets_of_all_its_instances(source):
    with DAG("d") as dag:
        ExternalTaskSensor.partial(task_id="t", external_dag_id="source").expand(external_task_id=["a", "z"])
    assert needs(dag, source, [run_on(source, 0, "success")]) == [("day 0", ["a", "z"], True, False)]


def trigger(**options):
    with DAG("d") as dag:
        TriggerDagRunOperator(task_id="t", trigger_dag_id="source", wait_for_completion=True, **options)
    return dag


def test_a_trigger_waits_only_for_a_run_that_came_after_it_started(source):
    before, after = run_on(source, -1), run_on(source, 0, **dict.fromkeys(("queued_at", "start_date"), at(-9)))
    started = [row("t", "running", since=-11, started=-10)]
    assert needs(trigger(), source, [before, after], rows=started) == [("day 0", ["z"], False, False)]
    assert needs(trigger(), source, [before]) == [("", [], True, False)]
    assert needs(trigger(deferrable=True), source, [before]) == []
