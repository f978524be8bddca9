"""The row by which a scheduler says that it is planning, and with which settings."""

from __future__ import annotations

import math
import time
from contextlib import suppress

import msgspec
from airflow.utils.session import create_session
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from ...core.objectives import Weights
from ..settings import Settings
from . import table

KIND = "presence"
INTERVAL = 15.0  # seconds


class Presence(msgspec.Struct):
    mode: str
    policy: str
    time: float
    format: int = 1
    objectives: Weights | None = None  # as configured, if `policy` is the choice of the adaptive one
    max_delay: str | None = None
    max_wait: float | None = None


class Heartbeat:
    def __init__(self, settings: Settings, objectives: Weights | None) -> None:
        self._last = Presence(settings.mode, "", -math.inf, objectives=objectives, max_wait=settings.policy.max_wait)
        self._last.max_delay = str(settings.policy.max_delay) if settings.policy.max_delay else None

    def beat(self, policy: str) -> None:
        """Writes the row if it is getting old, or if the policy has changed."""
        if policy != self._last.policy or time.time() > self._last.time + INTERVAL:
            self._last = msgspec.structs.replace(self._last, policy=policy, time=time.time())
            with suppress(IntegrityError), create_session(scoped=False) as session:
                table.write(session, KIND, table.only_row(session, KIND), msgspec.json.encode(self._last))


def presence(session: Session) -> Presence | None:
    """Of a scheduler that is alive. A command's own configuration may not be the scheduler's."""
    found = table.read_only_row(session, KIND, Presence)
    return found if found and time.time() - found.time < 4 * INTERVAL else None


def policy_in_force(session: Session) -> str | None:
    """None if no scheduler is ordering tasks for us."""
    found = presence(session)
    return found.policy if found and found.mode == "on" else None
