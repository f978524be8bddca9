import socket

from demo.sandbox import OURS

from .harness import Airflow

NAMES = ("planning_time", "held_tasks", "reservations", "gap_fills", "moves", "estimate_error")


def test_metrics_reach_statsd(tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as collector, Airflow(tmp_path, ["ordering"], {"one": 1}) as airflow:
        collector.bind(("127.0.0.1", 0))
        collector.settimeout(30)
        statsd = {"on": "True", "host": "127.0.0.1", "port": str(collector.getsockname()[1])}
        settings = {f"metrics.statsd_{name}": value for name, value in statsd.items()}
        airflow.start_scheduler(OURS, settings | {"metrics.metrics_allow_list": "etlsched"})
        airflow.hold("one")
        for run_id in ("a", "b"):
            airflow.enqueue("short", run_id=run_id)
        airflow.open("one")
        received = ""
        while not all(f"etlsched.{name}:" in received for name in NAMES):
            received += collector.recv(4096).decode() + "\n"
        assert "etlsched.held_tasks:2|g" in received
