"""From the cells in which formats find a field to its value, as SQL.

DuckDB picks, cuts and casts. What a level, a status or the hour of a time means is decided in
Python, once for each distinct text, by the code that typed files and OTLP use too.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, timedelta
from functools import lru_cache, partial
from itertools import count
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from rca_pipeline.core import times
from rca_pipeline.core.text import sql_text
from rca_pipeline.sources.bulk.layout import epoch, local_time
from rca_pipeline.sources.exports.formats import Catalogue, Cell, Format, catalogue
from rca_pipeline.sources.exports.origins import RECORD_FIELDS, SEPARATOR, describe_call, labels_in
from rca_pipeline.sources.exports.staging import CHANGE
from rca_pipeline.store.database import Database

HARMLESS = ("", "TRACE", "DEBUG", "INFO", "NOTICE")
STAND_IN_YEAR = 1992
"""A time without a year is kept in this leap year, as if in UTC, until other files tell it."""
CLOCK_ONLY = r"^\d\d?:\d\d"

_ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?"
_CLOCK = r"^(.*?(?:^|\D)\d\d?):(\d\d?):(\d\d?)(?:[.,](\d+)|:(\d{1,3})\b|:(\d+))?(.*)"
_YEARLESS = re.compile(r"(\w{3},? )?(?=[A-Za-z]{3} +\d\d? [\d:]+$)")
_ATTRIBUTES = {
    "http_status": "http.response.status_code",
    "grpc_status": "rpc.response.status_code",
    "error_type": "error.type",
    "peer": "service.peer.name",
    "peer_type": "db.system.name",
    "address": "server.address",
    "database": "db.namespace",
    "broker": "messaging.system",
}
CALL_FIELDS = ("status", "error", "kind", "attributes", *_ATTRIBUTES)
_NO_ERROR = ("", "0", "false", "no", "n", "none", "null", "nan", "ok", "-")
_LEVELS = {"ok": "INFO", "client_error": "WARN", "server_error": "ERROR"}
_NAMES = count()


def by_distinct(
    database: Database, decide: Callable[..., Any], texts: Sequence[str], kind: str = "TEXT"
) -> str:
    """SQL that calls `decide` with these texts, once for each distinct row of them. An empty text
    stands for null, and a ValueError gives null."""
    arrow = database.sql(f"SELECT NULL::{kind}").to_arrow_table().schema[0].type

    @lru_cache(maxsize=1 << 16)
    def decided(key: str) -> Any:
        with suppress(ValueError):
            return decide(*key.split(SEPARATOR, len(texts) - 1))

    def decide_all(keys: pa.ChunkedArray) -> pa.Array:
        coded = keys.combine_chunks().dictionary_encode(null_encoding="encode")
        found = [None if key is None else decided(key) for key in coded.dictionary.to_pylist()]
        return pa.array(found, arrow).take(coded.indices)

    name = f"decide_{next(_NAMES)}"
    database.create_function(  # type: ignore[call-overload]
        name, decide_all, ["TEXT"], kind, type="arrow", null_handling="special"
    )
    return f"{name}({joined(texts)})"


def joined(texts: Iterable[str]) -> str:
    return f"concat({f', {sql_text(SEPARATOR)}, '.join(texts)}, '')"


def matches(text: str, pattern: str) -> str:
    return f"regexp_matches({text}, {sql_text(pattern)})"


@dataclass(frozen=True)
class Clock:
    """How to read times. A count without a unit has the one that gives a recent date."""

    zone: str = "UTC"
    unit: times.TimeUnit | None = None
    order: times.DateOrder | None = None

    def microseconds(self, text: str, fold: int | None = None) -> int:
        """Raises ValueError with a message for the user."""
        if yearless := _YEARLESS.match(text):
            text = f"{STAND_IN_YEAR} {text[yearless.end() :]}"
        zone = UTC if text.startswith(str(STAND_IN_YEAR)) else ZoneInfo(self.zone)
        unit = self.unit or times.unit_by_size(text)
        time = times.parse_time(text, zone, unit=unit, order=self.order, fold=fold)
        return (time - times.EPOCH) // timedelta(microseconds=1)

    def problem(self, text: str, fold: int | None = None) -> str | None:
        """Why the text is no time, if it is none."""
        hour = re.sub(_CLOCK, r"\1:00:00\7", text)
        try:
            self.microseconds(hour, fold)
        except ValueError as error:
            return str(error).replace(hour, text)
        return None

    def sql(self, database: Database, text: str, fold: int | None = None) -> str:
        """The time, or null. Python reads all but its minutes and seconds."""
        parts = ["hour", "minute", "second", "part", "ms", "more", "rest"]
        hour = f"if(clock.hour = '', {text}, clock.hour || ':00:00' || clock.rest)"
        start = by_distinct(database, partial(self.microseconds, fold=fold), [hour], "BIGINT")
        seconds = """try_cast(concat('0:', clock.minute, ':', clock.second, '.', clock.part,
            lpad(clock.ms, if(clock.ms = '', 0, 3), '0'), clock.more, '0') AS TIME)"""
        within = f"if(clock.hour = '', 0, epoch_us({seconds}))"
        split = f"[regexp_extract({text}, '{_CLOCK}', {parts})]"
        sizes = " ".join(
            f"WHEN {text}::DOUBLE * {size} < 4.2e15 THEN {epoch(text, unit)}"
            for unit, size in times.MICROSECONDS.items()
        )
        in_utc = local_time(text, "UTC")
        return f"""CASE
            WHEN regexp_full_match({text}, '{_ISO}Z{"?" * (self.zone == "UTC")}') THEN {in_utc}
            WHEN regexp_full_match({text}, '{_ISO}[+-]\\d\\d(?::?\\d\\d)?')
                THEN try_cast({text} AS TIMESTAMPTZ)
            WHEN regexp_full_match({text}, '\\d{{9,}}(?:\\.\\d*)?')
                THEN {epoch(text, self.unit) if self.unit else f"CASE {sizes} END"}
            WHEN {text} IS NOT NULL
                THEN list_transform({split}, lambda clock: make_timestamptz({start} + {within}))[1]
        END"""


def find_fields(
    cells: Mapping[str, Sequence[Cell]], column: Callable[[str], str], usual: Format | None = None
) -> dict[str, str]:
    """For each field, the first of its cells that is filled, as text. `column` gives a cell's SQL.
    `exception` is a list of all its cells, and `duration_us` the microseconds in a `duration`."""
    formats = {id(cell.format): cell for found in cells.values() for cell in found}.values()
    whole = " OR ".join(applies(cell, column) for cell in formats if cell.format.holds) or "false"

    def guarded(text: str, cell: Cell) -> str:
        test = f"NOT ({whole})" if cell.format is usual else applies(cell, column)
        return text if test in ("(true)", "NOT (false)") else f"CASE WHEN {test} THEN {text} END"

    each = {
        field: [guarded(_text(field, cell, column), cell) for cell in found]
        for field, found in cells.items()
    }
    each["duration_us"] = [
        f"CASE WHEN {text} IS NOT NULL THEN {times.MICROSECONDS[unit]} END"
        for text, cell in zip(each.get("duration", ()), cells.get("duration", ()), strict=True)
        if (unit := cell.duration_unit)
    ]
    fields = {field: f"coalesce({', '.join(texts)})" for field, texts in each.items() if texts}
    for field in fields.keys() & {"time", "end"}:
        text = fields[field]
        if "date" in fields:
            dated = f"concat_ws(' ', {fields['date']}, {text})"
            text = f"if({matches(text, CLOCK_ONLY)}, {dated}, {text})"
        for cell in (cell for cell in cells[field] if cell.format.utc):
            in_utc = f"regexp_replace({text}, '^{_ISO}$', '\\0Z')"
            text = f"if({applies(cell, column)}, {in_utc}, {text})"
        fields[field] = text
    return fields | (
        {"exception": f"[{', '.join(each['exception'])}]"} if "exception" in each else {}
    )


def applies(cell: Cell, column: Callable[[str], str]) -> str:
    """Whether a record has all that the cell's format needs."""
    tests = (
        f"coalesce({', '.join(map(column, names))}) IS NOT "
        + (f"DISTINCT FROM {sql_text(value)}" if value else "NULL")
        for names, value in cell.signs
    )
    return f"({' AND '.join(tests) or 'true'})"


def _text(field: str, cell: Cell, column: Callable[[str], str]) -> str:
    form = cell.format
    if not cell.name:
        return sql_text(form.defaults[field])
    text = column(cell.name)
    if field in form.values:
        cases = " ".join(
            f"WHEN {sql_text(spelling.lower())} THEN {sql_text(meaning)}"
            for meaning, spellings in form.values[field].items()
            for spelling in spellings
        )
        word = f"if(try_cast({text} AS INT) IS NULL, {text}, NULL)"
        text = f"CASE lower({text}) {cases} ELSE {word} END"
    if field in ("time", "end") and form.time_format:
        year = "" if "%y" in form.time_format[0].lower() else f"{STAND_IN_YEAR} "
        spellings = ", ".join(sql_text("%Y " * bool(year) + each) for each in form.time_format)
        text = f"coalesce(try_strptime('{year}' || {text}, [{spellings}])::TEXT, {text})"
    if field == "trace_id" and form.trace_id_digits:
        text = f"lpad({text}, {form.trace_id_digits}, '0')"
    if field == "message":
        return text
    # Origins and calls are tidied in Python.
    if form.line or form.find or field in (*RECORD_FIELDS, "kind"):
        return f"nullif({text}, '')"
    # Trimming is slow, and seldom needed.
    is_bare = f"{text} > '!' AND NOT suffix({text}, ' ') AND NOT suffix({text}, chr(160))"
    return f"if({is_bare}, {text}, nullif(trim({text}), ''))"


def identifier(text: str) -> str:
    """Data-frame libraries write 7 as 7.0 once a column has an empty cell."""
    return f"lower(if(suffix({text}, '.0'), left({text}, -2), {text}))"


def with_exception(message: str, exception: str) -> str:
    """The message with each text in the list `exception` that it does not hold itself."""
    return f"""concat({message}, array_to_string([
        if(contains(text, chr(10)), chr(10), ': ') || text FOR text IN {exception}
        IF text NOT IN ('true', 'false') AND NOT contains(coalesce({message}, ''), text)], ''))"""


def log_level(formats: Catalogue, level: str, http: str = "", grpc: str = "") -> str | None:
    """A request's status counts as a span's does, unless the record's own level is worse."""
    words = formats.levels
    word = level if level == CHANGE else words.get(level.upper().removesuffix(".0"), level.upper())
    word = "" if word == "UNKNOWN" else word
    http = http.removesuffix(".0")
    if not (grpc or re.fullmatch(r"[1-5]\d\d", http)):
        # Datadog calls the level a status.
        return word or (words.get(http.upper()) if http.isalpha() and len(http) > 1 else None)
    told = _LEVELS[call_of({"http_status": http, "grpc_status": grpc})["status"] or "ok"]
    is_worse = word in HARMLESS or (told == "ERROR" and word.startswith("WARN"))
    return told if is_worse and (told != "INFO" or not word) else word


def level_within(line: str) -> str | None:
    """For a line that a collector has handed on unparsed."""
    found = {field: text for field, text, _ in reversed(list(catalogue().found_in(line)))}
    return log_level(catalogue(), found.get("level", ""), found.get("status", ""))


def call_of(cells: Mapping[str, str], flags_errors: bool = False) -> dict[str, str | None]:
    """A span's `kind`, `status`, `peer` and `peer_type` from its `CALL_FIELDS`. `flags_errors` is
    whether true in its column of statuses means that it failed."""
    given = {field: cells.get(field, "").strip().removesuffix(".0") for field in CALL_FIELDS}
    status = given["status"].lower().removeprefix("status_code_")
    failed = given["error"].lower() not in _NO_ERROR
    given["peer_type"] = given["peer_type"].lower().removeprefix("service")
    is_fine = re.fullmatch(r"|ok|unset|success|true|false|0|1|[123]\d\d", status)
    # A bare 1 is OpenTelemetry's OK. Other small numbers are gRPC's codes.
    if status in ("true", "false", "1"):
        failed |= (status != "false") == flags_errors
    elif re.fullmatch(r"[1-5]\d\d|client_error", status):
        given["http_status"] = given["http_status"] or status.replace("client_error", "400")
    elif re.search("error|fail(?!ed_pre)|timeout", status):
        failed = True
    elif not is_fine:
        given["grpc_status"] = status
    grpc = re.sub("(?<=[a-z])(?=[A-Z])", "_", given["grpc_status"]).lower()
    given["grpc_status"] = grpc.replace("canceled", "cancelled")
    attributes = labels_in(given["attributes"])
    attributes |= {name: given[field] for field, name in _ATTRIBUTES.items() if given[field]}
    kind = re.sub(r"^span_?kind[_.]", "", given["kind"].lower()) or None
    call = describe_call(attributes, kind or ("client" if given["peer"] else None), failed)
    if call["status"] == "ok" and not is_fine:
        raise ValueError(status)
    return call | {"kind": kind}


def labels_of(text: str) -> dict[str, str]:
    """From JSON, or from however else a tool has written labels into one cell."""
    with suppress(ValueError, AttributeError):
        return {key: str(value) for key, value in json.loads(text).items()}
    return labels_in(text)
