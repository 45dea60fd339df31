"""Metrics from Prometheus, or from a server with its query API. Where it holds too many series, a
coarse outline of each tells which are worth their raw samples."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from rca_pipeline.meaning import is_worth_fetching, meaning_of
from rca_pipeline.sources.live.receipts import SECOND, Plan, Receipt, Stretch, some
from rca_pipeline.sources.live.server import BadQueryError, Server, ServerError, TooMuchError

Series = dict[str, Any]
Group = tuple[str, tuple[str, str]]
"""A metric's name and an owner's label. Its series are taken together, or not at all."""
Outline = tuple[Group, NDArray[np.float64]]
"""A value for each step, the latest last, and NaN where the series has no sample."""

NAME = "rca_name"
"""The label that carries a metric's name through a function, which would drop it."""
OWNERS = ("pod", "instance", "job")
"""A series belongs to the first of these labels that it has."""

_STEPS = 24
_CONTEXT_SERIES = 1_000
_NOTABLE_SHARE = 0.05
_TROUBLE, _TROUBLE_WEIGHT = ("latency", "errors", "availability", "backlog"), 10

MAX_SERIES = 5_000
MAX_POINTS = 3_000_000

_NAMES_A_QUERY = 25
_SERIES_A_QUERY = 500
_COARSE_SERIES_A_QUERY = 3_000
_SHORTEST = 60 * SECOND
# A count takes in every series with a sample in the last five minutes.
_COUNTED_BACK = 300 * SECOND
_MISSED_SCRAPES, _SLACK_SECONDS = 3, 30
_NARROW = "Narrow it by labels with `match`"


def step_of(plan: Plan) -> int:
    """Whole minutes, so that each step holds as many scrapes as the next."""
    return -(-plan.whole.length // (_STEPS * 60 * SECOND)) * 60 * SECOND


def outlines_in(answer: list[Series], plan: Plan) -> list[Outline]:
    found: dict[object, Outline] = {}
    for series in answer:
        labels, empty = series["metric"], np.full(_STEPS + 1, np.nan)
        # An answer that was split by time gives a series more than once.
        _, values = found.setdefault(str(labels), (_group(labels[NAME], labels), empty))
        points = series.get("values") or [(at, held["sum"]) for at, held in series["histograms"]]
        times, readings = np.array(points, dtype=np.float64).T
        steps_back = np.rint((plan.whole.end - times * SECOND) / step_of(plan)).astype(int)
        values[-1 - steps_back.clip(0, _STEPS)] = readings
    return list(found.values())


def choose(outlines: Sequence[Outline], plan: Plan, budget: int) -> tuple[Counter[Group], set[str]]:
    """The groups to take, with how many series each has; and the metrics that moved and do not fit.

    What moved comes first. The other series of the same owners then show what it did to them.
    """
    sizes = Counter(group for group, _ in outlines)
    meanings = {name: meaning_of(name, plan.facts) for name in {name for name, _ in sizes}}
    counters = np.array([meanings[name].kind == "counter" for (name, _), _ in outlines], dtype=bool)
    values = np.array([values for _, values in outlines]).reshape(-1, _STEPS + 1)
    # A histogram's sum and count stand together, and what describes an owner stands with its best.
    families = {name: re.sub("_(sum|count)$|.*_info$", "", name) for name in meanings}
    families |= {name: "" for name in meanings if meanings[name].resource == "version"}
    scores: dict[Group, float] = defaultdict(float)
    for ((name, owner), _), score in zip(outlines, _scores(values, counters, plan), strict=True):
        weight = _TROUBLE_WEIGHT if score > 1 and meanings[name].quantity in _TROUBLE else 1
        for family in (families[name], ""):
            scores[family, owner] = max(scores[family, owner], weight * score)
    earlier = plan.continues.read_bytes().split(b"\n")[:-1] if plan.continues else []
    earlier_labels = (from_json(line)["metric"] for line in earlier)
    going_on = {_group(labels["__name__"], labels) for labels in earlier_labels}

    def rank(group: Group) -> tuple[Any, ...]:
        name, owner = group
        if (score := scores[families[name], owner]) > 1:
            return "moved", -score, owner, name
        is_inner = meanings[name].quantity not in (*_TROUBLE, "traffic")
        return "still", group not in going_on, -scores["", owner], owner, is_inner, name

    chosen, missed, taken = Counter[Group](), set(), 0
    for (state, *_), group in sorted((rank(group), group) for group in sizes):
        room = budget if state == "moved" or group in going_on else min(budget, _CONTEXT_SERIES)
        if taken + sizes[group] <= room:
            chosen[group], taken = sizes[group], taken + sizes[group]
        elif state == "moved":
            missed.add(group[0])
    return chosen, missed


def _scores(values: NDArray[np.float64], counters: NDArray[np.bool_], plan: Plan) -> list[float]:
    """How far each series left the range of its first third, in widths of that range. Above 1,
    it has moved in the incident. A series that begins or stops moves from or to nothing."""
    values[np.isinf(values)] = np.nan
    rises = np.diff(values)
    counters |= np.nansum(np.sign(rises), axis=1) > np.isfinite(rises).sum(axis=1) / 2
    # Beside a time of which the server holds nothing, a step is only a part of one.
    held = np.isfinite(values).any(axis=0)
    is_whole = np.convolve(np.r_[0.0, held, 1.0], np.ones(4), "valid") == 4
    levels = np.nan_to_num(np.where(counters[:, None], rises, values[:, 1:]))[:, is_whole]
    incident_steps = (plan.whole.end - plan.incident.start) // step_of(plan) + 2
    during = (np.arange(_STEPS) >= _STEPS - incident_steps)[is_whole]
    if (~during).sum() < 2 or not during.any():
        return [np.inf] * len(values)
    normal = levels[:, ~during][:, : max(len(during) // 3, 2)]
    low, high = normal.min(axis=1, keepdims=True), normal.max(axis=1, keepdims=True)
    width = high - low + _NOTABLE_SHARE * np.maximum(high, -low)
    # The latest samples may not have arrived, which leaves a counter's last step short.
    low = np.where(counters[:, None] & (np.arange(_STEPS) == _STEPS - 1)[is_whole], 0.4 * low, low)
    # A series that had been nothing at all has moved, but by no measurable amount.
    beyond = np.maximum(levels - high, low - levels).clip(0)
    beyond = np.divide(beyond, width, out=2.0 * (beyond > 0), where=width > 0)
    # What was over before the incident is wanted too, but only while there is room.
    return list(np.where(during, beyond, beyond / (1 + beyond)).max(axis=1).tolist())


def _group(name: str, labels: dict[str, str]) -> Group:
    return name, next(((key, labels[key]) for key in OWNERS if key in labels), (OWNERS[-1], ""))


class _Batch(NamedTuple):
    counts: dict[str, int]
    """How many series of each metric are expected."""
    match: str


@dataclass
class Prometheus:
    server: Server
    receipt: Receipt
    refused: dict[str, str] = field(default_factory=dict)
    """Why each metric could not be had."""

    def data(self, path: str, **query: str | int) -> Any:
        answer = self.server.get(f"/api/v1/{path}", **query)
        for warning in answer.get("warnings") or ():
            if "query" in query and "truncated" in str(warning):
                raise TooMuchError(f"capped an answer ({self.server.quote(warning)})")
            # PromQL's remarks on a query say nothing of missing data.
            if not str(warning).startswith("PromQL"):
                self.receipt.lack(f"warned: {self.server.quote(warning)}")
        if answer.get("isPartial"):
            self.receipt.lack("gave partial answers, as some of its storage did not reply")
        return answer["data"]

    def declared(self) -> dict[str, dict[str, str]]:
        """Each metric's type and unit, as the labels that Prometheus 3 can add itself."""
        with suppress(ServerError):  # Some servers have none, or keep it behind another right.
            return {
                name: {f"__{key}__": told[0][key] for key in ("type", "unit") if told[0].get(key)}
                for name, told in (self.server.get("/api/v1/metadata").get("data") or {}).items()
                if len({entry["type"] for entry in told}) == 1
            }
        return {}

    def counts(self, names: Sequence[str], plan: Plan) -> dict[str, int]:
        def ask(names: Sequence[str], _: Stretch) -> Any:
            query = f"count by (__name__) ({_selector(names, plan.match)})"
            found = self.data("query", query=query, time=plan.incident.end // SECOND)["result"]
            # A server that takes one name at a time may not repeat it.
            return [(row["metric"].get("__name__", names[0]), row["value"]) for row in found or ()]

        return {name: int(count) for name, (_, count) in self._in_parts(ask, names, Stretch(0, 0))}

    def samples(self, names: Sequence[str], stretch: Stretch, match: str = "") -> list[Series]:
        """Raw samples, not values at a step, which would repeat a point or skip one."""

        def ask(names: Sequence[str], when: Stretch) -> Any:
            query = f"{_selector(names, match)}[{when.length // SECOND}s]"
            return self.data("query", query=query, time=when.end // SECOND)["result"]

        return self._in_parts(ask, names, stretch)

    def outlines(self, names: Sequence[str], plan: Plan) -> list[Outline]:
        """A few dozen points of each series, which the server works out."""
        step = step_of(plan)

        def outline(name: str, *more: str) -> str:
            if more:  # Joined as a tree, which halves the server's work against a chain.
                return f"({outline(name, *more[1::2])} or {outline(*more[::2])})"
            kind = "max" if meaning_of(name, plan.facts).kind == "counter" else "avg"
            values = f"{kind}_over_time({_selector([name], plan.match)}[{step // SECOND}s])"
            return f'label_replace({values}, "{NAME}", {_quoted(name)}, "", "")'

        def ask(names: Sequence[str], when: Stretch) -> Any:
            first = when.start + (plan.whole.end - when.start) % step
            steps = {"start": first // SECOND, "end": when.end // SECOND, "step": step // SECOND}
            if first > when.end:
                return []
            return self.data("query_range", query=outline(*names), **steps)["result"]

        return outlines_in(self._in_parts(ask, names, plan.whole), plan)

    def all_counted(self, batch: _Batch, plan: Plan) -> list[Series]:
        """Fewer series than were counted show that an answer was cut short in silence."""
        found = self.samples(list(batch.counts), plan.whole, batch.match)
        came = Counter(series["metric"]["__name__"] for series in found)
        short = {name: count for name, count in batch.counts.items() if came[name] < count}
        if not short or plan.incident.end - _COUNTED_BACK < plan.whole.start:
            return found
        for name, count in short.items():
            if len(batch.counts) > 1:
                found = [series for series in found if series["metric"]["__name__"] != name]
                found += self.all_counted(_Batch({name: count}, batch.match), plan)
            elif name not in self.refused:
                self.receipt.lack(f"gave {len(found):,} of the {count:,} series of {name}")
        return found

    def _in_parts(
        self, ask: Callable[[Sequence[str], Stretch], Any], names: Sequence[str], stretch: Stretch
    ) -> list[Any]:
        """A refused query is asked for each name alone, as Google's and Azure's servers demand.
        One that is then too large is split by time."""

        def by_time(when: Stretch) -> list[Any]:
            try:
                return list(ask(names, when) or ())
            except TooMuchError:
                if len(names) > 1 or when.length <= _SHORTEST:
                    raise
                return [series for half in when.halves(SECOND) for series in by_time(half)]

        try:
            return by_time(stretch)
        except BadQueryError as error:
            if len(names) > 1:
                return [found for name in names for found in self._in_parts(ask, [name], stretch)]
            self.refused[names[0]] = str(error)
            return []


def fetch(server: Server, plan: Plan, receipt: Receipt) -> Iterator[bytes]:
    prometheus = Prometheus(server, receipt)
    start, end = (time // SECOND for time in plan.whole)
    names = set(prometheus.data("label/__name__/values", start=start, end=end) or ())
    # A histogram's sum and count tell what its buckets do.
    names -= {f"{name[:-4]}_bucket" for name in names if name.endswith("_sum")}
    counts = {name: 0 for name in sorted(names) if is_worth_fetching(name, plan.facts)}
    groups = [list(batch.counts) for batch in _batches(counts, "", 0)]
    for counted in server.each(lambda names: prometheus.counts(names, plan), groups):
        counts |= counted
    is_uncountable = any("too large" in why for why in prometheus.refused.values())
    prometheus.refused.clear()  # What could not be counted may yet be fetched.
    batches, among = list(_batches(counts, plan.match, _SERIES_A_QUERY)), ""
    if (total := sum(counts.values())) > MAX_SERIES or is_uncountable:
        batches, receipt.screened_for = list(_screened(prometheus, counts, plan)), plan.incident
        among = f" (chosen among {total:,} by how they moved)"
    declared, taken, points, overdue = prometheus.declared(), set(), 0, 0.0
    answers = server.each(lambda batch: prometheus.all_counted(batch, plan), batches)
    for done, found in enumerate(answers, start=1):
        for series in found:
            labels, name = series["metric"], series["metric"]["__name__"]
            told = declared.get(name) or declared.get(name.rpartition("_")[0], {})
            is_its_own = name in declared or name.endswith(("_total", "_sum", "_count", "_bucket"))
            taken.add(to_json(labels))
            samples = series.get("values") or series["histograms"]
            first, last, points = float(samples[0][0]), float(samples[-1][0]), points + len(samples)
            overdue = max(overdue, last + _MISSED_SCRAPES * (last - first) / len(samples))
            yield to_json(series | {"metric": told | labels if is_its_own else labels})
        receipt.took = f"{len(taken):,} series{among}"
        if points > MAX_POINTS and (left := [name for b in batches[done:] for name in b.counts]):
            receipt.lack(f"holds too many points, so it was not asked for {some(left)}. {_NARROW}")
            break
    if refused := sorted(prometheus.refused):
        receipt.lack(f"{prometheus.refused[refused[0]]}, so it lacks {some(refused)}")
    if taken and (overdue + _SLACK_SECONDS) * SECOND < plan.incident.end:
        raise ServerError("has no samples of the incident's end. It may lag, or have been down")


def _screened(prometheus: Prometheus, counts: dict[str, int], plan: Plan) -> Iterator[_Batch]:
    """Asks coarsely for every series, and gives the batches to be asked for finely."""
    coarse = (list(batch.counts) for batch in _batches(counts, "", _COARSE_SERIES_A_QUERY))
    answers = prometheus.server.each(lambda names: prometheus.outlines(names, plan), coarse)
    outlines = list(chain.from_iterable(answers))
    chosen, missed = choose(outlines, plan, MAX_SERIES)
    unseen = Counter(counts) - Counter(name for (name, _), _ in outlines)
    missed |= unseen.keys() - prometheus.refused.keys()
    if missed:
        lacking = f"so it lacks some of {some(sorted(missed))}. {_NARROW}"
        prometheus.receipt.lack(f"has more series that may have moved than can be taken, {lacking}")
    owners: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for (name, (label, value)), count in chosen.items():
        owners[name, label][value] = count
    # Metrics that are wanted of the same owners go in one query.
    alike: dict[str, dict[str, int]] = defaultdict(dict)
    for (name, label), wanted in owners.items():
        values = sorted(wanted)
        for part in (values[first : first + 60] for first in range(0, len(values), 60)):
            earlier = OWNERS[: OWNERS.index(label)]
            matchers = [plan.match, *(f'{other}=""' for other in earlier), _any_of(label, part)]
            alike[",".join(filter(None, matchers))][name] = sum(wanted[value] for value in part)
    for match, expected in alike.items():
        yield from _batches(expected, match, _SERIES_A_QUERY)


def _batches(counts: dict[str, int], match: str, most_series: int) -> Iterator[_Batch]:
    batch: dict[str, int] = {}
    for name, count in counts.items():
        if len(batch) == _NAMES_A_QUERY or (batch and sum(batch.values()) + count > most_series):
            yield _Batch(batch, match)
            batch = {}
        batch[name] = count
    if batch:
        yield _Batch(batch, match)


def _selector(names: Sequence[str], match: str) -> str:
    return f"{{{_any_of('__name__', names)}{',' * bool(match)}{match}}}"


def _any_of(label: str, values: Iterable[str]) -> str:
    first, *more = values
    pattern = "|".join(map(re.escape, (first, *more)))
    return f"{label}=~{_quoted(pattern)}" if more else f"{label}={_quoted(first)}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
