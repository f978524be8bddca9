import re
import sqlite3
import sys
from datetime import date
from functools import partial
from pathlib import Path

import pytest
from jinja2 import Template

from airflow_etlsched.etl.diff import changes_since
from demo.sandbox import Sandbox
from tests.unit.etl.helpers import fetch, kinds

MANUAL = (Path(__file__).parents[2] / "docs" / "diff.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def test_the_examples_without_airflow(tmp_path):
    with Sandbox(tmp_path) as shell:
        assert [shell.run("sh", "-ec", script).stdout for script in blocks("sh")] == blocks("text")
        programs = [code for code in blocks("python") if "DAG(" not in code]
        for code in programs:
            shell.run(sys.executable, "-c", code)
    assert len(programs) == 2


def test_the_weekly_full_run():
    template = Template(re.search(r'watermark="({{.*}})"', MANUAL)[1])
    saturday, sunday = (template.render(dag_run={"run_after": date(2027, 1, day)}) for day in (2, 3))
    assert (saturday, sunday) == ("updated_at", "")


@pytest.mark.live
def test_the_example_dag(tmp_path):
    with Sandbox(tmp_path) as airflow:
        (airflow.dags / "orders.py").write_text(next(code for code in blocks("python") if "DAG(" in code))
        airflow.run("airflow", "db", "migrate")
        airflow.sql("CREATE TABLE orders AS SELECT 7 AS id")
        for name, file in (("SHOP", "airflow.db"), ("WAREHOUSE", "warehouse.db")):
            airflow.env[f"AIRFLOW_CONN_{name}"] = f'{{"conn_type": "sqlite", "host": "{tmp_path / file}"}}'
        airflow.run("airflow", "dags", "test", "orders")
        printed = airflow.run(sys.executable, "-c", blocks("python")[-1] + "load(0)").stdout
    (changes,) = changes_since(tmp_path / "state" / "orders", 0)
    assert kinds(changes) == {7: "insert"}
    assert fetch(partial(sqlite3.connect, tmp_path / "warehouse.db"), "SELECT * FROM orders") == [(7,)]
    assert f"Apply {changes.path} and store 1" in printed
