"""Formulas over columns, such as `col("price") * col("quantity") > 100`, worked out a batch at a time by Arrow."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...core.errors import InputError
from ..io.arrays import to_array
from ..io.columns import find_column, require_column
from ..io.schemas import kind_of
from ..io.types import convert, read_types
from .operands import divide, is_in, on_like_kinds
from .untyped import MARKS, TYPES_ADVICE, refuse_figures_as_text

MAX_DEPTH = 200

Operator = Callable[["Expression", object], "Expression"]


def _operator(function: Callable[..., Any], symbol: str, swapped: bool = False) -> Operator:
    def build(left: Expression, right: object) -> Expression:
        if right is None:
            raise InputError(f"`{symbol} None` is null for every row: use is_null()")
        operands = [left, as_expression(right)][:: -1 if swapped else 1]
        return _combined(
            partial(on_like_kinds, function), operands, f"({operands[0]} {symbol} {operands[1]})", symbol[0] in "<>"
        )

    return build


class Expression:
    """Combine these with arithmetic, comparisons, `&`, `|` and `~`. A null operand makes a null result."""

    def __init__(
        self, evaluate: Callable[[pa.RecordBatch, int], Any], text: str, depth: int = 0, column: str | None = None
    ) -> None:
        if depth > MAX_DEPTH:
            raise InputError(f"an expression may be nested {MAX_DEPTH} deep: for many alternatives use isin()")
        self._evaluate, self._text, self._depth = evaluate, text, depth
        self.column = column  # that it starts from, unless it has been cast since

    def __repr__(self) -> str:
        return self._text

    def __bool__(self) -> bool:
        raise InputError("use &, | and ~ in place of and, or and not, with brackets: (col('a') > 1) & (col('b') < 2)")

    def evaluate(self, batch: pa.RecordBatch, first_row: int) -> pa.Array:
        result = self._evaluate(batch, first_row)
        return pa.repeat(result, len(batch)) if isinstance(result, pa.Scalar) else result

    def untyped_source(self, batch: pa.RecordBatch) -> pa.Field | None:
        """The column of undeclared type, if any, that any text that it gives comes from."""
        name = self.column and find_column(self.column, batch.schema.names)
        return batch.schema.field(name) if name and batch.schema.field(name).metadata in MARKS else None

    def apply(self, function: Callable[..., Any], *operands: object, **options: object) -> Expression:
        """Any function of `pyarrow.compute`, as in `col("name").apply(pc.utf8_upper)`."""
        others = [as_expression(each) for each in operands]
        return _combined(partial(function, **options), [self, *others], f"{function.__name__}({self})")

    def cast(self, to: object) -> Expression:
        (wanted,) = read_types({self._text: to}).values()
        return Expression(
            lambda batch, first_row: convert(self._text, self.evaluate(batch, first_row), wanted, first_row),
            self._text,
            self._depth + 1,
        )

    def is_null(self) -> Expression:
        return self.apply(pc.is_null)

    def isin(self, values: Iterable[object]) -> Expression:
        wanted = to_array([values] if isinstance(values, str) else list(values))
        return _combined(partial(is_in, wanted=wanted), [self], f"{self}.isin(...)")

    def __invert__(self) -> Expression:
        return _combined(lambda flags: pc.invert(flags.cast("bool")), [self], f"~{self}")

    def __neg__(self) -> Expression:
        return 0 - self

    __add__, __radd__ = _operator(pc.add_checked, "+"), _operator(pc.add_checked, "+", True)
    __sub__, __rsub__ = _operator(pc.subtract_checked, "-"), _operator(pc.subtract_checked, "-", True)
    __mul__, __rmul__ = _operator(pc.multiply_checked, "*"), _operator(pc.multiply_checked, "*", True)
    __truediv__, __rtruediv__ = _operator(divide, "/"), _operator(divide, "/", True)
    __and__, __or__ = _operator(pc.and_kleene, "&"), _operator(pc.or_kleene, "|")
    __lt__, __le__ = _operator(pc.less, "<"), _operator(pc.less_equal, "<=")
    __gt__, __ge__ = _operator(pc.greater, ">"), _operator(pc.greater_equal, ">=")
    __eq__, __ne__ = _operator(pc.equal, "=="), _operator(pc.not_equal, "!=")  # type: ignore[assignment]


def _combined(function: Callable[..., Any], operands: list[Expression], text: str, orders: bool = False) -> Expression:
    def evaluate(batch: pa.RecordBatch, first_row: int) -> Any:
        values = [operand._evaluate(batch, first_row) for operand in operands]
        try:
            if orders and all(kind_of(value.type) == "text" for value in values):
                for field in (operand.untyped_source(batch) for operand in operands):
                    if field is not None:
                        refuse_figures_as_text(field, *values)
            result = _called(function, values, len(batch))
        except (InputError, pa.ArrowException) as problem:
            is_text = any(kind_of(value.type) == "text" for value in values)
            if is_text and isinstance(problem, pa.ArrowNotImplementedError):
                raise InputError(f"{text} does not work on text. {TYPES_ADVICE}") from None
            raise InputError(f"{text}: {problem}") from None
        if isinstance(values[0], pa.Array) and not (isinstance(result, pa.Array) and len(result) == len(batch)):
            raise InputError(f"{text} does not give a value for each row: for a total, use aggregate()")
        return result

    return Expression(evaluate, text[:200], 1 + max(operand._depth for operand in operands), operands[0].column)


def _called(function: Callable[..., Any], values: list[Any], rows: int) -> Any:
    """Calls the function, allowing for columns that have the null type because all their values so far are null."""
    try:
        return function(*values)
    except pa.ArrowException:
        if not any(isinstance(value, pa.NullArray) for value in values):
            raise
    if known := [value.type for value in values if not pa.types.is_null(value.type)]:
        with suppress(pa.ArrowNotImplementedError):
            return function(*(value.cast(known[-1]) if pa.types.is_null(value.type) else value for value in values))
    return pa.nulls(rows)


def col(name: str) -> Expression:
    """A column, by name."""
    return Expression(lambda batch, _: batch.column(require_column(name, batch.schema.names)), name, column=name)


def as_expression(value: object) -> Expression:
    if isinstance(value, Expression):
        return value
    constant = to_array([value])[0]
    return Expression(lambda *_: constant, repr(value))
