"""The slow, forgiving way through a CSV file. The csv module will not do: it cannot tell "" from an empty field."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

from ...core.errors import InputError

ROW_BYTES = 2**24

_INSIDE_QUOTES = '[^"]*(?:""[^"]*)*'


def wrong_encoding(label: str, encoding: str) -> InputError:
    return InputError(f"{label} is not Parquet, nor {encoding} text: if it is CSV, give its encoding, such as cp1252")


def tidy_csv(path: Path, skip: int, separator: str, width: int, label: str, target: Path) -> None:
    """Copy the rows with commas, one kind of line end and no blank lines, or say which line is wrong."""
    with (
        path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as source,
        target.open("w", encoding="utf-8", newline="") as copy,
    ):
        for number, fields in _rows(source, skip, separator, label):
            if len(fields) != width and not "".join(fields).strip('" \t\x1a'):
                continue
            if len(fields) < width or any(fields[width:]):
                raise InputError(
                    f"{label}, line {number:,}: {len(fields)} fields where the header has {width}; "
                    "is the file cut short, or a separator not quoted?"
                )
            try:
                copy.write(",".join(fields[:width]) + "\n")
            except UnicodeError:
                raise wrong_encoding(f"line {number:,} of {label}", "utf-8") from None


def _rows(source: TextIO, skip: int, separator: str, label: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line, and its fields as they are written in a file with commas."""
    mark = re.escape(separator[0])
    between = re.compile(mark + (" ?" if separator[1:] else ""))
    field = re.compile(f'("{_INSIDE_QUOTES}") *(?={mark}|\\Z)|(?!")([^{mark}]*)')
    unclosed = re.compile(f'"{_INSIDE_QUOTES}')
    lines = islice(enumerate(source, 1), skip, None)
    for number, row in lines:
        if len(row) > ROW_BYTES:
            raise InputError(f"{label}, line {number:,}: the row is over {ROW_BYTES >> 20} MiB")
        text, at, fields = row.rstrip("\r\n"), 0, []
        while True:
            if found := field.match(text, at):
                quoted, bare = found.groups()
                fields.append(quoted or (bare and '"' + bare.replace('"', '""') + '"'))
                if not (gap := between.match(text, found.end())):
                    break
                at = gap.end()
            elif unclosed.fullmatch(text, at):
                row += _until_closed(lines, f"{label}, line {number:,}")
                text = row.rstrip("\r\n")
            else:
                raise InputError(f"{label}, line {number:,}: a quote inside a quoted value must be doubled")
        yield number, fields


def _until_closed(lines: Iterator[tuple[int, str]], place: str) -> str:
    taken, size = [], 0
    for _, line in lines:
        taken.append(line)
        if '"' in line.replace('""', ""):
            return "".join(taken)
        if (size := size + len(line)) > ROW_BYTES:
            raise InputError(f"{place}: a quote is not closed, or the row is over {ROW_BYTES >> 20} MiB")
    raise InputError(f"{place}: a quote is not closed; is the file cut short?")
