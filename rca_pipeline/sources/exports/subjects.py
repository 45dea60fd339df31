"""Whom each series is about, which is often not who exposed it, and one name for each server."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from rca_pipeline.core.domain import Exporter, Meaning
from rca_pipeline.meaning.vocabulary import Catalogue, plain, without_affixes
from rca_pipeline.sources.exports.entities import workload
from rca_pipeline.sources.exports.origins import Origin, name_at
from rca_pipeline.sources.exports.series import Series
from rca_pipeline.study.reading import fold

_TARGET = ("job", "instance", "exported_job", "service_name")
_NO_NAME = ("", "unknown", "none", "PassthroughCluster", "BlackHoleCluster")
_OF_A_DATABASE = ("database", "db_name", "db_namespace")
_STATED_TYPES = {"service": "Service", "cache": "Cache"}
_AROUND_AN_ADDRESS = re.compile(r"^\w+://|/.*")


class Subjects:
    """Moves each of `series` to its subject. `others` are the origins of spans and logs, and
    `peers` what spans call: each name's entity type, or the database system that it runs."""

    def __init__(
        self,
        catalogue: Catalogue,
        series: Sequence[Series],
        others: Iterable[Origin],
        peers: Mapping[str, str],
    ) -> None:
        self._software = catalogue.software
        self.stores: dict[str, str] = {}
        """The entity type of each database and cache."""
        self._running: dict[str, set[str]] = defaultdict(set)
        self._called: dict[str, set[str]] = defaultdict(set)
        """Servers by their software, and by what their clients may call them."""
        self._scraped: dict[str, Origin] = {}
        self._settle_targets(series)
        self.peers = self._joined_peers(peers)
        """For each name that spans call, the entity and its type."""
        own = {each.origin for each in series if _is_evidence(each) and not each.exporter.about}
        self._machines = {origin.address for origin in own if not origin.pod} - {""}
        names = {_name(self.joined(origin)) for origin in (*own, *others)} | self.stores.keys()
        self._known = {fold(name): name for name in sorted(names | {o.pod for o in own}) if name}
        for each in series:
            self._move(each)
        self._known |= {fold(name): name for name in sorted({_name(s.origin) for s in series})}
        for each in filter(_is_evidence, series):
            self._find_peer(each)

    def joined(self, origin: Origin) -> Origin:
        """A log or a process that is named only for its software is the one server that runs it."""
        name = "" if origin.pod else origin.service or origin.fallback
        server = name and self._server_running(name)
        return origin._replace(service=server, fallback="") if server and server != name else origin

    def _settle_targets(self, series: Sequence[Series]) -> None:
        targets, software = defaultdict(list), defaultdict(set)
        for each in series:
            key = tuple(map(each.labels.get, _TARGET))
            # The Collector's receivers may name no target, so each stands alone.
            nameless = each.origin if each.origin.is_named else _family(each.name)
            targets[key if any(key) else nameless].append(each)
        leading = [_leading(target) for target in targets.values()]
        for each in (each for lead in leading for each in lead if _is_of_a_server(each)):
            software[_name(each.origin)].add(each.exporter.names[0])
        # A job that scrapes several kinds of server is named for none of them.
        shared_jobs = {name for name, kinds in software.items() if len(kinds) > 1}
        for target, lead in zip(targets.values(), leading, strict=True):
            self._settle(target, lead, shared_jobs)

    def _settle(self, target: list[Series], leading: list[Series], shared_jobs: set[str]) -> None:
        """What else an exporter exposes belongs to the server or host that it stands beside, or
        is housekeeping."""
        roles = {each.exporter.role for each in leading}
        roles |= {each.exporter.role for each in target} & {"monitor"}
        watching = (each for each in leading if each.exporter.role == "exporter")
        watched = {s.origin for s in watching if _is_evidence(s) and not s.exporter.about}
        home = min(watched) if len(watched) == 1 and not min(watched).pod else None
        if server := next(filter(_is_of_a_server, leading), None):
            home = self._server(server, target, _name(server.origin) in shared_jobs)
        elif home and "exporter" in home.service:
            home = Origin(service=without_affixes(home.service))
        for each in target:
            is_its_own = each.exporter.role == "runtime" or each.meaning.resource == "version"
            # A scrape fails when the server behind the exporter hangs.
            is_telling = home is not None and each.meaning.quantity == "availability"
            if "monitor" in roles or ("exporter" in roles and is_its_own and not is_telling):
                _set_aside(each)
            if home and (server or each.origin.service):
                each.origin = home._replace(version="") if "exporter" in roles else home
        if home or not roles & {"exporter", "monitor"}:
            self._scraped[target[0].labels.get("instance", "")] = home or target[0].origin

    def _server(self, series: Series, target: Sequence[Series], is_shared_job: bool) -> Origin:
        software, origin, name = series.exporter, series.origin, _name(series.origin)
        address = series.labels.get("instance", "")
        if "://" in address and name_at(address):
            origin = Origin(service=name_at(address))
        elif is_shared_job or not name or "exporter" in name or self._is_monitoring(name):
            bare = without_affixes(name)
            is_telling = bare != name and not is_shared_job and not self._software(bare)
            origin = Origin(service=bare if is_telling else software.names[0])
        self._add_server(_name(origin), software)
        called = (each.labels.get(label) for each in target for label in software.also_called)
        for other in filter(None, (name_at(address), *called)):
            self._called[other].add(_name(origin))
        return origin

    def _add_server(self, name: str, software: Exporter) -> None:
        self._running[software.names[0]].add(name)
        if software.type != "Service":
            self.stores[name] = software.type

    def _joined_peers(self, peers: Mapping[str, str]) -> dict[str, tuple[str, str]]:
        systems = {name: self._software(kind) for name, kind in peers.items()}
        joined, measured = {}, set(self._running)
        for name, kind in peers.items():
            software, server = systems[name], self._server_running(name)
            if software and software.names[0] not in measured:
                self._add_server(server := name, software)
            elif software and sum(other is software for other in systems.values()) == 1:
                server = _sole(self._called.get(name)) or self._server_running(kind)
            elif kind != "Service":
                server = _sole(self._called.get(name)) or server
            kind = software.type if software else _STATED_TYPES.get(kind.casefold(), "Database")
            joined[name] = server or name, self.stores.get(server, kind)
        self.stores |= {name: kind for name, kind in joined.values() if kind != "Service"}
        return joined

    def _server_running(self, name: str) -> str:
        software = self._software(name)
        return _sole(self._running.get(software.names[0])) if software else ""

    def _is_monitoring(self, name: str) -> bool:
        software = self._software(name) or self._software(name.split("-")[0])
        return software is not None and (software.role == "monitor" or "exporter" in name)

    def _move(self, series: Series) -> None:
        exporter, origin = series.exporter, series.origin
        values = list(_values(series, exporter.about).values())
        name = next(filter(None, map(self._entity_at, values)), "")
        if values and not (name or exporter.known_only):
            name = name_at(values[0]) or _AROUND_AN_ADDRESS.sub("", values[0])
        if name:
            series.meaning = replace(series.meaning, waiting=False)
            if fold(name) != fold(_name(origin)):
                namespace = series.labels.get(f"{exporter.about[0]}_namespace", "")
                origin = Origin(service=name, namespace=namespace)
        # CPU use is measured on the machine where it happens.
        address = series.labels.get("instance", "").rpartition(":")[0]
        if series.meaning.resource == "cpu" and address in self._machines and not origin.machine:
            origin = origin._replace(address=address)
        told = values[0] if values else _name(origin)
        series.origin = self.joined(origin)
        if exporter.role and (self._is_monitoring(told) or (exporter.known_only and not name)):
            _set_aside(series)

    def _find_peer(self, series: Series) -> None:
        meaning, is_unlisted = series.meaning, not series.exporter.series
        is_of_calls = meaning.quantity in ("latency", "errors", "traffic")
        if series.exporter.about or meaning.waiting or (is_unlisted and is_of_calls):
            found = (
                _sole(self._called.get(value))
                if label in _OF_A_DATABASE
                else self._entity_at(value)
                for label, value in _values(series, series.exporter.peer).items()
            )
            series.peer = next(
                (name for name in found if name and name != _name(series.origin)), ""
            )
            if series.peer and is_unlisted:
                series.meaning = replace(meaning, waiting=True)

    def _entity_at(self, value: str) -> str:
        """The known entity that a label names: by address, name, software or usual port."""
        address, name = _AROUND_AN_ADDRESS.sub("", value), name_at(value)
        scraped = self._scraped.get(address, Origin())
        # Proxies put a namespace before a service's name and a port after it.
        parts = re.split(r"[-_]", re.sub(r"[-_]\d+$", "", without_affixes(name)))
        endings = ("".join(parts[start:]) for start in range(len(parts)) if "." not in name)
        found = (
            scraped.pod or scraped.service,
            *(self._known.get(fold(spelt)) for spelt in (name, without_affixes(name), *endings)),
            *map(self._server_running, (name, address.rpartition(":")[2])),
        )
        return next(filter(None, found), "")


def _name(origin: Origin) -> str:
    return origin.service or workload(origin.pod) or origin.fallback


def _leading(target: list[Series]) -> list[Series]:
    """The series of the target's largest family of names. An application that counts its own
    connections to a server is not that server."""
    names = {s.name for s in target if _is_evidence(s) and s.exporter.role != "runtime"}
    families = Counter(map(_family, sorted(names))).most_common(1)
    return [each for each in target if not families or _family(each.name) == families[0][0]]


def _family(metric: str) -> str:
    return plain(metric).partition("_")[0]


def _sole(names: set[str] | None) -> str:
    return min(names) if names and len(names) == 1 else ""


def _values(series: Series, labels: Sequence[str]) -> dict[str, str]:
    given = {plain(label): value for label, value in series.labels.items()} if labels else {}
    return {label: given[label] for label in labels if given.get(label, "") not in _NO_NAME}


def _is_of_a_server(series: Series) -> bool:
    return bool(series.exporter.names) and series.exporter.role != "monitor"


def _is_evidence(series: Series) -> bool:
    return series.meaning.quantity != "housekeeping"


def _set_aside(series: Series) -> None:
    if series.meaning.decided_by != "facts":
        series.meaning = Meaning(series.meaning.kind, "housekeeping", decided_by="catalogue")
        series.origin = series.origin._replace(version="")
