"""The hints that a user may put in `params` or in a scenario, and how each is read."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Any

from ..core.errors import InputError
from ..core.parsing import read_duration, read_flag, read_number

PerPool = float | dict[str, float]
Deadline = float | time

_TIME_OF_DAY = re.compile(r"(\d{1,2})(?::(\d\d))?(?::(\d\d))?\s*([ap]m)?", re.IGNORECASE)


@dataclass(slots=True)
class Hints:
    cost: PerPool | None = None
    cost_per_row: PerPool | None = None
    rows: float | None = None
    selectivity: float | None = None
    transfer_cost: float | None = None
    blocking: bool | None = None
    deadline: Deadline | None = None


def read_per_pool(value: object) -> PerPool:
    if not isinstance(value, Mapping):
        return read_duration(value)
    if not value:
        raise InputError("the mapping names no pool")
    return {str(pool): read_duration(seconds) for pool, seconds in value.items()}


def read_deadline(value: object) -> Deadline:
    """A clock time has a colon, or am or pm. Anything else is a duration."""
    match = _TIME_OF_DAY.fullmatch(value.strip()) if isinstance(value, str) else None
    if not match or not (match[2] or match[4]):
        return read_duration(value)
    hour, minute, second = (int(part or 0) for part in match.groups()[:3])
    if hour > (12 if match[4] else 23) or minute > 59 or second > 59:
        raise InputError(f"{value!r} is not a time of day such as 06:30 or 6:30pm")
    if match[4]:
        hour = hour % 12 + (12 if match[4].lower() == "pm" else 0)
    return time(hour, minute, second)


READERS: dict[str, Callable[[object], Any]] = {
    "cost": read_per_pool,
    "cost_per_row": read_per_pool,
    "rows": read_number,
    "selectivity": read_number,
    "transfer_cost": read_duration,
    "blocking": read_flag,
    "deadline": read_deadline,
}


def read_hints(values: Mapping[str, object]) -> tuple[Hints, dict[str, str]]:
    """The hints that can be read, and what is wrong with each of the others. Other keys are not ours."""
    hints, problems = Hints(), {}
    for key, read in READERS.items():
        if (value := values.get(key)) is not None:
            try:
                setattr(hints, key, read(value))
            except InputError as problem:
                problems[key] = str(problem)
    return hints, problems


def deadline_after(deadline: Deadline, due: float, zone: tzinfo = UTC) -> float:
    """The moment that a deadline means for a run due at `due`, in seconds since the epoch."""
    if not isinstance(deadline, time):
        return due + deadline
    day = datetime.fromtimestamp(due, zone).date()
    moments = (datetime.combine(day + timedelta(days), deadline, zone).timestamp() for days in (0, 1))
    return next(moment for moment in moments if moment > due)
