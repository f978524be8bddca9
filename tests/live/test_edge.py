"""`attach` under an executor for which we have no class, with a real Edge worker."""

import pytest

from .harness import Airflow

pytest.importorskip("airflow.providers.edge3")

EDGE = "airflow.providers.edge3.executors.EdgeExecutor"
SETTINGS = {
    "core.executor": EDGE,
    "etlsched.attach": "true",
    "edge.api_enabled": "True",
    "edge.job_poll_interval": "1",
    "database.external_db_managers": "airflow.providers.edge3.models.db.EdgeDBManager",
}


def test_an_edge_worker_gets_tasks_in_our_order(tmp_path, postgres):
    airflow = Airflow(tmp_path, ["ordering"], {"one": 1}, postgres.url, SETTINGS)
    airflow.env["AIRFLOW__EDGE__API_URL"] = f"{airflow.url}/edge_worker/v1/rpcapi"
    with airflow:
        airflow.start_scheduler(EDGE)
        options = ["--edge-hostname", "127.0.0.1", "--pid", str(tmp_path / "edge.pid")]
        airflow.start("edge", ["airflow", "edge", "worker", *options])
        assert airflow.race("r", "long", "short", "due", "vip") == ["vip", "due", "short", "long"]
        airflow.assert_never_fell_back()
