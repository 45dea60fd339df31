"""What an alert is a sign of, and which kind of fault a set of signs fits."""

import math
from collections.abc import Mapping
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from rca_pipeline.core.domain import UNKNOWN, UNLISTED_TYPE, Alert, FaultType, Meaning, SystemFacts
from rca_pipeline.core.text import shipped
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


_KNOWN = shipped("workflows/triage/signs.yaml")
_OF_SERIES, _OF_LINES, _OF_KINDS = (
    {key: Sign[name] for key, name in _KNOWN[part].items()} for part in ("series", "lines", "kinds")
)


def sign_of(alert: Alert, facts: SystemFacts | None = None) -> Sign:
    if alert.kind == "change":
        return Sign.DOWN if alert.meaning.resource == "start_time" else Sign.CHANGE
    if alert.modality == "metric" and alert.kind != "vanished":
        return series_sign(meaning_in(alert, facts), alert.kind)
    is_line = alert.modality == "log" and alert.kind != "vanished"
    named = _OF_LINES.get(mechanism_in(alert.message or alert.signal)) if is_line else None
    return named or _OF_KINDS.get(f"{alert.modality}/{alert.kind}", Sign.OTHER)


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
    keys = (f"{quantity}/{resource}", f"/{resource}", f"{quantity}/")
    return next((_OF_SERIES[key] for key in keys if key in _OF_SERIES), Sign.OTHER)


class Mechanism(NamedTuple):
    name: str
    """Given as the fault type where a system declares none."""
    defining: list[Sign]
    side_effects: list[Sign]

    def fit(self, seen: Mapping[Sign, float]) -> float:
        """The best defining sign, plus the side effects, which count for less the more of them
        are expected."""
        defining = max(seen.get(sign, 0.0) for sign in self.defining)
        beside = sum(seen.get(sign, 0.0) for sign in self.side_effects)
        return defining + _SIDE_EFFECT * beside / math.sqrt(len(self.side_effects) or 1)


_SIDE_EFFECT = 0.4
_MECHANISMS = {
    key: Mechanism(name, *([Sign[sign] for sign in signs] for signs in groups))
    for key, (name, *groups) in _KNOWN["mechanisms"].items()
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
