"""The one map of PostgreSQL's types. Every tool reads values as PostgreSQL's own text, and converts them by this.

Drivers' conversions are not used: they round the numbers in JSON, and make 30 days of a month. A type that is not
listed stays text, and so does a value for which `parse` raises ValueError.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

NUMERIC, TIMESTAMPTZ = 1700, 1184

_ARRAY_TOKEN = re.compile(r'[{}]|"(?:[^"\\]|\\.)*"|[^{},]+', re.DOTALL)
_INTERVAL = re.compile(r"(?:([-+]?\d+) days? ?)?(?:([-+]?)(\d+):(\d\d):(\d\d)(?:\.(\d+))?)?")


class PostgresType(NamedTuple):
    parse: Callable[[str], Any]
    arrow: str = ""
    """The Arrow type that holds it as it is. Without one, it is parsed for Python but stored as text."""


def _time(text: str) -> time:
    if text.startswith("24"):
        raise ValueError("Python has no end of the day")
    return time.fromisoformat(text)


def _interval(text: str) -> timedelta:
    if not (found := _INTERVAL.fullmatch(text)):
        raise ValueError("a month has no fixed length")
    days, sign, hours, minutes, seconds, fraction = found.groups("0")
    clock = timedelta(0, 3600 * int(hours) + 60 * int(minutes) + int(seconds), int(fraction.ljust(6, "0")))
    return timedelta(int(days)) + (-clock if sign == "-" else clock)


def _same_interval(text: str) -> timedelta:
    if spell_interval(1000 * ((span := _interval(text)) // timedelta(microseconds=1))) != text:
        raise ValueError("36 hours would be written back as a day and a half, which differs when clocks change")
    return span


def _array(parse: Callable[[str], Any], text: str) -> Any:
    if not text.startswith("{"):
        raise ValueError("a list cannot keep an array's bounds")
    lists: list[list[Any]] = [[]]
    for token in _ARRAY_TOKEN.findall(text):
        if token == "{":
            lists.append([])
        elif token == "}":
            lists[-2].append(lists.pop())
        elif token.startswith('"'):
            lists[-1].append(parse(re.sub(r"\\(.)", r"\1", token[1:-1], flags=re.DOTALL)))
        else:
            lists[-1].append(None if token == "NULL" else parse(token))
    return lists[0][0]


# By the OIDs of the type and of its array.
_SCALARS = {
    (16, 1000): PostgresType("t".__eq__, "bool"),
    (17, 1001): PostgresType(lambda text: bytes.fromhex(text[2:]), "binary"),
    (21, 1005): PostgresType(int, "int16"),
    (23, 1007): PostgresType(int, "int32"),
    (20, 1016): PostgresType(int, "int64"),
    (26, 1028): PostgresType(int),
    (700, 1021): PostgresType(float, "float32"),
    (701, 1022): PostgresType(float, "float64"),
    (NUMERIC, 1231): PostgresType(Decimal),
    (1082, 1182): PostgresType(date.fromisoformat, "date32"),
    (1114, 1115): PostgresType(datetime.fromisoformat, "timestamp[us]"),
    (TIMESTAMPTZ, 1185): PostgresType(datetime.fromisoformat, "timestamp[us]"),
    (1083, 1183): PostgresType(_time),
    (1186, 1187): PostgresType(_interval),
}
_TEXT_ARRAYS = (1009, 1015, 1014, 1003, 2951, 199, 3807)  # of text, varchar, char, name, uuid, json and jsonb

TYPES = {
    **{oid: kind for (oid, _), kind in _SCALARS.items()},
    **{oid: PostgresType(partial(_array, kind.parse)) for (_, oid), kind in _SCALARS.items()},
    **dict.fromkeys(_TEXT_ARRAYS, PostgresType(partial(_array, str))),
}
# For values that may go back into a database.
ROUND_TRIP_TYPES = TYPES | {1186: PostgresType(_same_interval), 1187: PostgresType(partial(_array, _same_interval))}


def spell_bytes(value: bytes | bytearray | memoryview) -> str:
    return f"\\x{value.hex()}"


def spell_interval(nanoseconds: int, days: int | None = None, months: int = 0) -> str:
    """As PostgreSQL does. Unless `days` is given, every 24 hours make one."""
    sign, (seconds, fraction) = "-" * (nanoseconds < 0), divmod(abs(nanoseconds), 10**9)
    if days is None:
        days, seconds = int(f"{sign}{seconds // 86_400}"), seconds % 86_400
    parts = [f"{count} {unit}{'s' * (count != 1)}" for count, unit in ((months, "mon"), (days, "day")) if count]
    if seconds or fraction or not parts:
        clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:09}"
        parts.append(sign + clock.rstrip("0").rstrip("."))
    return " ".join(parts)
