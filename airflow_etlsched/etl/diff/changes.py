"""What a comparison found, and what a load did."""

from __future__ import annotations

import msgspec


class Changes(msgspec.Struct, frozen=True, kw_only=True):
    path: str = ""
    inserted: int
    updated: int
    deleted: int
    old_rows: int
    new_rows: int
    """The rows that were read: after a watermark, only the recent ones."""
    added_columns: list[str] = []
    dropped_columns: list[str] = []
    retyped_columns: dict[str, list[str]] = {}
    """Each column's old and new type."""
    sequence: int | None = None
    """The operator numbers its results with no gaps: from 1, or on from the state that it had before."""

    @property
    def total(self) -> int:
        return self.inserted + self.updated + self.deleted

    @property
    def is_empty(self) -> bool:
        return not (self.total or self.column_notes())

    def summary(self) -> str:
        return f"{self.inserted:,} inserted, {self.updated:,} updated and {self.deleted:,} deleted"

    def column_notes(self) -> list[str]:
        return [
            *(f"column {name!r} was added" for name in self.added_columns),
            *(f"column {name!r} was dropped" for name in self.dropped_columns),
            *(f"column {name!r} changed from {old} to {new}" for name, (old, new) in self.retyped_columns.items()),
        ]


class Applied(msgspec.Struct, frozen=True, kw_only=True):
    sequence: int
    """Of the result that the table now equals."""
    rows: int
    """The changes that were applied; after a reload, the rows in the table."""
    reloaded: bool

    def summary(self) -> str:
        return f"{self.rows:,} {'rows loaded' if self.reloaded else 'changes applied'}, up to result {self.sequence}"
