"""The choices that the function, the command and the operator share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from ...core.errors import InputError
from ..options import read_encoding

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Names: TypeAlias = str | Sequence[str]
EngineChoice: TypeAlias = "str | SparkSession"
OnStep: TypeAlias = Callable[[str], object]

MEMORY_LIMIT = "1.5GB"
FORMATS = ("parquet", "csv")


@dataclass(frozen=True)
class Options:
    key: Sequence[str]
    ignore: Sequence[str] = ()
    max_shrink: float | None = None
    format: str = "parquet"
    encoding: str | None = None
    for_spreadsheet: bool = False
    engine: EngineChoice = "duckdb"
    memory_limit: str = MEMORY_LIMIT
    progress: OnStep | None = None

    def __post_init__(self) -> None:
        if not self.key:
            raise InputError("name at least one key column")
        if self.format not in FORMATS:
            raise InputError(f"the result must be .parquet or .csv, not {'.' + self.format!r}")
        if self.for_spreadsheet and self.format != "csv":
            raise InputError("only a CSV result can be written for a spreadsheet")
        if isinstance(self.engine, str) and self.engine not in ("duckdb", "spark"):
            raise InputError(f"the engine must be duckdb or spark, not {self.engine!r}")
        object.__setattr__(self, "encoding", read_encoding(self.encoding))

    def announce(self, step: str) -> None:
        if self.progress:
            self.progress(step)


def read_share(share: float | str | None) -> float | None:
    """Such as 0.25 or "25%". Empty text, as a template may leave, is no choice."""
    if share is None or not (text := str(share).strip()):
        return None
    try:
        value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if 0 <= value <= 1:
            return value
    except ValueError:
        pass
    raise InputError(f"max_shrink must be from 0 to 1, or from 0% to 100%, not {text!r}")
