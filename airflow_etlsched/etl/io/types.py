"""The types that users may declare for columns, and reading text as one of them."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...core.errors import InputError
from ...core.parsing import shown
from .arrays import may_hold, scalar, to_array

# Marks a column that is text only because a CSV file does not say what it is.
UNTYPED = {b"etlsched": b"untyped"}
MAX_DIGITS = 38
NUMBER = r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*"  # as such a column may hold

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


def convert(name: str, column: pa.Array, wanted: Any, first_row: int, decimal_mark: str = ".") -> pa.Array:
    """`column` as the declared type. A value that does not fit is an error that names it."""
    try:
        return _cast(column, wanted, decimal_mark)
    except pa.ArrowInvalid:
        pass

    def fails(position: int) -> bool:
        try:
            _cast(column[: position + 1], wanted, decimal_mark)
        except pa.ArrowInvalid:
            return True
        return False

    position = bisect_left(range(len(column)), True, key=fails)
    raise InputError(
        f"row {first_row + position:,}, column {name!r}: {shown(column[position].as_py())} is not "
        f"{_example(wanted, decimal_mark)}. Mend the value, or leave the column as text and convert it in a function"
    )


def _is_fraction(wanted: Any) -> bool:
    return wanted is Decimal or bool(pa.types.is_floating(wanted) or pa.types.is_decimal(wanted))


def _example(wanted: Any, decimal_mark: str) -> str:
    if _is_fraction(wanted):
        return f"a number such as 1234{decimal_mark}5 (the option `decimal` sets the mark)"
    if pa.types.is_integer(wanted):
        return f"a whole number that fits {wanted}"
    if pa.types.is_date(wanted):
        return "a date such as 2027-01-31"
    if pa.types.is_timestamp(wanted):
        return "a time such as 2027-01-31 18:30:00, with a zone if and only if the others have one"
    return "true or false" if pa.types.is_boolean(wanted) else f"of type {wanted}"


def _cast(column: pa.Array, wanted: Any, decimal_mark: str) -> pa.Array:
    if wanted is Decimal and not pa.types.is_decimal(column.type):
        column = column.cast(pa.string())
    if not is_text(column.type) or (wanted is not Decimal and (is_text(wanted) or pa.types.is_binary(wanted))):
        return column if wanted is Decimal else column.cast(wanted)
    if decimal_mark != "." and _is_fraction(wanted):
        # Beside a decimal comma, a point separates thousands: it must fail, not pass as a fraction.
        column = pc.replace_substring(pc.replace_substring(column, ".", "?"), decimal_mark, ".")
    try:
        return _parse(column, wanted)
    except pa.ArrowInvalid:
        tidy = pc.replace_substring_regex(pc.utf8_trim_whitespace(column), r"^\+(\d)", r"\1")
        return _parse(pc.if_else(pc.equal(tidy, scalar("")), scalar(None), tidy), wanted)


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
    if pa.types.is_time(wanted):
        return pc.binary_join_element_wise(scalar("1970-01-01"), text, scalar(" ")).cast("timestamp[us]").cast(wanted)
    if pa.types.is_timestamp(wanted) and not wanted.tz:
        try:
            return text.cast(wanted)
        except pa.ArrowInvalid:
            wanted = pa.timestamp(wanted.unit, "UTC")
    return text.cast(wanted)


def _without_exponent(text: str | None) -> str | None:
    return format(Decimal(text), "f") if text and re.fullmatch(r"-?[0-9]+\.?[0-9]*[eE][-+]?[0-9]{1,2}", text) else text
