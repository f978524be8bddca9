"""Play a scenario under a policy."""

from __future__ import annotations

from collections.abc import Callable

from ..core.errors import InputError
from ..core.plan import Plan
from ..core.policies import Policy
from .adaptive import Steering
from .engine import Simulation
from .outcome import Outcome
from .scenario import Scenario


class _AdaptiveSimulation(Simulation):
    def __init__(self, scenario: Scenario, policy: Policy, observe: Callable[[Plan], None] | None) -> None:
        super().__init__(scenario, policy, observe)
        self._steering = Steering(self.policy, scenario.launch + scenario.handover)
        self._aims = [] if policy.adaptation and policy.adaptation.weights else list(scenario.objectives[::-1])

    def _current_policy(self) -> Policy:
        state, steering, choices = self.state, self._steering, self.outcome.choices
        while self._aims and self._aims[-1][0] <= state.now:
            steering.aim(self._aims.pop()[1])
        while steering.review(state):
            pass
        if not choices or choices[-1][1] != steering.policy.name:
            choices.append((state.now, steering.policy.name))
        return steering.policy


def simulate(scenario: Scenario, policy: Policy, observe: Callable[[Plan], None] | None = None) -> Outcome:
    if not scenario.arrivals:
        raise InputError("the scenario has no runs")
    simulation = (_AdaptiveSimulation if policy.adaptation else Simulation)(scenario, policy, observe)
    outcome = simulation.play()
    for dag_id, run_id in simulation.state.runs:
        raise InputError(f"run {run_id!r} of DAG {dag_id!r} can never finish: the runs wait for each other")
    return outcome
