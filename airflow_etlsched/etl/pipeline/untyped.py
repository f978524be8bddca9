"""Guards for text that stands for numbers, dates or flags, where treating it as text would give a wrong answer."""

from __future__ import annotations

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from ...core.errors import InputError
from ..io.types import SPELLED_OUT, UNTYPED, UNTYPED_DECIMAL_COMMA

TYPES_ADVICE = "A CSV column is text unless its type is declared, as in types={'price': float}"
MARKS = (UNTYPED, UNTYPED_DECIMAL_COMMA, SPELLED_OUT)
DOUBLE_DIGITS = 15

_NUMBER = r"\s*[-+]?(\d+{mark}?\d*|{mark}\d+)([eE][-+]?\d+)?\s*"
# Numbers with either decimal mark or with separated thousands, and dates that do not start with the year.
_FIGURE = r"\s*([-+]?\d*[.,]\d+|[-+]?\d{1,3}([.,' ]\d{3})+([.,]\d+)?|\d\d?[-./]\d\d?[-./]\d{4}( .*)?)\s*"
_FALSE = r"(?i)^\s*(false|[-+]?0+([.,]0*)?)\s*$"
_FALSE_AMONG_FLAGS = r"(?i)^\s*(false|f|no|n|off|0)\s*$"
_FLAG = r"(?i)^\s*(true|false|t|f|yes|no|y|n|on|off|0|1)\s*$"


def _number_pattern(field: pa.Field) -> str:
    return _NUMBER.format(mark="," if field.metadata == UNTYPED_DECIMAL_COMMA else r"\.")


def _refuse_spelled_out(field: pa.Field) -> None:
    if field.metadata == SPELLED_OUT:
        raise InputError(
            f"column {field.name!r} is text, because no other type holds all of its values, and so cannot be ordered. "
            "Convert it in the query, or declare it as str"
        )


def number_keys(field: pa.Field, value: str, columns: Iterable[pa.Array]) -> list[str]:
    """DuckDB's SQL for keys that put a column's numbers first, and by value. Empty if it has none."""
    _refuse_spelled_out(field)
    if field.metadata not in MARKS:
        return []
    pattern, longest = _number_pattern(field), 0
    for column in columns:
        column = column.filter(pc.match_substring_regex(column, r"^\s*[-+.,0-9]"))
        is_number = pc.match_substring_regex(column, f"^{pattern}$")
        longest = max(longest, pc.max(pc.binary_length(column.filter(is_number))).as_py() or 0)
        if pc.match_substring_regex(column.filter(pc.invert(is_number)), f"^{_FIGURE}$").true_count:
            raise InputError(
                f"column {field.name!r} has numbers or dates that would be ordered as text. {TYPES_ADVICE}, "
                "with `decimal` or `date_format` for their form; declare str if you mean text"
            )
    text = f"replace({value}, ',', '.')" if field.metadata == UNTYPED_DECIMAL_COMMA else value
    rounded = f"CASE WHEN regexp_full_match({value}, '{pattern}') THEN try_cast({text} AS DOUBLE) END"
    if longest <= DOUBLE_DIGITS:
        return [rounded] if longest else []
    # Longer numbers that round alike differ in what was rounded away.
    exact = ("DECIMAL(38,18)", "DECIMAL(38,0)")
    rests = (f"(try_cast({text} AS {kind}) - try_cast(({rounded})::STRING AS {kind}))::DOUBLE" for kind in exact)
    return [rounded, f"coalesce({', '.join(rests)}, 0)"]


def refuse_figures_as_text(field: pa.Field, left: pa.Array, right: pa.Array) -> None:
    """As text, 9 is more than 50."""
    _refuse_spelled_out(field)
    pattern = f"^({_number_pattern(field)}|{_FIGURE})$"
    if pc.and_(*(pc.match_substring_regex(each, pattern) for each in (left, right))).true_count:
        raise InputError(f"it compares numbers as text. {TYPES_ADVICE}; declare str if you mean that")


class _ReadsAsFalse(str):
    def __bool__(self) -> bool:
        raise InputError(f"text such as 'false' or '0' counts as true. {TYPES_ADVICE}; declare bool, a number or str")


def guarded_values(column: pa.Array) -> list[str | None]:
    """For a filter. A value that reads as false is the same text, but refuses to be tested for truth."""
    distinct = column.unique()
    all_flags = not pc.match_substring_regex(distinct, _FLAG).false_count
    false = distinct.filter(pc.match_substring_regex(distinct, _FALSE_AMONG_FLAGS if all_flags else _FALSE))
    guards = {text: _ReadsAsFalse(text) for text in false.to_pylist()}
    values: list[str | None] = column.to_pylist()
    return list(map(guards.get, values, values)) if guards else values
