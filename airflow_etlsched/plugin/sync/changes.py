"""Which runs have to be read again."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple

from ...core.model.run import RunKey

RECHECK_SECONDS = 30.0  # a fingerprint can miss a change, so every run is read again now and then
RECHECKS_PER_SYNC = 10  # runs

Fingerprint = tuple[Any, ...]


class _Reading(NamedTuple):
    fingerprint: Fingerprint
    time: float
    expires: float


class RunChanges:
    def __init__(self) -> None:
        self.read: dict[RunKey, _Reading] = {}  # oldest first

    def record(self, key: RunKey, fingerprint: Fingerprint, now: float, expires: float = math.inf) -> None:
        self.forget(key)
        self.read[key] = _Reading(fingerprint, now, expires)

    def forget(self, key: RunKey) -> None:
        self.read.pop(key, None)

    def expire(self, key: RunKey) -> None:
        if key in self.read:
            self.read[key] = self.read[key]._replace(expires=-math.inf)

    def stale(self, fingerprints: Mapping[RunKey, Fingerprint], now: float) -> list[RunKey]:
        changed = {
            key: None
            for key, fingerprint in fingerprints.items()
            if (last := self.read.get(key)) is None or last.fingerprint != fingerprint or last.expires <= now
        }
        oldest = islice(self.read.items(), RECHECKS_PER_SYNC)
        return list(changed | {key: None for key, last in oldest if now - last.time > RECHECK_SECONDS})
