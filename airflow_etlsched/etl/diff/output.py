"""The result as CSV."""

from __future__ import annotations

from contextlib import closing

from ..io.storage import Place
from .workspace import Workspace


def write_as_csv(work: Workspace, parquet: Place, target: Place) -> None:
    from ..io.csv.writer import CsvWriter
    from ..io.parquet import parquet_batches

    batches, file = parquet_batches(str(parquet.local_file(work.spare_file()))), work.spare_file()
    names = next(batches).schema.names
    with closing(CsvWriter(file.open("wb"), names, ",", work.options.for_spreadsheet)) as writer:
        for batch in batches:
            writer.write(batch)
    target.take(file)
