"""The policy that a command's options ask for."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace

from ..core.objectives import Adaptation, read_selector, read_weights
from ..core.policies import Policy, policy_named


def chosen_policy(name: str, args: Namespace) -> Policy:
    weights = None if args.objectives is None else read_weights(args.objectives)
    policy, adaptation = policy_named(name), Adaptation(weights, read_selector(args.selector), args.seed)
    return replace(policy, adaptation=adaptation) if policy.adaptation else policy
