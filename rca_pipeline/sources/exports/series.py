"""From staged points to metrics. Each series is read once in Python, for its meaning and a name of
its own. DuckDB then turns counters into rates, and totals of time into means."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from operator import attrgetter

import pyarrow as pa

from rca_pipeline.core.domain import UNKNOWN, Exporter, Meaning
from rca_pipeline.meaning.series import OPENING_POINTS, Behaviour, Interpreter
from rca_pipeline.meaning.vocabulary import PART, is_label_of
from rca_pipeline.sources.exports.entities import Entity
from rca_pipeline.sources.exports.origins import Origin
from rca_pipeline.store.database import Database
from rca_pipeline.store.tables import MEANING

# These change when a container restarts, and it is still the same series to a person.
_PASSING_LABELS = {"uid", "image", "container_id", "container.id"}
_FEW_LABELS = 3
_BORN_TOGETHER_SECONDS = 300
_SUFFIX = re.compile(r"_(total|sum|count|bucket)$")

# Unused columns are labels of the metrics that would otherwise have two points at one time.
# A version's own series is made from all records, and a row without a time only declares a type.
_LABELLED = """(
    SELECT * REPLACE (coalesce(if(metric IN (
        SELECT metric FROM staged_metrics WHERE spare IS NOT NULL
        GROUP BY entity, metric, labels, time
        HAVING min(spare) <> max(spare) AND min(value) <> max(value)
    ), json_merge_patch(labels, spare)::TEXT, labels), '{}') AS labels)
    FROM staged_metrics WHERE time IS NOT NULL
        AND NOT (metric = 'build_info' AND coalesce(labels, '') LIKE '%"version"%')
)"""
_KEYS = f"""
    SELECT row_number() OVER (ORDER BY entity, metric, labels)::INT AS id, *
    FROM (SELECT entity, metric, labels, min(kind) AS kind, epoch(min(time)) AS born
        FROM {_LABELLED} GROUP BY ALL)
"""
_DECLARED = "SELECT metric, min(labels) FROM staged_metrics WHERE time IS NULL GROUP BY metric"
# Overlapping exports repeat points.
_STEPS = f"""
    SELECT *, value - lag(value) OVER series AS rise,
        epoch(time - lag(time) OVER series) AS seconds,
        value < lag(value) OVER series / 2 AS has_halved, row_number() OVER series AS nth
    FROM (
        SELECT id, time, value, max(delta_seconds) AS delta_seconds,
            bool_and(fault_free) AS fault_free
        FROM {_LABELLED} JOIN series_keys USING (entity, metric, labels) GROUP BY ALL
    )
    WINDOW series AS (PARTITION BY id ORDER BY time, value)
"""
_BEHAVIOUR = f"""
    SELECT metric, count(*), sum(rises), sum(falls), sum(if(rises + falls > 0, steps, 0)),
        coalesce(min(least) FILTER (rises > 0), 0), bool_and(is_binary)
    FROM (
        SELECT metric, count(*) FILTER (rise > 0) AS rises, count(*) FILTER (rise < 0) AS falls,
            count(rise) AS steps, min(value) AS least, bool_and(value IN (0, 1)) AS is_binary
        FROM (
            FROM steps JOIN series_keys USING (id) WHERE nth <= {OPENING_POINTS}
            QUALIFY time <= min(if(nth = {OPENING_POINTS}, time, 'infinity'))
                OVER (PARTITION BY metric)
        ) GROUP BY metric, id
    ) GROUP BY metric
"""
# After a restart a counter holds only what was counted since. Any other fall, as when one of the
# summed pods leaves or replicas of Prometheus differ, has no rate, and nor has the step back up.
_READINGS = """
    SELECT id, time, fault_free, CASE
        WHEN NOT is_a_counter THEN value
        WHEN is_a_delta THEN value / coalesce(delta_seconds, seconds)
        WHEN rise >= 0 AND NOT coalesce(lag(rise < 0 AND NOT has_halved) OVER series, false)
            THEN rise / seconds
        WHEN rise < 0 AND has_halved AND value <= coalesce(10 * nullif(max(greatest(rise, 0))
            OVER (series ROWS UNBOUNDED PRECEDING), 0), value) THEN value / seconds
    END AS value
    FROM steps JOIN described USING (id) WINDOW series AS (PARTITION BY id ORDER BY time, value)
"""
_POINTS = """
    FROM (
        FROM readings UNION ALL
        SELECT mean, time, bool_and(fault_free), sum(above * value) / sum(below * value)
        FROM readings JOIN shares USING (id) GROUP BY mean, time
        HAVING count(value) >= any_value(parts)
    ) WHERE isfinite(value) ORDER BY time, id, value
"""


@dataclass(slots=True)
class Series:
    id: int
    origin: Origin
    name: str
    labels: dict[str, str]
    born: float = 0
    meaning: Meaning = UNKNOWN
    exporter: Exporter = Exporter()  # noqa: RUF009
    peer: str = ""
    shares: list[tuple[int, float, float]] = field(default_factory=list)
    """For a mean: the ids of its parts, and their weights above and below the fraction's line."""


def read_series(database: Database, interpreter: Interpreter) -> list[Series]:
    """Those of `staged_metrics`, and a mean for each total of time whose events are counted."""
    database.execute(f"CREATE OR REPLACE TEMP TABLE series_keys AS {_KEYS}")
    database.execute(f"CREATE OR REPLACE TEMP TABLE steps AS {_STEPS}")
    seen = {name: Behaviour(*row) for name, *row in database.sql(_BEHAVIOUR).fetchall()}
    declared = {name: json.loads(told) for name, told in database.sql(_DECLARED).fetchall()}
    series = []
    for number, key, name, text, kind, born in database.sql(
        "FROM series_keys ORDER BY 1"
    ).fetchall():
        labels = declared.get(name) or declared.get(_SUFFIX.sub("", name), {})
        labels = labels | {label: str(value) for label, value in json.loads(text).items() if value}
        labels |= {"__type__": kind} if kind else {}
        series.append(Series(number, Origin.of_key(key), name, labels, born))
    means = list(_means(series, interpreter))
    paired = {number for mean in means for number, _, _ in mean.shares}
    totals = {mean.shares[0][0] for mean in means}
    for each in series:
        is_paired = each.id in (paired if PART.fullmatch(each.name) else totals)
        each.meaning, each.exporter = interpreter.read(
            each.name, each.labels, seen.get(each.name), is_paired
        )
    for mean in means:
        mean.id = len(series) + 1
        mean.meaning, mean.exporter = interpreter.read(mean.name, mean.labels)
        # A total of anything but latency, such as of pauses for garbage, stands for itself.
        if series[mean.shares[0][0] - 1].meaning.quantity != mean.meaning.quantity:
            series.append(mean)
    return series


def _means(series: Sequence[Series], interpreter: Interpreter) -> Iterator[Series]:
    counts = {
        total: count
        for group in interpreter.catalogue.exporters
        for total, count in group.means.items()
    }
    wanted = {*counts, *counts.values()}
    families: dict[object, dict[str, list[Series]]] = defaultdict(lambda: defaultdict(list))
    for each in (each for each in series if each.name in wanted or PART.fullmatch(each.name)):
        shared = (pair for pair in each.labels.items() if not re.fullmatch("le|__.*", pair[0]))
        families[each.origin, frozenset(shared)][each.name].append(each)
    for family in families.values():
        for name, (first, *others) in family.items():
            # `a_sum` gives `a_` and `sum`.
            stem, part = re.split(r"(?<=[_.])(?=sum$|bucket$|total$)|$", name, maxsplit=1)
            stem, count = stem if part else f"{stem}_", counts.get(name, f"{stem}count")
            labels = {label: value for label, value in first.labels.items() if label != "le"}
            if f"{stem}mean" in family:
                continue
            if count in family and (part == "sum" or name in counts):
                shares = [(first.id, 1.0, 0.0), (family[count][0].id, 0.0, 1.0)]
                yield Series(0, first.origin, f"{stem}mean", labels, first.born, shares=shares)
            elif part == "bucket" and f"{stem}sum" not in family and others:
                shares = _from_buckets(family[name])
                yield Series(0, first.origin, f"{stem}mean", labels, first.born, shares=shares)
                if count not in family:
                    # The last bucket counts every event.
                    last = max(family[name], key=_bound)
                    last.name, last.labels = count, labels


def _from_buckets(buckets: Sequence[Series]) -> list[tuple[int, float, float]]:
    """Each event is taken to lie in the middle of its bucket, or at the edge of the last."""
    buckets = sorted(buckets, key=_bound)
    edges = [0.0, *map(_bound, buckets)]
    middles = [low if math.isinf(high) else (low + high) / 2 for low, high in pairwise(edges)]
    weights = (middle - above for middle, above in pairwise([*middles, 0.0]))
    return [
        (b.id, weight, float(b is buckets[-1])) for b, weight in zip(buckets, weights, strict=True)
    ]


def _bound(bucket: Series) -> float:
    edge = bucket.labels.get("le", "")
    return float(edge) if re.fullmatch(r"\d+\.?\d*(e[-+]?\d+)?", edge) else math.inf


def metrics_query(
    database: Database, series: Sequence[Series], entities: Mapping[Origin, Entity]
) -> str:
    """The rows of `metrics`. A counter's first point has no rate."""
    columns = [column.name for column in MEANING]
    fields_of, names = attrgetter(*columns), _names(series, entities)
    rows = []
    for each in series:
        peer = entities[Origin(service=each.peer)].entity if each.peer else ""
        meaning = replace(each.meaning, peer=peer) if peer else each.meaning
        how = meaning.kind == "counter", each.labels.get("__type__") == "delta"
        rows.append((each.id, *how, *entities[each.origin], names[each.id], *fields_of(meaning)))
    register(
        database,
        "described",
        ("id", "is_a_counter", "is_a_delta", *Entity._fields, "metric", *columns),
        rows,
    )
    shares = [(each.id, len(each.shares), *share) for each in series for share in each.shares]
    register(database, "shares", ("mean", "parts", "id", "above", "below"), shares or [(0,) * 5])
    database.execute(f"CREATE OR REPLACE TEMP TABLE readings AS {_READINGS}; DROP TABLE steps")
    # Sorted while the rows are still narrow.
    database.execute(f"CREATE OR REPLACE TEMP TABLE points AS {_POINTS}; DROP TABLE readings")
    return "FROM points JOIN described USING (id)"


def _names(series: Sequence[Series], entities: Mapping[Origin, Entity]) -> dict[int, str]:
    """A name takes the labels that tell how a request ended, and those that tell apart two series
    of one entity. A series that begins later renames none before it."""
    cohorts: dict[str, list[list[Series]]] = defaultdict(list)
    for each in sorted(series, key=attrgetter("born")):
        own = cohorts[each.name]
        if not own or each.born > own[-1][0].born + _BORN_TOGETHER_SECONDS:
            own.append([])
        own[-1].append(each)
    names = {}
    for name, own in cohorts.items():
        by_entity: dict[str, list[dict[str, str]]] = defaultdict(list)
        for cohort in own:
            for each in cohort:
                by_entity[entities[each.origin].entity].append(each.labels)
            telling = _telling_labels(name, list(by_entity.values()))
            for each in cohort:
                tail = ",".join(
                    f"{key}={each.labels[key]}" for key in telling if key in each.labels
                )
                names[each.id] = f"{name}{{{tail}}}" if tail else name
    return names


def _telling_labels(name: str, groups: Sequence[Sequence[dict[str, str]]]) -> list[str]:
    def variety(labels: Sequence[str]) -> int:
        return sum(len({tuple(map(each.get, labels)) for each in group}) for group in groups)

    labels = {label for group in groups for each in group for label in each if label[:2] != "__"}
    labels -= _PASSING_LABELS | ({"id", "name"} if name.startswith("container_") else set())
    telling = [label for label in sorted(labels) if variety([label]) > len(groups)]
    for label in telling[::-1] if len(telling) > _FEW_LABELS else ():
        rest = [other for other in telling if other != label]
        telling = rest if variety(rest) == variety(telling) else telling
    return sorted({*telling, *(label for label in labels if is_label_of("outcome_labels", label))})


def register(
    database: Database, name: str, columns: Sequence[str], rows: Sequence[Sequence[object]]
) -> None:
    """Rows made in Python, as a table."""
    values = zip(*rows, strict=True) if rows else [pa.array([], pa.string())] * len(columns)
    database.register(name, pa.table(dict(zip(columns, map(pa.array, values), strict=True))))
