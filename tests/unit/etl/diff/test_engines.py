"""Every test here runs on DuckDB and on Spark, against the same expected result."""

import math
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_etlsched.core.errors import InputError
from airflow_etlsched.etl.diff import diff

from ..helpers import kinds, rows, table

NOON = datetime(2027, 1, 1, 12, tzinfo=UTC)
NAIVE = NOON.replace(tzinfo=None)
MONEY = pa.decimal128(38, 2)
MAP = pa.map_(pa.string(), pa.int64())


@pytest.fixture
def compare(compare, engine):
    return partial(compare, engine=engine)


def one_row_each(cases):
    """Old and new tables in which every case has its own row and column."""
    for side in (0, 1):
        columns = {"id": list(cases)}
        for name, case in cases.items():
            value, type = case[2 * side : 2 * side + 2]
            columns[name] = pa.array([value if row == name else None for row in cases], type)
        yield columns


def test_inserts_updates_and_deletes_are_sorted_by_key(compare):
    changes = compare(
        {"id": [3, 1, 2], "name": ["c", "a", "b"], "seen": [1, 1, 1]},
        {"SEEN": [2, 2, 2], "name": ["d", "B", "a"], "id": [0, 2, 1]},
        ignore="seen",
    )
    assert table(changes).column_names == ["SEEN", "name", "id", "_change"]
    assert rows(changes) == [(2, "d", 0, "insert"), (2, "B", 2, "update"), (1, "c", 3, "delete")]
    assert (changes.inserted, changes.updated, changes.deleted, changes.old_rows, changes.new_rows) == (1, 1, 1, 3, 3)
    assert changes.column_notes() == []


def test_values_of_one_type_are_compared_exactly(compare):
    holder = pa.struct([("a `b", pa.list_(MAP))])
    different = {
        "decimal": (Decimal("0.00"), Decimal("-0.01"), MONEY),
        "empty list": ([], None, pa.list_(pa.int64())),
        "list of null": ([], [None], pa.list_(pa.int64())),
        "empty text": (None, "", pa.string()),
        "nan": (None, math.nan, pa.float64()),
        "nan and infinity": (math.inf, math.nan, pa.float64()),
        "last bit": (0.3, 0.1 + 0.2, pa.float64()),
        "null to zero": (None, 0, pa.int64()),
        "space": ("a", "a ", pa.string()),
        "case": ("a", "A", pa.string()),
        "long": (2**63 - 1, 2**63 - 2, pa.int64()),
        "nanosecond": (1, 2, pa.timestamp("ns", "UTC")),
        "bytes": (b"\xff", b"\xfe", pa.binary()),
        "map": ([("a", 1)], [("a", 2)], MAP),
        "struct of null": ({"a `b": None}, None, holder),
        "instants in real text": ("2027-01-01T12:00:00Z", "2027-01-01T13:00:00+01:00", pa.string()),
    }
    equal = {
        "nan is nan": (math.nan, math.nan, pa.float64()),
        "zeros": (0.0, -0.0, pa.float64()),
        "empty is empty": ("", "", pa.string()),
        "nested": ([math.nan, None], [math.nan, None], pa.list_(pa.float64())),
        "map order": ([("a", 1), ("b", 2)], [("b", 2), ("a", 1)], MAP),
        "deep map order": ({"a `b": [[("a", 1), ("b", 2)]]}, {"a `b": [[("b", 2), ("a", 1)]]}, holder),
    }
    cases = {name: (old, type, new, type) for name, (old, new, type) in (different | equal).items()}
    assert kinds(compare(*one_row_each(cases))) == dict.fromkeys(different, "update")


def test_a_retyped_value_is_unchanged_if_it_converts_exactly(compare):
    text, long, double, instant = pa.string(), pa.int64(), pa.float64(), pa.timestamp("us", "UTC")
    different = {
        "beyond a double": (2**53 + 1, long, float(2**53), double),
        "fraction": (1.5, double, 2, long),
        "scale": (Decimal("1.004"), pa.decimal128(9, 3), Decimal("1.00"), MONEY),
        "overflow": (2**40, long, None, pa.int32()),
        "leading zeros": ("007", text, 7, long),
        "rounded text": ("7.4", text, 7, long),
        "long text": ("9007199254740993", text, float(2**53), double),
        "beyond a float": ("16777217", text, 16777216.0, pa.float32()),
        "unreadable": ("x", text, None, long),
        "time of day": (NAIVE, pa.timestamp("us"), NOON.date(), pa.date32()),
        "lost nanosecond": (1001, pa.timestamp("ns"), 1, pa.timestamp("us")),
        "unrelated": (True, pa.bool_(), 1, long),
    }
    equal = {
        "wider": (7, pa.int32(), 7, long),
        "whole": (7, long, 7.0, double),
        "cents": (Decimal("1.10"), pa.decimal128(38, 20), 1.1, double),
        "digits": (7, long, "7", text),
        "price": ("1.50", text, Decimal("1.5"), MONEY),
        "float": ("1.50", text, 1.5, double),
        "small float": ("0.1", text, 0.1, pa.float32()),
        "flag": ("True", text, True, pa.bool_()),
        "day": ("2027-01-01", text, date(2027, 1, 1), pa.date32()),
        "written instant": ("2027-01-01T13:00:00+01:00", text, NOON, instant),
        "zones": (NOON, pa.timestamp("ms", "America/New_York"), NOON, pa.timestamp("ns", "Asia/Tokyo")),
        "naive is UTC": (NAIVE, pa.timestamp("ns"), NOON, instant),
        "list": ([1], pa.list_(pa.int32()), [1], pa.list_(long)),
        "no type": (None, pa.null(), None, text),
    }
    changes = compare(*one_row_each(different | equal))
    assert kinds(changes) == dict.fromkeys(different, "update")
    assert changes.retyped_columns.keys() == different.keys() | equal.keys()
    assert changes.retyped_columns["list"] == ["LIST(INTEGER)", "LIST(BIGINT)"]
    assert changes.retyped_columns["naive is UTC"] == ["TIMESTAMP_NS", "TIMESTAMPTZ"]


def test_added_and_dropped_columns_and_the_last_values_of_a_deleted_row(compare):
    changes = compare(
        {"id": [1, 2, 3], "gone": [1, 2, 3], "size": [1.0, 2.0, 3.5], "at": [None, None, NOON], "n": [1, 2, 3]},
        {"id": [1, 2], "size": [1, 2], "at": pa.array([None, None], pa.string()), "n": ["1", "2"], "note": [None, "x"]},
    )
    assert rows(changes) == [(2, 2, None, "2", "x", "update"), (3, None, "2027-01-01 12:00:00+00", "3", None, "delete")]
    assert changes.column_notes()[:3] == [
        "column 'note' was added",
        "column 'gone' was dropped",
        "column 'size' changed from DOUBLE to BIGINT",
    ]


def test_values_do_not_run_together(compare):
    old = {"a": ["ab", "k"], "b": ["c", "k"], "x": ["1", "ab"], "y": ["1", "c"]}
    new = {"a": ["a", "k"], "b": ["bc", "k"], "x": ["1", "a"], "y": ["1", "bc"]}
    assert kinds(compare(old, new, key=["a", "b"]), "a") == {"a": "insert", "ab": "delete", "k": "update"}


def test_a_retyped_key_still_matches_and_loses_nothing(compare):
    old = {"id": [1, 2**40], "code": ["7", "007"], "day": [date(2027, 1, 1)] * 2}
    new = {"id": pa.array([1], pa.int8()), "code": [7], "day": [datetime(2027, 1, 1)]}
    assert rows(compare(old, new, key=list(old))) == [(2**40, "007", datetime(2027, 1, 1), "delete")]
    with pytest.raises(InputError, match="'id' changed from BIGINT to DOUBLE"):
        compare({"id": [1]}, {"id": [1.0]})


def test_csv_stays_text_however_late_the_odd_value_comes(save, engine, tmp_path):
    common = "id,n,at\n" + "".join(f"{number},1,\n" for number in range(50_000))
    old = common + "a,12345678901234567890123456789012345678901,\nb,,\nc,1,2027-01-01T12:00:00Z\n"
    new = common + '007,1,\na,12345678901234567890123456789012345678902,\nb,"",\nc,1,2027-01-01 13:00:00+01:00\n'
    diff(save(old), save(new), key="id", out=tmp_path / "out.CSV", engine=engine)
    assert (tmp_path / "out.CSV").read_text().splitlines() == [
        "id,n,at,_change",
        "007,1,,insert",
        "a,12345678901234567890123456789012345678902,,update",
        'b,"",,update',
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ([1, 2], [2, 2, 1], r"1.parquet has duplicate keys \('id'\), such as \('2'\) in 2 rows"),
        ([1, 2, 2], [1, 2], r"0.parquet has duplicate keys .* \('2'\) in 2 rows"),
        ([1, 3, 3], [1, 2], r"0.parquet has duplicate keys .* \('3'\) in 2 rows"),
        ([1, 2], [1, None], r"1.parquet has a NULL .* in 1 of its rows, such as \(NULL\) in row 2"),
        ([1, None], [1, 2], "0.parquet has a NULL"),
        ([1], [], "looks empty: it has 0 rows where there were 1"),
        (range(100), range(89), "looks cut short: it has 89 rows where there were 100.* --max-shrink 11%"),
    ],
)
def test_bad_keys_and_short_extracts_are_refused_and_nothing_is_written(compare, tmp_path, old, new, message):
    (tmp_path / "out.parquet").write_text("earlier")
    with pytest.raises(InputError, match=message):
        compare(*({"id": pa.array(keys, pa.int64()), "v": ["x"] * len(keys)} for keys in (old, new)))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0.parquet", "1.parquet", "out.parquet"]
    assert (tmp_path / "out.parquet").read_text() == "earlier"


def test_an_empty_extract_can_be_allowed(compare):
    assert rows(compare({"id": [1.5], "v": [NOON]}, "id,v\n", max_shrink="100%")) == [(1.5, NOON, "delete")]


def test_no_change_gives_an_empty_file_with_the_columns(compare):
    found = table(compare({"id": [1], "v": ["a"]}, {"id": [1], "v": ["a"]}))
    assert (found.num_rows, found.column_names) == (0, ["id", "v", "_change"])


def test_odd_names_and_paths_stay_text(save, engine, tmp_path):
    folder = tmp_path / "v=1" / "it's {a,b} [x] 100%20 ü"
    folder.mkdir(parents=True)
    key = 'k"; DROP TABLE t0; --'
    names = [key, "a`b", "${env:HOME}", "a.b", "select", "c1", "k0", "change", "v", "é '\\", "*"]
    old = save({name: [1, 2] for name in names}, folder / "12:00?*.parquet")
    new = save({name: [1, 2 if name == key else 3] for name in names}, folder / "new\\1.parquet")
    save({key: [9]}, folder / "12:00 decoy.parquet")
    changes = diff(old, new, key=key, out=folder / "o'ut*.parquet", engine=engine)
    assert table(changes).to_pylist() == [dict.fromkeys(names, 3) | {key: 2, "_change": "update"}]


def test_a_folder_is_read_with_its_partitions_as_text(compare, tmp_path):
    pq.write_to_dataset(pa.table({"id": [1, 2, 3], "shop": ["007", "a/b", None]}), tmp_path / "parts", ["shop"])
    (tmp_path / "parts" / "_SUCCESS").touch()
    assert rows(compare({"id": [1, 2, 3], "shop": ["7", "a/b", None]}, tmp_path / "parts")) == [(1, "007", "update")]


def test_what_cannot_be_compared_exactly_is_refused(compare, save):
    good = save({"id": [1]})
    with pytest.raises(InputError, match="38"):
        compare(good, {"id": [1], "v": pa.array([Decimal(10**45)], pa.decimal256(50))})
    with pytest.raises(InputError, match="two columns of one name, 'v' and 'V'"):
        compare(good, {"id": [1], "v": [1], "V": [2]})
    with pytest.raises(InputError, match="cut short"):
        compare(good, save(good.read_bytes()[:-20], "cut.parquet"))


def test_old_dates_come_out_as_they_went_in(compare):
    new = {"id": [1], "day": [date(1, 1, 1)], "at": [NOON - timedelta(days=200_000)], "naive": [NAIVE]}
    assert rows(compare(pa.table(new).slice(0, 0), new)) == [(*(values[0] for values in new.values()), "insert")]


def test_files_of_one_folder_are_not_rounded_to_one_type(compare, save, tmp_path):
    (tmp_path / "parts").mkdir()
    for number, (value, scale) in enumerate([("1.25", 2), ("7", 0)]):
        save({"id": [number], "v": pa.array([Decimal(value)], pa.decimal128(38, scale))}, f"parts/{number}.parquet")
    with pytest.raises(InputError, match=r"in different files of|CANNOT_MERGE"):
        compare(tmp_path / "parts", tmp_path / "parts")


@pytest.mark.live
def test_a_collation_hides_no_change(compare, spark, tmp_path):
    for name, value in (("old", "bob"), ("new", "BOB")):
        spark.sql(f"SELECT 1 AS id, '{value}' COLLATE UTF8_LCASE AS v").write.parquet(str(tmp_path / name))
    assert kinds(compare(tmp_path / "old", tmp_path / "new")) == {1: "update"}


def test_durations_are_compared_with_their_units(compare):
    old = {"id": [1, 2], "v": pa.array([5, 5], pa.duration("s"))}
    assert rows(compare(old, {"id": [1, 2], "v": pa.array([5, 5000], pa.duration("ms"))})) == [
        (1, "00:00:00.005", "update")
    ]
