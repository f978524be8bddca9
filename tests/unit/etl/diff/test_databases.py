import math
import sqlite3
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial

import psycopg
import psycopg2
import pytest
from sqlalchemy import create_engine

from airflow_etlsched.core.errors import InputError
from airflow_etlsched.etl.diff import Database
from airflow_etlsched.etl.diff.watermark import Watermark

from ..helpers import execute, kinds, rows, table
from .runs import capture

NOTHING = "id\n"


@pytest.fixture
def sqlite(tmp_path):
    return partial(sqlite3.connect, tmp_path / "shop.db")


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.live)])
def connect(request):
    if request.param == "sqlite":
        return request.getfixturevalue("sqlite")
    return partial(psycopg.connect, request.getfixturevalue("address"), options="-c TimeZone=America/Lima")


@pytest.mark.live
@pytest.mark.parametrize("driver", [psycopg, psycopg2])
def test_postgres_values_arrive_exactly(compare, address, driver):
    connect = partial(driver.connect, address, options="-c DateStyle=German -c extra_float_digits=-5")
    values = {
        "9223372036854775807::bigint": 2**63 - 1,
        "(-0.01)::numeric(38,2)": Decimal("-0.01"),
        "1234567890123456789012345678901234567890.5": "1234567890123456789012345678901234567890.5",
        "0.1::float8 + 0.2::float8": 0.1 + 0.2,
        "'-Infinity'::float4": -math.inf,
        "''": "",
        "NULL::text": None,
        "E'a,\"b\"\\r\\n\\\\. é%s '": 'a,"b"\r\n\\. é%s ',
        "'\\x00ff'::bytea": b"\0\xff",
        "TRUE": True,
        "'2027-02-01'::date": date(2027, 2, 1),
        "'2027-02-01 13:00:00.000001+01'::timestamptz": datetime(2027, 2, 1, 12, 0, 0, 1, UTC),
        "ARRAY[1, NULL]": "{1,NULL}",
        "'NaN'::numeric(5,2)": "NaN",
        "'0044-03-15 BC'::date": "0044-03-15 BC",
    }
    sql = f"SELECT 1 AS id, {', '.join(f'{value} AS c{number}' for number, value in enumerate(values))} -- all;"
    assert rows(compare(NOTHING, Database(connect, sql=sql))) == [(1, *values.values(), "insert")]


@pytest.mark.live
def test_postgres_failures_name_the_cause_and_not_the_password(compare, address):
    connect = partial(psycopg.connect, address)
    execute(connect, "CREATE SEQUENCE counter")
    with pytest.raises(InputError, match="read-only transaction"):
        compare(NOTHING, Database(connect, sql="SELECT nextval('counter') AS id"))
    with pytest.raises(InputError, match="division by zero"):  # after thousands of good rows
        compare(NOTHING, Database(connect, sql="SELECT 1 / (9999 - n) AS id FROM generate_series(1, 9999) n"))
    with pytest.raises(InputError, match="authentication failed") as caught:
        compare(NOTHING, Database(partial(connect, password="wrong-secret"), table="t"))
    assert "wrong-secret" not in str(caught.value)


def test_an_sqlite_column_is_typed_by_all_its_values(compare, sqlite):
    execute(
        sqlite,
        """CREATE TABLE t (id INTEGER, mixed, measure, huge, late, raw);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
        INSERT INTO t SELECT i, 7, 1, 9007199254740993, NULL, NULL FROM n;
        INSERT INTO t VALUES (5001, '007', 0.5, 0.5, 3, x'00ff')""",
    )
    found = rows(compare(NOTHING, Database(sqlite, table="t")))
    assert found[0] == (1, "7", 1.0, "9007199254740993", None, None, "insert")
    assert found[-1] == (5001, "007", 0.5, "0.5", 3, b"\0\xff", "insert")


def test_a_driver_that_gives_decimals_and_times(compare, sqlite, monkeypatch):
    monkeypatch.setitem(sqlite3.converters, "MONEY", lambda raw: Decimal(raw.decode()))
    monkeypatch.setitem(sqlite3.converters, "AT", lambda raw: datetime.fromisoformat(raw.decode()))
    sql = """SELECT 1 AS id, '1.005' AS "price [money]", '2027-01-01 13:00+01:00' AS "at [at]" """
    changes = compare(NOTHING, Database(partial(sqlite, detect_types=sqlite3.PARSE_COLNAMES), sql=sql))
    assert rows(changes) == [(1, Decimal("1.005"), datetime(2027, 1, 1, 12, tzinfo=UTC), "insert")]


def test_a_table_with_an_odd_name(compare, connect):
    execute(connect, 'CREATE TABLE "a ""b; --" (id int, "X y" text);\nINSERT INTO "a ""b; --" VALUES (1, \'\')')
    found = table(compare(NOTHING, Database(connect, table='a "b; --')))
    assert found.to_pylist() == [{"id": 1, "X y": "", "_change": "insert"}]
    with pytest.raises(InputError, match=r"cannot read table 'none': .*none"):
        compare(NOTHING, Database(connect, table="none"))


ORDERS = """CREATE TABLE orders (id int, price float8, note text, "Changed at" timestamptz);
INSERT INTO orders VALUES (1, 1.5, 'a', '2020-01-01 00:00:00+00:00'), (2, 2, NULL, '2020-01-01 00:00:00+00:00'),
    (3, 3, NULL, '2020-01-02 12:00:00+00:00'), (4, 4, NULL, '2999-01-01 00:00:00+00:00')"""


@pytest.fixture
def by_watermark(connect, tmp_path):
    execute(connect, ORDERS)
    watermark = Watermark("changed at", timedelta(hours=1))
    return partial(capture, Database(connect, table="orders"), tmp_path / "state", watermark=watermark)


def test_a_watermark_reads_recent_rows_and_a_full_run_finds_what_it_missed(connect, by_watermark, engine):
    assert by_watermark(1).inserted == 4
    execute(
        connect,
        """DELETE FROM orders WHERE id = 1;
        UPDATE orders SET price = 9 WHERE id IN (2, 3);
        INSERT INTO orders VALUES (5, 5, NULL, '2020-01-02T06:30:00-05:00'), (6, 6, NULL, NULL)""",
    )
    changes = by_watermark(2, engine)
    assert (kinds(changes), changes.new_rows) == ({3: "update", 5: "insert", 6: "insert"}, 4)
    assert changes.column_notes() == []
    assert kinds(by_watermark(3, watermark=None)) == {1: "delete", 2: "update"}


def test_a_new_column_makes_a_watermark_run_read_everything(connect, by_watermark):
    by_watermark(1)
    execute(connect, "ALTER TABLE orders ADD COLUMN shop int DEFAULT 1")
    assert by_watermark(2).updated == 4
    execute(connect, "DELETE FROM orders")
    assert by_watermark(3).total == 0


def test_so_does_a_wider_query(connect, tmp_path):
    execute(connect, ORDERS)
    for day, least in enumerate((2, 1), 1):
        source = Database(connect, sql=f"SELECT * FROM orders WHERE id >= {least}")
        changes = capture(source, tmp_path / "state", day, watermark=Watermark("changed_at", timedelta(0)))
    assert kinds(changes) == {1: "insert"}


def test_so_does_a_retyped_column(connect, by_watermark):
    by_watermark(1)
    retyped = 'CREATE TABLE next AS SELECT id, CAST(price - 0.4 AS int) AS price, note, "Changed at" FROM orders'
    execute(connect, f"{retyped};\nDROP TABLE orders;\nALTER TABLE next RENAME TO orders")
    assert kinds(by_watermark(2))[1] == "update"


def test_a_watermark_needs_times_and_a_database(by_watermark, save, tmp_path):
    for column in ("id", "note"):
        with pytest.raises(InputError, match="does not hold dates or timestamps"):
            by_watermark(1, watermark=Watermark(column, timedelta(0)))
    with pytest.raises(InputError, match="needs a database"):
        capture(save(NOTHING), tmp_path / "state", 1, watermark=Watermark("at", timedelta(0)))


def test_a_connection_from_sqlalchemy_is_known_by_its_driver(sqlite, tmp_path):
    execute(sqlite, "CREATE TABLE t (id, at);\nINSERT INTO t VALUES (1, '2026-01-01'), (2, '2026-06-01')")
    source = Database(create_engine(f"sqlite:///{tmp_path / 'shop.db'}").raw_connection, table="t")
    run = partial(capture, source, tmp_path / "state", watermark=Watermark("at", timedelta(hours=1)))
    assert (run(1).new_rows, run(2).new_rows) == (2, 1)
