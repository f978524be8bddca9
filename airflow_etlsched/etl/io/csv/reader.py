"""A CSV file as blocks of text columns. Arrow splits a block that is regular, and `irregular.py` any other."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import accumulate, islice, takewhile
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ....core.errors import InputError
from .irregular import ROW_SIZE, BadRow, split_rows
from .layout import SAMPLE_ROWS, CsvLayout, CsvOptions, Recognise, read_layout

BLOCK_SIZE = 1 << 20  # characters, and then to the end of a row
HEADER_SIZE = 1 << 20
LINES_TO_CLOSE = 1000  # a block that ends inside quotes takes up to this many more

_COMPRESSION = {b"\x1f\x8b\x08": "gzip", b"BZh": "bz2", b"(\xb5/": "zstd"}


class CsvReader:
    """An empty field is null, and "" is the empty string. `label` stands for the file in errors."""

    def __init__(self, path: str, label: str, options: CsvOptions, recognise: Recognise | None = None) -> None:
        self._path, self._label, self._options, encoding = path, label, options, options.encoding
        with open(path, "rb") as file:
            self._compression = _COMPRESSION.get(file.read(3))
        self._encoding = encoding or "utf-8"
        with self._explained():
            with pa.input_stream(path, self._compression) as stream:
                self._encoding = encoding or json.detect_encoding(stream.read(4))  # by the byte-order mark
            with self._text() as text:
                lines = list(islice(io.StringIO(text.read(HEADER_SIZE), newline=""), options.skip + 10 * SAMPLE_ROWS))
            if lines and "\0" in lines[0]:
                raise UnicodeError
            self.layout = read_layout(lines, options, recognise)
            "".join(self.layout.names).encode()  # raises for bytes that could not be decoded

    def blocks(self, size: int = BLOCK_SIZE) -> Iterator[list[pa.Array]]:
        blocks = map(self._with_quoted_nulls, self._split(size))
        kept = map(_without_empty_rows, blocks) if self._options.empty_rows == "skip" else self._judged(blocks)
        return (columns for columns in kept if len(columns[0]))

    def _judged(self, blocks: Iterator[list[pa.Array]]) -> Iterator[list[pa.Array]]:
        """Empty rows are left out, but with one column, a null is written as an empty line too.

        A program that quotes the header does not scatter empty lines. In any other file they are in doubt.
        """
        alone, gap = len(self.layout.names) == 1, False
        if self._options.empty_rows == "null" or (alone and (self.layout.quotes_names or self.layout.nulls)):
            yield from blocks
            return
        for columns in blocks:
            kept = _without_empty_rows(columns)
            if alone:
                lines = columns[0]
                if lines.null_count:  # a line of spaces is not in doubt
                    lines = lines.filter(pc.or_(lines.is_null(), pc.is_in(lines, kept[0])))
                if len(kept[0]) and (gap or lines[: len(kept[0])].null_count):
                    raise InputError(
                        f"{self._label}: it has one column, so an empty line between its values could be a null. "
                        "Pass empty_rows='null' or empty_rows='skip'"
                    )
                gap = gap or lines.null_count > 0
            yield kept

    def _with_quoted_nulls(self, columns: list[pa.Array]) -> list[pa.Array]:
        """A file that quotes every field has no other way to write a null."""
        nulls = self._options.nulls
        if not (self.layout.quotes_values or "" in (nulls or ())):
            return columns
        markers = pa.array([""] if nulls is None else nulls if self.layout.quotes_values else [""], pa.string())
        found = [pc.is_in(column, markers) for column in columns]
        if not any(each.true_count for each in found) or (nulls is None and self._has_bare_nulls):
            return columns
        return [pc.if_else(is_null, None, column) for is_null, column in zip(found, columns, strict=True)]

    @cached_property
    def _has_bare_nulls(self) -> bool:
        blocks = self._split(BLOCK_SIZE)
        filled = blocks if len(self.layout.names) == 1 else map(_without_empty_rows, blocks)
        return any(column.null_count for columns in filled for column in columns)

    def _split(self, size: int) -> Iterator[list[pa.Array]]:
        with self._explained(), self._text() as text:
            following = _Lines(text)
            list(islice(following, self.layout.lines_above))
            while True:
                start = following.position
                if not (block := following.block(min(size, ROW_SIZE // 4))):
                    return
                try:
                    columns = _split_quickly(block, self.layout) or _split_slowly(block, following, self.layout)
                except BadRow as bad:
                    raise InputError(f"line {self._line_at(start) + bad.line:,}: {bad}") from None
                except UnicodeEncodeError:
                    line = self._line_at(start + _first_undecoded(block))
                    raise InputError(f"line {line:,}: {self._wrong_encoding()}") from None
                if columns:
                    yield columns

    def _text(self) -> TextIO:
        encoding = "utf-8-sig" if self._encoding == "utf-8" else self._encoding
        return io.TextIOWrapper(pa.input_stream(self._path, self._compression), encoding, "surrogateescape", "")

    def _line_at(self, position: int) -> int:
        """The line of a character position. Lines are counted only for an error message."""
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
        """Reads about `size` characters, up to the end of a line and, if it is near, of a quoted value."""
        parts = [self._read(size)]
        self.position += len(parts[0])
        parts.append(next(self, ""))
        quotes = sum(part.count('"') for part in parts if '"' in part)
        stop = self.position + size
        while quotes % 2 and self.position < stop and len(parts) < LINES_TO_CLOSE and (line := next(self, "")):
            parts.append(line)
            quotes += line.count('"')
        return "".join(parts)


def _split_slowly(block: str, following: _Lines, layout: CsvLayout) -> list[pa.Array]:
    return [pa.array(cells, pa.string()) for cells in zip(*split_rows(block, following, layout), strict=True)]


def _split_quickly(block: str, layout: CsvLayout) -> list[pa.Array] | None:
    """None unless Arrow can be trusted: after a stray quote, it takes the rows that follow for one value."""
    encoded = block.encode()  # raises for bytes that could not be decoded
    if layout.spaced or len(block) > ROW_SIZE:
        return None
    ends = f"\\x{ord(layout.separator):02x}\\r\\n"
    field = f'(?:"(?:[^"]|"")*"|[^"{ends}][^{ends}]*|)'
    if '"' in block and not pc.match_substring_regex(encoded, f"\\A(?:{field}[{ends}])*{field}\\z").as_py():
        return None
    with suppress(pa.ArrowInvalid):
        return split_regular(encoded, len(layout.names), layout.separator, layout.nulls)
    return None


def split_regular(rows: bytes, width: int, separator: str = ",", nulls: Sequence[str] = ()) -> list[pa.Array]:
    """Whole, well-quoted rows of UTF-8, as text columns."""
    # Without a line end on each side, Arrow drops a first U+FEFF, and may take a last empty field for "".
    # The memory is Arrow's: its own thread may be the last to let go of it, and must not need Python then.
    last = b"" if rows.endswith(b"\n") else b"\n"
    data = pa.allocate_buffer(1 + len(rows) + len(last))
    with memoryview(data).cast("B") as view:
        view[:1], view[1 : 1 + len(rows)], view[1 + len(rows) :] = b"\n", rows, last
    names = [str(number) for number in range(width)]
    reading = pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names)
    parsing = pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=width > 1)
    converting = pyarrow.csv.ConvertOptions(
        check_utf8=False,
        column_types=dict.fromkeys(names, pa.string()),
        null_values=["", *nulls],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    # Not `read_csv`, which takes over SIGINT and SIGTERM and now and then loses one.
    with pyarrow.csv.open_csv(pa.BufferReader(data), reading, parsing, converting) as reader:
        table = reader.read_all().slice(int(width == 1))
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]


def _first_undecoded(block: str) -> int:
    return next((at for at, character in enumerate(block) if "\udc80" <= character <= "\udcff"), len(block))


def is_blank(column: pa.Array) -> pa.Array:
    return pc.fill_null(pc.equal(pc.utf8_trim_whitespace(column), ""), True)


def _without_empty_rows(columns: list[pa.Array]) -> list[pa.Array]:
    first = columns[0]
    if not first.null_count and pc.all(pc.ascii_is_alnum(first)).as_py():  # as most keys are
        return columns
    if len(columns) == 1:  # where "" is a value
        return [first.filter(pc.or_kleene(pc.invert(is_blank(first)), pc.equal(first, "")))]
    blank = None
    for column in columns:  # the first one nearly always settles it
        blank = is_blank(column) if blank is None else pc.and_(blank, is_blank(column))
        if not blank.true_count:
            return columns
    return [column.filter(pc.invert(blank)) for column in columns]
