"""The steps that need only one batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from ...core.errors import InputError
from ..io.arrays import as_batches
from ..io.batching import Batcher
from ..io.columns import find_column, pair_columns, require_column, require_distinct
from ..io.types import Types, is_text, read_types
from ..options import read_function
from .expressions import Expression, as_expression
from .rowwise import RowFunction
from .step import Output, RunContext, Step


class Filter(Step):
    def __init__(self, condition: Expression) -> None:
        self._condition = condition

    def process(self, batch: pa.RecordBatch, first_row: int) -> Output:
        keep = self._condition.evaluate(batch, first_row)
        if not (pa.types.is_boolean(keep.type) or pa.types.is_null(keep.type)):
            raise InputError(f"{self._condition} is {keep.type}, not true or false")
        return batch.filter(keep.cast("bool"))


class Derive(Step):
    def __init__(self, column: str, value: object) -> None:
        self._column, self._value = column, as_expression(value)

    def process(self, batch: pa.RecordBatch, first_row: int) -> Output:
        values = self._value.evaluate(batch, first_row)
        source = self._value.untyped_source(batch) if is_text(values.type) else None
        return _with_column(batch, self._column, values, {} if source is None else source.metadata)


class RowStep(Step):
    """Calls a function on as many rows at a time as are likely to make one batch of output."""

    may_generate = False

    def __init__(self, function: Callable[..., Any], parallel: int, types: Types | None = None) -> None:
        self.function = RowFunction(function, parallel, self.may_generate)
        self._types = read_types(types)

    def open(self, run: RunContext) -> None:
        super().open(run)
        self.function.open(run)
        self.batcher = Batcher(run.batch_bytes, self._types)

    def parts(self, batch: pa.RecordBatch, first_row: int, sizer: Batcher) -> Iterator[tuple[pa.RecordBatch, int]]:
        done = 0
        while True:
            part = batch.slice(done, sizer.rows)
            yield part, first_row + done
            if (done := done + len(part)) == len(batch):
                return


class FilterRows(RowStep):
    def process(self, batch: pa.RecordBatch, first_row: int) -> Output:
        return batch.filter(pa.array(list(map(bool, self.function.results(batch, first_row, guard=True))), pa.bool_()))


class DeriveRows(RowStep):
    def __init__(self, column: str, function: Callable[..., Any], parallel: int) -> None:
        super().__init__(function, parallel)
        self._column = column

    def process(self, batch: pa.RecordBatch, first_row: int) -> Iterator[pa.RecordBatch]:
        for part, row in self.parts(batch, first_row, self.batcher):
            values = self.batcher.column(self._column, self.function.results(part, row), row)
            self.batcher.learn(len(part), part.nbytes + values.nbytes)
            yield _with_column(part, self._column, values)


class MapRows(RowStep):
    """The function gives a row, None, or any number of rows."""

    may_generate = True

    def open(self, run: RunContext) -> None:
        super().open(run)
        self._sizer = Batcher(run.batch_bytes)

    def process(self, batch: pa.RecordBatch, first_row: int) -> Iterator[pa.RecordBatch]:
        for part, row in self.parts(batch, first_row, self._sizer):
            size = 0
            for made in self.batcher.from_rows(self.function.flattened(self.function.results(part, row), part, row)):
                size += made.nbytes
                yield _marked_like(batch, made)
            self._sizer.learn(len(part), size)
        if not len(batch) and self._types:
            yield self.batcher.from_columns({}, 0)


class MapBatches(Step):
    def __init__(self, function: Callable[[pa.RecordBatch], Any]) -> None:
        self._function = read_function("a step's function", function)

    def process(self, batch: pa.RecordBatch, first_row: int) -> Output:
        result = self._function(batch) if len(batch) else None
        return None if result is None else map(partial(_marked_like, batch), as_batches(result))


class Select(Step):
    """`choose` maps each column that goes out to the one that it comes from."""

    def __init__(self, choose: Callable[[list[str]], Sequence[tuple[str, str]]]) -> None:
        self._choose = choose

    def process(self, batch: pa.RecordBatch, first_row: int) -> Output:
        if not (chosen := self._choose(batch.schema.names)):
            raise InputError("it leaves no columns")
        return _renamed(batch.select([old for _, old in chosen]), [new for new, _ in chosen])


def keeping(wanted: Sequence[str], names: list[str]) -> list[tuple[str, str]]:
    return [(name, require_column(name, names)) for name in wanted]


def dropping(unwanted: Sequence[str], names: list[str]) -> list[tuple[str, str]]:
    dropped = {require_column(name, names) for name in unwanted}
    return [(name, name) for name in names if name not in dropped]


def renaming(new_names: Mapping[str, str], names: list[str]) -> list[tuple[str, str]]:
    renamed = {require_column(old, names): new for old, new in new_names.items()}
    return [(renamed.get(name, name), name) for name in names]


class Union(Step):
    """The runner passes it one input after another. It renames columns, so that `ID` and `id` become one."""

    def open(self, run: RunContext) -> None:
        super().open(run)
        self._seen: dict[str, None] = {}

    def process(self, batch: pa.RecordBatch, first_row: int) -> Output:
        names = batch.schema.names
        found = pair_columns(names, self._seen)
        names = [found.get(name, name) for name in names]
        self._seen |= dict.fromkeys(names)
        return _renamed(batch, names)


def _renamed(batch: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
    require_distinct(names)
    fields = [field.with_name(name) for field, name in zip(batch.schema, names, strict=True)]
    return pa.RecordBatch.from_arrays(batch.columns, schema=pa.schema(fields))


def _with_column(
    batch: pa.RecordBatch, name: str, values: pa.Array, mark: Mapping[bytes, bytes] | None = None
) -> pa.RecordBatch:
    """Without a `mark` of its own, it is untyped if it replaces a column that was."""
    replaced = find_column(name, batch.schema.names)
    field = pa.field(replaced or name, values.type, metadata=mark or None)
    if replaced is None:
        return batch.append_column(field, values)
    made = batch.set_column(batch.schema.get_field_index(replaced), field, values)
    return _marked_like(batch, made) if mark is None else made


def _marked_like(source: pa.RecordBatch, made: pa.RecordBatch) -> pa.RecordBatch:
    """A CSV column of undeclared type is still that after a trip through Python."""
    marks = {field.name: field.metadata for field in source.schema if field.metadata}
    fields = [f.with_metadata(marks[f.name]) if f.name in marks and is_text(f.type) else f for f in made.schema]
    return pa.RecordBatch.from_arrays(made.columns, schema=pa.schema(fields))
