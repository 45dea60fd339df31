"""A scenario played out: its faults, its fault-free windows, and its telemetry piece by piece.

No log line tells of an injection. Metrics have a point a minute, stamped with the end of the minute
that it covers.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rca_pipeline.core.messages import track
from rca_pipeline.simulator.scenario import SLOT, WARM_UP_SLOTS, Scenario, Vocabulary
from rca_pipeline.simulator.system import (
    DATABASE,
    NO_PARENT,
    Fault,
    Flags,
    Floats,
    Indexes,
    Spans,
    System,
    Traffic,
    daily_rhythm,
    draw_fault,
    strain,
)
from rca_pipeline.store.database import TIME

_SLOT_MINUTES = SLOT // timedelta(minutes=1)
_VISITS_IN_A_PIECE = 400_000


@dataclass(frozen=True)
class Piece:
    """Some minutes of one local day, in the store's columns but `dataset` and `fault_free`."""

    day: date
    logs: pa.Table
    spans: pa.Table
    metrics: pa.Table


class Simulation:
    """Each half hour has its own random numbers, so more incidents only add to the end."""

    def __init__(self, scenario: Scenario, words: Vocabulary) -> None:
        self.scenario = scenario
        self.zone = ZoneInfo(words.timezone)
        self.system = System(scenario, words)
        self.start = datetime.combine(scenario.day, time(8), self.zone)
        self.faults: list[Fault] = []
        self.fault_free: list[tuple[datetime, datetime]] = []
        """Half hours without a fault, after the warm-up."""
        self._fault_in: dict[int, Fault] = {}

        kinds = list(words.reasons)
        for slot in range(WARM_UP_SLOTS, scenario.slots):
            start, done, rested = self.start + slot * SLOT, len(self.faults), len(self.fault_free)
            if done == scenario.incidents or rested < min(done, scenario.fault_free):
                self.fault_free.append((start, start + SLOT))
                continue
            # Every kind comes once, in shuffled order, before any comes again.
            lap, turn = divmod(done, len(kinds))
            kind = kinds[self._random(1, lap).permutation(len(kinds))[turn]]
            self._fault_in[slot] = draw_fault(
                kind, start, self.system, words, self._random(2, slot)
            )
            self.faults.append(self._fault_in[slot])

    def pieces(self) -> Iterator[Piece]:
        """In order of time, and small enough to hold whatever the size of the whole."""
        visits = self.scenario.requests_per_minute * self.scenario.services
        step = max(1, _VISITS_IN_A_PIECE // visits)
        starts = range(0, _SLOT_MINUTES, step)
        parts = [(slot, minute) for slot in range(self.scenario.slots) for minute in starts]
        for slot, minute in track(parts, "Simulating"):
            yield self._piece(slot, minute, min(step, _SLOT_MINUTES - minute))

    def _piece(self, slot: int, minute: int, count: int) -> Piece:
        random, fault = self._random(3, slot, minute), self._fault_in.get(slot)
        start = self.start + slot * SLOT + timedelta(minutes=minute)
        offsets = 60.0 * np.arange(count)
        minutes = start.timestamp() + offsets
        rhythm = daily_rhythm(3600 * start.hour + 60 * start.minute + offsets)
        demand = self.scenario.requests_per_minute * rhythm * random.lognormal(0, 0.08, count)
        arrivals = np.repeat(minutes, random.poisson(demand))
        spans = Traffic(self.system, fault, random).spans(
            arrivals + 60 * random.random(len(arrivals))
        )
        gauges = Gauges(self.scenario, self.system, fault, minutes, random)
        return Piece(
            start.date(),
            log_table(self.system, spans, fault, random),
            span_table(self.system, spans),
            pa.concat_tables(gauges.tables(spans)).sort_by("time"),
        )

    def _random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.scenario.seed, *purpose])


def span_table(system: System, spans: Spans) -> pa.Table:
    operations = [f"{service.name}/Handle" for service in system.services]
    databases = [system.databases.get(index) for index in range(len(system.services))]
    is_query = spans.callee == DATABASE
    peer = pc.if_else(is_query, picked(databases, system.service_of[spans.instance]), None)
    return pa.table(
        {
            "time": times(spans.start),
            **placed(system, spans.instance),
            "trace_id": trace_ids(spans.trace),
            "span_id": hexadecimal(spans.id),
            "parent_id": pc.if_else(spans.parent == NO_PARENT, None, hexadecimal(spans.parent)),
            "operation": picked(["SELECT", *operations], spans.callee - DATABASE),
            "duration_us": np.round(spans.seconds * 1e6),
            "status": picked(["ok", "server_error"], spans.failed.astype(np.int64)),
            "kind": picked(["server", "client"], spans.is_client.astype(np.int64)),
            "peer": peer,
            "peer_type": pc.if_else(is_query, "Database", None),
        }
    )


def log_table(
    system: System, spans: Spans, fault: Fault | None, random: np.random.Generator
) -> pa.Table:
    served, end = ~spans.is_client, spans.start + spans.seconds
    pressure = strain(fault, spans.instance, end, memory=0.1, host_memory=0.02)
    callees = ["the database", *(service.name for service in system.services)]
    callee = picked(callees, spans.callee - DATABASE)
    took = pa.array(np.ceil(spans.seconds * 1000).astype(np.int64)).cast(pa.string())
    lines = (
        ("INFO", served * ~spans.failed * 0.2, ("request served in ", took, " ms")),
        ("INFO", served * 0.002, ("cache refreshed after ", took, " lookups")),
        ("WARN", served * (0.0005 + pressure), ("garbage collection paused for ", took, " ms")),
        ("ERROR", spans.is_client * spans.failed, ("call to ", callee, " failed: unavailable")),
        ("ERROR", served * spans.failed * 0.5, ("request failed after ", took, " ms")),
    )
    tables = []
    for level, chance, parts in lines:
        rows = np.flatnonzero(random.random(len(end)) < chance)
        words = (part if isinstance(part, str) else part.take(rows) for part in parts)
        columns = {
            "time": times(end[rows]),
            **placed(system, spans.instance[rows]),
            "level": pa.repeat(level, len(rows)),
            "message": pc.binary_join_element_wise(*words, ""),
            "trace_id": trace_ids(spans.trace[rows]),
        }
        tables.append(pa.table(columns))
    return pa.concat_tables(tables).sort_by("time")


@dataclass
class Gauges:
    """Every array here has a row for each entity and a column for each minute."""

    scenario: Scenario
    system: System
    fault: Fault | None
    minutes: Floats
    random: np.random.Generator

    def __post_init__(self) -> None:
        self.instances = np.arange(len(self.system.instances))

    def tables(self, spans: Spans) -> Iterator[pa.Table]:
        system, served = self.system, ~spans.is_client
        requests = self._sum(spans, served)
        load = requests * system.replicas / self.scenario.requests_per_minute
        usual = self._usual("instance", len(self.instances))
        cpu = (5 + 15 * load) * self._noisy(usual[0], 0.08) + self._strain(cpu=70, disk=8)
        memory = 200 * self._noisy(usual[1], 0.01) + self._strain(memory=400)
        reads = 0.2 * self._noisy(usual[2], 0.3) + self._strain(disk=60)
        packets = 6 * self._sum(spans, served | spans.is_client) * self._noisy(usual[3], 0.05)
        # A stopped instance reports nothing.
        silence = np.where(self._strain(crash=1) > 0, np.nan, 1)
        readings = {"cpu": cpu, "memory": memory, "disk_read": reads, "packets": packets}
        readings = {name: values * silence for name, values in readings.items()}
        yield from self._points(placed(system, self.instances), "Service_Instance", readings)

        on, usual = system.host_of, self._usual("host", len(system.hosts))
        size = np.bincount(on)[:, None]
        own_cpu, own_memory = (
            _by(on, self._strain(**kind)) / size for kind in ({"host_cpu": 65}, {"host_memory": 45})
        )
        readings = {
            "host_cpu": (10 * self._noisy(usual[0], 0.1) + _by(on, cpu) / 8 + own_cpu).clip(0, 100),
            "host_memory": 25 * self._noisy(usual[1], 0.01) + _by(on, memory) / 400 + own_memory,
            "host_queue": self._noisy(usual[2], 0.3) + _by(on, self._strain(host_latency=8)) / size,
        }
        yield from self._points({"entity": pa.array(system.hosts)}, "Host", readings)

        count = _by(system.service_of, requests)
        answered = np.where(count > 0, count, np.nan)
        failures = _by(system.service_of, self._sum(spans, served & spans.failed))
        seconds = _by(system.service_of, self._sum(spans, served, spans.seconds))
        readings = {
            "requests": count,
            "success_rate": 100 * (1 - failures / answered),
            "response_ms": 1000 * seconds / answered,
        }
        names = pa.array([service.name for service in system.services])
        yield from self._points({"entity": names, "service": names}, "Service", readings)

        owners = list(system.databases)
        stress = _by(system.service_of, self._strain(database=150) / system.replicas)[owners]
        readings = {
            "connections": 30 * self._noisy(self._usual("db", len(owners))[0], 0.1) + stress
        }
        yield from self._points(
            {"entity": pa.array(system.databases.values())}, "Database", readings
        )

    def _sum(self, spans: Spans, among: Flags, values: Floats | None = None) -> Floats:
        count = len(self.minutes)
        minute = ((spans.start - self.minutes[0]) // 60).astype(np.int64).clip(0, count - 1)
        weights = among * (1.0 if values is None else values)
        cells = np.bincount(spans.instance * count + minute, weights, len(self.instances) * count)
        return cells.astype(np.float64).reshape(-1, count)

    def _strain(self, **weights: float) -> Floats:
        """Averaged over each minute, so a fault's first point shows only part of it."""
        moments = self.minutes[:, None] + np.arange(5, 60, 10)
        felt = strain(self.fault, self.instances[:, None, None], moments, **weights)
        return np.asarray(felt.mean(axis=2))

    def _usual(self, group: str, entities: int) -> Floats:
        """Four series for each entity, at levels of their own and drifting over hours."""
        fixed = np.random.default_rng([self.scenario.seed, *group.encode()])
        level, hours, phase = (
            fixed.uniform(low, high, (4, entities, 1)) for low, high in ((0.7, 1.5), (1, 5), (0, 1))
        )
        return level * (1 + 0.03 * np.sin(2 * np.pi * (self.minutes / 3600 / hours + phase)))

    def _noisy(self, usual: Floats, spread: float) -> Floats:
        """With heavy tails, so that healthy series have spikes too."""
        noise: Floats = np.exp(spread * self.random.standard_t(5, usual.shape).clip(-8, 8))
        return usual * noise

    def _points(
        self, owners: Mapping[str, pa.Array], entity_type: str, readings: Mapping[str, Floats]
    ) -> Iterator[pa.Table]:
        for metric, values in readings.items():
            rows, minutes = np.nonzero(~np.isnan(values))
            nobody = picked([None], np.zeros_like(rows))
            where = {
                name: owners[name].take(rows) if name in owners else nobody
                for name in ("entity", "service", "host")
            }
            what = {
                "entity_type": pa.repeat(entity_type, len(rows)),
                "metric": pa.repeat(metric, len(rows)),
                "value": values[rows, minutes].round(4),
            }
            yield pa.table({"time": times(self.minutes[minutes] + 60), **where, **what})


def _by(groups: Indexes, values: Floats) -> Floats:
    """The rows of `values`, added up by group."""
    sums = np.zeros((groups.max() + 1, values.shape[1]))
    np.add.at(sums, groups, values)
    return sums


def times(seconds: Floats) -> pa.Array:
    return pa.array(np.round(seconds * 1e6).astype(np.int64), TIME)


def picked(names: Sequence[str | None], indexes: Indexes) -> pa.Array:
    return pa.array(names, pa.string()).take(indexes)


def hexadecimal(*words: Indexes) -> pa.Array:
    """Sixteen digits for each word."""
    digits = np.column_stack(words).astype(">i8").tobytes().hex().encode()
    return pa.array(np.frombuffer(digits, f"S{16 * len(words)}")).cast(pa.string())


def trace_ids(traces: Indexes) -> pa.Array:
    return hexadecimal(traces, traces * 6364136223846793005)


def placed(system: System, instances: Indexes) -> dict[str, pa.Array]:
    return {
        "entity": picked(system.instances, instances),
        "service": picked(
            [service.name for service in system.services], system.service_of[instances]
        ),
        "host": picked(system.hosts, system.host_of[instances]),
    }
