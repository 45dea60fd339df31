"""The `datasets` section of a study file, with the keys of one that is fetched from servers."""

import json
import re
from datetime import UTC, date
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, ValidationInfo

from rca_pipeline.core.domain import TaskKind
from rca_pipeline.core.times import DateOrder, TimeUnit, parse_time, zone_name
from rca_pipeline.study.arms import SOURCES
from rca_pipeline.study.reading import MisspeltError, RelativePath, Spec, beside_file, choose

SERVERS = ("prometheus", "jaeger", "tempo", "loki")

_MATCHER = re.compile(
    r"""\s*"?([A-Za-z_][\w.]*)"?\s*(=~|!~|!=|=)\s*"""
    r"""(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^,"'`\s]+)|`([^`]*)`)\s*(?:,|$)"""
)

Format = Annotated[str, AfterValidator(lambda typed: choose(typed, list(SOURCES), [], "format"))]
Signal = Literal["logs", "spans", "metrics"]

_FIELDS = """time date end duration entity pod service host container namespace version resource
    labels process message context exception level priority request trace_id span_id parent_id
    operation parent_trace_id status http_status grpc_status error error_type kind peer peer_type
    address database broker attributes metric value unit monotonic temporality partial nanoseconds
    id start location fault_type symptom symptom_signal"""
FIELDS = _FIELDS.split()
"""What a format, or the mapping of a table, may find in a record."""


def _address(typed: str) -> str:
    url = typed.strip() if "://" in typed else f"http://{typed.strip()}"
    try:
        parts = urlsplit(url)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable or re.search(r"[\s?#]", url):
        raise ValueError("is no server's address. Write it as http://HOST:PORT, with no query.")
    if "@" in parts.netloc:
        remedy = "Put it in the environment, as in RCA_PROMETHEUS_USER and RCA_PROMETHEUS_PASSWORD."
        raise ValueError(f"holds a login, which would be shown and stored. {remedy}")
    return url.rstrip("/")


def _matchers(typed: str) -> str:
    """Label matchers as PromQL and LogQL write them, with any quotes that a shell has eaten.
    A backslash is the pattern's own, unless it comes before a quote or another backslash."""
    text = re.sub(r"^\{(.*)\}$", r"\1", typed.strip())
    if _MATCHER.sub("", text).strip():
        raise ValueError(f"'{typed}' does not match labels. Write it as namespace=\"shop\".")
    matchers = []
    for name, test, *escaped, raw in _MATCHER.findall(text):
        value = raw or re.sub(r"""\\(["'\\])""", r"\1", "".join(escaped))
        label = f'"{name}"' if "." in name else name
        matchers.append(f"{label}{test}{json.dumps(value, ensure_ascii=False)}")
    return ",".join(matchers)


Address = Annotated[str, AfterValidator(_address)]


class LiveKeys(Spec):
    prometheus: Address | None = None
    jaeger: Address | None = None
    tempo: Address | None = None
    loki: Address | None = None
    match: Annotated[str, AfterValidator(_matchers)] = ""
    """Label matchers that narrow what is taken from Prometheus and Loki."""
    timeout_seconds: float = Field(default=60, gt=0, le=3600)
    """How long each server is given for one incident."""

    alerts: tuple[str, ...] = ()
    """Patterns of the names of Prometheus's alerts that become incidents."""
    alert_history_hours: float = Field(default=24, gt=0, le=24 * 366)
    """How far back the first search for alerts goes."""
    alert_lead_seconds: int = Field(default=120, ge=0, le=86_400)
    """An incident starts this long before its alert became pending."""
    alert_tail_seconds: int = Field(default=30, ge=1, le=86_400)
    """It ends this long after the alert fired."""

    @property
    def servers(self) -> dict[str, str]:
        """The address of each kind of server that is given."""
        return {kind: url for kind in SERVERS if (url := getattr(self, kind))}


_ONLY_FOR: dict[str, tuple[str, ...]] = {
    "exports": (
        "incidents",
        "tables",
        "formats",
        "counters",
        "gauges",
        "time_unit",
        "date_order",
        "changes",
        "fault_free",
    ),
    "live": tuple(LiveKeys.model_fields),
    "gaia": ("faults_per_type", "seed"),
}


def _day(typed: object) -> object:
    if isinstance(typed, str):
        return parse_time(typed.replace("_", "-"), UTC).date()
    return typed


def _field(typed: str) -> str:
    return typed if typed in FIELDS else choose(typed, FIELDS, [], "field")


def _name_or_file(system: str, info: ValidationInfo) -> str:
    is_file = system.casefold().endswith((".yaml", ".yml"))
    return str(beside_file(Path(system), info)) if is_file else system


Day = Annotated[date, BeforeValidator(_day)]
Zone = Annotated[str, AfterValidator(zone_name)]


FieldName = Annotated[str, AfterValidator(_field)]


class TableSpec(Spec):
    """How to read CSV, Parquet or JSON Lines files of a team's own making."""

    files: str
    """A pattern, matched against the end of each path."""
    holds: Signal | None = None
    columns: dict[FieldName, str] = Field(default_factory=dict)
    """For each of our fields, the column that holds it. A usual name needs no entry."""
    values: tuple[str, ...] = ()
    """The columns that are each a metric, in a table without `metric` and `value`."""
    labels: tuple[str, ...] = ()
    """The columns that tell apart series of one entity and metric."""
    time_unit: TimeUnit | None = None
    duration_unit: TimeUnit | None = None
    timezone: Zone | None = None
    date_order: DateOrder | None = None
    decimal: Literal["point", "comma"] | None = None
    entity: str | None = None
    """Whose records they are, where no column says."""


class DatasetSpec(LiveKeys):
    format: Format
    path: RelativePath
    system: Annotated[str, AfterValidator(_name_or_file)] | None = None
    """A name, or a YAML file of facts."""
    days: tuple[Day, ...] = ()
    lookback: int = Field(default=30, ge=0, le=1440)
    """How many minutes before a listed start the onset may lie. With 0, windows are as given."""
    timezone: Zone | None = None
    topology: RelativePath | None = None
    detectors: Literal["robust", "paper"] = "robust"
    task: TaskKind | None = None
    task_spec: RelativePath | None = None
    """How to synthesise OpenRCA queries from the labels."""
    reword_with: str | None = None
    """The model that rewords synthesised queries."""
    options: dict[str, str] = Field(default_factory=dict)
    """Settings for a format that a plugin adds."""

    incidents: RelativePath | None = None
    tables: tuple[TableSpec, ...] = ()
    formats: RelativePath | None = None
    """A file of the team's own formats, in place of a formats.yaml in the folder."""
    counters: tuple[str, ...] = ()
    gauges: tuple[str, ...] = ()
    """Patterns of metric names, for those whose file and name do not tell which they are."""
    time_unit: TimeUnit | None = None
    date_order: DateOrder | None = None
    """These two apply to the incident list, and to tables that declare none."""
    changes: RelativePath | None = None
    """A list of deploys and other changes."""
    fault_free: tuple[str, ...] = ()
    """Patterns of the files and folders that were recorded while nothing was wrong."""

    faults_per_type: PositiveInt = 40
    seed: int = Field(default=0, ge=0)

    @pydantic.model_validator(mode="after")
    def _keys_fit_format(self) -> Self:
        given = self.model_dump(exclude_defaults=True)
        for owner, keys in _ONLY_FOR.items():
            is_allowed = owner == self.format or (owner, self.format) == ("exports", "live")
            for key in () if is_allowed else keys:
                if key in given:
                    raise MisspeltError([key], f"only the format '{owner}' takes it. Remove it.")
        return self

    @property
    def task_kind(self) -> TaskKind:
        """As declared; otherwise OpenRCA's task where the folder holds its queries."""
        has_queries = self.format == "openrca" and (self.path / "query.csv").exists()
        return self.task or ("openrca" if has_queries or self.task_spec else "ranked")
