"""A CSV file as rows or typed batches. Every column is text unless its type is declared, so nothing is guessed."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa

from ....core.errors import InputError
from ...options import read_count, read_encoding, read_names
from ..arrays import to_rows
from ..columns import find_column, listed, pair_columns, require_column, require_distinct
from ..types import UNTYPED, UNTYPED_DECIMAL_COMMA, Types, convert, read_types
from .layout import CsvOptions, read_separator
from .reader import BLOCK_SIZE, CsvReader, is_blank


class CsvFile:
    """The rows of a CSV file, for any tool. docs/sources.md describes the options."""

    template_fields = ("path",)  # for Airflow, when this is an operator's argument

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        types: Types | None = None,
        separator: str | None = None,
        decimal: str = ".",
        encoding: str | None = None,
        skip: int = 0,
        header: bool | Sequence[str] | None = None,
        nulls: str | Sequence[str] | None = None,
        date_format: str | Mapping[str, str] | None = None,
        empty_rows: str | None = None,
    ) -> None:
        self.path = os.fspath(path)
        self._types = read_types(types)
        if decimal not in (".", ","):
            raise InputError(f"decimal must be '.' or ',', not {decimal!r}")
        if empty_rows not in (None, "skip", "null"):
            raise InputError(f"empty_rows must be 'skip' or 'null', not {empty_rows!r}")
        self._decimal = decimal
        self._date_formats = _date_formats(date_format, self._types)
        self.options = CsvOptions(
            separator=separator and read_separator(separator),
            encoding=read_encoding(encoding),
            skip=read_count("skip", skip, least=0),
            header=header if header is None or isinstance(header, bool) else read_names("header", header),
            nulls=None if nulls is None else read_names("nulls", nulls, "texts"),
            empty_rows=empty_rows,
            decimal_comma=decimal == ",",
        )

    def __repr__(self) -> str:
        return f"CsvFile({self.path!r})"

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with closing(self.batches()) as batches:
            for batch in batches:
                yield from to_rows(batch)

    def batches(
        self, block_size: int = BLOCK_SIZE, *, key: Sequence[str] = (), read_from: str | None = None
    ) -> Generator[pa.RecordBatch, None, None]:
        """Gives at least one batch, so that a file without rows still tells its columns.

        The header is the row that names the `key` and the declared columns. `read_from` is a local copy of the file.
        """
        expected = [*key, *self._types]
        recognise = partial(_has_columns, expected) if expected else None
        reader = CsvReader(read_from or self.path, self.path, self.options, recognise)
        names = self._column_names(reader, may_number=bool(key))
        if not _has_columns(key, list(names.values())):
            raise InputError(
                f"{self.path} has no header with {listed(key)}; its columns seem to be {listed(names.values())}"
            )
        first_row = 1
        for columns in reader.blocks(max(block_size, BLOCK_SIZE)):
            yield self._batch(list(names.values()), [columns[number] for number in names], first_row)
            first_row += len(columns[0])
        if first_row == 1:
            yield self._batch(list(names.values()), [pa.nulls(0, pa.string())] * len(names), first_row)

    def _column_names(self, reader: CsvReader, may_number: bool) -> dict[int, str]:
        """By position. A table's index is often saved first, without a name, and a spreadsheet adds empty columns.

        Values under no name suggest a title taken for the header, unless a key has shown which row that is.
        """
        header = reader.layout.names
        if not (header[0] or may_number) and all(header[1:]):
            header = ["index", *header[1:]]
        unnamed = unused = {number for number, name in enumerate(header) if not name}
        for columns in reader.blocks() if unused else ():
            unused = {number for number in unused if not is_blank(columns[number]).false_count}
            if unused != unnamed and not may_number:
                place = (
                    f"column {min(unnamed - unused) + 1} has values, but no name on line {reader.layout.lines_above}"
                )
                raise InputError(f"{self.path}: {place}. If the header is further down, pass `skip`")
            if not unused:
                break
        return {number: name or f"column{number + 1}" for number, name in enumerate(header) if number not in unused}

    def _batch(self, names: list[str], columns: list[pa.Array], first_row: int) -> pa.RecordBatch:
        """A column whose type is declared takes the spelling of the declaration."""
        untyped = UNTYPED_DECIMAL_COMMA if self._decimal == "," else UNTYPED
        try:
            declared = {require_column(name, names): name for name in self._types}
            require_distinct(names)
            require_distinct([declared.get(name, name) for name in names])
            fields, typed = [], []
            for name, column in zip(names, columns, strict=True):
                if own := declared.get(name):
                    column = convert(
                        own, column, self._types[own], first_row, self._decimal, self._date_formats.get(own)
                    )
                fields.append(pa.field(own or name, column.type, metadata=None if own else untyped))
                typed.append(column)
        except (InputError, pa.ArrowInvalid) as problem:
            raise InputError(f"{self.path}: {problem}") from None
        return pa.RecordBatch.from_arrays(typed, schema=pa.schema(fields))


def _has_columns(expected: Sequence[str], names: Sequence[str]) -> bool:
    return all(any(find_column(wanted, [name]) for name in names) for wanted in expected)


def _date_formats(given: str | Mapping[str, str] | None, types: Mapping[str, Any]) -> dict[str, str]:
    """By the declared name. One format serves all declared dates and datetimes."""
    times = [name for name, kind in types.items() if kind is not Decimal and pa.types.is_temporal(kind)]
    if isinstance(given, str):
        given = {name: given for name in times if not pa.types.is_time(types[name])} or {"": given}
    pairs = pair_columns(given or (), times)
    if len(pairs) < len(given or ()):
        raise InputError("date_format is for columns that `types` declares as date, datetime or time")
    return {declared: given[name] for name, declared in pairs.items()} if given else {}
