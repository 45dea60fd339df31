"""Lining up entities: what a file's name or one of its records says of a pod or a service holds
for the other files too."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from rca_pipeline.sources.exports.origins import DEPLOYMENT_POD, RANDOM_LETTER, Origin
from rca_pipeline.study.reading import fold

UNKNOWN_SERVICE = "unknown_service"

_POD_SUFFIX = re.compile(rf"(-[0-9a-z]{{6,10}}-[0-9a-z]{{5}}|-{RANDOM_LETTER}{{5}}|-\d+)$")
_DEPLOYMENT_POD = re.compile(DEPLOYMENT_POD)
_SPACES = ("namespace", "group")

_DATE = re.compile(r"[-_. ]*(\d{4})[-_]?(\d\d)[-_]?(\d\d)([-_T ]?\d\d){0,3}Z?")
_ENDINGS = re.compile(
    r"(\.(gz|zstd?|txt|nd?json|jsonl?|[ct]sv|parquet|\d+)"
    r"|[-_.](logs?|out|err|stdout|stderr|access|errors?|previous|current))+$",
    re.IGNORECASE,
)
_SAYS_NOTHING = re.compile(
    r"\d*|app|application|logs?|out|err|output|stdout|stderr|access|errors?|server|syslog|messages"
    r"|current|all|combined|debug|info|data|export|telemetry|fault.free|var|catalina",
    re.IGNORECASE,
)
# Where Kubernetes and Docker keep the logs of containers.
_KEPT_BY_A_RUNTIME = tuple(
    map(
        re.compile,
        (
            r"(?P<pod>[^_/]+)_(?P<namespace>[^_/]+)_[^_/]+-[0-9a-f]{64}\.log[^/]*$",
            r"(?P<namespace>[^_/]+)_(?P<pod>[^_/]+)_[0-9a-f-]{32,36}/[^/]+/\d+\.log[^/]*$",
            r"(?P<container>(?P<fallback>[0-9a-f]{12}))[0-9a-f]{52}-json\.log[^/]*$",
        ),
    )
)
_OF_GRAFANA = re.compile(r"-data(-as-\w+)?(-\d{4}-.*|$)")
_FAULT_FREE = re.compile(r"fault[-_ ]?free", re.IGNORECASE)


class Entity(NamedTuple):
    entity: str
    entity_type: str
    service: str | None = None
    host: str | None = None


class Directory:
    """Where origins disagree, the earlier one is believed."""

    def __init__(
        self, origins: Sequence[Origin], stores: Mapping[str, str], aliases: Mapping[str, str] = {}
    ) -> None:
        """`stores` gives the type of each database and cache, and `aliases` a name for others."""
        self._namespaces = _Namespaces(origins)
        self._host_at = _earliest((origin.address, origin.machine) for origin in origins)
        self._host_at |= _earliest((origin.address, origin.host) for origin in origins)
        origins = [self._placed(origin) for origin in origins]
        self._pods = {origin.pod for origin in origins} - {""}
        under_pods = {origin.machine for origin in origins if origin.pod} - self._pods
        self._hosts = ({origin.host for origin in origins} | under_pods) - {""}
        names = [origin.service for origin in origins if origin.service not in self._pods]
        names += [workload(pod) for pod in sorted(self._pods)]
        self._spelling = _earliest((fold(name), name) for name in names)
        self._spelling |= {fold(alias): name for alias, name in aliases.items()}
        self._stores = {self.spelt(name): kind for name, kind in stores.items()}
        told = [self._with_pod(origin) for origin in origins]
        self._pod_of_container = _earliest((origin.container, origin.pod) for origin in told)
        self._service_of_container = _earliest(
            (origin.container, origin.service) for origin in told
        )
        self._service_of = _earliest((origin.pod, origin.service) for origin in told)
        self._host_of = _earliest((origin.pod, origin.host or origin.machine) for origin in told)

    def entity(self, origin: Origin) -> Entity:
        origin = self._with_pod(self._placed(origin))
        host = origin.host or origin.machine
        if pod := origin.pod or self._pod_of_container.get(origin.container):
            service = self.spelt(self._service_of.get(pod) or workload(pod))
            # A stateful pod may be named as the database that it is.
            kind = self._stores.get(pod, "Service_Instance")
            if service != pod:
                return Entity(pod, kind, service, self._host_of.get(pod))
            origin, host = origin._replace(service=pod), self._host_of.get(pod, "")
        if (
            service := self._service_of_container.get(origin.container)
            or origin.service
            or origin.fallback
        ):
            name = self.spelt(service)
            if name in self._stores:
                return Entity(name, self._stores[name], host=host or None)
            if name not in self._hosts or host not in ("", name):
                return Entity(name, "Service", name, host or None)
            host = name
        if host:
            return Entity(host, "Host", host=host)
        return Entity(UNKNOWN_SERVICE, "Service", UNKNOWN_SERVICE)

    def spelt(self, service: str) -> str:
        """One spelling for `ad-service` and `AdService`."""
        return self._spelling.get(fold(service), service)

    def _placed(self, origin: Origin) -> Origin:
        """With a host's name for its address, and a namespace where a name needs one."""
        if origin.address and not origin.host:
            unnamed = "" if origin.pod else origin.machine or origin.address
            host = self._host_at.get(origin.address, unnamed)
            origin = origin._replace(host=host, machine="")
        return self._namespaces.apart(origin)

    def _with_pod(self, origin: Origin) -> Origin:
        """Takes a host name, or a name of unknown kind, for the pod that it turns out to be."""
        if origin.pod:
            return origin._replace(machine="") if origin.machine == origin.pod else origin
        if self._is_pod(origin.machine):
            return origin._replace(pod=origin.machine, machine="")
        if origin.service in self._pods or _DEPLOYMENT_POD.fullmatch(origin.service):
            return origin._replace(pod=origin.service, service="")
        name = "" if origin.service or origin.fallback in self._hosts else origin.fallback
        if self._is_pod(name) or (workload(name) != name and fold(name) not in self._spelling):
            return origin._replace(pod=name)
        return origin

    def _is_pod(self, name: str) -> bool:
        if name in self._hosts:
            return False
        is_of_a_service = workload(name) != name and fold(workload(name)) in self._spelling
        return name in self._pods or is_of_a_service or bool(_DEPLOYMENT_POD.fullmatch(name))


class _Namespaces:
    """Tells apart pods and services that have one name in two namespaces, as DNS does."""

    def __init__(self, origins: Sequence[Origin]) -> None:
        self._of: dict[tuple[str, str], set[str]] = defaultdict(set)
        for origin in origins:
            for field in _SPACES:
                if space := getattr(origin, field):
                    for name in (origin.pod, origin.service or workload(origin.pod)):
                        self._of[field, fold(name)].add(space)

    def apart(self, origin: Origin) -> Origin:
        service = origin.service or workload(origin.pod)
        for field in _SPACES:
            of_pod = self._of.get((field, fold(origin.pod)), set()) if origin.pod else set()
            space = getattr(origin, field) or (min(of_pod) if len(of_pod) == 1 else "")
            is_shared = service and len(self._of.get((field, fold(service)), ())) > 1
            if space and (is_shared or len(of_pod) > 1):
                pod = f"{origin.pod}.{space}" if len(of_pod) > 1 else origin.pod
                return origin._replace(
                    pod=pod, service=f"{service}.{space}" if is_shared else service
                )
        return origin


@lru_cache(maxsize=65536)
def workload(pod: str) -> str:
    return _POD_SUFFIX.sub("", pod) or pod


def _earliest(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    return dict(reversed([(key, value) for key, value in pairs if key and value]))


def file_origin(file: Path, root: Path) -> Origin:
    """`cart.log.1`, `cart-2024-03-05.log` and `cart/app.log` are all of `cart`."""
    for pattern in _KEPT_BY_A_RUNTIME:
        if found := pattern.search(file.as_posix()):
            return Origin(**found.groupdict())
    names = (_ENDINGS.sub("", _DATE.sub("", name)) for name in reversed(path_below(file, root)))
    return Origin(fallback=next((name for name in names if not _SAYS_NOTHING.fullmatch(name)), ""))


def file_day(file: Path, root: Path) -> date | None:
    for name in reversed(path_below(file, root)):
        if found := _DATE.search(name):
            with suppress(ValueError):
                return date(int(found[1]), int(found[2]), int(found[3]))
    return None


def file_metric(file: Path) -> str:
    """The name for a series that has none."""
    return _DATE.sub("", _OF_GRAFANA.sub("", file.name.partition(".")[0])).strip("-_ ") or "value"


def is_of_grafana(file: Path) -> bool:
    return bool(_OF_GRAFANA.search(file.stem))


def is_in_fault_free_folder(file: Path, root: Path) -> bool:
    return any(map(_FAULT_FREE.fullmatch, path_below(file, root)[:-1]))


def path_below(file: Path, root: Path) -> tuple[str, ...]:
    return file.parts[len(root.parts) :] or (file.name,)
