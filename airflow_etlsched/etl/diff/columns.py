"""Which column of the old side is which of the new."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ...core.errors import InputError
from ..io.columns import find_column, listed, pair_columns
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


def check_names(names: Iterable[str], label: str) -> None:
    """The engines cannot tell apart names that differ only in case."""
    seen: dict[str, str] = {}
    for name in names:
        if (folded := name.strip().casefold()) in seen:
            raise InputError(f"{label} has two columns of one name, {seen[folded]!r} and {name!r}: rename one")
        seen[folded] = name


def find(table: Relation, name: str) -> RelationColumn:
    if (found := find_column(name, columns := table.by_name)) is None:
        raise InputError(f"{table.label} has no column {name!r}; it has {listed(columns)}")
    return columns[found]


def match_columns(old: Relation, new: Relation, options: Options) -> ColumnMatch:
    olds, news = old.by_name, new.by_name
    keys = dict.fromkeys(find(new, name).name for name in options.key)
    ignored = {
        find(new, name).name for name in options.ignore if find_column(name, news) or not find_column(name, olds)
    }
    for name in keys:
        find(old, name)
        if name in ignored:
            raise InputError(f"column {name!r} is part of the key, so it cannot be ignored")
    for columns in (olds, news):
        for name in [name for name in columns if name.strip().casefold() == CHANGE]:
            if columns is news and name not in ignored:
                raise InputError(
                    f"{new.label} already has a column {CHANGE!r}: rename it, or ignore it to leave it out"
                )
            del columns[name]

    pairs, earlier = {}, pair_columns(news, olds)
    for name, column in news.items():
        before = olds.pop(earlier[name]) if name in earlier else None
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
        dropped=list(olds),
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
