"""What the adaptive policy can aim for, and how a user weights it."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from .errors import InputError

DIRECTIONS = {"turnaround": -1, "throughput": 1, "memory": -1, "lateness": -1}  # 1 means that more is better
SELECTORS = ("trial", "roulette")
MAX_TEXT = 1000

Weights = Mapping[str, float]  # they add up to 1


@dataclass(frozen=True)
class Adaptation:
    weights: Weights | None = None  # if None, a scenario's own, or else turnaround alone
    selector: str = SELECTORS[0]
    seed: int = 0


def read_weights(text: str) -> Weights:
    """`turnaround=3, memory=1`. A name alone has the weight 1."""
    if len(text) > MAX_TEXT:
        raise InputError(f"objectives are longer than {MAX_TEXT} characters")
    weights: dict[str, float] = {}
    for part in re.findall(r"[^\s,;]+", re.sub(r"\s*[=:]\s*", "=", text.lower())):
        name, has_weight, number = part.partition("=")
        if name not in DIRECTIONS:
            raise InputError(f"unknown objective {name!r}; write them like turnaround=3,memory=0.5, from {_names()}")
        if name in weights:
            raise InputError(f"objective {name!r} is given twice")
        try:
            weights[name] = float(number) if has_weight else 1.0
        except ValueError:
            raise InputError(f"the weight of {name} is {number!r}, not a number") from None
    return shares(weights)


def shares(weights: Mapping[str, float]) -> Weights:
    total = sum(weights.values())
    if not 0 < total < math.inf or min(weights.values()) < 0:
        raise InputError(f"weights must be finite and not negative, and one of {_names()} must have one above 0")
    return {name: weight / total for name, weight in weights.items() if weight}


def read_selector(text: str) -> str:
    if (name := text.strip().lower()) not in SELECTORS:
        raise InputError(f"unknown selector {text!r}; choose from {', '.join(SELECTORS)}")
    return name


def _names() -> str:
    return ", ".join(DIRECTIONS)
