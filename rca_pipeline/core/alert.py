"""An alert: one anomaly in one incident, and the line of text that shows it."""

from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Literal, get_args

from rca_pipeline.core.meaning import UNKNOWN, Meaning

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
