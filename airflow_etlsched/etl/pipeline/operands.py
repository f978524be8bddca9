"""Arrow's operators, with their operands first made alike, so that none is rounded or read as something else."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...core.errors import InputError
from ..io.arrays import is_infinite
from ..io.schemas import kind_of
from ..io.types import MAX_DIGITS, convert
from .untyped import TYPES_ADVICE

ARITHMETIC = (pc.add_checked, pc.subtract_checked, pc.multiply_checked)


def on_like_kinds(function: Callable[..., Any], left: pa.Array, right: pa.Array) -> pa.Array:
    if isinstance(right, pa.StringScalar) and pa.types.is_temporal(left.type):
        right = convert("constant", pa.repeat(right, 1), left.type, 1)[0]
    kinds = {kind_of(left.type), kind_of(right.type)}
    if "null" in kinds:
        if function not in (pc.and_kleene, pc.or_kleene):
            return pa.nulls(len(left if isinstance(left, pa.Array) else right))
        return function(left.cast("bool"), right.cast("bool"))
    if len(kinds) > 1 and "text" in kinds:
        raise InputError(f"it mixes {' with '.join(sorted(kinds))}. {TYPES_ADVICE}")
    if kinds == {"time with a zone", "date32"}:
        raise InputError("it mixes a time in a zone with a date: cast(date) the time, or give a datetime with a zone")
    if function in ARITHMETIC and any(isinstance(x, pa.Array) and is_infinite(x) is not None for x in (left, right)):
        raise InputError("some of its dates are infinite: filter those out first")
    types = (left.type, right.type)
    if kinds == {"number"} and any(map(pa.types.is_floating, types)):
        is_mixed = not all(map(pa.types.is_floating, types))
        if any(map(pa.types.is_decimal, types)) or (is_mixed and function in ARITHMETIC):
            left, right = _as_float(left), _as_float(right)
    try:
        return function(left, right)
    except pa.ArrowInvalid as problem:
        if "precision" not in str(problem):
            raise
    return _with_wide_decimals(function, left, right)


def _with_wide_decimals(function: Callable[..., Any], *operands: pa.Array) -> pa.Array:
    """Computes in 256 bits: Arrow refuses a result type of over 38 digits, even if the actual values are small."""
    scale = max(getattr(each.type, "scale", 0) for each in operands)
    wide = (
        each.cast(pa.decimal256(MAX_DIGITS - 1, each.type.scale)) if pa.types.is_decimal(each.type) else each
        for each in operands
    )
    result = function(*wide)
    if not pa.types.is_decimal(result.type):
        return result
    try:
        return result.cast(pa.decimal128(MAX_DIGITS, result.type.scale))
    except pa.ArrowInvalid:
        return result.cast(pa.decimal128(MAX_DIGITS, scale))  # this too fails rather than round


def _as_float(number: pa.Array) -> pa.Array:
    """Goes through text, because Arrow's direct cast of the decimal 19.99 is not the float 19.99."""
    return (number.cast(pa.string()) if pa.types.is_decimal(number.type) else number).cast("float64", safe=False)


def divide(left: pa.Array, right: pa.Array) -> pa.Array:
    """Divides as floats: Arrow's integer division makes 3 of 7 / 2."""
    if "text" in (kind_of(left.type), kind_of(right.type)):
        raise InputError(f"text cannot be divided. {TYPES_ADVICE}")
    if pa.types.is_duration(left.type) and pa.types.is_duration(right.type):
        return pc.divide_checked(left, right)
    return pc.divide_checked(_as_float(left), _as_float(right))


def is_in(column: pa.Array, wanted: pa.Array) -> pa.Array:
    """Null for a null, as `==` is, unless None is wanted."""
    if pa.types.is_temporal(column.type) and kind_of(wanted.type) == "text":
        wanted = convert("constant", wanted, column.type, 1)
    if pa.types.is_null(column.type) or pa.types.is_null(wanted.type):
        found = pc.and_(column.is_null(), wanted.null_count > 0)
    else:
        found = on_like_kinds(_among, column, wanted)
    return found if wanted.null_count else pc.if_else(column.is_valid(), found, None)


def _among(column: pa.Array, wanted: pa.Array) -> pa.Array:
    if any(pa.types.is_decimal(each.type) for each in (column, wanted)):
        common = pa.decimal256(2 * MAX_DIGITS, max(getattr(each.type, "scale", 0) for each in (column, wanted)))
        column, wanted = column.cast(common), wanted.cast(common)
    return pc.is_in(column, value_set=wanted)
