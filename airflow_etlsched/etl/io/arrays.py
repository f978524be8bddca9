"""Python values as Arrow arrays, and back, without any silent change of value."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, repeat
from numbers import Integral, Real
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from ...core.errors import InputError
from .columns import require_distinct

ROWS_AT_ONCE = 4096
# Arrow has no infinite dates or timestamps. As in DuckDB, the largest value of each width stands for infinity.
INFINITY = {32: 2**31 - 1, 64: 2**63 - 1}

_FAMILIES = (bool, Integral, Real, Decimal, str, bytes, datetime, date, UUID, Mapping, Sequence)
ARROW_KNOWS = (*_FAMILIES, time, timedelta)
_CUT_SHORT: dict[str, Callable[[Any], object]] = {
    "date32": lambda value: isinstance(value, datetime),
    "time64": lambda value: value.tzinfo,
}
_MAY_MIX = ({Integral, Real}, {Integral, Decimal})


def to_array(values: Sequence[Any]) -> pa.Array:
    """Refuses mixed types. Unchecked, Arrow makes a date of a datetime that follows a date, and 1.0 of True."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {str}:
        return pa.array(values, pa.string())
    families = {next((family for family in _FAMILIES if issubclass(kind, family)), kind) for kind in kinds}
    if len(families) > 1 and families not in _MAY_MIX:
        raise InputError(f"its values are of mixed types: {', '.join(sorted(kind.__name__ for kind in kinds))}")
    if families == {UUID}:
        return to_array([value and str(value) for value in values])
    if families == {datetime}:
        zoned = {value.tzinfo is not None for value in values if value is not None}
        if len(zoned) > 1:
            raise InputError("some of its times have a time zone, and some have none")
        return pa.array(values, pa.timestamp("us", "UTC" if True in zoned else None))
    try:
        converted = pa.array(values)
    except OverflowError:
        if families != {Integral}:
            raise
        return pa.array([None if value is None else Decimal(int(value)) for value in values])
    for arrow_name, is_cut in _CUT_SHORT.items():
        if arrow_name in str(converted.type) and any(map(is_cut, _leaves(values, converted.type, arrow_name))):
            raise InputError("it has a time of day with a zone, or a datetime among dates: make them text")
    return converted


def no_rows(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def as_batches(table: Any) -> Iterator[pa.RecordBatch]:
    """From anything that offers Arrow's stream interface: batches, tables, and Polars, pandas or DuckDB frames."""
    if not hasattr(table, "__arrow_c_stream__"):
        raise InputError(f"expected an Arrow batch or table, or a data frame, not {type(table).__name__}")
    with pa.RecordBatchReader.from_stream(table) as reader:
        require_distinct(reader.schema.names)
        yield workable(no_rows(reader.schema))
        yield from map(workable, reader)


def workable(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Converts types that most of Arrow's functions refuse, such as Polars' views, and drops pandas' unnamed index."""
    columns = zip(batch.schema.names, batch.columns, strict=True)
    kept = {name: _workable(column) for name, column in columns if not name.startswith("__index_level_")}
    return pa.RecordBatch.from_arrays(list(kept.values()), list(kept))


def _workable(column: pa.Array) -> pa.Array:
    if isinstance(column.type, pa.UuidType):
        return to_array(column.to_pylist()).cast(pa.string())
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    if "_view" not in str(column.type):
        return column
    if pa.types.is_dictionary(column.type):
        return _workable(column.dictionary).take(column.indices)
    return column.cast(_plain_type(column.type))


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(_plain_type(field.type)) for field in kind)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_plain_type(kind.value_type))
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


def as_counts(column: pa.Array) -> pa.Array:
    """Dates or times as the whole numbers that Arrow keeps for them."""
    return column.view(f"int{column.type.bit_width}")


def is_infinite(column: pa.Array) -> pa.Array | None:
    """Which of the dates or timestamps are infinite; None if there are none."""
    if not (pa.types.is_date(column.type) or pa.types.is_timestamp(column.type)):
        return None
    found = pc.equal(pc.abs(as_counts(column)), INFINITY[column.type.bit_width])
    return found if found.true_count else None


def to_values(column: pa.Array) -> list[Any]:
    """Python has no infinite date either, so that is the text `infinity` or `-infinity`."""
    if (infinite := is_infinite(column)) is None:
        return list(column.to_pylist())
    finite = pc.if_else(infinite, None, column).to_pylist()
    counts = as_counts(column).to_pylist()
    return [value or (count and "-" * (count < 0) + "infinity") for value, count in zip(finite, counts, strict=True)]


def to_rows(batch: pa.RecordBatch) -> Iterator[dict[str, Any]]:
    """A batch's rows as dicts, made a few at a time however large the batch is."""
    names = batch.schema.names
    parts = (batch.slice(start, ROWS_AT_ONCE) for start in range(0, len(batch), ROWS_AT_ONCE))
    records = chain.from_iterable(zip(*map(to_values, part.columns), strict=True) for part in parts)
    return map(dict, map(zip, repeat(names), records))


def _leaves(values: Iterable[Any], kind: pa.DataType, arrow_name: str) -> Iterator[Any]:
    """The values, at any depth, that Arrow converted to the named type."""
    known = (value for value in values if value is not None)
    if pa.types.is_struct(kind):
        rows = list(known)
        for field in kind:
            yield from _leaves((row.get(field.name) for row in rows), field.type, arrow_name)
    elif pa.types.is_list(kind):
        yield from _leaves(chain.from_iterable(known), kind.value_type, arrow_name)
    elif str(kind).startswith(arrow_name):
        yield from known


def may_hold(column: pa.Array, characters: bytes) -> bool:
    """Whether a text column may have any of these bytes. For a slice, the rows around it are searched too."""
    text = bytes(column.buffers()[2] or b"")
    return any(character in text for character in characters)
