"""CSV has one reader, whatever the engine."""

import csv
import gzip
import io
from itertools import cycle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_etlsched.core.errors import InputError
from airflow_etlsched.etl.diff import diff

from ..helpers import rows, table

CLEAN = 'id,name,note\n007,Zoë,"a, b"\n8,,"two\nlines"\n9,"","5"" nail"\n'
ROWS = [("007", "Zoë", "a, b"), ("8", None, "two\nlines"), ("9", "", '5" nail')]
NOTHING = "id\n"

AS_SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "Windows line ends": CLEAN.replace("\n", "\r\n").replace("two\r", "two"),
    "old Mac line ends": CLEAN.replace("\n", "\r").replace("two\r", "two\n"),
    "mixed line ends": CLEAN.replace('b"\n', 'b"\r\n'),
    "no last line end": CLEAN[:-1],
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";").replace("a;", "a,"),
    "tabs": CLEAN.replace(",", "\t").replace("a\t", "a,"),
    "spaces after commas": CLEAN.replace(",", ", ").replace("a,  ", "a, "),
    "spaces after most commas": CLEAN.replace(",", ", ").replace("a,  ", "a, ").replace(', "', ',"'),
    "header in capitals": CLEAN.replace("id,", " ID ,"),
    "title": '"Orders,\nall",,\n\nid\nprinted today\n' + CLEAN,
    "empty rows": CLEAN.replace("\n8", "\n\n,,\n  \n,\n8") + "\n\n",
    "stray separators": CLEAN.replace('"\n', '",,\n').replace("note\n", "note,,\n"),
    "stray separators below the header": CLEAN.replace('"\n', '",\n'),
    "title over a bare header": 'A 5" title\r\n' + CLEAN,
    "bare quote": CLEAN.replace('"5"" nail"', '5" nail'),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_a_file_as_people_save_it_reads_as_a_clean_one(compare, name):
    assert [row[:-1] for row in rows(compare(NOTHING, AS_SAVED[name]))] == ROWS


def test_a_header_with_a_line_break_or_an_inch_mark(compare):
    for header in ('id,"two\r\nlines"', 'id,5" nails'):
        assert rows(compare(NOTHING, header + '\n1,a\n2,"b"\n')) == [("1", "a", "insert"), ("2", "b", "insert")]


def test_another_encoding_must_be_named(compare):
    with pytest.raises(InputError, match=r"line 2: .* give its encoding"):
        compare(NOTHING, CLEAN.encode("cp1252"))
    assert rows(compare(NOTHING, CLEAN.encode("cp1252"), encoding="cp1252"))[0][1] == "Zoë"


def test_values_under_no_name_are_kept(compare):
    assert table(compare(NOTHING, ",id\n0,a\n")).to_pylist() == [{"column1": "0", "id": "a", "_change": "insert"}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (CLEAN + "10,cu", "line 6: 2 fields where the header has 3"),
        (CLEAN + "10,a,b,c\n", "line 6: 4 fields where the header has 3"),
        (CLEAN + '10,a,"cu', "line 6: a quote is not closed"),
        (CLEAN + '10,a,"b\n11,c,d\n', "line 6: a quote is not closed"),
        (CLEAN + '10,"a"b,c\n', "line 6: a quote inside a quoted value"),
        (CLEAN + ",a,b\n", "NULL or empty key"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        ("code;name\n1;a\n", "no header with 'id'; its columns seem to be 'code', 'name'"),
        ("id,a,A\n1,2,3\n", "two columns of one name"),
        (b"PK\x03\x04\x14\x00\xff\xfe\x00", "is not utf-8 text"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(compare, content, message):
    with pytest.raises(InputError, match=message):
        compare(NOTHING, content)


def test_a_long_row_is_read_or_refused_but_never_dropped(compare):
    lines = "x,y\n" * 2_000_000
    assert rows(compare(NOTHING, f'id,v\n1,"{lines}"\n')) == [("1", lines, "insert")]
    with pytest.raises(InputError, match="line 2: the row is over 16 MiB"):
        compare(NOTHING, "id,v\n1," + "x" * 40_000_000 + "\n")


@settings(max_examples=40)
@given(
    values=st.lists(st.tuples(*[st.text('a ,;"\r\n\\#é', min_size=1, max_size=5)] * 2), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t"),
    ends=st.lists(st.sampled_from(["\n", "\r\n", "\r", "\n \n"]), min_size=1, max_size=3),
)
def test_any_text_is_read_back_as_it_was_written(compare, values, separator, ends):
    written = [(str(number), *pair) for number, pair in enumerate(values)]
    content = ""
    for row, end in zip([("id", "a", "b"), *written], cycle(ends)):
        csv.writer(line := io.StringIO(), delimiter=separator).writerow(row)
        content += line.getvalue().removesuffix("\r\n") + end
    assert [row[:-1] for row in rows(compare(NOTHING, content))] == written


def test_formulas_are_disarmed_only_for_a_spreadsheet(save, tmp_path):
    old, new, out = save(NOTHING), save("id,@x\n1,=1+1\n2,-5\n"), tmp_path / "out.csv"
    diff(old, new, key="id", out=out)
    assert out.read_text() == "id,@x,_change\n1,=1+1,insert\n2,-5,insert\n"
    diff(old, new, key="id", out=out, for_spreadsheet=True)
    assert out.read_text() == "\ufeffid,'@x,_change\n1,'=1+1,insert\n2,-5,insert\n"
