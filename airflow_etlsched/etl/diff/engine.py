"""What the comparison needs from DuckDB or Spark."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ...core.errors import InputError
from ..io.storage import Place
from .types import Type


@dataclass(frozen=True)
class RelationColumn:
    name: str
    type: Type
    sql: str
    """c0, c1 and so on: users' names stay out of the comparison's SQL."""


@dataclass(frozen=True)
class Relation:
    sql: str
    columns: list[RelationColumn]
    rows: int
    label: str
    """What messages call it."""

    @property
    def by_name(self) -> dict[str, RelationColumn]:
        return {column.name: column for column in self.columns}


def unreadable(label: str, cause: str) -> InputError:
    return InputError(f"{label} is cut short, or is not Parquet that this engine can read: {cause}")


class Engine(ABC):
    """Reads and writes only Parquet. Its time zone is UTC."""

    # Where the two dialects differ.
    instant: ClassVar[str]
    record: ClassVar[str]
    numbered: ClassVar[str]
    matches: ClassVar[str]
    each: ClassVar[str]

    @staticmethod
    @abstractmethod
    def quote(name: str) -> str: ...

    @abstractmethod
    def read(self, place: Place, label: str) -> Relation: ...

    @abstractmethod
    def fetch(self, query: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def store(self, queries: Iterable[str]) -> str:
        """Work out the rows of all the queries once, and name them."""

    @abstractmethod
    def write_file(self, query: str, names: Sequence[str], order: Sequence[str], target: Place) -> None:
        """One sorted file. `order` names columns of the query, and `names` replace them in the file."""

    @abstractmethod
    def write_table(self, query: str, names: Sequence[str], target: Place) -> None:
        """A file or a folder of them, in any order."""

    def copy(self, table: Relation, source: Place, target: Place) -> None:
        self.write_table(f"SELECT * FROM {table.sql}", [column.name for column in table.columns], target)

    def surely_unique(self, rows: str, key: Sequence[RelationColumn]) -> bool:
        """True if the engine can quickly prove the key unique. False means that it is not known."""
        return False

    def slices(self, old: Relation, old_rows: str, new_rows: str, key: RelationColumn) -> list[str]:
        """Conditions that divide the keys into parts, to be joined one at a time."""
        return ["TRUE"]
