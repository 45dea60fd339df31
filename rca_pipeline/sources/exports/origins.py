"""Where a record comes from and whom it called, by the conventions of OpenTelemetry and Kubernetes;
and what a Prometheus series or a Loki stream describes, which is often not what was scraped."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from rca_pipeline.meaning.vocabulary import outcome_of
from rca_pipeline.sources.exports.known import LABELS

SEPARATOR = "\x1f"
UNKNOWN_HOST = "unknown_host"
Attributes = Mapping[str, object]

CONTAINER_ID = re.compile(r"[0-9a-f]{12}([0-9a-f]{52})?")
POD = LABELS["pod"]
NODE = LABELS["node"]
MACHINE = LABELS["machine"]
NAMESPACE = LABELS["namespace"]
RANDOM_LETTER = "[bcdfghjklmnpqrstvwxz2456789]"
"""Kubernetes draws its random suffixes from these."""
DEPLOYMENT_POD = rf"\S+-{RANDOM_LETTER}{{6,10}}-{RANDOM_LETTER}{{5}}"
OBJECT_FIELDS = ("kind", "name", "namespace")

_NOT_A_NAME = re.compile(r".*[:/].*|[0-9a-fA-F-]{32,36}|[\d.]+")
_WORKLOAD = LABELS["otel_workload"]
# {pod="a"}, {"pod": "a"}, {'pod':'a'} and ["pod:a"].
_LABEL = re.compile(r"""([\w.]+)["']?\s*[=:]\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^,"'\]}]*))""")

_SCRAPERS = re.compile(
    r"kubelet|cadvisor|kube-state-metrics|^kubernetes-|^docker$|^unknown_service"
)
_RELAYS = re.compile(r"(otel|opentelemetry).*col|alloy|grafana-agent|pushgateway|metrics-generator")
_NODE_EXPORTER = re.compile(r"node[-_]?exporter|windows[-_]exporter|\bnodes? .*:9100$")
_COMPOSE = LABELS["compose_service"]
_SERVICE = LABELS["service"]
_CONTAINER = LABELS["container"]
_WORKLOADS = LABELS["kube_workload"]
_OF_THE_TARGET = (*POD, *NODE, *NAMESPACE, *_SERVICE[2:], "container", "instance", "job")

_BARE_ADDRESS = re.compile(r"localhost|[\d.]+|.*:.*")


class Origin(NamedTuple):
    pod: str = ""
    service: str = ""
    host: str = ""
    machine: str = ""
    """A host name, which inside a container is the pod's."""
    container: str = ""
    """Docker's short id."""
    namespace: str = ""
    """Kubernetes's."""
    group: str = ""
    """OpenTelemetry's `service.namespace`, which need not be Kubernetes's."""
    version: str = ""
    address: str = ""
    """Where its host is scraped. Another series may tell that host's name."""
    fallback: str = ""
    """A name of any kind, such as its file's, for a record that names no pod or service."""

    @property
    def key(self) -> str:
        return _key_of(self)

    @classmethod
    @lru_cache(maxsize=4096)
    def of_key(cls, key: str) -> "Origin":
        """A table's key holds its cells as they stand, in the order of `RECORD_FIELDS`."""
        if key.startswith(TABLE_MARK):
            cells = key.removeprefix(TABLE_MARK).split(SEPARATOR)
            return record_origin(dict(zip(RECORD_FIELDS, cells, strict=False)))
        return cls(*key.split(SEPARATOR, len(cls._fields) - 1))

    @property
    def is_named(self) -> bool:
        return any(self[:5]) or bool(self.address)


@lru_cache(maxsize=4096)
def _key_of(origin: Origin) -> str:
    return SEPARATOR.join(re.sub(f"[{SEPARATOR}{TABLE_MARK}]", " ", part) for part in origin)


TABLE_MARK = "\x1e"
RECORD_FIELDS = (
    *("pod", "service", "host", "entity", "container"),
    *("namespace", "version", "resource", "fallback"),
)


def first(attributes: Attributes, *keys: str) -> str:
    """The first of `keys` that has a value, as text."""
    for key in keys:
        if (value := attributes.get(key)) not in (None, ""):
            return str(value).strip()
    return ""


def labels_in(text: str) -> dict[str, str]:
    """Labels that a tool has written into one cell."""
    return {key: "".join(values) for key, *values in _LABEL.findall(text)}


def resource_origin(resource: Attributes) -> Origin:
    """From an OTLP resource or a Jaeger process."""
    namespace = first(resource, *NAMESPACE)
    if name := first(resource, "k8s.object.name"):
        return object_origin(first(resource, "k8s.object.kind"), name, namespace)
    machine, container = first(resource, *MACHINE), first(resource, "container.id")
    if CONTAINER_ID.fullmatch(machine):
        machine, container = "", container or machine
    instance = first(resource, "service.instance.id")
    pod = first(resource, *POD) or ("" if _NOT_A_NAME.fullmatch(instance) else instance)
    if pod == instance and pod.count(".") == 2 and pod.startswith(f"{namespace}."):
        # The operator's NAMESPACE.POD.CONTAINER.
        pod = pod.split(".")[1]
    service = first(resource, "service.name")
    if not service or service.startswith("unknown_service"):
        stand_ins = _WORKLOAD if pod else (*_WORKLOAD, "container.name", "faas.name")
        service = first(resource, *stand_ins) or ("" if pod else service)
    more = (namespace, first(resource, "service.namespace"), first(resource, "service.version"))
    return Origin(pod, service, first(resource, *NODE), machine, container[:12], *more)


def object_origin(kind: str, name: str, namespace: str) -> Origin:
    """From a reference to an object of Kubernetes."""
    kind = kind.casefold()
    if kind == "node":
        return Origin(host=name)
    if kind in ("", "pod"):
        return Origin(name, namespace=namespace)
    suffix = {"replicaset": r"-[0-9a-z]{6,10}$", "job": r"-\d{8,}$"}.get(kind, "$^")
    return Origin(service=re.sub(suffix, "", name), namespace=namespace)


def record_origin(cells: Mapping[str, str]) -> Origin:
    """From the `RECORD_FIELDS` of a table's row or a log's record."""
    pod, service, host, entity, container, namespace, version, resource, fallback = (
        _tidy(cells.get(field, "")) for field in RECORD_FIELDS
    )
    # A CloudWatch stream is named PREFIX/CONTAINER/TASK by ECS, and for its day by Lambda.
    if stream := re.fullmatch(r"[^/]+/([^/]+)/[0-9a-f]{32}|\d{4}/\d\d/\d\d/\[.*", entity):
        entity = stream[1] or ""
    named = "" if entity == host else entity
    pod = pod or (named if service and named != service else "")
    service = service or named or ("" if pod else container.lstrip("/"))
    own = Origin(pod, service, "", host, "", namespace, "", version, "", fallback)
    if not resource:
        return own
    labels = labels_in(resource)
    service = first(labels, "service.name", "service_name", "app", "service")
    told = resource_origin({**labels, "service.name": service})
    return Origin(*(given or other for given, other in zip(own, told, strict=True)))


def _tidy(name: str) -> str:
    """The same for names that differ only in how accents, spaces and quotes are stored."""
    name = name if name.isascii() else unicodedata.normalize("NFC", name).replace("\xa0", " ")
    # Kibana writes a dash for a field that is missing.
    return "" if name == "-" else name.strip().strip('"')


def label_origin(metric: str, labels: Attributes) -> Origin:
    """From a series, whose job, instance and even pod may be those of an exporter."""
    target = " ".join(
        first(labels, key) for key in ("service", "app", "component", "job", "instance")
    )
    # A query's result has lost the name that would tell; its job may still.
    job = "" if "__name__" in labels else target
    own = _without_the_relay(labels)
    if re.search("(^|:)kube_", metric) or "kube-state-metrics" in job:
        return _of_the_cluster(metric, own)
    is_of_a_container = re.search("(^|:)container_", metric) or re.search("cadvisor|kubelet", job)
    if is_of_a_container and (origin := _of_a_container(own)):
        return origin
    if is_of_a_container or re.search("(^|:)(node|machine)_", metric) or _NODE_EXPORTER.search(job):
        node, name, address = first(own, *NODE), first(own, "nodename", *MACHINE), _address(own)
        named = node or name or address
        return Origin(host=node if named else UNKNOWN_HOST, machine=name, address=address)
    return _of_a_program(metric, own)


def _without_the_relay(labels: Attributes) -> Attributes:
    """Prometheus renames a series' own labels to `exported_...` where its target has the same."""
    own = {key[9:]: value for key, value in labels.items() if key.startswith("exported_")}
    pod, named = first(labels, *POD), first(own, "pod", "service", "job").rpartition("/")[2]
    is_relayed = _RELAYS.search(pod) and not _RELAYS.search(first(labels, "service_name") or pod)
    if is_relayed or (named and not pod.startswith(named)):
        labels = {key: value for key, value in labels.items() if key not in _OF_THE_TARGET}
    return {**labels, **own}


def _of_the_cluster(metric: str, labels: Attributes) -> Origin:
    """Of kube-state-metrics, whose own `app`, `service` and `node` are on all its series."""
    pod, namespace = first(labels, "pod", *POD), first(labels, "namespace", *NAMESPACE)
    if "kube_node_" in metric:
        return Origin(
            host=first(labels, "node", *NODE) or UNKNOWN_HOST, address=first(labels, "internal_ip")
        )
    if pod and ("kube_pod_" in metric or "kube-state-metrics" not in pod):
        node = first(labels, "node") if "kube_pod_info" in metric else ""
        return Origin(pod, host=node, namespace=namespace)
    kinds = (*_WORKLOADS, "horizontalpodautoscaler", "service", "endpoint", "persistentvolumeclaim")
    # Every target of the Prometheus operator has the labels `service` and `endpoint`.
    for kind in (kind for kind in kinds if kind in _WORKLOADS or f"kube_{kind}" in metric):
        if name := first(labels, kind):
            return object_origin(kind.removesuffix("_name"), name, namespace)
    return Origin(host=first(labels, "node")) if "kube_" not in metric else Origin()


def _of_a_container(labels: Attributes) -> Origin | None:
    """Of cAdvisor. None for a series of the whole machine."""
    pod = first(labels, "container_label_io_kubernetes_pod_name", "pod", "pod_name", *POD)
    namespace = first(
        labels, "container_label_io_kubernetes_pod_namespace", "namespace", *NAMESPACE
    )
    node, address = first(labels, *NODE), _address(labels)
    is_of_the_machine = re.fullmatch(r"/[\w.-]*|/system\.slice/.*\.service", first(labels, "id"))
    if pod and not is_of_the_machine:
        is_the_node = first(labels, "job").startswith("kubernetes-") and address[:1].isalpha()
        node = node or (address if is_the_node else "")
        return Origin(pod, host=node, namespace=namespace, address=address)
    names = (
        first(labels, key) for key in ("service_name", *_COMPOSE, "name", *_CONTAINER, *_SERVICE)
    )
    service = next((name for name in names if name and not _SCRAPERS.search(name)), "")
    container = CONTAINER_ID.search(first(labels, "id"))
    if service or container:
        machine, short_id = first(labels, *MACHINE), container[0][:12] if container else ""
        return Origin("", service, node, machine, short_id, namespace, fallback=short_id)
    return None if node or address else _of_a_program("", labels)


def _of_a_program(metric: str, labels: Attributes) -> Origin:
    pod, machine, address = first(labels, *POD), first(labels, *MACHINE), _address(labels)
    group, _, job = first(labels, "job").rpartition("/")
    names = [first(labels, key).rpartition("/")[2] for key in _SERVICE]
    if not pod:
        containers = [first(labels, key).lstrip("/") for key in _CONTAINER]
        # Promtail's job is the same for all containers.
        names += [job, *containers] if metric else [*containers, job]
    service = next((name for name in names if name and not _SCRAPERS.search(name)), "")
    if not (pod or service):
        machine = machine or address
    elif not machine and address.startswith(f"{service}-") and "." not in address:
        # A scrape address is no host, but it may be the name of the service's pod.
        pod = pod or address
    is_a_build = metric.endswith("build_info") and not metric.startswith("go_")
    version = first(labels, "service_version", "service.version", *["version"] * is_a_build)
    namespace = first(labels, *NAMESPACE)
    return Origin(pod, service, first(labels, *NODE), machine, "", namespace, group, version)


def _address(labels: Attributes) -> str:
    return re.sub(r":\d+$", "", first(labels, "instance"))


def describe_call(attributes: Attributes, kind: str | None, failed: bool) -> dict[str, str | None]:
    """The columns `kind`, `status`, `peer` and `peer_type`, which for a store is its system."""
    peer, peer_type = _peer(attributes, kind)
    status = _status(attributes, failed)
    return {"kind": kind, "status": status, "peer": peer, "peer_type": peer_type}


def _status(attributes: Attributes, failed: bool) -> str:
    outcome = outcome_of(
        {key: first(attributes, key) for key in LABELS["call_outcome"] if key in attributes}
    )
    if outcome == "errors refusals":
        return "client_error"
    return "server_error" if failed or outcome else "ok"


def _peer(attributes: Attributes, kind: str | None) -> tuple[str | None, str | None]:
    system = first(attributes, "db.system.name", "db.system", "db.type").casefold()
    if kind in ("server", "consumer") or not (system or kind in ("client", "producer")):
        return None, None
    name = first(attributes, "service.peer.name", "peer.service")
    name = name or name_at(first(attributes, *LABELS["call_address"]))
    if not system:
        name = name or first(attributes, "messaging.system", "messaging.destination.name")
        return (name, "Service") if name else (None, None)
    # Redis numbers its databases.
    database = first(attributes, "db.namespace", "db.name", "db.instance")
    name = name or ("" if database.isdecimal() else database) or system
    return name, system


def name_at(address: str) -> str:
    """`http://cart.shop.svc:80/up` and Envoy's `outbound|80||cart.shop.svc` are `cart`. A bare IP
    address is no name."""
    host = re.sub(r"^\w+://|.*\||(:\d+)?(/.*)?$", "", address)
    if _BARE_ADDRESS.fullmatch(host):
        return ""
    return host.partition(".")[0] if re.search(r"\.svc(\.|$)", host) else host
