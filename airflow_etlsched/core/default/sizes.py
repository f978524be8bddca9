"""How much work a run has left, in the units that runs are compared in."""

from __future__ import annotations

import math

from ..state import State

AGING = 0.01  # seconds of score forgiven for each second since the run arrived
WORK_WEIGHT = 3.0  # of a run's remaining work, against a job's slack inside it


def work_weight(state: State) -> float:
    """A large cluster does any one run's work in no time, but has that many more runs waiting behind it."""
    slots = min(sum(state.capacity.values()), state.parallelism)
    return WORK_WEIGHT * math.sqrt(min(max(slots / 64, 1.0), 1e4))


def pool_seconds(seconds: float, slots: int, capacity: float, workers: float) -> float:
    """How long work of this size would keep all of a pool busy, or all the workers if that is longer."""
    return seconds * max(slots / (capacity or 1), 1 / (workers or 1))
