"""The policies by name. Each is an ordering, a way of placing, and a number of reservations."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from .default.least_work import LeastWorkFirst
from .errors import InputError
from .objectives import Adaptation
from .options import MaxDelay, PolicyOptions
from .placement import Placement, earliest_start, first_free, own_pool, soonest_finish
from .published.airflow_weights import AbsoluteWeights, AirflowWeights, UpstreamWeights
from .published.dataflow import MinimumCost, MinimumMemory, Mixed, RoundRobin
from .published.ranked import CriticalTasks, Hybrid, ShortestSubflowFirst
from .published.requests import FirstIn, LastIn, ShortestJob
from .queue.ordering import Ordering
from .state import State


@dataclass(frozen=True, eq=False)
class Policy(PolicyOptions):
    name: str
    ordering: Callable[[State, PolicyOptions], Ordering]
    placement: Placement
    adaptation: Adaptation | None = None  # it hands over to other policies: see simulation.adaptive


_stock = partial(Policy, placement=own_pool, moves_tasks=False, uses_estimates=False)
_in_turn = partial(Policy, reservations=1, lookahead=1, fills_gaps=False)
_backfilling = partial(Policy, placement=earliest_start, reservations=math.inf)
_default = Policy(
    "default",
    LeastWorkFirst,
    soonest_finish,
    reservations=4,
    lookahead=24,
    pads_estimates=True,
    holds_sensors=True,
    max_delay=MaxDelay(),
)

POLICIES = {
    policy.name: policy
    for policy in (
        _stock("airflow", AirflowWeights),
        _stock("airflow-upstream", UpstreamWeights),
        _stock("airflow-absolute", AbsoluteWeights),
        _in_turn("rr", RoundRobin, first_free),
        _in_turn("mc", MinimumCost, first_free),
        _in_turn("mm", MinimumMemory, first_free),
        _in_turn("mcm", Mixed, first_free),
        _in_turn("mcms", ShortestSubflowFirst, first_free),
        _backfilling("mcmp", Mixed),
        _backfilling("mcmsp", ShortestSubflowFirst),
        _in_turn("hybd", Hybrid, first_free),
        Policy("owm", CriticalTasks, soonest_finish),
        _in_turn("fifo", FirstIn, own_pool, moves_tasks=False, uses_estimates=False),
        _in_turn("lifo", LastIn, own_pool, moves_tasks=False, uses_estimates=False),
        _in_turn("sjf", ShortestJob, own_pool, moves_tasks=False),
        Policy("easy", FirstIn, own_pool, moves_tasks=False, reservations=1),
        replace(_default, name="adaptive", adaptation=Adaptation()),
        _default,
    )
}


def policy_named(name: str) -> Policy:
    try:
        return POLICIES[name.strip().lower()]
    except KeyError:
        raise InputError(f"unknown policy {name!r}; choose from {', '.join(POLICIES)}") from None
