"""Any bytes give rows or an InputError, and a file that the csv module can read is not refused."""

import csv
import io
from collections import Counter
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_etlsched.etl import CsvFile, InputError
from airflow_etlsched.etl.io.csv.layout import CsvOptions
from airflow_etlsched.etl.io.csv.reader import CsvReader

CSV_PIECES = [*'ab1,,,;""" \t\n\n\r\0é\ufeff', "\r\n", '","', '"\n', ',"', "sep=;\n"]
csv_texts = st.lists(st.sampled_from(CSV_PIECES), max_size=25).map("".join)


def test_any_bytes_are_rows_or_are_refused(tmp_path):
    path, outcomes = tmp_path / "fuzz.csv", Counter()
    junk = st.sampled_from([b"", b"", b"\xe9", b"\xff\xfe", b"\x1f\x8b\x08"])

    @settings(max_examples=500)
    @given(text=csv_texts, junk=junk, typed=st.booleans())
    def read(text, junk, typed):
        path.write_bytes(junk + text.encode())
        try:
            rows = list(CsvFile(path, types={"a": int} if typed else None))
        except InputError as problem:
            assert str(problem).startswith(f"{path}: ")
            outcomes["refused"] += 1
        else:
            assert all(row.keys() == rows[0].keys() for row in rows)
            outcomes["rows" if rows else "header alone"] += 1

    read()
    assert min(outcomes[each] for each in ("refused", "rows", "header alone")) >= 5


@settings(max_examples=1000)
@given(body=csv_texts, size=st.integers(1, 30))
def test_csv_rows_are_the_same_however_they_are_cut_and_split(tmp_path_factory, body, size):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_bytes(f"x,y\n{body}".encode())

    def read(size):
        try:
            blocks = CsvReader(str(path), "f", CsvOptions(separator=",", header=True)).blocks(size)
            return [row for columns in blocks for row in zip(*(each.to_pylist() for each in columns), strict=True)]
        except InputError as problem:
            return str(problem)

    with patch("airflow_etlsched.etl.io.csv.reader._split_quickly", return_value=None):
        slowly = read(1000)
    assert read(size) == slowly
    try:
        rows = list(csv.reader(io.StringIO(body, newline=""), strict=True))
    except csv.Error:  # it also refuses a space after a closing quote, which we allow
        return
    # A row of another width is passed over only if it has nothing but spaces and tabs.
    expected = [row for row in rows if "".join(row).strip(None if len(row) == 2 else " \t")]
    if all(len(row) >= 2 and not any(row[2:]) for row in expected):
        assert [[cell or "" for cell in row] for row in slowly] == [row[:2] for row in expected if "".join(row).strip()]
    else:
        assert "fields where the header has 2" in slowly
