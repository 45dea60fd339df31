"""What was understood of some telemetry and what was not, before any incident."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from difflib import get_close_matches

from rca_pipeline.core.domain import KnowledgeGraph, Meaning
from rca_pipeline.core.text import masked
from rca_pipeline.graph.derive import derive_graph
from rca_pipeline.meaning import read_meanings
from rca_pipeline.sources.ingest import open_telemetry, reading_warnings
from rca_pipeline.sources.source import Source

_SEEN = """
    SELECT entity, count(DISTINCT metric) FILTER (quantity <> 'housekeeping'),
        count(*) FILTER (signal = 'log'), count(*) FILTER (signal = 'span'), min(time), max(time)
    FROM (
        SELECT entity, time, metric, quantity FROM metrics
        UNION ALL BY NAME SELECT entity, time, 'log' AS signal FROM logs
        UNION ALL BY NAME SELECT entity, time, 'span' AS signal FROM spans
    ) GROUP BY entity
"""
_NAMED = 3
Row = dict[str, str | int]


@dataclass(frozen=True)
class Inspection:
    tables: dict[str, list[Row]]
    """Entities, calls, series and what was not understood."""
    warnings: list[str]


def inspect(source: Source) -> Inspection:
    with open_telemetry(source) as database:
        warnings = reading_warnings(source, database)
        seen, meanings = database.sql(_SEEN).fetchall(), read_meanings(database)
        graph = KnowledgeGraph((), ())
        if seen:
            start, end = min(row[4] for row in seen), max(row[5] for row in seen)
            graph = derive_graph(database, start, end + timedelta(seconds=1), source.topology())
    counts = dict.fromkeys(graph.nodes, (0, 0, 0)) | {row[0]: row[1:4] for row in seen}
    within = {edge.source: edge.target for edge in graph.edges if edge.label == "hosted_on"}
    within |= {edge.source: edge.target for edge in graph.edges if edge.label == "instance_of"}
    calls = sorted(edge for edge in graph.edges if edge.label.endswith("_flow"))
    linked = {*within.values(), *(end for edge in calls for end in (edge.source, edge.target))}
    # An exporter or a monitor has nothing but housekeeping.
    names = [name for name in sorted(graph.nodes) if any(counts[name]) or name in linked]
    entities = [
        {"entity": name, "type": graph.nodes[name].type, "in": within.get(name, "")}
        | dict(zip(("series", "log lines", "spans"), counts[name], strict=True))
        for name in names
    ]
    apart = {name: counts[name] for name in names if name not in (*within, *within.values())}
    tables = {
        "entities": entities,
        "calls": [{"caller": edge.source, "callee": edge.target} for edge in calls],
        "series": list(_kinds(meanings)),
        "not understood": [*_unknown_metrics(meanings), *_likely_aliases(apart)],
    }
    safe = {title: list(map(_masked, rows)) for title, rows in tables.items()}
    return Inspection(safe, list(map(masked, warnings)))


def _kinds(meanings: dict[tuple[str, str], Meaning]) -> Iterator[Row]:
    """A row for each metric and meaning, and one for all housekeeping."""
    about: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for (entity, metric), meaning in meanings.items():
        terms = " ".join((meaning.quantity, meaning.resource, "waiting" * meaning.waiting)).split()
        told = (metric.partition("{")[0], meaning.kind, meaning.bad, meaning.decided_by)
        is_idle = meaning.quantity == "housekeeping"
        about[("housekeeping", "", "", "", "") if is_idle else (" ".join(terms), *told)] += [entity]
    for key, entities in sorted(about.items()):
        names = sorted(set(entities))
        shown = ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * bool(
            names[_NAMED:]
        )
        columns = ("means", "metric", "kind", "bad", "told by", "about")
        yield dict(zip(columns, (*key, shown), strict=True))


def _unknown_metrics(meanings: dict[tuple[str, str], Meaning]) -> Iterator[Row]:
    unknown = (metric for (_, metric), meaning in meanings.items() if meaning.quantity == "unknown")
    for name in sorted({metric.partition("{")[0] for metric in unknown}):
        fact = f"{json.dumps(name)}: QUANTITY"
        yield {"what": f"what {name} measures", "under": "signals", "write": fact}


def _likely_aliases(counts: dict[str, tuple[int, ...]]) -> Iterator[Row]:
    """Where the rest has metrics, an entity without any may be one of those under another name."""
    measured = [name for name, (series, *_) in counts.items() if series]
    for name in (name for name in counts if measured and name not in measured):
        (near, *_) = *get_close_matches(name, measured, n=1, cutoff=0.5), "ENTITY"
        fact = f"{json.dumps(near)}: [{json.dumps(name)}]"
        yield {"what": f"whether {name} has another name", "under": "aliases", "write": fact}


def _masked(row: Row) -> Row:
    return {key: masked(cell) if isinstance(cell, str) else cell for key, cell in row.items()}
