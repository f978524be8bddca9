"""Tools for use inside a task. They need the `etl` extra, and the scheduler never imports them.

The names load on first use, so a DAG file that only mentions them stays quick to parse.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .extra import needing_extra

if TYPE_CHECKING:
    from ..core.errors import InputError as InputError
    from .chunks.errors import RowFailed as RowFailed
    from .chunks.group import for_every_group as for_every_group
    from .chunks.in_task import for_every as for_every
    from .io.csv.file import CsvFile as CsvFile
    from .io.sql.database import Database as Database
    from .io.sql.database import Query as Query
    from .pipeline.expressions import col as col
    from .pipeline.flow import Flow as Flow
    from .pipeline.flow import Pipeline as Pipeline
    from .pipeline.report import RunReport as RunReport
    from .pipeline.step import StepFailed as StepFailed
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with needing_extra(name):
            return getattr(import_module(_HOMES[name], __name__), name)


_HOMES = {
    "InputError": "..core.errors",
    "RowFailed": ".chunks.errors",
    "for_every_group": ".chunks.group",
    "for_every": ".chunks.in_task",
    "CsvFile": ".io.csv.file",
    "Database": ".io.sql.database",
    "Query": ".io.sql.database",
    "col": ".pipeline.expressions",
    "Flow": ".pipeline.flow",
    "Pipeline": ".pipeline.flow",
    "RunReport": ".pipeline.report",
    "StepFailed": ".pipeline.step",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return __all__
