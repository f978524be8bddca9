"""The policy that a command's options ask for."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace

from ..core.errors import InputError
from ..core.objectives import Adaptation, read_selector, read_weights
from ..core.options import read_max_delay
from ..core.policies import Policy, policy_named
from ..simulation.scenario import Scenario


def chosen_policy(name: str, args: Namespace) -> Policy:
    weights = None if args.objectives is None else read_weights(args.objectives)
    policy, adaptation = policy_named(name), Adaptation(weights, read_selector(args.selector), args.seed)
    return replace(policy, adaptation=adaptation) if policy.adaptation else policy


def with_max_delay(scenario: Scenario, args: Namespace) -> Scenario:
    """`--max-delay` outranks the scenario's own."""
    if args.max_delay is None:
        return scenario
    try:
        return replace(scenario, max_delay=read_max_delay(args.max_delay))
    except InputError as problem:
        raise InputError(f"--max-delay: {problem}") from None
