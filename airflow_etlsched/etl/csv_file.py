"""Reading a CSV file a block at a time. Every column is text unless its type is declared, so nothing is guessed."""

from __future__ import annotations

import codecs
import csv
import io
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from functools import reduce
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..core.errors import InputError
from .arrays import to_array, to_rows
from .column_types import UNTYPED, Types, convert, read_types
from .csv_layout import Layout, read_layout
from .fields import require_distinct, require_field
from .options import read_count

BLOCK_BYTES = 1 << 20  # also the longest row
SPACED_ROWS = 4096

Batches = Generator[pa.RecordBatch, None, None]


class CsvFile:
    """The rows of a file with a header. An empty cell is None, and an empty row is left out.

    `separator` is found among comma, semicolon, tab and bar unless given. `skip` counts the lines above the header.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        types: Types | None = None,
        separator: str | None = None,
        decimal: str = ".",
        encoding: str = "utf-8",
        skip: int = 0,
    ) -> None:
        self.path = os.fspath(path)
        self._types = read_types(types)
        self._separator = separator and read_separator(separator)
        self._decimal = decimal
        self._encoding = codecs.lookup(encoding).name.removesuffix("-sig")
        self._skip = read_count("skip", skip, least=0)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with closing(self.batches()) as batches:
            for batch in batches:
                yield from to_rows(batch)

    def batches(self, block_bytes: int = BLOCK_BYTES) -> Batches:
        """At least one, so that a file without rows still tells its columns."""
        block_bytes = max(block_bytes, BLOCK_BYTES)
        csv.field_size_limit(max(csv.field_size_limit(), 2 * block_bytes))
        try:
            yield from self._read(block_bytes)
        except (InputError, pa.ArrowInvalid, csv.Error, UnicodeError) as problem:
            raise InputError(f"{self.path}: {self._explain(problem, block_bytes)}") from None

    def _explain(self, problem: Exception, block_bytes: int) -> str:
        if isinstance(problem, UnicodeError) or "invalid UTF8" in str(problem):
            return f"it is not {self._encoding} text: pass its `encoding`, such as 'cp1252' or 'utf-16'"
        if "straddl" in str(problem):
            return f"a row is longer than {block_bytes:,} bytes, or a quote is never closed"
        return str(problem).removeprefix("CSV parse error: ")

    def _text(self) -> io.TextIOWrapper:
        encoding = "utf-8-sig" if self._encoding == "utf-8" else self._encoding
        return io.TextIOWrapper(pa.input_stream(self.path), encoding, newline="")

    def _read(self, block_bytes: int) -> Batches:
        with self._text() as text:
            start = text.read(block_bytes)
        lines = list(islice(io.StringIO(start, newline=""), self._skip + 1000))
        if "\0" in "".join(lines[:1]):
            raise UnicodeError
        layout = read_layout(lines, self._separator, self._skip)
        first_row, quotes_checked = 1, layout.spaced
        for columns in self._blocks(layout, block_bytes, layout.has_rows or sum(map(len, lines)) < len(start)):
            if not quotes_checked and any(may_hold(column, b"\r\n") for column in columns):
                self._check_quotes(layout)
                quotes_checked = True
            columns = _named_only(layout, _without_empty_rows(columns))
            yield self._typed(layout, columns, first_row)
            first_row += len(columns[0])
        if first_row == 1:
            yield self._typed(layout, [pa.nulls(0, pa.string()) for name in _names(layout) if name], first_row)

    def _schema(self, layout: Layout) -> pa.Schema:
        """As text. A column whose type is declared takes the spelling of the declaration."""
        names = [name for name in _names(layout) if name]
        declared = {require_field(name, names): name for name in self._types}
        fields = [pa.field(declared.get(n, n), pa.string(), metadata=None if n in declared else UNTYPED) for n in names]
        require_distinct([field.name for field in fields])
        return pa.schema(fields)

    def _typed(self, layout: Layout, columns: list[pa.Array], first_row: int) -> pa.RecordBatch:
        schema = self._schema(layout)
        columns = [
            convert(name, column, self._types[name], first_row, self._decimal) if name in self._types else column
            for name, column in zip(schema.names, columns, strict=True)
        ]
        fields = [field.with_type(column.type) for field, column in zip(schema, columns, strict=True)]
        return pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields))

    def _blocks(self, layout: Layout, block_bytes: int, has_rows: bool) -> Iterator[list[pa.Array]]:
        if layout.spaced:
            yield from self._spaced_blocks(layout)
        elif has_rows:
            positions = [str(number) for number in range(len(layout.names))]
            reading = pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=block_bytes,
                skip_rows=layout.header_line,
                column_names=positions,
            )
            parsing = pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.replace(layout.separator, "").strip() else "skip",
            )
            converting = pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(positions, pa.string()), null_values=[""], strings_can_be_null=True
            )
            with self._as_utf8() as path, pyarrow.csv.open_csv(path, reading, parsing, converting) as reader:
                for batch in reader:
                    yield batch.columns

    @contextmanager
    def _as_utf8(self) -> Iterator[str]:
        """Arrow would decode in Python on a thread of its own, which can hang the interpreter as it exits."""
        if self._encoding == "utf-8":
            yield self.path
            return
        with self._text() as text, tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as copy:
            shutil.copyfileobj(text, copy)
            copy.seek(0)
            yield f"/dev/fd/{copy.fileno()}"

    def _spaced_blocks(self, layout: Layout) -> Iterator[list[pa.Array]]:
        """Arrow does not see a quote that follows a space."""
        records = self._records(layout)
        while block := list(islice(records, SPACED_ROWS)):
            yield [to_array([cell or None for cell in cells]).cast(pa.string()) for cells in zip(*block, strict=True)]

    def _check_quotes(self, layout: Layout) -> None:
        """After a stray quote Arrow takes the rows that follow for one value, and says nothing."""
        try:
            with self._strict_reader(layout) as reader:
                deque(reader, maxlen=0)
        except csv.Error:
            deque(self._records(layout), maxlen=0)  # slower, but it knows the line

    @contextmanager
    def _strict_reader(self, layout: Layout) -> Iterator[Any]:
        with self._text() as text:
            lines = islice(text, layout.header_line, None)
            yield csv.reader(lines, delimiter=layout.separator, skipinitialspace=layout.spaced, strict=True)

    def _records(self, layout: Layout) -> Iterator[list[str]]:
        with self._strict_reader(layout) as reader:
            line = layout.header_line + 1
            try:
                for fields in reader:
                    if "".join(fields).strip():
                        if len(fields) != len(layout.names):
                            raise InputError(f"line {line} has {len(fields)} fields, not {len(layout.names)}")
                        yield fields
                    line = layout.header_line + reader.line_num + 1
            except csv.Error:
                raise InputError(f"a quote in the row on line {line} is not closed where its value ends") from None


def read_separator(separator: str) -> str:
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise InputError(f"the separator must be one ASCII character such as ';', not {separator!r}")
    return separator


def _names(layout: Layout) -> list[str]:
    """A table's index is often saved as a first column without a name."""
    first, *others = layout.names
    return [first or ("index" if all(others) else ""), *others]


def _named_only(layout: Layout, columns: list[pa.Array]) -> list[pa.Array]:
    names = _names(layout)
    for number, (name, column) in enumerate(zip(names, columns, strict=True), 1):
        if not name and column.null_count < len(column):
            raise InputError(
                f"column {number} has values, but no name on line {layout.header_line}. "
                f"If that line is a title above the header, pass skip={layout.header_line}"
            )
    return [column for name, column in zip(names, columns, strict=True) if name]


def _without_empty_rows(columns: list[pa.Array]) -> list[pa.Array]:
    if len(columns) == 1:
        return [columns[0].filter(pc.invert(pc.utf8_is_space(columns[0])))]
    if not all(column.null_count for column in columns):
        return columns
    filled = reduce(pc.or_, (column.is_valid() for column in columns))
    return [column.filter(filled) for column in columns]


def may_hold(column: pa.Array, characters: bytes) -> bool:
    """A quick look at a text column's bytes. Those of a slice include its neighbours'."""
    text = bytes(column.buffers()[2] or b"")
    return any(character in text for character in characters)
