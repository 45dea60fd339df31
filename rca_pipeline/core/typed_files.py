"""Small tables that people type or save: their header, below whatever title stands above it, and
their records, of which none is dropped."""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from rca_pipeline.core import times
from rca_pipeline.core.files import CUT_SHORT, read_typed_text
from rca_pipeline.core.messages import UserError

MAX_TITLE_LINES = 30
SEPARATORS = (",", ";", "\t", "|")
Aliases = Mapping[str, Sequence[str]]

MAX_LINE_CHARACTERS = 2**20
Value = TypeVar("Value")

_INVISIBLE = str.maketrans({"\xa0": " ", "\u202f": " ", "\0": "", "\ufeff": "", "\u200b": ""})
_UNDECODED = re.compile("[\udc80-\udcff]")
_RULE = re.compile(r":?-{3,}:?")
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))


def column_key(name: str) -> str:
    """A column's name without regard to case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: tuple[str, ...]
    is_padded: bool = False
    """Whether a space follows each separator."""

    def position(self, column: str) -> int:
        return [name.casefold() for name in self.names].index(column.casefold())

    def positions(self, spellings: Iterable[str]) -> list[int]:
        """Where the first of `spellings` that the header holds stands."""
        keys = [column_key(name) for name in self.names]
        for wanted in map(column_key, spellings):
            if wanted in keys:
                return [index for index, key in enumerate(keys) if key == wanted]
        return []


NO_HEADER = Header(1, ",", ())


def possible_headers(lines: Iterable[str]) -> Iterator[Header]:
    """Each of the first lines under each separator, the one that gives most columns first."""
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES + 1), start=1):
        text = line[: csv.field_size_limit()].partition("\r")[0]
        split = (_header(number, text, separator) for separator in SEPARATORS if text)
        yield from sorted(split, key=lambda header: -len(header.names))


def _header(number: int, text: str, separator: str) -> Header:
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    is_padded = text.count(f"{separator} ") >= len(cells) - 1 > 0
    return Header(number, separator, tuple(name.strip() for name in cells), is_padded)


def find_header(
    path: Path,
    lines: Iterable[str],
    required: Sequence[str],
    optional: Sequence[str],
    aliases: Aliases,
) -> tuple[Header, dict[str, int]]:
    """The line that names most of the columns asked for, and the position of each."""

    def located(header: Header) -> dict[str, list[int]]:
        names = (*required, *optional)
        found = {name: header.positions([name, *aliases.get(name, ())]) for name in names}
        return {name: positions for name, positions in found.items() if positions}

    def fit(header: Header) -> tuple[int, int]:
        found = located(header)
        return sum(name in found for name in required), len(found)

    candidates = [header for header in possible_headers(lines) if any(header.names)]
    remedy = f"The header row needs {', '.join(required)}"
    remedy += f"; it may have {', '.join(optional)}." if optional else "."
    if not candidates:
        raise UserError("is empty", file=path, place="line 1", remedy=remedy)
    header = max(candidates, key=fit)
    found, place = located(header), f"line {header.line}"
    if missing := [name for name in required if name not in found]:
        seen = ", ".join(filter(None, header.names))[:200]
        problem = f"has no column '{missing[0]}' (found: {seen})"
        raise UserError(problem, file=path, place=place, remedy=remedy)
    for name, positions in found.items():
        if len(positions) > 1:
            problem = f"columns {positions[0] + 1} and {positions[1] + 1} are both '{name}'"
            raise UserError(problem, file=path, place=place, remedy="Rename or remove one.")
    return header, {name: positions[0] for name, positions in found.items()}


class Record(NamedTuple):
    line: int
    text: str
    cells: list[str]
    problem: str = ""


@dataclass(frozen=True)
class Row:
    file: Path
    line: int
    """The line of the file on which the row begins."""
    cells: Mapping[str, str]

    def __getitem__(self, column: str) -> str:
        """The trimmed text; empty where the file lacks this optional column."""
        return self.cells.get(column, "")

    def error(self, column: str, problem: str, remedy: str = "") -> UserError:
        place = f"line {self.line}, column {column}"
        return UserError(problem, file=self.file, place=place, remedy=remedy)

    def need(self, column: str) -> str:
        if not self[column]:
            remedy = "Fill it in, or delete the row if it is not data, such as units or a note."
            raise self.error(column, "is empty", remedy)
        return self[column]


@dataclass(frozen=True)
class TypedTable:
    file: Path
    columns: tuple[str, ...]
    """Those of the columns asked for that the file has, spelt as they were asked for."""
    rows: tuple[Row, ...]
    other_columns: tuple[str, ...] = ()

    def time(
        self,
        row: Row,
        column: str,
        zone: tzinfo,
        *,
        unit: times.TimeUnit | None = None,
        order: times.DateOrder | None = None,
    ) -> datetime:
        """The cell as a UTC time. The file's other dates settle whether day or month is first."""
        return _parsed(
            row,
            column,
            lambda text: times.parse_time(text, zone, unit=unit, order=order or self._order),
        )

    def number(self, row: Row, column: str) -> float:
        """The cell as a number. The column's other cells settle what a comma means."""
        return _parsed(row, column, lambda text: times.parse_number(text, self._marks[column]))

    @cached_property
    def _order(self) -> times.DateOrder | None:
        return times.date_order(cell for row in self.rows for cell in row.cells.values())

    @cached_property
    def _marks(self) -> dict[str, str | None]:
        return {name: times.decimal_mark(row[name] for row in self.rows) for name in self.columns}


def _parsed(row: Row, column: str, parse: Callable[[str], Value]) -> Value:
    try:
        return parse(row.need(column))
    except ValueError as error:
        raise row.error(column, str(error)) from None


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Aliases | None = None,
    *,
    keep_empty: bool = False,
) -> TypedTable:
    """Read the named columns, whatever the separator, encoding, title and spelling of the header.

    `aliases` gives other names for a column, best first. A row that is empty in these columns is
    left out; with `keep_empty`, only a blank line is.
    """
    lines = read_typed_text(path).split("\n")
    header, positions = find_header(path, lines, required, optional, aliases or {})
    rows = []
    body, padded = lines[header.line :], replace(header, is_padded=True)
    for record in records(body, padded, header.line + 1, is_ragged=True):
        cells, place = [tidy(cell) for cell in record.cells], f"line {record.line}"
        if record.problem:
            raise UserError(record.problem, file=path, place=place, remedy="Correct the row.")
        if not record.text.strip(" ") or (any(cells) and is_decoration(record, header)):
            continue
        if any(cells[len(header.names) :]):
            problem = f"has {len(cells)} cells, but the header has {len(header.names)}"
            remedy = f"Put quotes around text that holds {header.separator!r}."
            raise UserError(problem, file=path, place=place, remedy=remedy)
        named = {name: cells[at] if at < len(cells) else "" for name, at in positions.items()}
        if keep_empty or any(named.values()):
            rows.append(Row(path, record.line, named))
    others = (name for at, name in enumerate(header.names) if name and at not in positions.values())
    return TypedTable(path, tuple(positions), tuple(rows), tuple(others))


def records(
    lines: Sequence[str], header: Header, first_line: int, *, is_ragged: bool = False
) -> Iterator[Record]:
    """A broken record costs its first line only, so an open quote cannot swallow the rows below.

    Unless the table `is_ragged`, a record must have as many cells as the header.
    """
    split = partial(csv.reader, delimiter=header.separator, skipinitialspace=header.is_padded)
    start, width = 0, len(header.names)
    while start < len(lines):
        reader = split((f"{lines[at]}\n" for at in range(start, len(lines))), strict=True)
        try:
            cells, problem = next(reader), ""
        except csv.Error as error:
            # A stray quote within one line does no harm as long as the cells still add up.
            is_stray = reader.line_num == 1 and "expected after" in str(error)
            cells = next(split([lines[start].partition("\r")[0]])) if is_stray else []
            problem = "" if is_stray else f"a quote is not closed where its cell ends ({error})"
        if not (problem or is_ragged) and (len(cells) < width or any(cells[width:])):
            problem = f"torn: {len(cells)} fields, not {width}"
        elif _UNDECODED.search("".join(cells)):
            problem = "not UTF-8 text"
        end = start + (1 if problem else reader.line_num)
        # Only a file's last line lacks its end.
        problem = f"{CUT_SHORT}, {problem}" if problem and end == len(lines) else problem
        if len(lines[start]) > MAX_LINE_CHARACTERS:
            problem = f"longer than the limit of {MAX_LINE_CHARACTERS:,} bytes"
        yield Record(first_line + start, "\n".join(lines[start:end]), cells, problem)
        start = end


def tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).translate(_INVISIBLE).strip()


def is_decoration(record: Record, header: Header) -> bool:
    """Whether a row is empty, a comment, a code fence, a rule, a total or the header again."""
    cells = [cell.strip() for cell in record.cells or [record.text]]
    filled = [cell for cell in cells if cell]
    if all(_RULE.fullmatch(cell) for cell in filled) or tuple(cells) == header.names:
        return True
    if filled[0].startswith(("# ", "```")) or (len(filled) == 1 and filled[0].startswith("#")):
        return len(filled) == 1 or len(cells) != len(header.names)
    is_total = _TOTAL.fullmatch(cells[0]) is not None
    return is_total and not any(letter.isalpha() for cell in cells[1:] for letter in cell)
