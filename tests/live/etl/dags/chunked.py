import os
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG, Variable, get_current_context, task
from airflow.sdk.exceptions import AirflowSkipException

from airflow_etlsched.etl import Query, RowFailed, for_every, for_every_group

HOME = Path(os.environ["AIRFLOW_HOME"])
RETRY = {"retries": 1, "retry_delay": timedelta(seconds=1)}


def note(*words):
    with (HOME / "executions").open("a") as file:
        print(*words, file=file)


def flaky(number):
    task = get_current_context()["ti"]
    if number == 25 and task.try_number == 1:
        raise ValueError("not yet")
    note(task.task_id, number)
    return number


def load(number):
    with (HOME / "target").open("a") as file:
        print(flaky(number), file=file)


def fails_until_mended(number):
    if number == 5 and not (HOME / "gates" / "mended").exists():
        raise ValueError("broken")
    note("cleared", number)


with DAG("in_a_task", schedule=None):

    @task(**RETRY)
    def retried():
        return for_every(range(40), flaky, chunk_size=10, parallel=2, processes=True, reduce=sum, progress=True)

    @task(**RETRY)
    def twice():
        first = for_every(range(10), lambda number: note("first", number) or number, reduce=sum, progress=True)
        return first + for_every(range(40), flaky, reduce=sum, progress=True)

    @task(**RETRY)
    def reloaded():
        (HOME / "target").write_text("")
        for_every(range(40), load, chunk_size=10)

    @task
    def sdk():
        in_threads = for_every(["greeting"] * 4, lambda key: Variable.get(key), parallel=2)
        try:
            for_every(["greeting"], lambda key: Variable.get(key, "missing"), processes=True)
        except RowFailed as failure:
            return [in_threads, str(failure), Variable.get("greeting")]

    @task
    def skipped():
        def skip(number):
            raise AirflowSkipException

        for_every(range(3), skip, parallel=2)

    @task
    def by_connection_id():
        query = Query("SELECT n FROM generate_series(1, %s) AS n", "warehouse", [10])
        return for_every(query, lambda n: n if n % 2 else None)

    retried(), twice(), reloaded(), sdk(), skipped(), by_connection_id()

with DAG("cleared", schedule=None):
    task(lambda: for_every(range(8), fails_until_mended, progress=True), task_id="t")()

with DAG("million", schedule=None):
    for_every_group(
        lambda dag_run: ({"number": n} for n in range(dag_run.conf["rows"])),
        lambda number: number,
        group_id="g",
        chunk_size=100,
        parallel=2,
        reduce=lambda results: [number == result for number, result in enumerate(results)].count(True),
        params={"etlsched": {"cost": "7s"}},
    )

with DAG("groups", schedule=None):
    numbers = task(lambda: list(range(40)), task_id="numbers")()
    for_every_group(numbers, flaky, chunk_size=20, reduce=list, folder=f"file://{HOME}/objects", **RETRY)
    stopping = for_every_group(
        [{"text": "{{ braces }}", "n": n} for n in range(9)],
        lambda text, n, scratch: (scratch / "out").write_text(f"{text}{n}") and scratch / "out",
        group_id="stopping",
        chunk_size=3,
        parallel=1,
        scratch=True,
        until=lambda path: path.read_text().endswith("4"),
        reduce=lambda paths: [path.read_text() for path in paths],
    )
    numbers >> stopping
    for_every_group([], print, group_id="empty")
