"""What a dataset's format must offer, and help for those of published datasets. Each format is a
registered subclass of `Source`."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from rca_pipeline.core.domain import Alert, Edge, KnowledgeGraph, Modality, Node, SystemFacts
from rca_pipeline.core.files import read_typed_text
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.registry import Decorator
from rca_pipeline.core.truth import Truth
from rca_pipeline.sources.facts import FACTS_FILE, load_facts, read_topology
from rca_pipeline.sources.intake import Intake
from rca_pipeline.store.database import Database
from rca_pipeline.study.arms import SOURCES
from rca_pipeline.study.datasets import DatasetSpec

Value = TypeVar("Value")
_REMEDY = "Correct it, or fetch the file again."


@dataclass(frozen=True)
class Unit:
    """Raw files that are read together, and read again only when one of them changes."""

    files: Sequence[Path]
    read: Callable[[Intake], None]
    settings: object = None
    """Whatever else the rows depend on, such as a time zone, as a JSON-like value."""
    day: date | None = None
    """The local day that the files hold, where their names tell."""


@dataclass(frozen=True)
class Episode:
    """An incident as its source lists it. Neither its id nor its window may follow its label."""

    id: str
    start: datetime
    end: datetime
    truths: tuple[Truth, ...] = ()
    original: str = ""
    """Shared by time-shifted clones of one fault."""
    symptom: str = ""
    """The entity at which the trouble was noticed, as a page would say. Workflows see it."""
    symptom_signal: str = ""
    """The metric of that entity that gave the alarm."""


@dataclass(frozen=True)
class Labels:
    episodes: Sequence[Episode] = ()
    disturbances: Sequence[tuple[datetime, datetime]] = ()
    """Windows with a fault besides the episodes' own, such as faults that were not sampled."""
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class ReadyMade:
    """Alerts, by episode, and a graph that come ready-made."""

    alerts: dict[str, list[Alert]] = field(default_factory=dict)
    graph: KnowledgeGraph | None = None
    modalities: tuple[Modality, ...] = ()
    """Those that were looked at. Of the others, no alert means that nothing is known."""


class Source:
    """A format overrides what it has. Only `labels` and `evidence` may read whole files."""

    has_telemetry = True
    """False where it has only ready-made alerts."""
    has_small_units = False
    """True where two may be read at once, since neither keeps DuckDB's threads busy."""
    built_in_system: str | None = None
    """Of a format that is published for one system."""

    @classmethod
    def recognise(cls, folder: Path) -> list[DatasetSpec]:
        """The datasets of this format that lie in `folder`, for `rca init` and `rca diagnose`."""
        return []

    def __init__(self, spec: DatasetSpec) -> None:
        if not spec.path.exists():
            remedy = "Correct the dataset's path, which is relative to the study file."
            raise UserError("does not exist", file=spec.path, remedy=remedy)
        self.spec = spec

    def default_system(self) -> str | Path | None:
        """The built-in system or the facts file that applies when the study names none."""
        own = self.spec.path / FACTS_FILE
        return own if own.exists() else self.built_in_system

    @cached_property
    def facts(self) -> SystemFacts:
        return load_facts(self.spec, self.default_system())

    def units(self) -> list[Unit]:
        return []

    def unread(self) -> dict[Path, str]:
        """Files that look like telemetry and are in no unit, and why. The user is told."""
        return {}

    def doubts(self) -> list[str]:
        """Readings of its files that may not be what was meant. The user is told."""
        return []

    def label_files(self) -> list[Path]:
        """The files that `labels`, `evidence` and `calls` read."""
        return []

    def label_settings(self) -> object:
        """Whatever else the labels depend on, such as folder names, as a JSON-like value."""
        return None

    def labels(self, telemetry: Database) -> Labels:
        """`telemetry` has the dataset's logs, spans and metrics. The caller applies `days`."""
        return Labels()

    def evidence(self) -> ReadyMade:
        return ReadyMade()

    def calls(self) -> Iterable[Edge]:
        """Who calls whom, where the format lists it. It adds to what the telemetry shows."""
        return ()

    def topology(self) -> KnowledgeGraph | None:
        """The format's `calls` and the dataset's topology file, to lay over a derived graph."""
        typed = read_topology(self.spec.topology) if self.spec.topology else None
        if not (edges := list(self.calls())):
            return typed
        nodes = {
            name: Node(name, "Service") for edge in edges for name in (edge.source, edge.target)
        }
        if typed:
            nodes, edges = nodes | typed.nodes, [*edges, *typed.edges]
        return KnowledgeGraph(nodes.values(), edges)


Injection = tuple[datetime, str, str]
"""Time, location and fault type."""


def episodes_from(
    injections: Iterable[Injection], window: timedelta, zone: tzinfo
) -> list[Episode]:
    """Windows of one length, named for their local start, so that neither tells the label and
    a longer list renames nothing."""
    episodes = []
    seen: Counter[str] = Counter()
    for time, location, fault_type in injections:
        name = f"{time.astimezone(zone):%Y%m%d-%H%M%S}"
        seen[name] += 1
        name += f"-{seen[name]}" if seen[name] > 1 else ""
        truth = Truth(name, location or None, fault_type or None, time)
        episodes.append(Episode(name, time, time + window, (truth,)))
    return episodes


def source(name: str | type[Source] | None = None) -> Decorator:
    """Register a subclass of Source as a dataset's `format`."""
    return SOURCES.registering(name, lambda _, reader: reader)


def open_source(spec: DatasetSpec) -> Source:
    reader: type[Source] = SOURCES[spec.format]
    return reader(spec)


def input_files(spec: DatasetSpec) -> list[Path]:
    """Every file that the dataset is read from."""
    source = open_source(spec)
    raw = (file for unit in source.units() for file in unit.files)
    return sorted({*raw, *source.label_files(), *filter(None, [spec.topology])})


def day_folders(parent: Path) -> dict[date, Path]:
    """In order of time. `2022-03-20` and `2022_03_20` both name a day."""
    found = {}
    for folder in sorted(parent.glob("*/")):
        if parts := re.fullmatch(r"(\d{4})[-_](\d\d)[-_](\d\d)", folder.name):
            try:
                found[date(*map(int, parts.groups()))] = folder
            except ValueError as error:
                raise UserError(
                    f"names no day ({error})", file=folder, remedy="Rename it."
                ) from None
    return found


def chosen_days(parent: Path, days: Collection[date]) -> dict[date, Path]:
    """The folders of those `days` that have one, or all of them where none is named."""
    found = day_folders(parent)
    if days and found.keys().isdisjoint(days):
        remedy = f"Correct `days`; it has {', '.join(map(str, found)) or 'no day'}."
        raise UserError(f"has no folder for {max(days)}", file=parent, remedy=remedy)
    return {day: folder for day, folder in found.items() if not days or day in days}


def csv_files(folder: Path, pattern: str = "*") -> list[Path]:
    """Plain or gzipped, without the hidden copies that some systems leave beside them."""
    found = (file for file in folder.glob(pattern) if not file.name.startswith("."))
    return sorted(file for file in found if file.name.casefold().endswith((".csv", ".csv.gz")))


def read_json(file: Path, shape: Callable[[Any], Value], noun: str) -> Value:
    """`shape` may assume the expected content: whatever it trips over is the file's fault."""
    try:
        return shape(json.loads(read_typed_text(file)))
    except json.JSONDecodeError as error:
        problem, place = f"not valid JSON ({error.msg})", f"line {error.lineno}"
        raise UserError(problem, file=file, place=place, remedy=_REMEDY) from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else error
        raise UserError(f"does not hold {noun} ({detail})", file=file, remedy=_REMEDY) from None
