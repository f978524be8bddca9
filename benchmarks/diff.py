"""Snapshot difference beside its peers: `python -m benchmarks.diff [peers] [shapes] [databases] [large]`.

Each figure is the CPU time and the peak memory of a process of its own, start-up and Spark's JVM included.
"""

from __future__ import annotations

import csv
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

ROWS = 5_000_000
REPEATS = 3

COLUMNS = {
    "customer": "(hash(i, 1) % 1000000)::INTEGER",
    "name": "'name-' || hash(i, 2) % 10000000",
    "email": "'user' || hash(i, 3) % 100000000 || '@example.com'",
    "status": "['new', 'paid', 'sent', NULL][1 + (hash(i, 4) % 4)::INTEGER]",
    "amount": "(hash(i, 5) % 10000000 / 100 + bump)::DECIMAL(12, 2)",
    "score": "hash(i, 6) % 1000000 / 7",
    "day": "DATE '2020-01-01' + (hash(i, 7) % 2000)::INTEGER",
    "seen": "TIMESTAMP '2020-01-01' + to_seconds((hash(i, 8) % 100000000)::BIGINT)",
    "active": "hash(i, 9) % 2 = 0",
}

DAG = """
from airflow.sdk import DAG
from airflow_etlsched.etl.diff import SnapshotDiffOperator
with DAG("bench"):
    SnapshotDiffOperator(task_id="t", path="{{ dag_run.conf.path }}", key="id", state="state")
"""


def generate(old: str, new: str, rows: str, key: str, shuffled: str) -> int:
    """Of the rows, 0.5% are updated, 0.25% deleted and 0.25% inserted. Returns how many that is."""
    import duckdb

    count = int(rows)
    values = ", ".join(f"{sql} AS {name}" for name, sql in COLUMNS.items())
    sides = {
        old: f"SELECT i, 0 AS bump FROM range({count}) t(i)",
        new: f"SELECT i, (i % 200 = 1)::INTEGER AS bump FROM range({count + count // 400}) t(i) "
        f"WHERE i % 400 <> 0 OR i >= {count}",
    }
    for salt, (path, numbers) in enumerate(sides.items()):
        order = f"ORDER BY hash(i, {20 + salt})" if shuffled else ""
        duckdb.execute(f"COPY (SELECT {key} AS id, {values} FROM ({numbers} {order})) TO '{path}'")
    return count // 100


def function(old: str, new: str, engine: str = "duckdb") -> int:
    from airflow_etlsched.etl.diff import diff

    return diff(old, new, key="id", out="out.parquet", engine=engine).total


def _connect(address: str) -> Any:
    return import_module("psycopg" if "://" in address else "sqlite3").connect(address)


def from_database(address: str) -> int:
    from airflow_etlsched.etl.diff import Database, diff

    old, new = (Database(lambda: _connect(address), table=name) for name in ("before", "after"))
    return diff(old, new, key="id", out="out.parquet").total


def polars_from_database(address: str) -> int:
    import polars as pl

    tables = (pl.read_database(f"SELECT * FROM {name}", _connect(address)) for name in ("before", "after"))
    return _polars_join(*(table.lazy() for table in tables))


def function_on_spark(old: str, new: str) -> int:
    return function(old, new, "spark")


def command(old: str, new: str) -> int:
    program = Path(sys.executable).with_name("etlsched")
    printed = subprocess.check_output([program, "diff", old, new, "--key", "id", "--out", "out.parquet", "--json"])
    return sum(json.loads(printed)[name] for name in ("inserted", "updated", "deleted"))


def polars(old: str, new: str) -> int:
    import polars as pl

    scan = partial(pl.scan_csv, infer_schema=False) if old.endswith(".csv") else pl.scan_parquet
    return _polars_join(scan(old), scan(new))


def _polars_join(before: Any, after: Any) -> int:
    import polars as pl

    differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"{name}_right")) for name in COLUMNS)
    joined = after.join(before, on="id", how="full")
    changed = joined.filter(pl.col("id").is_null() | pl.col("id_right").is_null() | differs).collect()
    changed.write_parquet("out.parquet")
    return changed.height


def _outer_join(old: str, new: str) -> str:
    differs = " OR ".join(f"o.{name} IS DISTINCT FROM n.{name}" for name in ("id", *COLUMNS))
    return f"SELECT n.*, o.id AS old_id FROM {old} o FULL JOIN {new} n ON o.id = n.id WHERE {differs}"


def bare_duckdb(old: str, new: str) -> int:
    import duckdb

    duckdb.execute("SET enable_progress_bar = false")
    return duckdb.execute(f"COPY ({_outer_join(repr(old), repr(new))}) TO 'out.parquet'").fetchall()[0][0]


def pyspark(old: str, new: str) -> int:
    from airflow_etlsched.etl.diff.spark import session_for

    session = session_for("spark")
    for name, path in (("before", old), ("after", new)):
        session.read.parquet(path).createTempView(name)
    session.sql(_outer_join("before", "after")).write.mode("overwrite").parquet("parts")
    return session.read.parquet("parts").count()


def datacompy(old: str, new: str) -> int:
    import pandas
    from datacompy import PandasCompare

    found = PandasCompare(pandas.read_parquet(old), pandas.read_parquet(new), join_columns="id")
    return len(found.df1_unq_rows) + len(found.df2_unq_rows) + len(found.all_mismatch())


def _inside(name: str, *arguments: str) -> None:
    changed = globals()[name](*arguments)
    if "spark" in name:  # a child's usage counts only once it has been waited for
        jvm = sys.modules["pyspark"].SparkContext._gateway.proc
        jvm.stdin.close()
        jvm.wait()
    own, children = resource.getrusage(resource.RUSAGE_SELF), resource.getrusage(resource.RUSAGE_CHILDREN)
    used = [children] if name == "command" else [own, children]
    print(json.dumps([changed, sum(u.ru_utime + u.ru_stime for u in used), sum(u.ru_maxrss for u in used) * 1024]))


def _measure(name: str, *arguments: object) -> list[float]:
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "SPARK_LOCAL_IP": "127.0.0.1"}
    env["PYSPARK_SUBMIT_ARGS"] = "--driver-memory 4g pyspark-shell"
    call = [sys.executable, "-m", "benchmarks.diff", "--inside", name, *map(str, arguments)]
    done = subprocess.run(call, env=env, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{name} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def _show(name: str, seconds: float, peak: float) -> None:
    print(f"  {name:22}{seconds:8.1f} CPU s{peak / 1e9:8.2f} GB", flush=True)


def _operator(old: str, new: str, expected: int) -> None:
    """All of `airflow dags test`, so Airflow's start-up is in it."""
    from airflow_etlsched.etl.diff import changes_since
    from demo.sandbox import Sandbox

    with Sandbox(Path("airflow").resolve()) as airflow:
        (airflow.dags / "bench.py").write_text(DAG)
        airflow.run("airflow", "db", "migrate")
        for name, path in (("operator, first run", old), ("operator", new)):
            call = ["airflow", "dags", "test", "bench", "--conf", json.dumps({"path": os.path.abspath(path)})]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            used = os.wait4(subprocess.Popen(call, env=airflow.env, cwd=airflow.home, **quiet).pid, 0)[2]
            _show(name, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)
        assert changes_since(airflow.home / "state", 1)[0].total == expected
    shutil.rmtree("airflow")


def _contest(title: str, rows: int, names: str, key: str = "i", shuffled: bool = False, kind: str = "parquet") -> None:
    print(f"{rows:,} rows, {title}", flush=True)
    old, new = f"old.{kind}", f"new.{kind}"
    expected = int(_measure("generate", old, new, rows, key, "yes" * shuffled)[0])
    for name in names.split():
        if name == "operator":
            _operator(old, new, expected)
        else:
            _time(name, expected, old, new)


def _time(name: str, expected: int, *arguments: str) -> None:
    """The median run; a long one is not repeated."""
    runs = [_measure(name, *arguments)]
    while len(runs) < REPEATS and runs[0][1] < 10:
        runs.append(_measure(name, *arguments))
    assert all(changed == expected for changed, _, _ in runs), f"{name} found {runs[0][0]}, not {expected}"
    _show(name, *sorted(runs, key=lambda run: run[1])[len(runs) // 2][1:])


def load(address: str, rows: str) -> int:
    expected = generate("before.csv", "after.csv", rows, "i", "")
    types = ["bigint", "int", "text", "text", "text", "numeric(12,2)", "float8", "date", "timestamp", "boolean"]
    columns = ", ".join(map(" ".join, zip(("id", *COLUMNS), types, strict=True)))
    with _connect(address) as connection:
        for name in ("before", "after"):
            connection.execute(f"CREATE TABLE {name} ({columns})")
            with open(f"{name}.csv") as file:
                next(file)
                if "://" in address:
                    with connection.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv)") as copy:
                        shutil.copyfileobj(file, copy)
                else:
                    connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * 10)})", csv.reader(file))
    return expected


def _databases(rows: int) -> None:
    """The server's own time is not counted."""
    from demo.servers import Postgres

    with Postgres() as server:
        for title, address in (("PostgreSQL", server.url.replace("+psycopg2", "")), ("SQLite", "shop.db")):
            print(f"{rows:,} rows, {title}", flush=True)
            expected = int(_measure("load", address, rows)[0])
            for name in ("from_database", "polars_from_database"):
                _time(name, expected, address)


def main(parts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if "peers" in parts:
            everyone = "function command polars bare_duckdb datacompy pyspark function_on_spark operator"
            _contest("sorted by an integer key", ROWS, everyone)
        if "shapes" in parts:
            _contest("shuffled", ROWS, "command polars", shuffled=True)
            _contest("random text keys", ROWS, "command polars", key="md5(i::VARCHAR)", shuffled=True)
            _contest("CSV", ROWS, "command polars", kind="csv")
            _contest("a small table", 10_000, "function command polars datacompy operator")
        if "databases" in parts:
            _databases(ROWS // 5)
        if "large" in parts:
            _contest("sorted by an integer key", 10 * ROWS, "command")
            _contest("shuffled", 10 * ROWS, "command", shuffled=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--inside"]:
        _inside(*sys.argv[2:])
    else:
        main(sys.argv[1:] or ["peers", "shapes", "databases", "large"])
