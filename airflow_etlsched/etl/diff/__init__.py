"""Change data capture by snapshot difference.

Start reading at `comparison.py`, and at `load.py` for the load step.
Airflow, Spark and DuckDB are imported only when they are used.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from ..io.sql.database import Database
from .changes import Applied, Changes
from .function import apply_changes, diff
from .state import changes_since

if TYPE_CHECKING:
    from .operator import ApplyChangesOperator, SnapshotDiffOperator

__all__ = [
    "Applied",
    "ApplyChangesOperator",
    "Changes",
    "Database",
    "SnapshotDiffOperator",
    "apply_changes",
    "changes_since",
    "diff",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".operator", __name__), name)
