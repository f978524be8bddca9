"""On a real Airflow."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from airflow_etlsched.etl import InputError
from airflow_etlsched.etl.diff import changes_since
from demo.sandbox import OURS, Sandbox
from tests.unit.etl.helpers import execute, fetch, kinds

HERE = Path(__file__).parent
pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    settings = {"scheduler.scheduler_idle_sleep_time": "0.2", "core.parallelism": "2"}
    with Sandbox(tmp_path_factory.mktemp("airflow"), settings=settings) as sandbox:
        shutil.copy(HERE / "dags" / "shop.py", sandbox.dags)
        sandbox.install({})
        sandbox.start_scheduler(OURS)
        yield sandbox


def finished(airflow, dag_id, run_id):
    """Each task's state, once the run has ended."""
    run = f"/api/v2/dags/{dag_id}/dagRuns/{run_id}"
    airflow.wait_for(f"{run_id} to end", lambda: airflow.api("GET", run)["state"] in ("success", "failed"), 240)
    return {each["task_id"]: each["state"] for each in airflow.api("GET", f"{run}/taskInstances")["task_instances"]}


def play(airflow, dag_id, run_id, **options):
    airflow.trigger(dag_id, run_id, **options)
    return finished(airflow, dag_id, run_id)


def xcom(airflow, dag_id, run_id, task_id, key="return_value"):
    entry = f"/api/v2/dags/{dag_id}/dagRuns/{run_id}/taskInstances/{task_id}/xcomEntries/{key}?stringify=false"
    return airflow.api("GET", entry)["value"]


def logs(airflow):
    return "".join(path.read_text() for path in (airflow.home / "logs").rglob("*.log"))


def test_databases_through_connections(airflow, postgres):
    address, file = postgres.url.replace("+psycopg2", ""), airflow.home / "till.db"
    server = urlsplit(address)
    password = server.password
    shop = {"conn_type": "postgres", "host": "127.0.0.1", "login": "airflow", "password": password}
    shop |= {"schema": "postgres", "port": server.port}
    airflow.api("POST", "/api/v2/connections", {"connection_id": "shop", **shop})
    airflow.api("POST", "/api/v2/connections", {"connection_id": "till", "conn_type": "sqlite", "host": str(file)})
    databases = partial(psycopg.connect, address), partial(sqlite3.connect, file)
    for connect in databases:
        execute(connect, "CREATE TABLE orders (id int, at date);\nINSERT INTO orders VALUES (1, '2020-01-01')")

    assert play(airflow, "databases", "first") == {"postgres": "success", "sqlite": "success", "load": "success"}
    execute(databases[1], "INSERT INTO orders VALUES (2, '2020-01-02')")
    assert play(airflow, "databases", "quiet") == {"postgres": "success", "sqlite": "success", "load": "skipped"}
    assert xcom(airflow, "databases", "quiet", "postgres")["sequence"] == 2
    assert xcom(airflow, "databases", "quiet", "postgres", "etlsched_rows") == {"in": 1, "out": 0}
    assert xcom(airflow, "databases", "quiet", "sqlite", "etlsched_rows") == {"in": 2, "out": 1}
    result = Path(xcom(airflow, "databases", "quiet", "sqlite")["path"])
    assert result.read_text() == "id,at,_change\n2,2020-01-02,insert\n"

    command = "etlsched diff orders --old-conn shop --new-conn till --key id --out both.csv --json"
    assert json.loads(airflow.run(*command.split(), "select * from orders").stdout)["inserted"] == 1

    execute(databases[0], "TRUNCATE orders")
    assert play(airflow, "databases", "empty")["postgres"] == "failed"
    assert play(airflow, "databases", "allowed", conf={"max_shrink": "100%"})["load"] == "success"
    assert kinds(*changes_since(airflow.home / "state" / "postgres", 2)) == {1: "delete"}
    assert "looks empty" in logs(airflow) and password not in logs(airflow)


def test_a_kill_a_cleared_run_a_past_date_and_a_lost_state(airflow):
    (airflow.home / "a.csv").write_text("id\nearly\n")
    assert play(airflow, "files", "one", conf={"kill": True}) == {"killed": "success"}
    first = xcom(airflow, "files", "one", "killed")
    play(airflow, "files", "two")

    airflow.api("POST", "/api/v2/dags/files/dagRuns/one/clear", {"dry_run": False})
    assert finished(airflow, "files", "one") == {"killed": "success"}
    assert airflow.api("GET", "/api/v2/dags/files/dagRuns/one/taskInstances/killed")["try_number"] == 3
    assert xcom(airflow, "files", "one", "killed") == first
    assert play(airflow, "files", "past", logical_date="2020-01-01T00:00:00Z") == {"killed": "skipped"}
    assert list(map(kinds, changes_since(airflow.home / "state" / "a", 0))) == [{"early": "insert"}, {"late": "insert"}]

    shutil.rmtree(airflow.home / "state" / "a")
    assert play(airflow, "files", "lost") == {"killed": "failed"}
    assert "name a new folder" in logs(airflow)


def test_a_load_that_failed_is_not_skipped_on_a_quiet_night(airflow):
    warehouse = partial(sqlite3.connect, file := airflow.home / "warehouse.db")
    airflow.api("POST", "/api/v2/connections", {"connection_id": "warehouse", "conn_type": "sqlite", "host": str(file)})
    (airflow.home / "nightly.csv").write_text("007,5\n8,6\n")
    execute(warehouse, "CREATE TABLE orders (id, amount CHECK (amount < 0))")
    assert play(airflow, "nightly", "broken") == {"capture": "success", "load": "failed", "alert": "skipped"}
    execute(warehouse, "DROP TABLE orders")
    assert play(airflow, "nightly", "mended")["load"] == "success"
    assert fetch(warehouse, "SELECT * FROM orders") == [("007", 5), ("8", 6)]
    assert xcom(airflow, "nightly", "mended", "load") == {"sequence": 2, "rows": 2, "reloaded": True}
    assert [play(airflow, "nightly", name)["load"] for name in ("quiet", "calm")] == ["skipped"] * 2

    (airflow.home / "nightly.csv").write_text("007,5\n")
    assert play(airflow, "nightly", "anew", conf={"state": "anew"})["load"] == "success"
    assert fetch(warehouse, "SELECT * FROM orders") == [("007", 5)]
    with pytest.raises(InputError, match="started over after result 2"):
        changes_since(airflow.home / "state" / "anew", 2)


def test_a_mapped_task(airflow):
    for name in "bc":
        (airflow.home / f"{name}.csv").write_text(f"id\n{name}\n")
    play(airflow, "mapped", "one")
    for name in "bc":
        assert kinds(*changes_since(airflow.home / "state" / name, 0)) == {name: "insert"}


def test_the_example_keeps_its_target_equal_to_the_source(tmp_path):
    with Sandbox(tmp_path) as airflow:
        shutil.copy(HERE.parents[2] / "dags" / "incremental_load.py", airflow.dags)
        airflow.run("airflow", "db", "migrate")
        home = tmp_path / "incremental_load"
        for day in ("2027-01-01", "2027-01-02", "2027-01-04"):
            airflow.run("airflow", "dags", "test", "incremental_load", day)
            with closing(sqlite3.connect(home / "warehouse.db")) as warehouse:
                target = warehouse.execute("SELECT * FROM orders").fetchall()
            source = list(csv.reader((home / f"orders-{day}.csv").read_text().splitlines()))[1:]
            assert sorted(map(list, target)) == sorted(source)
        counts = [(each.inserted, each.updated, each.deleted) for each in changes_since(home / "state", 0)]
        assert counts == [(1000, 0, 0), (20, 40, 20), (40, 70, 40)]
