"""Runs that cannot afford their place in the usual order move up, as far as they have to and no further.

The order is built from the back: the largest run that can afford to end last does so, and so on. On one machine that
gives the lowest mean among the orders that meet every due time (Smith, 1956).
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from heapq import heappop, heappush
from typing import NamedTuple

from ..model.dag import DEFAULT_PRIORITY
from ..model.reason import QueuePlace
from ..model.run import RunKey
from ..state import State
from .priority import declared_priority
from .sizes import AGING, work_weight
from .twin.backward import unstarted_ancestors
from .twin.run_graph import Node, RunGraph

STEP = 1e-3  # of score, between a run that moves up and the one behind it

Resource = frozenset[str]  # pools that jobs choose between; none for the workers


class _Demand(NamedTuple):
    due: float
    place: QueuePlace  # in the usual order
    key: RunKey
    seconds: float  # for which it would keep the resource full


def places_needed(state: State, due: Mapping[RunGraph, float], max_wait: float) -> dict[RunKey, QueuePlace]:
    """For each run that moves up, the place that none of its jobs may fall behind."""
    demands: dict[Resource, list[_Demand]] = defaultdict(list)
    counted: set[Node] = set()  # work that several runs need belongs to the one that is due first
    weight = work_weight(state)
    for graph in sorted(due, key=lambda graph: (due[graph], graph.run.key)):
        work: dict[Resource, float] = defaultdict(float)
        total, priority, has_a_turn = 0.0, math.inf, False
        for node in unstarted_ancestors([graph.end], counted):
            if node.home and (job := node.job):
                work[frozenset(job.task.costs)] += job.shortest * node.share * job.slots
                total += job.shortest * node.share
                priority = min(priority, declared_priority(job))
                has_a_turn |= job.slots > 1 and state.pools[job.task.pool].owes_a_turn(job.slots, state.now - max_wait)
        if has_a_turn and priority > DEFAULT_PRIORITY:
            continue  # no run moves up past a wide task's turn
        seconds = {pools: amount / (_slots(state, pools) or 1) for pools, amount in work.items()}
        size = max(sum(seconds.values()), total / (state.parallelism or 1))
        if total and state.parallelism < math.inf:
            seconds[frozenset()] = total / (state.parallelism or 1)
        place = QueuePlace(-priority, weight * size + AGING * graph.run.arrival)
        for resource, own in seconds.items():
            demands[resource].append(_Demand(due[graph], place, graph.run.key, own))
    places: dict[RunKey, QueuePlace] = {}
    for resource, rivals in demands.items():
        for key, place in _moved_up(rivals, state.now + _running_seconds(state, resource)):
            places[key] = min(place, places.get(key, place))
    return places


def _slots(state: State, pools: Resource) -> float:
    return sum([state.capacity.get(name, 0) for name in pools]) if pools else state.parallelism


def _running_seconds(state: State, pools: Resource) -> float:
    running = (each for name in pools or state.capacity for each in state.pools[name].releases(state.now))
    return math.fsum(left * (job.slots if pools else 1) for left, job in running) / (_slots(state, pools) or 1)


def _moved_up(demands: list[_Demand], start: float) -> Iterator[tuple[RunKey, QueuePlace]]:
    demands.sort()
    end, behind = start + math.fsum(demand.seconds for demand in demands), QueuePlace(math.inf, 0.0)
    can_be_last: list[tuple[float, float, _Demand]] = []
    while demands or can_be_last:
        while demands and (demands[-1].due >= end or not can_be_last):
            demand = demands.pop()
            heappush(can_be_last, (-demand.place.level, -demand.place.score, demand))
        last = heappop(can_be_last)[-1]
        end -= last.seconds
        if last.place > behind:
            behind = QueuePlace(behind.level, behind.score - STEP)
            yield last.key, behind
        else:
            behind = last.place
