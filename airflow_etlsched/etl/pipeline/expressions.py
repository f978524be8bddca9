"""Formulas over columns, such as `col("price") * col("quantity") > 100`, worked out a batch at a time by Arrow."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...core.errors import InputError
from ..arrays import scalar, to_array
from ..column_types import MAX_DIGITS, convert, read_types
from ..fields import require_field
from .schemas import kind_of

MAX_DEPTH = 200
TYPES_ADVICE = "A CSV column is text unless its type is declared, as in types={'price': float}"

Operator = Callable[["Expression", object], "Expression"]


def _operator(function: Callable[..., Any], symbol: str, swapped: bool = False) -> Operator:
    def build(left: Expression, right: object) -> Expression:
        if right is None:
            raise InputError(f"`{symbol} None` is null for every row: use is_null()")
        operands = [left, as_expression(right)][:: -1 if swapped else 1]
        return _combined(partial(_on_like_kinds, function), operands, f"({operands[0]} {symbol} {operands[1]})")

    return build


def _on_like_kinds(function: Callable[..., Any], left: pa.Array, right: pa.Array) -> pa.Array:
    if isinstance(right, pa.StringScalar) and pa.types.is_temporal(left.type):
        right = convert("constant", pa.repeat(right, 1), left.type, 1)[0]
    kinds = {kind_of(left.type), kind_of(right.type)}
    if "null" in kinds:
        if function not in (pc.and_kleene, pc.or_kleene):
            return pa.nulls(len(left if isinstance(left, pa.Array) else right))
        return function(left.cast("bool"), right.cast("bool"))
    if len(kinds) > 1 and "text" in kinds:
        raise InputError(f"it mixes {' with '.join(sorted(kinds))}. {TYPES_ADVICE}")
    try:
        return function(left, right)
    except pa.ArrowInvalid as problem:
        if "precision" not in str(problem):
            raise
    # Arrow allows for the most digits that a result could need, where the values at hand need far fewer.
    left, right = (
        each.cast(pa.decimal256(MAX_DIGITS - 1, each.type.scale)) if pa.types.is_decimal(each.type) else each
        for each in (left, right)
    )
    result = function(left, right)
    return result.cast(pa.decimal128(MAX_DIGITS, result.type.scale)) if pa.types.is_decimal(result.type) else result


def _divide(left: pa.Array, right: pa.Array) -> pa.Array:
    """Arrow would make 3 of 7 / 2."""
    if "text" in (kind_of(left.type), kind_of(right.type)):
        raise InputError(f"text cannot be divided. {TYPES_ADVICE}")
    return pc.divide_checked(left.cast("float64", safe=False), right.cast("float64", safe=False))


class Expression:
    """Combine these with arithmetic, comparisons, `&`, `|` and `~`. A null operand makes a null result."""

    def __init__(self, evaluate: Callable[[pa.RecordBatch, int], Any], text: str, depth: int = 0) -> None:
        if depth > MAX_DEPTH:
            raise InputError(f"an expression may be nested {MAX_DEPTH} deep: for many alternatives use isin()")
        self._evaluate, self._text, self._depth = evaluate, text, depth

    def __repr__(self) -> str:
        return self._text

    def __bool__(self) -> bool:
        raise InputError("use &, | and ~ in place of and, or and not, with brackets: (col('a') > 1) & (col('b') < 2)")

    def evaluate(self, batch: pa.RecordBatch, first_row: int) -> pa.Array:
        result = self._evaluate(batch, first_row)
        return pa.repeat(result, len(batch)) if isinstance(result, pa.Scalar) else result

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

        def contains(column: pa.Array) -> pa.Array:
            if pa.types.is_null(column.type) or pa.types.is_null(wanted.type):
                return pc.and_(column.is_null(), scalar(wanted.null_count > 0))
            return _on_like_kinds(lambda left, right: pc.is_in(left, value_set=right), column, wanted)

        return _combined(contains, [self], f"{self}.isin(...)")

    def __invert__(self) -> Expression:
        return _combined(lambda flags: pc.invert(flags.cast("bool")), [self], f"~{self}")

    def __neg__(self) -> Expression:
        return 0 - self

    __add__, __radd__ = _operator(pc.add_checked, "+"), _operator(pc.add_checked, "+", True)
    __sub__, __rsub__ = _operator(pc.subtract_checked, "-"), _operator(pc.subtract_checked, "-", True)
    __mul__, __rmul__ = _operator(pc.multiply_checked, "*"), _operator(pc.multiply_checked, "*", True)
    __truediv__, __rtruediv__ = _operator(_divide, "/"), _operator(_divide, "/", True)
    __and__, __or__ = _operator(pc.and_kleene, "&"), _operator(pc.or_kleene, "|")
    __lt__, __le__ = _operator(pc.less, "<"), _operator(pc.less_equal, "<=")
    __gt__, __ge__ = _operator(pc.greater, ">"), _operator(pc.greater_equal, ">=")
    __eq__, __ne__ = _operator(pc.equal, "=="), _operator(pc.not_equal, "!=")  # type: ignore[assignment]


def _combined(function: Callable[..., Any], operands: list[Expression], text: str) -> Expression:
    def evaluate(batch: pa.RecordBatch, first_row: int) -> Any:
        values = [operand._evaluate(batch, first_row) for operand in operands]
        try:
            return function(*values)
        except (InputError, pa.ArrowException) as problem:
            if isinstance(problem, pa.ArrowNotImplementedError):
                if pa.types.is_null(values[0].type):  # no row so far has had a value to tell its type
                    return pa.nulls(len(batch))
                if any(kind_of(value.type) == "text" for value in values):
                    raise InputError(f"{text} does not work on text. {TYPES_ADVICE}") from None
            raise InputError(f"{text}: {problem}") from None

    return Expression(evaluate, text[:200], 1 + max(operand._depth for operand in operands))


def col(name: str) -> Expression:
    """A column, by name."""
    return Expression(lambda batch, _: batch.column(require_field(name, batch.schema.names)), name)


def as_expression(value: object) -> Expression:
    if isinstance(value, Expression):
        return value
    constant = scalar(value)
    return Expression(lambda *_: constant, repr(value))
