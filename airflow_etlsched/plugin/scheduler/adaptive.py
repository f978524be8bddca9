"""The adaptive policy in a scheduler: one step toward its next choice in each loop, outside any transaction."""

from __future__ import annotations

import logging

from airflow.utils.session import create_session

from ...core.policies import Policy
from ...core.state import State
from ...simulation.adaptive import Steering
from ..store.objectives import read_objectives

log = logging.getLogger(__name__)


class PolicyChooser:
    def __init__(self, policy: Policy) -> None:
        self._steering = Steering(policy)
        self.configured = self._steering.weights

    def step(self, state: State) -> Policy:
        steering, before = self._steering, self._steering.policy
        with create_session(scoped=False) as session:
            steering.aim(read_objectives(session) or self.configured)
        steering.review(state)
        if steering.policy is not before:
            log.info("etlsched: the adaptive policy changes to %s, for %s", steering.policy.name, steering.weights)
        return steering.policy
