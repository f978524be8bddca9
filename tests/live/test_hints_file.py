"""`[etlsched] hints_file` on a real scheduler."""

import json

from .harness import FAULTY, Airflow

DAGS = """
from kit import holder, single  # airflow DAGs

holder("one")
single("a", pool="one")
single("b", pool="one", dag_options={"tags": ["mine"]})
"""
RULES = "- {{dag: a, hints: {{cost: {}}}}}\n- {{tag: mine, hints: {{cost: {}}}}}\n"


def test_a_change_reorders_waiting_runs_and_outlasts_a_bad_file(tmp_path):
    file = tmp_path / "hints.yaml"
    file.write_text(RULES.format("1m", "1h"))
    sandbox = Airflow(tmp_path, [], {"one": 1}, settings={"etlsched.hints_file": "hints.yaml"})
    (sandbox.dags / "unhinted.py").write_text(DAGS)
    with sandbox as airflow:
        airflow.start_scheduler(FAULTY)
        airflow.hold("one")
        airflow.enqueue("a")
        airflow.enqueue("b")
        file.write_text(RULES.format("1h", "1m"))
        (row,) = airflow.etlsched("estimates", "b")
        assert (row["seconds"], row["hints_from_file"]) == (60, {"cost": 2})
        assert "cost (line 1)" in airflow.run("etlsched", "estimates", "a").stdout

        (tmp_path / "new.yaml").write_text(RULES.format("1m", "soon"))
        (tmp_path / "new.yaml").replace(file)
        airflow.wait_for("the warning", lambda: "line 2: hint 'cost'" in airflow.log())
        airflow.open("one")
        airflow.finish("a", "b")
        assert airflow.queued_at("b") < airflow.queued_at("a")
        assert airflow.log().count("line 2: hint 'cost'") == 1
        airflow.assert_never_fell_back()

        file.write_text(RULES.format("2h", "2m"))
        airflow.run("etlsched", "export", "--out", "history.json")
        costs = {
            dag["dag_id"]: dag["tasks"][0]["cost"]
            for dag in json.loads((tmp_path / "history.json").read_text())["dags"]
        }
        assert (costs["a"], costs["b"]) == (7200, 120)
