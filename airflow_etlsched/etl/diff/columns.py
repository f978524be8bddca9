"""Which column of the old side is which of the new."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ...core.errors import InputError
from ..io.columns import listed
from .engine import Relation, RelationColumn
from .options import Options
from .types import Type
from .values import common_key_type

CHANGE = "_change"


@dataclass(frozen=True)
class Pair:
    """A column of the result."""

    new: RelationColumn
    old: RelationColumn | None
    type: Type
    compared: bool


@dataclass(frozen=True)
class ColumnMatch:
    pairs: list[Pair]
    keys: list[Pair]
    added: list[str]
    dropped: list[str]
    retyped: dict[str, list[str]]


def folded(name: str) -> str:
    return name.strip().casefold()


def check_names(names: Iterable[str], label: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if folded(name) in seen:
            raise InputError(f"{label} has two columns of one name, {seen[folded(name)]!r} and {name!r}: rename one")
        seen[folded(name)] = name


def find(table: Relation, name: str) -> RelationColumn:
    for column in table.columns:
        if folded(column.name) == folded(name):
            return column
    raise InputError(f"{table.label} has no column {name!r}; it has {listed([each.name for each in table.columns])}")


def match_columns(old: Relation, new: Relation, options: Options) -> ColumnMatch:
    keys, ignored = dict.fromkeys(map(folded, options.key)), set(map(folded, options.ignore))
    olds, news = ({folded(column.name): column for column in table.columns} for table in (old, new))
    for name in options.key:
        find(new, name), find(old, name)
        if folded(name) in ignored:
            raise InputError(f"column {name!r} is part of the key, so it cannot be ignored")
    for name in options.ignore:
        if folded(name) not in olds:
            find(new, name)
    if CHANGE in news and CHANGE not in ignored:
        raise InputError(f"{new.label} already has a column {CHANGE!r}: rename it, or ignore it to leave it out")
    olds.pop(CHANGE, None)
    news.pop(CHANGE, None)

    pairs = {}
    for name, column in news.items():
        before = olds.get(name)
        # A side without rows often has no real types either.
        if before and not new.rows:
            column = _as_null(column, before.type)
        elif before and not old.rows:
            before = _as_null(before, column.type)
        type = _key_type(before, column) if before and name in keys else column.type
        pairs[name] = Pair(column, before, type, compared=name not in keys and name not in ignored)
    return ColumnMatch(
        pairs=list(pairs.values()),
        keys=[pairs[name] for name in keys],
        added=[pair.new.name for pair in pairs.values() if not pair.old],
        dropped=[column.name for name, column in olds.items() if name not in news],
        retyped={
            pair.new.name: [pair.old.type.name, pair.new.type.name]
            for pair in pairs.values()
            if pair.old and pair.old.type != pair.new.type
        },
    )


def _as_null(column: RelationColumn, type: Type) -> RelationColumn:
    return replace(column, type=type, sql=f"CAST(NULL AS {type.sql})")


def _key_type(old: RelationColumn, new: RelationColumn) -> Type:
    if new.type.parts:
        raise InputError(f"column {new.name!r} is a {new.type.kind}, which cannot be a key")
    if common := common_key_type(old.type, new.type):
        return common
    raise InputError(
        f"key column {new.name!r} changed from {old.type.name} to {new.type.name}, so rows cannot be matched: "
        "give both sides one type"
    )
