"""The settings of a policy that its parts read."""

from __future__ import annotations

import math
from dataclasses import dataclass

from .errors import InputError
from .parsing import MAX_TEXT, read_duration, read_number, shown

DEFAULT_MAX_WAIT = 2 * 3600.0


@dataclass(frozen=True)
class MaxDelay:
    """How much later than under stock Airflow a run may end."""

    share: float = 0.1  # of its turnaround under stock Airflow
    seconds: float = 120.0

    def allowance(self, turnaround: float) -> float:
        return self.share * turnaround + self.seconds

    def __str__(self) -> str:
        if self.seconds == math.inf:
            return "off"
        fixed = f"{self.seconds:.15g}s" if self.seconds % 60 else f"{self.seconds / 60:.15g}m"
        return f"{self.share * 100:.15g}% + {fixed}"


NO_PROMISE = MaxDelay(0.0, math.inf)


def read_max_delay(value: object) -> MaxDelay:
    """`10% + 2m`, either part alone, or `off`, which YAML reads as false."""
    text = str(value).strip().lower()
    if text in ("off", "false"):
        return NO_PROMISE
    parts = [part.strip() for part in text.split("+")]
    shares, durations = [p[:-1] for p in parts if p.endswith("%")], [p for p in parts if not p.endswith("%")]
    if len(text) > MAX_TEXT or len(shares) > 1 or len(durations) > 1 or not all(parts):
        raise InputError(f"{shown(value)} is not a delay such as 10% + 2m, 25%, 5m or off")
    return MaxDelay(sum(map(read_number, shares)) / 100, float(sum(map(read_duration, durations))))


@dataclass(frozen=True, eq=False, kw_only=True)
class PolicyOptions:
    reservations: float = 0  # for each pool
    lookahead: float = math.inf  # jobs tried for a gap in each pool, once its reservations are given out
    fills_gaps: bool = True  # if not, nothing passes a reservation
    pads_estimates: bool = False  # a job fills a gap only if it would fit when somewhat longer than expected
    holds_sensors: bool = False  # they may not fill the slots that the tasks they wait for need
    uses_estimates: bool = True
    moves_tasks: bool = True
    max_wait: float = DEFAULT_MAX_WAIT
    max_delay: MaxDelay | None = None  # None for a policy that pays no heed to stock Airflow's schedule
