"""The types that users may declare for columns, and reading text as one of them."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...core.errors import InputError
from ...core.parsing import shown
from .arrays import INFINITY, as_counts, is_infinite, may_hold, to_array, to_values
from .columns import find_column
from .text import as_text

# Field metadata for text that stands for other values, and so must not be ordered as text.
UNTYPED = {b"etlsched": b"untyped"}  # a CSV file does not say what the column is
UNTYPED_DECIMAL_COMMA = {b"etlsched": b"untyped, decimal comma"}
SPELLED_OUT = {b"etlsched": b"spelled out"}  # a database's column with a value that no Arrow type holds
MAX_DIGITS = 38

_PYTHON_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    bytes: pa.binary(),
    date: pa.date32(),
    datetime: pa.timestamp("us"),
    time: pa.time64("us"),
    Decimal: Decimal,  # its digits follow from the values
}

Types = Mapping[str, Any]


def read_types(types: Types | None) -> dict[str, Any]:
    found = {}
    for name, declared in (types or {}).items():
        if isinstance(declared, pa.DataType):
            found[name] = declared
        elif isinstance(declared, type) and declared in _PYTHON_TYPES:
            found[name] = _PYTHON_TYPES[declared]
        else:
            known = ", ".join(kind.__name__ for kind in _PYTHON_TYPES)
            raise InputError(f"the type of {name!r} must be one of {known} or an Arrow type, not {shown(declared)}")
    return found


def is_text(arrow_type: pa.DataType) -> bool:
    return bool(pa.types.is_string(arrow_type) or pa.types.is_large_string(arrow_type))


def with_types(batch: pa.RecordBatch, types: Mapping[str, Any], first_row: int) -> pa.RecordBatch:
    """A declared column that the batch lacks is added, as nulls."""
    for name, wanted in types.items():
        if (found := find_column(name, batch.schema.names)) is None:
            batch = batch.append_column(name, convert(name, pa.nulls(len(batch)), wanted, first_row))
        else:
            column = convert(name, batch.column(found), wanted, first_row)
            batch = batch.set_column(batch.schema.get_field_index(found), found, column)
    return batch


def convert(
    name: str, column: pa.Array, wanted: Any, first_row: int, decimal_mark: str = ".", date_format: str | None = None
) -> pa.Array:
    """`column` as the declared type. A value that does not fit is an error that names it."""
    try:
        return _cast(column, wanted, decimal_mark, date_format)
    except ValueError:
        pass

    def fails(position: int) -> bool:
        try:
            _cast(column[: position + 1], wanted, decimal_mark, date_format)
        except ValueError:
            return True
        return False

    position = bisect_left(range(len(column)), True, key=fails)
    expected = f"in the format {date_format!r}" if date_format else _example(wanted, decimal_mark)
    raise InputError(
        f"row {first_row + position:,}, column {name!r}: {shown(to_values(column[position : position + 1])[0])} is not "
        f"{expected}. Mend the value, list it in `nulls` if it means none, or leave the column as text"
    )


def _is_fraction(wanted: Any) -> bool:
    return wanted is Decimal or bool(pa.types.is_floating(wanted) or pa.types.is_decimal(wanted))


def _example(wanted: Any, decimal_mark: str) -> str:
    if _is_fraction(wanted):
        return f"a number such as 1234{decimal_mark}5 (the option `decimal` sets the mark)"
    if pa.types.is_integer(wanted):
        return f"a whole number that fits {wanted}"
    if pa.types.is_date(wanted):
        return "a date such as 2027-01-31 (the option `date_format` sets another form)"
    if pa.types.is_timestamp(wanted):
        return "a time such as 2027-01-31 18:30:00, with a zone if and only if the others have one, or in `date_format`"
    return "true or false" if pa.types.is_boolean(wanted) else f"of type {wanted}"


def _cast(column: pa.Array, wanted: Any, decimal_mark: str, date_format: str | None) -> pa.Array:
    if getattr(column.type, "tz", None) and wanted is not Decimal and wanted == _PYTHON_TYPES[datetime]:
        wanted = pa.timestamp("us", column.type.tz)  # without its zone, it would be another instant elsewhere
    if (infinite := is_infinite(column)) is not None:  # a cast would make a finite value of it
        if wanted is not Decimal and (pa.types.is_date32(wanted) or pa.types.is_timestamp(wanted)):
            finite = pc.if_else(infinite, None, column).cast(wanted)
            return _with_infinity(finite, infinite, pc.less(as_counts(column), 0))
        column = as_text(column)
    if wanted is Decimal and not pa.types.is_decimal(column.type):
        column = column.cast(pa.string())
    if not is_text(column.type) or (wanted is not Decimal and is_text(wanted)):
        return column if wanted is Decimal else column.cast(wanted)
    if wanted is not Decimal and pa.types.is_binary(wanted):
        return pa.array([value if value is None else _bytes(value) for value in column.to_pylist()], wanted)
    if date_format:
        return _parse_dates(column, wanted, date_format)
    if decimal_mark != "." and _is_fraction(wanted):
        # Beside a decimal comma, a point separates thousands: it must fail, not pass as a fraction.
        column = pc.replace_substring(pc.replace_substring(column, ".", "?"), decimal_mark, ".")
    try:
        return _parse(column, wanted)
    except pa.ArrowInvalid:
        tidy = pc.replace_substring_regex(pc.utf8_trim_whitespace(column), r"^\+(\d)", r"\1")
        return _parse(pc.if_else(pc.equal(tidy, ""), None, tidy), wanted)


def _parse(text: pa.Array, wanted: Any) -> pa.Array:
    if wanted is not Decimal and pa.types.is_integer(wanted) and may_hold(text, b"xX"):
        text = pc.replace_substring_regex(text, "[xX]", "?")  # Arrow reads 0xFFFFFFFFFFFFFFFF as -1
    if wanted is Decimal:
        if may_hold(text, b"eE"):
            text = to_array([_without_exponent(value) for value in text.to_pylist()]).cast(pa.string())
        whole, places = (
            pc.max(pc.binary_length(pc.replace_substring_regex(text, other_part, ""))).as_py() or 0
            for other_part in (r"\..*", r"^[^.]*\.?")
        )
        return text.cast(pa.decimal128(min(max(whole, 1) + places, MAX_DIGITS), min(places, MAX_DIGITS)))
    if (pa.types.is_date32(wanted) or pa.types.is_timestamp(wanted)) and may_hold(text, b"y"):
        return parse_with_infinity(text, partial(_parse_time, wanted=wanted))
    return _parse_time(text, wanted) if pa.types.is_temporal(wanted) else text.cast(wanted)


def _parse_time(text: pa.Array, wanted: pa.DataType) -> pa.Array:
    if pa.types.is_time(wanted):
        return pc.binary_join_element_wise("1970-01-01", text, " ").cast("timestamp[us]").cast(wanted)
    if pa.types.is_timestamp(wanted) and not wanted.tz:
        try:
            return text.cast(wanted)
        except pa.ArrowInvalid:
            wanted = pa.timestamp(wanted.unit, "UTC")
    return text.cast(wanted)


def parse_with_infinity(text: pa.Array, parse: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Dates or timestamps, among which `infinity` and `-infinity` may stand."""
    infinite = pc.is_in(text, pa.array(["infinity", "-infinity"]))
    return _with_infinity(parse(pc.if_else(infinite, None, text)), infinite, pc.starts_with(text, "-"))


def _with_infinity(finite: pa.Array, infinite: pa.Array, negative: pa.Array) -> pa.Array:
    counts, most = as_counts(finite), INFINITY[finite.type.bit_width]
    return pc.if_else(infinite, pc.if_else(negative, -most, most), counts).cast(counts.type).view(finite.type)


def _parse_dates(text: pa.Array, wanted: pa.DataType, date_format: str) -> pa.Array:
    """By Python, once for each distinct value: Arrow's strptime makes 3 March of 31 February."""
    coded = pc.utf8_trim_whitespace(text).dictionary_encode()
    values = [datetime.strptime(value, date_format) if value else None for value in coded.dictionary.to_pylist()]
    if pa.types.is_date(wanted):  # the day as it is written, whatever the zone
        return pa.array([value and value.date() for value in values], wanted).take(coded.indices)
    if pa.types.is_timestamp(wanted) and "%z" in date_format:
        wanted = pa.timestamp(wanted.unit, wanted.tz or "UTC")
    elif getattr(wanted, "tz", None):
        raise ValueError("the format has no zone")
    return to_array(values).cast(wanted).take(coded.indices)


def _bytes(text: str) -> bytes:
    """Hexadecimal after `\\x`, as we and PostgreSQL write bytes, or else the text's own."""
    return bytes.fromhex(text[2:]) if re.fullmatch(r"\\x(?:[0-9a-f]{2})*", text) else text.encode()


def _without_exponent(text: str | None) -> str | None:
    return format(Decimal(text), "f") if text and re.fullmatch(r"-?[0-9]+\.?[0-9]*[eE][-+]?[0-9]{1,2}", text) else text
