"""`make topology`: the services of docker/compose.yaml as local processes, running the example DAGs."""

from __future__ import annotations

import re
import shutil
import tempfile
from pathlib import Path

import yaml

from airflow_etlsched.report.terminal import print_table
from demo.sandbox import Sandbox
from demo.servers import Postgres, redis

ROOT = Path(__file__).parent.parent
EXAMPLES = ("clickstream", "nightly_sales")
TAKEN_OVER = ("CORE__EXECUTOR", "CORE__PARALLELISM", "ETLSCHED__INTERCHANGEABLE_POOLS")


def main() -> None:
    services = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())["services"]
    environment = services["scheduler"]["environment"]
    settings = {name.lower().replace("__", "."): environment[f"AIRFLOW__{name}"] for name in TAKEN_OVER}
    pools = {name: int(slots) for name, slots in re.findall(r"pools set (\w+) (\d+)", services["init"]["command"][-1])}
    with (
        tempfile.TemporaryDirectory() as home,
        Postgres() as database,
        redis() as broker,
        Sandbox(Path(home), database.url, settings | {"celery.broker_url": broker}) as airflow,
    ):
        for name in EXAMPLES:
            shutil.copy(ROOT / "dags" / f"{name}.py", airflow.dags)
        airflow.install(pools)
        airflow.start("dag-processor", services["dag-processor"]["command"])
        for name in ("fast-worker", "slow-worker"):
            apart = ["--skip-serve-logs", "--celery-hostname", name, "--pid", f"{home}/{name}.pid"]
            airflow.start(name, [*services[name]["command"], *apart])
        for dag_id in EXAMPLES:
            airflow.trigger(dag_id, "by_hand")
        airflow.start_scheduler(settings["core.executor"])

        def finished() -> bool:
            runs = airflow.sql("SELECT dag_id, state FROM dag_run")
            assert not [run for run in runs if run.state == "failed"], airflow.log()[-3000:]
            return all(run.state == "success" for run in runs) and any(run.dag_id == "traffic_report" for run in runs)

        airflow.wait_for("the example DAGs", finished, 600)
        query = "SELECT dag_id, pool, queue, count(*) FROM task_instance GROUP BY 1, 2, 3 ORDER BY 1, 2"
        print_table(["DAG", "pool", "queue", "tasks that succeeded"], airflow.sql(query))
        assert "stock ordering" not in airflow.log()
        print(airflow.run("etlsched", "doctor", check=False).stdout)


if __name__ == "__main__":
    main()
