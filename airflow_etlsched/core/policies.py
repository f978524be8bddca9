"""The policies by name. Each is an ordering, a way of placing, and a number of reservations."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from .default.least_work import LeastWorkFirst
from .errors import InputError
from .objectives import Adaptation
from .placement import Placement, earliest_start, first_free, own_pool, soonest_finish
from .published.airflow_weights import AbsoluteWeights, DownstreamWeights, UpstreamWeights
from .published.dataflow import MinimumCost, MinimumMemory, Mixed, RoundRobin
from .published.ranked import CriticalTasks, Hybrid, ShortestSubflowFirst
from .published.requests import FirstIn, LastIn, ShortestJob
from .queue.ordering import Queue
from .state import State

DEFAULT_MAX_WAIT = 2 * 3600.0


@dataclass(frozen=True, eq=False)
class Policy:
    name: str
    ordering: Callable[[State, Policy], Queue]
    placement: Placement
    reservations: float = 0  # for each pool
    lookahead: float = math.inf  # jobs tried for a gap in each pool, once its reservations are given out
    cautious: bool = False  # allow for wrong estimates when filling gaps, and keep sensors from filling a pool
    fills_gaps: bool = True  # if not, nothing passes a reservation
    uses_estimates: bool = True
    max_wait: float = DEFAULT_MAX_WAIT
    adaptation: Adaptation | None = None  # it hands over to other policies: see simulation.adaptive

    @property
    def moves_tasks(self) -> bool:
        return self.placement is not own_pool


_stock = partial(Policy, placement=own_pool, uses_estimates=False)
_in_turn = partial(Policy, reservations=1, lookahead=1, fills_gaps=False)
_backfilling = partial(Policy, placement=earliest_start, reservations=math.inf)
_default = Policy("default", LeastWorkFirst, soonest_finish, reservations=4, lookahead=24, cautious=True)

POLICIES = {
    policy.name: policy
    for policy in (
        _stock("airflow", DownstreamWeights),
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
        _in_turn("fifo", FirstIn, own_pool, uses_estimates=False),
        _in_turn("lifo", LastIn, own_pool, uses_estimates=False),
        _in_turn("sjf", ShortestJob, own_pool),
        Policy("easy", FirstIn, own_pool, reservations=1),
        replace(_default, name="adaptive", adaptation=Adaptation()),
        _default,
    )
}


def policy_named(name: str) -> Policy:
    try:
        return POLICIES[name.strip().lower()]
    except KeyError:
        raise InputError(f"unknown policy {name!r}; choose from {', '.join(POLICIES)}") from None
