"""A study measures some policies at several points, each on several seeded workloads."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from ...core.policies import POLICIES
from ..files import spec_from
from ..generate import Document
from ..replay import Result, play
from ..scenario import build_scenario

Figures = Mapping[str, Mapping[str, float]]  # by policy, then measure

_STUDENT_95 = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23)  # by degrees of freedom


@dataclass(frozen=True)
class Study:
    question: str
    axis: str
    points: Sequence[Any]
    repeats: int
    measure: Callable[[Any, int], Figures]  # at a point, with a seed
    schedules: Callable[[], list[Result]] | None = None  # to be drawn, in place of charts


@dataclass(frozen=True)
class Finding:
    point: Any
    policy: str
    measure: str
    mean: float
    low: float  # of the 95% confidence interval
    high: float
    repeats: int


def play_all(document: Document, policies: Iterable[str]) -> list[Result]:
    """With stock Airflow and our default beside them."""
    scenario = build_scenario(spec_from(document))
    return [play(scenario, POLICIES[name]) for name in (*policies, "airflow", "default")]


def conduct(study: Study, seeds: range, advance: Callable[[], None]) -> list[Finding]:
    samples: dict[tuple[Any, str, str], list[float]] = defaultdict(list)
    for point in study.points:
        for seed in seeds:
            for policy, figures in study.measure(point, seed).items():
                for measure, value in figures.items():
                    samples[point, policy, measure].append(value)
            advance()
    return [Finding(*key, *confidence(values), len(values)) for key, values in samples.items()]


def confidence(values: Sequence[float]) -> tuple[float, float, float]:
    """The mean and Student's interval around it. One value has none."""
    mean, freedom = fmean(values), len(values) - 1
    if not freedom:
        return mean, mean, mean
    quantile = _STUDENT_95[freedom - 1] if freedom <= len(_STUDENT_95) else 1.96 + 2.6 / freedom
    margin = quantile * stdev(values) / math.sqrt(len(values))
    return mean, mean - margin, mean + margin
