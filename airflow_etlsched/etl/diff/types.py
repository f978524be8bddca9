"""RelationColumn types, named alike on every engine."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["text", "exact", "float", "boolean", "time", "list", "struct", "map", "other"]

# From the coarsest to the finest.
TIMES = ("DATE", "TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_NS", "TIMESTAMPTZ_NS")

_KINDS: tuple[tuple[str, Kind], ...] = (
    ("VARCHAR", "text"),
    ("U?(TINYINT|SMALLINT|INTEGER|BIGINT)|DECIMAL.*", "exact"),
    ("FLOAT|DOUBLE", "float"),
    ("BOOLEAN", "boolean"),
    ("|".join(TIMES), "time"),
)


@dataclass(frozen=True)
class Type:
    name: str
    kind: Kind
    sql: str = field(compare=False)
    """How the engine that read the column spells it."""
    parts: tuple[tuple[str, Type], ...] = ()

    @property
    def scale(self) -> int:
        return int(self.name[:-1].rpartition(",")[2]) if self.name.startswith("DECIMAL") else 0


def scalar(name: str, sql: str | None = None) -> Type:
    kind: Kind = next((kind for pattern, kind in _KINDS if re.fullmatch(pattern, name)), "other")
    return Type(name, kind, sql or name)


def nested(kind: Kind, parts: Sequence[tuple[str, Type]], sql: str) -> Type:
    inside = ", ".join(f"{name} {part.name}" if kind == "struct" else part.name for name, part in parts)
    return Type(f"{kind.upper()}({inside})", kind, sql, tuple(parts))


TEXT = scalar("VARCHAR", "STRING")
