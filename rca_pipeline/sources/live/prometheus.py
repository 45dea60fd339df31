"""Metrics from Prometheus, or from a server with its query API."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from pydantic_core import to_json

from rca_pipeline.core.metric_names import MONITORS, is_a_monitors_own, is_redundant
from rca_pipeline.sources.live.plan import NARROW, SECOND, Haul, Plan, Stretch, some
from rca_pipeline.sources.live.server import Server, ServerError, TooMuchError

MAX_SERIES = 5_000
MAX_POINTS = 1_500_000
Series = dict[str, Any]

_NAMES_A_QUERY = 40
_SERIES_A_QUERY = 500
_SHORTEST = 60 * SECOND
# A count takes in every series with a sample in the last five minutes.
_COUNTED_BACK = 300 * SECOND
_LEAST_TELLING = re.compile(r"^(go|python|apiserver|etcd|workqueue|rest_client)_|_bucket$")
_MOST_TELLING = re.compile(
    r"error|fail|exception|request|call|duration|latency|cpu|memory|restart|start_time|ready"
    r"|(build|target|version|pod)_info"
)


def fetch(server: Server, plan: Plan, haul: Haul) -> None:
    """Raw samples, not values at a step, which would repeat a point or skip one."""
    start, end = (time // SECOND for time in plan.whole)
    narrowed = {"match[]": _selector([], plan.match)} if plan.match else {}
    listed = _data(server, haul, "/api/v1/label/__name__/values", start=start, end=end, **narrowed)
    names = _by_worth(listed or [])
    monitors = _monitors(server, plan) if set(listed or ()) - set(names) else set()
    taken: set[str] = set()
    asked: set[str] = set()
    points, series = 0, set()
    try:
        for batch in _batches(server, plan, haul, names):
            for one in _all_counted(server, plan, haul, batch):
                if _target(one) not in monitors:
                    haul.documents.append(to_json(one))
                    taken.add(one["metric"]["__name__"])
                    series.add(to_json(one["metric"]))
                    points += len(one.get("values", ())) + len(one.get("histograms", ()))
            asked.update(batch)
            if points > MAX_POINTS:
                break
    finally:
        haul.took = f"{len(series):,} series of {len(taken):,} metrics"
    if left := [name for name in names if name not in asked]:
        problem = f"holds too much to take whole, so it was not asked for {some(left)}. {NARROW}"
        if not asked:
            raise ServerError(problem)
        haul.lack(problem)


def samples(
    server: Server, haul: Haul, names: Sequence[str], stretch: Stretch, match: str = ""
) -> list[Series]:
    """A query that is refused as too large is split by name, and then by time."""

    def ask(when: Stretch) -> list[Series]:
        query = f"{_selector(names, match)}[{when.length // SECOND}s]"
        try:
            answer = _data(server, haul, "/api/v1/query", query=query, time=when.end // SECOND)
        except TooMuchError:
            if len(names) > 1 or when.length <= _SHORTEST:
                raise
            return [one for half in when.halves(SECOND) for one in ask(half)]
        return list(answer["result"] or ())

    try:
        return ask(stretch)
    except TooMuchError as error:
        if len(names) == 1:
            haul.lack(f"{error}, so {names[0]} is missing")
            return []
    halves = (names[::2], names[1::2])
    return [one for half in halves for one in samples(server, haul, half, stretch, match)]


def _all_counted(server: Server, plan: Plan, haul: Haul, counts: dict[str, int]) -> list[Series]:
    """Fewer series than were counted show that an answer was cut short in silence."""
    found = samples(server, haul, list(counts), plan.whole, plan.match)
    came = Counter(one["metric"]["__name__"] for one in found)
    short = [name for name, count in counts.items() if came[name] < count]
    if not short or plan.incident.end - _COUNTED_BACK < plan.whole.start:
        return found
    if len(counts) == 1:
        haul.lack(f"gave {came[short[0]]:,} of the {counts[short[0]]:,} series of {short[0]}")
        return found
    again = (_all_counted(server, plan, haul, {name: counts[name]}) for name in short)
    return [*(one for one in found if one["metric"]["__name__"] not in short), *chain(*again)]


def _data(server: Server, haul: Haul, path: str, **query: str | int) -> Any:
    answer = server.get(path, **query)
    for warning in answer.get("warnings") or ():
        if "query" in query and "truncated" in str(warning):
            raise TooMuchError(f"capped an answer ({server.quote(warning)})")
        haul.lack(f"warned: {server.quote(warning)}")
    if answer.get("isPartial"):
        haul.lack("gave partial answers, as some of its storage did not reply")
    return answer["data"]


def _by_worth(names: list[str]) -> list[str]:
    """The names worth fetching, in the order in which a budget is spent on them."""
    known = set(names)

    def rank(name: str) -> tuple[bool, bool, bool, str]:
        return name != "up", bool(_LEAST_TELLING.search(name)), not _MOST_TELLING.search(name), name

    wanted = (one for one in known if not (is_a_monitors_own(one) or is_redundant(one, known)))
    return sorted(wanted, key=rank)


def _batches(server: Server, plan: Plan, haul: Haul, names: list[str]) -> Iterator[dict[str, int]]:
    """Series are counted before they are fetched, and a metric with too many is passed over."""
    room = MAX_SERIES
    for first in range(0, len(names), _NAMES_A_QUERY):
        group = names[first : first + _NAMES_A_QUERY]
        counts = _counts(server, plan, haul, group)
        batch: dict[str, int] = {}
        for name in group:
            if (count := counts.get(name, 0)) > room:
                continue
            if batch and sum(batch.values()) + count > _SERIES_A_QUERY:
                yield batch
                batch = {}
            batch[name] = count
            room -= count
        if batch:
            yield batch
        if room < MAX_SERIES // 100:
            return


def _counts(server: Server, plan: Plan, haul: Haul, names: list[str]) -> dict[str, int]:
    query = f"count by (__name__) ({_selector(names, plan.match)})"
    try:
        found = _data(server, haul, "/api/v1/query", query=query, time=plan.incident.end // SECOND)
    except TooMuchError:
        if len(names) == 1:
            return {names[0]: MAX_SERIES + 1}
        return _counts(server, plan, haul, names[::2]) | _counts(server, plan, haul, names[1::2])
    return {one["metric"]["__name__"]: int(one["value"][1]) for one in found["result"] or ()}


def _monitors(server: Server, plan: Plan) -> set[tuple[str, str]]:
    """The targets that are monitors themselves. Being queried moves their CPU and memory."""
    names = [f"{monitor}_build_info" for monitor in MONITORS]
    found = samples(server, Haul(), names, plan.whole)
    return {_target(one) for one in found if "instance" in one["metric"]}


def _target(series: Series) -> tuple[str, str]:
    return series["metric"].get("job", ""), series["metric"].get("instance", "")


def _selector(names: Sequence[str], match: str) -> str:
    pattern = "|".join(map(re.escape, names)) or ".+"
    return f"{{__name__=~{json.dumps(pattern, ensure_ascii=False)}{',' * bool(match)}{match}}}"
