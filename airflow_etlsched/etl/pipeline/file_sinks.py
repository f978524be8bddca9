"""Writing CSV and Parquet files. Each is written under a hidden name beside its target, and renamed at the end."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...core.errors import InputError
from ..io.csv.layout import read_separator
from ..io.csv.reader import is_blank
from ..io.csv.writer import CsvWriter
from ..io.schemas import NO_COLUMNS, conform
from ..io.spool import Spool
from ..io.storage import LocalPlace, draft_of, flush
from ..io.text import as_text
from .step import Output, RunContext, Sink


class Writer(Protocol):
    def write(self, batch: pa.RecordBatch) -> None: ...
    def close(self) -> None: ...


class FileSink(Sink):
    """If the columns change on the way, later rows wait on disk and the file is written once more at the end."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.target = Path(path).resolve()

    def writer(self, path: str, schema: pa.Schema) -> Writer:
        raise NotImplementedError

    def read_back(self, path: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """What was written so far, with all the columns of `schema`."""
        raise NotImplementedError

    def still_fits(self, batch: pa.RecordBatch) -> bool:
        return bool(batch.schema.equals(self.schema))

    def open(self, run: RunContext) -> None:
        super().open(run)
        if not self.target.parent.is_dir():
            raise InputError(f"the folder {self.target.parent} does not exist")
        if self.target.exists() and not self.target.is_file():
            raise InputError(f"{self.target} is not a plain file")
        self.schema = NO_COLUMNS
        self._writer: Writer | None = None
        self._later = Spool(run.spill_folder)
        self._draft = self.run.cleanup.enter_context(draft_of(self.target))
        run.cleanup.callback(self._close)

    def process(self, batch: pa.RecordBatch, first_row: int) -> Output:
        if self._writer is None:
            self.schema = batch.schema
            self._writer = self.writer(str(self._draft), batch.schema)
        if self._later or not self.still_fits(batch):
            self._later.append(batch)
        else:
            self._writer.write(batch)
        return None

    def prepare(self) -> None:
        self._writer = self._writer or self.writer(str(self._draft), NO_COLUMNS)
        self._writer.close()
        if self._later:
            earlier, self._draft = self._draft, self.run.cleanup.enter_context(draft_of(self.target))
            self._writer = self.writer(str(self._draft), self._later.schema)
            for batch in chain(self.read_back(str(earlier), self._later.schema), self._later):
                self._writer.write(batch)
            self._writer.close()
        self._writer = None
        flush(self._draft.path)  # so that a full disk fails the run before any table is committed

    def publish(self) -> None:
        self._draft.replace(LocalPlace(self.target))

    def _close(self) -> None:
        self._later.clear()
        if self._writer:
            self._writer.close()


class WriteParquet(FileSink):
    def writer(self, path: str, schema: pa.Schema) -> Writer:
        from ..io.parquet import ParquetWriter  # Arrow's Parquet module is slow to import

        return ParquetWriter(path, schema)

    def read_back(self, path: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        from ..io.parquet import parquet_batches

        return (conform(batch, schema) for batch in parquet_batches(path))


class WriteCsv(FileSink):
    def __init__(self, path: str | os.PathLike[str], separator: str | None, for_spreadsheet: bool) -> None:
        super().__init__(path)
        suffixes = [suffix.lower() for suffix in Path(path).suffixes]
        self._separator = read_separator(separator or ("\t" if ".tsv" in suffixes else ","))
        self._compression = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}.get(Path(path).suffix.lower())
        self._for_spreadsheet = for_spreadsheet

    def still_fits(self, batch: pa.RecordBatch) -> bool:
        """In one column, a null is an empty line. A quoted header then tells our reader not to pass over those."""
        text = as_text(batch.column(0)) if batch.num_columns == 1 else None
        has_empty_lines = text is not None and is_blank(text).true_count > pc.equal(text, "").true_count
        return batch.schema.names == self.schema.names and not has_empty_lines

    def writer(self, path: str, schema: pa.Schema) -> Writer:
        stream, quote_names = pa.output_stream(path, self._compression), len(schema) == 1 and bool(self._later)
        return CsvWriter(stream, schema.names, self._separator, self._for_spreadsheet, quote_names)

    def read_back(self, path: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        names = self.schema.names
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,
            column_names=names,
            skip_rows_after_names=1,
            block_size=max(self.run.batch_bytes, 1 << 24),
        )
        parsing = pyarrow.csv.ParseOptions(delimiter=self._separator, newlines_in_values=True, ignore_empty_lines=False)
        converting = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )
        with pa.input_stream(path, self._compression) as stream:
            for batch in pyarrow.csv.open_csv(stream, reading, parsing, converting):
                yield conform(batch, pa.schema(dict.fromkeys(schema.names, pa.string())))
