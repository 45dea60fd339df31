"""GAIA's MicroSS as it is published: `metric`, `trace`, `business` (the logs) and `run` (the
faults), and the choice of those faults that make fair incidents."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from rca_pipeline.core.domain import SystemFacts
from rca_pipeline.core.files import digest
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.text import sql_text
from rca_pipeline.core.times import parse_time
from rca_pipeline.core.typed_files import read_table
from rca_pipeline.sources.bulk.layout import Layout, epoch, local_time, quoted, renamed
from rca_pipeline.sources.bulk.reader import read_csv
from rca_pipeline.sources.facts import BUILT_IN
from rca_pipeline.sources.intake import Intake
from rca_pipeline.sources.source import Labels, Source, Unit, csv_files, episodes_from, source
from rca_pipeline.store.database import Database
from rca_pipeline.store.tables import LOGS, METRICS, RAW, SPANS
from rca_pipeline.study.datasets import DatasetSpec
from rca_pipeline.study.reading import read_yaml

WINDOW = timedelta(minutes=10)
"""One length for every incident, because a fault's own length tells its type."""

# Each fault's tag, the words that announce it, and its seconds where the message gives none.
KINDS = {
    "[memory_anomalies]": (r"\[memory_anomalies\]", 600),
    "[normal memory freed label]": (r"\[normal memory freed label\]", 600),
    "[login failure]": ("simulate the login failure", 11),
    "[file moving program]": ("trigger the file moving program", 600),
    "[access permission denied exception]": ("trigger an access permission denied", 3600),
    "[cpu_anomalies]": (r"\[cpu_anomalies\]", 3),
}
_LASTING = timedelta(minutes=1)
_TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:[.,]\d+)?"
_STATED_START = re.compile(rf"start (?:at|with) ({_TIME})")
_STATED_SECONDS = re.compile(r"(?:lasts|for) (\d{1,6}(?:\.\d+)?) seconds")

_MIDDLEWARE = {"redis": "Cache", "mysql": "Database", "zookeeper": "Coordination_Manager"}
# time | level | host | [container |] instance | [code place |] [trace |] text
_ENVELOPE = r"^[^|]{19,26} \| (\w+) \| ([\d.]+) \| (?:[\d.]+ \| )?[^| ]+ \| ?"
_TRACE_ID = r"(^|\| )([0-9a-f]{10,32}) \| ?"

FOLDERS = ("metric", "trace", "business", "run")

SERIES_FILE = re.compile(
    r"(?P<owner>.+?)_(?P<address>\d+(\.\d+){3})_(?P<metric>.+?)"
    r"(?P<period>(_\d{4}-\d\d-\d\d){0,2})\.csv(\.gz)?",
    re.IGNORECASE,
)
_DAY_OR_MONTH = re.compile(r"\d{4}-\d\d(?:-\d\d)?")


class Fault(NamedTuple):
    start: datetime
    end: datetime
    instance: str
    tag: str


def read_faults(file: Path, zone: tzinfo) -> Iterator[Fault]:
    """The table's other rows are housekeeping, such as uploads."""
    for row in read_table(file, ["service", "message"]).rows:
        message = row["message"]
        tag = next((tag for tag, (words, _) in KINDS.items() if re.search(words, message)), None)
        if tag is None:
            continue
        # Some faults are logged when they end, and say when they began.
        stamp = _STATED_START.search(message) or re.match(f"({_TIME})", message)
        if stamp is None:
            raise row.error("message", "announces a fault without a time", "Restore or delete it.")
        try:
            start = parse_time(stamp[1], zone)
        except ValueError as error:
            raise row.error("message", str(error)) from None
        stated = _STATED_SECONDS.search(message)
        length = timedelta(seconds=float(stated[1]) if stated else KINDS[tag][1])
        yield Fault(start, start + length, row.need("service"), tag)


def isolated(faults: Collection[Fault]) -> set[Fault]:
    """Those with one right answer. Login failures come every few minutes and pass in seconds,
    so a brief fault must be alone in its window, but does not spoil a lasting one."""
    lasting = (fault for fault in faults if fault.end - fault.start >= _LASTING)
    return {*_alone_in_window(faults), *_alone_in_window(lasting)}


def _alone_in_window(faults: Iterable[Fault]) -> Iterator[Fault]:
    ordered = sorted(faults)
    busy_until = None
    for fault, following in zip(ordered, [*ordered[1:], None], strict=False):
        is_clear = busy_until is None or busy_until <= fault.start
        if is_clear and (following is None or following.start >= fault.start + WINDOW):
            yield fault
        busy_until = max(busy_until or fault.end, fault.end)


def sampled(faults: Sequence[Fault], per_type: int, seed: int) -> list[Fault]:
    """Each fault draws a lot of its own, so more faults displace few of those chosen before."""
    by_lot = sorted(faults, key=lambda fault: (fault.tag, digest(seed, fault)))
    types = groupby(by_lot, key=lambda fault: fault.tag)
    return sorted(fault for _, of_type in types for fault in islice(of_type, per_type))


@dataclass(frozen=True)
class _WithoutAnnouncements(Layout):
    """A line that announces an injection is a label, so it stays out of the logs."""

    def query(self, raw: str, *carried: str) -> str:
        words = sql_text("|".join(words for words, _ in KINDS.values()))
        return f"FROM ({super().query(raw, *carried)}) WHERE NOT regexp_matches(message, {words})"


def log_layout(facts: SystemFacts) -> Layout:
    text = f"regexp_replace(coalesce(message, ''), '{_ENVELOPE}', '')"
    stamp = r"replace(regexp_extract(message, '^[\d-]{10} [\d:,.]{8,15}'), ',', '.')"
    host = f"nullif(regexp_extract(message, '{_ENVELOPE}', 2), '')"
    fields = {
        **_instance("service", host, facts.renames),
        "time": local_time(stamp, facts.timezone),
        "level": f"nullif(regexp_extract(message, '{_ENVELOPE}', 1), '')",
        "message": rf"rtrim(regexp_replace({text}, '{_TRACE_ID}', '\1'), e' \r\n')",
        "trace_id": f"nullif(regexp_extract({text}, '{_TRACE_ID}', 2), '')",
    }
    return _WithoutAnnouncements(LOGS, ("service", "message"), fields)


def span_layout(facts: SystemFacts) -> Layout:
    start, end = (f"try_cast({name} AS TIMESTAMP)" for name in ("start_time", "end_time"))
    fields = {
        **_instance("service_name", "host_ip", facts.renames),
        "time": local_time("start_time", facts.timezone),
        "trace_id": "trace_id",
        "span_id": "span_id",
        "parent_id": "nullif(parent_id, '0')",
        "operation": "split_part(url, '?', 1)",
        "duration_us": f"epoch_us({end}) - epoch_us({start})",
        "status": "CASE left(status_code, 1) WHEN '4' THEN 'client_error' "
        "WHEN '5' THEN 'server_error' ELSE 'ok' END",
    }
    ids = ("trace_id", "span_id", "parent_id")
    columns = ("host_ip", "service_name", *ids, "start_time", "end_time", "url", "status_code")
    return Layout(SPANS, columns, fields)


def metric_layout(facts: SystemFacts, owner: str, address: str, metric: str) -> Layout:
    fields = _instance(sql_text(owner), sql_text(address), facts.renames)
    entity_type = "Host" if owner == "system" else _MIDDLEWARE.get(owner, "Service_Instance")
    if entity_type == "Host":
        fields["entity"] = fields["host"]
    if entity_type != "Service_Instance":
        del fields["service"]
    fields |= {"time": epoch(quoted("timestamp"), "ms"), "entity_type": sql_text(entity_type)}
    return Layout(METRICS, ("timestamp", "value"), fields, {sql_text(metric): quoted("value")})


def _instance(name: str, host: str, renames: Mapping[str, str]) -> dict[str, str]:
    entity = renamed(name, renames)
    service = f"rtrim({entity}, '0123456789')"
    return {"entity": entity, "service": service, "host": renamed(host, renames)}


@source("gaia")
class GaiaSource(Source):
    built_in_system = "MicroSS"

    @classmethod
    def recognise(cls, folder: Path) -> list[DatasetSpec]:
        tables = (
            csv_files(folder / name, f"**/{name}_table*") for name in ("run", "trace", "business")
        )
        series = (SERIES_FILE.fullmatch(file.name) for file in folder.glob("metric/**/*"))
        return [DatasetSpec(format="gaia", path=folder)] if any(tables) or any(series) else []

    def units(self) -> list[Unit]:
        groups: dict[object, dict[Path, Layout]] = defaultdict(dict)
        for folder, layout in (("trace", span_layout), ("business", log_layout)):
            groups |= {file: {file: layout(self.facts)} for file in self._files(folder)}
        for file in self._files("metric"):
            if series := SERIES_FILE.fullmatch(file.name):
                named = metric_layout(self.facts, *series.group("owner", "address", "metric"))
                groups[series.group("owner", "address", "period")][file] = named
        if not groups and not self.label_files():
            problem = f"holds no CSV file in {', '.join(FOLDERS)} for the days chosen"
            remedy = "Point `path` at GAIA's MicroSS folder, and unzip the archives in it."
            raise UserError(problem, file=self.spec.path, remedy=remedy)
        settings = (self.facts.timezone, self.facts.renames)
        return [
            Unit(list(group), partial(_read, layouts=group), settings) for group in groups.values()
        ]

    def unread(self) -> dict[Path, str]:
        misnamed = (file for file in self._files("metric") if not SERIES_FILE.fullmatch(file.name))
        empty = (name for name in FOLDERS if not self._files(name))
        archives = (file for name in empty for file in self.spec.path.glob(f"**/{name}*.zip"))
        return {
            **dict.fromkeys(misnamed, "its name is not ENTITY_ADDRESS_METRIC_PERIOD.csv."),
            **dict.fromkeys(sorted(archives), "it is an archive. Unzip it."),
        }

    def label_files(self) -> list[Path]:
        return self._files("run")

    def labels(self, telemetry: Database) -> Labels:
        zone, days = self.facts.zone, self.spec.days
        faults = {fault for file in self.label_files() for fault in read_faults(file, zone)}
        types = self._fault_types()
        listed = {
            fault
            for fault in faults
            if fault.tag in types and (not days or fault.start.astimezone(zone).date() in days)
        }
        alone = sorted(isolated(faults) & listed)
        covered = list(_covered(alone, telemetry))
        chosen = sampled(covered, self.spec.faults_per_type, self.spec.seed)
        note = (
            f"{len(chosen):,} of the run table's {len(listed):,} faults became incidents: "
            f"{len(listed) - len(alone):,} overlap another, {len(alone) - len(covered):,} fall in "
            f"a gap of the telemetry, and {len(covered) - len(chosen):,} were not sampled."
        )
        return Labels(
            episodes_from(
                ((fault.start, fault.instance, types[fault.tag]) for fault in chosen), WINDOW, zone
            ),
            sorted((fault.start, fault.end) for fault in faults),
            [note] if len(chosen) < len(listed) else [],
        )

    def _fault_types(self) -> dict[str, str]:
        """The name for each tag that the system offers, by that tag or by MicroSS's name."""
        micross = read_yaml(BUILT_IN / "micross.yaml", SystemFacts).fault_types
        offered = {
            name: kind.name
            for kind in self.facts.fault_types
            for name in (kind.name, *kind.aliases)
        }
        return offered | {
            tag: kind.name for kind in micross if kind.name in offered for tag in kind.aliases
        }

    def _files(self, name: str) -> list[Path]:
        """Unzipping leaves a folder within a folder of the same name."""
        files = csv_files(self.spec.path / name, "**/*")
        return [file for file in files if self._may_hold_a_chosen_day(file)]

    def _may_hold_a_chosen_day(self, file: Path) -> bool:
        period = _DAY_OR_MONTH.findall(file.name)
        if not period or not self.spec.days:
            return True
        first, last = period[0], period[-1]
        return any(first <= str(day) and str(day)[: len(last)] <= last for day in self.spec.days)


def _read(intake: Intake, layouts: Mapping[Path, Layout]) -> None:
    for file, layout in layouts.items():
        read_csv(intake, file, layout)


def _covered(faults: Sequence[Fault], telemetry: Database) -> Iterator[Fault]:
    """Those whose window has records of each modality that the dataset has at all."""
    queries = (f"SELECT DISTINCT epoch_ms(time) // 60000 FROM {raw.name}" for raw in RAW.values())
    recorded = [{minute for (minute,) in telemetry.sql(query).fetchall()} for query in queries]
    present = [minutes for minutes in recorded if minutes]
    for fault in faults:
        first = int(fault.start.timestamp()) // 60
        window = range(first, first + WINDOW.seconds // 60)
        if present and not any(minutes.isdisjoint(window) for minutes in present):
            yield fault
