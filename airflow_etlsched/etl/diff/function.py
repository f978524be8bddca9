"""The functions that users call: one comparison of two sources, and one load."""

from __future__ import annotations

import os
from uuid import uuid4

import msgspec

from ...core.errors import InputError
from ..extra import needing_extra
from ..io.sources import Source, path_of
from ..io.sql.connections import Connection, read_connection
from ..options import read_names
from ..task import report_counts
from .changes import Applied, Changes
from .comparison import Comparison
from .options import MEMORY_LIMIT, EngineChoice, Names, OnStep, Options, read_share
from .output import write_as_csv
from .sources import extract, readers_of
from .state import CHANGES, StateStore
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

    A source is a path, a `CsvFile`, a `Database`, a table or rows. `out` ends in .parquet or .csv, and is written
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
        for path in filter(None, map(path_of, (old, new))):
            if f"{target}/".startswith(f"{locate(path, engine)}/"):
                raise InputError(f"cannot write {out}: it would change the input {path}")
        readers = readers_of(old, target.parent, engine) & readers_of(new, target.parent, engine)
        with working_in(target.parent / f".etlsched-{uuid4().hex}", options, readers) as work:
            before, after = extract(work, old), extract(work, new)
            comparison = Comparison(work, before.table, after.table, before.untyped or after.untyped)
            changes = comparison.write_changes(result := work.folder / CHANGES)
            if options.format == "csv":
                write_as_csv(work, result, result := work.folder / "changes.csv")
            result.restrict(readers)
            result.replace(target)
    return msgspec.structs.replace(changes, path=str(target))


def apply_changes(
    state: str | os.PathLike[str],
    connection: Connection,
    table: str,
    *,
    replace: bool = False,
    engine: EngineChoice = "duckdb",
) -> Applied:
    """Make `table` equal to the latest snapshot in `state`, in one transaction, on PostgreSQL, SQLite or DuckDB.

    The table is created if need be. One that was filled in another way may have rows that the source lacks: those are
    deleted only with `replace`. `engine` is needed only to reach a state on a Hadoop file system.
    """
    with needing_extra("apply_changes"):
        from ..io.sql.transaction import transaction_on
        from .load import Load
        from .target import target_table

    with (
        plain_file_errors(),
        transaction_on(read_connection(connection), f"cannot load table {table!r}") as transaction,
    ):
        applied = Load(StateStore(state, engine), target_table(transaction, table), replace).run()
        transaction.commit()
    report_counts(applied.rows, applied.rows)
    return applied
