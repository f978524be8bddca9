import json
import math
from datetime import timedelta
from pathlib import Path

import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.sdk import DAG
from airflow.serialization.serialized_objects import DagSerialization

from airflow_etlsched.estimates.hints import Hints
from airflow_etlsched.plugin.sync.dags import read_dag
from airflow_etlsched.plugin.sync.sensors import Watch

from .serialized import OURS, bash, blueprint_of, serialize


def test_pools_limits_and_teardowns():
    with DAG("d", dagrun_timeout=timedelta(hours=1)) as dag:
        up = bash("up", pool="p", pool_slots=2, max_active_tis_per_dag=3).as_setup()
        up >> EmptyOperator(task_id="empty") >> bash("down").as_teardown(setups=up)
    blueprint = blueprint_of(dag)
    up, empty, down = (blueprint.by_id[name].task for name in ("up", "empty", "down"))
    assert (blueprint.timeout, up.pool, up.slots, up.max_active_per_dag) == (3600, "p", 2, 3)
    assert (up.needs_worker, empty.needs_worker, down.teardown_of) == (True, False, ["up"])


@pytest.mark.parametrize(
    ("given", "rule"),
    [
        ({}, "downstream"),
        *(({"weight_rule": name}, name) for name in ("downstream", "upstream", "absolute")),
        ({"weight_rule": "airflow_etlsched.UpwardRank"}, "upward_rank"),
    ],
)
def test_the_weight_rule_of_plain_and_mapped_tasks(given, rule):
    with DAG("d", default_args=given) as dag:
        bash("plain")
        BashOperator.partial(task_id="mapped").expand(bash_command=["a", "b"])
    assert [outline.task.weight_rule for outline in blueprint_of(dag).outlines] == [rule, rule]


def test_a_tasks_hints_add_to_its_dags_and_a_price_is_none():
    with DAG("d", params={"etlsched": {"deadline": 90, "rows": 7}, "cost": {"gpu": 2.5}}) as dag:
        mapped = BashOperator.partial(task_id="mapped", params={"etlsched": {"blocking": True}})
        bash("first", "5m") >> mapped.expand(bash_command=["a", "b"])
    blueprint = blueprint_of(dag)
    assert blueprint.by_id["first"].hints == Hints(cost=300, deadline=90, rows=7)
    assert (blueprint.by_id["mapped"].hints, blueprint.by_id["mapped"].width) == (Hints(deadline=90, blocking=True), 2)
    assert ["task 'mapped': hint 'cost' is ignored" in problem for problem in blueprint.problems] == [True]


def how_it_waits(dag, environment=OURS):
    sensor = blueprint_of(dag, environment).by_id["t"].task
    return sensor.is_sensor, sensor.polls, sensor.sensor_timeout


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize(
    ("options", "polls", "timeout"),
    [
        ({}, True, 7 * 86400),
        ({"timeout": timedelta(minutes=1)}, True, 60),
        ({"timeout": 60, "execution_timeout": timedelta(seconds=30)}, True, 30),
        ({"timeout": 60, "mode": "reschedule"}, False, 60),
        ({"timeout": 60, "deferrable": True}, False, 60),
    ],
)
def test_a_sensors_mode_and_timeout(mapped, options, polls, timeout):
    with DAG("d") as dag:
        if mapped:
            FileSensor.partial(task_id="t", **options).expand(filepath=["a", "b"])
        else:
            FileSensor(task_id="t", filepath="a", **options)
    assert how_it_waits(dag) == (True, polls, timeout)


def test_a_timeout_that_only_a_run_can_tell_is_unknown():
    with DAG("d") as dag:
        FileSensor.partial(task_id="t", filepath="a").expand(timeout=bash("timeouts").output)
    assert how_it_waits(dag) == (True, True, None)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (False, False, math.inf)),
        ({"wait_for_completion": True}, (True, True, math.inf)),
        ({"wait_for_completion": True, "deferrable": True}, (True, False, math.inf)),
    ],
)
def test_a_trigger_counts_as_a_sensor_if_it_waits(options, expected):
    with DAG("d") as dag:
        TriggerDagRunOperator(task_id="t", trigger_dag_id="child", **options)
    assert how_it_waits(dag) == expected


@pytest.mark.parametrize("environment", [{}, OURS | {"AIRFLOW__ETLSCHED__MODE": "off"}], ids=["stock", "off"])
def test_installing_alone_changes_no_dag(environment):
    with DAG("d") as dag:
        ExternalTaskSensor(task_id="t", external_dag_id="other", timeout=60)
    assert "etlsched_sensor" not in serialize(dag, environment)
    assert how_it_waits(dag, environment) == (True, True, None)
    assert "etlsched_sensor" in serialize(dag, {"AIRFLOW__ETLSCHED__ATTACH": "true"})


def test_a_sensor_stored_in_format_1_still_opens():
    with DAG("d") as dag:
        ExternalTaskSensor(task_id="t", external_dag_id="other")
    stored = json.loads(serialize(dag, {}))  # without our policy, so that only the sample can give the facts
    sample = Path(__file__).parents[2] / "samples" / "sensor-1.json"
    stored["dag"]["tasks"][0]["__var"]["etlsched_sensor"] = sample.read_text()
    blueprint = read_dag(DagSerialization.from_dict(stored))
    sensor = blueprint.by_id["t"].task
    assert (sensor.polls, sensor.sensor_timeout) == (False, 600)
    assert blueprint.watches["t"] == [Watch("other", date_offset=timedelta(hours=1), exact=True)]
