"""Going through a folder of exports, and telling from the start of each file how to read it."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from zoneinfo import ZoneInfo

from rca_pipeline.core.files import stamp_of
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.times import date_order
from rca_pipeline.sources.bulk.reader import HEAD_BYTES, open_bytes, open_text
from rca_pipeline.sources.exports.containers import (
    Sample,
    documents,
    records_in,
    sample_csv,
    sample_json,
    sample_parquet,
)
from rca_pipeline.sources.exports.entities import (
    file_day,
    file_origin,
    is_in_fault_free_folder,
    path_below,
)
from rca_pipeline.sources.exports.fields import CLOCK_ONLY, Clock
from rca_pipeline.sources.exports.formats import FORMATS_FILE, Catalogue, catalogue, expand, named
from rca_pipeline.sources.exports.known import read_known
from rca_pipeline.sources.exports.logs import LogFiles
from rca_pipeline.sources.exports.monitors import (
    EXPOSITION,
    NAMED_FOR_ITS_FILE,
    ExpositionFile,
    is_prometheus,
    plan_wide,
    read_prometheus,
)
from rca_pipeline.sources.exports.otlp import is_otlp, is_packed, packed_documents, read_otlp
from rca_pipeline.sources.exports.staging import MALFORMED, Outcome, Rejected, stage
from rca_pipeline.sources.exports.tables import WHO, Tables, cells_of, fitted, signal_of
from rca_pipeline.sources.exports.typed_lists import CHANGES_FILE, ChangeList, lists_incidents
from rca_pipeline.sources.intake import Intake
from rca_pipeline.study.datasets import DatasetSpec, TableSpec

EVENTS_AS_YAML = re.compile(r"^ {0,2}kind: Event\r?$", re.MULTILINE)
# A log may open with a banner. In a CSV cell, the quotes of JSON would be doubled.
_JSON = re.compile(r'\A\s*(\{|\[[\s\[]*[{\]])|^\{"[\w@][^"]*":', re.MULTILINE)
_REFUSAL = re.compile(r'"(?:error|errors|reason|msg)"\s*:\s*"([^"]{1,200})')
_NAMELESS = re.compile(r'"metric"\s*:\s*\{(?![^}]*"__name__")')
_NOTES = re.compile(r".*\.(md|rst)|(readme|notes?|timeline|postmortem|faults?)(\.txt)?", re.I)
_LISTS = re.compile(
    r"(incident|outage|label|fault|root.?cause|ground.?truth)s?(\.(?!log)\w+)?", re.I
)
_STANDARDS: dict[str, list[str]] = read_known("standards.yaml")
_NO_TELEMETRY = (
    "lists incidents or labels, which no workflow may see. "
    "If it is telemetry, name it under `tables`."
)
_OUTCOMES = {"status", "error", "http_status", "grpc_status"}
_A_COUNT = "1000000000"
_UNDESCRIBED = TableSpec(files="*")
_TRIED_LINES = 200
_BANNER_BYTES = 16 << 10

_SETTINGS = (".yaml", ".yml", "fault_free.csv")
_MARKS_OF_A_HOME = ("store/format.json", "dagster/dagster.yaml")
_PROBES, _PROBE_BYTES = 32, 1024
# The start of a counter, or a value in quotes, is no record's time.
_SPELLINGS = (
    r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?{offset}?",
    r"""(?<![\w.])(?<!startTimeUnixNano":")(?<!\d,")(?<!\d, "){epoch}\b""",
)


class Reader(Protocol):
    """Reads files that are alike. Its `repr` holds all its settings."""

    def read(self, intake: Intake, files: Sequence[Path]) -> None: ...


class Kind(NamedTuple):
    name: str
    reader: Reader
    doubt: str = ""
    first_time: str = ""
    """As it is written."""


@dataclass(frozen=True)
class EachFile:
    """For a reader that takes one file at a time."""

    reader: Any

    def read(self, intake: Intake, files: Sequence[Path]) -> None:
        for file in files:
            with intake.one_file():
                self.reader.read(intake, file)


@dataclass(frozen=True)
class StandardFile:
    is_packed: bool = False

    def read(self, intake: Intake, file: Path) -> None:
        values = (packed_documents if self.is_packed else documents)(file, intake.reject)
        stage(intake, file, ((at, row) for at, value in values for row in outcomes(value, file)))


def outcomes(value: Any, file: Path) -> Iterator[Outcome]:
    for record in records_in(value, catalogue()):
        try:
            if isinstance(record, Rejected):
                yield record
            elif is_otlp(record):
                yield from read_otlp(record)
            elif is_prometheus(record):
                yield from read_prometheus(record, file)
            elif record:
                yield Rejected("not of the shape of the file's other records", record)
        except MALFORMED as error:
            yield Rejected.because(error, "the record", record)


class Recogniser:
    """Recognises the files of one dataset."""

    def __init__(self, spec: DatasetSpec, zone: str, formats: Catalogue) -> None:
        self._spec, self._zone, self._formats = spec, zone, formats
        self._plans: dict[object, Kind] = {}
        """CSV files with one header, and with times spelt alike, share one."""

    def kind_of(self, file: Path, table: TableSpec | None) -> Kind:
        if not file.is_file():
            raise UserError("is a broken link, or no regular file", file=file)
        try:
            return self._recognise(file, table)
        except OSError as error:
            raise UserError(f"{error.strerror}", file=file, remedy="Make it readable.") from None
        except ValueError as error:
            raise UserError(str(error), file=file) from None

    def _recognise(self, file: Path, table: TableSpec | None) -> Kind:
        with open_bytes(file, lambda *_: None) as stream:
            start = stream.read1(256)
        if is_packed(start):
            return Kind("packed OTLP", EachFile(StandardFile(is_packed=True)))
        if start.startswith(b"PAR1"):
            return self._table(file, sample_parquet(file), table, "Parquet")
        head = head_of(file)
        if problem := _why_unread(file, start, head, table):
            raise ValueError(problem)
        is_json = _JSON.search(head, 0, _BANNER_BYTES)
        for name, signs in _STANDARDS.items() if table is None and is_json else ():
            if all(re.search(sign, head) for sign in signs):
                is_nameless = name == "Prometheus" and bool(_NAMELESS.search(head))
                doubt = NAMED_FOR_ITS_FILE * is_nameless
                return Kind(name, EachFile(StandardFile()), doubt, _A_COUNT)
        if table is None and EXPOSITION.search(head, 0, _BANNER_BYTES):
            return Kind("Prometheus's text format", EachFile(ExpositionFile()))
        return (self._json if is_json else self._text)(file, head, table)

    def _json(self, file: Path, head: str, table: TableSpec | None) -> Kind:
        try:
            return self._table(file, sample_json(file, head, self._formats), table, "JSON")
        except (ValueError, UserError):
            # A plain log may print JSON.
            if not (head.lstrip().startswith(("{", "[{", "[\n")) or (table and table.columns)):
                return self._log(file, head, table)
            if refusal := _REFUSAL.search(head) if len(head) < 2000 else None:
                raise ValueError(f"holds the error '{refusal[1]}'. Export it again.") from None
            raise

    def _text(self, file: Path, head: str, table: TableSpec | None) -> Kind:
        spec, lines = table or _UNDESCRIBED, head.strip().split("\n", _TRIED_LINES)
        spelling = re.search(r"[\d/-]{8,}[T ]?|$", "".join(lines[1:2]))
        like = lines[0], spec.files, re.sub(r"\d", "0", spelling[0] if spelling else "")
        if (kind := self._plans.get(like)) and not re.search(
            r'"[-\d.]+,\d+"', head[:_BANNER_BYTES]
        ):
            return kind
        sample = sample_csv(head, lambda names: len(cells_of(names, spec, self._formats)))
        is_on_top = sample.header and sample.header.line == 1
        is_even = is_on_top and len(sample.rows) >= 0.9 * (len(lines) - 1) > 0
        has_time = len(sample.names) > 1 and "time" in self._formats.match(sample.names)
        is_mapped = spec.columns or spec.values or spec.holds not in (None, "logs")
        if not (is_mapped or is_even or has_time or re.search(r"(?i)\.[ct]sv\b", file.name)):
            return self._log(file, head, table)
        plan = (kind := self._table(file, sample, table, "CSV")).reader
        is_plain = is_on_top and like[2] and "," in lines[0] and isinstance(plan, Tables)
        if is_plain and not (plan.entity or plan.clock.order or plan.decimal_mark == ","):  # type: ignore[attr-defined]
            self._plans[like] = kind
        return kind

    def _clock(self, table: TableSpec) -> Clock:
        zone, unit = table.timezone or self._zone, table.time_unit or self._spec.time_unit
        return Clock(zone, unit, table.date_order or self._spec.date_order)

    def _log(self, file: Path, head: str, table: TableSpec | None) -> Kind:
        clock, entity = self._clock(table or _UNDESCRIBED), table and table.entity
        found = chain.from_iterable(map(self._formats.found_in, head.split("\n")[:_TRIED_LINES]))
        for time, form in ((text, form) for name, text, form in found if name == "time"):
            if re.match(CLOCK_ONLY, time) and not file_day(file, self._spec.path):
                remedy = "Put the day into the file's name, as in cart-2024-03-05.log."
                raise ValueError(f"its times have no date. {remedy}")
            order = clock.order or date_order(re.findall(r"(?m)^\W?(\d\S+\d{4})\b", head))
            clock = replace(clock, order=order)
            is_dated = time and not (form.time_format or re.match(CLOCK_ONLY, time))
            if problem := is_dated and clock.problem(time, 0):
                raise ValueError(problem)
            return Kind("log", LogFiles(clock, self._formats, entity or ""), first_time=time)
        raise ValueError(
            f"is no table, and none of its first {_TRIED_LINES} lines has a date and time. If it is"
            " a log, save it as `kubectl logs --timestamps` does, or describe it in formats.yaml."
        )

    def _table(self, file: Path, sample: Sample, table: TableSpec | None, container: str) -> Kind:
        spec = table or _UNDESCRIBED
        clock, own = self._clock(spec), file_origin(file, self._spec.path)
        cells = cells_of(sample.names, spec, self._formats)
        if table is None and lists_incidents(sample, cells):
            raise ValueError(_NO_TELEMETRY)
        times = sample.cells(cells["time"][0].name) if "time" in cells else []
        first_time, is_mapped = times[0][1] if times else "", spec.columns or spec.values
        is_long = cells.keys() & {*WHO, "metric", "message", "span_id", "end"}
        # A column that marks the faults is a label.
        marks = named(("label", "anomaly", "is_anomaly", "fault"), sample.names)
        series = sample._replace(names=tuple(name for name in sample.names if name not in marks))
        may_be_wide = not (is_mapped or spec.entity or is_long)
        if wide := may_be_wide and plan_wide(file, series, own, clock):
            doubt = wide.doubt(file)
            return Kind("table with a column for each series", EachFile(wide), doubt, first_time)
        holds = signal_of(sample, cells, spec)
        if (holds, container) == ("logs", "JSON") and not is_mapped:
            logs = LogFiles(clock, self._formats, spec.entity or "", True, sample.is_nested)
            return Kind("log", logs, first_time=first_time)
        is_unnamed = not (spec.entity or cells.keys() & set(WHO[:-1]))
        entity = spec.entity or (own.fallback if is_unnamed else "")
        names = () if container == "JSON" else sample.names
        plain = Tables(container, names, holds, spec, clock, self._formats, entity=entity)
        form, doubt = cells["time"][0].format, ""
        if holds == "spans" and not (form.holds or cells.keys() & _OUTCOMES):
            doubt = "no column tells whether a span failed, so none did. Map one as `status`."
        elif entity and is_unnamed and "resource" not in cells:
            doubt = "no column names an entity, so its name was taken. Map one, or give `entity`."
        name = form.name if form.holds else f"table of {holds}"
        return Kind(name, fitted(plain, file, sample, cells, table is not None), doubt, first_time)


def head_of(file: Path) -> str:
    """Its first lines, without one that may be cut."""
    with open_text(file, lambda *_: None) as stream:
        head = stream.read(HEAD_BYTES)
        return head[: head.rfind("\n") + 1] or head if stream.read(1) else head


def _why_unread(file: Path, start: bytes, head: str, table: TableSpec | None) -> str:
    if not head.strip():
        with open_bytes(file) as stream:
            stream.read(HEAD_BYTES)  # It may be empty only because it was cut short.
        return "is empty"
    if (
        start.startswith((b"PK\x03\x04", b"BZh", b"\xfd7zXZ"))
        or "\0\0" in head[:1024].partition("\n")[0]
    ):
        return "is an archive or a binary file. Unpack it: only gzip and zstd are read packed."
    if head.startswith("apiVersion:") and EVENTS_AS_YAML.search(head):
        return "holds Kubernetes events as YAML. Save them with `kubectl get events -o json`."
    # Notes on an incident have times too, and would hand its cause to the workflows.
    if table is None and _NOTES.fullmatch(file.name):
        return "is taken for notes. If it is a log, rename it."
    return _NO_TELEMETRY * bool(table is None and _LISTS.fullmatch(file.name))


@dataclass(frozen=True)
class Export:
    file: Path
    name: Path
    """Its path within the dataset's folder."""
    kind: Kind
    is_fault_free: bool = False

    @cached_property
    def settings(self) -> str:
        """All but the file's content that its rows depend on."""
        return repr((self.kind.reader, self.is_fault_free))


@dataclass
class Survey:
    exports: list[Export] = field(default_factory=list)
    unread: dict[Path, UserError] = field(default_factory=dict)


def survey(spec: DatasetSpec, zone: str) -> Survey:
    """A file that `tables` names must be readable. Any other may be left unread, with a reason."""
    files, own = tuple(files_under(spec.path)), spec.path / FORMATS_FILE
    spec = spec.model_copy(update={"formats": spec.formats or (own if own.is_file() else None)})
    stamps = [
        stamp_of(file) for file in (*files, spec.changes, spec.formats) if file and file.exists()
    ]
    # One run asks several times.
    remembered = _remembered(repr((spec, zone, files, stamps)))
    if not remembered:
        remembered.append(_survey(files, spec, zone))
    return remembered[0]


@lru_cache(maxsize=16)
def _remembered(_state: str) -> list[Survey]:
    return []


def _survey(files: tuple[Path, ...], spec: DatasetSpec, zone: str) -> Survey:
    found, recogniser = Survey(), Recogniser(spec, zone, catalogue(spec.formats))
    patterns = {table.files: "`files` under `tables`" for table in spec.tables}
    patterns |= dict.fromkeys(spec.fault_free, "`fault_free`")
    unused, changes = set(patterns), spec.changes
    typed = [path for path in (spec.incidents, spec.changes) if path]
    for file in files:
        if (
            any(file.name == path.name or file.is_symlink() for path in typed)
            and file.resolve() in typed
        ):
            continue
        if file.name.casefold() == CHANGES_FILE and file.parent == spec.path and not changes:
            changes = file
            continue
        fitting = {pattern for pattern in patterns if _is_named(file, pattern)}
        fitting |= {
            name for name in spec.fault_free if _is_named(file, f"{name.rstrip('/')}/*", spec.path)
        }
        unused -= fitting
        table = next((table for table in spec.tables if table.files in fitting), None)
        is_calm = not fitting.isdisjoint(spec.fault_free) or is_in_fault_free_folder(
            file, spec.path
        )
        try:
            kind = recogniser.kind_of(file, table)
            found.exports.append(Export(file, Path(*path_below(file, spec.path)), kind, is_calm))
        except UserError as error:
            if table and file.stat().st_size:
                raise
            found.unread[file] = error
    for pattern in sorted(unused):
        remedy = f"Correct {patterns[pattern]}."
        raise UserError(f"no file matches '{pattern}'", file=spec.path, remedy=remedy)
    if spec.days:
        due = [
            export
            for export in found.exports
            if export.is_fault_free or _may_hold(export, spec, zone)
        ]
        # Where no file holds them, the user is best told which days there are.
        found.exports = found.exports if all(export.is_fault_free for export in due) else due
    if changes and found.exports:
        reader = ChangeList(Clock(zone, spec.time_unit, spec.date_order))
        try:
            list(reader.rows(changes))
            found.exports.append(
                Export(changes, Path(changes.name), Kind("list of changes", EachFile(reader)))
            )
        except UserError as error:
            if spec.changes:
                raise
            found.unread[changes] = error
    return found


def _may_hold(export: Export, spec: DatasetSpec, zone: str) -> bool:
    """Whether one of the dataset's days lies among the times that are written all through the
    file. Its name is no proof: a rotated log is named for the day after."""
    patterns = (re.compile(expand(spelling).encode()) for spelling in _SPELLINGS)
    first_time, reader = export.kind.first_time.encode(), export.kind.reader
    if not (pattern := next((found for found in patterns if found.fullmatch(first_time)), None)):
        return True
    step, probes = max(export.file.stat().st_size // _PROBES, _PROBE_BYTES), []
    clock = Clock(getattr(reader, "clock", Clock(zone)).zone)
    with suppress(ValueError, UserError), open_bytes(export.file) as stream:
        while piece := stream.read(step):
            probes += [piece[:_PROBE_BYTES], piece[-_PROBE_BYTES:]]
        times = pattern.findall(b"\n".join(probes))
        ends = (clock.microseconds(end(times).decode(), 0) / 1e6 for end in (min, max))
        first, last = sorted(datetime.fromtimestamp(end, ZoneInfo(zone)).date() for end in ends)
        return any(first <= day <= last for day in spec.days)
    return True


def files_under(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    seen = {path.resolve()}
    for name, folders, files in os.walk(path, onerror=_refuse_unlisted, followlinks=True):
        # Links may lead to one folder twice, or in a circle.
        below = {Path(name, folder).resolve(): folder for folder in sorted(folders, reverse=True)}
        kept = (folder for real, folder in below.items() if real not in seen)
        folders[:] = sorted(folder for folder in kept if not is_passed_over(Path(name, folder)))
        seen |= set(below)
        paths = (Path(name, file) for file in sorted(files))
        yield from (
            file for file in paths if not _is_no_telemetry(file.name) or _holds_events(file)
        )


def is_passed_over(path: Path) -> bool:
    """Hidden files, settings, and the home of a study, whose tables would be read back."""
    marks = (os.access(path / mark, os.F_OK) for mark in _MARKS_OF_A_HOME)
    return _is_no_telemetry(path.name) or any(marks)


def _is_no_telemetry(name: str) -> bool:
    return name.startswith((".", "__")) or name.casefold().endswith(_SETTINGS)


def _holds_events(file: Path) -> bool:
    """Unlike other YAML, Kubernetes events are telemetry, so they are not passed over silently."""
    with suppress(OSError, UserError):
        return file.suffix in _SETTINGS and bool(EVENTS_AS_YAML.search(head_of(file)))
    return False


def _refuse_unlisted(error: OSError) -> None:
    if not isinstance(error, NotADirectoryError):
        raise UserError(f"{error.strerror}", file=error.filename, remedy="Make it readable.")


def _is_named(file: Path, pattern: str, within: Path | None = None) -> bool:
    """Whether the pattern fits the end of the file's path, or of its path below `within`."""
    pattern = pattern.casefold().replace("\\", "/").removeprefix("./").replace("**/", "*")
    path = file.as_posix().removeprefix(within.parent.as_posix() if within else "")
    return fnmatchcase(path.casefold(), f"*/{pattern}")
