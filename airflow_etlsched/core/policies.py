"""The policies by name. Each is an ordering, a way of placing, and a number of reservations."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from .errors import InputError
from .placement import Placement, earliest_start, own_pool, soonest_finish
from .published import ShortestSubflowFirst
from .queue import Queue
from .shortest import LeastWorkFirst
from .state import State
from .stock import AbsoluteWeights, DownstreamWeights, UpstreamWeights

DEFAULT_MAX_WAIT = 2 * 3600.0


@dataclass(frozen=True, eq=False)
class Policy:
    name: str
    ordering: Callable[[State, Policy], Queue]
    placement: Placement
    reservations: float = 0  # for each pool
    lookahead: float = math.inf  # jobs tried for a gap in each pool, once its reservations are given out
    cautious: bool = False  # allow for wrong estimates when filling gaps, and keep sensors from filling a pool
    max_wait: float = DEFAULT_MAX_WAIT

    @property
    def uses_estimates(self) -> bool:
        return not (isinstance(self.ordering, type) and issubclass(self.ordering, DownstreamWeights))

    @property
    def moves_tasks(self) -> bool:
        return self.placement is not own_pool


POLICIES = {
    policy.name: policy
    for policy in (
        Policy("airflow", DownstreamWeights, own_pool),
        Policy("airflow-upstream", UpstreamWeights, own_pool),
        Policy("airflow-absolute", AbsoluteWeights, own_pool),
        Policy("mcmsp", ShortestSubflowFirst, earliest_start, reservations=math.inf),
        Policy("default", LeastWorkFirst, soonest_finish, reservations=4, lookahead=24, cautious=True),
    )
}


def policy_named(name: str) -> Policy:
    try:
        return POLICIES[name.strip().lower()]
    except KeyError:
        raise InputError(f"unknown policy {name!r}; choose from {', '.join(POLICIES)}") from None
