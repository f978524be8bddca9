"""Values as text that loses nothing, and that PostgreSQL reads back as the same values."""

from __future__ import annotations

import json
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from ...core.errors import InputError
from .arrays import as_counts, is_infinite, may_hold
from .sql.postgres_types import spell_bytes, spell_interval

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def as_text(column: pa.Array) -> pa.Array:
    """A time with a zone is written in UTC, and a nested value as JSON."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return as_text(column.dictionary_decode())
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return _dates(column)
    if pa.types.is_nested(kind):
        texts = [value if value is None else _json(value) for value in column.to_pylist()]
    elif "binary" in str(kind):
        texts = [value if value is None else spell_bytes(value) for value in column.to_pylist()]
    elif pa.types.is_duration(kind):  # Arrow would write a bare number, without its unit
        unit = _NANOSECONDS[kind.unit]
        texts = [count if count is None else spell_interval(count * unit) for count in as_counts(column).to_pylist()]
    elif kind == pa.month_day_nano_interval():
        texts = [each and spell_interval(each.nanoseconds, each.days, each.months) for each in column.to_pylist()]
    elif pa.types.is_decimal(kind) and may_hold(column.cast(pa.string()), b"E"):
        texts = [value if value is None else format(value, "f") for value in column.to_pylist()]
    else:
        return column.cast(pa.string())
    return pa.array(texts, pa.string())


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=lambda x: spell_bytes(x) if isinstance(x, bytes) else str(x))


def _dates(column: pa.Array) -> pa.Array:
    if (infinite := is_infinite(column)) is not None:
        signed = pc.if_else(pc.less(as_counts(column), 0), "-infinity", "infinity")
        return pc.if_else(infinite, signed, _dates(pc.if_else(infinite, None, column)))
    if getattr(column.type, "tz", None):
        return pc.binary_join_element_wise(_dates(column.view(pa.timestamp(column.type.unit))), "Z", "")
    text = column.cast(pa.string())
    if may_hold(text, b"<"):  # Arrow writes "<value out of range>"
        raise InputError("a date is beyond the year 32767")
    return text


def as_array_literal(column: pa.Array) -> pa.Array:
    """Lists in PostgreSQL's form for arrays. Any other column is just text."""
    return pa.array(_array_items(column), pa.string()) if _is_list(column.type) else as_text(column)


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and not pa.types.is_map(kind)


def _array_items(column: pa.Array) -> list[str | None]:
    if not _is_list(column.type):
        texts = as_text(column).to_pylist()
        return [text if text is None else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' for text in texts]
    items = (item or "NULL" for item in _array_items(column.flatten()))
    lengths = pc.list_value_length(column).to_pylist()
    return [length if length is None else "{" + ",".join(islice(items, length)) + "}" for length in lengths]
