"""A CSV file as rows or typed batches. Every column is text unless its type is declared, so nothing is guessed."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa

from ....core.errors import InputError
from ...options import read_count, read_encoding
from ..arrays import to_rows
from ..columns import find_column, require_column, require_distinct
from ..types import UNTYPED, Types, convert, read_types
from .layout import CsvLayout, read_separator
from .reader import BLOCK_SIZE, CsvReader, is_blank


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
        encoding: str | None = None,
        skip: int = 0,
    ) -> None:
        self.path = os.fspath(path)
        self._types = read_types(types)
        self._separator = separator and read_separator(separator)
        if decimal not in (".", ","):
            raise InputError(f"decimal must be '.' or ',', not {decimal!r}")
        self._decimal = decimal
        self._encoding = read_encoding(encoding)
        self._skip = read_count("skip", skip, least=0)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with closing(self.batches()) as batches:
            for batch in batches:
                yield from to_rows(batch)

    def batches(self, block_size: int = BLOCK_SIZE) -> Generator[pa.RecordBatch, None, None]:
        """At least one, so that a file without rows still tells its columns."""
        reader = CsvReader(
            self.path,
            self.path,
            encoding=self._encoding,
            separator=self._separator,
            skip=self._skip,
            recognise=self._has_declared_columns if self._types else None,
            decimal_comma=self._decimal == ",",
        )
        first_row = 1
        for columns in reader.blocks(max(block_size, BLOCK_SIZE)):
            yield self._batch(reader.layout, columns, first_row)
            first_row += len(columns[0])
        if first_row == 1:
            yield self._batch(reader.layout, [pa.nulls(0, pa.string())] * len(reader.layout.names), first_row)

    def _has_declared_columns(self, names: Sequence[str]) -> bool:
        return all(any(find_column(declared, [name]) for name in names) for declared in self._types)

    def _batch(self, layout: CsvLayout, columns: list[pa.Array], first_row: int) -> pa.RecordBatch:
        """A column whose type is declared takes the spelling of the declaration."""
        try:
            named = _named(layout, columns)
            declared = {require_column(name, named): name for name in self._types}
            require_distinct([declared.get(name, name) for name in named])
            fields, typed = [], []
            for name, column in named.items():
                if own := declared.get(name):
                    column = convert(own, column, self._types[own], first_row, self._decimal)
                fields.append(pa.field(own or name, column.type, metadata=None if own else UNTYPED))
                typed.append(column)
        except (InputError, pa.ArrowInvalid) as problem:
            raise InputError(f"{self.path}: {problem}") from None
        return pa.RecordBatch.from_arrays(typed, schema=pa.schema(fields))


def _named(layout: CsvLayout, columns: list[pa.Array]) -> dict[str, pa.Array]:
    """A table's index is often saved as a first column without a name, and a spreadsheet adds empty ones."""
    first, *others = layout.names
    names = [first or ("index" if all(others) else ""), *others]
    require_distinct([name for name in names if name])
    for number, (name, column) in enumerate(zip(names, columns, strict=True), 1):
        if not name and is_blank(column).false_count:
            raise InputError(f"column {number} has values, but no name on line {layout.header_line}")
    return {name: column for name, column in zip(names, columns, strict=True) if name}
