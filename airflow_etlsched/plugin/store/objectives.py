"""The adaptive policy's objectives, when a user has set them in place of the configured ones."""

from __future__ import annotations

import msgspec
from airflow.models.log import Log
from sqlalchemy.orm import Session

from ...core.objectives import DIRECTIONS, Weights, shares
from . import table

KIND = "objectives"


class Objectives(msgspec.Struct):
    weights: Weights
    format: int = 1

    def __post_init__(self) -> None:
        if unknown := shares(self.weights).keys() - DIRECTIONS.keys():
            raise ValueError(f"unknown objective {min(unknown)!r}")


def read_objectives(session: Session) -> Weights | None:
    found = table.read_only_row(session, KIND, Objectives)
    return found.weights if found else None


def set_objectives(session: Session, weights: Weights | None, user: str) -> None:
    """No `weights` goes back to the configured ones. The caller commits."""
    if weights:
        table.write(session, KIND, table.only_row(session, KIND), msgspec.json.encode(Objectives(weights)))
    else:
        table.delete(session, KIND, [table.only_row(session, KIND)])
    session.add(Log(event="etlsched.objectives", owner=user, extra=msgspec.json.encode(weights or {}).decode()))
