"""Each published method in the executor, the adaptive policy as it is steered, and our metrics."""

import json
import socket
import sys
import time
import zlib

import pytest

from demo.sandbox import OURS

from .harness import FAULTY, HERE, Airflow

ORDERS = {
    "chain bulky quick": ("rr", "fifo", "easy", "mcm", "mcmp"),
    "quick bulky chain": ("lifo", "mcms", "mcmsp", "hybd", "owm"),
    "bulky chain quick": ("mc", "mm"),
    "chain quick bulky": ("sjf",),
}
METRICS = ("planning_time", "held_tasks", "reservations", "gap_fills", "moves", "estimate_error")
READ_STORE = """
import time
from airflow.utils.session import create_session
from airflow_etlsched.plugin.store import boosts, heartbeat, objectives

time.time = lambda: 1800000000.0
with create_session() as session:
    print(boosts.read_boosts(session, 0), heartbeat.policy_in_force(session), objectives.read_objectives(session))
"""
DUE = """
from airflow.sdk import DAG, chain
from airflow.timetables.trigger import CronTriggerTimetable
from kit import single, step

hourly = CronTriggerTimetable("0 * * * *", timezone="UTC", run_immediately=True)
single("hourly", dag_options={"schedule": hourly}, cost="30m", gated="steps", pool="lone", priority_weight=2)
with DAG("steps", schedule=None):
    chain(*(step(f"t{n}", "15m", gated="steps", pool="lone") for n in range(16)))
"""


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    with Airflow(tmp_path_factory.mktemp("airflow"), ["methods"], {"one": 1}) as airflow:
        airflow.start_scheduler(FAULTY)
        yield airflow


@pytest.mark.parametrize(("policy", "order"), [(name, order) for order, names in ORDERS.items() for name in names])
def test_each_method_orders_a_real_queue(airflow, policy, order):
    airflow.fault(f"policy {policy}")
    found = airflow.race(policy, *(f"{policy}_{name}" for name in ("chain", "bulky", "quick")))
    assert found == [f"{policy}_{name}" for name in order.split()]
    airflow.assert_never_fell_back()


def test_doctor_sees_that_short_tasks_wait_though_never_for_long(airflow):
    airflow.hold("one", "doctor")
    for number in range(3):
        airflow.enqueue("default_quick", run_id=f"d{number}")
    time.sleep(3)
    airflow.open("one")
    airflow.wait_run("default_quick", "d2")
    assert "their order matters" in airflow.run("etlsched", "doctor", check=False).stdout


def test_objectives_need_the_adaptive_policy(airflow):
    refused = airflow.run("etlsched", "objectives", "memory", check=False)
    assert refused.returncode == 2
    assert "no scheduler is running etlsched's adaptive policy" in refused.stderr


def test_the_adaptive_policy_follows_objectives_that_change_while_it_runs(airflow):
    def first_to_go(hoard, has_chosen):
        airflow.hold("one", hoard)
        for dag_id in (hoard, f"quick_{hoard}"):
            airflow.enqueue(dag_id)
        has_chosen()
        airflow.open("one")
        airflow.finish(hoard, f"quick_{hoard}")
        return min((hoard, f"quick_{hoard}"), key=airflow.queued_at)

    def aim_at_memory():
        assert airflow.etlsched("objectives", "Memory")["objectives"] == {"memory": 1}
        airflow.wait_for("the choice", lambda: "for {'memory': 1.0}" in airflow.log())

    airflow.start_scheduler(OURS, {"etlsched.policy": "adaptive", "etlsched.objectives": "turnaround=3, lateness=1"})
    assert first_to_go("hoard1", lambda: None) == "quick_hoard1"
    assert first_to_go("hoard2", aim_at_memory) == "hoard2"
    assert airflow.etlsched("objectives", "--reset")["objectives"] == {"turnaround": 0.75, "lateness": 0.25}
    airflow.assert_never_fell_back()


def test_metrics_reach_statsd(airflow):
    with socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 0))
        collector.settimeout(30)
        statsd = {"on": "True", "host": "127.0.0.1", "port": str(collector.getsockname()[1])}
        settings = {f"metrics.statsd_{name}": value for name, value in statsd.items()}
        airflow.start_scheduler(OURS, settings | {"metrics.metrics_allow_list": "etlsched"})
        airflow.race("metrics", "rr_quick", "rr_bulky")
        received = ""
        while not all(f"etlsched.{name}:" in received for name in METRICS):
            received += collector.recv(4096).decode() + "\n"
        assert "etlsched.held_tasks:2|g" in received


def test_boosts_presence_and_objectives_of_format_1_still_open(airflow):
    airflow.stop("scheduler")
    for kind, value in json.loads((HERE.parent / "samples" / "store-1.json").read_text()).items():
        airflow.sql("DELETE FROM etlsched_store WHERE kind = :kind", kind=kind)
        packed = zlib.compress(json.dumps(value).encode())
        airflow.sql("INSERT INTO etlsched_store VALUES (:kind, 'scheduler', :packed)", kind=kind, packed=packed)
    assert airflow.run(sys.executable, "-c", READ_STORE).stdout.splitlines()[-1] == (
        "{('load', 'nightly'): 1800000000.0} default {'turnaround': 0.75, 'memory': 0.25}"
    )


def test_the_forecast_counts_runs_that_a_schedule_makes_due(airflow):
    """An hourly run takes the one slot for 30 minutes in each hour, between the steps of a run of four hours."""
    (airflow.dags / "due.py").write_text(DUE)
    airflow.set_pool("lone", 1)
    airflow.parse()
    airflow.trigger("steps", "r")
    airflow.start_scheduler(OURS)
    airflow.wait_for("a start", lambda: airflow.sql("SELECT 1 FROM task_instance WHERE state = 'running'"))
    (outlook,) = airflow.etlsched("eta", "steps")["runs"]
    airflow.open("steps")
    assert 7 * 3600 < outlook["finish"] - time.time() < 9.5 * 3600
