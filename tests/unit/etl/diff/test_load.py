import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import count
from pathlib import Path

import duckdb
import psycopg2
import pyarrow as pa
import pytest

from airflow_etlsched.etl import Database, InputError
from airflow_etlsched.etl.diff import Applied, apply_changes

from ..helpers import execute, fetch
from .runs import capture

SAMPLES = Path(__file__).parents[3] / "samples"


@pytest.fixture(
    params=["sqlite", "duckdb", *(pytest.param(name, marks=pytest.mark.live) for name in ("psycopg", "psycopg2"))]
)
def connect(request, tmp_path):
    if request.param == "psycopg2":
        return partial(psycopg2.connect, request.getfixturevalue("address"))
    if request.param == "psycopg":
        return partial(request.getfixturevalue("pg"), autocommit=True)
    return partial({"sqlite": sqlite3, "duckdb": duckdb}[request.param].connect, str(tmp_path / "warehouse"))


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def take(save, state):
    days = count(1)
    return lambda source, into=state, **options: capture(save(source), into, next(days), max_shrink=1, **options)


def held(connect, columns="*"):
    return fetch(connect, f"SELECT {columns} FROM t ORDER BY 1")


def test_pending_results_are_applied_in_order_and_once(connect, take, state):
    take({"id": [1, 2, 3], "v": ["a", "", None]})
    assert apply_changes(state, connect, "t") == Applied(sequence=1, rows=3, reloaded=True)
    assert held(connect) == [(1, "a"), (2, ""), (3, None)]
    take({"id": [1, 2, 4], "v": ["b", "", "new"]})
    take({"id": [1, 2, 4], "v": ["b", "", "new"]})
    take({"id": [1, 2, 3], "v": ["c", None, "back"]}, format="csv")
    assert apply_changes(state, connect, "t") == Applied(sequence=4, rows=7, reloaded=False)
    assert apply_changes(state, connect, "t") == Applied(sequence=4, rows=0, reloaded=False)
    assert held(connect) == [(1, "c"), (2, None), (3, "back")]
    assert fetch(connect, "SELECT target, sequence FROM etlsched_applied") == [("t", 4)]


def test_the_table_follows_the_source_through_changes_of_columns_and_key(connect, take, state):
    def load(source, **options):
        take(source, **options)
        apply_changes(state, connect, "t")
        return held(connect)

    assert load({"id": [1, 2], "Size": [1, 2]}) == [(1, 1), (2, 2)]
    assert load({"id": [1, 2], "size": [1.5, 2], "note": ["x", "y"]}) == [(1, 1.5, "x"), (2, 2, "y")]
    assert load({"id": [1, 2], "size": ["big", "2"]}) == [(1, "big", None), (2, "2", None)]
    assert load({"id": [1, 2], "size": [7, 2], "note": [None, 5]}) == [(1, 7, None), (2, 2, 5)]
    assert load({"id": ["1", "02"], "size": [7, 2], "note": [None, 5]}) == [("02", 2, 5), ("1", 7, None)]
    assert load({"id": [1, 2], "size": [7, 2], "note": [None, 5]}) == [(1, 7, None), (2, 2, 5)]
    assert sorted(load({"id": [1, 1], "size": [7, 2]}, key=["size"])) == [(1, 2, None), (1, 7, None)]
    assert load({"id": [1], "size": [7]}, key=["size"]) == [(1, 7, None)]
    assert load(pa.table({"id": [1], "size": [7]})[:0], key=["size"]) == []


def test_a_failure_changes_nothing_and_the_next_load_catches_up(connect, take, state):
    execute(connect, "CREATE TABLE t (id bigint PRIMARY KEY, v bigint CHECK (v < 100), mine text DEFAULT 'kept')")
    take({"id": [1, 2], "v": [1, 2]})
    apply_changes(state, connect, "t")
    take({"id": [1], "v": [5]})
    take({"id": [1], "v": [100], "more": [1]})
    with pytest.raises(InputError, match=r"(?i)cannot load table 't': .*check"):
        apply_changes(state, connect, "t")
    assert held(connect) == [(1, 1, "kept"), (2, 2, "kept")]
    take({"id": [1], "v": [6]})
    apply_changes(state, connect, "t")
    assert held(connect) == [(1, 6, "kept")]


def test_a_wider_key_keeps_the_rows_in_place(connect, take, state):
    take({"id": pa.array([1], pa.int32())})
    apply_changes(state, connect, "t")
    execute(connect, "ALTER TABLE t ADD mine text;\nUPDATE t SET mine = 'kept'")
    take({"id": [1, 2**40]})
    apply_changes(state, connect, "t")
    assert held(connect) == [(1, "kept"), (2**40, None)]


def test_a_state_that_starts_over_or_was_pruned_is_loaded_whole(connect, take, state, tmp_path):
    take({"id": [1, 2]})
    apply_changes(state, connect, "t")
    take({"id": [2, 3]}, into=tmp_path / "new")
    assert apply_changes(tmp_path / "new", connect, "t").reloaded and held(connect) == [(2,), (3,)]
    with pytest.raises(InputError, match="is that an old copy"):
        apply_changes(state, connect, "t")
    for ids in ([3, 4], [4, 5]):
        take({"id": ids}, into=tmp_path / "new", keep_changes=timedelta(0))
    assert apply_changes(tmp_path / "new", connect, "t").reloaded and held(connect) == [(4,), (5,)]


@pytest.mark.parametrize("loss", ["DROP TABLE t", "DELETE FROM t"])
def test_a_table_that_was_dropped_or_emptied_is_filled_again(connect, take, state, loss):
    take({"id": [1, 2]})
    apply_changes(state, connect, "t")
    execute(connect, loss)
    apply_changes(state, connect, "t")
    assert held(connect) == [(1,), (2,)]


def test_rows_from_elsewhere_are_deleted_only_when_asked(connect, take, state):
    execute(connect, "CREATE TABLE t (order_id int, v text);\nINSERT INTO t VALUES (1, 'old'), (9, 'other')")
    take("Order ID,V\n1,new\n2,\n", key=["order_id"])
    with pytest.raises(InputError, match=r"1 rows that the source lacks.* replace=True"):
        apply_changes(state, connect, "t")
    assert held(connect) == [(1, "old"), (9, "other")]
    apply_changes(state, connect, "t", replace=True)
    assert held(connect) == [(1, "new"), (2, None)]


@pytest.mark.parametrize(
    ("type", "fits", "rounded"),
    [
        ("decimal(9,2)", "1.250", "1.255"),
        ("decimal(9,2)", "1e-2", "1e-3"),
        ("int", "7", "7.5"),
        ("date", "2027-01-01 00:00:00", "2027-01-01 00:30:00"),
    ],
)
def test_a_value_is_not_rounded_to_fit(connect, take, state, type, fits, rounded):
    execute(connect, f"CREATE TABLE t (id int, v {type})")
    take({"id": [1], "v": [fits]})
    apply_changes(state, connect, "t")
    take({"id": [1], "v": [rounded]})
    if connect.func is sqlite3.connect:  # which keeps any value in any column
        apply_changes(state, connect, "t")
        assert str(held(connect)[0][1]) in (rounded, "0.001")
    else:
        with pytest.raises(InputError, match=r"column 'v' is .* would round"):
            apply_changes(state, connect, "t")


def test_types_and_odd_names(connect, take, state):
    name, noon = 'a "b" %s; --', datetime(2027, 1, 1, 12, tzinfo=UTC)
    row = {"id": 1, name: b"\0\xff", "price": Decimal("1.10"), "day": date(1, 1, 1), "at": noon, "ok": True, "x": 0.1}
    for id in (1, 2):
        take(pa.Table.from_pylist([row | {"id": id}]))
        apply_changes(state, connect, name)
    (found,) = Database(connect, table=name)
    as_sqlite = {"price": "1.10", "day": "0001-01-01", "at": "2027-01-01 12:00:00+00:00"}
    assert found == row | {"id": 2} | (as_sqlite if connect.func is sqlite3.connect else {})


def test_a_table_in_another_schema(connect, take, state):
    schema = "main" if connect.func is sqlite3.connect else "mart"
    if schema == "mart":
        execute(connect, "DROP SCHEMA IF EXISTS mart CASCADE;\nCREATE SCHEMA mart")
    for ids in ([1], [2]):
        take({"id": ids})
        applied = apply_changes(state, connect, f"{schema}.t")
    assert not applied.reloaded and fetch(
        connect, f"SELECT id, sequence FROM {schema}.t, {schema}.etlsched_applied"
    ) == [(2, 2)]


@pytest.mark.live
def test_loads_at_once_take_turns(pg, take, state):
    for size in (500, 1000):
        take({"id": range(size)})
        with ThreadPoolExecutor(6) as threads:
            loads = list(threads.map(lambda name: apply_changes(state, pg, name), "tttuuu"))
        assert sum(load.rows for load in loads) == 2 * 500
    assert held(pg, "count(*)") == [(1000,)]


@pytest.mark.live
def test_a_snapshot_that_spark_wrote(spark, take, state, tmp_path):
    connect = partial(sqlite3.connect, tmp_path / "warehouse")
    spark.sparkContext._jsc.hadoopConfiguration().set("fs.viewfs.mounttable.pond.link./data", tmp_path.as_uri())
    for ids in ([1, 2], [2, 3]):
        take({"id": ids}, into="viewfs://pond/data/state", engine=spark)
        apply_changes("viewfs://pond/data/state", connect, "t", engine=spark)
        assert held(connect) == [(id,) for id in ids]


def test_a_state_of_the_last_release_is_loaded_and_continued(connect, save, state):
    shutil.copytree(SAMPLES / "diff-state-1", state)
    apply_changes(state, connect, "t")
    assert held(connect) == [("007", "paid")]
    capture(save("id,status\n007,paid\n9,new\n"), state, 3, keep_changes=timedelta(days=99_999))
    assert apply_changes(state, connect, "t") == Applied(sequence=3, rows=1, reloaded=False)


def test_a_load_record_of_format_1_opens(state, tmp_path):
    shutil.copytree(SAMPLES / "load-1" / "state", state)
    connect = partial(sqlite3.connect, tmp_path / "warehouse")
    execute(
        connect,
        (SAMPLES / "load-1" / "warehouse.sql").read_text().replace("BEGIN TRANSACTION;\n", "").replace("COMMIT;", ""),
    )
    assert apply_changes(state, connect, "t") == Applied(sequence=6, rows=2, reloaded=False)
    assert held(connect, "id, status") == [("007", "paid")]
    ((record,),) = fetch(connect, "SELECT record FROM etlsched_applied")
    execute(connect, f"UPDATE etlsched_applied SET record = '{json.dumps(json.loads(record) | {'format': 2})}'")
    with pytest.raises(InputError, match="a later release"):
        apply_changes(state, connect, "t")
