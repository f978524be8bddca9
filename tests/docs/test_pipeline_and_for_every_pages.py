import re
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import pyarrow.parquet as pq
import pytest


def run_example(page, number, folder, then=""):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    example = re.findall(r"```python\n(.*?)```", text, re.DOTALL)[number]
    assert example.count("\n") <= 10
    (folder / "example.py").write_text(example + then)
    command = ["env", f"AIRFLOW_HOME={folder}", sys.executable, "example.py"]
    return subprocess.check_output(command, cwd=folder, text=True)


def test_the_pipeline_example(tmp_path):
    (tmp_path / "orders.csv").write_text(
        "email,zip,status,quantity,price\na@x,90210,paid,2,1.5\nb@x,00700,paid,1,4\nc@x,90210,void,9,9\n"
    )
    assert "selectivity" in run_example("pipeline.md", 0, tmp_path)
    assert (tmp_path / "revenue.csv").read_text() == "zip,revenue\n00700,4\n90210,3\n"
    assert pq.read_table(tmp_path / "paid.parquet")["email"][0].as_py() == sha256(b"a@x").hexdigest()


def test_the_for_every_example(tmp_path):
    assert run_example("for-every.md", 0, tmp_path) == "39994\n"


@pytest.mark.live
def test_the_group_example(tmp_path):
    shown = run_example("for-every.md", 1, tmp_path, "print(balances.output.operator.downstream_task_ids)")
    assert shown.splitlines()[-1] == "{'publish'}"
