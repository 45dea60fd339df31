"""Fetching: a snapshot of what the servers hold of one incident, and a round of them for a live
dataset's alerts."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rca_pipeline.core.files import replacing
from rca_pipeline.core.messages import console
from rca_pipeline.core.text import printable
from rca_pipeline.sources.live import prometheus, searches
from rca_pipeline.sources.live.prometheus import Prometheus
from rca_pipeline.sources.live.receipts import SECOND, Plan, Receipt, Stretch
from rca_pipeline.sources.live.searches import TEMPO_HIDES_SECONDS
from rca_pipeline.sources.live.server import Server, ServerError
from rca_pipeline.sources.live.source import (
    CONTEXT,
    LiveSource,
    incidents_of,
    update_list,
    window_of,
)
from rca_pipeline.study.datasets import LiveKeys
from rca_pipeline.study.running import WatchSpec

# Each yields JSON documents and fills in the receipt. It yields what it has before it fails.
_FETCHERS = {
    "prometheus": prometheus.fetch,
    "jaeger": searches.jaeger,
    "tempo": searches.tempo,
    "loki": searches.loki,
}

HISTORY = 3600 * SECOND
"""How much of the time before an incident is kept, to show what is normal."""

_LATE_SECONDS = 10
_TRIES, _PAUSE = 3, 120 * SECOND
# Dagster gives a sensor a minute, for the search for alerts and one last snapshot.
_HURRIED_SEARCH, _HURRIED_SNAPSHOT, _HURRIED_ROUND = 10, 40, 5


def take_snapshot(keys: LiveKeys, plans: Mapping[str, Plan], folder: Path) -> list[Receipt]:
    """Asks each kind of server for its plan, side by side. One that fails stops no other."""

    def take(kind: str) -> Receipt:
        receipt, lines = Receipt(kind, keys.servers[kind], plans[kind].whole), []
        try:
            with Server(kind, receipt.url, keys.timeout_seconds) as server:
                for document in _FETCHERS[kind](server, plans[kind], receipt):
                    lines.append(document + b"\n")
        except ServerError as error:
            receipt.failure = str(error)
        receipt.took, receipt.file_bytes = receipt.took if lines else "", sum(map(len, lines))
        add_lines(folder / receipt.file_name, lines)
        return receipt

    with ThreadPoolExecutor(len(_FETCHERS)) as pool:
        return list(pool.map(take, plans))


def add_lines(file: Path, lines: Iterable[bytes]) -> None:
    """A snapshot only grows, since its server may have dropped what it holds. The readers take a
    point, span or line that comes twice as one."""
    held = file.read_bytes().splitlines(keepends=True) if file.exists() else []
    if whole := [line for line in dict.fromkeys([*held, *lines]) if line.endswith(b"\n")]:
        with replacing(file) as aside, aside.open("wb") as stream:
            stream.writelines(whole)


class Collector:
    def __init__(self, source: LiveSource, watch: WatchSpec, *, hurried: bool) -> None:
        self._source, self._spec, self._ledger = source, source.spec, source.ledger
        # Telemetry reaches its servers late, so the last seconds are not asked for yet.
        late = watch.settle_seconds if "settle_seconds" in watch.model_fields_set else _LATE_SECONDS
        late = max(late, TEMPO_HIDES_SECONDS if source.spec.tempo else 0)
        self._now, self._hurried = int(time.time() - late) * SECOND, hurried
        if hurried:
            timeout = min(self._spec.timeout_seconds, _HURRIED_SNAPSHOT)
            self._spec = self._spec.model_copy(update={"timeout_seconds": timeout})
        self._down: set[str] = set()
        self._asked: set[tuple[str, Stretch]] = set()

    def run(self) -> Iterator[str]:
        """Yields what went wrong. A server that gives nothing is not asked again in this round."""
        if self._source.takes_alerts:
            yield from self._list_alerts(self._spec.servers["prometheus"])
        deadline = time.monotonic() + (_HURRIED_ROUND if self._hurried else math.inf)
        # The newest comes first, since somebody may be waiting for it.
        for window in sorted(map(window_of, self._source.listed()), reverse=True):
            while window.end <= self._now and time.monotonic() < deadline:
                if not (plans := dict(self._plans(window))):
                    break
                yield from self._take(plans)

    def _list_alerts(self, url: str) -> Iterator[str]:
        spec, ledger, found = self._spec, self._ledger, []
        until = ledger.alerts_until or self._now - round(spec.alert_history_hours * 3600) * SECOND
        searched = Stretch(min(until, self._now) - CONTEXT, self._now)
        receipt = Receipt("prometheus", url, searched)
        seconds = min(spec.timeout_seconds, _HURRIED_SEARCH if self._hurried else math.inf)
        try:
            with Server("prometheus", url, seconds) as server:
                prometheus = Prometheus(server, receipt)
                every = incidents_of(prometheus.samples(["ALERTS"], searched), searched.start, spec)
            receipt.lacks += prometheus.refused.values()
        except ServerError as error:
            receipt.lack(str(error))
        if receipt.lacks:
            yield f"{receipt.server} {receipt.lacks[0]}. New alerts wait for it."
        else:
            found = [incident for incident in every if until < incident.window.end <= self._now]
            ledger.alerts_until = max(until, self._now)
        update_list(self._source, found)
        ledger.write(self._source.snapshots)

    def _plans(self, window: Stretch) -> Iterator[tuple[str, Plan]]:
        """The next stretch to ask each server for: one never answered, or one that broke off."""
        wanted = Stretch(window.start - HISTORY, window.end)
        # A sensor gives the server time to recover, and leaves the last try to a patient run.
        has_waited = self._now - window.end > _PAUSE
        tries = _TRIES if not self._hurried else _TRIES - 1 if has_waited else 0
        for kind, url in self._spec.servers.items():
            answered = [
                got
                for got in self._ledger.receipts
                if got.kind == kind and (got.took or (not got.failure and got.url == url))
                if wanted.within(got.stretch).length
            ]
            # Series that were chosen for another incident do not serve this one.
            screened = [got for got in answered if got.screened_for not in (None, window)]
            due = wanted.without([got.stretch for got in answered if got not in screened])
            due = [wanted] if due and screened else due
            due += [got.stretch for got in answered if got.failure and got.tries < tries]
            due = [stretch for stretch in due if (kind, stretch) not in self._asked]
            if due and kind not in self._down:
                earlier = self._source.snapshots / screened[-1].file_name if screened else None
                whole, facts = max(due), self._source.facts
                yield kind, Plan(whole, window.within(whole), self._spec.match, facts, earlier)

    def _take(self, plans: dict[str, Plan]) -> Iterator[str]:
        receipts = take_snapshot(self._spec, plans, self._source.snapshots)
        for receipt in receipts:
            self._asked.add((receipt.kind, receipt.stretch))
            self._ledger.add(receipt)
        self._ledger.write(self._source.snapshots)
        for receipt in receipts:
            if receipt.took:
                console.print(printable(receipt.summary))
            if receipt.failure:
                self._down.add(receipt.kind)
                yield f"{receipt.server} {receipt.failure}. Its snapshot is not whole."
