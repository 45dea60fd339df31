"""The raw layouts that a simulation can be written in, each a module with a `LAYOUT`, and the
writing of CSV files from queries, which they share."""

import csv
import importlib
import pkgutil
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rca_pipeline.core.messages import UserError, suggest
from rca_pipeline.core.text import sql_text
from rca_pipeline.simulator.scenario import Vocabulary
from rca_pipeline.simulator.simulation import Piece, Simulation
from rca_pipeline.store.database import Database, open_database

LEVELS = {"Service_Instance": "pod", "Host": "node", "Service": "service", "Database": "service"}


@dataclass(frozen=True)
class Layout:
    words: Vocabulary
    write: Callable[[Simulation, Path], None]
    """Writes telemetry and labels into an empty folder."""
    dataset: Mapping[str, str] = field(default_factory=lambda: {"format": "openrca"})
    """Its entry in a study file that lies in the same folder, without `path`."""


def layout_named(name: str) -> Layout:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    if name.casefold() not in names:
        raise UserError(f"unknown layout '{name}'", place="--layout", remedy=suggest(name, names))
    layout: Layout = importlib.import_module(f"{__name__}.{name.casefold()}").LAYOUT
    return layout


def pieces_in_sql(simulation: Simulation) -> Iterator[tuple[Piece, Database]]:
    with open_database() as database:
        for piece in simulation.pieces():
            for name in ("logs", "spans", "metrics"):
                database.register(name, getattr(piece, name))
            yield piece, database


def write_queries(simulation: Simulation, folder: Path, queries: Mapping[str, str]) -> None:
    """Keys are file names, which may hold `{day}`. Queries read `logs`, `spans` and `metrics`."""
    part = folder / "part.csv"
    for piece, database in pieces_in_sql(simulation):
        for name, query in queries.items():
            file = folder / name.format(day=piece.day)
            file.parent.mkdir(parents=True, exist_ok=True)
            database.execute(f"COPY ({query}) TO {sql_text(part)} (HEADER {not file.exists()})")
            with part.open("rb") as rows, file.open("ab") as whole:
                shutil.copyfileobj(rows, whole)
            part.unlink()


def write_rows(file: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with file.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, lineterminator="\n").writerows([header, *rows])


def write_openrca(simulation: Simulation, folder: Path, queries: Mapping[str, str]) -> None:
    """Keys are names such as `trace_span`, whose first word is the file's folder."""
    files = {
        f"telemetry/{{day:%Y_%m_%d}}/{name.partition('_')[0]}/{name}.csv": query
        for name, query in queries.items()
    }
    write_queries(simulation, folder, files)
    records = (
        (
            *(LEVELS[fault.entity_type], fault.location, int(fault.start.timestamp())),
            *(f"{fault.start:%Y-%m-%d %H:%M:%S}", fault.reason),
        )
        for fault in simulation.faults
    )
    header = ("level", "component", "timestamp", "datetime", "reason")
    write_rows(folder / "record.csv", header, records)


def points(names: Mapping[str, str]) -> str:
    """A FROM clause: the points of these metrics, each under its `name` in the layout."""
    cases = " ".join(f"WHEN {sql_text(old)} THEN {sql_text(new)}" for old, new in names.items())
    return f"FROM (SELECT *, CASE metric {cases} END AS name FROM metrics WHERE name IS NOT NULL)"


SERVICE_MINUTES = """FROM (
    SELECT time, service, max(value) FILTER (metric = 'requests') AS requests,
        max(value) FILTER (metric = 'success_rate') AS success_rate,
        max(value) FILTER (metric = 'response_ms') AS response_ms
    FROM metrics WHERE entity_type = 'Service' GROUP BY ALL ORDER BY ALL)"""
"""A FROM clause: one row for each service and minute."""

SECONDS = "epoch_ms(time) // 1000"
