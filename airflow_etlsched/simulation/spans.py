"""A schedule as amounts that last for a time, from which each objective is measured."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import accumulate

from .outcome import Outcome, Span
from .scenario import Scenario


def integral(spans: Iterable[Span], start: float = -math.inf, end: float = math.inf) -> float:
    return sum(amount * max(min(last, end) - max(first, start), 0.0) for first, last, amount in spans)


def peak(spans: Iterable[Span]) -> float:
    """What ends at a moment is gone before what starts then."""
    steps = sorted(step for first, last, amount in spans if last > first for step in ((first, amount), (last, -amount)))
    return max(accumulate(change for _, change in steps), default=0.0)


def objectives(scenario: Scenario, outcome: Outcome, start: float, end: float = math.inf) -> dict[str, float]:
    """Between two moments: the seconds that runs were active, rows held and tasks late; and tasks a second."""
    active = ((arrival.time, outcome.ends.get(key, math.inf), 1.0) for key, arrival in scenario.arrivals.items())
    finished = [row.end for row in outcome.rows if start <= row.end <= end]
    until = end if end < math.inf else max(finished, default=start)
    return {
        "turnaround": integral(active, start, end),
        "throughput": len(finished) / (until - start) if until > start else 0.0,
        "memory": integral(outcome.held, start, end),
        "lateness": integral(outcome.late, start, end),
    }
