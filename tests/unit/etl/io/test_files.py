import csv
import gzip
import subprocess
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_etlsched.etl import CsvFile, InputError, Pipeline, StepFailed, col

from ..helpers import collected

CLEAN = 'id,zip,name\n1,007,"Lee, Zoë"\n2,12345678901234567890123,\n'
ROWS = [{"id": 1, "zip": "007", "name": "Lee, Zoë"}, {"id": 2, "zip": "12345678901234567890123", "name": None}]


@pytest.fixture
def saved(tmp_path):
    def save(content, encoding="utf-8"):
        (tmp_path / "in.csv").write_bytes(content.encode(encoding))
        return tmp_path / "in.csv"

    return save


def copied(source, build=lambda flow: flow, name="out.csv", **options):
    pipeline = Pipeline()
    build(pipeline.read_csv(source)).write_csv(source.with_name(name), **options)
    pipeline.run()
    return source.with_name(name).read_bytes()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        "Orders\n\n" + CLEAN,
        "Orders,,\n" + CLEAN,
        "Orders, by day\n" + CLEAN.replace(",", ";").replace("e;", "e,"),
        CLEAN.replace("\n", ",\n").replace("name,", "name"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\n,,\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
        CLEAN.replace("id,zip", "ID ,zip "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("1,", " +1 ,"),
        CLEAN.replace(",", ";").replace('"Lee; Zoë"', "Lee, Zoë"),
        "sep=|\n" + CLEAN.replace(",", "|").replace("Lee|", "Lee,"),
        CLEAN.replace(",", "\t").replace("Lee\t", "Lee,"),
        CLEAN.replace(",", ", ").replace(",  ", ", "),
        '"id","zip","name"\n"1","007","Lee, Zoë"\n"2","12345678901234567890123",""\n',
    ],
)
def test_a_file_as_people_save_it_gives_the_same_rows(saved, content):
    assert list(CsvFile(saved(content), types={"id": int})) == ROWS
    assert [row["zip"] for row in CsvFile(saved(content.lstrip("\ufeff"), "utf-16"))] == [row["zip"] for row in ROWS]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name\nSmith, John\nDoe, Jane\n", "line 1 names 1 of the 2 fields .* pass skip=1"),
        ("name,\nann,x\nbob,1\ncy,2\n", "line 1 names 1 of the 2 fields"),
        ("gene\tcond\ng1\tfoo\tNA\ng2\tbar\t3\n", "line 1 names 2 of the 3 fields"),
        ("id,name\n1,a,x\n2,b,y\n", "line 1 names 2 of the 3 fields .* Name them all"),
        ("amount\n1,5\n2,5\n", "give the separator"),
        ("Sales\nid;amount\n1;2,5\n3;4,5\n", "split at ';'. If it is a title, pass skip=1"),
        ("Report,Sales\nDate,2024-01-01\n\nid,amount\n1,2\n", "on line 1 or line 4. .* pass skip=3"),
        ("Name, Vorname;Betrag, EUR\nA, B;2,5\n", "its separator could be ',' or ';'"),
    ],
)
def test_a_layout_that_is_in_doubt_is_not_guessed_at(saved, content, message):
    with pytest.raises(InputError, match=message):
        list(CsvFile(saved(content)))


@pytest.mark.parametrize(
    "above", ["Report,Sales\nDate,2024-01-01\n\n", "Sales, January\n", "Export,\nSorted by,id\n", "id\n"]
)
def test_a_declared_column_tells_the_header_from_notes_above_it(saved, above):
    assert list(CsvFile(saved(above + "id,amount\n1,id\n"), types={"id": int})) == [{"id": 1, "amount": "id"}]


def test_a_comma_in_a_name_or_a_number_is_no_separator(saved):
    assert list(CsvFile(saved('"id","a, b"\n1,  x\n'))) == [{"id": "1", "a, b": "  x"}]
    assert list(CsvFile(saved("v\n1,5\n"), types={"v": float}, decimal=",")) == [{"v": 1.5}]
    assert list(CsvFile(saved('v,w\n"1,5",x\n'), types={"v": float}, decimal=",")) == [{"v": 1.5, "w": "x"}]
    with pytest.raises(InputError, match="decimal must be"):
        CsvFile("in.csv", decimal="")


def test_twenty_thousand_columns(saved):
    names = [f"column_{number}" for number in range(20_000)]
    assert list(CsvFile(saved(f"{','.join(names)}\n" * 2))) == [dict(zip(names, names, strict=True))]


@pytest.mark.parametrize(
    ("content", "encoding", "message", "options"),
    [
        (CLEAN, "cp1252", "line 2: it is not utf-8 text; .* give its encoding", {"encoding": "cp1252"}),
        ("1,2,3\n" * 200 + CLEAN, "utf-8", "line 1 looks like values", {"skip": 200}),
    ],
)
def test_where_it_cannot_tell_the_message_says_what_to_pass(saved, content, encoding, message, options):
    with pytest.raises(InputError, match=message):
        list(CsvFile(saved(content, encoding), types={"id": int}))
    assert list(CsvFile(saved(content, encoding), types={"id": int}, **options)) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("a,a\n1,2\n", "more than one column is named 'a'"),
        ("a,b\n1,2\n3,4\n5\n", "line 4: 1 fields where the header has 2"),
        ('a,b\n1,"open\n2,x\n3,y\n', "line 2: a quote is not closed"),
        ('a,b\n1,"12 inch\n2,"x\n3,y\n', "line 2: .* one before it is not closed"),
        ("a;b,c\n1;2,3\n", "its separator could be ',' or ';'"),
        ("a,b\n1," + "x" * 17_000_000 + "\n", "line 2: the row is over 16 MiB"),
    ],
    ids=range(7),
)
def test_broken_files_are_named_with_their_cause(saved, content, message):
    with pytest.raises(InputError, match=f"in.csv: .*{message}"):
        list(CsvFile(saved(content)))


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        ("1e3", float, 1000.0),
        ("-12345678901234567890.10", Decimal, Decimal("-12345678901234567890.10")),
        ("1E-5", Decimal, Decimal("0.00001")),
        ("TRUE", bool, True),
        ("2027-01-31", date, date(2027, 1, 31)),
        ("18:30", time, time(18, 30)),
        ("2027-01-31 18:30", datetime, datetime(2027, 1, 31, 18, 30)),
        ("2027-01-31T18:30+02:00", datetime, datetime(2027, 1, 31, 16, 30, tzinfo=UTC)),
        ("5", pa.int8(), 5),
    ],
)
def test_declared_types(saved, text, kind, value):
    assert [row["v"] for row in CsvFile(saved(f"v,w\n{text},x\n ,x\n"), types={"v": kind})] == [value, None]


def test_a_decimal_comma_is_read_only_when_declared(saved):
    with pytest.raises(InputError, match=r"row 1, column 'v': '1,5' is not a number .*`decimal`"):
        list(CsvFile(saved("v;w\n1,5;x\n"), types={"v": float}))
    assert list(CsvFile(saved("v;w\n1,5;x\n"), types={"v": float}, decimal=",")) == [{"v": 1.5, "w": "x"}]
    with pytest.raises(InputError, match=r"'1\.234' is not a number"):
        list(CsvFile(saved("v;w\n1.234;x\n"), types={"v": float}, decimal=","))


def test_a_value_of_another_type_at_row_150000(saved):
    source = saved("n,note\n" + "".join(f"{n:07},\n" for n in range(149_999)) + 'n/a,"two\nlines"\n')
    assert copied(source) == source.read_bytes()
    with pytest.raises(InputError, match="row 150,000, column 'n': 'n/a' is not a whole number"):
        list(CsvFile(source, types={"n": int}))


@given(st.lists(st.lists(st.text('ab0 ,;"\r\n\té=', min_size=1), min_size=2, max_size=2), max_size=6))
def test_any_text_passes_through(tmp_path_factory, rows):
    source = tmp_path_factory.mktemp("csv") / "in.csv"
    rows = [["n", "a", "b"], *(["1", *row] for row in rows)]
    with source.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    copied(source)
    with source.with_name("out.csv").open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file)) == rows


def test_python_can_exit_in_the_middle_of_a_file(saved):
    source = saved("name,n\n" + "Zoë,1\n" * 2_000_000, "cp1252")
    program = "import sys, airflow_etlsched.etl as etl; next(rows := iter(etl.CsvFile(sys.argv[1], encoding='cp1252')))"
    assert subprocess.run([sys.executable, "-c", program, source], timeout=120).returncode == 0


def test_a_file_without_rows_keeps_its_header(saved):
    assert copied(saved("a,b"), lambda flow: flow.sort("a").derive(c=lambda a: a)) == b"a,b,c\n"
    assert copied(saved(CLEAN), lambda flow: flow.filter(col("id") == "9")) == b"id,zip,name\n"


def test_numbers_in_undeclared_columns_are_ordered_as_numbers(saved):
    source = saved("v\n10\nb\n9\n-1.5\n007\n")
    assert copied(source, lambda flow: flow.map(lambda row: row).sort("v")) == b"v\n-1.5\n007\n9\n10\nb\n"
    ends = copied(saved("v\n9\n10\n"), lambda flow: flow.aggregate(least=("v", "min"), most=("v", "max")))
    assert ends == b"least,most\n9,10\n"
    source = saved("v\n9\n10\n")
    assert copied(source, lambda flow: flow.derive(w=col("v")).sort("w").select("w")) == b"w\n9\n10\n"
    assert copied(source, lambda flow: flow.derive(v=col("v").cast(str)).sort("v")) == b"v\n10\n9\n"
    with pytest.raises(StepFailed, match="it compares numbers as text"):
        copied(source, lambda flow: flow.filter(col("v") > "50"))
    with pytest.raises(InputError, match="'0xFF' is not a whole number"):
        list(CsvFile(saved("v\n0xFF\n"), types={"v": int}))
    with pytest.raises(StepFailed, match="sum needs numbers, and 'v' is text"):
        copied(source, lambda flow: flow.aggregate(total=("v", "sum")))


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz"])
def test_a_column_that_first_appears_late_is_not_lost(saved, name):
    source = saved("n\n" + "0\n" * 100 + "1\n")
    written = copied(source, lambda flow: flow.map(lambda n: {"n": n, "late": [1]} if n == "1" else {"n": "a,b"}), name)
    assert (
        gzip.decompress(written) if name.endswith("gz") else written
    ) == b"n,late\n" + b'"a,b",\n' * 100 + b"1,[1]\n"


def test_formulas_stay_text_for_spreadsheet(saved):
    written = copied(saved("a,b\n=1+1,-5\n@x,-1+cmd\n"), for_spreadsheet=True)
    assert written.decode() == "\ufeffa,b\n'=1+1,-5\n'@x,'-1+cmd\n"


def test_a_file_can_replace_its_own_source_and_stays_private(saved):
    source = saved(CLEAN)
    source.chmod(0o600)
    assert copied(source, lambda flow: flow.select("zip"), "in.csv") == b"zip\n007\n12345678901234567890123\n"
    assert source.stat().st_mode & 0o777 == 0o600


def test_missing_files_and_folders_are_named(saved, tmp_path):
    with pytest.raises(StepFailed, match=r"step 'read absent\.csv' failed: FileNotFoundError"):
        copied(tmp_path / "absent.csv")
    pipeline = Pipeline()
    pipeline.read_csv(saved(CLEAN)).write_csv(tmp_path / "absent" / "out.csv")
    with pytest.raises(StepFailed, match="absent does not exist"):
        pipeline.run()


def test_parquet(tmp_path, saved):
    table = pa.table({"kind": pa.array(["b", "a"]).dictionary_encode(), "at": pa.array([2, 1], pa.timestamp("ns"))})
    pq.write_table(table.append_column("unused", [[1, 2]]), tmp_path / "in.parquet")
    pipeline = Pipeline()
    flow = pipeline.read_parquet(tmp_path / "in.parquet", columns=["KIND", "at"]).filter(col("kind") != "c")
    flow.write_parquet(tmp_path / "same.parquet")
    flow.sort("kind").write_csv(tmp_path / "sorted.tsv")
    pipeline.run()
    assert pq.read_table(tmp_path / "same.parquet").equals(table)
    assert (tmp_path / "sorted.tsv").read_text().splitlines()[1] == "a\t1970-01-01 00:00:00.000000001"
    pipeline.read_parquet(saved(CLEAN)).collect()
    with pytest.raises(StepFailed, match=r"in\.csv: Parquet magic bytes not found"):
        pipeline.run()


@pytest.mark.parametrize(
    "values",
    [["a", None, "", "b"], ["a", None], [None, "a"], [None], [""], ["a", " ", "\\."], ["1", "2"], ["a,b", ""]],
)
@pytest.mark.parametrize("beside", [{}, {"n": "x"}])
def test_nulls_and_empty_strings_come_back_from_our_own_files(tmp_path, values, beside):
    rows = [{"v": value} | beside for value in values]
    pipeline = Pipeline()
    pipeline.read_rows(rows).write_csv(tmp_path / "out.csv")
    pipeline.run()
    assert list(CsvFile(tmp_path / "out.csv")) == rows


def test_bytes_come_back_from_our_own_files(tmp_path):
    rows = [{"v": value, "n": "x"} for value in (b"\0\xff", b"\\x41", b"", None)]
    pipeline = Pipeline()
    pipeline.read_rows(rows).write_csv(tmp_path / "out.csv")
    pipeline.run()
    assert (tmp_path / "out.csv").read_text() == "v,n\n\\x00ff,x\n\\x5c783431,x\n\\x,x\n,x\n"
    assert list(CsvFile(tmp_path / "out.csv", types={"v": bytes})) == rows


def test_quoted_emptiness_is_null_only_where_a_file_has_no_other_null(saved):
    quoted = '"id","v"\n"1",""\n' + '"2","x"\n' * 200
    assert next(iter(CsvFile(saved(quoted))))["v"] is None
    assert next(iter(CsvFile(saved(quoted), nulls=())))["v"] == ""
    assert next(iter(CsvFile(saved(quoted + '"3",\n'))))["v"] == ""
    assert next(iter(CsvFile(saved('id,v\n1,""\n'), nulls="")))["v"] is None


def test_an_empty_line_in_one_column_is_in_doubt(saved):
    assert list(CsvFile(saved("v\na\n\n \n"))) == [{"v": "a"}]
    with pytest.raises(InputError, match="empty_rows='null' or empty_rows='skip'"):
        list(CsvFile(source := saved("v\na\n\nb\n")))
    assert [row["v"] for row in CsvFile(source, empty_rows="null")] == ["a", None, "b"]
    assert [row["v"] for row in CsvFile(source, empty_rows="skip")] == ["a", "b"]


@pytest.mark.parametrize("above", ["Report date:,2027-01-04\n", "Date:,04.01.2027\nBy:,Ann\n"])
@pytest.mark.parametrize("row", ["1,2.5", "ann,rome"])
def test_labelled_notes_are_not_the_header(saved, above, row):
    assert [list(each) for each in CsvFile(saved(f"{above}id,amount\n{row}\n"))] == [["id", "amount"]]


@pytest.mark.parametrize("above", ["Report date,2027-01-04\n", "Author:,Ann\n", "Rows,2\n"])
def test_other_notes_are_in_doubt(saved, above):
    with pytest.raises(InputError, match=r"line 1 or line 2.* skip=1"):
        list(CsvFile(source := saved(above + "id,amount\n1,2\n")))
    assert list(CsvFile(source, skip=1)) == [{"id": "1", "amount": "2"}]


@pytest.mark.parametrize(
    "lines",
    [
        ["1001", "1002"],
        ["1001"],
        ["2001", "17"],
        ["ORD-001", "ORD-002"],
        ["a@example.com", "b@example.com"],
        ["0b1f5c1e-7a52-4c1e-9d55-2f0c1a7e3b10", "c56a4180-65aa-42ec-a945-5fd21dec0538"],
        ["ann,2027-01-04", "bob,2027-01-05"],
    ],
)
def test_a_file_without_a_header_does_not_lose_its_first_row(saved, lines):
    with pytest.raises(InputError, match="header=False"):
        list(CsvFile(source := saved("\n".join(lines))))
    names = [f"column{number}" for number in range(1, lines[0].count(",") + 2)]
    assert list(CsvFile(source, header=False)) == [dict(zip(names, line.split(","), strict=True)) for line in lines]
    assert len(list(CsvFile(source, header=True))) == len(lines) - 1
    assert len(list(CsvFile(source, header=["a", "b"][: len(names)]))) == len(lines)


@pytest.mark.parametrize("header", ["region,2026,2027", "region,2027-01-01,2027-01-02", "line1,Q1,SKU2"])
def test_years_and_dates_may_name_columns(saved, header):
    assert list(CsvFile(saved(f"{header}\nnorth,15,3\n"))) == [
        dict(zip(header.split(","), ["north", "15", "3"], strict=True))
    ]


def test_a_space_in_the_header_takes_none_from_the_values(saved):
    assert [row["v"] for row in CsvFile(saved("id, v\n1,  a \n2,b\n"))] == ["  a ", "b"]
    assert [row["v"] for row in CsvFile(saved('id, v\n1,   a \n2, b\n3, " c"\n'))] == ["  a ", "b", " c"]


@pytest.mark.parametrize("irregular", ["", '4,5" nail,x\n'])
def test_null_markers_count_unless_they_are_quoted(saved, irregular):
    source = saved('id,v,n\n1,NULL,\\N\n2,"NULL",x\n3,null,x\n' + irregular)
    assert [row["v"] for row in CsvFile(source, nulls=["NULL", "\\N"])][:3] == [None, "NULL", "null"]


def test_date_formats(saved):
    source = saved("day;At\n01/02/2027;1.2.27 18:30 +0100\n;1.2.27 00:00 +0000\n")
    types, formats = {"day": date, "at": datetime}, {"Day": "%d/%m/%Y", "at": "%d.%m.%y %H:%M %z"}
    first, second = CsvFile(source, types=types, date_format=formats)
    assert first == {"day": date(2027, 2, 1), "at": datetime(2027, 2, 1, 17, 30, tzinfo=UTC)} and second["day"] is None
    with pytest.raises(InputError, match=r"'01/02/2027' is not a date .*`date_format`"):
        list(CsvFile(source, types={"day": date}))
    with pytest.raises(InputError, match="row 2, column 'day': '31/02/2027' is not in the format"):
        list(CsvFile(saved("day\n28/02/2027\n31/02/2027\n"), types={"day": date}, date_format="%d/%m/%Y"))
    with pytest.raises(InputError, match="that `types` declares"):
        CsvFile(source, date_format="%d/%m/%Y")


@pytest.mark.parametrize(
    ("rising", "decimal"),
    [
        (["-2,5", "9,5", "100,25"], ","),
        (["-900000000000000002", "-900000000000000001", "999999999999999999", "1e18", "1000000000000000001"], "."),
        (["900000000000000001", "0900000000000000002", "900000000000000003"], "."),
        (["9" * 30, "1" + "0" * 30], "."),
        (["0.1", ".10000000000000001"], "."),
    ],
)
def test_undeclared_numbers_are_ordered_exactly(saved, rising, decimal):
    source = CsvFile(saved("v;w\n" + "".join(f"{v};x\n" for v in reversed(rising))), decimal=decimal)
    assert [row["v"] for row in collected(source, lambda flow: flow.sort("v"))] == rising
    ends = collected(source, lambda flow: flow.aggregate(least=("v", "min"), most=("v", "max")))
    assert ends == [{"least": rising[0], "most": rising[-1]}]


@pytest.mark.parametrize("value", ["9,5", "1,234.50", "31/01/2027"])
def test_undeclared_figures_in_another_form_are_not_ordered_as_text(saved, value):
    with pytest.raises(StepFailed, match="column 'v' has numbers or dates that would be ordered as text"):
        collected(saved(f"v;w\n{value};x\n"), lambda flow: flow.aggregate(most=("v", "max")))


@pytest.mark.parametrize("condition", [lambda active: active, lambda active: not active, lambda row: row["active"]])
@pytest.mark.parametrize("flags", ["true\nFalse", "1\n0", "Y\nN", "5\n0.00"])
def test_text_that_reads_as_false_is_not_taken_for_true(saved, condition, flags):
    with pytest.raises(StepFailed, match="counts as true"):
        collected(saved(f"active\n{flags}\n"), lambda flow: flow.filter(condition))


def test_a_filter_may_compare_such_text_and_test_any_other(saved):
    source = saved("active,country\nfalse,NO\ntrue,SE\nfalse,\n")
    kept = collected(source, lambda flow: flow.filter(lambda active, country: active == "false" and country))
    assert kept == [{"active": "false", "country": "NO"}]


def test_old_style_timestamps_keep_their_year(tmp_path):
    rows = [{"at": datetime(9999, 12, 31)}, {"at": datetime(1, 1, 1, 0, 0, 0, 1)}]
    pq.write_table(
        pa.Table.from_pylist(rows), tmp_path / "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert collected(tmp_path / "in.parquet") == rows


def test_parquet_intervals_are_not_bytes(tmp_path):
    duckdb.sql("SELECT INTERVAL '13 months 2 days 3.5 seconds' AS v").write_parquet(str(tmp_path / "in.parquet"))
    assert collected(tmp_path / "in.parquet") == [{"v": "13 mons 2 days 00:00:03.5"}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# Source: shop\nid\n1\n2\n", "line 1 or line 2"),
        ("Report,Sales\nid,amount\n1,2\n", "line 1 or line 2"),
        ("Who,,Sales\nid,name,amount\n1,a,2\n", "column 2 has values, but no name on line 1"),
    ],
)
def test_a_second_row_of_names_is_not_taken_for_values(saved, content, message):
    with pytest.raises(InputError, match=message):
        list(CsvFile(saved(content)))
    assert [row["id"] for row in CsvFile(saved("id\nn/a\n1\n  \n2\n"))] == ["n/a", "1", "2"]
