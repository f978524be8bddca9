"""Any source, as Parquet that the engine can read."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from ...core.errors import InputError
from ..io.sources import Source, file_format, path_of, read_batches
from ..io.sql.database import Database, Since
from ..io.storage import GROUP, OTHERS, OWNER, LocalPlace, Place
from .columns import check_names
from .engine import Relation
from .options import EngineChoice, Options
from .workspace import Workspace, locate

if TYPE_CHECKING:
    import pyarrow as pa

BLOCK_BYTES = 1 << 22  # of CSV that is read at once, and of a row group


@dataclass(frozen=True)
class Extract:
    table: Relation
    untyped: bool = False
    """Its timestamps may be text."""
    postgres_types: dict[str, str] = field(default_factory=dict)
    fingerprint: str = ""


def readers_of(source: Source, destination: Place, engine: EngineChoice) -> int:
    """A permission mask for copies of its rows. A database is private, unless the folder is set up for a group."""
    if isinstance(source, Database):
        return OWNER | GROUP if destination.permissions()[0] & 0o022 == 0o020 else OWNER
    if (path := path_of(source)) is not None and (place := locate(path, engine)).exists():
        return place.readers(destination)
    return OWNER | GROUP | OTHERS


def extract(work: Workspace, source: Source, keep_at: Place | None = None, since: Since | None = None) -> Extract:
    """With `keep_at`, the rows are copied there first and read from there, in case the source moves on."""
    path = path_of(source)
    label = source.label if isinstance(source, Database) else "the rows" if path is None else path
    work.options.announce(f"Reading {label}")

    def stored(batches: Iterator[pa.RecordBatch]) -> Relation:
        _write_parquet(batches, label, file := work.spare_file(), compressed=keep_at is not None)
        (copied := keep_at or work.folder / f"{uuid4().hex}.parquet").take(file)
        return work.engine.read(copied, label)

    if isinstance(source, Database):
        with source.extract(str(work.scratch), since) as (batches, types, fingerprint):
            return Extract(stored(batches), not types, types, fingerprint)
    if path is None:
        return Extract(stored(_in_one_schema(source, work.scratch)))
    place = locate(path, work.options.engine)
    if not place.exists():
        raise InputError(f"{label} does not exist")
    if isinstance(place, LocalPlace) and not (place.path.is_file() or place.path.is_dir()):
        raise InputError(f"{label} is a pipe or a device: save it as a file first")
    if place.is_folder() or file_format(path) == "parquet" or place.read(4) == b"PAR1":
        table = work.engine.read(place, label)
        if isinstance(place, LocalPlace) and work.duck.has_durations(place):
            from ..io.parquet import parquet_batches

            return Extract(stored(parquet_batches(str(place))))
        if keep_at is None:
            return Extract(table)
        work.engine.copy(table, place, keep_at)
        return Extract(work.engine.read(keep_at, label))
    local = place.local_file(work.spare_file().with_suffix(Path(path).suffix))
    if file_format(path) == "json":
        return Extract(stored(_in_one_schema(local, work.scratch)), untyped=True)
    return Extract(stored(_csv_batches(source, local, work.options)), untyped=True)


def _csv_batches(source: Any, local: Path, options: Options) -> Iterator[pa.RecordBatch]:
    from ..io.csv.file import CsvFile

    file = copy.copy(source) if isinstance(source, CsvFile) else CsvFile(source)
    # A key is never null, so an empty row cannot be one of the table's.
    file.options = replace(file.options, encoding=file.options.encoding or options.encoding, empty_rows="skip")
    return file.batches(BLOCK_BYTES, key=options.key, read_from=str(local))


def _in_one_schema(source: Source, scratch: Path) -> Iterator[pa.RecordBatch]:
    """Rows from Python tell all of their columns and types only at their end."""
    from ..io.spool import Spool

    spool = Spool(str(scratch))
    for batch in read_batches(source):
        spool.append(batch)
    if not spool:
        raise InputError("a source has no rows, and so no columns: pass an empty table that has them")
    return iter(spool)


def _write_parquet(batches: Iterator[pa.RecordBatch], label: str, target: Path, compressed: bool) -> None:
    import pyarrow as pa

    from ..io.parquet import ParquetWriter
    from ..io.text import as_text

    def storable(batch: pa.RecordBatch) -> pa.RecordBatch:
        """To the engines, a duration would be a bare number, and a column of nulls an integer."""
        columns = [as_text(c) if "duration[" in str(c.type) or c.type == pa.null() else c for c in batch.columns]
        return pa.record_batch(columns, batch.schema.names)

    first = next(storables := map(storable, batches))
    check_names(first.schema.names, label)
    options = {"compression": "snappy" if compressed else "none", "use_dictionary": False, "write_statistics": False}
    with closing(ParquetWriter(str(target), first.schema, BLOCK_BYTES, **options)) as writer:
        for batch in chain([first], storables):
            writer.write(batch)
