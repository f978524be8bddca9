import os
import signal
from datetime import timedelta
from pathlib import Path

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from airflow_etlsched.etl import CsvFile
from airflow_etlsched.etl.diff import ApplyChangesOperator, SnapshotDiffOperator

HOME = Path(os.environ["AIRFLOW_HOME"])


class KilledAfterItsCommit(SnapshotDiffOperator):
    def execute(self, context):
        result = super().execute(context)
        if context["dag_run"].conf.get("kill") and context["ti"].try_number == 1:
            with (HOME / "a.csv").open("a") as source:
                source.write("late\n")
            os.kill(os.getpid(), signal.SIGKILL)
        return result


with DAG("databases"):
    orders = SnapshotDiffOperator(
        task_id="postgres",
        conn_id="shop",
        table="public.orders",
        key="id",
        state=HOME / "state" / "postgres",
        skip_if_unchanged=True,
        max_shrink="{{ dag_run.conf.get('max_shrink', '') }}",
    )
    orders >> EmptyOperator(task_id="load")
    SnapshotDiffOperator(
        task_id="sqlite",
        conn_id="till",
        sql="SELECT * FROM orders;",
        key="id",
        watermark="at",
        format="csv",
        state=HOME / "state" / "sqlite",
    )

with DAG("files"):
    KilledAfterItsCommit(
        task_id="killed", path=HOME / "a.csv", key="id", state=HOME / "state" / "a", retries=1, retry_delay=timedelta(0)
    )

with DAG("mapped"):
    SnapshotDiffOperator.partial(task_id="each", key="id").expand_kwargs(
        [{"path": str(HOME / f"{name}.csv"), "state": str(HOME / "state" / name)} for name in "bc"]
    )

with DAG("nightly"):
    state = f"{HOME}/state/{{{{ dag_run.conf.get('state', 'nightly') }}}}"
    export = CsvFile(f"{HOME}/{{{{ dag.dag_id }}}}.csv", header=["id", "amount"], types={"amount": int})
    capture = SnapshotDiffOperator(task_id="capture", path=export, key="id", state=state, skip_if_unchanged=True)
    capture >> ApplyChangesOperator(task_id="load", state=state, conn_id="warehouse", table="orders")
    capture >> EmptyOperator(task_id="alert", trigger_rule="one_failed")
