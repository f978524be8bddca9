"""One comparison of two sources."""

from __future__ import annotations

import os
from uuid import uuid4

from msgspec.structs import replace

from ...core.errors import InputError
from ..io.sql.database import Database
from ..options import read_names
from .changes import Changes
from .comparison import Comparison
from .options import MEMORY_LIMIT, EngineChoice, Names, OnStep, Options, read_share
from .output import write_result
from .sources import Source, extract
from .workspace import locate, plain_file_errors, working_in


def diff(
    old: Source,
    new: Source,
    *,
    key: Names,
    out: str | os.PathLike[str],
    ignore: Names = (),
    max_shrink: float | str | None = None,
    engine: EngineChoice = "duckdb",
    memory_limit: str = MEMORY_LIMIT,
    encoding: str | None = None,
    for_spreadsheet: bool = False,
    progress: OnStep | None = None,
) -> Changes:
    """Write to `out` the rows that differ, with `_change` set to insert, update or delete.

    A source is a Parquet file or folder, a CSV file, or a `Database`. `out` ends in .parquet or .csv, and is written
    whole or not at all. `progress` is called with the name of each step. Bad input raises `InputError`.
    """
    options = Options(
        key=read_names("key", key),
        ignore=read_names("ignore", ignore),
        max_shrink=read_share(max_shrink),
        format=os.path.splitext(out)[1][1:].lower(),
        encoding=encoding,
        for_spreadsheet=for_spreadsheet,
        engine=engine,
        memory_limit=memory_limit,
        progress=progress,
    )
    with plain_file_errors():
        target = locate(out, engine)
        if target.is_folder() or not target.parent.is_folder():
            raise InputError(f"cannot write {out}: {'it is a folder' if target.exists() else 'its folder is missing'}")
        for source in (old, new):
            if not isinstance(source, Database) and f"{target}/".startswith(f"{locate(source, engine)}/"):
                raise InputError(f"cannot write {out}: it would change the input {source}")
        with working_in(target.parent / f".etlsched-{uuid4().hex}", options) as work:
            before, after = extract(work, old), extract(work, new)
            comparison = Comparison(work, before.table, after.table, before.untyped or after.untyped)
            changes = write_result(work, comparison, result := work.folder / "result")
            result.replace(target)
    return replace(changes, path=str(target))
