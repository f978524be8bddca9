import shutil
from pathlib import Path

import pytest

from demo.sandbox import Sandbox


@pytest.mark.live
def test_the_example_dags_load_with_readable_hints(tmp_path):
    with Sandbox(tmp_path) as airflow:
        shutil.copytree(Path(__file__).parents[2] / "dags", airflow.dags, dirs_exist_ok=True)
        airflow.run("airflow", "db", "migrate")
        airflow.parse()
        findings = airflow.run("etlsched", "doctor", check=False).stdout
        assert "is ignored" not in findings
        assert findings.count("pool 'fast' does not exist") == 1
        assert "Did you mean" not in findings
        shown = airflow.run("etlsched", "inspect", "nightly_sales").stdout
        assert "extract_orders > keep_completed > join > publish" in shown
