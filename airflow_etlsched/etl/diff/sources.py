"""Any source, as Parquet that the engine can read."""

from __future__ import annotations

import os
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias
from uuid import uuid4

from ...core.errors import InputError
from ..io.sql.database import Database
from ..io.storage import LocalPlace, Place
from .engine import Relation
from .workspace import Workspace, locate

Source: TypeAlias = str | os.PathLike[str] | Database


@dataclass(frozen=True)
class Extract:
    table: Relation
    untyped: bool
    """Its timestamps may be text."""


def extract(
    work: Workspace, source: Source, keep_at: Place | None = None, since: tuple[str, datetime] | None = None
) -> Extract:
    """With `keep_at`, the rows are copied there first and read from there, in case the source moves on."""
    label = source.label if isinstance(source, Database) else os.fspath(source)
    file = work.spare_file()
    if isinstance(source, Database):
        from .query import query_to_parquet

        work.options.announce(f"Reading {label}")
        untyped = not query_to_parquet(work, source, since, file)
    else:
        place = locate(source, work.options.engine)
        work.options.announce(f"Reading {label}")
        if not place.exists():
            raise InputError(f"{label} does not exist")
        if isinstance(place, LocalPlace) and not (place.path.is_file() or place.path.is_dir()):
            raise InputError(f"{label} is a pipe or a device: save it as a file first")
        if place.is_folder() or label.lower().endswith(".parquet") or place.read(4) == b"PAR1":
            table = work.engine.read(place, label)
            if keep_at is None:
                return Extract(table, untyped=False)
            work.engine.copy(table, place, keep_at)
            return Extract(work.engine.read(keep_at, label), untyped=False)
        from .csv_source import csv_to_parquet

        csv_to_parquet(place.local_file(work.spare_file()), label, work.options, file, compressed=keep_at is not None)
        untyped = True
    place = keep_at or work.folder / f"{uuid4().hex}.parquet"
    place.take(file)
    return Extract(work.engine.read(place, label), untyped)
