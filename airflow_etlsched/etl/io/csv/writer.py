"""Arrow batches as CSV."""

from __future__ import annotations

import json
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..arrays import may_hold, scalar, to_array
from ..types import is_text
from .formulas import FORMULA, NUMBER


class CsvWriter:
    """Quotes only the values that need it, so a file that passes through comes out as it went in."""

    def __init__(self, stream: Any, schema: pa.Schema, separator: str, for_spreadsheet: bool) -> None:
        self._stream, self._separator, self._for_spreadsheet = stream, separator, for_spreadsheet
        self._unquoted = pyarrow.csv.WriteOptions(
            include_header=False, batch_size=8192, delimiter=separator, quoting_style="none"
        )
        if for_spreadsheet:
            stream.write("\N{BYTE ORDER MARK}".encode())
        if schema.names:
            self.write(pa.RecordBatch.from_arrays([to_array([name]) for name in schema.names], schema.names))

    def write(self, batch: pa.RecordBatch) -> None:
        if not len(batch):
            return
        columns = [self._writable(column) for column in batch.columns]
        if len(columns) > 1:
            text = pa.BufferOutputStream()
            try:
                pyarrow.csv.write_csv(pa.RecordBatch.from_arrays(columns, batch.schema.names), text, self._unquoted)
            except pa.ArrowInvalid:
                pass  # some value needs quotes, and Arrow would put them around all text
            else:
                self._stream.write(text.getvalue())
                return
        self._stream.write(self._quoted(columns))

    def close(self) -> None:
        self._stream.close()

    def _writable(self, column: pa.Array) -> pa.Array:
        if pa.types.is_nested(column.type):
            documents = column.to_pylist()
            return to_array([None if d is None else json.dumps(d, default=str, ensure_ascii=False) for d in documents])
        if pa.types.is_duration(column.type):  # Arrow would write a bare number
            return to_array([span if span is None else str(span) for span in column.to_pylist()])
        if self._for_spreadsheet and is_text(getattr(column, "dictionary", column).type):
            text = column.cast(pa.string())
            inert = pc.replace_substring_regex(text, f"({FORMULA})", r"'\1", max_replacements=1)
            return pc.if_else(pc.match_substring_regex(text, NUMBER), text, inert)
        return column

    def _quoted(self, columns: list[pa.Array]) -> pa.Buffer:
        special, alone = f'"\r\n{self._separator}'.encode(), len(columns) == 1
        # An empty line would be read as no row at all.
        pattern = "[" + "".join(f"\\x{byte:02x}" for byte in special) + ("]|^$" if alone else "]")
        nothing, quote = scalar(""), scalar('"')
        cells = []
        for column in columns:
            text = pc.coalesce(column.cast(pa.string()), nothing)
            if alone or may_hold(text, special):
                escaped = pc.replace_substring(text, '"', '""') if may_hold(text, b'"') else text
                quoted = pc.binary_join_element_wise(quote, escaped, quote, nothing)
                text = pc.if_else(pc.match_substring_regex(text, pattern), quoted, text)
            cells.append(text)
        lines = pc.binary_join_element_wise(*cells, scalar(self._separator))
        lines = pc.binary_join_element_wise(lines, nothing, scalar("\n"))
        return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]
