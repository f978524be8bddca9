"""Every source gives the same rows in every tool."""

import json
import sqlite3
import traceback
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_etlsched.etl import CsvFile, Database, InputError, Pipeline, Query, RowFailed, StepFailed, for_every
from airflow_etlsched.etl.diff import diff

from ..helpers import collected, execute, kinds, rows

ROWS = [{"Order ID": "007", "shop": "a"}, {"Order ID": "8", "shop": None}]


@pytest.fixture(params=["csv", "CsvFile", "parquet", "folder", "jsonl", "Database", "Query", "table", "rows"])
def source(request, save, tmp_path):
    connect = partial(sqlite3.connect, tmp_path / "shop.db")
    execute(connect, """CREATE TABLE t ("Order ID", shop);\nINSERT INTO t VALUES ('007', 'a'), ('8', NULL)""")
    for name, row in zip(("a", "null/shop=__HIVE_DEFAULT_PARTITION__"), ROWS, strict=True):
        (folder := tmp_path / "parts" / ("shop=a" if name == "a" else f"z{name}")).mkdir(parents=True)
        pq.write_table(pa.table({"Order ID": [row["Order ID"]]}), folder / "0.parquet")
    return {
        "csv": save("Order ID,shop\n007,a\n8,\n"),
        "CsvFile": CsvFile(save("x\n007:a\n8:-\n", "odd.dat"), separator=":", skip=1, header=list(ROWS[0]), nulls="-"),
        "parquet": save(pa.Table.from_pylist(ROWS)),
        "folder": tmp_path / "parts",
        "jsonl": save("\n".join(map(json.dumps, ROWS)), "in.jsonl"),
        "Database": Database(connect, table="t"),
        "Query": Query("SELECT * FROM t WHERE 1 = ?", connect, [1]),
        "table": pa.Table.from_pylist(ROWS),
        "rows": ROWS,
    }[request.param]


def test_every_tool_takes_it(source, save, tmp_path):
    assert for_every(source, lambda row: row) == collected(source) == ROWS
    assert for_every(source, lambda order_id: order_id) == ["007", "8"]
    changes = diff(save("order_id,SHOP\n8,b\n"), source, key="order-id", out=tmp_path / "out.parquet")
    assert rows(changes) == [("007", "a", "insert"), ("8", None, "update")] and not changes.column_notes()


def test_an_exact_name_wins_and_a_doubtful_one_is_refused(compare):
    old = {"id": [1], "a b": [1], "a_b": [2]}
    assert kinds(compare(old, old | {"a b": [2]}, ignore="a_b")) == {1: "update"}
    with pytest.raises(InputError, match="could mean any of the columns"):
        compare(old, {"id": [1], "a-b": [1]})


def test_files_of_a_folder_may_add_and_widen_columns(save, tmp_path):
    (tmp_path / "parts").mkdir()
    save({"n": pa.array([1], pa.int8())}, "parts/0.parquet"), save({"n": [300], "late": ["x"]}, "parts/1.parquet")
    assert collected(tmp_path / "parts") == [{"n": 1, "late": None}, {"n": 300, "late": "x"}]


def test_a_failure_names_the_row_and_its_columns_but_no_value():
    secret = "-".join("secret")
    tools = (
        partial(for_every, [{"user": 0, "password": secret}], lambda user: 1 / user),
        partial(for_every, [(0, secret)], lambda user, _: 1 / user),
        partial(collected, [{"user": 0, "password": secret}], lambda flow: flow.map(lambda user: 1 / user)),
        partial(collected, [(0, secret)]),
    )
    messages = []
    for tool in tools:
        with pytest.raises((RowFailed, StepFailed)) as caught:
            tool()
        messages.append("".join(traceback.format_exception(caught.value)))
    assert not any(secret in message for message in messages)
    assert all("row 1" in message and "'user', 'password'" in message for message in messages[::2])


def test_a_partition_column_can_be_read_alone(tmp_path):
    pq.write_to_dataset(pa.table({"id": [1, 2], "shop": ["007", "007"]}), tmp_path / "parts", ["shop"])
    pipeline = Pipeline()
    shops = pipeline.read_parquet(tmp_path / "parts", columns=["Shop"]).collect()
    pipeline.run()
    assert list(shops) == [{"shop": "007"}] * 2


def test_a_long_number_in_json_keeps_its_digits(save):
    source = save('{"long": 12345678901234567.89, "plain": 0.30000000000000004}', "in.jsonl")
    assert collected(source) == [{"long": Decimal("12345678901234567.89"), "plain": 0.1 + 0.2}]


def test_a_declared_datetime_keeps_its_zone():
    pipeline, rows = Pipeline(), [{"at": datetime(2027, 1, 1, tzinfo=UTC)}]
    typed = pipeline.read_rows(rows, types={"at": datetime}).collect()
    pipeline.run()
    assert list(typed) == rows


def test_duckdb_does_not_make_thirty_days_of_a_month():
    assert collected(Query("SELECT INTERVAL (?) DAY AS term", duckdb.connect, [40])) == [{"term": timedelta(40)}]
    with pytest.raises(StepFailed, match="column 'term' has months"):
        collected(Query("SELECT INTERVAL 1 YEAR AS term", duckdb.connect))
