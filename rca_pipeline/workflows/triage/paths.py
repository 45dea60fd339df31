"""Who depends on whom, and how a fault spread from an entity over edges that the graph has."""

from collections import defaultdict
from collections.abc import Container, Iterator

from rca_pipeline.core.domain import Case, Edge, KnowledgeGraph
from rca_pipeline.meaning import is_address

# A fault passes from a host to what runs on it, from an instance to its service, and against
# the direction of a call.
_ALONG = ("hosts", "instance_of")
_CALLS = ("control_flow", "data_flow")
_AGAINST = (*_CALLS, "registers_with")


class Calls:
    """The calls between services that the graph has, and those that it may lack."""

    def __init__(self, case: Case) -> None:
        graph = case.graph
        self._called: defaultdict[str, set[str]] = defaultdict(set)
        for caller, _, callee in (edge for edge in graph.edges if edge.label in _CALLS):
            self._called[graph.service_of(caller)].add(graph.service_of(callee))
        services = {graph.service_of(alert.entity) for alert in case.alerts}
        self._unlinked = services.difference(
            self._called, *self._called.values(), graph.of_type("Host")
        )
        self.stores = set(graph.of_type("Database", "Cache"))

    def callees(self, service: str, among: set[str] | None = None) -> set[str]:
        """All that it calls, however indirectly; by way of those `among`, if they are given."""
        reached, newest = {service}, {service}
        while newest:
            newest = {callee for caller in newest for callee in self._called[caller]} - reached
            newest &= newest if among is None else among
            reached |= newest
        return reached - {service}

    def likely_callees(self, service: str) -> set[str]:
        """With the databases and caches that no known call leads to, since somebody uses them.
        A bare address, such as a load balancer's, may lead to any service that its callers call."""
        if service in self.stores:
            return set()
        if is_address(service) and not self._called[service]:
            beside = (called for called in self._called.values() if service in called)
            return {name for called in beside for name in called if not is_address(name)}
        return self.callees(service) | self._unlinked & self.stores

    def behind(self, service: str) -> set[str]:
        """With all that may be its callees: any store, and those with no known calls."""
        possible = self.callees(service) | self._unlinked | self.stores
        return set() if service in self.stores else possible - {service}


def routes_from(
    cause: str, graph: KnowledgeGraph, through: Container[str] | None = None
) -> dict[str, tuple[Edge, ...]]:
    """The shortest route to everything that depends on `cause`, nearest first."""
    routes: dict[str, tuple[Edge, ...]] = {cause: ()}
    reached = [cause]
    for entity in reached:
        for dependant, edge in _dependants(entity, graph):
            if dependant not in routes and (through is None or dependant in through):
                routes[dependant] = (*routes[entity], edge)
                reached.append(dependant)
    del routes[cause]
    return routes


def impact_path(cause: str, case: Case, troubled: set[str]) -> tuple[Edge, ...]:
    """The route to the symptom, or else to the furthest troubled dependant. It is empty where no
    spread was seen. Spans alert only where trouble starts, so it may pass quiet services."""
    graph = case.graph
    felt = (troubled | {case.incident.symptom}) - {cause}
    felt |= {graph.service_of(entity) for entity in felt}
    routes = routes_from(cause, graph) | routes_from(cause, graph, felt | {graph.service_of(cause)})
    symptom = graph.service_of(case.incident.symptom)
    reached = [entity for entity in routes if entity in felt]
    return (
        routes[max(reached, key=lambda end: (end == symptom, len(routes[end])))] if reached else ()
    )


def _dependants(entity: str, graph: KnowledgeGraph) -> Iterator[tuple[str, Edge]]:
    if entity not in graph.network:
        return
    for _, target, label in graph.network.out_edges(entity, keys=True):
        if label in _ALONG:
            yield target, Edge(entity, label, target)
    for source, _, label in graph.network.in_edges(entity, keys=True):
        if label in _AGAINST:
            yield source, Edge(source, label, entity)
