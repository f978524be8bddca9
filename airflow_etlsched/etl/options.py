"""Checks on the options that users pass. Each error names the option."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from inspect import isasyncgenfunction, iscoroutinefunction, isgeneratorfunction
from typing import TypeVar

from ..core.errors import InputError
from ..core.parsing import read_duration, shown

MAX_PARALLEL = 256

Duration = float | str | timedelta
Function = TypeVar("Function", bound=Callable[..., object])


def read_count(name: str, value: object, least: int = 1, most: int = 10**9) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {shown(value)}")
    return value


def read_seconds(name: str, value: Duration) -> float:
    try:
        return read_duration(value.total_seconds() if isinstance(value, timedelta) else value)
    except InputError as problem:
        raise InputError(f"{name}: {problem}") from None


def read_function(name: str, value: Function, may_generate: bool = False) -> Function:
    """Calling a coroutine or generator function does no work, so it would seem to succeed."""
    if not callable(value):
        raise InputError(f"{name} must be a function, not {shown(value)}")
    if iscoroutinefunction(value) or isasyncgenfunction(value):
        raise InputError(f"{name} is an async function: call it with asyncio.run() from a plain one")
    if isgeneratorfunction(value) and not may_generate:
        raise InputError(f"{name} is a generator function, so calling it does no work: return its result")
    return value


def read_encoding(name: str | None) -> str | None:
    try:
        return name and codecs.lookup(name).name
    except LookupError:
        raise InputError(f"unknown encoding {name!r}") from None


def read_names(option: str, names: str | Sequence[str], what: str = "column names") -> list[str]:
    listing = [names] if isinstance(names, str) else list(names) if isinstance(names, Iterable) else [names]
    if not all(isinstance(name, str) for name in listing):
        raise InputError(f"{option} must be {what}, not {shown(names)}")
    return listing
