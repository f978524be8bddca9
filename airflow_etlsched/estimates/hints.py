"""The hints that a user may put in `params` or in a scenario, and how each is read."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, time, tzinfo
from typing import Any

from ..core.errors import InputError
from ..core.parsing import read_duration, read_flag, read_number

PerPool = float | dict[str, float]
Deadline = float | time

_TIME_OF_DAY = re.compile(r"(?P<hour>\d{1,2})(?P<rest>(?::\d\d){0,2})\s*(?P<half>[ap]m)?", re.IGNORECASE)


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
    """A time of day has a colon, or am or pm. Anything else is a duration."""
    match = _TIME_OF_DAY.fullmatch(value.strip()) if isinstance(value, str) else None
    if not match or not (match["rest"] or match["half"]):
        return read_duration(value)
    import pendulum  # slow to import, and few DAGs have a time of day

    clock = match["hour"] + (match["rest"] + ":00:00")[:6]
    try:
        if match["half"]:
            return pendulum.from_format(f"{clock} {match['half'].upper()}", "h:mm:ss A").time()
        return pendulum.from_format(clock, "H:mm:ss").time()
    except ValueError:
        raise InputError(f"{value!r} is not a time of day such as 06:30 or 6:30pm") from None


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
    import pendulum

    today = pendulum.instance(datetime.fromtimestamp(due, zone))
    moments = (day.at(deadline.hour, deadline.minute, deadline.second) for day in (today, today.add(days=1)))
    return next(moment.timestamp() for moment in moments if moment.timestamp() > due)
