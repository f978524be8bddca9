"""What the start of a CSV file says: its separator, where its header is, and its column names."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import NamedTuple

from ....core.errors import InputError

SEPARATORS = ",;\t|"
SAMPLE_ROWS = 100
MOST_TITLES = 10

_QUOTED = re.compile('(?:"[^"]*")+')
_SHAPES = {
    "year": r"(19|20)\d\d",
    "date": r"\d{1,4}([-./])\d\d?\1\d{1,4}([ T]\d.*)?",
    "number": r"[-+]?[.,]?\d[\d.,]*",
    "address": r"\S+@\S+\.\w+|https?://\S+",
    "hexadecimal": r"(?=.*\d)[0-9a-fA-F-]{12,}",
    "code": r"[A-Z]+[-_]?\d{3}[\dA-Z-]*",
}
_NO_VALUE = re.compile(r"\W*(n/?a?|nan|null|none|nil|unknown|missing|-?inf(inity)?|)\W*", re.IGNORECASE)
_FIGURE = re.compile(r"\s*[-+.]?\d")  # a number or a date

Recognise = Callable[[Sequence[str]], bool]  # whether these are the names that the caller expects


@dataclass(frozen=True)
class CsvOptions:
    """What the user has said about a file. None leaves it to be found."""

    separator: str | None = None
    encoding: str | None = None
    skip: int = 0
    header: bool | Sequence[str] | None = None
    nulls: Sequence[str] | None = None
    empty_rows: str | None = None
    decimal_comma: bool = False


@dataclass(frozen=True)
class CsvLayout:
    separator: str
    names: list[str]  # empty where the header has no name
    lines_above: int  # above the first row of values
    spaced: bool  # a space follows every separator
    nulls: Sequence[str]
    quotes_names: bool  # all of them
    quotes_values: bool  # all of them, as far as the first rows show


class _Record(NamedTuple):
    line: int
    fields: list[str]
    after_gap: bool  # an empty row stands between it and an earlier one

    @property
    def filled(self) -> int:
        return sum(bool(field.strip()) for field in self.fields)


def read_separator(separator: str) -> str:
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise InputError(f"the separator must be one ASCII character such as ';', not {separator!r}")
    return separator


def read_layout(lines: list[str], options: CsvOptions, recognise: Recognise | None) -> CsvLayout:
    separator, skip, header = options.separator, options.skip, options.header
    if skip < len(lines) and (told := re.fullmatch(r'"?sep=(.)"?\s*', lines[skip], re.IGNORECASE)):
        separator, skip = separator or read_separator(told[1]), skip + 1
    readings = {each: _records(lines, each, skip) for each in separator or SEPARATORS}
    given = None if header is None or isinstance(header, bool) else list(header)
    if not all(readings.values()):
        if not given:
            raise InputError("it is empty, with not even a header")
        return CsvLayout(separator or ",", given, skip, False, (), False, False)
    if options.decimal_comma and not separator and not _is_plainly_split_at_commas(readings):
        del readings[","]
    if header is not None or not (recognise and (found := _recognised(readings, recognise))):
        separator = separator or _choose(readings)
        found = separator, _header(readings[separator], separator) if header is None else readings[separator][0]
    separator, first = found
    if header is None or header is True:
        names, above = [name.strip() for name in first.fields], first.line
    else:
        names, above = given or [f"column{number}" for number in range(1, len(first.fields) + 1)], skip
    start = above if above == skip else max([skip, *(r.line for r in readings[separator] if r.line < first.line)])
    sample = _QUOTED.sub('"', "".join(lines[start : readings[separator][-1].line])).splitlines()
    top, *below = [line.rstrip().split(separator) for line in sample if line.strip(f" {separator}")] or [[""]]
    gaps = [cell[:1] for row in (top, *below) for cell in row[1:]]
    spaced = set(gaps) <= {" ", '"', ""} and any(cell[:1] == " " for cell in top[1:])
    quotes_names = all(cell.strip() == '"' for cell in top)
    quotes_values = all(cell.strip() == '"' for row in (top, *below) for cell in row)
    return CsvLayout(separator, names, above, spaced, options.nulls or (), quotes_names, quotes_values)


def _records(lines: list[str], separator: str, skip: int) -> list[_Record]:
    reader = csv.reader(lines[skip:], delimiter=separator, skipinitialspace=separator != " ")
    records: list[_Record] = []
    after_gap = False
    try:
        for fields in reader:
            if (record := _Record(skip + reader.line_num, fields, after_gap)).filled:
                records.append(record)
            after_gap = bool(records) and not record.filled
            if len(records) == SAMPLE_ROWS:
                break
    except csv.Error:  # a field over the module's limit, which a wide row is to the wrong separator
        return records or [_Record(skip + reader.line_num, [lines[skip + reader.line_num - 1]], False)]
    return records


def _names_figures(records: list[_Record]) -> bool:
    """Whether the first row is all words, and stands above a column of numbers or dates."""
    columns = zip(*(record.fields for record in records[1:]), strict=False)
    return not any(map(_FIGURE.match, records[0].fields)) and any(all(map(_FIGURE.match, each)) for each in columns)


def _recognised(readings: dict[str, list[_Record]], recognise: Recognise) -> tuple[str, _Record] | None:
    """The separator and header row that give the expected names. A title or a row of values may hold them too."""
    found = []
    for separator, records in readings.items():
        above = 0
        for number, record in enumerate(records):
            if recognise(record.fields):
                is_set_apart = record.filled > above or record.filled == above == 1 or record.after_gap
                below = records[number + 1].fields if 0 < number < len(records) - 1 else []
                is_a_note = recognise(below) and not any(map(_FIGURE.match, below))
                if not is_a_note and (is_set_apart or _names_figures(records[number:])):
                    found.append((separator, record))
            above = max(above, record.filled)
    return min(found, key=lambda each: (each[1].filled == 1, each[1].line, -len(each[1].fields)), default=None)


def _usual_width(records: list[_Record]) -> int:
    """The most common number of fields in a row; on a tie, the largest."""
    widths = Counter(len(record.fields) for record in records)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _merit(records: list[_Record]) -> tuple[bool, int, int]:
    """Ranks a separator: whether the first row has the usual width, how many rows have it, and that width."""
    usual = _usual_width(records[1:] or records)
    alike = sum(len(record.fields) == usual > 1 for record in records)
    return len(records[0].fields) == usual > 1, alike, usual


def _is_plainly_split_at_commas(readings: dict[str, list[_Record]]) -> bool:
    return [separator for separator, records in readings.items() if _merit(records)[0]] == [","]


def _choose(readings: dict[str, list[_Record]]) -> str:
    best, second, *_ = sorted(readings, key=lambda each: _merit(readings[each]), reverse=True)
    if _merit(readings[second])[:2] == (True, _merit(readings[best])[1]):
        raise InputError(f"its separator could be {best!r} or {second!r}")
    return best


def _header(records: list[_Record], separator: str) -> _Record:
    """The first row, unless what follows is plainly a table under a title."""
    used = max(number for record in records for number, field in enumerate(record.fields, 1) if field.strip())
    first, width = records[0], min(_usual_width(records[1:]), used)

    def is_title(record: _Record) -> bool:
        return len(record.fields) < width or (record.filled == 1 < width and bool(record.fields[0].strip()))

    for number, (record, below) in enumerate(pairwise(records[:MOST_TITLES])):
        if record.after_gap and not below.after_gap and not is_title(record) and _names_figures(records[number:]):
            if is_title(first):
                return record
            raise InputError(
                f"its header could be on line {first.line} or line {record.line}. "
                f"If it is on line {record.line}, pass skip={record.line - 1}; if not, header=True"
            )
    number = next((number for number, record in enumerate(records) if not is_title(record)), 0)
    if not number:
        return _unless_values(records)
    header = records[number]
    if width > 2 and all(title.filled == 1 for title in records[:number]) and _names_figures(records[number:]):
        return header
    is_values = any(map(_FIGURE.match, header.fields))
    raise InputError(
        f"line {first.line} names {first.filled} of the {width} fields that most rows have, split at {separator!r}. "
        + ("Name them all, or give the separator" if is_values else f"If it is a title, pass skip={header.line - 1}")
    )


def _shape(cell: str) -> str | None:
    """What kind of value it looks like. None for what could be a name."""
    return next((shape for shape, pattern in _SHAPES.items() if re.fullmatch(pattern, cell.strip())), None)


def _is_words(record: _Record) -> bool:
    return not any(map(_shape, record.fields))


def _unless_values(records: list[_Record]) -> _Record:
    """The first row, if it reads as names. Years or dates may be names, above values of another kind."""
    first = records[0]
    labels = len(list(takewhile(lambda record: record.fields[0].rstrip().endswith(":"), records[:MOST_TITLES])))
    shapes = list(map(_shape, first.fields))
    is_note = any(shapes) or (labels and not first.fields[-1].rstrip().endswith(":"))
    below = records[labels or 1 : MOST_TITLES]
    names = next((record for record in below if record.filled > 1 and _is_words(record)), None) if is_note else None
    if names and labels and any(shapes) and names is below[0]:
        return names  # under notes such as "Report date:,2027-01-04"
    wordy = list(takewhile(_is_words, records[:MOST_TITLES]))
    rest = [cell for record in records[len(wordy) :] for cell in record.fields if cell.strip()]
    if (
        not names
        and wordy[1:]
        and len(rest) > 1
        and all(map(_shape, rest))
        and not any(map(_NO_VALUE.fullmatch, wordy[-1].fields))
    ):
        names = wordy[-1]  # several rows of words, above nothing but figures
    if names:
        raise InputError(
            f"its header could be on line {first.line} or line {names.line}. "
            f"If it is on line {names.line}, pass skip={names.line - 1}; if not, header=True, or False if it has none"
        )
    for number, shape in enumerate(shapes):
        column = [_shape(cell) for record in records[1:] for cell in record.fields[number : number + 1] if cell.strip()]
        usual = max(column, key=column.count, default=shape)
        if shape and (usual == shape or (shape, usual) == ("number", "year") or (usual and len(shapes) == 1)):
            raise InputError(
                f"line {first.line} looks like values, not names. If the file has no header, pass header=False "
                "or header=[its column names]; if that line is the header, header=True"
            )
    return first
