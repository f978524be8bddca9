"""The `[etlsched]` section of Airflow's configuration."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from airflow.configuration import AIRFLOW_HOME, conf

from ..core.errors import InputError
from ..core.objectives import Adaptation, read_selector, read_weights
from ..core.options import MaxDelay, read_max_delay
from ..core.parsing import read_duration, read_number
from ..core.policies import Policy, policy_named
from ..estimates.estimator import Estimator
from .provider import OPTIONS

MODES = ("on", "shadow", "off")

Value = TypeVar("Value")


class PoolOptions(msgspec.Struct, forbid_unknown_fields=True):
    speed: Annotated[float, msgspec.Meta(ge=1e-6, le=1e6)] = 1.0
    queue: Annotated[str, msgspec.Meta(min_length=1, max_length=256)] | None = None


@dataclass(frozen=True)
class Settings:
    mode: str
    policy: Policy
    pools: frozenset[str]  # empty means all
    speeds: list[dict[str, float]]
    queues: dict[str, str]
    time_budget: float
    stalled_after: float

    def manages(self, pool: str) -> bool:
        return not self.pools or pool in self.pools

    def estimator(self) -> Estimator:
        return Estimator(interchangeable=self.speeds, queues=self.queues)


def read_settings() -> Settings:
    groups = _option("interchangeable_pools", _read_groups)
    max_wait, max_delay = _option("max_wait", read_duration), _option("max_delay", read_max_delay)
    policy = with_limits(_option("policy", policy_named), max_wait, max_delay)
    if policy.adaptation:
        weights, selector = _option("objectives", read_weights), _option("selector", read_selector)
        policy = replace(policy, adaptation=Adaptation(weights, selector, int(_option("seed", read_number))))
    return Settings(
        mode=_option("mode", _read_mode),
        policy=policy,
        pools=frozenset(name.strip() for name in _option("pools", str).split(",") if name.strip()),
        speeds=[{name: pool.speed for name, pool in group.items()} for group in groups],
        queues={name: pool.queue for group in groups for name, pool in group.items() if pool.queue},
        time_budget=_option("time_budget", read_duration),
        stalled_after=_option("stalled_after", read_duration),
    )


def hints_path() -> Path | None:
    name = _option("hints_file", os.path.expanduser)
    return Path(AIRFLOW_HOME, name) if name else None


def with_limits(policy: Policy, max_wait: float, max_delay: MaxDelay) -> Policy:
    """A published method makes no promise, whatever `max_delay` is."""
    return replace(policy, max_wait=max_wait, max_delay=policy.max_delay and max_delay)


def _option(name: str, read: Callable[[str], Value]) -> Value:
    default = OPTIONS[name][1]
    try:
        # Raw, because airflow.cfg would otherwise refuse a lone % in max_delay.
        text = conf.get("etlsched", name, fallback=default, raw=True) or default
        return read(text.replace("%%", "%").strip())
    except (InputError, msgspec.DecodeError) as problem:
        raise InputError(f"[etlsched] {name}: {problem}") from None


def _read_mode(text: str) -> str:
    mode = {"true": "on", "false": "off"}.get(text.lower(), text.lower())
    if mode not in MODES:
        raise InputError(f"{text!r} is not one of {', '.join(MODES)}")
    return mode


def _read_groups(text: str) -> list[dict[str, PoolOptions]]:
    found = msgspec.json.decode(text or "[]", type=dict[str, PoolOptions] | list[dict[str, PoolOptions]])
    groups = found if isinstance(found, list) else [found]
    names = [name for group in groups for name in group]
    if len(names) != len(set(names)):
        raise InputError("a pool is in two groups")
    return groups
