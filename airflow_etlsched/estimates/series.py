"""One task's recent durations in one pool, and what they predict."""

from __future__ import annotations

import math
from itertools import combinations
from statistics import median
from typing import NamedTuple

from msgspec import Struct

WINDOW = 20  # runs
DECAY = 0.85  # weight of a run against the one after it
OUTLIER = 2.5  # no run counts as more than this many times the median
CHANGE_RUNS = 3
SMALLEST_CHANGE = 0.25  # ln of a ratio
PRIOR_SPREAD = 0.3
FLOOR = 0.01  # seconds; keeps ratios finite


class Sample(Struct, array_like=True, gc=False):
    seconds: float
    rows: float | None = None
    error: float | None = None  # ln(seconds / what had been predicted)


class CostLine(NamedTuple):
    """Duration as set-up plus rows times a rate."""

    setup: float
    rate: float

    def at(self, rows: float | None) -> float:
        return max(self.setup + self.rate * (rows or 0.0), FLOOR)


def add(samples: list[Sample], seconds: float, rows: float | None) -> None:
    seconds = max(seconds, FLOOR)
    samples.append(Sample(seconds, rows, math.log(seconds / predict(samples, rows)) if samples else None))
    del samples[:-WINDOW]
    older, latest = samples[:-CHANGE_RUNS], [sample.error or 0.0 for sample in samples[-CHANGE_RUNS:]]
    if older:
        threshold = max(SMALLEST_CHANGE, 1.3 * spread(older))
        # Several runs in a row that miss the same way replace the older ones, unless their row counts explain it.
        if (min(latest) > threshold or max(latest) < -threshold) and not _explained_by_rows(samples):
            del samples[:-CHANGE_RUNS]
            for sample in samples:
                sample.error = math.log(sample.seconds / predict(samples, sample.rows))


def _explained_by_rows(samples: list[Sample]) -> bool:
    line = fit(samples)
    errors = (math.log(s.seconds / line.at(s.rows)) for s in samples[-CHANGE_RUNS:]) if line else ()
    return bool(line) and all(abs(error) < SMALLEST_CHANGE for error in errors)


def fit(samples: list[Sample]) -> CostLine | None:
    """Theil and Sen's line, which a few wild runs cannot tilt. None until the sizes differ enough to tell."""
    points = [(sample.rows, sample.seconds) for sample in samples if sample.rows is not None]
    slopes = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in combinations(sorted(points), 2) if b[0] > 1.2 * a[0]]
    if not slopes or (rate := median(slopes)) <= 0:
        return None
    setup = median(seconds - rate * rows for rows, seconds in points)
    return (
        CostLine(setup, rate)
        if setup >= 0
        else CostLine(0.0, median(seconds / rows for rows, seconds in points if rows))
    )


def predict(samples: list[Sample], rows: float | None, prior: CostLine | None = None) -> float:
    """`prior` says how duration grows with rows, until the samples can."""
    line = (fit(samples) or prior) if rows is not None else None
    if line is None or all(sample.rows is None for sample in samples):
        return typical([sample.seconds for sample in samples])
    return line.at(rows) * typical([s.seconds / line.at(s.rows) for s in samples if s.rows is not None])


def typical(values: list[float]) -> float:
    """A mean that favours recent values, and that one wild value hardly moves."""
    if len(values) < 3:
        return math.sqrt(values[0] * values[-1])
    middle = median(values)
    reach = min(max(3 * median(abs(value - middle) for value in values), 0.1 * middle), (OUTLIER - 1) * middle)
    total = weights = 0.0
    for value in values:
        total = total * DECAY + min(max(value, middle - reach), middle + reach)
        weights = weights * DECAY + 1
    return total / weights


def spread(samples: list[Sample]) -> float:
    """The standard deviation of ln(actual / predicted), robustly, leaning on a prior while runs are few."""
    errors = [abs(sample.error) for sample in samples if sample.error is not None]
    return (1.48 * median(errors) * len(errors) + PRIOR_SPREAD) / (len(errors) + 1) if errors else PRIOR_SPREAD


def recent_error(samples: list[Sample]) -> float | None:
    """By what share of the prediction the last few runs typically missed it."""
    errors = [abs(math.expm1(sample.error)) for sample in samples[-5:] if sample.error is not None]
    return median(errors) if errors else None
