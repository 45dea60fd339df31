"""Series as Prometheus, VictoriaMetrics, Datadog and CloudWatch give them, and tables with a
column for each series, as Grafana saves a panel."""

import json
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC
from pathlib import Path

from rca_pipeline.core.times import date_order, decimal_mark, parse_number, parse_time
from rca_pipeline.core.typed_files import Header, is_decoration, records, tidy
from rca_pipeline.meaning import meaning_of
from rca_pipeline.sources.bulk.layout import NOT_MEASURED
from rca_pipeline.sources.bulk.reader import open_text
from rca_pipeline.sources.exports import staging
from rca_pipeline.sources.exports.containers import Sample
from rca_pipeline.sources.exports.entities import file_metric, is_of_grafana
from rca_pipeline.sources.exports.fields import Clock
from rca_pipeline.sources.exports.formats import catalogue
from rca_pipeline.sources.exports.known import LABELS
from rca_pipeline.sources.exports.origins import Origin, first, label_origin, labels_in
from rca_pipeline.sources.intake import NOT_FINITE, Intake

EXPOSITION = re.compile(r"^# TYPE [\w:.]+ \w+\r?$", re.MULTILINE)
NAMED_FOR_ITS_FILE = (
    "a series without a name takes its file's, and models read that name. "
    "Rename the file if it gives away the cause."
)
_SAMPLE = re.compile(r"([\w:.]+)(\{.*?\})? +(\S+) +(\d+\.?\d*)(?: #.*)?")
_NO_DIMENSION = re.compile(
    r"(AWS|ECS)/\w+|CWAgent|Average|Sum|M(in|ax)imum|SampleCount|p[\d.]+|\d+|-"
)

_QUANTITY = re.compile(r"([-+]?[\d.,' ]*\d(?:[eE][-+]?\d+)?) ?([^\d\s][^\d]*)?")
_SCALED = re.compile(r"([kKMGTP])(i?)(?:[Bb]|bit)?(?:/s|ps)?|([KM]) ?(?:req|ops|io|c|p)\b.*")
_FACTORS = {"ns": 1e-9, "μs": 1e-6, "us": 1e-6, "ms": 1e-3, "min": 60, "hour": 3600}
_FACTORS |= {"h": 3600, "day": 86_400, "week": 604_800, "Mil": 1e6, "Bil": 1e9, "m": 1e-3}
_MEASURES = (
    "value|cpu|mem|memory|latency|duration|errors?|requests?|rate|load|disk|net|network|count"
    r"|total|usage|bytes|throughput|rps|qps|p\d\d|max|min|avg|mean|used|free|user|system|idle|\d+xx"
)
_MEASURE = re.compile(rf"(?:(.+?)(?: - |[_ :/]))??((?:{_MEASURES})(?![^\W_]|-).*)", re.IGNORECASE)
_AS_ENTITIES = "each column was taken for an entity; if they are metrics, list them as `values`."
_TRIED_ROWS = 200
_NO_VALUE = (*NOT_MEASURED, "undefined", "-", "no data")


def is_prometheus(document: staging.Json) -> bool:
    is_a_series = isinstance(document.get("metric"), dict)
    return is_a_series or "pointlist" in document or "Timestamps" in document or _declares(document)


def _declares(document: staging.Json) -> bool:
    """Whether it is the answer of `/api/v1/metadata`."""
    told = next(iter(document.values()), None)
    return isinstance(told, list) and any(isinstance(e, dict) and "help" in e for e in told)


def _declaration(name: str, kind: str, unit: str = "") -> staging.Staged:
    """A row without a time."""
    labels = json.dumps({"__type__": kind, "__unit__": unit})
    return staging.Staged(staging.STAGED_METRICS, {"metric": name, "labels": labels})


def read_prometheus(series: staging.Json, file: Path) -> Iterator[staging.Outcome]:
    if _declares(series):
        for name, told in series.items():
            # Two programs may use one name differently.
            if len({entry["type"] for entry in told}) == 1:
                yield _declaration(name, str(told[0]["type"]), first(told[0], "unit"))
        return
    if "pointlist" in series or "Timestamps" in series:
        series = _of_datadog(series) if "pointlist" in series else _of_cloudwatch(series, file)
    elif "timestamps" in series:
        times = (time / 1000 for time in series["timestamps"])
        series = series | {"values": list(zip(times, series["values"], strict=True))}
    shared = _series_row(series["metric"], file)
    name = shared["metric"]
    several, single = ("values", "histograms"), ("value", "histogram")
    if series.keys().isdisjoint((*several, *single)):
        raise KeyError("values")
    points = [point for key in several for point in series.get(key) or ()]
    # Most series are flawless, and need no look at each point.
    with suppress(*staging.MALFORMED):
        stamps = [round(float(seconds) * 1000) * 1000 for seconds, _ in points]
        values = [float(reading) for _, reading in points]
        if (
            math.isfinite(sum(values))
            and staging.checked_time(min(stamps))
            and staging.checked_time(max(stamps))
        ):
            points = []
            yield staging.Staged(staging.STAGED_METRICS, shared | {"time": stamps, "value": values})
    for point in (*points, *(series[key] for key in single if key in series)):
        try:
            seconds, reading = point
            time = staging.checked_time(round(float(seconds) * 1000) * 1000)
            if isinstance(reading, dict):
                # A native histogram gives the two series that a classic one would have.
                rows = [
                    {"metric": f"{name}_{of}", "value": float(reading[of])}
                    for of in ("count", "sum")
                ]
            else:
                rows = [{"value": float(reading)}]
            yield from (
                staging.Staged(staging.STAGED_METRICS, {**shared, "time": time, **row})
                for row in rows
                if staging.is_measured(row["value"])
            )
        except staging.MALFORMED as error:
            yield staging.Rejected.because(error, f"a point of {name}", point)


def _series_row(given: staging.Json, file: Path) -> staging.Json:
    """What all points of the series with these labels share."""
    labels = {name: str(value) for name, value in given.items()}
    # A function such as rate() drops the name. Its result is taken as it stands.
    name = first(labels, "__name__")
    return {
        "entity": label_origin(name or file_metric(file), labels).key,
        "metric": name or file_metric(file),
        "labels": json.dumps(labels, sort_keys=True),
        "kind": None if name else "gauge",
    }


def _of_datadog(series: staging.Json) -> staging.Json:
    """A host's tags are on all that runs there, and a service's on its host's own metrics."""
    tags = ",".join((first(series, "scope"), *(series.get("tag_set") or ())))
    labels = {tag: value for tag, value in labels_in(tags).items() if value != "N/A"}
    is_of_the_host = str(series["metric"]).startswith("system.") and "host" in labels
    labels["service"] = "" if is_of_the_host else first(labels, *LABELS["datadog_service"])
    labels |= {
        "__name__": series["metric"],
        "__type__": "gauge",
        "node": labels.get("kube_node", ""),
    }
    points = [(time / 1000, value) for time, value in series["pointlist"] if value is not None]
    return {"metric": labels, "values": points}


def _of_cloudwatch(result: staging.Json, file: Path) -> staging.Json:
    """Its label has those of namespace, dimensions, metric and statistic that differ."""
    told = [word for word in first(result, "Label").split() if not _NO_DIMENSION.fullmatch(word)]
    is_named = told and (
        meaning_of(told[-1]).decided_by == "catalogue" or re.match("[A-Z].*[A-Z]", told[-1])
    )
    name = told.pop() if is_named or (len(told) > 1 and told[-1][0].isupper()) else result["Id"]
    # A target group tells more than its load balancer, and a service than its cluster.
    told.sort(key=lambda dimension: (dimension.startswith("targetgroup/"), "/" not in dimension))
    owner = re.sub(r"^\w+/(.+)/[0-9a-f]+$", r"\1", told[-1]) if told else file_metric(file)
    labels = {
        "__name__": name,
        "__type__": "gauge",
        "service": owner,
        "label": first(result, "Label"),
    }
    times = (parse_time(str(time), UTC, unit="s").timestamp() for time in result["Timestamps"])
    return {"metric": labels, "values": list(zip(times, result["Values"], strict=True))}


@dataclass(frozen=True)
class ExpositionFile:
    """The text format. Samples without a time, as a scrape has them, are no points."""

    def read(self, intake: Intake, file: Path) -> None:
        with open_text(file) as stream:
            lines = enumerate(map(str.strip, stream), start=1)
            staging.stage(
                intake, file, ((at, row) for at, line in lines for row in _exposed(line, file))
            )


def _exposed(line: str, file: Path) -> Iterator[staging.Outcome]:
    if EXPOSITION.fullmatch(line):
        yield _declaration(*line.split()[2:])
    elif sample := _SAMPLE.fullmatch(line):
        # Prometheus counts milliseconds, and OpenMetrics seconds.
        seconds = float(sample[4]) / (1000 if len(sample[4].partition(".")[0]) > 11 else 1)
        labels = labels_in(sample[2] or "") | {"__name__": sample[1]}
        yield from read_prometheus({"metric": labels, "value": (seconds, sample[3])}, file)


@dataclass(frozen=True)
class WideTable:
    header: Header
    time: str
    series: dict[str, staging.Json]
    """For each other column, what all its points share."""
    clock: Clock
    decimal_mark: str | None

    def read(self, intake: Intake, file: Path) -> None:
        with open_text(file, intake.reject) as stream:
            staging.stage(intake, file, self._points(stream.read().split("\n")))

    def doubt(self, file: Path) -> str:
        """What to tell the user of how the headers were taken."""
        if not any(row["metric"].startswith(file_metric(file)) for row in self.series.values()):
            return ""
        if is_of_grafana(file):
            return NAMED_FOR_ITS_FILE
        return f"{_AS_ENTITIES} {NAMED_FOR_ITS_FILE.capitalize()}"

    def _points(self, lines: Sequence[str]) -> Iterator[tuple[int, staging.Outcome]]:
        header = self.header
        for record in records(lines[header.line :], header, header.line + 1):
            row = dict(zip(header.names, map(tidy, record.cells), strict=False))
            try:
                if is_decoration(record, header):
                    continue
                if record.problem:
                    raise ValueError(record.problem)
                time = staging.checked_time(self.clock.microseconds(row[self.time]))
            except ValueError as error:
                yield record.line, staging.Rejected(str(error), record.text)
                continue
            for name, shared in self.series.items():
                try:
                    if row[name].casefold() not in _NO_VALUE:
                        point = {"time": time, "value": quantity(row[name], self.decimal_mark)}
                        yield record.line, staging.Staged(staging.STAGED_METRICS, shared | point)
                except ValueError as error:
                    yield record.line, staging.Rejected(f"column {name}: {error}", record.text)


def quantity(text: str, mark: str | None = None) -> float:
    """`1.5 KiB` is 1536 and `250 ms` 0.25: Grafana changes the unit with each value's size."""
    if text.lstrip("+-").casefold().startswith(("inf", "∞")):
        raise ValueError(f"its value {NOT_FINITE}")
    found = _split(text)
    number, unit = (found[1], (found[2] or "").strip()) if found else (text, "")
    factor = _FACTORS.get(unit) or _FACTORS.get(unit.removesuffix("s") if len(unit) > 3 else "", 1)
    if scaled := _SCALED.fullmatch(unit):
        power = "KMGTP".index((scaled[1] or scaled[3]).upper()) + 1
        factor = (1024 if scaled[2] else 1000) ** power
    return parse_number(number, mark) * factor


def _split(text: str) -> re.Match[str] | None:
    return _QUANTITY.fullmatch(unicodedata.normalize("NFKC", text))


def plan_wide(file: Path, sample: Sample, own: Origin, clock: Clock) -> WideTable | None:
    """None unless the table has a time, and otherwise only numbers."""
    time = next((cell.name for cell in catalogue().match(sample.names).get("time", ())), None)
    names = [name for name in sample.names if name != time]
    numbers: list[str] = []
    for name in names:
        cells = (tidy(row.get(name) or "") for _, row in sample.rows[:_TRIED_ROWS])
        found = [_split(cell) for cell in cells if cell.casefold() not in _NO_VALUE]
        numbers += [parts[1] for parts in found if parts]
        # A column of text may name the entity, so the table needs a mapping.
        if 2 * found.count(None) > len(found):
            return None
    if not (time and sample.header and numbers):
        return None
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"has two columns '{twice}'. Give each series a legend of its own.")
    order = clock.order or date_order(row.get(time) or "" for _, row in sample.rows)
    clock = replace(clock, order=order)
    times = (tidy(row.get(time) or "") for _, row in sample.rows)
    # A time that cannot be read is most likely the whole column's fault, so it is named now.
    clock.microseconds(next((text for text in times if re.search(r"\d", text)), ""))
    series = {name: _series(tidy(name), file, own, names) for name in names}
    return WideTable(sample.header, time, series, clock, decimal_mark(numbers))


def _series(header: str, file: Path, own: Origin, headers: Sequence[str]) -> staging.Json:
    """A header gives labels, an entity, a measure of the file's entity, or both of those."""
    name, brace, _ = header.partition("{")
    if brace:
        labels = labels_in(header[len(name) :])
        is_a_name = re.fullmatch(r"(?!Value$)[\w:.]+", name.strip())
        return _series_row(({"__name__": name.strip()} if is_a_name else {}) | labels, file)
    if re.fullmatch(r"[\w.-]+:\d+", header):
        return _series_row({"instance": header}, file)
    metric, origin = file_metric(file), Origin(fallback=header)
    if all(map(_MEASURE.fullmatch, headers)) and (parts := _MEASURE.fullmatch(header)):
        # Grafana names a file for its panel, which is no entity.
        metric = f"{metric} {parts[2]}" if is_of_grafana(file) else parts[2]
        unnamed = Origin() if is_of_grafana(file) else own
        origin = Origin(fallback=parts[1]) if parts[1] else unnamed
    return {
        "entity": origin.key,
        "metric": metric,
        "kind": "gauge" if is_of_grafana(file) else None,
    }
