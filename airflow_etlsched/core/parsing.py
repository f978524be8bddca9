"""Numbers, durations and flags as people type them."""

from __future__ import annotations

from .errors import InputError

MAX_SECONDS = 1e12
MAX_NUMBER = 1e18
MAX_TEXT = 64  # characters in one hint


def shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 3] + "..."


def _in_range(number: float, limit: float, value: object) -> float:
    if not 0 <= number <= limit:  # NaN fails this too
        raise InputError(f"{shown(value)} must be a finite number from 0 to {limit:g}")
    return float(number)


def read_number(value: object) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _in_range(value, MAX_NUMBER, value)
    try:
        number = float(value if isinstance(value, str) else "")
    except ValueError:
        raise InputError(f"{shown(value)} is not a number such as 0.5 or 2e6") from None
    return _in_range(number, MAX_NUMBER, value)


def read_duration(value: object) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _in_range(value, MAX_SECONDS, value)
    if isinstance(value, str) and len(value) <= MAX_TEXT:
        if value.count(":") == 1:
            raise InputError(f"{value!r} could be hours or minutes: write it like 1h30m, 90s or 0:01:30")
        try:
            seconds = float(value)
        except ValueError:
            from pytimeparse2 import parse  # slow to import, and most scenarios have only numbers

            seconds = parse(value.strip())
        if seconds is not None:
            return _in_range(seconds, MAX_SECONDS, value)
    raise InputError(f"{shown(value)} is not a duration such as 90, 5m or 1h30m")


def read_flag(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise InputError(f"{shown(value)} is not true or false")
    return word in ("true", "yes", "on", "1")
