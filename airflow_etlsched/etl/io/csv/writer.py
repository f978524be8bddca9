"""Arrow batches as CSV, in the form that PostgreSQL's COPY loads: null is an empty field, and "" the empty string."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..arrays import may_hold
from ..schemas import kind_of
from ..text import as_text

_FORMULA = r"^([=+\-@\t\r])"  # a spreadsheet runs text that starts so, unless it is a plain number
_NUMBER = r"^[-+]?[0-9.,]*[0-9]([eE][-+]?[0-9]+)?$"


class CsvWriter:
    def __init__(
        self, stream: Any, names: Sequence[str], separator: str, for_spreadsheet: bool, quote_names: bool = False
    ) -> None:
        self._stream, self._separator, self._for_spreadsheet = stream, separator, for_spreadsheet
        if for_spreadsheet:  # without the mark, Excel reads another encoding
            stream.write("\N{BYTE ORDER MARK}".encode())
        if names:
            stream.write(csv_lines([self._text(pa.array([name])) for name in names], separator, quote_names))

    def write(self, batch: pa.RecordBatch) -> None:
        if len(batch):
            self._stream.write(csv_lines(list(map(self._text, batch.columns)), self._separator))

    def close(self) -> None:
        self._stream.close()

    def _text(self, column: pa.Array) -> pa.Array:
        text = as_text(column)
        if not (self._for_spreadsheet and kind_of(column.type) == "text"):
            return text
        return pc.if_else(
            pc.match_substring_regex(text, _NUMBER), text, pc.replace_substring_regex(text, _FORMULA, r"'\1")
        )


def csv_lines(columns: Sequence[pa.Array], separator: str = ",", quote_all: bool = False) -> pa.Buffer:
    """Of text columns. Only the values that need it are quoted, so a file comes out as it went in."""
    has_empty = [pc.min(pc.binary_length(text)).as_py() == 0 for text in columns]
    if len(columns) > 1 and not any(has_empty) and not quote_all:
        options = pyarrow.csv.WriteOptions(
            include_header=False, batch_size=8192, delimiter=separator, quoting_style="none"
        )
        with suppress(pa.ArrowInvalid):  # some value needs quotes, and Arrow would put them around all text
            pyarrow.csv.write_csv(
                pa.record_batch(columns, [""] * len(columns)), lines := pa.BufferOutputStream(), options
            )
            return lines.getvalue()
    special = f'"\r\n{separator}'.encode()
    # COPY takes a line of just \. for the end of its input.
    needs_quotes = "" if quote_all else "[" + "".join(f"\\x{byte:02x}" for byte in special) + r"]|^$|^\\\.$"
    cells = []
    for text, empty in zip(columns, has_empty, strict=True):
        if empty or len(columns) == 1 or may_hold(text, special):
            escaped = pc.replace_substring(text, '"', '""') if may_hold(text, b'"') else text
            quoted = pc.binary_join_element_wise('"', escaped, '"', "")
            text = pc.if_else(pc.match_substring_regex(text, needs_quotes), quoted, text)
        cells.append(pc.fill_null(text, ""))
    joined = pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, separator), "", "\n")
    return joined.buffers()[2][: pc.sum(pc.binary_length(joined)).as_py()]
