"""What counts as a source. Every tool takes every one: `for_every` as rows, and the others as Arrow batches.

Arrow is imported only for the sources that need it, so that plain rows work without the `etl` extra.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ...core.errors import InputError
from ..extra import needing_extra
from .sql.database import Database

if TYPE_CHECKING:
    import pyarrow as pa

Source: TypeAlias = Iterable[Any] | str | os.PathLike[str]
"""A path, a `CsvFile`, a `Database`, a table or data frame, or rows."""

BATCH_BYTES = 1 << 20

_COMPRESSED = (".gz", ".bz2", ".zst")
_FORMATS = {".csv": "csv", ".tsv": "csv", ".parquet": "parquet", ".jsonl": "json", ".ndjson": "json", ".txt": "lines"}


def path_of(source: object) -> str | None:
    """Of a source that is a file or a folder."""
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "path", None)
    return os.fspath(path) if isinstance(path, str | os.PathLike) else None


def file_format(path: str) -> str | None:
    """As far as its name tells."""
    stem, suffix = os.path.splitext(path.lower())
    if suffix in _COMPRESSED:
        return "csv" if file_format(stem) == "csv" else None
    return _FORMATS.get(suffix)


def is_table(source: object) -> bool:
    return hasattr(source, "__arrow_c_stream__")


def check_source(source: object) -> None:
    if isinstance(source, Mapping):
        raise InputError("the rows are a mapping: pass its keys(), values() or items()")
    if isinstance(source, bytes) or not (isinstance(source, Iterable | os.PathLike) or is_table(source)):
        kind = type(source).__name__
        raise InputError(f"the rows must be an iterable, a file's path, a table or a Database, not {kind}")


def read_rows(source: Source) -> Iterable[Any]:
    """They are read as they are needed."""
    check_source(source)
    if isinstance(source, str | os.PathLike):
        path = os.fspath(source)
        kind = "parquet" if os.path.isdir(path) else file_format(path)
        if kind is None:
            raise InputError(
                f"{path[:200]!r} is not the path of a .csv, .tsv, .parquet, .jsonl or .txt file, or of a Parquet "
                "folder. For SQL use Database, and for a CSV file of another name CsvFile"
            )
        if kind in ("json", "lines"):
            return _json_rows(path) if kind == "json" else (line for _, line in _lines(path))
    elif not (is_table(source) and (hasattr(source, "columns") or hasattr(source, "schema"))):
        return source  # iterating over a table or a data frame would give its columns
    with needing_extra("Reading a table, or a CSV or Parquet file,"):
        from .arrays import to_rows
    return (row for batch in read_batches(source) for row in to_rows(batch))


def read_batches(
    source: Source, types: Mapping[str, Any] | None = None, batch_bytes: int = BATCH_BYTES, folder: str | None = None
) -> Iterator[pa.RecordBatch]:
    """Later batches may add columns or widen them. `folder` is for what must wait on disk."""
    from .arrays import as_batches
    from .batching import FIRST_ROWS, MAX_ROWS, Batcher
    from .csv.file import CsvFile

    check_source(source)
    batcher = Batcher(batch_bytes, types, MAX_ROWS if isinstance(source, Sequence) else FIRST_ROWS)
    if isinstance(source, str | os.PathLike):
        path = os.fspath(source)
        if os.path.isdir(path) or file_format(path) == "parquet":
            from .parquet import parquet_batches

            yield from map(batcher.typed, parquet_batches(path, batch_bytes=batch_bytes))
            return
        source = _json_rows(path) if file_format(path) == "json" else CsvFile(path, types=types)
    if isinstance(source, CsvFile):
        yield from map(batcher.typed, source.batches(batch_bytes))
    elif isinstance(source, Database):
        yield from source.batches(types or {}, batch_bytes, folder)
    elif first := list(islice(remaining := iter([source] if is_table(source) else source), 1)):
        items = chain(first, remaining)
        if is_table(first[0]):
            yield from map(batcher.typed, chain.from_iterable(map(as_batches, items)))
        else:
            yield from batcher.from_rows(items)
    elif types:
        yield batcher.from_columns({}, 0)


def _lines(path: str) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers."""
    with Path(path).open(encoding="utf-8-sig") as file:
        try:
            yield from ((number, line.strip()) for number, line in enumerate(file, 1) if not line.isspace())
        except UnicodeError:
            raise InputError(f"{path}: it is not UTF-8 text") from None


def _fraction(text: str) -> float | Decimal:
    """No float is written with more than 17 digits, so a longer number would be rounded as one."""
    is_long = len(text) > 18 and len(text.lower().partition("e")[0].replace(".", "").strip("-0")) > 17
    return Decimal(text) if is_long else float(text)


def _json_rows(path: str) -> Iterator[Any]:
    decode = json.JSONDecoder(parse_float=_fraction).decode
    for number, line in _lines(path):
        try:
            row = decode(line)
        except (ValueError, RecursionError) as problem:
            reason = getattr(problem, "msg", problem)
            raise InputError(f"{path}: line {number} is not one JSON value: {reason}") from None
        yield row
