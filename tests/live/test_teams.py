"""With `multi_team`, where each team has its own DAG bundle, pools and executor."""

import json

from demo.sandbox import OURS

from .harness import Airflow

DAGS = """
from airflow.sdk import DAG
from kit import holder, many, single

holder("one")
single("long", "5h", pool="one")
single("short", "1m", pool="one")
single("tempted", {"one": "1h", "theirs": "1s"}, pool="one")
single("movable", {"one": "1h", "ours_too": "1s"}, pool="one")
with DAG("backlog", schedule=None, max_active_tasks=100):
    many(100, cost=1, gated="backlog")
single("on_the_shared_executor", "9h", executor="shared")
"""


def test_a_team_gets_our_order_and_moves_only_between_its_own_pools(tmp_path):
    kwargs = {"path": str(tmp_path / "dags")}
    bundle = {"name": "red", "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle", "kwargs": kwargs}
    settings = {
        "core.multi_team": "True",
        "core.simple_auth_manager_users": "admin:admin",
        "etlsched.max_delay": "100%",
    }
    with Airflow(
        tmp_path, [], {"one": 1, "ours_too": 1, "theirs": 1, "default_pool_red": 128}, settings=settings
    ) as airflow:
        for team, pools in (("red", "'one', 'ours_too'"), ("blue", "'theirs'")):
            airflow.sql("INSERT INTO team (name) VALUES (:team)", team=team)
            airflow.sql(f"UPDATE slot_pool SET team_name = :team WHERE pool IN ({pools})", team=team)
        airflow.env["AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST"] = json.dumps([bundle | {"team_name": "red"}])
        airflow.env["AIRFLOW__RED___CORE__EXECUTION_API_SERVER_URL"] = f"{airflow.url}/execution/"
        airflow.env["AIRFLOW__CORE__EXECUTOR"] = executors = f"shared:{OURS};red=small.LocalExecutor"
        (airflow.dags / "red.py").write_text(DAGS)
        airflow.parse()
        airflow.start_scheduler(executors)
        assert airflow.race("r", "long", "tempted", "short") == ["short", "tempted", "long"]
        airflow.trigger("movable", "r")
        airflow.finish("movable")
        assert (airflow.task("tempted").pool, airflow.task("movable").pool) == ("one", "ours_too")

        airflow.trigger("backlog", "r")
        airflow.wait_state("running", "backlog")
        airflow.trigger("on_the_shared_executor", "r")
        airflow.finish("on_the_shared_executor")
        assert sum(row.state == "scheduled" for row in airflow.tasks("backlog")) == 98
        assert "does not admit" not in airflow.log()
        airflow.open("backlog")
        airflow.assert_never_fell_back()
