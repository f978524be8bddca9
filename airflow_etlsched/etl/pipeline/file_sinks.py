"""Writing CSV and Parquet files. Each is written under a hidden name beside its target, and renamed at the end."""

from __future__ import annotations

import fcntl
import glob
import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Protocol

import pyarrow as pa
import pyarrow.csv

from ...core.errors import InputError
from ..io.csv.layout import read_separator
from ..io.csv.writer import CsvWriter
from ..io.parquet import parquet_batches
from ..io.schemas import NO_COLUMNS, conform
from .spool import Spool
from .step import Output, RunContext, Sink

ROW_GROUP_BYTES = 16 << 20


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

    def still_fits(self, schema: pa.Schema) -> bool:
        return bool(schema.equals(self.schema))

    def open(self, run: RunContext) -> None:
        super().open(run)
        if not self.target.parent.is_dir():
            raise InputError(f"the folder {self.target.parent} does not exist")
        if self.target.exists() and not self.target.is_file():
            raise InputError(f"{self.target} is not a plain file")
        self.schema = NO_COLUMNS
        self._writer: Writer | None = None
        self._later = Spool(run.spill_folder)
        self._remove_dead_drafts()
        self._draft = self._new_draft()
        run.cleanup.callback(self._close)

    def process(self, batch: pa.RecordBatch, first_row: int) -> Output:
        if self._writer is None:
            self.schema = batch.schema
            self._writer = self.writer(str(self._draft), batch.schema)
        if self._later or not self.still_fits(batch.schema):
            self._later.append(batch)
        else:
            self._writer.write(batch)
        return None

    def prepare(self) -> None:
        self._writer = self._writer or self.writer(str(self._draft), NO_COLUMNS)
        self._writer.close()
        if self._later:
            earlier, self._draft = self._draft, self._new_draft()
            self._writer = self.writer(str(self._draft), self._later.schema)
            for batch in chain(self.read_back(str(earlier), self._later.schema), self._later):
                self._writer.write(batch)
            self._writer.close()
        self._writer = None
        with self._draft.open("rb") as file:
            os.fsync(file.fileno())

    def publish(self) -> None:
        self._draft.replace(self.target)

    def _remove_dead_drafts(self) -> None:
        """Those of a run that was killed. A live run holds a lock on its own."""
        for draft in self.target.parent.glob(f".{glob.escape(self.target.name[:50])}.{'[0-9a-f]' * 8}.part"):
            with suppress(OSError), draft.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                draft.unlink()

    def _new_draft(self) -> Path:
        draft = self.target.with_name(f".{self.target.name[:50]}.{secrets.token_hex(4)}.part")
        self.run.cleanup.callback(draft.unlink, missing_ok=True)
        file = self.run.cleanup.enter_context(draft.open("xb"))
        with suppress(OSError):  # some file systems have no locks, and then nothing is removed either
            fcntl.flock(file, fcntl.LOCK_EX)
        if self.target.exists():
            draft.chmod(self.target.stat().st_mode & 0o777 | 0o600)  # a private file stays private
        return draft

    def _close(self) -> None:
        self._later.clear()
        if self._writer:
            self._writer.close()


class WriteParquet(FileSink):
    def writer(self, path: str, schema: pa.Schema) -> Writer:
        return _ParquetWriter(path, schema)

    def read_back(self, path: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        return (conform(batch, schema) for batch in parquet_batches(path))


class _ParquetWriter:
    """Gathers batches, because readers are slow on small row groups."""

    def __init__(self, path: str, schema: pa.Schema) -> None:
        from pyarrow.parquet import ParquetWriter

        self._schema = pa.schema(field.remove_metadata() for field in schema)
        self._writer = ParquetWriter(path, self._schema)
        self._group: list[pa.RecordBatch] = []
        self._bytes = 0

    def write(self, batch: pa.RecordBatch) -> None:
        self._group.append(batch)
        self._bytes += batch.nbytes
        if self._bytes >= ROW_GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        try:
            self._flush()
        finally:
            self._writer.close()

    def _flush(self) -> None:
        group, self._group, self._bytes = self._group, [], 0
        if any(map(len, group)):
            self._writer.write_table(pa.Table.from_batches(group, self._schema))


class WriteCsv(FileSink):
    def __init__(self, path: str | os.PathLike[str], separator: str | None, for_spreadsheet: bool) -> None:
        super().__init__(path)
        suffixes = [suffix.lower() for suffix in Path(path).suffixes]
        self._separator = read_separator(separator or ("\t" if ".tsv" in suffixes else ","))
        self._compression = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}.get(Path(path).suffix.lower())
        self._for_spreadsheet = for_spreadsheet

    def still_fits(self, schema: pa.Schema) -> bool:
        return bool(schema.names == self.schema.names)

    def writer(self, path: str, schema: pa.Schema) -> Writer:
        return CsvWriter(pa.output_stream(path, self._compression), schema, self._separator, self._for_spreadsheet)

    def read_back(self, path: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        names = self.schema.names
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,
            column_names=names,
            skip_rows_after_names=1,
            block_size=max(self.run.batch_bytes, 1 << 24),
        )
        parsing = pyarrow.csv.ParseOptions(delimiter=self._separator, newlines_in_values=True)
        as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        with pa.input_stream(path, self._compression) as stream:
            for batch in pyarrow.csv.open_csv(stream, reading, parsing, as_text):
                yield conform(batch, pa.schema(dict.fromkeys(schema.names, pa.string())))
