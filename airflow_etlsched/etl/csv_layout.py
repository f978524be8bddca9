"""What the start of a CSV file says: its separator, where its header is, and its column names."""

from __future__ import annotations

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from ..core.errors import InputError
from .fields import require_distinct

SEPARATORS = ",;\t|"
SAMPLE_ROWS = 50


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]  # empty where the header has no name
    header_line: int  # counted from 1; the last line, if the header takes several
    has_rows: bool
    spaced: bool  # a space follows every separator


def read_layout(lines: list[str], separator: str | None, skip: int) -> Layout:
    if skip < len(lines) and (told := re.fullmatch(r'"?sep=(.)"?\s*', lines[skip], re.IGNORECASE)):
        separator, skip = separator or told[1], skip + 1
    readings = {each: _records(lines, each, skip) for each in separator or SEPARATORS}
    if not all(readings.values()) and not separator:
        readings = {each: records for each, records in readings.items() if not records}
    separator = separator or _choose(readings)
    if not (records := readings[separator]):
        raise InputError("it has no header row")
    (header_line, header), *body = records
    width = _usual_width(body)
    if len(header) < width and (line := next(number for number, fields in body if len(fields) == width)):
        raise InputError(
            f"line {header_line} has {len(header)} of the {width} fields that most rows have, split at {separator!r}. "
            f"If the header is on line {line}, pass skip={line - 1}; if the file has another separator, pass that"
        )
    names = [name.strip() for name in header]
    require_distinct([name for name in names if name])
    after_separators = lines[header_line - 1].rstrip().split(separator)[1:]
    spaced = any(after_separators) and all(text[:1] in ' "' for text in after_separators)
    return Layout(separator, names, header_line, bool(body), spaced and f"{separator} " in lines[header_line - 1])


Records = list[tuple[int, list[str]]]  # each with its line number


def _records(lines: list[str], separator: str, skip: int) -> Records:
    reader = csv.reader(lines[skip:], delimiter=separator, skipinitialspace=separator != " ")
    filled = ((skip + reader.line_num, fields) for fields in reader if "".join(fields).strip())
    return list(islice(filled, SAMPLE_ROWS))


def _usual_width(records: Records) -> int:
    """Of widths that are equally common, the widest."""
    widths = Counter(len(fields) for _, fields in records)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _choose(readings: dict[str, Records]) -> str:
    """The separator that cuts the header and the rows alike, into the most fields."""

    def merit(separator: str) -> tuple[bool, int, int]:
        records = readings[separator]
        header, usual = len(records[0][1]) if records else 0, _usual_width(records[1:] or records)
        return header == usual > 1, usual, header

    best, *others = sorted(readings, key=merit, reverse=True)
    if others and merit(best)[0] and merit(best) == merit(others[0]):
        raise InputError(f"its separator could be {best!r} or {others[0]!r}: pass one as `separator`")
    return best
