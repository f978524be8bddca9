"""The load step beside a hand-written COPY and MERGE, on PostgreSQL: `python -m benchmarks.load [ROWS]`.

Each load is a process of its own. Its CPU time includes the server's, and is steady even on a busy machine.
"""

from __future__ import annotations

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from statistics import median

import psycopg

from .diff import COLUMNS

REPEATS = 5
NAMES = ["id", *COLUMNS]


def prepare(address: str, folder: str, rows: str) -> None:
    """A loaded table, and one pending result: of its rows, 80% are updates, 10% inserts and 10% deletes."""
    import duckdb

    from airflow_etlsched.etl.diff import apply_changes
    from airflow_etlsched.etl.diff.capture import Capture
    from airflow_etlsched.etl.diff.options import Options
    from airflow_etlsched.etl.diff.state import CaptureRun, StateStore

    count, values = int(rows), ", ".join(f"{sql} AS {name}" for name, sql in COLUMNS.items())
    capture = Capture(
        f"{folder}/source.parquet", StateStore(f"{folder}/state", "duckdb"), Options(["id"], max_shrink=1)
    )
    for day in (0, 1):
        numbers = f"SELECT i, {day} AS bump FROM range({day * count // 10}, {count * (9 + day) // 10}) t(i)"
        duckdb.execute(f"COPY (SELECT i AS id, {values} FROM ({numbers})) TO '{capture.source}'")
        changes = capture.run(CaptureRun("bench", str(day), -1, datetime.now(UTC)))
        if not day:
            apply_changes(f"{folder}/state", partial(psycopg.connect, address), "orders")
    assert changes and changes.total == count
    duckdb.execute(f"COPY (FROM '{changes.path}') TO '{folder}/changes.csv' (HEADER false)")


def ours(address: str, folder: str) -> None:
    from airflow_etlsched.etl.diff import apply_changes

    assert not apply_changes(f"{folder}/state", partial(psycopg.connect, address), "orders").reloaded


def by_hand(address: str, folder: str) -> None:
    """It is handed the changes as CSV, so it has nothing to convert."""
    with psycopg.connect(address) as connection, open(f"{folder}/changes.csv", "rb") as file:
        connection.execute("CREATE TEMP TABLE s (LIKE orders, _change text)")
        with connection.cursor().copy("COPY s FROM STDIN (FORMAT csv)") as copy:
            while block := file.read(1 << 20):
                copy.write(block)
        connection.execute("ANALYZE s")
        connection.execute(
            "MERGE INTO orders t USING s ON t.id = s.id WHEN MATCHED AND _change = 'delete' THEN DELETE "
            f"WHEN MATCHED THEN UPDATE SET {', '.join(f'{name} = s.{name}' for name in COLUMNS)} "
            f"WHEN NOT MATCHED THEN INSERT VALUES ({', '.join(f's.{name}' for name in NAMES)})"
        )


def _in_a_process(name: str, *arguments: object) -> list[float]:
    call = [sys.executable, "-m", "benchmarks.load", "--inside", name, *map(str, arguments)]
    return json.loads(subprocess.check_output(call, cwd=Path(__file__).parents[1]).splitlines()[-1])


def _server_seconds(admin: psycopg.Connection) -> float:
    """The CPU time of the server's sessions that have ended, which Linux adds to their parent's."""

    def facts(pid: object) -> list[str]:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()

    time.sleep(1)  # for the last one to end
    return sum(map(int, facts(facts(admin.info.backend_pid)[1])[13:15])) / os.sysconf("SC_CLK_TCK")


def main(rows: int) -> None:
    from demo.servers import Postgres

    with Postgres() as server, tempfile.TemporaryDirectory() as folder:
        address = server.url.replace("+psycopg2", "")
        with psycopg.connect(address, autocommit=True) as admin:
            admin.execute("CREATE DATABASE loaded")
            _in_a_process("prepare", f"{address}?dbname=loaded", folder, rows)
            with psycopg.connect(address, dbname="loaded", autocommit=True) as connection:
                connection.execute("VACUUM ANALYZE")
            runs: dict[str, list[list[float]]] = {"ours": [], "by_hand": []}
            digests = set()
            for name in [*runs] * REPEATS:
                admin.execute("CREATE DATABASE trial TEMPLATE loaded")
                admin.execute("CHECKPOINT")
                before = _server_seconds(admin)
                wall, cpu, peak = _in_a_process(name, f"{address}?dbname=trial", folder)
                runs[name].append([wall, cpu + _server_seconds(admin) - before, peak])
                with psycopg.connect(address, dbname="trial") as connection:
                    digests.add(connection.execute("SELECT sum(hashtext(orders::text)) FROM orders").fetchone())
                admin.execute("DROP DATABASE trial WITH (FORCE)")
    assert len(digests) == 1, "the tables differ"
    print(f"{rows:,} changed rows")
    for name, measured in runs.items():
        wall, cpu, peak = map(median, zip(*measured, strict=True))
        print(f"  {name:10}{wall:8.1f} s{cpu:8.1f} CPU s{peak / 1e6:8.0f} MB")
    for number, what in enumerate(("wall", "CPU")):
        ratios = [mine[number] / theirs[number] for mine, theirs in zip(*runs.values(), strict=True)]
        print(f"  {median(ratios):.2f} times the {what} time, from {min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--inside"]:
        began, used = time.perf_counter(), time.process_time()
        globals()[sys.argv[2]](*sys.argv[3:])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print(json.dumps([time.perf_counter() - began, time.process_time() - used, peak]))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
