"""What the user is told on standard error: failures without a traceback, and progress."""

import time
from collections.abc import Iterable, Iterator, Sized
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from rca_pipeline.core.text import printable

Item = TypeVar("Item")

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_SECONDS_BETWEEN_LINES = 15


class UserError(Exception):
    """A mistake the user can mend. The command line prints it and exits with 2."""

    def __init__(
        self, problem: str, *, file: Path | str = "", place: str = "", remedy: str = ""
    ) -> None:
        where = ", ".join(str(part) for part in (file, place) if part)
        message = f"{where}: {problem}" if where else problem
        super().__init__(f"{message.rstrip('.')}. {remedy}" if remedy else message)


class RunError(Exception):
    """Work that was asked for correctly and failed. The command line exits with 1."""


def warn(*texts: str) -> None:
    for text in texts:
        console.print(f"Warning: {printable(text)}")


def suggest(typed: str, known: Iterable[str]) -> str:
    """A remedy for an unknown name: the near miss, or else the choices."""
    by_folded = {name.casefold(): name for name in known}
    if near := get_close_matches(typed.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[near[0]]}'?"
    if not by_folded:
        return "None is defined; add one."
    return f"Choose from: {', '.join(sorted(by_folded.values()))}."


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items` under a bar on a terminal, and with a line now and then in a log."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    if not console.is_terminal:
        yield from _track_in_log(items, description, total)
        return
    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    # Model calls can be minutes apart, so the estimate looks back much further than by default.
    with Progress(*columns, console=console, transient=True, speed_estimate_period=3600) as bar:
        yield from bar.track(items, total=total, description=description)


def _track_in_log(items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
    started = last_line = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        if total and done < total and now - last_line >= _SECONDS_BETWEEN_LINES:
            left = timedelta(seconds=round((now - started) / done * (total - done)))
            console.print(f"{description}: {done}/{total}, about {left} left")
            last_line = now
