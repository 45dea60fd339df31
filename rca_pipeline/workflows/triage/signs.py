"""What an alert is a sign of, and which kind of fault a set of signs fits."""

import math
from collections.abc import Mapping
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from rca_pipeline.core.domain import UNKNOWN, UNLISTED_TYPE, Alert, FaultType, Meaning, SystemFacts
from rca_pipeline.meaning import meaning_of, mechanism_called, mechanism_in, words


class Sign(StrEnum):
    CPU = "more CPU use"
    MEMORY = "more memory use"
    MEMORY_FREED = "memory freed"
    DISK_READS = "more disk reads"
    DISK_WRITES = "more disk writes"
    DISK_SPACE = "less disk space"
    CONNECTIONS = "more connections"
    THREADS = "more work in progress"
    LOCK = "waiting for locks"
    STRAIN = "more use of a resource"
    BACKLOG = "a growing backlog"
    TRAFFIC = "more traffic"
    LOST_PACKETS = "lost or queued packets"
    DOWN = "a stop or restart"
    SLOW_CODE = "slow work of its own"
    SLOW_NETWORK = "a slow network"
    SLOW = "slow answers"
    WAITING = "trouble in its calls to others"
    ERRORS = "errors"
    UNREACHABLE = "a dependency that it cannot reach"
    SKIPPED_WORK = "a usual step that is skipped"
    MISSING_FILE = "a missing file"
    DENIED = "denied access"
    CONFIG = "a bad setting"
    IDLE = "less activity"
    CHANGE = "a deploy or other change"
    OTHER = "another change"


# By a series' quantity and resource, the resource alone, or the quantity alone.
_OF_SERIES = {
    ("errors", "network"): Sign.LOST_PACKETS,
    ("latency", "network"): Sign.SLOW_NETWORK,
    ("availability", "successes"): Sign.ERRORS,
    ("", "cpu"): Sign.CPU,
    ("", "memory"): Sign.MEMORY,
    ("", "disk"): Sign.DISK_WRITES,
    ("", "disk_reads"): Sign.DISK_READS,
    ("", "disk_writes"): Sign.DISK_WRITES,
    ("", "disk_space"): Sign.DISK_SPACE,
    ("", "connections"): Sign.CONNECTIONS,
    ("", "threads"): Sign.THREADS,
    ("", "locks"): Sign.LOCK,
    ("", "config"): Sign.CONFIG,
    ("latency", ""): Sign.SLOW,
    ("errors", ""): Sign.ERRORS,
    ("availability", ""): Sign.DOWN,
    ("backlog", ""): Sign.BACKLOG,
    ("saturation", ""): Sign.STRAIN,
}
_OF_LINES = {
    "memory": Sign.MEMORY,
    "disk_space": Sign.DISK_SPACE,
    "connections": Sign.CONNECTIONS,
    "lock": Sign.LOCK,
    "backlog": Sign.BACKLOG,
    "config": Sign.CONFIG,
    "missing_file": Sign.MISSING_FILE,
    "denied": Sign.DENIED,
    "dependency_down": Sign.UNREACHABLE,
    "restart": Sign.DOWN,
}
_OF_KINDS = {
    ("metric", "vanished"): Sign.DOWN,
    ("trace", "slow_self"): Sign.SLOW_CODE,
    ("trace", "slow_network"): Sign.SLOW_NETWORK,
    ("trace", "PD"): Sign.SLOW,
    ("trace", "400"): Sign.ERRORS,
    ("trace", "500"): Sign.ERRORS,
    ("trace", "cut_short"): Sign.SKIPPED_WORK,
    ("trace", "vanished"): Sign.IDLE,
    ("log", "error"): Sign.ERRORS,
    ("log", "vanished"): Sign.SKIPPED_WORK,
}


def sign_of(alert: Alert, facts: SystemFacts | None = None) -> Sign:
    if alert.kind == "change":
        return Sign.DOWN if alert.meaning.resource == "start_time" else Sign.CHANGE
    if alert.modality == "metric" and alert.kind != "vanished":
        return series_sign(meaning_in(alert, facts), alert.kind)
    is_line = alert.modality == "log" and alert.kind != "vanished"
    named = _OF_LINES.get(mechanism_in(alert.message or alert.signal)) if is_line else None
    return named or _OF_KINDS.get((alert.modality, alert.kind), Sign.OTHER)


def meaning_in(alert: Alert, facts: SystemFacts | None) -> Meaning:
    """A ready-made alert brings only the name of its metric."""
    is_bare = alert.modality == "metric" and alert.meaning == UNKNOWN and alert.size is None
    return meaning_of(alert.signal, facts) if is_bare else alert.meaning


def series_sign(meaning: Meaning, direction: str) -> Sign:
    quantity, resource = meaning.quantity, meaning.resource
    if quantity == "change":
        return Sign.CHANGE
    if quantity == "traffic":
        return Sign.TRAFFIC if direction == "up" else Sign.IDLE
    if direction != meaning.bad:
        eased = Sign.MEMORY_FREED if resource == "memory" else Sign.IDLE
        return eased if quantity == "saturation" else Sign.OTHER
    if meaning.waiting and not meaning.peer:
        return Sign.WAITING
    keys = ((quantity, resource), ("", resource), (quantity, ""))
    return next((_OF_SERIES[key] for key in keys if key in _OF_SERIES), Sign.OTHER)


class Mechanism(NamedTuple):
    name: str
    """Given as the fault type where a system declares none."""
    defining: tuple[Sign, ...]
    side_effects: tuple[Sign, ...] = ()

    def fit(self, seen: Mapping[Sign, float]) -> float:
        """The best defining sign, plus the side effects, which count for less the more of them
        are expected."""
        defining = max(seen.get(sign, 0.0) for sign in self.defining)
        beside = sum(seen.get(sign, 0.0) for sign in self.side_effects)
        return defining + _SIDE_EFFECT * beside / math.sqrt(len(self.side_effects) or 1)


_SIDE_EFFECT = 0.4
_BUSY = (Sign.CPU, Sign.MEMORY)
_MECHANISMS = {
    "cpu": Mechanism("CPU load", (Sign.CPU,), (Sign.SLOW_CODE, Sign.SLOW, Sign.THREADS)),
    "memory": Mechanism("memory load", (Sign.MEMORY,), (Sign.THREADS,)),
    "disk_space": Mechanism(
        "full disk", (Sign.DISK_SPACE,), (Sign.DISK_WRITES, Sign.DISK_READS, *_BUSY)
    ),
    "disk_writes": Mechanism("disk write load", (Sign.DISK_WRITES,), _BUSY),
    "disk_reads": Mechanism("disk read load", (Sign.DISK_READS,), _BUSY),
    "connections": Mechanism(
        "exhausted connections", (Sign.CONNECTIONS,), (Sign.THREADS, Sign.ERRORS)
    ),
    "network_delay": Mechanism("network delay", (Sign.SLOW_NETWORK, Sign.SLOW)),
    "packet_loss": Mechanism(
        "packet loss",
        (Sign.LOST_PACKETS,),
        (Sign.SLOW_NETWORK, Sign.SLOW, Sign.ERRORS, Sign.TRAFFIC),
    ),
    "restart": Mechanism(
        "process termination", (Sign.DOWN, Sign.MEMORY_FREED), (Sign.IDLE, Sign.ERRORS)
    ),
    "lock": Mechanism("lock contention", (Sign.LOCK,), (Sign.SLOW, Sign.CONNECTIONS)),
    "backlog": Mechanism("backlog", (Sign.BACKLOG,), (Sign.IDLE, Sign.MEMORY)),
    "missing_file": Mechanism("missing file", (Sign.MISSING_FILE,)),
    "denied": Mechanism("denied access", (Sign.DENIED,), (Sign.ERRORS,)),
    "errors": Mechanism("failing requests", (Sign.ERRORS,), (Sign.SKIPPED_WORK,)),
    "config": Mechanism("bad configuration", (Sign.CONFIG,), (Sign.ERRORS, Sign.DENIED, Sign.DOWN)),
    "dependency_down": Mechanism("dependency down", (Sign.UNREACHABLE,), (Sign.ERRORS,)),
    "wrong_result": Mechanism("wrong result", (Sign.SKIPPED_WORK,)),
    "traffic": Mechanism("traffic surge", (Sign.TRAFFIC,), (Sign.CPU, Sign.SLOW)),
    "deploy": Mechanism("bad deploy", (Sign.CHANGE,), (Sign.ERRORS, Sign.SLOW)),
}


def fault_fits(
    seen: Mapping[Sign, float], entity_type: str | None, facts: SystemFacts, signal: str = ""
) -> dict[str, float]:
    """The fault types that can occur on such an entity, each with its fit, best first.

    Of types that fit alike, the one that shares more words with the main `signal` comes first.
    """
    declared = facts.fault_types or [FaultType(name=known.name) for known in _MECHANISMS.values()]
    possible = [
        fault for fault in declared if not fault.entity_types or entity_type in fault.entity_types
    ]
    fits = {
        fault.name: mechanism.fit(seen) if (mechanism := _mechanism(fault)) else 0.0
        for fault in possible or declared
    }
    if UNLISTED_TYPE in fits and not any(fits.values()):
        fits[UNLISTED_TYPE] = max(mechanism.fit(seen) for mechanism in _MECHANISMS.values())
    said = set(words(signal).split())
    ordered = sorted(fits, key=lambda name: (-fits[name], -len(said & set(words(name).split()))))
    return {name: fits[name] for name in ordered}


@lru_cache(maxsize=1024)
def _mechanism(fault: FaultType) -> Mechanism | None:
    called = map(mechanism_called, (fault.mechanism, fault.name, *fault.aliases))
    return next((_MECHANISMS[key] for key in called if key in _MECHANISMS), None)
