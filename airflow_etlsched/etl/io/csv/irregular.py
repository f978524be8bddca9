"""The slow, forgiving way through rows that Arrow would refuse or misread.

The csv module will not do: it cannot tell "" from an empty field.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from itertools import chain

from .layout import CsvLayout

ROW_SIZE = 2**24  # characters
TOO_LONG = f"the row is over {ROW_SIZE >> 20} MiB"

_INSIDE_QUOTES = '[^"]*+(?:""[^"]*+)*+'

Row = list[str | None]  # None is a field without quotes that is empty or a null marker


class BadRow(Exception):
    """`line` counts from 0, in the block."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def split_rows(block: str, following: Iterator[str], layout: CsvLayout) -> Iterator[Row]:
    """The rows that start in the block, all as wide as the header. The last may take some of the following lines."""
    width = len(layout.names)
    for line, fields in _split(block, following, layout):
        if len(fields) != width and not "".join(filter(None, fields)).strip(" \t\x1a"):
            continue
        if len(fields) < width or any(fields[width:]):
            doubt = "is the file cut short, or a separator not quoted?"
            raise BadRow(line, f"{len(fields)} fields where the header has {width}; {doubt}")
        yield fields[:width]


def _split(block: str, following: Iterator[str], layout: CsvLayout) -> Iterator[tuple[int, Row]]:
    mark = re.escape(layout.separator)
    between = re.compile(mark + '(?: +(?=")| )?' * layout.spaced)
    nulls = {"", *layout.nulls}
    field = re.compile(f'"({_INSIDE_QUOTES})" *?(?={mark}|\\Z)|(?!")([^{mark}]*)')
    unclosed = re.compile(f'"{_INSIDE_QUOTES}')
    own = list(io.StringIO(block, newline=""))
    lines = enumerate(chain(own, following))
    last = -1
    while last + 1 < len(own):
        first, rest = next(lines)
        last, size, text, at = first, len(rest), rest.rstrip("\r\n"), 0
        if size > ROW_SIZE:
            raise BadRow(first, TOO_LONG)
        if '"' not in text:
            yield first, [None if each in nulls else each for each in between.split(text)]
            continue
        fields: Row = []
        while True:
            if found := field.match(text, at):
                bare = None if found[2] in nulls else found[2]
                fields.append(bare if found[1] is None else found[1].replace('""', '"'))
                if not (gap := between.match(text, found.end())):
                    break
                at = gap.end()
            elif unclosed.fullmatch(text, at):
                taken = _until_closed(lines, first, ROW_SIZE - size)
                last, size = last + len(taken), size + sum(map(len, taken))
                rest = "".join([rest[at:], *taken])
                text, at = rest.rstrip("\r\n"), 0
            else:
                raise BadRow(first, "a quote inside a quoted value must be doubled, or one before it is not closed")
        yield first, fields


def _until_closed(lines: Iterator[tuple[int, str]], first: int, room: int) -> list[str]:
    taken = []
    for _, line in lines:
        taken.append(line)
        if (room := room - len(line)) < 0:
            raise BadRow(first, f"a quote is not closed, or {TOO_LONG}")
        if '"' in line.replace('""', ""):
            return taken
    raise BadRow(first, "a quote is not closed; is the file cut short?")
