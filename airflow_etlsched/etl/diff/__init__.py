"""Change data capture by snapshot difference.

Start reading at `comparison.py`. Airflow, Spark and DuckDB are imported only when they are used.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..io.sql.database import Database
from .changes import Changes
from .function import diff
from .state import changes_since

if TYPE_CHECKING:
    from .operator import SnapshotDiffOperator

__all__ = ["Changes", "Database", "SnapshotDiffOperator", "changes_since", "diff"]


def __getattr__(name: str) -> object:
    if name != "SnapshotDiffOperator":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .operator import SnapshotDiffOperator

    return SnapshotDiffOperator
