"""SQLite, or any other DB-API driver. A column's type comes from all its values, since SQLite's may be mixed."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from types import NoneType
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...diff.columns import check_names
from ...diff.workspace import Workspace

FETCH_ROWS = 2000  # few enough to stay in the processor's cache
GROUP_BYTES = 2**25

_PLAIN = {str: pa.string(), bytes: pa.binary(), bool: pa.bool_(), float: pa.float64(), date: pa.date32()}


@dataclass
class _Survey:
    """What one column has held."""

    kinds: set[type] = field(default_factory=set)
    largest: int = 0
    scale: int = 0
    zoned: set[bool] = field(default_factory=set)

    def add(self, values: Sequence[Any]) -> None:
        kinds = set(map(type, values))
        self.kinds |= kinds - {NoneType}
        if int in kinds:
            integers = values if len(kinds) == 1 else [value for value in values if type(value) is int]
            self.largest = max(self.largest, max(integers), -1 - min(integers))
        if datetime in kinds:
            self.zoned |= {value.tzinfo is not None for value in values if type(value) is datetime}
        for value in values if Decimal in kinds else ():
            if type(value) is Decimal and value.is_finite():
                self.largest = max(self.largest, abs(int(value)))
                self.scale = max(self.scale, -int(value.as_tuple().exponent))
            elif type(value) is Decimal:
                self.kinds.add(str)

    def arrow_type(self) -> Any:
        """Text, unless another type holds every value exactly."""
        if self.kinds == {int} and self.largest < 2**63:
            return pa.int64()
        if self.kinds == {int, float} and self.largest < 2**53:
            return pa.float64()
        if self.kinds and self.kinds <= {int, Decimal} and self.largest < 10 ** (38 - self.scale) and self.scale <= 38:
            return pa.decimal128(38, self.scale)
        if self.kinds == {datetime} and len(self.zoned) == 1:
            return pa.timestamp("us", "UTC" if True in self.zoned else None)
        return _PLAIN.get(next(iter(self.kinds)), pa.string()) if len(self.kinds) == 1 else pa.string()

    def array(self, values: Sequence[Any], type: Any) -> Any:
        if type == pa.string() and self.kinds != {str}:
            values = [None if value is None else _text(value) for value in values]
        return pa.array(values, type)


def _text(value: object) -> str:
    return f"\\x{value.hex()}" if isinstance(value, bytes | bytearray | memoryview) else str(value)


def fetch_to_parquet(work: Workspace, connection: Any, query: str, label: str, target: Path) -> None:
    cursor = connection.cursor()
    cursor.execute(query)
    names = [column[0] for column in cursor.description or ()]
    check_names(names, label)
    surveys = [_Survey() for _ in names]
    spooled = work.spare_file()
    with spooled.open("w+b") as spool:
        batches, pickler = 0, pickle.Pickler(spool)
        pickler.fast = True  # remembering each value, to find cycles, costs more than writing it
        while rows := cursor.fetchmany(FETCH_ROWS):
            columns = list(zip(*([row.values() for row in rows] if isinstance(rows[0], dict) else rows), strict=True))
            for survey, values in zip(surveys, columns, strict=True):
                survey.add(values)
            pickler.dump(columns)
            batches += 1
        connection.rollback()

        spool.seek(0)
        schema = pa.schema([(name, survey.arrow_type()) for name, survey in zip(names, surveys, strict=True)])
        with pq.ParquetWriter(target, schema) as writer:
            group, size = [], 0
            for number in range(1, batches + 1):
                arrays = list(map(_Survey.array, surveys, pickle.load(spool), schema.types))
                group.append(pa.record_batch(arrays, schema=schema))
                size += group[-1].nbytes
                if size > GROUP_BYTES or number == batches:
                    writer.write_table(pa.Table.from_batches(group))
                    group, size = [], 0
    spooled.unlink()
