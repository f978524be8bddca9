"""Extracting only the rows with a recent timestamp."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from ...core.errors import InputError
from ..io.columns import find_column, pair_columns
from .columns import find
from .engine import Engine, Relation
from .sources import Extract
from .values import converted, same

_EARLIEST = datetime(1900, 1, 1, tzinfo=UTC)  # anything older is a placeholder, such as -infinity


@dataclass(frozen=True)
class Watermark:
    column: str
    lookback: timedelta

    def check(self, engine: Engine, extract: Extract) -> None:
        column = find(table := extract.table, self.column)
        if column.type.kind == "time" or extract.postgres_types.get(column.name, "").startswith(("date", "timestamp")):
            return
        if column.type.kind == "text" and extract.untyped:
            counts = f"count({column.sql}), count(try_cast({column.sql} AS {engine.instant}))"
            ((values, times),) = engine.fetch(f"SELECT {counts} FROM {table.sql}")
            if times or not values:
                return
        raise InputError(f"watermark column {column.name!r} of {table.label} does not hold dates or timestamps")

    def since(self, engine: Engine, snapshot: Relation, extracted_at: datetime) -> tuple[str, datetime] | None:
        """Where to go on from. A row dated after the extraction is passed over, or it would hide all later changes."""
        if not find_column(self.column, snapshot.by_name) or (column := find(snapshot, self.column)).type.kind not in (
            "time",
            "text",
        ):
            return None
        moment = f"try_cast({column.sql} AS {engine.instant})"
        past = f"{moment} BETWEEN {_literal(engine, _EARLIEST)} AND {_literal(engine, extracted_at)}"
        ((latest,),) = engine.fetch(f"SELECT CAST(max({moment}) AS STRING) FROM {snapshot.sql} WHERE {past}")
        if latest:
            return column.name, datetime.fromisoformat(latest[:19]).replace(tzinfo=UTC) - self.lookback
        return None


def _literal(engine: Engine, moment: datetime) -> str:
    return f"CAST('{moment.isoformat()}' AS {engine.instant})"


def fitted(engine: Engine, recent: Relation, snapshot: Relation) -> Relation | None:
    """The recent rows in the snapshot's types, or None if the columns really changed.

    SQLite's types come from the values, so a few rows can seem to have other types than all of them.
    """
    olds = snapshot.by_name
    earlier = pair_columns(recent.by_name, olds)
    if not len(earlier) == len(olds) == len(recent.columns):
        return None
    columns, values = [], []
    for column in recent.columns:
        wanted = olds[earlier[column.name]].type
        value = converted(engine, column.sql, column.type, wanted)
        if wanted != column.type:
            numbers = column.type.kind == "exact" and wanted.kind in ("exact", "float")
            fits = same(engine, column.sql, column.type, value, wanted) if numbers else f"{column.sql} IS NULL"
            if engine.fetch(f"SELECT 1 FROM {recent.sql} WHERE NOT ({fits}) LIMIT 1"):
                return None
        columns.append(replace(column, type=wanted))
        values.append(f"{value} AS {column.sql}")
    return replace(recent, sql=f"(SELECT {', '.join(values)} FROM {recent.sql})", columns=columns)
