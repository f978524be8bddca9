"""What each step does to its rows, and what becomes of types that change on the way."""

import threading
from collections import namedtuple
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_etlsched.etl import InputError, Pipeline, StepFailed, col
from airflow_etlsched.etl.io.arrays import to_array

from .running import column, through

ROW = {"a": 7, "b": 2, "text": "x", "none": None, "price": Decimal("0.10"), "day": date(2027, 1, 2)}


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        (col("a") / col("b"), 3.5),
        (10 - col("A") * 2, -4),
        (-col("a"), -7),
        (col("price") * col("a") * col("a") * col("a") + 1, Decimal("35.30")),
        ((col("a") > 5) & ~(col("text") == "y"), True),
        ((col("none") > 1) | (col("b") <= 2), True),
        (col("none") + 1, None),
        (col("none").is_null(), True),
        (~col("none").isin(["x"]), None),
        (col("none").isin(["x", None]), True),
        (col("none").apply(pc.coalesce, 0), 0),
        (col("none").apply(pc.fill_null, "-"), "-"),
        ((col("price") * 0 + Decimal("19.99") <= 19.99) & (col("price") * 0 + Decimal("19.99") >= 19.99), True),
        ((col("a") + 2**60) * 2.0**-60, 1.0),
        (col("price").cast(pa.decimal128(38, 18)) * (col("a") * 1000).cast(pa.decimal128(38, 18)), Decimal(700)),
        (col("price").isin([2]), False),
        (col("price").isin([0.1]), True),
        (col("day").isin(["2027-01-02"]), True),
        ((col("day") - date(2026, 12, 31)) / timedelta(days=1), 2.0),
        ((col("a") / 7e7).cast(Decimal), Decimal("1e-7")),
        (col("text").isin(["x", "y"]), True),
        (col("day") >= date(2027, 1, 1), True),
        (col("day") < "2027-01-02", False),
        (col("text").apply(pc.utf8_upper), "X"),
        (col("none").apply(pc.utf8_upper), None),
        (col("a").cast(str).cast(float), 7.0),
        ("constant", "constant"),
    ],
    ids=repr,
)
def test_expressions(expression, value):
    assert through([ROW], lambda flow: flow.derive(result=expression))[0]["result"] == value


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (col("text") > 5, "mixes number with text. A CSV column is text unless"),
        (col("text") * col("text"), "does not work on text"),
        (col("a") * 2**62, "overflow"),
        (col("a") / 0, "divide by zero"),
        (col("a").apply(pc.sum), "does not give a value for each row"),
        (col("day") <= datetime(2027, 1, 2, tzinfo=UTC), "mixes a time in a zone with a date"),
        (col("c"), "there is no column 'c'; the columns are 'a', 'b'"),
        (col("text").cast(int), "row 1, column 'text': 'x' is not a whole number"),
    ],
    ids=repr,
)
def test_expressions_that_have_no_right_answer(expression, message):
    with pytest.raises(StepFailed, match=message):
        through([ROW], lambda flow: flow.derive(result=expression))


def test_expressions_that_are_mistakes():
    with pytest.raises(InputError, match="use is_null"):
        col("a") == None  # noqa: B015, E711
    with pytest.raises(InputError, match="nested 200 deep"):
        sum([col("a")] * 300)


def test_row_functions():
    rows = column("n", 0, 1, 2)
    assert through(rows, lambda flow: flow.filter(lambda n: n)) == column("n", 1, 2)
    assert through(rows, lambda flow: flow.map(lambda row: {"m": row["n"]} if row["n"] else None)) == column("m", 1, 2)
    assert through(rows, lambda flow: flow.map(lambda n: ({"m": m} for m in range(n)))) == column("m", 0, 0, 1)
    derived = through(rows[:1], lambda flow: flow.derive({"a b": lambda n: n + 1}, n=lambda a_b: a_b * 5))
    assert derived == [{"n": 5, "a b": 1}]


def test_a_generators_error_names_its_row():
    with pytest.raises(StepFailed, match=r"row 2 of its input \(columns 'n'\): ZeroDivisionError"):
        through(column("n", 1, 0), lambda flow: flow.map(lambda n: ({"m": 1 / n} for _ in "x")))


@pytest.mark.parametrize("step", ["derive", "map", "generator"])
def test_parallel_calls_overlap_and_keep_their_order(step):
    together = threading.Barrier(4, timeout=60)

    def call(n):
        together.wait()
        return n

    def generate(n):
        yield {"n": call(n)}

    build = {
        "derive": lambda flow: flow.derive(n=call, parallel=4),
        "map": lambda flow: flow.map(lambda n: {"n": call(n)}, parallel=4),
        "generator": lambda flow: flow.map(generate, parallel=4),
    }
    assert through(column("n", *range(32)), build[step]) == column("n", *range(32))


def test_columns_can_be_chosen_and_united():
    rows = [{"ID": 1, "x": 2, "y": 3}]
    assert through(rows, lambda flow: flow.select("y", "id")) == [{"y": 3, "id": 1}]
    assert through(rows, lambda flow: flow.drop("x").rename({"y": "z"})) == [{"ID": 1, "z": 3}]
    united = through(rows, lambda flow: flow.select("x", "ID").union(flow.select("id", "y")))
    assert united == [{"x": 2, "ID": 1, "y": None}, {"x": None, "ID": 1, "y": 3}]
    with pytest.raises(StepFailed, match="more than one column is named 'x'"):
        through(rows, lambda flow: flow.rename({"y": "x"}))


@dataclass
class Record:
    n: int


@pytest.mark.parametrize(
    "rows",
    [
        [Record(1)],
        [namedtuple("Row", "n")(1)],
        pa.table({"n": [1]}),
        [pa.record_batch({"n": [1]})],
        lambda: iter([{"n": 1}]),
    ],
)
def test_kinds_of_iterables(rows):
    assert through(rows) == [{"n": 1}]


def test_a_map_gives_rows_of_any_kind_and_nothing_else():
    assert through(column("n", 1), lambda flow: flow.map(Record)) == [{"n": 1}]
    with pytest.raises(StepFailed, match="a row must be a dict, a named tuple or a dataclass, not int"):
        through(column("n", 0), lambda flow: flow.map(lambda n: n))


def test_tables_as_polars_and_pandas_hand_them_over():
    text = pa.array(["7", "x"], pa.string_view())
    table = pa.table(
        {
            "text": text,
            "kind": pa.DictionaryArray.from_arrays([1, 0], text),
            "nested": pa.StructArray.from_arrays([pa.ListArray.from_arrays([0, 2, 2], text)], ["all"]),
            "__index_level_0__": [5, 9],
        }
    )
    assert through(table, lambda flow: flow.filter(col("kind") == "x")) == [
        {"text": "7", "kind": "x", "nested": {"all": ["7", "x"]}}
    ]
    pipeline = Pipeline()
    typed = pipeline.read_rows(table[:1], types={"text": int}).select("text").collect()
    pipeline.run()
    assert list(typed) == [{"text": 7}]


def test_map_batches():
    doubled = through(
        column("n", 1, 2), lambda flow: flow.map_batches(lambda batch: pa.Table.from_batches([batch] * 2))
    )
    assert doubled == column("n", 1, 2, 1, 2)


@given(
    st.one_of(
        st.lists(st.none() | kind)
        for kind in (
            st.text(),
            st.integers(-(10**30), 10**30),
            st.integers(-(2**63), 2**63 - 1),
            st.floats(allow_nan=False),
            st.booleans(),
            st.binary(),
            st.dates(),
            st.decimals(-1000, 1000, places=3),
        )
    )
)
def test_values_survive_becoming_an_array(values):
    array = to_array(values)
    array.validate(full=True)
    assert array.to_pylist() == values


@pytest.mark.parametrize(
    ("early", "late", "stored"),
    [
        (None, "text", (None, "text")),
        (1, 2.5, (1.0, 2.5)),
        (2**63 - 1, 10**30, (2**63 - 1, 10**30)),
        (Decimal("1.5"), Decimal("100.125"), (Decimal("1.5"), Decimal("100.125"))),
        ({"a": 1}, {"b": "x"}, ({"a": 1, "b": None}, {"a": None, "b": "x"})),
    ],
)
def test_a_type_that_widens_at_row_50000_loses_nothing(tmp_path, early, late, stored):
    pipeline = Pipeline()
    flow = pipeline.read_rows({"n": n, "v": early if n < 49_999 else late} for n in range(50_000))
    flow.write_parquet(tmp_path / "out.parquet")
    backwards = flow.sort("n", descending=True).collect()
    pipeline.run(batch_mb=0.05)
    for values in (pq.read_table(tmp_path / "out.parquet")["v"].to_pylist(), [row["v"] for row in backwards][::-1]):
        assert values == [stored[0]] * 49_999 + [stored[1]]


@pytest.mark.parametrize(
    ("early", "late"),
    [
        (7, "007"),
        (1.5, True),
        ("a", b"a"),
        (Decimal("0.1"), 0.1),
        (2**60 + 1, 0.5),
        (date(2027, 1, 1), datetime(2027, 1, 1, 12)),
        (datetime(2027, 1, 1), datetime(2027, 1, 1, tzinfo=UTC)),
    ],
)
@pytest.mark.parametrize("rows", [1, 64], ids=["in one batch", "in the next"])
def test_a_type_that_changes_in_kind_is_an_error_that_names_the_column(tmp_path, early, late, rows):
    pipeline = Pipeline()
    pipeline.read_rows(iter(column("v", *[early] * rows, late))).write_parquet(tmp_path / "out.parquet")
    with pytest.raises(StepFailed, match="column 'v'"):
        pipeline.run()
    assert not list(tmp_path.iterdir())


def test_mixed_values_can_be_declared_text():
    assert through(column("v", 7), lambda flow: flow.map(lambda v: column("v", v, "007"), types={"v": str})) == column(
        "v", "7", "007"
    )


def test_types_and_odd_names_come_back_from_duckdb():
    row = {
        "a": datetime(2027, 1, 1, 12, tzinfo=timezone(timedelta(hours=2))),
        "A": time(1, 2),
        'x"; DROP TABLE t; --': [1, None],
        "n": None,
        "span": timedelta(days=40, microseconds=1),
        "bytes": b"\0",
    }
    assert through([row | {"id": UUID(int=1)}], lambda flow: flow.sort("a")) == [row | {"id": str(UUID(int=1))}]


def test_nanoseconds_survive_a_join():
    table = pa.table({"at": pa.array([1, 2], pa.timestamp("ns", "Europe/Paris"))})
    pipeline = Pipeline()
    rows = pipeline.read_rows(table)
    collected = rows.join(rows, "at", how="full").collect()
    pipeline.run()
    assert collected.to_arrow().equals(table)


def test_sort_is_stable_and_puts_nulls_last():
    rows = [{"a": a, "n": n} for n, a in enumerate([1, None, 2, 1])]
    assert [row["n"] for row in through(rows, lambda flow: flow.sort("a", descending=True))] == [2, 0, 3, 1]
    assert [row["n"] for row in through(rows, lambda f: f.sort("a", "n", descending=[False, True]))] == [3, 0, 2, 1]


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("inner", [(2, "b", "B")]),
        ("left", [(1, "a", None), (2, "b", "B"), (None, "c", None)]),
        ("right", [(3, None, "C"), (2, "b", "B"), (None, None, "D")]),
        ("full", [(1, "a", None), (2, "b", "B"), (None, "c", None), (3, None, "C"), (None, None, "D")]),
        ("semi", [(2, "b")]),
        ("anti", [(1, "a"), (None, "c")]),
    ],
)
def test_joins(how, expected):
    pipeline = Pipeline()
    left = pipeline.read_rows([{"id": 1, "v": "a"}, {"id": 2, "v": "b"}, {"id": None, "v": "c"}])
    right = pipeline.read_rows([{"key": 3, "v": "C"}, {"key": 2, "v": "B"}, {"key": None, "v": "D"}])
    collected = left.join(right, {"id": "key"}, how=how).collect()
    pipeline.run()
    assert list(collected) == [dict(zip(("id", "v", "v_right"), values, strict=False)) for values in expected]


def test_a_join_does_not_match_text_with_numbers():
    with pytest.raises(StepFailed, match="the key 'id' is text on the left and number on the right"):
        through(column("id", "007"), lambda flow: flow.join(flow.derive(id=7), "id"))


def test_aggregates():
    rows = [{"k": k, "v": v} for k, v in [("b", None), ("b", 4), ("a", 1), ("b", 4), ("b", 1)]]
    functions = ["count", "count_distinct", "sum", "mean", "median", "min", "max", "first", "last"]
    b, a = through(rows, lambda flow: flow.aggregate("k", rows="count", **{f: ("v", f) for f in functions}))
    assert list(b.values()) == ["b", 4, 3, 2, 9, 3.0, 4.0, 1, 4, 4, 1]
    assert (a["k"], type(a["sum"])) == ("a", int)


def test_blocking_steps_on_inputs_that_turn_out_empty():
    assert through([], lambda flow: flow.sort("a").filter(col("a") > 1)) == []
    assert through([], lambda flow: flow.aggregate(rows="count", total=("v", "sum"))) == [{"rows": 0, "total": None}]
    assert through([], lambda flow: flow.join(flow, "id").derive(b=col("missing") + 1).aggregate("other")) == []
    kept = through(column("id", "x"), lambda flow: flow.join(flow.map(lambda: None), "id", how="full"))
    assert kept == column("id", "x")


def test_a_sort_larger_than_its_memory_goes_through_the_disk(tmp_path):
    count = 600_000
    keys = pc.random(count, initializer=1)
    table = pa.table({"key": keys, "text": pc.utf8_rpad(keys.cast("string"), 150, ".")})
    pipeline, spilled = Pipeline(), []
    flow = pipeline.read_rows(table).sort("key")
    collected = flow.map_batches(lambda batch: spilled.extend(tmp_path.glob("*/*")) or batch.select(["key"])).collect()
    pipeline.run(blocking_mb=64, spill_folder=tmp_path)
    assert collected.to_arrow()["key"].combine_chunks().equals(keys.sort())
    assert spilled
    assert not list(tmp_path.iterdir())


def test_an_integer_key_is_not_rounded_to_match_a_float():
    pipeline = Pipeline()
    floats = pipeline.read_rows(column("k", float(2**53), 7.0, 7.5))
    joined = pipeline.read_rows(column("k", 2**53 + 1, 7, 8)).join(floats, "k").collect()
    pipeline.run()
    assert list(joined) == column("k", 7)


def test_uuids_and_half_floats_in_a_table_can_be_sorted():
    table = pa.table({"id": pa.array([UUID(int=2).bytes, UUID(int=1).bytes], pa.uuid())})
    table = table.append_column("half", pa.array([0.5, 1.5]).cast(pa.float16()))
    assert through(table, lambda flow: flow.sort("id"))[0] == {"id": str(UUID(int=1)), "half": 1.5}


@pytest.mark.parametrize("value", [[date(2027, 1, 1), datetime(2027, 1, 1, 5)], {"at": time(5, tzinfo=UTC)}])
def test_a_nested_time_is_not_cut_short(value):
    with pytest.raises(InputError, match="a time of day with a zone, or a datetime among dates"):
        to_array([value])
