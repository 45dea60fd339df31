"""Tables of logs, spans or metrics, as CSV, Parquet or JSON: what they hold, and reading them."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from functools import partial
from pathlib import Path

from rca_pipeline.core.messages import UserError, suggest
from rca_pipeline.core.text import sql_text
from rca_pipeline.core.times import MICROSECONDS, date_order, decimal_mark, parse_time, unit_by_size
from rca_pipeline.sources.bulk.layout import Layout, number, quoted
from rca_pipeline.sources.bulk.reader import add_judged, read_csvs, read_parquet
from rca_pipeline.sources.exports.containers import JsonCells, Sample, load_lines
from rca_pipeline.sources.exports.fields import (
    CALL_FIELDS,
    CLOCK_ONLY,
    Clock,
    by_distinct,
    call_of,
    find_fields,
    identifier,
    joined,
    labels_of,
    log_level,
    with_exception,
)
from rca_pipeline.sources.exports.formats import (
    COLOUR,
    Catalogue,
    Cell,
    Format,
    expand,
    named,
    split_unit,
)
from rca_pipeline.sources.exports.monitors import quantity
from rca_pipeline.sources.exports.origins import RECORD_FIELDS, TABLE_MARK
from rca_pipeline.sources.exports.staging import STAGED_LOGS, STAGED_METRICS, STAGED_SPANS
from rca_pipeline.sources.intake import Intake
from rca_pipeline.store.database import Database
from rca_pipeline.study.datasets import FIELDS, Signal, TableSpec

WHO = ("entity", "pod", "service", "host", "container", "resource")
Column = Callable[[str], str]
Pairs = Iterable[tuple[str, str]]
Cells = dict[str, list[Cell]]

# Each group needs one of its fields. A table that fits two kinds is of the first.
_NEEDS: dict[Signal, tuple[tuple[str, ...], ...]] = {
    "spans": (("time",), WHO, ("trace_id",), ("span_id",), ("duration", "end")),
    "metrics": (("time",), WHO, ("metric",), ("value",)),
    "logs": (("time",), ("message", "request")),
}
_HAS_NO_PARENT = r"""parent_trace_id <> trace_id OR (strlen(parent_id) < 5
    OR suffix(parent_id, '00000')) AND parent_id SIMILAR TO '(?i)(0+|-1?)(\.0)?|none|null|root'"""
_KIND = """CASE WHEN temporality SIMILAR TO '(?i)1|.*delta' THEN 'delta'
    WHEN try_cast(monotonic AS BOOLEAN) THEN 'counter' WHEN monotonic > '' THEN 'gauge' END"""
_MAPPING = Format(name="The study file's mapping")
_TRIED_ROWS = 50
_MOST_RESOURCES = 200
_MARKS = {"point": ".", "comma": ",", None: None}


@dataclass(frozen=True)
class Tables:
    """How to read a table, and all that are like it."""

    container: str
    names: tuple[str, ...]
    """Those of its columns. JSON tells them only when all of it is read."""
    holds: Signal
    spec: TableSpec
    clock: Clock
    formats: Catalogue
    decimal_mark: str | None = None
    entity: str = ""
    """Of the rows that name none."""
    spare: tuple[str, ...] = ()
    """Unused columns that may turn out to be labels."""
    unused: tuple[str, ...] = ()
    """Fields that its rows show to mean something else."""

    def read(self, intake: Intake, files: Sequence[Path]) -> None:
        database, used = intake.database, dict[str, str]()
        if self.container == "JSON":
            load_lines(intake, files, self.formats)
            cells = JsonCells(database, "lines", "if(_problem IS NULL, _text, NULL)")
            layout = self._layout(database, cells.names, cells.column)
            database.execute(f"CREATE OR REPLACE TEMP TABLE lines AS {cells.query()}")
            return add_judged(intake, layout, "lines", files, limit_each=True)
        layout = self._layout(
            database, self.names, lambda name: used.setdefault(name, quoted(name))
        )
        read = partial(read_csvs, limit_each=True) if self.container == "CSV" else read_parquet
        return read(intake, files, replace(layout, columns=tuple(used)))

    def _layout(self, database: Database, names: tuple[str, ...], column: Column) -> Layout:
        cells = cells_of(names, self.spec, self.formats)
        found = find_fields(cells, column, self.formats.usual)
        found = {field: sql for field, sql in found.items() if field not in self.unused}
        if self.holds == "spans":
            layout = self._spans(database, found, cells)
        elif self.holds == "metrics":
            layout = self._metrics(database, found, lambda wanted: _pairs(wanted, names, column))
        else:
            # A request that has no message is told by all its cells.
            pairs = (f"{name} || '=' || {cell}" for name, cell in _pairs(names, names, column))
            found["message"] = found.get("message") or f"concat_ws(' ', {', '.join(pairs)})"
            layout = self._logs(database, found)
        # The origin's cells are tidied later, once for each origin.
        key = f"{sql_text(TABLE_MARK)} || {joined([*RECORD_FIELDS[:-1], sql_text(self.entity)])}"
        shared = {
            "time": self.clock.sql(database, "time"),
            "entity": key if self.entity else f"if(coalesce({', '.join(WHO)}) > '', {key}, NULL)",
        }
        return replace(
            layout,
            fields={**shared, **layout.fields},
            cause=f"if(time > '', {by_distinct(database, self.clock.problem, ['time'])}, NULL)",
            named=dict.fromkeys(FIELDS, "NULL::TEXT") | found | dict(layout.named),
        )

    def _number(self, database: Database, text: str) -> str:
        """Text that DuckDB reads as the number meant, or else the text as it is."""
        typed = by_distinct(database, partial(quantity, mark=self.decimal_mark), [text], "DOUBLE")
        usual = f"WHEN {text} IS NULL OR {number(text)} IS NOT NULL THEN {text}"
        if self.decimal_mark == ",":
            usual = f"WHEN {text} SIMILAR TO '-?\\d+(,\\d+)?' THEN replace({text}, ',', '.')"
        return f"CASE {usual} ELSE coalesce({typed}::TEXT, {text}) END"

    def _logs(self, database: Database, found: dict[str, str]) -> Layout:
        message = with_exception("message", "exception" if "exception" in found else "[]::TEXT[]")
        told = ["level", "coalesce(http_status, status)", "grpc_status"]
        if "level" not in found:
            told[0] = f"regexp_extract(left(message, 60), '\\b{expand('{level}')}\\b')"
            told[1] = f"""coalesce({told[1]}, regexp_extract(message, ' HTTP/\\S+ (\\d+) ', 1))"""
        fields = {
            "message": f"trim(regexp_replace({message}, '{COLOUR}', '', 'g'))",
            "level": by_distinct(database, partial(log_level, self.formats), told),
            "trace_id": identifier("trace_id"),
        }
        return Layout(STAGED_LOGS, (), fields)

    def _spans(self, database: Database, found: dict[str, str], cells: Cells) -> Layout:
        unit = self.spec.duration_unit
        factor = MICROSECONDS[unit] if unit else "duration_us" if "duration_us" in found else "NULL"
        # A cell with its own unit, such as 250 ms, is read as seconds.
        factor = f"if(suffix(duration, 's') OR suffix(duration, 'min'), 1e6, {factor})"
        duration = f"{number(self._number(database, 'duration'))} * {factor}"
        if "end" in found:
            end, start = (self.clock.sql(database, quoted(field)) for field in ("end", "time"))
            duration = f"coalesce({duration}, epoch_us({end}) - epoch_us({start}))"
        given = [field for field in CALL_FIELDS if field in found] or ["status"]
        flags = any(re.search("(?i)err|fail", cell.name) for cell in cells.get("status", ()))
        call = by_distinct(
            database,
            lambda *texts: call_of(dict(zip(given, texts, strict=False)), flags),
            given,
            "STRUCT(kind TEXT, status TEXT, peer TEXT, peer_type TEXT)",
        )
        fields = {
            **{name: identifier(name) for name in ("trace_id", "span_id")},
            "parent_id": f"if({_HAS_NO_PARENT}, NULL, {identifier('parent_id')})",
            "operation": _name("operation"),
            "duration_us": duration,
            **{name: f"({call}).{name}" for name in ("kind", "status", "peer", "peer_type")},
        }
        return Layout(STAGED_SPANS, (), fields)

    def _metrics(
        self, database: Database, found: dict[str, str], pairs: Callable[[Sequence[str]], Pairs]
    ) -> Layout:
        given = {}
        for field, names in (("labels", self.spec.labels), ("spare", self.spare)):
            listed = ", ".join(f"{name}, trim({cell})" for name, cell in pairs(names))
            given[field] = f"json_object({listed})"
        fields = {"labels": "labels", "spare": "spare" if self.spare else "NULL", "kind": _KIND}
        if found.keys() & {"attributes", "unit"}:
            told = by_distinct(database, _labels, ["attributes", "unit"])
            fields["labels"] = f"json_merge_patch({told}, labels)"
        points = {} if self.spec.values else {_name("metric"): self._number(database, "value")}
        for index, (name, cell) in enumerate(pairs(self.spec.values)):
            given[f"value{index}"], points[name] = cell, self._number(database, f"value{index}")
        return Layout(STAGED_METRICS, (), fields, points, named=given)


def _pairs(wanted: Sequence[str], names: tuple[str, ...], column: Column) -> Pairs:
    """The SQL of each column's name, and of its cell."""
    return ((sql_text(name), column(name)) for name in named(wanted, names))


def _name(text: str) -> str:
    """The same for text that differs only in how accents and spaces are stored."""
    return f"nfc_normalize(replace({text}, chr(160), ' '))"


def _labels(attributes: str, unit: str) -> str:
    return json.dumps(labels_of(attributes) | ({"__unit__": unit} if unit else {}), sort_keys=True)


def cells_of(names: tuple[str, ...], spec: TableSpec, formats: Catalogue) -> Cells:
    """Where each field is: as the study file says, or else as the formats do."""
    mapped = {field: named([name], names)[:1] for field, name in spec.columns.items()}
    taken = named([*spec.columns.values(), *spec.values, *spec.labels], names)
    usual = formats.match(tuple(name for name in names if name not in taken))
    cells = usual | {field: [Cell(found[0], _MAPPING)] for field, found in mapped.items() if found}
    # `time: Date` beside a column Time means both.
    if "time" in usual and named(formats.usual.fields["date"], tuple(mapped.get("time", ()))):
        cells |= {"date": cells["time"], "time": usual["time"]}
    return cells


def signal_of(sample: Sample, cells: Cells, spec: TableSpec) -> Signal:
    """Raises ValueError with a message for the user."""
    for name in (*spec.columns.values(), *spec.values, *spec.labels):
        if not named([name], sample.names):
            raise ValueError(f"has no column '{name}'. {suggest(name, sample.names)}")
    given = {*cells, *("metric", "value") * bool(spec.values), *["entity"] * bool(spec.entity)}
    if told := "time" in cells and cells["time"][0].format.holds:
        return told
    asked = spec.holds or ("metrics" if spec.values else None)
    asked = asked or ("logs" if {"message", "level"} <= given and not sample.header else None)
    given |= {"message"} if "level" in given and not sample.header else set()
    lacking = {
        signal: [group for group in needs if not given.intersection(group)]
        for signal, needs in _NEEDS.items()
        if asked in (None, signal)
    }
    holds = min(lacking, key=lambda signal: len(lacking[signal]) / len(_NEEDS[signal]))
    holds = holds if given or asked else "logs"
    if lacking[holds]:
        raise ValueError(
            f"as {holds} it needs a column for {' or '.join(lacking[holds][0])}, and it has "
            f"{', '.join(sample.names)[:200]}. If it is telemetry, map its columns under `tables`, "
            "or list there as `values` those that are each a metric."
        )
    return holds


def fitted(tables: Tables, file: Path, sample: Sample, cells: Cells, is_described: bool) -> Tables:
    """With what only the rows can tell. A table that the study file describes must declare the
    unit of a count since 1970."""
    spec, column = tables.spec, {field: found[0].name for field, found in cells.items()}
    units = (spec.duration_unit or cell.duration_unit for cell in cells.get("duration", ()))
    if tables.holds == "spans" and "duration" in cells and not ("end" in cells or any(units)):
        problem = f"the unit of '{column['duration']}' is not declared, and is never guessed"
        remedy = (
            "Give duration_unit (s, ms, us or ns) under `tables`, or name the column duration_ms."
        )
        raise UserError(problem, file=file, place="header", remedy=remedy)
    measure = column.get({"spans": "duration", "metrics": "value"}.get(tables.holds, ""), "")
    numeric = named(spec.values, sample.names) or [measure]
    numbers = (text for name in numeric for _, text in sample.cells(name))
    mark = _MARKS[spec.decimal] or decimal_mark(re.sub(r"[^\d]+$", "", text) for text in numbers)
    days = [text for _, text in sample.cells(column.get("date", column["time"]))] or [""]
    unit = spec.time_unit or split_unit(column["time"])[1] or tables.clock.unit
    clock = replace(tables.clock, unit=unit, order=tables.clock.order or date_order(days))

    def try_time(text: str) -> None:
        if is_described and not unit and unit_by_size(text):
            parse_time(text, UTC)
        if problem := clock.problem(f"{days[0]} {text}" if re.match(CLOCK_ONLY, text) else text, 0):
            raise ValueError(problem)

    if not cells["time"][0].format.time_format:
        _try_out(file, sample, column["time"], try_time)
    for name in numeric:
        _try_out(file, sample, name, lambda text: "," in text and quantity(text, mark))
    # Tags that differ from row to row describe the row, and not where it comes from.
    kinds = {text for _, text in sample.cells(column.get("resource", ""))}
    is_aside = cells.keys() & set(WHO[:-1]) and ("pod" in cells or len(kinds) > _MOST_RESOURCES)
    used = {column.get(field) for field in ("time", "date", "metric", "value", *WHO[:-1])}
    spare = (
        name
        for name in sample.names
        if name not in {*used, *numeric, *named(spec.labels, sample.names)}
    )
    return replace(
        tables,
        clock=clock,
        decimal_mark=mark,
        unused=("resource",) * bool(is_aside and sample.header),
        spare=tuple(
            name for name in spare if tables.holds == "metrics" and _may_be_a_label(sample, name)
        ),
    )


def _may_be_a_label(sample: Sample, name: str) -> bool:
    """A row's number, or another measurement, differs in every row or has decimals."""
    texts = [text for _, text in sample.cells(name)]
    is_measured = any(re.fullmatch(r"-?\d+\.\d*[1-9]\d*", text) for text in texts)
    is_each_new = len(set(texts)) == len(texts) > _TRIED_ROWS
    return not (is_each_new or name.endswith(".*")) and (
        name in ("le", "quantile") or not is_measured
    )


def _try_out(file: Path, sample: Sample, column: str, parse: Callable[[str], object]) -> None:
    """Where most cells fail, the cause is the column's and not a row's, so it is named here."""
    tried, failures = sample.cells(column)[:_TRIED_ROWS], []
    for line, text in tried:
        try:
            parse(text)
        except ValueError as error:
            failures.append(UserError(str(error), file=file, place=f"line {line}, column {column}"))
    if 2 * len(failures) > len(tried):
        raise failures[0]
