import getpass
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from datetime import date
from decimal import Decimal
from functools import partial

import duckdb
import psycopg
import psycopg2
import pyarrow as pa
import pymysql
import pytest
import sqlalchemy

from airflow_etlsched.etl import Pipeline, Query, StepFailed, for_every

from ..helpers import execute, fetch, write_sql

NAME = 'it\'s "100%"; --'
QUOTED = '"' + NAME.replace('"', '""') + '"'
ROWS = [
    {"ID": 1, NAME: "007'); DROP TABLE t; --\n\\.\n\"é", "price": Decimal("1.25"), "day": date(2027, 1, 2)},
    {"ID": 2, NAME: "", "price": None, "day": None},
    {"ID": 3, NAME: None, "price": None, "day": None},
]


def url_of(server):
    return server.url.replace("+psycopg2", "")


@pytest.fixture(params=["sqlite3", "duckdb", "psycopg2", "psycopg", "autocommit", "sqlalchemy"])
def connect(request, tmp_path):
    if request.param in ("sqlite3", "duckdb"):
        connect = partial({"sqlite3": sqlite3, "duckdb": duckdb}[request.param].connect, str(tmp_path / "data"))
    else:
        server = request.getfixturevalue("postgres")
        connect = {
            "psycopg2": partial(psycopg2.connect, url_of(server)),
            "psycopg": partial(psycopg.connect, url_of(server)),
            "autocommit": partial(psycopg.connect, url_of(server), autocommit=True),
            "sqlalchemy": sqlalchemy.create_engine(server.url, poolclass=sqlalchemy.NullPool).raw_connection,
        }[request.param]
    with closing(connect()) as connection:
        cursor = connection.cursor()
        for table in ("t", "other"):
            cursor.execute(f"DROP TABLE IF EXISTS {table}")
            cursor.execute(f"CREATE TABLE {table} (id INT PRIMARY KEY, {QUOTED} TEXT, price DECIMAL(9, 2), day DATE)")
        cursor.execute("INSERT INTO t (id) VALUES (99)")
        connection.commit()
    return connect


def ids(connect, table="t"):
    return for_every(Query(f"SELECT id FROM {table} ORDER BY id", connect), lambda id: id)


def test_text_stays_text_on_its_way_through_a_table(connect):
    pipeline = Pipeline()
    pipeline.read_rows(ROWS).write_sql("t", connect, replace=True)
    pipeline.run()
    pipeline = Pipeline()
    types = {"price": Decimal, "day": date}
    collected = pipeline.read_sql("SELECT * FROM t ORDER BY id", connect, types=types).rename({"id": "ID"}).collect()
    pipeline.run()
    assert list(collected) == ROWS


def test_two_tables_change_together_or_not_at_all(connect):
    pipeline = Pipeline()
    pipeline.read_rows(ROWS).write_sql("t", connect, replace=True)
    pipeline.read_rows(ROWS * 2).write_sql("other", connect)
    with pytest.raises(StepFailed, match="step 'write other' failed"):
        pipeline.run()
    assert (ids(connect), ids(connect, "other")) == ([99], [])


def test_one_open_connection_can_be_read_twice_and_written(connect):
    with closing(connect()) as connection:
        pipeline = Pipeline()
        first, second = (pipeline.read_sql("SELECT id FROM t", connection) for _ in range(2))
        first.join(second, "id").derive(id=lambda id: id + 1).write_sql("t", connection)
        pipeline.run()
    assert ids(connect) == [99, 100]


def test_a_result_without_rows_keeps_its_columns(connect, tmp_path):
    pipeline = Pipeline()
    pipeline.read_sql("SELECT id, day FROM other", connect).write_csv(tmp_path / "out.csv")
    pipeline.run()
    assert (tmp_path / "out.csv").read_text() == "id,day\n"


@pytest.mark.parametrize("driver", [psycopg, psycopg2])
def test_postgres_is_read_a_page_at_a_time(postgres, driver):
    query = "SELECT 1 / (100000 - n) AS zero FROM generate_series(1, %s) AS n"  # its last row would fail
    rows = Query(query, partial(driver.connect, url_of(postgres)), [100_000])
    assert for_every(rows, lambda zero: zero, until=lambda: True) == [0]


@pytest.mark.parametrize("driver", [psycopg, psycopg2])
def test_postgres_types_that_arrow_lacks(postgres, driver):
    connect = partial(driver.connect, url_of(postgres))
    values = """
        ('{"a": 1}'::jsonb, '00000000-0000-0000-0000-000000000001'::uuid, ARRAY[1, 2], '\\x00ff'::bytea, '::1'::inet),
        ('["b"]', NULL, NULL, NULL, NULL)"""
    with closing(connect()) as connection:
        connection.cursor().execute(f"CREATE TEMP TABLE odd AS VALUES {values}")
        pipeline = Pipeline()
        pipeline.read_sql("SELECT * FROM odd", connection).write_sql("odd", connection)
        pipeline.run()
        counts = Query("SELECT count(*) AS n FROM odd GROUP BY odd", connection)
        assert list(counts) == [{"n": 2}, {"n": 2}]


def test_no_rows_replace_a_table_only_when_asked(connect, save):
    with pytest.raises(StepFailed, match="allow_empty=True"):
        write_sql(save("id,price\n"), "t", connect, replace=True)
    assert ids(connect) == [99]
    write_sql(save("id,price\n"), "t", connect, replace=True, allow_empty=True)
    write_sql(save("id,price\n"), "t", connect, replace=True)
    assert ids(connect) == []


def test_sqlite_keeps_nan_apart_from_null(tmp_path):
    execute(connect := partial(sqlite3.connect, tmp_path / "data"), "CREATE TABLE t (v REAL)")
    write_sql([{"v": float("nan")}, {"v": None}], "t", connect)
    assert fetch(connect, "SELECT v FROM t") == [("NaN",), (None,)]


def test_sqlite_takes_an_integer_beyond_its_own_as_text(tmp_path):
    execute(connect := partial(sqlite3.connect, tmp_path / "data"), "CREATE TABLE t (v)")
    write_sql(pa.table({"v": pa.array([1, 2**64 - 1], pa.uint64())}), "t", connect)
    assert fetch(connect, "SELECT v FROM t") == [(1,), (str(2**64 - 1),)]


@pytest.mark.live
@pytest.mark.parametrize("autocommit", [True, False])
def test_a_failed_replace_leaves_a_mysql_table_whole(mysql, autocommit):
    connect = partial(mysql, autocommit=autocommit)
    execute(connect, "DROP TABLE IF EXISTS t;\nCREATE TABLE t (id INT PRIMARY KEY);\nINSERT INTO t VALUES (99)")
    with pytest.raises(StepFailed, match="IntegrityError"):
        write_sql([{"id": 1}, {"id": 1}], "t", connect, replace=True)
    assert ids(connect) == [99]
    write_sql([{"id": 1}], "t", connect, replace=True)
    assert ids(connect) == [1]


@pytest.fixture(scope="module")
def mysql(tmp_path_factory):
    """A server of our own, reached only through a socket in its folder."""
    if not shutil.which("mysqld") or "MariaDB" in subprocess.getoutput("mysqld --version"):
        pytest.skip("MySQL is not installed")
    home = tmp_path_factory.mktemp("mysql")
    server = ["mysqld", "--no-defaults", f"--datadir={home}/data", f"--user={getpass.getuser()}"]
    subprocess.run([*server, "--initialize-insecure"], check=True, capture_output=True)
    with subprocess.Popen([*server, "--skip-networking", "--mysqlx=0", f"--socket={home}/socket"]) as process:
        try:
            while process.poll() is None and not (home / "socket").exists():
                time.sleep(0.1)
            execute(connect := partial(pymysql.connect, unix_socket=f"{home}/socket", user="root"), "CREATE DATABASE d")
            yield partial(connect, database="d")
        finally:
            process.terminate()
