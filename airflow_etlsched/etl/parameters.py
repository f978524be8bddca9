"""Passing a row's fields to a function as its parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

from ..core.errors import InputError
from .io.columns import find_column, listed

WHOLE_ROW = "row"  # a parameter of this name receives all of it


def described(row: object) -> str:
    """A row for an error message. It names no value, because errors end up in logs and a row may hold secrets."""
    names = row if isinstance(row, Mapping) else getattr(row, "_fields", None)
    return f"(columns {listed(names)})" if names else f"(of type {type(row).__name__})"


def name_of(function: object) -> str:
    while isinstance(function, partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


class Binding(NamedTuple):
    call: Callable[..., Any]  # takes the leading arguments, then one value for each of `fields`
    fields: list[str | None]  # None stands for the whole row


class Parameters:
    """What a function asks for, besides its `leading` arguments and the keywords that are `reserved`."""

    def __init__(self, function: Callable[..., Any], leading: int = 0, reserved: Collection[str] = ()) -> None:
        self.function = function
        self._leading = leading
        try:
            declared = list(inspect.signature(function).parameters.values())
        except ValueError:  # some built-in functions do not say
            declared = [inspect.Parameter("values", inspect.Parameter.VAR_POSITIONAL)]
        self._taken = {*reserved, *(function.keywords if isinstance(function, partial) else ())}
        self._taken |= {each.name for each in declared[:leading]}
        self._takes_any = any(each.kind is each.VAR_KEYWORD for each in declared)
        self._takes_values = any(each.kind is each.VAR_POSITIONAL for each in declared)
        self._named = [each for each in declared if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)][leading:]
        self.wants_whole_row = any(each.name == WHOLE_ROW for each in self._named)

    def accepts(self, keyword: str) -> bool:
        return self._takes_any or any(each.name == keyword for each in self._named)

    def bind(self, fields: Collection[str]) -> Binding:
        found: dict[str, str | None] = {}
        for parameter in self._named:
            if parameter.name in self._taken:
                continue
            if parameter.name == WHOLE_ROW and WHOLE_ROW not in fields:
                found[WHOLE_ROW] = None
            elif (field := find_column(parameter.name, fields)) is not None:
                found[parameter.name] = field
            elif parameter.default is parameter.empty:
                if parameter.kind is not parameter.POSITIONAL_ONLY:
                    raise InputError(
                        f"{name_of(self.function)} has a parameter {parameter.name!r}, but the row's fields are "
                        f"{listed(fields)}. Name it after one of those, or `{WHOLE_ROW}` for the whole row"
                    )
                found[parameter.name] = None
        if not found and self._takes_values and not self._takes_any:
            return Binding(self.function, [None])
        if self._takes_any:
            used = {*found, *found.values(), *self._taken}
            found |= {field: field for field in fields if field not in used}
        in_order = [each.name for each in self._named if each.kind is not each.KEYWORD_ONLY]
        if list(found) == in_order[: len(found)]:
            return Binding(self.function, list(found.values()))
        return Binding(partial(self._call_by_name, list(found)), list(found.values()))

    def _call_by_name(self, names: list[str], /, *values: object, **reserved: object) -> Any:
        leading = self._leading
        return self.function(*values[:leading], **dict(zip(names, values[leading:], strict=True)), **reserved)
