"""The simulated system: who calls whom, which fault strikes where, and the requests' spans."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from rca_pipeline.simulator.scenario import FaultKind, HostFault, Scenario, Vocabulary

_NAMES = (
    *("frontend", "checkout", "catalog", "cart", "payment", "shipping"),
    *("search", "account", "pricing", "email", "stock", "review"),
)
_SECOND_CALLER = 0.25
Floats = NDArray[np.float64]
Indexes = NDArray[np.int64]

_WHOLE_SERVICE = 0.3

Flags = NDArray[np.bool_]

NO_PARENT = 0
DATABASE = -1
_DAY_SECONDS = 86_400
_BACKGROUND_ERRORS = 0.001
_STALLS = 0.005


@dataclass(frozen=True)
class Call:
    callee: int
    share: float
    """Of the caller's requests."""
    essential: bool
    """Whether its failure fails the caller."""


@dataclass(frozen=True)
class Service:
    name: str
    work_ms: float
    calls: list[Call] = field(default_factory=list)


class System:
    """Instance `i` is a replica of service `i // replicas`. Service 0 takes all requests."""

    def __init__(self, scenario: Scenario, words: Vocabulary) -> None:
        random = np.random.default_rng([scenario.seed, 0])
        self.replicas = scenario.replicas
        self.services = [Service(_name(n), random.uniform(3, 25)) for n in range(scenario.services)]
        for callee in range(1, scenario.services):
            callers = {int(random.integers(callee // 4, (callee + 1) // 2))}
            if random.random() < _SECOND_CALLER:
                callers.add(int(random.integers(callee)))
            for caller in sorted(callers):
                call = Call(callee, random.uniform(0.5, 1), random.random() < 0.8)
                self.services[caller].calls.append(call)

        count = scenario.services * scenario.replicas
        self.service_of = np.arange(count) // scenario.replicas
        self.instances = [
            words.instance.format(
                service=self.services[n // self.replicas].name,
                replica=n % self.replicas,
                ordinal=n % self.replicas + 1,
                number=n + 1,
            )
            for n in range(count)
        ]
        self.hosts = [words.host.format(number=n + 1) for n in range(min(scenario.hosts, count))]
        self.host_of = random.permutation(count) % len(self.hosts)
        leaves = [index for index, service in enumerate(self.services) if not service.calls]
        self.databases = {
            index: words.database.format(service=self.services[index].name, number=number)
            for number, index in enumerate(leaves, start=1)
        }
        """By service: each that calls no other has one."""


def _name(index: int) -> str:
    """Past the list, letters tell names apart: layouts read a final digit as a replica."""
    lap, position = divmod(index, len(_NAMES))
    suffix = "".join(chr(ord("a") + int(digit)) for digit in str(lap)) if lap else ""
    return _NAMES[position] + suffix


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    reason: str
    location: str
    entity_type: str
    start: datetime
    end: datetime
    severity: float
    """From 0.3, which noise can hide, to 1."""
    instances: tuple[int, ...]
    """Those that feel it directly."""


def draw_fault(
    kind: FaultKind, slot: datetime, system: System, words: Vocabulary, random: np.random.Generator
) -> Fault:
    """Its start, length and severity do not depend on its kind or place."""
    start = slot + timedelta(seconds=int(random.integers(2 * 60, 18 * 60)))
    end = start + timedelta(seconds=int(random.integers(4 * 60, 8 * 60)))
    severity = random.uniform(0.3, 1)
    instance = int(random.integers(len(system.instances)))
    service, host = system.service_of[instance], system.host_of[instance]
    if kind == "database":
        service = random.choice(list(system.databases))
        place, struck = (system.databases[service], "Database"), system.service_of == service
    elif kind in get_args(HostFault):
        place, struck = (system.hosts[host], "Host"), system.host_of == host
    elif words.whole_services and system.replicas > 1 and random.random() < _WHOLE_SERVICE:
        place, struck = (system.services[service].name, "Service"), system.service_of == service
    else:
        place = (system.instances[instance], "Service_Instance")
        struck = np.arange(len(system.instances)) == instance
    instances = tuple(np.flatnonzero(struck).tolist())
    return Fault(kind, words.reasons[kind], *place, start, end, severity, instances)


def strain(fault: Fault | None, instances: Indexes, seconds: Floats, **weights: float) -> Floats:
    """The fault's severity times the weight given for its kind, where and while it acts."""
    if fault is None or fault.kind not in weights:
        return np.zeros(np.broadcast(instances, seconds).shape)
    active = (fault.start.timestamp() <= seconds) & (seconds < fault.end.timestamp())
    return (np.isin(instances, fault.instances) & active) * fault.severity * weights[fault.kind]


class Spans(NamedTuple):
    start: Floats
    seconds: Floats
    trace: Indexes
    id: Indexes
    parent: Indexes
    instance: Indexes
    callee: Indexes
    """The service that is asked, or `DATABASE`."""
    is_client: Flags
    failed: Flags


@dataclass(frozen=True)
class _Requests:
    start: Floats
    trace: Indexes
    parent: Indexes


def daily_rhythm(local_seconds: Floats) -> Floats:
    """From 0.6 at three in the morning to 1.4 at three in the afternoon."""
    return 1 + 0.4 * np.sin(2 * np.pi * (local_seconds / _DAY_SECONDS - 9 / 24))


class Traffic:
    """A caller waits for its callees, so delays and failures spread up the calls."""

    def __init__(self, system: System, fault: Fault | None, random: np.random.Generator) -> None:
        self.system = system
        self.fault = fault
        self.random = random
        self._recorded: list[Spans] = []

    def spans(self, arrivals: Floats) -> Spans:
        """In order of time."""
        count = len(arrivals)
        self._call(0, None, _Requests(arrivals, self._ids(count), np.full(count, NO_PARENT)))
        columns = [np.concatenate(parts) for parts in zip(*self._recorded, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        return Spans(*(column[order] for column in columns))

    def _call(self, callee: int, caller: Indexes | None, asked: _Requests) -> tuple[Floats, Flags]:
        """The caller's view: when each answer came, and whether it was a failure."""
        count, replicas = len(asked.start), self.system.replicas
        instance = callee * replicas + self.random.integers(replicas, size=count)
        ends = (instance,) if caller is None else (instance, caller)
        delay = sum(strain(self.fault, e, asked.start, latency=0.2, host_latency=0.1) for e in ends)
        one_way = (0.0004 + delay) * self._scatter(count, 0.3)
        down = strain(self.fault, instance, asked.start, crash=1) > 0
        lost = self.random.random(count) < strain(self.fault, instance, asked.start, errors=0.5)
        failed, end = down | lost, asked.start + 2 * one_way + lost * 1.0

        ids, served = self._ids(count), ~failed
        parent = asked.parent if caller is None else ids
        arrived = _Requests((asked.start + one_way)[served], asked.trace[served], parent[served])
        done, failed[served] = self._serve(callee, instance[served], arrived)
        end[served] = done + one_way[served]
        if caller is not None:
            self._record(asked, end, ids, caller, callee, failed, is_client=True)
        return end, failed

    def _serve(self, index: int, instance: Indexes, asked: _Requests) -> tuple[Floats, Flags]:
        service, count = self.system.services[index], len(instance)
        slowing = {"cpu": 8, "memory": 1, "disk": 1.5, "host_cpu": 2, "host_memory": 0.3}
        slowed = 1 + strain(self.fault, instance, asked.start, **slowing)
        stalled = 1 + 10 * (self.random.random(count) < _STALLS)
        now = asked.start + service.work_ms / 1000 * slowed * stalled * self._scatter(count, 0.35)
        ids, failed = self._ids(count), self.random.random(count) < _BACKGROUND_ERRORS
        for call in service.calls:
            made = (self.random.random(count) < call.share) & ~failed
            onward = _Requests(now[made], asked.trace[made], ids[made])
            now[made], refused = self._call(call.callee, instance[made], onward)
            failed[made] = refused & call.essential
        if index in self.system.databases:
            now, refused = self._query(instance, _Requests(now, asked.trace, ids))
            failed |= refused
        self._record(asked, now, ids, instance, index, failed, is_client=False)
        return now, failed

    def _query(self, instance: Indexes, asked: _Requests) -> tuple[Floats, Flags]:
        count, stress = len(instance), strain(self.fault, instance, asked.start, database=1)
        end = asked.start + (0.002 + 0.3 * stress) * self._scatter(count, 0.4)
        failed = self.random.random(count) < stress / 2
        self._record(asked, end, self._ids(count), instance, DATABASE, failed, is_client=True)
        return end, failed

    def _record(
        self,
        asked: _Requests,
        end: Floats,
        ids: Indexes,
        instance: Indexes,
        callee: int,
        failed: Flags,
        *,
        is_client: bool,
    ) -> None:
        what = np.full(len(ids), callee), np.full(len(ids), is_client), failed
        spans = Spans(
            asked.start, end - asked.start, asked.trace, ids, asked.parent, instance, *what
        )
        self._recorded.append(spans)

    def _ids(self, count: int) -> Indexes:
        return self.random.integers(1, 2**63, size=count)

    def _scatter(self, count: int, spread: float) -> Floats:
        return self.random.lognormal(0, spread, count)
