"""The lists that a team types, or that its tools export: its incidents and its changes."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta, tzinfo
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from rca_pipeline.core.messages import UserError, suggest
from rca_pipeline.core.times import EPOCH, unit_by_size
from rca_pipeline.core.truth import NO_FAULT, Truth
from rca_pipeline.core.typed_files import Row, TypedTable, read_table, tidy
from rca_pipeline.sources.bulk.reader import open_text
from rca_pipeline.sources.exports import containers, staging
from rca_pipeline.sources.exports.fields import Clock
from rca_pipeline.sources.exports.formats import catalogue, fitting, known, named
from rca_pipeline.sources.exports.origins import Origin
from rca_pipeline.sources.intake import Intake
from rca_pipeline.sources.source import Episode, Labels, episodes_from
from rca_pipeline.study.datasets import DatasetSpec
from rca_pipeline.study.reading import fold

DEFAULT_WINDOW = timedelta(minutes=10)

_FORMATS = known("incidents.yaml").formats
ALIASES = _FORMATS[-1].fields
_LABELS = "root_cause root_cause_service fault_type failure_type anomaly_type culprit ground_truth"
_MAY_BE_LABELS = "location fault cause label incident incident_id outage inject_time injected_at"
_NOT_KNOWN = re.compile(r"|\?|-|n/?a|none|null|unknown|tbd|ongoing|0001-01-01T.*", re.IGNORECASE)
_HEALTHY = (NO_FAULT, "nofault")
_CLOCK_TIME = re.compile(r"\d\d?:\d\d(:\d\d)?( ?[ap]m)?", re.IGNORECASE)

CHANGES_FILE = "changes.csv"

_ALIASES = {
    "time": ("timestamp", "start", "when", "at", "deployed_at", "created_at", "datetime", "date"),
    "entity": ("service", "pod", "host", "component", "location", "app", "target"),
    "description": ("change", "message", "what", "summary", "title", "note", "text"),
    "date": ("day",),
}


def lists_incidents(sample: containers.Sample, fields: Mapping[str, object]) -> bool:
    """Whether a table, in which the formats of telemetry find `fields`, is such a list or one of
    labels. A log may have a column `cause` too, but is long, and a list's rows have an end."""
    if "span_id" in fields or {"metric", "value"} <= fields.keys():
        return False
    if named(_LABELS.split(), sample.names) or fitting(_FORMATS, sample.names)[0].has:
        return True
    has_periods = all(named(ALIASES[end][:5], sample.names) for end in ("start", "end"))
    has_periods &= "request" not in fields
    is_of_words = (
        fields.keys() & {"message", "entity", "pod", "service", "host"} or len(sample.names) < 4
    )
    is_short = is_of_words and len(sample.rows) < 100 and sample.header
    return has_periods or bool(is_short and named(_MAY_BE_LABELS.split(), sample.names))


def open_incident_list(file: Path) -> TypedTable:
    try:
        with open_text(file) as stream:
            head = stream.read(1 << 16)
    except OSError as error:
        raise UserError(f"{error.strerror}", file=file, remedy="Check the path.") from None
    if not re.match(r"\s*(\{|\[\s*[{\]])", head):
        names = containers.sample_csv(
            head, lambda names: len(named(ALIASES["start"], names)) + len(fitting(_FORMATS, names))
        ).names
        fields = fitting(_FORMATS, names)[0].fields
        return read_table(file, ["start"], [name for name in fields if name != "start"], fields)
    rows = []
    for line, value in containers.documents(file):
        for record in containers.records_in(value, catalogue(), {}):
            if isinstance(record, staging.Rejected):
                raise UserError(
                    record.reason, file=file, place=f"line {line}", remedy="Export it again."
                )
            names = tuple(cells := containers.flattened(record))
            wanted = fitting(_FORMATS, names)[0].fields.items()
            filled = {
                field: filter(None, map(cells.get, named(spelt, names))) for field, spelt in wanted
            }
            rows.append(
                Row(file, line, {field: tidy(next(texts, "")) for field, texts in filled.items()})
            )
    return TypedTable(file, tuple(ALIASES), tuple(rows))


def read_incident_list(
    file: Path, spec: DatasetSpec, zone: tzinfo, entities: Collection[str]
) -> Labels:
    """`entities` are the names that the telemetry and the topology know."""
    table = open_incident_list(file)
    rows = [with_dates(row, ("start",)) for row in table.rows]
    # A tool's count since 1970 was not typed, so its size tells its unit.
    is_exported = (
        rows
        and "date" not in table.columns
        and (file.suffix == ".json" or len(rows[0]["start"]) > 11)
    )
    unit = spec.time_unit or (unit_by_size(rows[0]["start"]) if is_exported else None)
    time = partial(table.time, zone=zone, unit=unit, order=spec.date_order)
    names = {fold(name): name for name in entities} | {name: name for name in entities}
    warnings = list(_header_warnings(table))
    episodes: dict[str, Episode] = {}
    starts = [(time(row, "start"), "", "") for row in rows]
    # Data-frame libraries write 7 as 7.0 once a column has an empty cell.
    are_numbers = all(re.fullmatch(r"(\d+\.0)?", row["id"]) for row in rows)
    for row, bare in zip(rows, episodes_from(starts, DEFAULT_WINDOW, zone), strict=True):
        name = (row["id"].removesuffix(".0") if are_numbers else row["id"]) or bare.id
        if name in episodes:
            raise row.error("id", f"'{name}' is given twice", "Give each incident its own.")
        if _CLOCK_TIME.fullmatch(row["end"]):
            end = _next_on_the_clock(row, bare.start, partial(time, column="end"), zone)
        else:
            end = time(row, "end") if _known(row["end"]) else bare.end
        if end <= bare.start:
            raise row.error("end", f"'{row['end']}' is not after the start", "Correct one of them.")
        typed, fault_type = _known(row["location"]), _known(row["fault_type"])
        location = typed and (names.get(typed) or names.get(fold(typed), typed))
        if fold(row["location"]) in _HEALTHY:
            location, fault_type = NO_FAULT, None
        elif location and location not in entities:
            problem = f"the telemetry has no entity '{location}', so no answer can match"
            warnings.append(str(row.error("location", problem, suggest(location, entities)[:200])))
        truths = (Truth(name, location, fault_type, bare.start),) if location or fault_type else ()
        symptom = _known(row["symptom"]) or ""
        symptom, signal = names.get(fold(symptom), symptom), row["symptom_signal"]
        episodes[name] = Episode(name, bare.start, end, truths, "", symptom, signal)
    return Labels(list(episodes.values()), warnings=warnings)


def _known(text: str) -> str | None:
    return None if _NOT_KNOWN.fullmatch(text) else text


def _next_on_the_clock(
    row: Row, start: datetime, time: Callable[[Row], datetime], zone: tzinfo
) -> datetime:
    """An end without a day is on the start's, or past midnight if that is within half a day."""

    def on(day: date) -> datetime:
        return time(replace(row, cells={**row.cells, "end": f"{day} {row['end']}"}))

    day = start.astimezone(zone).date()
    is_past_midnight = start - on(day) >= timedelta(hours=12)
    return on(day + timedelta(days=is_past_midnight))


def with_dates(row: Row, columns: Collection[str]) -> Row:
    """A bare clock time takes its day from the column `date`."""
    clocks = (name for name in columns if _CLOCK_TIME.fullmatch(row[name]))
    dated = {name: f"{row['date']} {row[name]}".strip() for name in clocks}
    return replace(row, cells={**row.cells, **dated})


def _header_warnings(table: TypedTable) -> Iterator[str]:
    if not table.rows:
        yield f"{table.file} lists no incident. Add a row for each, with its start."
    lacking = [name for name in ("end", "location", "fault_type") if name not in table.columns]
    if lacking and table.other_columns:
        yield (
            f"{table.file}: the column(s) {', '.join(table.other_columns)} were not read. "
            f"If one holds the {' or '.join(lacking)}, give it that name."
        )


@dataclass(frozen=True)
class ChangeList:
    clock: Clock

    def read(self, intake: Intake, file: Path) -> None:
        staging.stage(intake, file, self.rows(file))

    def rows(self, file: Path) -> Iterator[tuple[int, staging.Outcome]]:
        """Each change as a log record of what was changed."""
        table = read_table(file, ["time", "entity"], ["description", "version", "date"], _ALIASES)
        zone = ZoneInfo(self.clock.zone)
        for row in (with_dates(row, ("time",)) for row in table.rows):
            time = table.time(row, "time", zone, unit=self.clock.unit, order=self.clock.order)
            told = (row["description"], row["version"] and f"version {row['version']}")
            record = {
                "time": (time - EPOCH) // timedelta(microseconds=1),
                "entity": Origin(fallback=row.need("entity")).key,
                "level": staging.CHANGE,
                "message": ", ".join(filter(None, told)) or "changed",
            }
            yield row.line, staging.Staged(staging.STAGED_LOGS, record)
