"""Every built-in type, with its edge values, through each tool. PostgreSQL's own text is the judge."""

import traceback
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial

import psycopg
import psycopg2
import psycopg2.extras
import pytest
from psycopg.rows import dict_row

from airflow_etlsched.etl import Database, Pipeline, Query, StepFailed, col, for_every
from airflow_etlsched.etl.diff import apply_changes, diff

from ..diff.runs import capture
from ..helpers import collected, execute, fetch, write_sql

pytestmark = pytest.mark.live

TEXTS = ["", " a ", 'q"uo,te\r\n\\.', "\\.", "NULL", "\\N", "\ufeffé😀", "{a}", "\\x41"]
JSONS = ["12345678901234567.89", "null", '"null"', '{"b": 1e400, "a": [1.10]}', '""']
NUMBERS = ["NaN", "Infinity", "-Infinity", "0", "-0"]
DAYS = ["2027-01-04", "0001-01-01", "9999-12-31", "infinity", "-infinity", "0044-03-15 BC", "12345-01-01"]
TIMES = [*DAYS, "2027-03-28 01:30:00.000001", "1800-01-01 12:00", "294276-12-30 23:59:59.999999"]
EDGES = {
    "bool": ["t", "f"],
    "int2": ["-32768", "32767"],
    "int4": ["-2147483648", "2147483647"],
    "int8": ["-9223372036854775808", "9223372036854775807"],
    "float4": [*NUMBERS, "0.1", "1e-45", "3.4028235e38", "16777216"],
    "float8": [*NUMBERS, "0.30000000000000004", "5e-324", "1.7976931348623157e308"],
    "numeric": [*NUMBERS, "1.50", "1e-30", "1e100", "9" * 38, "0." + "1" * 80],
    "numeric(38,10)": ["NaN", "0", "0.0000000001", "-" + "9" * 28 + "." + "9" * 10],
    "numeric(50,2)": ["9" * 48 + ".99", "0"],
    "numeric(5,-2)": ["12300"],
    "numeric(2,5)": ["0.00012"],
    "money": ["-92233720368547758.08", "1234.5"],
    "text": TEXTS,
    "varchar(20)": TEXTS,
    "char(12)": TEXTS,
    "name": TEXTS,
    '"char"': ["a", "", "\\377"],
    "bytea": ["", "\\x00ff", "\\x5c783431", "\\x0a22"],
    "date": [*DAYS, "5874897-12-31"],
    "timestamp": TIMES,
    "timestamptz": TIMES,
    "time": ["00:00", "24:00", "23:59:59.999999"],
    "timetz": ["12:00+05:30", "24:00-15:59"],
    "interval": [
        "1 year 1 mon",
        "36 hours",
        "1 day 12:00",
        "-1 day +2 hours",
        "-1 day -2 hours",
        "0",
        "-0.000001 s",
        "2147483647 days",
        "1 day",
    ],
    "json": [*JSONS, '{"a":1,  "a":2}'],
    "jsonb": JSONS,
    "jsonpath": ["$.a[*] ? (@ > 1)"],
    "xml": ["<a b='1'>&amp;</a>", ""],
    "uuid": ["00000000-0000-0000-0000-000000000001"],
    "inet": ["::1", "10.0.0.1/8"],
    "cidr": ["10.0.0.0/8"],
    "macaddr": ["08:00:2b:01:02:03"],
    "macaddr8": ["08:00:2b:01:02:03:04:05"],
    "bit(3)": ["010"],
    "varbit": ["", "001"],
    "point": ["(0.30000000000000004,NaN)"],
    "line": ["{1,-1,0}"],
    "lseg": ["[(0,0),(1,1)]"],
    "box": ["(1,1),(0,0)"],
    "path": ["[(0,0),(1,1)]", "((0,0),(1,1))"],
    "polygon": ["((0,0),(1,1),(1,0))"],
    "circle": ["<(0,0),1>"],
    "tsvector": ["a:1A 'b c'", ""],
    "tsquery": ["a & !b"],
    "oid": ["4294967295"],
    "tid": ["(0,1)"],
    "xid": ["1"],
    "xid8": ["18446744073709551615"],
    "cid": ["1"],
    "pg_lsn": ["16/B374D848"],
    "pg_snapshot": ["10:20:10,14"],
    "txid_snapshot": ["10:20:10,14"],
    "aclitem": ["=r/airflow"],
    "refcursor": ["a"],
    "int2vector": ["1 2"],
    "oidvector": ["1 2"],
    "regclass": ["pg_class"],
    "regcollation": ['"C"'],
    "regconfig": ["english"],
    "regdictionary": ["simple"],
    "regnamespace": ["public"],
    "regoper": ["||/"],
    "regoperator": ["+(int4,int4)"],
    "regproc": ["now"],
    "regprocedure": ["abs(int4)"],
    "regrole": ["airflow"],
    "regtype": ["int4"],
    "int4range": ["empty", "[1,)"],
    "int8range": ["(,)"],
    "numrange": ["[1.50,Infinity]"],
    "daterange": ["[2027-01-01,infinity)"],
    "tsrange": ['["2027-01-01 12:00",)'],
    "tstzrange": ['["2027-01-01 12:00+01","2027-07-01 12:00+02")'],
    "int4multirange": ["{}", "{[1,2),[5,6)}"],
    "int8multirange": ["{[1,2)}"],
    "nummultirange": ["{[1.5,2)}"],
    "datemultirange": ["{[2027-01-01,)}"],
    "tsmultirange": ["{[2027-01-01,)}"],
    "tstzmultirange": ['{["2027-01-01 12:00+01",)}'],
    "int4[][]": ["{}", "{{1,2},{3,NULL}}", "[0:1]={1,2}", "{NULL}", "{1}"],
    "mood": ["it's fine"],
    "pair": ['(1,"2027-01-01 12:00+01")', "(,)"],
}
ODD = "-c DateStyle=German -c extra_float_digits=-5 -c IntervalStyle=sql_standard -c bytea_output=escape -c TimeZone="


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


def make_tables(pg):
    """Each value has a column of its own, since one odd value turns a whole column into text. So has its array."""
    execute(pg, "CREATE TYPE mood AS ENUM ('it''s fine');\nCREATE TYPE pair AS (n int, at timestamptz)")
    cells = {f"{type} {number}": f"{quoted(text)}::{type}" for type in EDGES for number, text in enumerate(EDGES[type])}
    cells |= {
        f"{name} array": f"ARRAY[{cell}, NULL]"
        for name, cell in cells.items()
        if "[]" not in name and "vector" not in name
    }
    names = {name: '"' + name.replace('"', '""') + '"' for name in cells}
    values = ", ".join(f"{cell} AS {names[name]}" for name, cell in cells.items())
    execute(pg, f"CREATE TABLE alone AS SELECT 1 AS id, {values};\nINSERT INTO alone (id) VALUES (2)")
    lists = (f"ARRAY[{', '.join(map(quoted, texts))}]::{type}[]" for type, texts in EDGES.items() if "[]" not in type)
    together = ", ".join(f"({each})[id] AS c{number}" for number, each in enumerate(lists))
    execute(pg, f"CREATE TABLE together AS SELECT id, {together} FROM generate_series(1, 12) id")


def spelled(pg, table):
    query = f"SELECT quote_ident(attname) FROM pg_attribute WHERE attrelid = '{table}'::regclass AND attnum > 0"
    names = [name for (name,) in fetch(pg, query)]
    found = fetch(pg, f"SELECT {', '.join(f'{name}::text' for name in names)} FROM {table} ORDER BY {table}.id")
    return {(name, row[0]): value for row in found for name, value in zip(names, row, strict=True)}


def test_the_list_has_every_built_in_type(pg):
    make_tables(pg)
    query = """SELECT typname FROM pg_type
        WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype IN ('b', 'r', 'm')
        AND typarray <> 0 AND oid NOT IN (SELECT atttypid FROM pg_attribute WHERE attrelid = 'alone'::regclass)"""
    assert fetch(pg, query) == [("gtsvector",)]  # which accepts no value


@pytest.mark.parametrize("driver", [psycopg, psycopg2])
@pytest.mark.parametrize("table", ["alone", "together"])
def test_values_come_through_every_tool_unchanged(pg, address, driver, table, tmp_path):
    make_tables(pg)
    lima, tokyo = (partial(driver.connect, address, options=ODD + zone) for zone in ("America/Lima", "Asia/Tokyo"))
    source, expected = Database(lima, table=table), spelled(pg, table)

    assert diff(source, Database(tokyo, table=table), key="id", out=tmp_path / "none.parquet").total == 0

    execute(pg, f"CREATE TABLE piped (LIKE {table});\nCREATE TABLE copied (LIKE {table})")
    write_sql(source, "piped", tokyo)
    assert spelled(pg, "piped") == expected

    capture(source, tmp_path / "state", 1, format="csv")
    apply_changes(tmp_path / "state", tokyo, "loaded")
    assert spelled(pg, "loaded") == expected
    types = "SELECT atttypid FROM pg_attribute WHERE attrelid = '{}'::regclass ORDER BY attnum"
    assert fetch(pg, types.format("loaded")) == fetch(pg, types.format(table))

    with pg() as connection:
        connection.execute("ALTER TABLE copied ADD _change text")
        with connection.cursor().copy("COPY copied FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write((tmp_path / "state" / "0000000001" / "changes.csv").read_bytes())
    assert {cell: value for cell, value in spelled(pg, "copied").items() if cell[0] != "_change"} == expected

    execute(pg, f"UPDATE {table} SET id = 3 - id WHERE id < 3")
    capture(source, tmp_path / "state", 2)
    assert not apply_changes(tmp_path / "state", tokyo, "loaded").reloaded
    assert spelled(pg, "loaded") == spelled(pg, table)


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_python_gets_the_same_values_in_the_pipeline_and_in_for_every(address, driver):
    connect = {
        "psycopg": partial(psycopg.connect, address, row_factory=dict_row, options=ODD + "Asia/Tokyo"),
        "psycopg2": partial(psycopg2.connect, address, cursor_factory=psycopg2.extras.RealDictCursor),
    }[driver]
    values = {
        "0.1::float4": 0.1,
        "false": False,
        "sum(1.25)": Decimal("1.25"),
        "'12345678901234567.89'::jsonb": "12345678901234567.89",
        "'null'::jsonb": "null",
        "'1 year 1 mon'::interval": "1 year 1 mon",
        "'1 day 00:00:01.5'::interval": timedelta(1, 1.5),
        "'infinity'::date": "infinity",
        "'1970-01-01'::date": date(1970, 1, 1),
        "'2027-01-01 13:00+01'::timestamptz": datetime(2027, 1, 1, 12, tzinfo=UTC),
        "'12:30'::time": time(12, 30),
        "ARRAY['a b', '', NULL, 'NULL']": ["a b", "", None, "NULL"],
        "'\\x00'::bytea": b"\0",
        "%s": "it's 100%",
    }
    query = Query(
        f"SELECT {', '.join(f'{sql} AS c{n}' for n, sql in enumerate(values))}; -- all", connect, ["it's 100%"]
    )
    for (row,) in (collected(query), for_every(query, lambda row: row)):
        assert list(row.values()) == list(values.values())


def test_a_query_means_what_it_does_in_its_session_which_is_left_as_it_was(address):
    sql = "SELECT '2027-01-01 20:00+00'::timestamptz::date AS day, tstzrange('2027-01-01 09:00', NULL) AS span"
    with closing(psycopg.connect(address, options=ODD + "Asia/Tokyo")) as connection:
        assert collected(Query(sql, connection)) == [{"day": date(2027, 1, 2), "span": '["2027-01-01 00:00:00+00",)'}]
        settings = connection.execute("SELECT current_setting('TimeZone'), current_setting('DateStyle')").fetchone()
        assert settings == ("Asia/Tokyo", "German, DMY")


def test_infinity_is_compared_and_never_computed_with(pg):
    query = Query("SELECT * FROM (VALUES ('infinity'::timestamp), ('2027-01-01'), ('-infinity')) t(at)", pg)
    assert collected(query, lambda flow: flow.filter(col("at") > "2030-01-01")) == [{"at": "infinity"}]
    days = collected(query, lambda flow: flow.derive(at=col("at").cast(date)).sort("at"))
    assert [row["at"] for row in days] == ["-infinity", date(2027, 1, 1), "infinity"]
    with pytest.raises(StepFailed, match="some of its dates are infinite"):
        collected(query, lambda flow: flow.derive(age=col("at") - datetime(2027, 1, 1)))


def test_a_column_that_had_to_be_text_is_not_ordered_as_text(pg):
    query = Query("SELECT * FROM (VALUES ('10 months'::interval), ('2 months')) t(term)", pg)
    with pytest.raises(StepFailed, match=r"column 'term' is text, .* cannot be ordered"):
        collected(query, lambda flow: flow.sort("term"))


@pytest.mark.parametrize("beside", [None, b"bytes"])
def test_a_zoned_time_lands_in_utc_whatever_is_beside_it(address, pg, beside):
    execute(pg, "CREATE TABLE t (zoned timestamptz, plain timestamp, raw bytea, document jsonb, items text[])")
    noon = datetime.fromisoformat("2027-01-01 13:00+01:00")
    row = {"zoned": noon, "plain": noon, "raw": beside, "document": [1, 2], "items": ['a"', None]}
    write_sql([row], "t", partial(psycopg.connect, address, options="-c TimeZone=Asia/Tokyo"))
    assert fetch(pg, "SELECT * FROM t") == [(noon, datetime(2027, 1, 1, 12), beside, [1, 2], ['a"', None])]


def test_views_and_row_level_security_take_rows(pg, address):
    execute(
        pg,
        """CREATE TABLE t (id int, shop text DEFAULT 'ours');
        CREATE VIEW v AS SELECT id FROM t;
        CREATE ROLE clerk;
        GRANT USAGE ON SCHEMA public TO clerk;
        GRANT ALL ON t TO clerk;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON t USING (shop = 'ours')""",
    )
    clerk = partial(psycopg.connect, address, options="-c role=clerk")
    write_sql([{"id": 1}], "v", pg)
    write_sql([{"id": 2}], "t", clerk)
    with pytest.raises(StepFailed, match="violates row-level security"):
        write_sql([{"id": 3, "shop": "theirs"}], "t", clerk)
    assert collected(Database(clerk, table="t")) == [{"id": 1, "shop": "ours"}, {"id": 2, "shop": "ours"}]


@pytest.mark.parametrize("driver", [psycopg, psycopg2])
@pytest.mark.parametrize(
    ("id", "message"),
    [
        (None, "violates not-null"),
        ("hunter2", "invalid input syntax for type integer, in column id"),
        ("9" * 12, "out of range"),
    ],
)
def test_a_refused_row_is_not_quoted(pg, address, driver, id, message):
    execute(pg, "CREATE TABLE t (id int NOT NULL, password text)")
    pipeline = Pipeline()
    pipeline.read_rows([{"id": id, "password": "hunter" + "2"}]).write_sql("t", partial(driver.connect, address))
    with pytest.raises(StepFailed, match=message) as caught:
        pipeline.run()
    logged = "".join(traceback.format_exception(caught.value))
    assert "hunter2" not in logged and "9" * 12 not in logged
