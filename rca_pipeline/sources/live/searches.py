"""Traces from Jaeger and Tempo, and log lines from Loki: an incident's and then their history,
within a budget, from a search by time that caps its answers, openly or not."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, cast
from zlib import crc32

from pydantic_core import to_json

from rca_pipeline.sources.live.receipts import SECOND, Plan, Receipt, Stretch, some
from rca_pipeline.sources.live.server import NotFoundError, Server, ServerError, TooMuchError

_SMALLEST_CAP = 10
_SMALLEST_REFUSED = 10 * SECOND
_PROBES = (SECOND, 10 * SECOND, 100 * SECOND)
_ENOUGH_FOR_A_RATE = 20
_SAMPLED_EVERY = 30 * SECOND
_LONGEST_SLOT = 600 * SECOND

MAX_SPANS = 100_000
MAX_TEMPO_TRACES = 2_000
MAX_LINES = 200_000
TEMPO_HIDES_SECONDS = 35
"""Tempo 3 keeps the last 30 s out of a search, and a trace open until 5 s after its last span."""

_JAEGERS_OWN = ("jaeger", "jaeger-query", "jaeger-all-in-one")
_MAX_TEMPO_LISTED = 50_000
_SHORTEST_TEMPO_SEARCH = 60 * SECOND
_MOST_SELECTORS = 12
_USUAL_LABELS = ("service_name", "job", "namespace", "app", "container", "pod", "service")


class Record(NamedTuple):
    document: bytes
    size: int = 1
    """What it counts against the budget, such as a trace's spans."""


Records = dict[Hashable, Record]
Search = Callable[[str, Stretch, int], Records]
"""Takes a part of the data, such as a service, a stretch and a limit."""


class Pager:
    """A server may cap below the limit that it was asked for, and not say so. So an answer is
    believed whole only if the server has given a larger one; otherwise its halves are asked too."""

    def __init__(self, search: Search, limit: int, grain: int) -> None:
        """`grain` is the shortest stretch that can be asked for."""
        self.limit, self.grain, self._search = limit, grain, search
        self._largest = _SMALLEST_CAP
        self._unsplit: dict[Stretch, int] = {}

    @property
    def capped(self) -> list[Stretch]:
        """Stretches too short to split that hold as many records as the server has ever given."""
        most = min(self._largest, self.limit)
        return sorted(stretch for stretch, count in self._unsplit.items() if count >= most)

    def has_any(self, part: str, stretch: Stretch) -> bool:
        try:
            return bool(self._search(part, stretch, 1))
        except TooMuchError:
            return True

    def everything(self, part: str, stretch: Stretch) -> Records:
        try:
            found = self._page(part, stretch)
        except TooMuchError:
            if stretch.length <= _SMALLEST_REFUSED:
                raise
            return self._in_halves(part, stretch)
        if len(found) < min(self._largest, self.limit):
            return found
        self._largest = max(self._largest, len(found))
        if stretch.length <= self.grain:
            self._unsplit[stretch] = len(found)
            return found
        return found | self._in_halves(part, stretch)

    def _in_halves(self, part: str, stretch: Stretch) -> Records:
        early, late = stretch.halves(self.grain)
        return self.everything(part, early) | self.everything(part, late)

    def _page(self, part: str, stretch: Stretch) -> Records:
        while True:
            limit = self.limit
            try:
                return self._search(part, stretch, limit)
            except TooMuchError as error:
                # Loki and Tempo quote a limit that they find too high.
                if limit < 2 * _SMALLEST_CAP or str(limit) not in str(error):
                    raise
                self.limit = min(self.limit, limit // 2)


class Sweep:
    """Time is taken slot by slot, outwards from the incident, so what is cut short has no holes.

    Where all would pass the budget, the same share of each slot is taken, which keeps rates
    comparable.
    """

    def __init__(
        self, server: Server, pager: Pager, plan: Plan, receipt: Receipt, budget: int
    ) -> None:
        self._server, self._pager, self._plan, self._receipt = server, pager, plan, receipt
        self._budget, self.size = budget, 0
        self._slot, self._sample = _LONGEST_SLOT, _LONGEST_SLOT
        self._done: list[Stretch] = []
        self.records: Records = {}

    def run(self, parts: Sequence[str]) -> None:
        """A failure is raised at the end, and `records` then has what came before it."""
        whole, incident = self._plan.whole, self._plan.incident
        try:
            held = self._server.each(lambda part: self._pager.has_any(part, whole), parts)
            parts = [part for part, has_any in zip(parts, held, strict=True) if has_any]
            whole = self._choose_slots(parts)
            needed = _covering(self._take(parts, self._slots(incident)))
            earlier = self._slots(Stretch(whole.start, incident.start))
            self._take(needed, [*self._slots(Stretch(incident.end, whole.end)), *earlier[::-1]])
        finally:
            if self.records and (left := whole.without(self._done)):
                self._receipt.lack(f"gave nothing for {some(list(map(str, left)))}")
            if capped := self._pager.capped:
                when = some([str(moment).partition(" to ")[0] for moment in capped], 3)
                self._receipt.lack(f"may have capped moments too short to split: {when} UTC")

    def _choose_slots(self, parts: Sequence[str]) -> Stretch:
        """Sets the length of a slot and of its sample, and gives the time to be swept."""
        # Before the incident and at its end, since a fault may silence or flood.
        rates = [self._rate(parts, end) for end in self._plan.incident]
        records, size = (max(values) for values in zip(*rates, strict=True))
        whole = self._plan.whole
        if size * whole.length > self._budget:
            whole = Stretch(self._first_record(parts), whole.end)
        if (expected := size * whole.length) > self._budget:
            grains = _SAMPLED_EVERY * self._budget / expected // self._pager.grain
            self._slot, self._sample = _SAMPLED_EVERY, max(int(grains), 1) * self._pager.grain
            self._receipt.lack(
                f"holds too much to take whole, so this is a sample: the first "
                f"{self._sample / SECOND:.3g} s of every {self._slot // SECOND} s"
            )
        elif records:
            half_a_page = int(self._pager.limit / 2 / records) // SECOND * SECOND
            self._slot = self._sample = min(max(half_a_page, SECOND), _LONGEST_SLOT)
        return whole

    def _first_record(self, parts: Sequence[str]) -> int:
        """A time shortly before it. A young or short-lived store holds less than its rate says."""
        doubt = Stretch(self._plan.whole.start, self._plan.incident.start)
        while doubt.length > _SAMPLED_EVERY:
            early, late = doubt.halves(SECOND)
            doubt = early if any(self._pager.has_any(part, early) for part in parts) else late
        return doubt.start

    def _rate(self, parts: Sequence[str], end: int) -> tuple[float, float]:
        """Records and their size in a microsecond, just before `end`."""
        found: Records = {}
        for length in _PROBES:
            probe = partial(self._pager.everything, stretch=Stretch(end - length, end))
            for answer in self._server.each(probe, parts):
                found |= answer
            if len(found) >= _ENOUGH_FOR_A_RATE:
                break
        return len(found) / length, sum(record.size for record in found.values()) / length

    def _slots(self, stretch: Stretch) -> list[Stretch]:
        first = stretch.start - stretch.start % self._slot + self._slot
        edges = [stretch.start, *range(first, stretch.end, self._slot), stretch.end]
        return [Stretch(start, end) for start, end in pairwise(edges) if start < end]

    def _take(self, parts: Sequence[str], slots: Sequence[Stretch]) -> dict[str, set[object]]:
        """The keys that each part gave."""
        keys: dict[str, set[object]] = {part: set() for part in parts}
        for slot, answers in zip(slots, self._answers(parts, slots), strict=True):
            for part, found in zip(parts, answers, strict=True):
                keys[part].update(found)
                self.size += sum(new.size for key, new in found.items() if key not in self.records)
                self.records |= found
            self._done.append(slot)
            if self.size > 2 * self._budget:
                raise ServerError("holds more than can be taken. Ask for a shorter time")
        return keys

    def _answers(self, parts: Sequence[str], slots: Sequence[Stretch]) -> Iterator[list[Records]]:
        def ask(slot: Stretch) -> list[Records]:
            start = slot.start - slot.start % self._slot
            sample = slot.within(Stretch(start, start + self._sample))
            return [self._pager.everything(part, sample) if sample.length else {} for part in parts]

        return self._server.each(ask, slots)


def _covering(keys: dict[str, set[object]]) -> list[str]:
    """The parts to go on with. A trace comes once for each of its services, so a service is
    dropped if all its traces came with busier ones. A silent one may have spoken before."""
    needed: list[str] = []
    seen: set[object] = set()
    for part in sorted(keys, key=lambda part: (-len(keys[part]), part)):
        if not keys[part] or not keys[part] <= seen:
            needed.append(part)
            seen |= keys[part]
    return needed


def jaeger(server: Server, plan: Plan, receipt: Receipt) -> Iterator[bytes]:
    """The first API is tried first, since early Jaegers lose a span's kind in their `/api/v3`."""

    def search_v1(service: str, stretch: Stretch, limit: int) -> Records:
        start, end = stretch
        answer = server.get("/api/traces", service=service, start=start, end=end, limit=limit)
        for error in (answer.get("errors") or ())[:1]:
            receipt.lack(f"left traces out ({server.quote(error['msg'])})")
        return {
            trace["traceID"]: Record(to_json(trace), len(trace["spans"] or ()))
            for trace in answer["data"] or ()
        }

    try:
        services, search = server.get("/api/services")["data"], search_v1
    except NotFoundError:
        services = server.get("/api/v3/services").get("services")
        search = partial(_search_jaeger_v3, server)
    sweep = Sweep(server, Pager(search, 1_000, grain=1_000), plan, receipt, MAX_SPANS)
    try:
        sweep.run(sorted(set(services or ()).difference(_JAEGERS_OWN)))
    finally:
        receipt.took = f"{len(sweep.records):,} traces with {sweep.size:,} spans"
        yield from (trace.document for _, trace in sorted(sweep.records.items()))


def _search_jaeger_v3(server: Server, service: str, stretch: Stretch, limit: int) -> Records:
    """The spans of all traces come mixed, as OTLP. Finding none is answered with 404."""
    start, end = (edge.isoformat().replace("+00:00", "Z") for edge in stretch.times)
    fields = {"serviceName": service, "startTimeMin": start, "startTimeMax": end}
    query = {f"query.{name}": text for name, text in (fields | {"searchDepth": str(limit)}).items()}
    try:
        chunks = server.get_chunks("/api/v3/traces", **query)
    except NotFoundError as error:
        if "No traces found" in str(error):
            return {}
        raise
    traces: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for group in (group for chunk in chunks for group in chunk["result"].get("resourceSpans", ())):
        for scope in group.get("scopeSpans") or group["instrumentationLibrarySpans"]:
            for span in scope.get("spans", ()):
                alone = {"resource": group.get("resource"), "scopeSpans": [{"spans": [span]}]}
                traces[span["traceId"]].append(alone)
    return {
        name: Record(to_json({"resourceSpans": spans}), len(spans))
        for name, spans in traces.items()
    }


def tempo(server: Server, plan: Plan, receipt: Receipt) -> Iterator[bytes]:
    """Its search lists the traces, and each must then be fetched by its id."""

    def search(query: str, stretch: Stretch, limit: int) -> Records:
        start, end = (edge // SECOND for edge in stretch)
        answer = server.get("/api/search", q=query, start=start, end=end, limit=limit, spss=1)
        # It leaves out what is empty.
        traces, jobs = answer.get("traces") or (), answer.get("metrics") or {}
        if not answer.keys() & {"traces", "metrics"} and answer:
            raise KeyError("traces")
        if len(traces) < limit and jobs.get("completedJobs", 0) < jobs.get("totalJobs", 0):
            if stretch.length > _SHORTEST_TEMPO_SEARCH:
                raise TooMuchError("did not finish a search")
            receipt.lack("did not finish every search, so traces may be missing")
        return {str(trace["traceID"]): Record(b"") for trace in traces}

    def trace(name: str) -> bytes | None:
        if not name.isalnum():
            raise ValueError("a trace's id is not hexadecimal")
        with suppress(NotFoundError, TooMuchError):
            answer = server.get(f"/api/traces/{name}")
            return to_json({"resourceSpans": answer.get("resourceSpans") or answer["batches"]})
        return None

    server.wait(max(plan.whole.end / SECOND + TEMPO_HIDES_SECONDS - time.time(), 0))
    sweep = Sweep(server, Pager(search, 1_000, grain=SECOND), plan, receipt, _MAX_TEMPO_LISTED)
    try:
        sweep.run(["{}"])
    finally:
        # In an order that owes nothing to time, so that any first part is a fair sample.
        listed, count = sorted(map(str, sweep.records), key=lambda name: crc32(name.encode())), 0
        for count, document in enumerate(
            filter(None, server.each(trace, listed[:MAX_TEMPO_TRACES])), 1
        ):
            receipt.took = f"{count:,} traces"
            yield document
        if count < len(listed):
            receipt.lack(f"listed {len(listed):,} traces, of which this is a sample of {count:,}")


def loki(server: Server, plan: Plan, receipt: Receipt) -> Iterator[bytes]:
    def search(selector: str, stretch: Stretch, limit: int) -> Records:
        query = {"query": selector, "direction": "forward", **_nanoseconds(stretch)}
        answer = server.get("/loki/api/v1/query_range", limit=limit, **query)
        for warning in answer.get("warnings") or ():
            receipt.lack(f"warned: {server.quote(warning)}")
        found: Records = {}
        repeats: Counter[object] = Counter()
        for stream in answer["data"]["result"] or ():
            labels = to_json(dict(sorted(stream["stream"].items())))
            for entry in stream["values"]:
                line = (labels, int(entry[0]), entry[1])
                repeats[line] += 1
                found[*line, repeats[line]] = Record(to_json(entry))
        return found

    answer = server.get("/loki/api/v1/labels", **_nanoseconds(plan.whole))
    labels = answer.get("data") or [] if answer["status"] == "success" else []
    sweep = Sweep(server, Pager(search, 5_000, grain=1), plan, receipt, MAX_LINES)
    try:
        sweep.run(list(_selectors(labels, plan.match)))
    finally:
        streams = defaultdict(list)
        for key, record in sorted(sweep.records.items()):
            streams[cast(tuple[bytes], key)[0]].append(record.document)
        receipt.took = f"{len(sweep.records):,} log lines of {len(streams):,} streams"
        for stream, entries in streams.items():
            yield b'{"stream":%b,"values":[%b]}' % (stream, b",".join(entries))


def _nanoseconds(stretch: Stretch) -> dict[str, str]:
    return {"start": str(stretch.start * 1000), "end": str(stretch.end * 1000)}


def _selectors(labels: list[str], match: str) -> Iterator[str]:
    """Loki has no selector for everything. Each of these takes the streams that have one label
    and none of those before it."""
    usual = [name for name in _USUAL_LABELS if name in labels]
    others = sorted(name for name in labels if name not in usual and not name.startswith("__"))
    names = [*usual, *others][:_MOST_SELECTORS]
    for index, name in enumerate(names):
        matchers = [f'{name}=~".+"', *(f'{earlier}=""' for earlier in names[:index]), match]
        yield f"{{{','.join(filter(None, matchers))}}}"
