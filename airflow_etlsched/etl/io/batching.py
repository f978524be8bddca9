"""Python rows as batches of about the wanted size."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import pyarrow as pa

from ...core.errors import InputError
from .arrays import to_array
from .types import with_types

FIRST_ROWS = 64
MAX_ROWS = 4096  # more Python objects than this at once are slower, as they leave the processor's cache
GROWTH = 16


class Batcher:
    """Learns how many rows make a batch. It goes by bytes and never by time, so every run cuts the same batches."""

    def __init__(self, batch_bytes: int, types: Mapping[str, Any] | None = None, rows: int = FIRST_ROWS) -> None:
        self.rows = rows
        self._batch_bytes = batch_bytes
        self._types = types or {}
        self._made = 0

    def learn(self, rows: int, size: int) -> None:
        if rows:
            self.rows = max(1, min(int(0.9 * self._batch_bytes * rows / max(size, 1)), self.rows * GROWTH, MAX_ROWS))

    def from_rows(self, rows: Iterable[Any]) -> Iterator[pa.RecordBatch]:
        mappings = map(_as_dict, rows)
        while taken := list(islice(mappings, self.rows)):
            if not (columns := _by_column(taken)) and not self._types:
                raise InputError(f"row {self._made + 1:,} has no fields")
            yield self.from_columns(columns, len(taken))

    def from_columns(self, columns: Mapping[str, Sequence[Any]], rows: int) -> pa.RecordBatch:
        arrays = {str(name): self.column(name, values, self._made + 1) for name, values in columns.items()}
        return self.typed(pa.record_batch(arrays) if arrays else pa.record_batch([pa.nulls(rows)], [""]).select([]))

    def typed(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        batch, rows = with_types(batch, self._types, self._made + 1), len(batch)
        self._made += rows
        self.learn(rows, batch.nbytes)
        return batch

    def column(self, name: str, values: Sequence[Any], first_row: int) -> pa.Array:
        if self._types.get(name) == pa.string():
            values = [value if value is None else str(value) for value in values]
        try:
            return to_array(values)
        except (ValueError, TypeError, OverflowError) as problem:
            raise InputError(
                f"column {name!r}, rows {first_row:,} to {first_row + len(values) - 1:,}: {problem}"
            ) from None


def _by_column(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    if len(set(map(len, rows))) == 1:
        with suppress(KeyError):
            return {name: list(map(itemgetter(name), rows)) for name in rows[0]}
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(chain.from_iterable(rows))}


def is_row(value: object) -> bool:
    return hasattr(value, "keys") or hasattr(value, "_asdict") or is_dataclass(value)


def _as_dict(row: Any) -> dict[str, Any]:
    """A copy, because a generator may fill one dict again and again."""
    if type(row) is dict or hasattr(row, "keys"):
        return dict(row)
    if hasattr(row, "_asdict"):
        return dict(row._asdict())
    if is_dataclass(row):
        return {name: getattr(row, name) for name in row.__dataclass_fields__}
    raise InputError(f"a row must be a dict, a named tuple or a dataclass, not {type(row).__name__}")
