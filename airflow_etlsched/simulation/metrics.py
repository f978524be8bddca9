"""The figures by which a schedule is judged."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from statistics import fmean

from ..core.model.run import RunKey
from .outcome import Outcome
from .scenario import Arrival, Scenario
from .spans import integral, peak

SLOWDOWN_FLOOR = 10.0  # seconds
TIE = 1e-6


@dataclass(frozen=True, slots=True)
class Metrics:
    policy: str
    runs: int
    tasks: int
    mean_turnaround: float
    p95_turnaround: float
    worst_turnaround: float
    slr: float  # mean of turnaround over the run's own critical path
    makespan: float
    utilisation: float | None  # None if nothing limits the slots
    deadlines: int
    deadlines_met: int
    gap_fills: int
    moves: int
    bounded_slowdown: float  # SLR, with a path of at least SLOWDOWN_FLOOR and a ratio of at least 1
    mean_memory: float  # rows produced and not yet consumed
    peak_memory: float
    lateness: float  # seconds past their deadlines, over all tasks


def turnarounds(scenario: Scenario, outcome: Outcome) -> dict[RunKey, float]:
    return {key: outcome.ends[key] - arrival.time for key, arrival in scenario.arrivals.items()}


def measure(scenario: Scenario, outcome: Outcome) -> Metrics:
    by_run = turnarounds(scenario, outcome)
    times = sorted(by_run.values())
    paths = [max(_unhindered_ends(arrival, {})) - arrival.time for arrival in scenario.arrivals.values()]
    ratios = [time / path for time, path in zip(by_run.values(), paths, strict=True) if path > 0]
    makespan = max(outcome.ends.values()) - min(arrival.time for arrival in scenario.arrivals.values())
    return Metrics(
        policy=outcome.policy,
        runs=len(times),
        tasks=len(outcome.rows),
        mean_turnaround=fmean(times),
        p95_turnaround=times[math.ceil(0.95 * len(times)) - 1],
        worst_turnaround=times[-1],
        slr=fmean(ratios) if ratios else 1.0,
        makespan=makespan,
        utilisation=_utilisation(scenario, outcome, makespan),
        deadlines=outcome.deadlines,
        deadlines_met=outcome.deadlines_met,
        gap_fills=outcome.gap_fills,
        moves=outcome.moves,
        bounded_slowdown=fmean(
            [max(time / max(path, SLOWDOWN_FLOOR), 1.0) for time, path in zip(by_run.values(), paths, strict=True)]
        ),
        mean_memory=integral(outcome.held) / makespan if makespan else 0.0,
        peak_memory=peak(outcome.held),
        lateness=integral(outcome.late),
    )


def win_shares(outcomes: Sequence[Outcome]) -> list[float]:
    """For each outcome of one scenario, the share of runs that no other ends sooner. A tie counts for all."""
    soonest = {key: min(outcome.ends[key] for outcome in outcomes) for key in outcomes[0].ends}
    return [fmean(outcome.ends[key] <= end + TIE for key, end in soonest.items()) for outcome in outcomes]


def _utilisation(scenario: Scenario, outcome: Outcome, makespan: float) -> float | None:
    """Of the limited pools' slots, or of the workers if those are scarcer."""
    limited = {name: slots for name, slots in scenario.pools.items() if slots < math.inf}
    shares = []
    if makespan and (slots := sum(limited.values())):
        shares.append(sum([(r.end - r.start) * r.slots for r in outcome.rows if r.pool in limited]) / slots / makespan)
    if makespan and scenario.parallelism < math.inf:
        shares.append(sum(row.end - row.start for row in outcome.rows) / scenario.parallelism / makespan)
    return max(shares, default=None)


def _unhindered_ends(arrival: Arrival, not_before: dict[str, float]) -> list[float]:
    """When each task would end with unlimited slots in its fastest pool."""
    ends = [0.0] * len(arrival.dag.tasks)
    pauses = arrival.spec.pauses or {}
    for task in arrival.dag.ordered:
        name = task.task_id
        start = not_before.get(name, arrival.time)
        for parent in task.parents:
            if ends[parent.index] > start:
                start = ends[parent.index]
        ends[task.index] = start + task.shortest * max(arrival.factors(name) or (0.0,)) + pauses.get(name, 0.0)
    return ends


def lower_bound(scenario: Scenario) -> float:
    """A mean turnaround that no schedule beats, even knowing the future. It is not always reachable.

    The larger of: each run with the cluster to itself; and shortest remaining work first, with preemption, on one
    machine as fast as all slots together.
    """
    arrivals, capacity = scenario.arrivals, sum(scenario.pools.values())
    ends = {key: _unhindered_ends(arrival, {}) for key, arrival in arrivals.items()}
    waiting = [arrival for arrival in arrivals.values() if arrival.waits]
    for _ in range(sum(len(arrival.waits) for arrival in waiting)):  # no chain has more waits than exist
        before = [ends[arrival.key] for arrival in waiting]
        for arrival in waiting:
            starts: dict[str, float] = {name: arrival.time for name, _, _ in arrival.waits}
            for name, key, targets in arrival.waits:
                starts[name] = max(starts[name], *(ends[key][arrivals[key].dag.by_id[t].index] for t in targets))
            ends[arrival.key] = _unhindered_ends(arrival, starts)
        if before == [ends[arrival.key] for arrival in waiting]:
            break

    alone, jobs = [], []
    for key, arrival in arrivals.items():
        seconds = [(task.shortest * sum(arrival.factors(task.task_id)), task.slots) for task in arrival.dag.tasks]
        serial = sum(each for each, _ in seconds)
        work = sum(each * slots for each, slots in seconds) / capacity
        at_once = min(arrival.dag.max_active_tasks, scenario.parallelism)
        alone.append(max(max(ends[key]) - arrival.time, work, serial / at_once))
        jobs.append((arrival.time, work))
    return max(fmean(alone), _shortest_remaining_first(sorted(jobs)))


def _shortest_remaining_first(jobs: list[tuple[float, float]]) -> float:
    waiting: list[float] = []
    now = in_system = 0.0
    for arrival, work in [*jobs, (math.inf, 0.0)]:
        while waiting and now < arrival:
            step = min(waiting[0], arrival - now)
            in_system += step * len(waiting)
            now = min(now + step, arrival)
            if step == waiting[0]:
                heappop(waiting)
            else:
                waiting[0] -= step
                break
        now = arrival
        heappush(waiting, work)
    return in_system / len(jobs)
