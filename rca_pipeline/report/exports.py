"""A table as files: CSV and LaTeX as the page shows it, and CSV of the store's rows behind it.

A LaTeX table fits a page 7 inches wide and 9 high, with booktabs alone. TeX cannot be asked here,
so widths are reckoned, a little high, from the widths of its letters.
"""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from rca_pipeline.core.text import printable, shipped, spreadsheet_safe
from rca_pipeline.report.sheets import Sheet
from rca_pipeline.report.wording import MINUS, MISSING

_NUMBER = re.compile(rf"[+{MINUS}]?[\d,]*\.?\d+(e[+{MINUS}]\d+)?%?")
_AS_A_NUMBER = str.maketrans({MINUS: "-", "+": "", ",": ""})
_PAGE_POINTS, _PAGE_LINES = 7 * 72, 62
_FONT_POINTS, _GAP_POINTS = 8, 6
_LONGEST_WORD = 14
"""A longer one may be broken."""
_EMS = {
    **dict.fromkeys(" .,:;!'()[]|·-fijlrstI", 0.42),
    **dict.fromkeys(f"ABCDEFGHKLNOPQRSTUVXYZ&+=<>#w{MINUS}", 0.85),
    **dict.fromkeys("%@mMW\N{INFINITY}\N{EM DASH}\N{HORIZONTAL ELLIPSIS}", 1.1),
}
_USUAL_EMS = 0.6
_SIGNS = str.maketrans(shipped("report/templates/latex.yaml")["signs"])
_NOT_IN_THE_FONT = re.compile(
    "[^ -~\xc0-\xcf\xd1-\xdd\xdf-\xef\xf1-\xfd\xff£·κ€"
    f"\u2014\u2018\u2019\u201c\u201d\u2026\N{INFINITY}{MINUS}{MISSING}]"
)
_LONG_WORD = re.compile(rf"\S{{{_LONGEST_WORD + 1},}}")
_SYLLABLE = re.compile(rf".{{0,{_LONGEST_WORD - 1}}}?[-_./:]|.{{1,{_LONGEST_WORD}}}")


class Part(NamedTuple):
    """Some columns of a table, with a text for each row. Beyond `size` rows it is continued."""

    head: str
    rows: list[str]
    size: int
    later_head: str = ""
    tail: str = ""


def as_text(parts: list[Part]) -> str:
    """The page's script writes the same from the rows that its reader has chosen."""
    return "".join(
        (later_head if start else head) + "".join(rows[start : start + size]) + tail
        for head, rows, size, later_head, tail in parts
        for start in range(0, len(rows) or 1, size)
    )


def raw_csv(sheet: Sheet) -> str:
    """The unrounded rows of the store that the table was made from."""
    records = sheet.records or sheet.rows
    rows = [*records[:1], *(record.values() for record in records)]
    return "".join(_csv_line(map(spreadsheet_safe, row)) for row in rows)


def as_csv(sheet: Sheet) -> list[Part]:
    """The rows and wording of the page. A figure stands alone, with what was beside it after it."""
    columns: list[list[object]] = []
    for field, *cells in zip(sheet.fields, *sheet.cells, strict=True):
        if field.kind == "text":
            columns.append([_guarded(each.written) for each in (field, *cells)])
            continue
        columns.append([_guarded(field.written), *(_figure(cell.text) for cell in cells)])
        for at, bound in enumerate(("low", "high") if any(cell.bounds for cell in cells) else ()):
            figures = (_figure(cell.bounds[at]) if cell.bounds else "" for cell in cells)
            columns.append([_guarded(f"{field.title}, {bound}"), *figures])
        if any(details := [_guarded(cell.detail) for cell in cells]):
            columns.append([_guarded(f"{field.title}, note"), *details])
    head, *rows = map(_csv_line, zip(*columns, strict=True))
    return [Part(head, rows, len(rows) + 1)]


def _figure(text: str) -> object:
    if _NUMBER.fullmatch(text):
        return text.translate(_AS_A_NUMBER)
    return "" if text == MISSING else _guarded(text)


def _guarded(text: str) -> object:
    return spreadsheet_safe(printable(text))


def _csv_line(cells: Iterable[object]) -> str:
    csv.writer(line := io.StringIO()).writerow(cells)
    return line.getvalue()


class _Column(NamedTuple):
    side: str
    texts: list[str]
    """Its heading, then its cells."""

    @property
    def least(self) -> float:
        """The width of its longest word."""
        words = {word for text in self.texts for word in re.split("[ \u200b]", text)}
        return max(map(_width, words))


def as_latex(sheet: Sheet, title: str) -> list[Part]:
    """As floats: one, or several where it would not fit a page. Each has the headings and notes."""
    columns, key = [], []
    for field, *cells in zip(sheet.fields, *sheet.cells, strict=True):
        # A heat map's columns are too narrow for their names, which go beneath it.
        key += [f"{field.title}: {field.detail}."] if field.kind == "heat" and field.detail else []
        texts = [field.title if field.kind == "heat" else field.written]
        texts += [cell.written for cell in cells]
        columns.append(_Column("l" if field.kind == "text" else "r", list(map(_plain, texts))))
    caption, notes = _plain(f"{title}. {sheet.caption}"), _plain(" ".join([*key, *sheet.notes]))
    return [_floats(group, caption, notes) for group in _side_by_side(columns)]


def _floats(columns: list[_Column], caption: str, notes: str) -> Part:
    rows: list[str] = []
    widths, heights = _widths(columns), []
    for texts in zip(*(column.texts for column in columns), strict=True):
        cells = zip(texts, widths, columns, strict=True)
        rows.append(" & ".join(_cell(*cell, "t" if rows else "b") for cell in cells) + " \\\\\n")
        heights.append(max(map(_lines, texts, widths)))
    room = _PAGE_LINES - _lines(notes, _PAGE_POINTS) - 2 * _lines(caption, _PAGE_POINTS)
    first, later = (
        f"\\begin{{table*}}\n\\centering\n\\caption{{{caption.translate(_SIGNS)}{continued}}}\n"
        f"\\smallskip\\fontsize{{{_FONT_POINTS}}}{{9.5}}\\selectfont\n"
        f"\\setlength{{\\tabcolsep}}{{{_GAP_POINTS // 2}pt}}\n"
        f"\\begin{{tabular}}{{{''.join(column.side for column in columns)}}}\n"
        f"\\toprule\n{rows[0]}\\midrule\n"
        for continued in ("", " (Continued.)")
    )
    beneath = f"\\par\\smallskip\\raggedright {notes.translate(_SIGNS)}\n" if notes else ""
    tail = f"\\bottomrule\n\\end{{tabular}}\n{beneath}\\end{{table*}}\n"
    # However the reader orders them, as many rows fit as of the tallest.
    totals = accumulate(sorted(heights[1:], reverse=True), initial=heights[0])
    return Part(first, rows[1:], max(1, sum(total <= room for total in totals) - 1), later, tail)


def _side_by_side(columns: list[_Column]) -> Iterator[list[_Column]]:
    """Groups of columns that fit the page. Each begins with those that name the rows."""
    naming = 2 if [column.side for column in columns[:3]] == list("llr") else 1
    names, rest = columns[:naming], columns[naming:]
    if len(rest) < 2 or sum(column.least + _GAP_POINTS for column in columns) <= _PAGE_POINTS:
        yield columns
    else:
        yield from _side_by_side([*names, *rest[: len(rest) // 2]])
        yield from _side_by_side([*names, *rest[len(rest) // 2 :]])


def _widths(columns: list[_Column]) -> list[float]:
    """Spare room goes first to cells that need little more, so that few wrap; then to headings."""
    widths = [column.least for column in columns]
    for first in (1, 0):
        wanted = [max(map(_width, column.texts[first:]), default=0) for column in columns]
        order = sorted(range(len(columns)), key=lambda index: wanted[index] - widths[index])
        for done, index in enumerate(order):
            spare = _PAGE_POINTS - sum(widths) - _GAP_POINTS * len(columns)
            widths[index] += max(0, min(wanted[index] - widths[index], spare / (len(order) - done)))
    return widths


def _cell(text: str, width: float, column: _Column, anchor: str) -> str:
    if _lines(text, width) == 1:
        return text.replace("\u200b", "").translate(_SIGNS)
    ragged = r"\raggedright" if column.side == "l" else r"\raggedleft"
    return rf"\parbox[{anchor}]{{{width:.0f}pt}}{{{ragged}\strut {text.translate(_SIGNS)}\strut}}"


def _plain(text: str) -> str:
    """On one line, in letters that pdfLaTeX has, and with places to break its long words."""
    text = " ".join(printable(text).split())
    text = _NOT_IN_THE_FONT.sub(lambda found: f"[U+{ord(found[0]):04X}]", text)
    return _LONG_WORD.sub(lambda found: "\u200b".join(_SYLLABLE.findall(found[0])), text)


def _width(text: str) -> float:
    return _FONT_POINTS * sum(_EMS.get(sign, _USUAL_EMS) for sign in text.replace("\u200b", ""))


def _lines(text: str, width: float) -> int:
    """How many it takes, when each is filled with as many words as fit."""
    if _width(text) <= width + 1e-6:
        return 1
    lines, used = 0, math.inf
    for word in re.split("(?<=[ \u200b])", text):
        if used + _width(word.rstrip()) > width + 1e-6:
            lines, used = lines + 1, 0
        used += _width(word)
    return lines
