"""A query's result as Arrow batches. A column has the type that holds all its values exactly, or else is text.

Only the last row settles that, so the result waits on disk and is gone through twice.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import ARROW_KNOWS, may_hold, no_rows, to_array
from ..csv.reader import split_regular
from ..schemas import common_type
from ..text import as_text
from ..types import MAX_DIGITS, SPELLED_OUT, parse_with_infinity
from .postgres import PostgresColumn
from .postgres_types import ROUND_TRIP_TYPES, TIMESTAMPTZ, spell_bytes

BLOCK_BYTES = 1 << 20
_MISFIT = (ValueError, TypeError, OverflowError, pa.ArrowNotImplementedError)

Page = Sequence[Any]  # some rows' values, by column


@dataclass
class _ColumnReader:
    name: str
    convert: Callable[[Any], pa.Array]
    spell: Callable[[Any], pa.Array]
    type: pa.DataType = field(default_factory=pa.null)
    needs_survey: bool = True
    is_spelled: bool = False
    _extremes: list[int] = field(default_factory=list)

    def survey(self, values: Any) -> None:
        try:
            column = self.convert(values)
            self.type = common_type(self.name, self.type, column.type)
            if pa.types.is_integer(column.type) and column.null_count < len(column):
                seen = [*self._extremes, *pc.min_max(column).as_py().values()]
                self._extremes = [min(seen), max(seen)]
            if self._extremes:
                pa.array(self._extremes).cast(self.type)  # raises if a float would round them
        except _MISFIT:
            self.fall_back_to_text()

    def fall_back_to_text(self) -> None:
        self.type, self.needs_survey, self.is_spelled = pa.string(), False, True

    def read(self, values: Any) -> pa.Array:
        return self.spell(values) if self.is_spelled else self.convert(values).cast(self.type)


def _survey(readers: Sequence[_ColumnReader], pages: Iterable[Page]) -> None:
    for page in pages:
        for reader, values in zip(readers, page, strict=True):
            if reader.needs_survey:
                reader.survey(values)


def _batches(readers: Sequence[_ColumnReader], pages: Iterable[Page]) -> Iterator[pa.RecordBatch]:
    schema = pa.schema(pa.field(r.name, r.type, metadata=SPELLED_OUT if r.is_spelled else None) for r in readers)
    yield no_rows(schema)
    for page in pages:
        yield pa.record_batch(list(map(_ColumnReader.read, readers, page)), schema=schema)


def postgres_batches(
    columns: Sequence[PostgresColumn], dump: IO[bytes], for_storage: bool, kept_as_text: Sequence[str | None]
) -> Iterator[pa.RecordBatch]:
    """Values that are `for_storage` keep their width. Others are for computing: 64 bits wide, and all parsed."""

    def pages() -> Iterator[Page]:
        dump.seek(0)
        while lines := [part for part in (dump.read(BLOCK_BYTES), dump.readline()) if part]:
            quotes = sum(part.count(b'"') for part in lines)
            while quotes % 2:  # the block ends inside a value
                lines.append(dump.readline())
                quotes += lines[-1].count(b'"')
            yield split_regular(b"".join(lines), len(columns) + 1)[:-1]

    readers = [_postgres_reader(column, for_storage, column.name in kept_as_text) for column in columns]
    if any(reader.needs_survey for reader in readers):
        _survey(readers, pages())
    return _batches(readers, pages())


def _postgres_reader(column: PostgresColumn, for_storage: bool, keep_text: bool) -> _ColumnReader:
    spell = _with_offset if column.oid == TIMESTAMPTZ else as_text
    known, arrow = ROUND_TRIP_TYPES.get(column.oid), None
    if column.digits and column.digits[0] <= MAX_DIGITS:
        arrow = pa.decimal128(*column.digits)
    elif known and known.arrow:
        arrow = pa.timestamp("us", "UTC") if column.oid == TIMESTAMPTZ else pa.type_for_alias(known.arrow)
    if keep_text or not known or (for_storage and not arrow):
        return _ColumnReader(column.name, spell, spell, pa.string(), needs_survey=False)
    if not arrow or arrow == pa.binary():
        parse = partial(_parsed, known.parse)
        return _ColumnReader(column.name, parse, spell, arrow or pa.null(), needs_survey=not arrow)
    if not for_storage:
        arrow = pa.int64() if pa.types.is_integer(arrow) else pa.float64() if pa.types.is_floating(arrow) else arrow
    may_misfit = pa.types.is_temporal(arrow) or pa.types.is_decimal(arrow)
    return _ColumnReader(column.name, partial(_cast, arrow), spell, arrow, may_misfit)


def _cast(arrow: pa.DataType, text: pa.Array) -> pa.Array:
    if arrow == pa.bool_():
        return pc.equal(text, "t")
    if not pa.types.is_temporal(arrow):
        return text.cast(arrow)
    parse = partial(pc.cast, target_type=pa.timestamp("us") if pa.types.is_timestamp(arrow) else arrow)
    return (parse_with_infinity(text, parse) if may_hold(text, b"y") else parse(text)).view(arrow)


def _parsed(parse: Callable[[str], Any], text: pa.Array) -> pa.Array:
    return to_array([value and parse(value) for value in text.to_pylist()])


def _with_offset(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, r"(\d)( BC)?$", r"\1+00\2")


def driver_batches(names: Sequence[str], pages: Iterable[Page], spool: IO[bytes]) -> Iterator[pa.RecordBatch]:
    """From any other driver. Types come from the values, since those of an SQLite column may be mixed."""
    readers = [_ColumnReader(name, to_array, _spelled) for name in names]
    pickler, count = pickle.Pickler(spool), 0
    pickler.fast = True  # remembering each value, to find cycles, costs more than writing it
    for page in pages:
        pickler.dump(page := list(map(known_to_arrow, page)))
        _survey(readers, [page])
        count += 1
    for reader in readers:
        if pa.types.is_decimal256(reader.type):
            reader.fall_back_to_text()
        elif pa.types.is_decimal(reader.type):  # or each longer number would count as a change of type
            reader.type = pa.decimal128(MAX_DIGITS, reader.type.scale)
    spool.seek(0)
    return _batches(readers, (pickle.load(spool) for _ in range(count)))


def known_to_arrow(values: Sequence[Any]) -> Sequence[Any]:
    """Values of a type that Arrow lacks become text."""
    first = next((value for value in values if value is not None), "")
    if isinstance(first, bytearray | memoryview):
        return [value if value is None else bytes(value) for value in values]
    return values if isinstance(first, ARROW_KNOWS) else [value if value is None else str(value) for value in values]


def _spelled(values: Sequence[Any]) -> pa.Array:
    texts = [
        value if value is None else spell_bytes(value) if isinstance(value, bytes) else str(value) for value in values
    ]
    return pa.array(texts, pa.string())
