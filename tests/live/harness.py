import json
import os
import shutil
from pathlib import Path

from demo.sandbox import Sandbox, seconds

HERE = Path(__file__).parent
FAULTY = "faults.LocalExecutor"
# With this set, the executors in `faults` are Airflow's own, and we come in through `[etlsched] attach`.
ATTACH = {"etlsched.attach": os.environ.get("ETLSCHED_ATTACH", "false")}


class Airflow(Sandbox):
    def __init__(self, home, dag_files, pools, database=None, settings=None, prefix=""):
        quick = {"scheduler.scheduler_idle_sleep_time": "0.2", "core.max_active_runs_per_dag": "64"}
        super().__init__(home, database, quick | ATTACH | (settings or {}), prefix)
        self.env["PYTHONPATH"] = str(HERE / "support")
        self.pools = pools
        (home / "gates").mkdir()
        for name in dag_files:
            shutil.copy(HERE / "dags" / f"{name}.py", self.dags)

    def __enter__(self):
        try:
            self.install(self.pools)
        except BaseException:
            self.__exit__()
            raise
        return self

    def start_worker(self, queue, concurrency):
        self.stop(queue)
        pid_file = self.home / f"{queue}.pid"
        pid_file.unlink(missing_ok=True)
        command = ["env", f"WORKER={queue}", "airflow", "celery", "worker", "--skip-serve-logs", "--queues", queue]
        options = ["--concurrency", str(concurrency), "--celery-hostname", f"{queue}@test", "--pid", str(pid_file)]
        self.start(queue, [*command, *options])

    def open(self, gate):
        (self.home / "gates" / gate).touch()

    def close(self, gate):
        (self.home / "gates" / gate).unlink(missing_ok=True)

    def fault(self, kind):
        (self.home / "fault").write_text(kind)

    def tasks(self, dag_id, task_id="t", run_id="r"):
        live = self.sql(
            "SELECT * FROM task_instance WHERE dag_id = :d AND task_id = :t AND run_id = :r",
            d=dag_id,
            t=task_id,
            r=run_id,
        )
        return [row for row in live if getattr(row, "working_set", True)]

    def task(self, dag_id, task_id="t", run_id="r"):
        return self.tasks(dag_id, task_id, run_id)[0]

    def queued_at(self, dag_id, task_id="t", run_id="r"):
        return seconds(self.task(dag_id, task_id, run_id).queued_dttm)

    def wait_state(self, state, dag_id, task_id="t", run_id="r"):
        rows = lambda: [row for row in self.tasks(dag_id, task_id, run_id) if row.state == state]  # noqa: E731
        return self.wait_for(f"{dag_id}.{task_id} to be {state}", rows, timeout=90)[0]

    def wait_run(self, dag_id, run_id="r"):
        query = "SELECT state FROM dag_run WHERE dag_id = :d AND run_id = :r AND state IN ('success', 'failed')"
        (row,) = self.wait_for(f"{dag_id} to end", lambda: self.sql(query, d=dag_id, r=run_id))
        assert row.state == "success"

    def finish(self, *dag_ids, run_id="r"):
        for dag_id in dag_ids:
            self.wait_run(dag_id, run_id)

    def hold(self, pool, run_id="r"):
        self.close(pool)
        self.trigger(f"hold_{pool}", run_id)
        self.wait_state("running", f"hold_{pool}", run_id=run_id)

    def enqueue(self, dag_id, task_id="t", run_id="r", **options):
        self.trigger(dag_id, run_id, **options)
        self.wait_state("scheduled", dag_id, task_id, run_id)

    def race(self, run_id, *dag_ids):
        """The order in which the DAGs' first tasks get the one slot of pool `one`, having arrived as given."""
        self.hold("one", run_id)
        for dag_id in dag_ids:
            self.enqueue(dag_id, run_id=run_id)
        self.open("one")
        self.finish(*dag_ids, run_id=run_id)
        return sorted(dag_ids, key=lambda dag_id: self.queued_at(dag_id, run_id=run_id))

    def abandon(self, dag_id, run_id="r"):
        self.api("PATCH", f"/api/v2/dags/{dag_id}/dagRuns/{run_id}", {"state": "failed"})

    def pause(self, dag_id, paused=True):
        self.api("PATCH", f"/api/v2/dags/{dag_id}", {"is_paused": paused})

    def executions(self):
        return [line.split() for line in (self.home / "executions").read_text().splitlines()]

    def etlsched(self, *arguments, settings=None):
        return json.loads(self.run("etlsched", *arguments, "--json", settings=settings).stdout)

    def assert_never_fell_back(self, name="scheduler"):
        assert self.is_running(name)
        assert not [
            line
            for line in self.log(name).splitlines()
            if "etlsched:" in line and ("stock ordering" in line or "[error" in line)
        ]
