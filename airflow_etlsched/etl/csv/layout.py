"""What the start of a CSV file says: its separator, where its header is, and its column names."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...core.errors import InputError

SEPARATORS = ",;\t|"
SAMPLE_ROWS = 100

_FIGURE = re.compile(r"\s*[-+.]?\d")  # a number or a date

Recognise = Callable[[Sequence[str]], bool]  # whether these are the names that the caller expects


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]  # empty where the header has no name
    header_line: int  # counted from 1; the last line, if the header takes several
    spaced: bool  # a space follows the separators


class _Record(NamedTuple):
    line: int
    fields: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(field.strip()) for field in self.fields)


def read_separator(separator: str) -> str:
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise InputError(f"the separator must be one ASCII character such as ';', not {separator!r}")
    return separator


def read_layout(lines: list[str], separator: str | None, skip: int, recognise: Recognise | None) -> Layout:
    if skip < len(lines) and (told := re.fullmatch(r'"?sep=(.)"?\s*', lines[skip], re.IGNORECASE)):
        separator, skip = separator or read_separator(told[1]), skip + 1
    readings = {each: _records(lines, each, skip) for each in separator or SEPARATORS}
    if not all(readings.values()):
        raise InputError("it is empty, with not even a header")
    if not (recognise and (found := _recognised(readings, recognise))):
        separator = separator or _choose(readings)
        found = separator, _header(readings[separator], separator)
    separator, (line, names) = found
    after_separators = lines[line - 1].rstrip().split(separator)[1:]
    spaced = all(text[:1] in ' "' for text in after_separators) and any(text[:1] == " " for text in after_separators)
    return Layout(separator, [name.strip() for name in names], line, spaced)


def _records(lines: list[str], separator: str, skip: int) -> list[_Record]:
    reader = csv.reader(lines[skip:], delimiter=separator, skipinitialspace=separator != " ")
    records: list[_Record] = []
    try:
        for fields in reader:
            if (record := _Record(skip + reader.line_num, fields)).filled:
                records.append(record)
            if len(records) == SAMPLE_ROWS:
                break
    except csv.Error:  # a field over the module's limit, which a wide row is to the wrong separator
        return records or [_Record(skip + reader.line_num, [lines[skip + reader.line_num - 1]])]
    return records


def _recognised(readings: dict[str, list[_Record]], recognise: Recognise) -> tuple[str, _Record] | None:
    """That settles the separator too. Only titles, which have fewer cells, may stand above it."""
    found = []
    for separator, records in readings.items():
        above = 0
        for record in records:
            if (record.filled > above or record.filled == above == 1) and recognise(record.fields):
                found.append((separator, record))
            above = max(above, record.filled)
    # A title may be a column's name and nothing else.
    return min(found, key=lambda each: (each[1].filled == 1, each[1].line, -len(each[1].fields)), default=None)


def _usual_width(records: list[_Record]) -> int:
    """Of widths that are equally common, the widest."""
    widths = Counter(len(record.fields) for record in records)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _choose(readings: dict[str, list[_Record]]) -> str:
    """The separator that cuts the first row and the others alike, into the most fields."""

    def merit(separator: str) -> tuple[bool, int, int]:
        records = readings[separator]
        first, usual = len(records[0].fields), _usual_width(records[1:] or records)
        return first == usual > 1, usual, first

    best, *others = sorted(readings, key=merit, reverse=True)
    if merit(best)[0] and merit(best) == merit(others[0]):
        raise InputError(f"its separator could be {best!r} or {others[0]!r}")
    return best


def _header(records: list[_Record], separator: str) -> _Record:
    """The first row, unless that is a title over what are plainly names: words, above a column of figures."""
    used = max(number for record in records for number, field in enumerate(record.fields, 1) if field.strip())
    first, width = records[0], min(_usual_width(records[1:]), used)

    def is_title(record: _Record) -> bool:
        return len(record.fields) < width or (record.filled == 1 and bool(record.fields[0].strip()))

    below = [record for record in records if not is_title(record)]
    if not is_title(first) or not below:
        return first
    header, *body = below
    columns = zip(*(record.fields for record in body), strict=False)
    if not any(map(_FIGURE.match, header.fields)) and any(all(map(_FIGURE.match, column)) for column in columns):
        return header
    raise InputError(
        f"line {first.line} names {first.filled} of the {width} fields that most rows have, split at {separator!r}. "
        f"If it is a title, remove it or pass skip={header.line - 1}"
    )
