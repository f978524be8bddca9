"""The study of the adaptive policy, under one, two and three objectives, and under one that changes halfway."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache
from statistics import fmean

from ...core.objectives import DIRECTIONS, SELECTORS, Adaptation, read_weights
from ...core.policies import POLICIES
from ..files import spec_from
from ..generate import Workload, generate
from ..outcome import Outcome
from ..scenario import Scenario, build_scenario
from ..simulate import simulate
from ..spans import objectives
from .study import Figures, Study

BURSTS, APART = 4, 8000.0
GRACE = 3600.0  # added to every total lateness, so that a ratio exists when the best is 0
AIMS = (
    *DIRECTIONS,
    "turnaround, throughput",
    "turnaround, memory",
    "turnaround, throughput, memory",
    "turnaround then memory",
)


@lru_cache(maxsize=32)
def _under_fixed_policies(seed: int) -> tuple[Scenario, list[Outcome]]:
    """Bursts that each have time to drain, so that a change of objective falls between two of them."""
    workload = Workload(runs=10 * BURSTS, largest_dag=16, slots=4, load=math.inf, volumes=True, deadlines=0.5)
    document = generate(workload, seed)
    for number, run in enumerate(document["runs"]):
        run["arrival"] = number % BURSTS * APART
    scenario = build_scenario(spec_from(document | {"max_delay": "off"}))  # the published policies promise nothing
    return scenario, [simulate(scenario, policy) for policy in POLICIES.values() if not policy.adaptation]


def _costs(scenario: Scenario, outcome: Outcome, start: float, end: float) -> dict[str, float]:
    found = objectives(scenario, outcome, start, end)
    found["lateness"] += GRACE
    return {name: 1 / value if DIRECTIONS[name] > 0 else value for name, value in found.items()}


def _aiming_at(aim: str, seed: int) -> Figures:
    scenario, fixed = _under_fixed_policies(seed)
    phases = [read_weights(text) for text in aim.split(" then ")]
    starts = [number * BURSTS * APART / len(phases) for number in range(len(phases))]
    outcomes = {outcome.policy: outcome for outcome in fixed}
    for selector in SELECTORS:
        policy = replace(POLICIES["adaptive"], adaptation=Adaptation(None, selector, seed))
        aiming = replace(scenario, objectives=list(zip(starts, phases, strict=True)))
        outcomes[f"adaptive ({selector})"] = simulate(aiming, policy)

    ratios: dict[str, list[float]] = {name: [] for name in outcomes}
    for weights, start, end in zip(phases, starts, [*starts[1:], math.inf], strict=True):
        costs = {name: _costs(scenario, outcome, start, end) for name, outcome in outcomes.items()}
        best = {name: min(costs[outcome.policy][name] for outcome in fixed) for name in weights}
        for policy_name, own in costs.items():
            ratios[policy_name].append(sum(w * own[n] / best[n] for n, w in weights.items()))
    return {name: {"cost over the best": fmean(own)} for name, own in ratios.items()}


STUDIES = {
    "objectives": Study(
        "How close does the adaptive policy come to the best fixed policy for each objective?",
        "objectives",
        AIMS,
        5,
        _aiming_at,
    )
}
