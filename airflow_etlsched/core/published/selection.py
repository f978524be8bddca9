"""AMoS (Sutherland et al., 2005): learn which of several candidates best serves weighted objectives.

The `adaptive` policy and the pipeline runner both choose with it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Generic, TypeVar

C = TypeVar("C")

DECAY = 0.25  # the share of its old score that a statistic keeps; the slides allow 0 to 0.5


@dataclass(slots=True)
class _History:
    count: int = 0
    mean: float = 0.0
    least: float = math.inf
    most: float = -math.inf

    def add(self, value: float) -> None:
        self.count += 1
        self.mean += (value - self.mean) / self.count
        self.least, self.most = min(self.least, value), max(self.most, value)

    def standing(self, value: float) -> float:
        """From -1 to 1: how far above the mean, as a share of the range seen."""
        return (value - self.mean) / (self.most - self.least) if self.most > self.least else 0.0


class Selector(Generic[C]):
    """`objectives` maps a statistic to its weight: positive to maximise it, negative to minimise it.

    It may be replaced at any time. Every recorded statistic is scored, so a new objective starts with a history.
    """

    def __init__(self, candidates: Sequence[C], objectives: Mapping[str, float], seed: int = 0) -> None:
        self.candidates = candidates
        self.objectives = objectives
        self.standings: dict[C, dict[str, float]] = {}
        self._histories: dict[str, _History] = {}
        self._trials: dict[C, Mapping[str, float]] = {}
        self._random = Random(seed)

    def record(self, candidate: C, statistics: Mapping[str, float]) -> None:
        """What was measured over one period under `candidate`."""
        for name, value in statistics.items():
            self._histories.setdefault(name, _History()).add(value)
        if candidate not in self.standings:
            # The first periods are scored against each other, or the very first would always score 0.
            self._trials[candidate] = statistics
            for tried, measured in self._trials.items():
                self.standings[tried] = {name: self._histories[name].standing(v) for name, v in measured.items()}
            return
        self._trials.pop(candidate, None)
        standings = self.standings[candidate]
        for name, value in statistics.items():
            standings[name] = DECAY * standings.get(name, 0.0) + (1 - DECAY) * self._histories[name].standing(value)

    def score(self, candidate: C) -> float:
        """From 0 to 2; 1 is average."""
        standings = self.standings.get(candidate, {})
        total = sum(map(abs, self.objectives.values())) or 1.0
        return 1 + sum(weight * standings.get(name, 0.0) for name, weight in self.objectives.items()) / total

    def spin(self) -> C:
        """Each candidate once, and then the roulette wheel: a chance in proportion to the score."""
        for candidate in self.candidates:
            if candidate not in self.standings:
                return candidate
        return self._random.choices(self.candidates, [self.score(each) for each in self.candidates])[0]
