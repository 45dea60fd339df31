"""The types that all stages share: a system's facts and graph, an incident's alerts, the case that
a workflow is given, and its attempt. A case never holds its label, which lives apart in `truth`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, tzinfo
from functools import cached_property
from importlib.metadata import version
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    NamedTuple,
    Protocol,
    get_args,
    get_type_hints,
    runtime_checkable,
)
from zoneinfo import ZoneInfo

import pyarrow as pa
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from rca_pipeline.core.messages import suggest

if TYPE_CHECKING:
    import networkx as nx


Kind = Literal["gauge", "counter", "state", "constant"]
Quantity = Literal[
    "latency", "errors", "traffic", "saturation", "availability", "backlog", "change",
    "housekeeping", "unknown",
]  # fmt: skip
Resource = Literal[
    "", "cpu", "memory", "disk", "disk_reads", "disk_writes", "disk_space", "network",
    "connections", "threads", "locks", "cache", "replication", "restarts", "successes", "refusals",
    "version", "replicas", "config", "start_time",
]  # fmt: skip
Unit = Literal[
    "", "seconds", "milliseconds", "microseconds", "nanoseconds", "bytes", "ratio", "percent"
]  # fmt: skip
Direction = Literal["", "up", "down"]
Authority = Literal["", "facts", "declared", "catalogue", "behaviour", "words"]

Modality = Literal["log", "metric", "trace"]
MODALITIES: tuple[Modality, ...] = get_args(Modality)
ANY_LINE = "any line"
"""The signal of an alert that all of an entity's lines stopped."""
_PLAIN_KINDS = {
    "up": "rose",
    "down": "fell",
    "PD": "got slow",
    "slow_self": "got slow in its own work",
    "slow_network": "got slow between caller and callee",
    "400": "was refused (client errors)",
    "500": "failed (server errors)",
    "new": "appeared",
    "vanished": "stopped",
    "cut_short": "no longer takes one of its steps",
    "change": "",
}

ENTITY_TYPES = (
    "Service",
    "Service_Instance",
    "Host",
    "Database",
    "Cache",
    "Cache_Instance",
    "Coordination_Manager",
)
RELATIONS = (
    "control_flow",
    "data_flow",
    "has_instance",
    "instance_of",
    "hosts",
    "hosted_on",
    "discovers",
    "registers_with",
)

TaskKind = Literal["ranked", "openrca"]
Element = Literal["time", "component", "reason"]

ALTERNATIVES = 3
"""How many hypotheses a ranked task asks for. Later ones are neither scored nor examined."""

UNLISTED_TYPE = "a fault of another type"
"""Offered beside fault types that come from earlier labels. It is right where none of them is."""

HISTORY = timedelta(hours=6)
"""How much of the time before an incident is read for it. Nothing after its end is."""

WHOLE_DATASET = "all"
"""The period of a dataset whose graph is supplied ready-made and never changes."""

ATTEMPT_VERSION = 1
PRODUCT_VERSION = version("rca-pipeline")

Status = Literal[
    "ok",
    "no_alerts",
    "unparseable",
    "step_limit",
    "token_limit",
    "context_overflow",
    "error",
    "no_fault",
    "not_run",
]
"""`ok` names causes, and `no_fault` says that nothing is wrong: both are answers. `not_run` is
trouble that is plainly not the arm's, such as a server that is down, and is tried again. Every
other status is a miss; `error` is the arm's own crash, timeout or silence."""
STATUSES: tuple[Status, ...] = get_args(Status)
ANSWERS: tuple[Status, ...] = ("ok", "no_fault")
NOT_RUN: Status = "not_run"


@dataclass(frozen=True, slots=True)
class Meaning:
    kind: Kind = "gauge"
    """A counter is stored as its rate. A constant did not move at first, and may yet."""
    quantity: Quantity = "unknown"
    resource: Resource = ""
    """What the quantity is of. Without one, it is of the entity's requests or other work."""
    unit: Unit = ""
    bad: Direction = ""
    peer: str = ""
    """The other end of a call: the callee if `waiting`, and else the caller."""
    waiting: bool = False
    """Whether it shows the entity waiting for others, which says little of the entity itself."""
    decided_by: Authority = ""
    """What told the quantity, or failing that the kind."""


UNKNOWN = Meaning()
TERMS = {
    term: field
    for field, choices in get_type_hints(Meaning).items()
    for term in get_args(choices)
    if term and field != "decided_by"
} | {"waiting": "waiting"}
"""The words in which a meaning is written, as in `counter errors network`, and their fields."""


@dataclass(frozen=True, slots=True)
class Alert:
    id: str
    """Unique within the incident: `L1`, `M1`, `T1`, numbered by time within each modality."""
    modality: Modality
    time: datetime
    entity: str
    """Where it was seen; the callee of a trace alert."""
    signal: str
    """The metric, the operation or the log template."""
    kind: str
    """Metrics: `up`, `down`. Traces: `PD` (slow), `400`, `500`. Logs: `error`, `rare`.
    The robust detectors add more, such as `new` and `vanished`."""
    host: str | None = None
    caller: str | None = None
    size: float | None = None
    """How far from normal, in baseline deviations. Ready-made alerts have none."""
    count: int = 1
    message: str | None = None
    """An example log line, or a short note on a metric or trace alert."""
    factor: float | None = None
    """For a metric: how many times higher or lower than usual, so at least 1. For a share of
    successes, how many times more failures."""
    meaning: Meaning = UNKNOWN
    """For a metric: what its series is."""

    def describe(self, zone: tzinfo) -> str:
        """One line, as models see it."""
        where = f"{self.caller} -> {self.entity}" if self.caller else self.entity
        clock = f"{self.time.astimezone(zone):%H:%M:%S}"
        return f"[{self.id}] {clock} {self.modality} {where}: {self._what(self.kind)}"

    @property
    def in_words(self) -> str:
        """Where and what, for people: no id, no time, and no inner name of a kind."""
        where = f"{self.entity}, called by {self.caller}" if self.caller else self.entity
        return f"{where}: {self._what(_PLAIN_KINDS.get(self.kind, self.kind.replace('_', ' ')))}"

    def _what(self, kind: str) -> str:
        note = " ".join((self.message or "").split())
        if self.modality == "log":
            return (note or self.signal) + (f" (x{self.count})" if self.count > 1 else "")
        return " ".join(filter(None, (self.signal, kind, note and f"({note})")))


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _checked_series(series: dict[str, str]) -> dict[str, str]:
    for pattern, terms in series.items():
        try:
            re.compile(pattern.replace("*", ".*"))
        except re.error as error:
            raise ValueError(f"'{pattern}' is no pattern: {error.msg}.") from None
        for term in sorted(set(terms.split()) - TERMS.keys()):
            raise ValueError(f"'{term}' is no word of a meaning. {suggest(term, list(TERMS))}")
    return series


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class Exporter(BaseModel):
    """Series that a program exposes, and whom they are about. See `docs/meaning.md`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    series: Annotated[dict[str, str], AfterValidator(_checked_series)] = {}
    about: Names = ()
    """Labels that may name the subject."""
    known_only: bool = False
    """Whether a label counts only if it names an entity that other telemetry shows."""
    peer: Names = ()
    names: Names = ()
    """What the server that they describe is usually called, and its usual port."""
    type: Literal["Service", "Database", "Cache"] = "Service"
    also_called: Names = ()
    """Labels that hold what the server's clients call it, such as a database's name."""
    role: Literal["", "exporter", "monitor", "runtime"] = ""
    """An exporter stands beside what it describes. `runtime` describes whoever exposes it."""
    means: dict[str, str] = {}
    """For a total of time, the total of events that it was spent on."""


class FaultType(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    aliases: tuple[str, ...] = ()
    entity_types: tuple[str, ...] = ()
    """Where it can occur; empty for any candidate type."""
    mechanism: str = ""
    """What it is in plain words, such as `process termination`, where its name does not say."""


class SystemFacts(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = ""
    timezone: str = "UTC"
    fault_types: tuple[FaultType, ...] = ()
    candidate_types: tuple[str, ...] = ("Service_Instance", "Service", "Host")
    candidates: tuple[str, ...] = ()
    """The entities that may be blamed; empty for every graph node of a candidate type."""
    renames: dict[str, str] = {}
    simulated: bool = False
    signals: dict[str, str] = {}
    """What its metrics measure, by a name, a pattern or a word of one, such as `mrt: latency`."""
    aliases: dict[str, Names] = {}
    """For an entity, its other names."""
    ignore: Names = ()
    """Patterns of entities to leave out, and of metrics that are housekeeping."""
    exporters: tuple[Exporter, ...] = ()

    @property
    def other_names(self) -> dict[str, str]:
        """For each alias, its entity."""
        return {alias: name for name, aliases in self.aliases.items() for alias in aliases}

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)


class Signal(NamedTuple):
    """The points behind a metric alert, oldest first, and the range that was normal for them."""

    points: tuple[tuple[datetime, float], ...]
    low: float
    high: float


class Edge(NamedTuple):
    source: str
    label: str
    target: str

    def __str__(self) -> str:
        return f"{self.source} --({self.label})--> {self.target}"


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    type: str
    attributes: Mapping[str, Any] = field(default_factory=dict)


class KnowledgeGraph:
    """Everything it returns is sorted, so that prompts do not depend on the order of input."""

    def __init__(self, nodes: Iterable[Node], edges: Iterable[Edge]) -> None:
        self.nodes = {node.name: node for node in sorted(nodes, key=lambda node: node.name)}
        self.edges = tuple(sorted(set(edges)))

    @cached_property
    def network(self) -> "nx.MultiDiGraph[str]":
        import networkx as nx  # Every study file loads this module, and few commands need it.

        network: nx.MultiDiGraph[str] = nx.MultiDiGraph()
        network.add_nodes_from(self.nodes)
        for edge in self.edges:
            network.add_edge(edge.source, edge.target, key=edge.label)
        return network

    def type_of(self, name: str) -> str | None:
        return self.nodes[name].type if name in self.nodes else None

    def of_type(self, *types: str) -> list[str]:
        return [name for name, node in self.nodes.items() if node.type in types]

    def has_edge(self, edge: Edge) -> bool:
        return self.network.has_edge(edge.source, edge.target, key=edge.label)

    def service_of(self, name: str) -> str:
        """An instance's service; anything else is its own."""
        return next(iter(self.targets(name, "instance_of")), name)

    def targets(self, name: str, label: str) -> list[str]:
        """Where `label` edges lead from `name`: `targets(host, "hosts")` are its instances."""
        if name not in self.network:
            return []
        return [target for target, labels in self.network[name].items() if label in labels]


@dataclass(frozen=True, slots=True)
class Task:
    """`ranked`: three alternatives for one fault. `openrca`: chosen elements of n faults."""

    kind: TaskKind = "ranked"
    elements: tuple[Element, ...] = ("component", "reason")
    failures: int = 1
    name: str = ""
    """OpenRCA's `task_1` to `task_7`."""
    instruction: str = ""

    @property
    def hypotheses(self) -> int:
        """How many an answer holds."""
        return ALTERNATIVES if self.kind == "ranked" else self.failures


@dataclass(frozen=True, slots=True)
class Incident:
    dataset: str
    id: str
    start: datetime
    end: datetime
    """Under a ranked task a window's length can betray the fault type, so all of a dataset's
    cases have windows of one length. The store keeps them as they were given."""
    period: str
    """The local date of `start`, or `WHOLE_DATASET`. Each period has its own graph, so a new
    day leaves the evidence of earlier days as it was."""
    original: str
    """The same for an incident and its time-shifted clones, and for nothing else."""
    task: Task = Task()
    symptom: str = ""
    """The entity at which the trouble was noticed, if the source says. It is no label."""
    symptom_signal: str = ""
    """The metric of that entity that gave the alarm, if the source says."""
    fault_types: tuple[str, ...] = ()
    """The choices, where the system declares none. A case has them in its `facts`."""
    may_be_healthy: bool = False
    """Whether "nothing is wrong" is offered: to all of a dataset that lists fault-free windows."""


class Telemetry(Protocol):
    def between(self, modality: Modality, start: datetime, end: datetime) -> pa.Table:
        """Rows with `start <= time < end`, sorted, in the columns of the store's view but for
        `fault_free`. Secrets are masked, and nothing comes from after the incident's end."""


@runtime_checkable
class KnowsFaultFree(Protocol):
    def fault_free(self, modality: Modality) -> pa.Table:
        """The run that the dataset names as fault-free, moved by whole days into the past."""


def facts_for(incident: Incident, facts: SystemFacts) -> SystemFacts:
    """The system's facts, with the fault types that this incident is offered."""
    if not incident.fault_types:
        return facts
    offered = tuple(FaultType(name=name) for name in incident.fault_types)
    return facts.model_copy(update={"fault_types": offered})


@dataclass(frozen=True)
class Example:
    """An incident that was over before this one began, with its true cause."""

    alerts: tuple[Alert, ...]
    location: str
    fault_type: str | None


@dataclass(frozen=True)
class Case:
    incident: Incident
    facts: SystemFacts
    alerts: tuple[Alert, ...]
    graph: KnowledgeGraph
    modalities: tuple[Modality, ...] = MODALITIES
    """What the arm allows. Workflows that read `telemetry` keep to these."""
    history: Mapping[str, tuple[Alert, ...]] = field(default_factory=dict)
    """Earlier incidents, one per original fault and never a clone of this one, each with the
    alerts that it had before this one began."""
    telemetry: Telemetry | None = None
    """None where the source has only ready-made alerts."""
    oracle_metrics: tuple[str, ...] = ()
    """The one exception, filled only for a workflow that is declared to use labels: the
    metrics known to reveal the dataset's faults."""
    examples: tuple[Example, ...] = ()
    """Filled only for an arm that asks for `examples`, the most alike first."""
    baseline: tuple[datetime, datetime] | None = None
    """The time that its alerts were measured against. None where they came ready-made."""

    @property
    def candidates(self) -> list[str]:
        """The entities that may be blamed."""
        return sorted(self.facts.candidates) or self.graph.of_type(*self.facts.candidate_types)

    def only(self, modalities: tuple[Modality, ...]) -> "Case":
        def kept(alerts: tuple[Alert, ...]) -> tuple[Alert, ...]:
            return tuple(alert for alert in alerts if alert.modality in modalities)

        if modalities == self.modalities:
            return self
        history = {incident: kept(alerts) for incident, alerts in self.history.items()}
        examples = tuple(replace(shown, alerts=kept(shown.alerts)) for shown in self.examples)
        return replace(
            self,
            alerts=kept(self.alerts),
            history=history,
            examples=examples,
            modalities=modalities,
        )


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ToolCall(_Record):
    name: str
    arguments: dict[str, Any] = {}


class Message(_Record):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    reasoning: str = ""
    """A thinking model's own reasoning, apart from its reply."""
    tool_calls: tuple[ToolCall, ...] = ()
    phase: str = ""
    """The part of the workflow, such as `plan`. The structured restatement is `answer`."""


class Hypothesis(_Record):
    """Under a ranked task one alternative; under an OpenRCA task one of the failures."""

    location: str = ""
    fault_type: str = ""
    description: str = ""
    justification: str = ""
    path: tuple[Edge, ...] = ()
    """The hops as claimed. A hop given without a relation has an empty label."""
    path_text: str = ""
    """The path as it was written, where it came as free text."""
    time: datetime | None = None
    alert_ids: tuple[str, ...] = ()
    score: float | None = None
    confidence: float | None = None
    """The chance that this is the cause, where the workflow can tell."""


class Usage(_Record):
    """What the attempt cost when it first ran; a replay from the cache reports the same."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    """All that the model wrote, its reasoning included."""
    seconds: float = 0.0
    reasoning_tokens: int | None = None
    """The part of `completion_tokens` that was reasoning, where that is known."""
    cost: float | None = None
    """What an outside agent says that it spent. It stands in for any price."""

    def __add__(self, other: "Usage") -> "Usage":
        pairs = {name: (value, getattr(other, name)) for name, value in self}
        known = {name: [part for part in pair if part is not None] for name, pair in pairs.items()}
        return Usage(**{name: sum(parts) for name, parts in known.items() if parts})


class Attempt(_Record):
    version: int = ATTEMPT_VERSION
    incident: str
    status: Status
    hypotheses: tuple[Hypothesis, ...] = ()
    """Best first."""
    transcript: tuple[Message, ...] = ()
    usage: Usage = Usage()
    steps: int = 0
    execution_failures: int = 0
    cut_alert_ids: tuple[str, ...] = ()
    """The alerts that did not fit the context and were left out of the prompt."""
    detail: str = ""
    """Why the status is not `ok`."""
    provenance: dict[str, Any] = {}
    """Weights digest, sampling and engine settings; or the file it was imported from."""
    product_version: str | None = None
    """The release of rca-pipeline that made it."""
