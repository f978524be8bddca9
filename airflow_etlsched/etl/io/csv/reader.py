"""A CSV file as blocks of text columns. Arrow splits a block that is regular, and `irregular.py` any other."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import accumulate, islice, takewhile
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ....core.errors import InputError
from ...options import read_encoding
from ..arrays import scalar, to_array
from .irregular import ROW_SIZE, BadRow, split_rows
from .layout import SAMPLE_ROWS, CsvLayout, Recognise, read_layout

BLOCK_SIZE = 1 << 20  # characters, and then to the end of a row
HEADER_SIZE = 1 << 20
LINES_TO_CLOSE = 1000  # a block that ends inside quotes takes up to this many more

_COMPRESSION = {b"\x1f\x8b\x08": "gzip", b"BZh": "bz2", b"(\xb5/": "zstd"}


class CsvReader:
    """Empty rows are left out, and an empty field is null. `label` stands for the file in errors."""

    def __init__(
        self,
        path: str,
        label: str,
        *,
        encoding: str | None = None,
        separator: str | None = None,
        skip: int = 0,
        recognise: Recognise | None = None,
        decimal_comma: bool = False,
    ) -> None:
        self._path, self._label, encoding = path, label, read_encoding(encoding)
        with open(path, "rb") as file:
            self._compression = _COMPRESSION.get(file.read(3))
        self._encoding = encoding or "utf-8"
        with self._explained():
            with pa.input_stream(path, self._compression) as stream:
                self._encoding = encoding or json.detect_encoding(stream.read(4))  # by the byte-order mark
            with self._text() as text:
                lines = list(islice(io.StringIO(text.read(HEADER_SIZE), newline=""), skip + 10 * SAMPLE_ROWS))
            if lines and "\0" in lines[0]:
                raise UnicodeError
            self.layout = read_layout(lines, separator, skip, recognise, decimal_comma)
            "".join(self.layout.names).encode()  # raises for bytes that could not be decoded

    def blocks(self, size: int = BLOCK_SIZE, quoted_empty_is_null: bool = True) -> Iterator[list[pa.Array]]:
        arrow = _ArrowSplitter(self.layout, quoted_empty_is_null)
        with self._explained(), self._text() as text:
            following = _Lines(text)
            list(islice(following, self.layout.header_line))
            while True:
                start = following.position
                if not (block := following.block(min(size, ROW_SIZE // 4))):
                    return
                try:
                    columns = arrow.split(block) or self._split_slowly(block, following, quoted_empty_is_null)
                except BadRow as bad:
                    raise InputError(f"line {self._line_at(start) + bad.line:,}: {bad}") from None
                except UnicodeEncodeError:
                    line = self._line_at(start + _first_undecoded(block))
                    raise InputError(f"line {line:,}: {self._wrong_encoding()}") from None
                if columns and len((columns := _without_empty_rows(columns))[0]):
                    yield columns

    def _split_slowly(self, block: str, following: _Lines, quoted_empty_is_null: bool) -> list[pa.Array]:
        columns = zip(*split_rows(block, following, self.layout), strict=True)
        cells = ([cell or None for cell in column] if quoted_empty_is_null else column for column in columns)
        return [to_array(each).cast(pa.string()) for each in cells]

    def _text(self) -> TextIO:
        encoding = "utf-8-sig" if self._encoding == "utf-8" else self._encoding
        return io.TextIOWrapper(pa.input_stream(self._path, self._compression), encoding, "surrogateescape", "")

    def _line_at(self, position: int) -> int:
        """Lines are counted only once something is wrong."""
        with self._text() as text:
            ends = accumulate(map(len, _Lines(text)))
            return 1 + sum(1 for _ in takewhile(lambda end: end <= position, ends))

    def _wrong_encoding(self) -> str:
        return f"it is not {self._encoding} text; if it is CSV, give its encoding, such as cp1252"

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError as problem:
            raise InputError(f"{self._label}: {problem}") from None
        except UnicodeError:
            raise InputError(f"{self._label}: {self._wrong_encoding()}") from None
        except OSError as problem:
            if not self._compression:
                raise
            raise InputError(f"{self._label}: it is damaged or cut short: {problem}") from None


class _Lines(Iterator[str]):
    def __init__(self, text: TextIO) -> None:
        self._read, self._read_line = text.read, partial(text.readline, ROW_SIZE + 1)
        self.position = 0

    def __next__(self) -> str:
        if not (line := self._read_line()):
            raise StopIteration
        self.position += len(line)
        return line

    def block(self, size: int) -> str:
        """Whole lines, and as a rule whole rows."""
        parts = [self._read(size)]
        self.position += len(parts[0])
        parts.append(next(self, ""))
        quotes = sum(part.count('"') for part in parts if '"' in part)
        stop = self.position + size
        while quotes % 2 and self.position < stop and len(parts) < LINES_TO_CLOSE and (line := next(self, "")):
            parts.append(line)
            quotes += line.count('"')
        return "".join(parts)


class _ArrowSplitter:
    def __init__(self, layout: CsvLayout, quoted_empty_is_null: bool) -> None:
        self._spaced = layout.spaced
        self._names = [str(number) for number in range(len(layout.names))]
        self._parsing = pyarrow.csv.ParseOptions(delimiter=layout.separator, newlines_in_values=True)
        self._converting = pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(self._names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=quoted_empty_is_null,
        )
        ends = f"\\x{ord(layout.separator):02x}\\r\\n"
        field = f'(?:"(?:[^"]|"")*"|[^"{ends}][^{ends}]*|)'
        self._well_quoted = f"\\A(?:{field}[{ends}])*\\z"

    def split(self, block: str) -> list[pa.Array] | None:
        """None unless it can be trusted: after a stray quote, Arrow takes the rows that follow for one value."""
        encoded = block.encode()  # raises for bytes that could not be decoded
        if self._spaced or len(block) > ROW_SIZE:
            return None
        data = _between_line_ends(encoded)
        if '"' in block and not pc.match_substring_regex(_as_one_value(data), self._well_quoted)[0].as_py():
            return None
        reading = pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=self._names)
        with suppress(pa.ArrowInvalid):
            # Not `read_csv`, which takes over SIGINT and SIGTERM and now and then loses one.
            with pyarrow.csv.open_csv(pa.BufferReader(data), reading, self._parsing, self._converting) as reader:
                table = reader.read_all()
            return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
        return None


def _between_line_ends(text: bytes) -> pa.Buffer:
    """Without them Arrow drops a first U+FEFF, and may take a last empty field for "".

    The memory is Arrow's: its own thread may be the last to let go of it, and must not need Python then.
    """
    data = pa.allocate_buffer(len(text) + 2)
    with memoryview(data).cast("B") as view:
        view[:1], view[1:-1], view[-1:] = b"\n", text, b"\n"
    return data


def _as_one_value(data: pa.Buffer) -> pa.Array:
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, to_array([0, len(data)]).buffers()[1], data])


def _first_undecoded(block: str) -> int:
    return next((at for at, character in enumerate(block) if "\udc80" <= character <= "\udcff"), len(block))


def is_blank(column: pa.Array) -> pa.Array:
    return pc.fill_null(pc.equal(pc.utf8_trim_whitespace(column), scalar("")), scalar(True))


def _without_empty_rows(columns: list[pa.Array]) -> list[pa.Array]:
    first = columns[0]
    if not first.null_count and pc.all(pc.ascii_is_alnum(first)).as_py():  # as most keys are
        return columns
    blank = None
    for column in columns:  # the first one nearly always settles it
        blank = is_blank(column) if blank is None else pc.and_(blank, is_blank(column))
        if not blank.true_count:
            return columns
    return [column.filter(pc.invert(blank)) for column in columns]
