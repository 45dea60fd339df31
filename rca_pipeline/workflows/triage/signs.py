"""What an alert is a sign of, read from its kind and the words of its signal."""

import re
from enum import StrEnum
from functools import lru_cache

from rca_pipeline.core.alert import Alert
from rca_pipeline.core.metric_names import (
    FAILURES,
    RESOURCES,
    RESTARTS,
    SERVER_ERRORS,
    SPARE,
    TALLY,
    WAITING,
)
from rca_pipeline.core.metric_names import words as words
from rca_pipeline.core.system import SystemFacts


class Sign(StrEnum):
    CPU = "more CPU use"
    MEMORY = "more memory use"
    MEMORY_FREED = "memory freed"
    DISK_READS = "more disk reads"
    DISK_WRITES = "more disk writes"
    DISK_SPACE = "less disk space"
    CONNECTIONS = "more connections"
    THREADS = "more threads"
    TRAFFIC = "more traffic"
    LOST_PACKETS = "lost or queued packets"
    RESTART = "a stop or restart"
    SLOW_CODE = "slow in its own work"
    SLOW_NETWORK = "slow on the network"
    SLOW = "slow answers"
    WAITING = "slow calls to others"
    ERRORS = "errors"
    SKIPPED_WORK = "a usual step is skipped"
    MISSING_FILE = "a missing file"
    DENIED = "access denied"
    IDLE = "less activity"
    CHANGE = "a deploy or other change"
    OTHER = "another change"


RELAYED = {
    Sign.SLOW: (Sign.SLOW, Sign.SLOW_CODE, Sign.SLOW_NETWORK, Sign.ERRORS),
    Sign.ERRORS: (Sign.ERRORS,),
}
"""Signs that a healthy caller shows, each with the signs of a callee that account for it."""

# Words of a metric's name, then the sign when it gets worse and when it eases. The first
# match wins.
_METRICS = (
    (RESTARTS, Sign.RESTART, Sign.OTHER),
    (r"uptime|^up$|\bready\b", Sign.RESTART, Sign.OTHER),
    (r"retrans|(net|packet).*(drop|err|loss)|(sent|send|receiv\w*) queue|(fin|close) wait",
     Sign.LOST_PACKETS, Sign.OTHER),
    (r"\bping|\brtt\b", Sign.SLOW_NETWORK, Sign.OTHER),
    (WAITING, Sign.WAITING, Sign.OTHER),
    (SERVER_ERRORS, Sign.ERRORS, Sign.OTHER),
    (TALLY, Sign.TRAFFIC, Sign.IDLE),
    (r"latency|duration|(response|elapsed) time|\blat\b", Sign.SLOW, Sign.OTHER),
    (rf"{FAILURES}|succe|availability", Sign.ERRORS, Sign.OTHER),
    (rf"{RESOURCES['cpu']}|\bload ?\d", Sign.CPU, Sign.IDLE),
    (RESOURCES["memory"], Sign.MEMORY, Sign.MEMORY_FREED),
    (r"syscall", Sign.TRAFFIC, Sign.IDLE),
    (r"\bread|\br s\b|\brkb\b", Sign.DISK_READS, Sign.IDLE),
    (r"\bwrit|\bw s\b|\bwkb\b", Sign.DISK_WRITES, Sign.IDLE),
    (r"disk ?io$", Sign.DISK_WRITES, Sign.IDLE),
    (r"(disk|\bfs|filesystem)\b.*(used|usage|space|free|avail|capacity)",
     Sign.DISK_SPACE, Sign.OTHER),
    (r"\bconn|\bsess|socket", Sign.CONNECTIONS, Sign.IDLE),
    (rf"{RESOURCES['thread']}|\bproc|goroutine", Sign.THREADS, Sign.IDLE),
    (r"\bnet|packet|request|workload|\b[rq]ps\b|\bcount\b", Sign.TRAFFIC, Sign.IDLE),
)  # fmt: skip
_WORSE_WHEN_DOWN = rf"{SPARE}|succe|uptime|^up$|\bready\b"

_LOG_LINES = (
    (r"no such file|file ?not ?found|enoent", Sign.MISSING_FILE),
    (r"(permission|access) (is )?denied|forbidden|unauthori[sz]ed|eacces", Sign.DENIED),
    (r"out of memory|\boom\b|heap space", Sign.MEMORY),
    (r"no space left|disk (is )?full", Sign.DISK_SPACE),
    (r"too many (connections|clients)|pool (is )?exhausted", Sign.CONNECTIONS),
    (r"listening on|(application|server) start|shutting down|sigterm|sigkill", Sign.RESTART),
)
_KINDS = {
    ("metric", "vanished"): Sign.RESTART,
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
        return Sign.CHANGE
    if alert.modality == "metric" and alert.kind in ("up", "down"):
        return metric_sign(alert.signal, alert.kind, facts)
    if alert.modality == "log" and alert.kind != "vanished":
        text = words(alert.message or alert.signal)
        for pattern, sign in _LOG_LINES:
            if re.search(pattern, text):
                return sign
    return _KINDS.get((alert.modality, alert.kind), Sign.OTHER)


def metric_sign(metric: str, direction: str, facts: SystemFacts | None = None) -> Sign:
    name = f" {words(metric)} "
    for own, plain in facts.signals.items() if facts else ():
        name = name.replace(f" {words(own)} ", f" {words(plain)} ")
    return _read(name.strip(), direction)


@lru_cache(maxsize=4096)
def _read(name: str, direction: str) -> Sign:
    is_worse = (direction == "down") == bool(re.search(_WORSE_WHEN_DOWN, name))
    for pattern, worse, eased in _METRICS:
        if re.search(pattern, name):
            return worse if is_worse else eased
    return Sign.OTHER
