"""What is asked of each server for a stretch of time, and what it gave and did not."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from math import ceil, floor
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from rca_pipeline.core.domain import SystemFacts
from rca_pipeline.core.files import write_atomically
from rca_pipeline.core.messages import UserError

SECOND = 1_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

SNAPSHOTS = "snapshots"
_LEDGER = ".receipts.json"
_SIGNALS = {"prometheus": "metrics", "jaeger": "traces", "tempo": "traces", "loki": "logs"}


class Stretch(NamedTuple):
    """Microseconds since 1970. The end is not part of it."""

    start: int
    end: int

    @classmethod
    def between(cls, start: datetime, end: datetime) -> "Stretch":
        """Widened to whole seconds, which is all that some servers take."""
        return cls(floor(start.timestamp()) * SECOND, ceil(end.timestamp()) * SECOND)

    @property
    def length(self) -> int:
        return max(self.end - self.start, 0)

    @property
    def times(self) -> tuple[datetime, datetime]:
        start, end = (_EPOCH + timedelta(microseconds=time) for time in self)
        return start, end

    def within(self, other: "Stretch") -> "Stretch":
        start = min(max(self.start, other.start), other.end)
        return Stretch(start, max(min(self.end, other.end), start))

    def halves(self, grain: int) -> tuple["Stretch", "Stretch"]:
        middle = self.start + max(self.length // 2 // grain, 1) * grain
        return Stretch(self.start, middle), Stretch(middle, self.end)

    def without(self, others: "list[Stretch]") -> "list[Stretch]":
        left, start = [], self.start
        for other in sorted(others):
            left.append(Stretch(start, min(other.start, self.end)))
            start = max(start, other.end)
        return [gap for gap in (*left, Stretch(start, self.end)) if gap.length]

    def __str__(self) -> str:
        start, end = self.times
        day = "" if start.date() == end.date() else f"{end:%Y-%m-%d} "
        return f"{start:%Y-%m-%d %H:%M:%S} to {day}{end:%H:%M:%S} UTC"


@dataclass(frozen=True)
class Plan:
    whole: Stretch
    incident: Stretch
    """The part of `whole` that is fetched first."""
    match: str = ""
    """Label matchers, for the servers that have labels."""
    facts: SystemFacts | None = None
    continues: Path | None = None
    """A screened snapshot that ends in this time. Its series must not seem to have stopped."""


def some(names: list[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


@dataclass
class Receipt:
    """Filled in as answers come, so that it outlives a server that fails half-way. Its failure
    and each lack complete a sentence that begins with the server's name."""

    kind: str
    url: str
    stretch: Stretch
    took: str = ""
    """Such as "1,200 traces". Empty where nothing came, and so no file was written."""
    lacks: list[str] = field(default_factory=list)
    failure: str = ""
    tries: int = 1
    file_bytes: int = 0
    screened_for: Stretch | None = None
    """The incident for which its series were chosen, where there were too many to take all."""

    @property
    def server(self) -> str:
        return f"{self.kind.capitalize()} at {self.url}"

    @property
    def file_name(self) -> str:
        start, end = self.stretch.times
        return f"{self.kind}-{start:%Y%m%dT%H%M%S}-{end:%Y%m%dT%H%M%S}.jsonl"

    @property
    def summary(self) -> str:
        return f"{self.server} gave {self.took or 'nothing'} for {self.stretch}."

    def lack(self, what: str) -> None:
        if what not in self.lacks:
            self.lacks.append(what)

    def left_out(self) -> Iterator[str]:
        if self.failure:
            lacking = f"{'some of ' * bool(self.took)}its {_SIGNALS[self.kind]}"
            yield f"{self.server} {self.failure}. The result lacks {lacking}."
        yield from (f"{self.server} {lack}." for lack in self.lacks)

    def warnings(self) -> Iterator[str]:
        if not self.took and not self.failure:
            yield f"{self.server} has no {_SIGNALS[self.kind]} for {self.stretch}."
        yield from self.left_out()


class AlertedIncident(NamedTuple):
    window: Stretch
    fired: int
    alerts: list[dict[str, str]]
    """The labels of each, in the order in which they fired."""


class Ledger(BaseModel):
    """What a folder of answers has been asked for."""

    receipts: list[Receipt] = []
    alerts_until: int | None = None
    """Every alert whose incident ends by then has been listed."""
    alerted: list[AlertedIncident] = []
    unseen: dict[int, str] = {}
    """For each row that no save by a person has kept yet, by when its alert fired: a digest of
    the list without it."""
    list_digest: str = ""

    @classmethod
    def read(cls, folder: Path) -> "Ledger":
        """A snapshot whose file was deleted is forgotten, and one that has shrunk has failed."""
        try:
            ledger = cls.model_validate_json((folder / _LEDGER).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except (OSError, ValidationError):
            remedy = "Restore it, or delete it to ask the servers again."
            raise UserError("cannot be read", file=folder / _LEDGER, remedy=remedy) from None
        for receipt in [receipt for receipt in ledger.receipts if receipt.took]:
            if not (file := folder / receipt.file_name).exists():
                ledger.receipts.remove(receipt)
            elif file.stat().st_size < receipt.file_bytes:
                receipt.failure = f"gave more than {file.name} now holds"
        return ledger

    def write(self, folder: Path) -> None:
        write_atomically(folder / _LEDGER, self.model_dump_json(indent=1))

    def add(self, new: Receipt) -> None:
        """A try that got less than the one before mends nothing: the server has dropped data."""
        for old in [old for old in self.receipts if old.kind == new.kind]:
            if old.took and old.stretch == new.stretch:
                new = new if new.file_bytes >= old.file_bytes and new.took else old
                new.tries = old.tries + 1
                self.receipts.remove(old)
            elif not old.took and old.stretch.within(new.stretch).length:
                self.receipts.remove(old)
        self.receipts = sorted([*self.receipts, new], key=lambda kept: (kept.stretch, kept.kind))

    def holds(self, window: Stretch) -> bool:
        """Whether there is telemetry for all of the window."""
        return not window.without([receipt.stretch for receipt in self.receipts if receipt.took])


def left_out(folder: Path, start: datetime, end: datetime) -> list[str]:
    """What the servers may hold of that time and `folder` does not, in sentences. A diagnosis that
    has any of them cannot say that all is well."""
    window = Stretch.between(start, end)
    ledgers = map(Ledger.read, (folder, folder / SNAPSHOTS))
    receipts = (receipt for ledger in ledgers for receipt in ledger.receipts)
    touching = (receipt for receipt in receipts if window.within(receipt.stretch).length)
    return list(dict.fromkeys(sentence for receipt in touching for sentence in receipt.left_out()))
