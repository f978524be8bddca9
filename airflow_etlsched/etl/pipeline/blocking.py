"""Sort, join and aggregate: each hands its whole input to DuckDB, which spills to disk past its memory limit.

Columns go by position in the SQL, so no name or value of the user's is ever part of it. Row numbers break every tie,
so the order of the output depends on the input alone.
"""

from __future__ import annotations

import tempfile
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import reduce
from typing import Any

import pyarrow as pa

from ...core.errors import InputError
from ...core.parsing import shown
from ..extra import needing_extra
from ..io.arrays import no_rows
from ..io.columns import find_column, listed, require_column, require_distinct
from ..io.schemas import conform, kind_of, widen
from ..io.spool import Spool
from ..io.types import MAX_DIGITS
from ..options import read_names
from .step import Origin
from .untyped import TYPES_ADVICE, number_keys

JOINS = {"inner": "INNER", "left": "LEFT", "right": "RIGHT", "full": "FULL", "semi": "SEMI", "anti": "ANTI"}
AGGREGATES = {
    "count": "count({value})",
    "count_distinct": "count(DISTINCT {value})",
    "sum": "sum({value})",
    "mean": "avg({value})",
    "median": "median({value}::DOUBLE)",
    "min": "arg_min({value}, {order}) FILTER ({value} IS NOT NULL)",
    "max": "arg_max({value}, {order}) FILTER ({value} IS NOT NULL)",
    "first": "arg_min({value}, n)",
    "last": "arg_max({value}, n)",
}
_NEED_NUMBERS = ("sum", "mean", "median")
_KEEP_TYPE = ("min", "max", "first", "last")


class BlockingInput:
    """One input, as DuckDB reads it. An input that had no rows may not know its columns: it gets those asked for."""

    def __init__(self, alias: str, spool: Spool, needed: Sequence[str]) -> None:
        self.alias = alias
        self._spool = spool
        self.columns = spool.schema
        if not spool.rows_written:
            unknown = [name for name in needed if find_column(name, spool.schema.names) is None]
            self.columns = widen(spool.schema, pa.schema(dict.fromkeys(unknown, pa.null())))
        self.row_bytes = spool.bytes_written / max(spool.rows_written, 1)
        self.source = f"(SELECT *, row_number() OVER () AS n FROM {alias}_input) AS {alias}"

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """DuckDB reads this a batch at a time, where it would let an Arrow scanner read ahead without bound."""
        plain = pa.schema(field.with_type(_for_duckdb(field)) for field in self.columns)
        names = [f"c{position}" for position in range(len(plain))]
        batches = (conform(batch, plain).rename_columns(names) for batch in self._spool)
        schema = pa.schema(zip(names, plain.types, strict=True))
        return pa.RecordBatchReader.from_batches(schema, batches).__arrow_c_stream__()

    def field(self, name: str) -> pa.Field:
        return self.columns.field(require_column(name, self.columns.names))

    def value(self, name: str) -> str:
        return f"{self.alias}.c{self.columns.get_field_index(self.field(name).name)}"

    def order(self, name: str) -> list[str]:
        """In a CSV column of undeclared type, numbers come first and by value: 9 before 10."""
        field, value = self.field(name), self.value(name)
        return [*number_keys(field, value, (batch.column(field.name) for batch in self._spool)), value]


def _plain(field: pa.Field) -> pa.Field:
    if pa.types.is_dictionary(field.type):
        return field.with_type(field.type.value_type)
    return field.with_type(pa.decimal128(MAX_DIGITS, field.type.scale)) if pa.types.is_decimal256(field.type) else field


def _for_duckdb(field: pa.Field) -> pa.DataType:
    """The type to hand DuckDB, which would drop a zoned time's nanoseconds and make months of a duration."""
    if pa.types.is_timestamp(field.type):
        return pa.timestamp(field.type.unit)
    return pa.int64() if pa.types.is_duration(field.type) else _plain(field).type


@dataclass
class OutputColumn:
    sql: str
    name: str
    like: pa.Field | None = None  # whose type it should have again after DuckDB


class Blocking(Origin):
    blocking = True

    def query(
        self, tables: Sequence[BlockingInput], columns: Sequence[OutputColumn], rest: str
    ) -> Iterator[pa.RecordBatch]:
        with needing_extra("A sort, join or aggregate"):
            import duckdb

            from ..io.duck import duck_session

        require_distinct([column.name for column in columns])
        with ExitStack() as cleanup:
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="etlsched-", dir=self.run.spill_folder))
            # One thread, because a sum of floats depends on their order.
            session = cleanup.enter_context(duck_session(folder, f"{self.run.blocking_bytes}B", threads=1))
            cleanup.enter_context(self.run.on_stop(session.connection.interrupt))
            batches = cleanup.enter_context(closing(self._batches(session.connection, tables, columns, rest)))
            try:
                while (batch := session.call(lambda: next(batches, None))) is not None:
                    yield batch
            except (duckdb.Error, OSError) as error:
                if "Out of Memory" not in str(error):
                    raise
                raise InputError("it needs more memory than blocking_mb allows, even with the disk") from error

    def _batches(
        self, database: Any, tables: Sequence[BlockingInput], columns: Sequence[OutputColumn], rest: str
    ) -> Generator[pa.RecordBatch, None, None]:
        for table in tables:
            database.register(f"{table.alias}_input", table)
        selected = ", ".join(f"{column.sql} AS o{number}" for number, column in enumerate(columns))
        with database.sql(f"SELECT {selected} {rest}").to_arrow_reader(self._batch_rows(tables)) as reader:
            schema = _output_schema(columns, reader.schema)
            yield no_rows(schema)
            for batch in reader:
                yield pa.RecordBatch.from_arrays(list(map(_restored, batch.columns, schema)), schema=schema)

    def _batch_rows(self, tables: Sequence[BlockingInput]) -> int:
        return max(1, int(0.9 * self.run.batch_bytes / max(sum(table.row_bytes for table in tables), 64)))


def _output_schema(columns: Sequence[OutputColumn], given: pa.Schema) -> pa.Schema:
    return pa.schema(
        column.like.with_name(column.name) if column.like is not None else pa.field(column.name, field.type)
        for column, field in zip(columns, given, strict=True)
    )


def _restored(column: pa.Array, field: pa.Field) -> pa.Array:
    return pa.nulls(len(column)) if pa.types.is_null(field.type) else column.cast(field.type)


def _passed_on(table: BlockingInput, name: str) -> OutputColumn:
    field = table.field(name)
    return OutputColumn(table.value(name), field.name, _plain(field))


class Sort(Blocking):
    def __init__(self, by: Sequence[str], descending: bool | Sequence[bool]) -> None:
        self._by = by
        self._descending = [descending] * len(by) if isinstance(descending, bool) else list(descending)
        if not by or len(self._descending) != len(by):
            raise InputError("sort needs at least one column, and `descending` one flag for all or one for each")

    def produce(self, inputs: Sequence[Spool]) -> Iterator[pa.RecordBatch]:
        table = BlockingInput("t", inputs[0], self._by)
        keys = [
            f"{key} {'DESC' if descending else 'ASC'} NULLS LAST"
            for name, descending in zip(self._by, self._descending, strict=True)
            for key in table.order(name)
        ]
        columns = [_passed_on(table, name) for name in table.columns.names]
        return self.query([table], columns, f"FROM {table.source} ORDER BY {', '.join(keys)}, n")


class Join(Blocking):
    def __init__(self, on: str | Sequence[str] | Mapping[str, str], how: str, suffix: str) -> None:
        self._on = dict(on) if isinstance(on, Mapping) else {name: name for name in read_names("`on`", on)}
        self._how, self._suffix = "full" if how == "outer" else how, suffix
        if self._how not in JOINS:
            raise InputError(f"`how` must be one of {listed(JOINS)}, not {shown(how)}")
        if not self._on:
            raise InputError("join needs at least one column in `on`")

    def produce(self, inputs: Sequence[Spool]) -> Iterator[pa.RecordBatch]:
        left, right = (
            BlockingInput("l", inputs[0], list(self._on)),
            BlockingInput("r", inputs[1], list(self._on.values())),
        )
        keys = {left.field(ours).name: right.field(theirs).name for ours, theirs in self._on.items()}
        matches = " AND ".join(_match(left, ours, right, theirs) for ours, theirs in keys.items())
        columns = [
            _either(left, name, right, keys[name])
            if name in keys and self._how in ("right", "full")
            else _passed_on(left, name)
            for name in left.columns.names
        ]
        order = "l.n"
        if self._how not in ("semi", "anti"):
            order = "r.n, l.n" if self._how == "right" else "l.n, r.n"
            for name in right.columns.names:
                if name not in keys.values():
                    columns.append(_passed_on(right, name))
                    columns[-1].name += self._suffix if find_column(name, left.columns.names) else ""
        rest = f"FROM {left.source} {JOINS[self._how]} JOIN {right.source} ON {matches} ORDER BY {order}"
        return self.query([left, right], columns, rest)


def _match(left: BlockingInput, ours: str, right: BlockingInput, theirs: str) -> str:
    kinds = kind_of(left.field(ours).type), kind_of(right.field(theirs).type)
    if "null" in kinds:
        return "false"
    if kinds[0] != kinds[1]:  # DuckDB would match '007' with 7
        raise InputError(f"the key {ours!r} is {kinds[0]} on the left and {kinds[1]} on the right. {TYPES_ADVICE}")
    first, second = left.value(ours), right.value(theirs)
    types = left.field(ours).type, right.field(theirs).type
    if any(map(pa.types.is_floating, types)) and any(map(pa.types.is_integer, types)):  # it would round the integer
        return f"{first}::DOUBLE = {second}::DOUBLE AND try_cast({first} AS HUGEINT) = try_cast({second} AS HUGEINT)"
    return f"{first} = {second}"


def _either(left: BlockingInput, ours: str, right: BlockingInput, theirs: str) -> OutputColumn:
    """A key, for rows that may come from one side alone."""
    known = [(table, name) for table, name in ((left, ours), (right, theirs)) if table.field(name).type != pa.null()]
    if not known:
        return _passed_on(left, ours)
    schemas = [pa.schema([_plain(table.field(name)).with_name(ours)]) for table, name in known]
    values = ", ".join(table.value(name) for table, name in known)
    return OutputColumn(f"coalesce({values})", ours, reduce(widen, schemas).field(0))


class Aggregate(Blocking):
    def __init__(self, by: str | Sequence[str], results: Mapping[str, str | tuple[str, str]]) -> None:
        self._by, self._results = read_names("`by`", by), results
        if not self._by and not results:
            raise InputError("aggregate needs columns to group by, or something to work out")
        for name, wanted in results.items():
            if wanted != "count" and not (isinstance(wanted, tuple) and len(wanted) == 2 and wanted[1] in AGGREGATES):
                raise InputError(f"{name} must be 'count' or (column, function), with one of {listed(AGGREGATES)}")

    def produce(self, inputs: Sequence[Spool]) -> Iterator[pa.RecordBatch]:
        used = [wanted[0] for wanted in self._results.values() if isinstance(wanted, tuple)]
        table = BlockingInput("t", inputs[0], [*self._by, *used] or ["none"])
        columns = [_passed_on(table, name) for name in self._by]
        for name, wanted in self._results.items():
            columns.append(
                OutputColumn("count(*)", name) if isinstance(wanted, str) else _aggregated(table, name, *wanted)
            )
        groups = f"GROUP BY {', '.join(map(table.value, self._by))} ORDER BY min(n)" if self._by else ""
        return self.query([table], columns, f"FROM {table.source} {groups}")


def _aggregated(table: BlockingInput, name: str, column: str, function: str) -> OutputColumn:
    field = table.field(column)
    if function in _NEED_NUMBERS and kind_of(field.type) not in ("number", "bool", "null"):
        raise InputError(f"{function} needs numbers, and {column!r} is {kind_of(field.type)}. {TYPES_ADVICE}")
    *number, value = table.order(column) if function in ("min", "max") else [table.value(column)]
    if function in _NEED_NUMBERS and pa.types.is_boolean(field.type):
        value += "::INTEGER"
    template = AGGREGATES[function] if number or function not in ("min", "max") else function + "({value})"
    sql = template.format(value=value, order=f"({', '.join(number)}, {value})" if number else value)
    if function == "sum" and (pa.types.is_integer(field.type) or kind_of(field.type) != "number"):
        sql += "::BIGINT"  # or it would come back as a decimal
    return OutputColumn(sql, name, _passed_on(table, column).like if function in _KEEP_TYPE else None)
