"""Applying the operator's results to a table, in one transaction.

Results are merged in order while the columns stay as they were. In any other case, such as a first load, a change of
columns or a state that started over, the table is made equal to the latest snapshot.
"""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from uuid import uuid4

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ...core.errors import InputError
from ..io.columns import pair_columns, require_column
from ..io.parquet import parquet_batches
from ..io.text import as_text
from .changes import Applied
from .columns import CHANGE
from .state import CHANGES, SNAPSHOT, Commit, StateStore
from .target import TargetTable


class LoadRecord(msgspec.Struct, frozen=True, kw_only=True):
    """Kept in the target's database, in the transaction that it describes. Column names are the table's."""

    format: int = 1
    owner: str
    sequence: int
    extracted_at: datetime
    """It tells this result from one with the same number in another state."""
    key: list[str]
    columns: list[str]
    types: dict[str, str]
    """The type that each column's source last called for, including columns that the source has since lost."""


class Load:
    def __init__(self, state: StateStore, target: TargetTable, replace: bool) -> None:
        self._state, self._target, self._replace = state, target, replace

    def run(self) -> Applied:
        target = self._target
        text = target.lock_and_read_log()
        if not (head := self._state.head()):
            raise InputError(f"{self._state} holds no state")
        self._latest = latest = self._state.read(head)
        last = self._read_record(text) if text and target.exists() else None
        with tempfile.TemporaryDirectory(prefix="etlsched-") as self._scratch:
            self._snapshot = self._local(head, SNAPSHOT)
            record = self._record_for(latest, last)
            pending = self._pending(last, record) if last else None
            rows = self._reload(last, record) if pending is None else sum(self._merge(each, record) for each in pending)
        target.write_log(head, msgspec.json.encode(record).decode())
        return Applied(sequence=head, rows=rows, reloaded=pending is None)

    def _read_record(self, text: str) -> LoadRecord | None:
        """None if it is another task's, and so says nothing about the rows of ours."""
        record = msgspec.json.decode(text, type=LoadRecord)
        if record.format != 1:
            raise InputError(f"the table was loaded by a later release (format {record.format}): upgrade this one")
        if record.owner != self._latest.run.owner:
            return None
        if record.extracted_at > self._latest.extracted_at and not self._replace:
            raise InputError(
                f"the table has later rows than {self._state}: is that an old copy? To go back to it, pass replace=True"
            )
        return record

    def _local(self, number: int, name: str) -> str:
        return str((self._state.folder(number) / name).local_file(Path(self._scratch, uuid4().hex)))

    def _record_for(self, latest: Commit, last: LoadRecord | None) -> LoadRecord:
        schema = pa.schema(field for field in next(parquet_batches(self._snapshot)).schema if field.name != CHANGE)
        self._existing = self._target.columns() if self._target.exists() else {}
        found = pair_columns(schema.names, self._existing)
        names = [found.get(name, name) for name in schema.names]
        types = dict(zip(names, self._target.types_for(schema, latest.postgres_types), strict=True))
        return LoadRecord(
            owner=latest.run.owner,
            sequence=latest.changes.sequence or 0,
            extracted_at=latest.extracted_at,
            key=[require_column(name, names) for name in latest.key],
            columns=names,
            types=(last.types if last else {}) | types,
        )

    def _pending(self, last: LoadRecord, record: LoadRecord) -> list[Commit] | None:
        """The results after the last one applied. None if merging them would not make the table equal the source."""
        numbers = [number for number in self._state.numbers() if last.sequence <= number <= record.sequence]
        if not numbers or numbers != list(range(last.sequence, record.sequence + 1)):
            return None
        applied, *pending = map(self._state.read, numbers)
        is_alike = (last.key, set(last.columns), last.types) == (record.key, set(record.columns), record.types)
        if applied.extracted_at != last.extracted_at or not is_alike or set(record.columns) - self._existing.keys():
            return None
        for number, each in zip(numbers[1:], pending, strict=True):
            if (
                each.key != applied.key
                or each.changes.column_notes()
                or not (self._state.folder(number) / CHANGES).exists()
            ):
                return None
        was_emptied = applied.changes.new_rows and not self._target.has_rows()
        return None if was_emptied else pending

    def _merge(self, commit: Commit, record: LoadRecord) -> int:
        if changes := commit.changes.total:
            names, batches = self._read(self._local(commit.changes.sequence or 0, CHANGES), record, [CHANGE])
            self._target.stage(names, record.key, batches)
            if commit.changes.deleted:
                self._target.delete_staged(record.key)
            self._target.upsert_staged(record.columns, record.key)
        return changes

    def _reload(self, last: LoadRecord | None, record: LoadRecord) -> int:
        target, key = self._target, record.key
        needs_key = self._fit_columns(last, record)
        names, batches = self._read(self._snapshot, record, [])
        if target.has_rows():
            target.stage(names, key, batches)
            if not (last or self._replace) and (others := target.count_unstaged(key)):
                raise InputError(
                    f"the table has {others:,} rows that the source lacks, and was not loaded by {record.owner!r}. "
                    "To delete them, pass replace=True"
                )
            target.delete_unstaged(key)
            target.upsert_staged(names, key)
        else:
            target.fill(names, batches)
        if needs_key:
            target.add_key(key)
        if (count := target.count()) != self._rows_read:
            raise InputError(
                f"the table would have {count:,} rows and the source has {self._rows_read:,}: is its key unique?"
            )
        return count

    def _fit_columns(self, last: LoadRecord | None, record: LoadRecord) -> bool:
        """Create or alter the table. Says whether it then needs its key."""
        target, existing = self._target, self._existing
        if not existing:
            target.create({name: record.types[name] for name in record.columns})
            return True
        # A column follows the source's type only if it has done so until now. Any other type is the user's choice.
        earlier = last.types if last else {}
        retyped = [n for n in record.columns if n in existing and record.types[n] != earlier.get(n) == existing[n]]
        has_new_key = last is not None and set(last.key) != set(record.key)
        needs_key = last is not None and has_new_key and target.drop_key(last.key)
        if has_new_key or not all(_widens(existing[n], record.types[n]) for n in retyped if n in record.key):
            # Its rows cannot be matched with the source's.
            target.clear()
        for name in record.columns:
            if name not in existing:
                target.add_column(name, record.types[name])
            elif name in retyped:
                target.retype(name, record.types[name])
        for name in last.columns if last else ():
            if name in existing and name not in record.columns:
                target.clear_column(name)
        return needs_key

    def _read(self, path: str, record: LoadRecord, more: list[str]) -> tuple[list[str], Iterator[pa.RecordBatch]]:
        """A file's rows, and the table's names for their columns."""
        names, types = [*record.columns, *more], self._target.columns()
        found = pair_columns(names, next(parquet_batches(path)).schema.names)
        self._rows_read = 0

        def batches() -> Iterator[pa.RecordBatch]:
            for batch in parquet_batches(path, [found[name] for name in names]):
                for name, column in zip(record.columns, batch.columns, strict=False):
                    if types[name] != record.types[name] or getattr(column.type, "unit", "") == "ns":
                        _refuse_rounding(name, column, types[name])
                self._rows_read += len(batch)
                yield batch

        return names, batches()


def _widens(old: str, new: str) -> bool:
    """Whether keys are sure to convert, and to stay distinct."""
    order = ["smallint", "integer", "bigint", "numeric", "character varying", "varchar", "text"]
    return new.lower() in order[4:] or (old.lower() in order and new.lower() in order[order.index(old.lower()) :])


def _refuse_rounding(name: str, column: pa.Array, type: str) -> None:
    """Databases refuse most values that a column cannot hold, but round extra digits and drop a time of day."""
    kind = type.lower()
    if found := re.fullmatch(r"(?:numeric|decimal)\(\d+,(\d+)\)|u?(?:tiny|small|big|huge)?int(?:eger)?", kind):
        places, text = int(found[1] or 0), as_text(column)
        suspects = text.filter(pc.match_substring_regex(text, r"^\s*[-+]?\d*(\.\d+|\.?\d*[eE]-\d{1,3})\s*$")).unique()
        rounds = any(10**places % Decimal(each).as_integer_ratio()[1] for each in suspects.to_pylist())
    elif found := re.fullmatch(r"time(?:stamp)?(?:\((\d)\))?(?: with.*)?|date", kind):
        pattern = r"[ T][0:.]*[1-9]" if kind == "date" else rf"\.\d{{{found[1] or 6}}}0*[1-9]"
        rounds = bool(pc.match_substring_regex(as_text(column), pattern).true_count)
    else:
        return
    if rounds:
        raise InputError(f"column {name!r} is {type} in the table, which would round some of its values")
