"""What a job may iterate over. Files and queries are read as their rows are needed."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.parsing import shown
from ..extra import needing_extra

Rows = Iterable[Any] | str | os.PathLike[str]

_COMPRESSED = (".gz", ".bz2", ".zst")


def read_rows(rows: Rows) -> Iterable[Any]:
    if isinstance(rows, str | os.PathLike):
        return _file_rows(Path(rows))
    if hasattr(rows, "__arrow_c_stream__") and (hasattr(rows, "columns") or hasattr(rows, "schema")):
        return _table_rows(rows)  # iterating over a table or a data frame would give its columns
    if isinstance(rows, Mapping):
        raise InputError("the rows are a mapping: pass its keys(), values() or items()")
    if isinstance(rows, bytes) or not isinstance(rows, Iterable):
        raise InputError(f"the rows must be an iterable, a file's path or a Query, not {shown(rows)}")
    return rows


def _file_rows(path: Path) -> Iterable[Any]:
    kind = path.suffix.lower()
    if kind in (".jsonl", ".ndjson"):
        return _json_rows(path)
    if kind == ".txt":
        return (line for _, line in _lines(path))
    if kind == ".parquet":
        return _parquet_rows(path)
    if (Path(path.stem).suffix.lower() if kind in _COMPRESSED else kind) in (".csv", ".tsv"):
        with needing_extra("Reading a CSV file"):
            from .csv.file import CsvFile
        return CsvFile(path)
    raise InputError(
        f"{shown(str(path))} is not the path of a .csv, .tsv, .parquet, .jsonl or .txt file. "
        "For SQL use Query, and for a CSV file of another name CsvFile"
    )


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers."""
    with path.open(encoding="utf-8-sig") as file:
        try:
            yield from ((number, line.strip()) for number, line in enumerate(file, 1) if not line.isspace())
        except UnicodeError:
            raise InputError(f"{path}: it is not UTF-8 text") from None


def _json_rows(path: Path) -> Iterator[Any]:
    for number, line in _lines(path):
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as problem:
            reason = getattr(problem, "msg", problem)
            raise InputError(f"{path}: line {number} is not one JSON value: {reason}") from None
        yield row


def _parquet_rows(path: Path) -> Iterator[Any]:
    with needing_extra("Reading a Parquet file"):
        from .arrays import to_rows
        from .parquet import parquet_batches
    for batch in parquet_batches(str(path)):
        yield from to_rows(batch)


def _table_rows(table: object) -> Iterator[Any]:
    with needing_extra("Reading a table"):
        from .arrays import as_batches, to_rows
    for batch in as_batches(table):
        yield from to_rows(batch)
