"""What the commands share: the study file's argument, and rows as a table, CSV or JSON."""

import csv
import json
import math
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic_core import to_jsonable_python
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rca_pipeline.core.text import printable, spreadsheet_safe

if TYPE_CHECKING:
    from rca_pipeline.study.study import Study


StudyPath = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]

Rows = Iterable[Sequence[object]]


def open_study(file: Path) -> "Study":
    from rca_pipeline.study.study import load_study  # Not at the top, so that --help is quick.

    return load_study(file)


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def print_rows(columns: Sequence[str], rows: Rows, form: Format = Format.TABLE) -> None:
    {Format.TABLE: _print_table, Format.CSV: _print_csv, Format.JSON: _print_json}[form](
        columns, rows
    )


def _print_table(columns: Sequence[str], rows: Rows) -> None:
    cells = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in columns:
        table.add_column(Text(printable(name)), overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    # In a pipe or a file, a row stays on one line.
    widest = sum(max(map(cell_len, column)) + 3 for column in zip(columns, *cells, strict=True))
    Console(width=None if sys.stdout.isatty() else widest).print(table)


def _print_csv(columns: Sequence[str], rows: Rows) -> None:
    def safe(cell: object) -> object:
        shown = printable(cell) if isinstance(cell, str) and sys.stdout.isatty() else cell
        return spreadsheet_safe(shown)

    writer = csv.writer(sys.stdout)
    writer.writerow(map(safe, columns))
    writer.writerows(map(safe, row) for row in rows)


def _print_json(columns: Sequence[str], rows: Rows) -> None:
    sys.stdout.write("[")
    for index, row in enumerate(rows):
        record = dict(zip(columns, map(_plain, row), strict=True))
        sys.stdout.write((",\n" if index else "") + json.dumps(record))
    sys.stdout.write("]\n")


def _plain(value: object) -> object:
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {str(key): _plain(inner) for key, inner in value.items()}
    return to_jsonable_python(value, fallback=str, bytes_mode="hex")
