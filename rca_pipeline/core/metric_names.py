"""What the words of a metric's name say that it measures. Triage and the auditor both ask."""

import re
from collections.abc import Container
from functools import lru_cache

RESOURCES = {
    "memory": r"mem|heap|\brss\b|swap",
    "cpu": r"cpu|\bcores?\b",
    "disk": r"disk|dsk|\bfs\b|filesystem|\bio|\bi o\b|persistence",
    "network": r"\bnet|packet|tcp",
    "thread": r"thread",
}
SPARE = r"\b(?:free|idle|avail|remaining)"
SERVER_ERRORS = r"\b5xx\b|\b(code|status) 5\d\d\b"
FAILURES = rf"error|fail|{SERVER_ERRORS}"
WAITING = r"\bclient.*(latency|duration)"
"""Time spent in calls to others, which says little of the caller."""
REQUESTS = r"^(?!.*(latency|duration|size|bytes)).*(requests|workload|\b[rq]ps\b|request rate)"
RESTARTS = r"restart|oom ?kill"
TALLY = r"(latency|duration)( \w+)? (count|bucket)\b"
"""The parts of a histogram that count requests, and measure no time."""
MONITORS = ("prometheus", "alertmanager", "thanos", "cortex", "loki", "tempo", "jaeger", "grafana")
_OF_A_MONITOR = re.compile(
    rf"({'|'.join(MONITORS)}|promhttp|scrape|net_conntrack|otelcol|otel_scope)[_.]|ALERTS"
)
_OF_A_RUNTIME = (
    r"^(go gc|go memstats|python gc|node scrape|node time)\b"
    r"|\b(created|info)$|virtual memory|memory virtual|\b(start|boot) time|last seen"
)


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """`JVM_CPULoad` and `jvm.cpu.load` both become `jvm cpu load`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


@lru_cache(maxsize=4096)
def resources(name: str) -> tuple[str, ...]:
    return tuple(one for one, pattern in RESOURCES.items() if re.search(pattern, words(name)))


def measures_spare(name: str) -> bool:
    """Whether the metric falls as use rises."""
    return bool(re.search(SPARE, words(name)))


@lru_cache(maxsize=4096)
def counts_trouble(name: str) -> bool:
    """Whether it counts failures or restarts. Such a series often begins with the first."""
    return bool(re.search(rf"{FAILURES}|{RESTARTS}", words(name)))


def is_a_monitors_own(name: str) -> bool:
    return bool(_OF_A_MONITOR.match(name))


@lru_cache(maxsize=4096)
def is_housekeeping(name: str) -> bool:
    """Whether it is the bookkeeping of a monitor or runtime, and says nothing of the service."""
    return is_a_monitors_own(name) or bool(re.search(_OF_A_RUNTIME, words(name.partition("{")[0])))


def is_redundant(name: str, known: Container[str]) -> bool:
    """Whether it is the buckets or birthday of a series whose totals are among the `known`."""
    stem, _, part = name.rpartition("_")
    totals = {"bucket": ("sum",), "created": ("total", "count")}.get(part, ())
    return any(f"{stem}_{total}" in known for total in totals)
