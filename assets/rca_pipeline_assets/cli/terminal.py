"""What the commands share: the study file's argument, and rows or an attempt as plain text."""

import csv
import json
import math
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo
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

from rca_pipeline.core.domain import Attempt, Hypothesis, Message
from rca_pipeline.core.text import printable, spreadsheet_safe

if TYPE_CHECKING:
    from rca_pipeline.study.study import Study


StudyPath = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]

Rows = Iterable[Sequence[object]]

_COLOURS = {"system": "magenta", "user": "cyan", "assistant": "green", "tool": "yellow"}
Line = tuple[str, str]
"""Text and its style."""


def open_study(file: Path) -> "Study":
    from rca_pipeline.study.study import load_study  # Not at the top, so that --help is quick.

    return load_study(file)


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False)]


def print_rows(columns: Sequence[str], rows: Rows, form: Format = Format.TABLE) -> None:
    printers = {Format.TABLE: _print_table, Format.CSV: _print_csv, Format.JSON: _print_json}
    printers[form](columns, rows)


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


def print_attempt(title: str, attempt: Attempt, zone: tzinfo, *, system_prompt: bool) -> None:
    lines = [(title, "bold")]
    for message in attempt.transcript:
        if system_prompt or message.role != "system":
            lines += _message(message)
    for rank, hypothesis in enumerate(attempt.hypotheses, start=1):
        lines += _hypothesis(rank, hypothesis, zone)
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    for text, style in (*lines, *_outcome(attempt)):
        console.print(printable(text), style=style)


def _indented(text: str, margin: str = "  ") -> str:
    """So that no message can pass for one of the headings."""
    return textwrap.indent(printable(text), margin)


def _message(message: Message) -> Iterator[Line]:
    phase = f" ({message.phase})" if message.phase else ""
    yield f"\n{message.role.upper()}{phase}", f"bold {_COLOURS[message.role]}"
    if message.reasoning:
        yield _indented(message.reasoning, "  thinking: "), "dim"
    if message.content:
        yield _indented(message.content), ""
    for call in message.tool_calls:
        values = (
            f"{name}={json.dumps(value, ensure_ascii=False)}"
            for name, value in call.arguments.items()
        )
        yield _indented(f"calls {call.name}({', '.join(values)})"), _COLOURS["tool"]


def _hypothesis(rank: int, cause: Hypothesis, zone: tzinfo) -> Iterator[Line]:
    yield f"\nHYPOTHESIS {rank}", "bold"
    parts = {
        "Location": cause.location,
        "Fault type": cause.fault_type,
        "Time": f"{cause.time.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}" if cause.time else "",
        "What": cause.description,
        "Why": cause.justification,
        "Path": "; ".join(map(str, cause.path)) or cause.path_text,
    }
    yield from ((_indented(f"{name}: {text}"), "") for name, text in parts.items() if text)


def _outcome(attempt: Attempt) -> Iterator[Line]:
    usage = attempt.usage
    yield f"\nSTATUS {attempt.status}", "bold green" if attempt.status == "ok" else "bold red"
    if attempt.detail:
        yield _indented(attempt.detail), ""
    if usage.calls:
        tokens = f"{usage.prompt_tokens:,} tokens read and {usage.completion_tokens:,} written"
        yield f"  {usage.calls} calls, {attempt.steps} steps, {tokens}, {usage.seconds:.1f} s", ""
    if attempt.cut_alert_ids:
        yield f"  Alerts left out of the prompt for lack of room: {len(attempt.cut_alert_ids)}", ""
    if settings := ", ".join(f"{name}={value}" for name, value in attempt.provenance.items()):
        yield _indented(settings), "dim"
