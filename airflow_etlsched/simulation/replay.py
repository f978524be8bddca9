"""What another policy would have made of a recorded history."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from ..core.errors import InputError
from ..core.policies import POLICIES, Policy
from .metrics import Metrics, measure, turnarounds
from .outcome import Outcome
from .parallel import Trial, simulate_all
from .scenario import Scenario
from .simulate import simulate

STOCK = POLICIES["airflow"]
WORTH_HAVING = 1.05
SEARCH_PRECISION = 0.04  # of the slots
TAIL_ALLOWANCE = 1.05


@dataclass(frozen=True)
class Result:
    scenario: Scenario
    outcome: Outcome
    metrics: Metrics


@dataclass(frozen=True)
class DagChange:
    name: str
    runs: int
    before: float  # mean turnaround
    after: float


@dataclass(frozen=True)
class Replay:
    stock: Result
    ours: Result
    observed: float | None  # the real mean turnaround
    once_learned: Metrics | None  # had the durations been learned before the period began
    unlimited: float | None  # mean turnaround if nothing had waited for a slot; only worked out if there is no gain
    smallest: Scenario | None  # the fewest slots that keep today's finishing times


def play(scenario: Scenario, policy: Policy) -> Result:
    outcome = simulate(scenario, policy)
    return Result(scenario, outcome, measure(scenario, outcome))


def play_all(trials: Sequence[Trial]) -> Iterator[Result]:
    for outcome, (scenario, _) in zip(simulate_all(trials), trials, strict=True):
        yield Result(scenario, outcome, measure(scenario, outcome))


def speedup(before: float, after: float) -> float:
    return before / after if after else 1.0 if not before else math.inf


def dag_changes(before: Result, after: Result) -> list[DagChange]:
    """The DAG that gains the most time in all comes first."""
    times: dict[str, list[tuple[float, float]]] = defaultdict(list)
    new = turnarounds(after.scenario, after.outcome)
    for key, old in turnarounds(before.scenario, before.outcome).items():
        times[before.scenario.arrivals[key].template.name].append((old, new[key]))
    changes = [DagChange(name, len(pairs), *map(fmean, zip(*pairs, strict=True))) for name, pairs in times.items()]
    return sorted(changes, key=lambda change: ((change.after - change.before) * change.runs, change.name))


def resized(scenario: Scenario, pools: Mapping[str, float], parallelism: float | None = None) -> Scenario:
    widest = _widest(scenario)
    for name, slots in pools.items():
        if name not in scenario.pools:
            raise InputError(f"unknown pool {name!r}; the pools are {', '.join(map(repr, scenario.pools))}")
        if slots < widest[name]:
            raise InputError(f"pool {name!r} needs at least {widest[name]} slots for its widest task")
    return replace(scenario, pools=scenario.pools | dict(pools), parallelism=parallelism or scenario.parallelism)


def _widest(scenario: Scenario) -> dict[str, int]:
    widest: dict[str, int] = defaultdict(int)
    for template in scenario.templates.values():
        for task in template.dag.tasks:
            for pool in task.costs:
                widest[pool] = max(widest[pool], task.slots)
    return widest


def replay(history: Scenario, what_if: Scenario, policy: Policy, announce: Callable[[str], None]) -> Replay:
    trials = [(history, STOCK), (what_if, policy)]
    hidden = (task.measured for template in history.templates.values() for task in template.spec.tasks)
    if history.learn and policy.uses_estimates and any(hidden):
        trials.append((replace(what_if, learn=False), policy))
    announce(f"Simulating stock Airflow and {policy.name}")
    stock, ours, *with_hindsight = play_all(trials)
    observed = [arrival.spec.observed for arrival in history.arrivals.values() if arrival.spec.observed is not None]

    once_learned, unlimited = with_hindsight[0].metrics if with_hindsight else None, None
    best = min(ours.metrics.mean_turnaround, (once_learned or ours.metrics).mean_turnaround)
    if speedup(stock.metrics.mean_turnaround, best) < WORTH_HAVING:
        announce("Simulating unlimited slots")
        unlimited = play(
            resized(history, dict.fromkeys(history.pools, math.inf), math.inf), STOCK
        ).metrics.mean_turnaround
    announce("Looking for slots to give up")
    smallest = _smallest(history, policy, stock.metrics, ours.metrics) if unlimited is None else None
    real = fmean(observed) if len(observed) == len(history.arrivals) else None
    return Replay(stock, ours, real, once_learned, unlimited, smallest)


def _smallest(history: Scenario, policy: Policy, today: Metrics, ours: Metrics) -> Scenario | None:
    """Shrink all pools and `parallelism` alike, for as long as the mean, the slowest run and the deadlines hold."""
    widest, found = _widest(history), None

    def shrunk(share: float) -> Scenario:
        used = (name for name in history.pools if widest[name])
        pools = {name: max(_scaled(history.pools[name], share), widest[name]) for name in used}
        return resized(history, pools, _scaled(history.parallelism, share))

    def holds(metrics: Metrics) -> bool:
        return (
            metrics.mean_turnaround <= today.mean_turnaround
            and metrics.worst_turnaround <= TAIL_ALLOWANCE * today.worst_turnaround
            and metrics.deadlines_met >= today.deadlines_met
        )

    # With less than this the work cannot be done in time, and overloads are the slowest to simulate.
    busy = min((each.utilisation or 0.0) * each.makespan for each in (today, ours))
    too_small = busy / ((today.makespan + TAIL_ALLOWANCE * today.worst_turnaround) or 1.0)
    step = 1.0 - too_small
    while step > SEARCH_PRECISION:
        step /= 3  # two sizes are tried at once
        for result in list(play_all([(shrunk(too_small + thirds * step), policy) for thirds in (1, 2)])):
            if holds(result.metrics):
                found = result.scenario
                break
            too_small += step
    return found if found and (found.pools, found.parallelism) != (history.pools, history.parallelism) else None


def _scaled(limit: float, share: float) -> float:
    return limit if limit == math.inf else math.ceil(limit * share)
