"""The graph that the telemetry of one stretch of time shows."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache
from itertools import chain
from typing import Any

import pyarrow as pa

from rca_pipeline.alerts.windows import Window, by_slot, during, in_batches, spanning
from rca_pipeline.core.domain import Edge, KnowledgeGraph, Node
from rca_pipeline.sources.facts import apply_topology
from rca_pipeline.store.database import Database

_ENTITIES = """(
    SELECT time, entity, service, host, entity_type FROM metrics
    UNION ALL SELECT time, entity, service, host, NULL FROM logs
    UNION ALL SELECT time, entity, service, host, NULL FROM spans
)"""
# Each query gives a fact with the first and last time of the records that show it.
_SEEN = "SELECT slot, [entity, service, host, entity_type] AS fact, time, time FROM {rows}"
_PEERS = "SELECT slot, [entity, peer, peer_type], time, time FROM {rows} WHERE peer <> ''"
_MEASURED_CALLS = """
    SELECT slot, if(waiting, [entity, peer], [peer, entity]), time, time
    FROM {rows} WHERE peer <> ''
"""
_TRACED_CALLS = """
    SELECT slot, [caller, callee], least(called, time), greatest(called, time)
    FROM (SELECT hash(slot, trace_id, span_id) AS id, entity AS caller, time AS called FROM {rows})
    JOIN (SELECT slot, hash(slot, trace_id, parent_id) AS id, entity AS callee, time
        FROM {rows} WHERE parent_id IS NOT NULL) USING (id)
    WHERE caller <> callee
"""
# Windows that overlap are read together, and each then takes the facts of its own hours.
_BY_WINDOW = """
    SELECT DISTINCT place, fact FROM (
        SELECT slot, fact, max(first) AS latest, min(last) AS earliest
        FROM ({facts}) AS facts(slot, fact, first, last)
        GROUP BY slot, fact, epoch_us(first) // 3600000000
    ) JOIN graph_windows USING (slot) WHERE latest >= since AND earliest < until
"""
_LONGEST_READ = timedelta(hours=30)
# Where the records disagree on what an entity is, the type that comes first here wins.
_TELLING_TYPES = (
    "Coordination_Manager",
    "Cache_Instance",
    "Cache",
    "Database",
    "Host",
    "Service_Instance",
    "Service",
)
_STORES = ("Database", "Cache", "Cache_Instance")


def derive_graph(
    database: Database, start: datetime, end: datetime, topology: KnowledgeGraph | None = None
) -> KnowledgeGraph:
    """From `logs`, `spans` and `metrics`. A topology adds to it and corrects it."""
    return derive_graphs(database, [Window(start, end)], topology)[0]


def derive_graphs(
    database: Database, windows: Sequence[Window], topology: KnowledgeGraph | None = None
) -> list[KnowledgeGraph]:
    """Windows of under an hour that overlap may get each other's facts."""
    runs: list[list[Window]] = []
    for window in sorted(set(windows)):
        so_far = spanning(runs[-1]) if runs else None
        if not so_far or window.start >= so_far.end or window.end > so_far.start + _LONGEST_READ:
            runs.append([])
        runs[-1].append(window)

    @cache
    def graph(*facts: frozenset[tuple[Any, ...]]) -> KnowledgeGraph:
        derived = _graph(*facts)
        return apply_topology(derived, topology) if topology else derived

    def derive(batch: Sequence[list[Window]]) -> list[KnowledgeGraph]:
        asked = [(slot, w.start, w.end) for slot, run in enumerate(batch) for w in run]
        columns = [range(len(asked)), *zip(*asked, strict=True)]
        database.register("graph_windows", pa.table(columns, ["place", "slot", "since", "until"]))

        def facts(query: str, rows: str) -> list[frozenset[tuple[Any, ...]]]:
            found = query.format(rows=during(database, rows, list(map(spanning, batch))))
            slots = by_slot(database, _BY_WINDOW.format(facts=found), len(asked))
            return [frozenset(tuple(fact) for (fact,) in own) for own in slots]

        calls = facts(_TRACED_CALLS, "spans")
        if "peer" in database.sql("FROM metrics").columns:
            calls = list(map(frozenset.union, calls, facts(_MEASURED_CALLS, "metrics")))
        return list(map(graph, facts(_SEEN, _ENTITIES), facts(_PEERS, "spans"), calls))

    graphs = in_batches(database, runs, spanning, derive)
    by_window = dict(zip(chain.from_iterable(runs), graphs, strict=True))
    return [by_window[window] for window in windows]


def _graph(
    entities: Collection[Any], peers: Collection[Any], calls: Collection[Any]
) -> KnowledgeGraph:
    placement = {edge for row in entities for edge in _placement(*row[:3])}
    claims = {claim for row in entities for claim in _claims(*row)}
    claims |= {(peer, kind or "Service") for _, peer, kind in peers}
    claims |= {(name, "Service") for pair in calls for name in pair}
    strongest_last = sorted(claims, key=lambda claim: -_TELLING_TYPES.index(claim[1]))
    nodes = {name: Node(name, kind) for name, kind in strongest_last}
    edges = sorted(placement)
    service_of = {edge.source: edge.target for edge in edges if edge.label == "instance_of"}
    for instance, service in service_of.items():
        if nodes[service].type == "Cache":
            nodes[instance] = Node(instance, "Cache_Instance")
    for pair in (*calls, *(row[:2] for row in peers)):
        source, target = (service_of.get(name, name) for name in pair)
        if source != target:
            label = "data_flow" if nodes[target].type in _STORES else "control_flow"
            edges.append(Edge(source, label, target))
    return KnowledgeGraph(nodes.values(), edges)


def _placement(entity: str, service: str | None, host: str | None) -> Iterator[Edge]:
    if service and service != entity:
        yield from (Edge(service, "has_instance", entity), Edge(entity, "instance_of", service))
    if host and host != entity:
        yield from (Edge(host, "hosts", entity), Edge(entity, "hosted_on", host))


def _claims(
    entity: str, service: str | None, host: str | None, kind: str | None
) -> Iterator[tuple[str, str]]:
    """Each name in a record, with the type that the record gives it."""
    is_instance = bool(service) and service != entity
    yield entity, kind or ("Service_Instance" if is_instance else "Service")
    if service and is_instance:
        yield service, "Cache" if kind == "Cache_Instance" else "Service"
    if host:
        yield host, "Host"
