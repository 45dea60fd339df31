"""The engine that runs the formats over lines of logs, inside DuckDB.

A line may be wrapped several times: kubectl's prefix, a runtime's time, then a program's JSON. So
each format that fits any line rewrites the table `entries`: it cuts its part off `message`, and
fills in what the formats before it left open. Last, the lines of a traceback become one row.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rca_pipeline.core.text import sql_text
from rca_pipeline.sources.bulk.layout import Layout
from rca_pipeline.sources.bulk.reader import add_judged
from rca_pipeline.sources.exports.containers import JsonCells, load_lines
from rca_pipeline.sources.exports.entities import file_day, file_origin
from rca_pipeline.sources.exports.fields import (
    CLOCK_ONLY,
    HARMLESS,
    STAND_IN_YEAR,
    Clock,
    applies,
    by_distinct,
    find_fields,
    joined,
    labels_of,
    log_level,
    matches,
    with_exception,
)
from rca_pipeline.sources.exports.formats import COLOUR, DIGITS, Catalogue, Cell, Format
from rca_pipeline.sources.exports.origins import (
    RECORD_FIELDS,
    SEPARATOR,
    Origin,
    label_origin,
    record_origin,
)
from rca_pipeline.sources.exports.staging import STAGED_LOGS
from rca_pipeline.sources.intake import Intake
from rca_pipeline.store.database import Database

_MOST_BYTES = 1 << 16
"""Further lines start a new row at the same time."""

_ORIGIN = (*RECORD_FIELDS[:-1], "labels", "process", "request")
_OPEN = ("time", "origin", "level", "status", "grpc_status", "trace_id", "nanoseconds", "partial")
_PAIR = r'([\w.@-]+)=("(?:[^"\\]|\\.)*"|[^\s"]*)(?:\s+|$)'
_IS_JSON = "starts_with(message, '{') AND json_valid(message)"
_IS_LOGFMT = f"contains(message, '=') AND regexp_matches(message, '^(?:{_PAIR}){{2}}')"
# In logfmt, a host or a component is as often what the message speaks of.
_AS_JSON = f"""CASE WHEN is_headed THEN NULL WHEN {_IS_JSON} THEN message WHEN {_IS_LOGFMT}
    THEN '{{' || array_to_string([
        to_json(pair.key) || ':' || if(starts_with(pair.value, '"') AND json_valid(pair.value),
            pair.value, to_json(trim(pair.value, '"'))::TEXT)
        FOR pair IN regexp_extract_all(message, '{_PAIR}', ['key', 'value'])
        IF pair.key NOT IN ('host', 'component')], ',') || '}}' END"""
# Docker cuts a line at 16 KB, and ends only its last part with a line feed.
_IS_CUT_BY_DOCKER = """if(strlen(f.message) >= 16384 AND NOT suffix(_json ->> 'log', chr(10)),
    'P', partial)"""
_LABELLED = r"""nullif(regexp_extract(f.labels, '\b(?:level|severity)="(\w+)', 1), '')"""
# Syslog's time has no year, which that of the program may have.
_BETTER_TIME = r"""if(time IS NULL OR time >= 'A' AND regexp_matches(f.time, '(^|[^.,\d])20\d\d'),
    f.time, time)"""
_MESSAGE = r"""if(message > '!' AND message[-1] > ' ', message, trim(message, e' \t\r\n'))
    || if(status >= '4' AND level IN ('ERROR', 'WARN') AND status < ':'
        AND NOT contains(message, status), ' status=' || status, '')"""
_OPENS = r"""regexp_matches(message,
    '^(Traceback \(most|Exception in thread|panic: |[\w.$]*(Error|Exception|Throwable)(:|$))')"""
_GOES_ON = r"""regexp_matches(message,
    '^(\s|$|Caused by: |During handling of|The above exception|goroutine \d+ \[|created by )')"""
_IS_A_PART = f"time IS NULL OR partial IS NOT NULL OR NOT is_headed AND ({_GOES_ON} OR {_OPENS})"
# Which lines go on with the record above them. A runtime or a log store gives every line of a
# traceback a time of its own. Only flags are sorted, as texts would cost several times more.
_PARTS = f"""
    WITH flagged AS (
        SELECT _file, _seq, nanoseconds, moment, level, is_headed, partial, is_timed,
            last_value(if(is_timed OR origin NOTNULL, coalesce(origin, ''), NULL) IGNORE NULLS)
                OVER (PARTITION BY _file ORDER BY _seq) AS owner,
            goes_on, opens, is_indented, is_a_name, is_of_go, is_a_call
        FROM (
            SELECT * EXCLUDE (message), {_GOES_ON} AS goes_on, {_OPENS} AS opens,
                time NOTNULL AS is_timed,
                starts_with(message, '  ') AS is_indented, suffix(message, ')') AS is_a_call,
                regexp_matches(message, '^[\\w.]+(: |$)') AND level IS NULL AS is_a_name,
                regexp_matches(message, '^(goroutine |\\t.*\\.go:)') AS is_of_go
            FROM entries WHERE _problem IS NULL
        )
    ), told AS (
        SELECT _file, _seq, nanoseconds, owner, is_timed, opens,
            lag(partial) OVER lines NOTNULL AS is_cut,
            lag(moment IGNORE NULLS) OVER lines AS moment_above,
            lag(if(goes_on, NULL, coalesce(level, if(opens, 'ERROR', ''))) IGNORE NULLS) OVER lines
                AS level_above,
            is_cut OR CASE
                WHEN is_headed OR lag(_seq) OVER lines IS NULL THEN false
                WHEN NOT is_timed THEN level IS NULL OR level_above = '' OR goes_on
                WHEN epoch(moment - moment_above) BETWEEN 0 AND 1 THEN goes_on
                    OR (opens AND level_above NOT IN {HARMLESS})
                    OR (is_a_name AND lag(is_indented) OVER lines)
                    OR (is_a_call AND lag(is_of_go) OVER lines)
            END IS TRUE AS is_a_part
        FROM flagged WINDOW lines AS (PARTITION BY _file, owner ORDER BY nanoseconds, _seq)
    )
    SELECT *, last_value(if(is_a_part, NULL, _seq) IGNORE NULLS)
        OVER (PARTITION BY _file, owner ORDER BY nanoseconds, _seq) AS head
    FROM told QUALIFY is_a_part OR NOT is_timed
"""
_JOIN = f"""
    CREATE OR REPLACE TEMP TABLE parts AS
    SELECT *, if(piece = 0, head, min(_seq) OVER (PARTITION BY head, piece)) AS start FROM (
        SELECT parts.*, message, level, (sum(strlen(message) + 1) OVER (PARTITION BY head
            ORDER BY parts.nanoseconds, _seq) - strlen(message)) // {_MOST_BYTES} AS piece
        FROM ({_PARTS}) AS parts JOIN entries USING (_seq));
    UPDATE entries SET moment = moment_above, origin = nullif(owner, '') FROM parts
    WHERE entries._seq = parts._seq AND start = parts._seq AND NOT is_timed;
    UPDATE entries SET message = message || tail, level = if(
        has_exception AND coalesce(level, '') IN {HARMLESS}, 'ERROR', coalesce(level, level_below))
    FROM (
        SELECT start, bool_or(opens) AS has_exception, min(level) AS level_below,
            string_agg(if(is_cut, '', chr(10)) || message, '' ORDER BY nanoseconds, _seq) AS tail
        FROM parts WHERE start <> _seq GROUP BY start
    ) WHERE _seq = start;
    DELETE FROM entries WHERE _seq IN (SELECT _seq FROM parts WHERE start <> _seq)
        OR time IS NULL AND _problem IS NULL AND trim(message, e' \\t\\n') = ''
"""
# The order of a file's lines tells the two hours of autumn apart, and when midnight has passed.
_IN_ORDER = f"""
    SELECT * REPLACE (moment + to_days(coalesce(sum(is_next_day::INT) OVER lines, 0)::INT)
        + if(again > INTERVAL 0 HOUR AND bool_or(has_gone_back) OVER night, again, INTERVAL 0 HOUR)
        AS moment)
    FROM (
        SELECT *, lag(moment IGNORE NULLS) OVER (PARTITION BY _file ORDER BY _seq) - moment AS fall,
            again > INTERVAL 0 HOUR AND fall > INTERVAL 1 MINUTE AS has_gone_back,
            {matches("time", CLOCK_ONLY)} AND fall > INTERVAL 12 HOUR AS is_next_day
        FROM entries
    )
    WINDOW lines AS (PARTITION BY _file ORDER BY _seq),
        night AS (PARTITION BY _file, moment::DATE ORDER BY _seq)
    ORDER BY _seq
"""


@dataclass(frozen=True)
class LogFiles:
    """How to read files of logs."""

    clock: Clock
    formats: Catalogue
    entity: str = ""
    """Of the records that name none, in place of their file's name."""
    is_json: bool = False
    """In a plain log, a line of JSON without a time is something that the record above prints."""
    is_nested: bool = False
    """Whether the records lie in documents, and not one on each line."""

    def read(self, intake: Intake, files: Sequence[Path]) -> None:
        database = intake.database
        load_lines(intake, files, self.formats if self.is_nested else None)
        entries = _Entries(database, self.formats)
        for form in self.formats.outer:
            entries.name_columns(form.header) if form.header else entries.cut(form)
        # Docker, CloudWatch and log shippers hand on a line as it was written.
        if entries.read_records():
            entries.read_records()
        for form in self.formats.inner:
            entries.cut(form)
        self._settle(entries, [file_day(file, intake.root) for file in files])
        if entries.any(_IS_A_PART):
            database.execute(_JOIN)
        origins = [file_origin(file, intake.root) for file in files]
        origins = [origin._replace(fallback=self.entity or origin.fallback) for origin in origins]
        raw = "(SELECT *, concat_ws(' ', time, message) AS _text FROM entries)"
        add_judged(intake, self._layout(database, origins), raw, files, limit_each=True)

    def _settle(self, entries: "_Entries", days: Sequence[object]) -> None:
        """Give each entry its `moment` and the word for its level."""
        database, zone = entries.database, self.clock.zone
        day = f"{[f'{day} ' if day else '' for day in days]}[_file + 1]"
        has_no_day = f"position(':' IN time) < 4 AND {matches('time', CLOCK_ONLY)}"
        told = ["level", "status", "grpc_status"]
        level = by_distinct(database, partial(log_level, self.formats), told)
        is_night = f"hour(timezone({sql_text(zone)}, moment)) NOT BETWEEN 4 AND 22"
        later = self.clock.sql(database, "dated", fold=1)
        again = f"if({is_night}, {later} - moment, NULL)" if zone != "UTC" else "NULL::INTERVAL"
        problem = f"""CASE WHEN {self.is_json} AND time IS NULL AND starts_with(message, '{{')
            THEN if(json_valid(message), 'it lacks a time or a message', 'not valid JSON') END"""
        entries.rewrite(f"""SELECT * EXCLUDE (dated), {again} AS again FROM (
            SELECT *, {self.clock.sql(database, "dated", fold=0)} AS moment FROM (
                SELECT * REPLACE ({level} AS level, coalesce(_problem, {problem}) AS _problem),
                    if({has_no_day}, {day} || time, time) AS dated FROM entries))""")
        if entries.any(f"again > INTERVAL 0 HOUR OR {has_no_day}"):
            entries.rewrite(_IN_ORDER)

    def _layout(self, database: Database, of_files: Sequence[Origin]) -> Layout:
        def origin_key(file: str, key: str) -> str:
            """The file's own origin fills in for a record that names no program."""
            cells = dict(zip(_ORIGIN, key.split(SEPARATOR), strict=False))
            origin = record_origin(cells)
            if labels := cells.get("labels"):
                origin = label_origin("", {"__name__": "log", **labels_of(labels)})
            # The host of a process only says where it ran, and that of a request whom it asked.
            is_aside = cells.get("process") or cells.get("request")
            if origin.pod or origin.service or (origin.is_named and not is_aside):
                return origin.key
            return Origin(*(a or b for a, b in zip(origin, of_files[int(file)], strict=True))).key

        zone = sql_text(self.clock.zone)
        fields = {
            "time": "moment",
            "entity": by_distinct(database, origin_key, ["_file", "origin"]),
            "level": f"coalesce(level, if({_OPENS}, 'ERROR', NULL))",
            "message": _MESSAGE,
            "trace_id": "if(trim(trace_id, '0') <> '', lower(trace_id), NULL)",
            "nanoseconds": "try_cast(nanoseconds AS BIGINT)",
            "yearless_in": f"if(moment < '{STAND_IN_YEAR + 1}-01-01', {zone}, NULL)",
        }
        why = by_distinct(database, partial(self.clock.problem, fold=0), ["time"])
        cause = f"if(time IS NULL, 'neither it nor a line above it has a time', {why})"
        return Layout(STAGED_LOGS, (), fields, cause=cause)


class _Entries:
    """The table `entries`, made from the table `lines`."""

    def __init__(self, database: Database, formats: Catalogue) -> None:
        self.database, self._formats = database, formats
        nulls = ", ".join(f"NULL::TEXT AS {name}" for name in _OPEN)
        self.rewrite(f"""SELECT * EXCLUDE (_text), rowid AS _seq, {_plain("_text")} AS message,
            {nulls}, false AS is_headed FROM lines; DROP TABLE lines""")

    def rewrite(self, query: str) -> None:
        self.database.execute(f"CREATE OR REPLACE TEMP TABLE entries AS {query}")

    def any(self, test: str) -> bool:
        return bool(self.database.execute(f"SELECT 1 FROM entries WHERE {test} LIMIT 1").fetchall())

    def cut(self, form: Format) -> None:
        """Run a format of lines on those that still lack the first thing that it gives."""
        pattern, cells = re.compile(form.pattern), defaultdict(list)
        groups = {index: name for name, index in pattern.groupindex.items()}
        for name in groups.values():
            cells[name.rstrip(DIGITS)].append(Cell(name, form))
        for field in form.defaults:
            cells[field].append(Cell("", form))
        is_head = "time" in cells and not form.wraps
        lacks = (f"{name} IS NULL" for name in _OPEN if name in cells)
        test = "NOT is_headed" if is_head else next(lacks, "true")
        test += " AND time IS NULL" * form.last_resort + f" AND {matches('message', form.pattern)}"
        test += f" AND NOT {matches('message', form.unless)}" if form.unless else ""
        if form.last_resort and self.any(test):
            test += f""" AND _file IN (SELECT _file FROM entries GROUP BY _file
                HAVING count(time) < count(*) FILTER ({test}))"""
        if not self.any(test):
            return
        found = find_fields(cells, lambda name: f"parts.{name}")
        changes = {"is_headed": "true"} if is_head else {}
        if form.line:
            context, own = found.pop("context", "NULL::TEXT"), found.pop("message", "''")
            context = f"rtrim({context}, e' \\t:|-') || ' '"
            rest = f"concat({context}, {own}, substr(message, length(parts.g1) + 1))"
            # Only between a program's own time and its message can a word be left out.
            is_cut = "true" if is_head else f"is_headed OR {context} IS NULL"
            changes["message"] = f"if({is_cut}, {rest}, message)"
        names = [groups.get(index, f"g{index}") for index in range(1, pattern.groups + 1)]
        parts = f"if({test}, regexp_extract(message, {sql_text(form.pattern)}, {names}), NULL)"
        source = f"SELECT *, {parts} AS parts FROM entries"
        self._fill(source, "parts", found, "parts IS NOT NULL", changes)

    def read_records(self) -> bool:
        """Read the messages that are JSON or logfmt, and say whether there were any."""
        if not self.any(f"NOT is_headed AND ({_IS_JSON} OR {_IS_LOGFMT})"):
            return False
        cells = JsonCells(self.database, "entries", _AS_JSON)
        matched = self._formats.match(cells.names)
        found = find_fields(matched, cells.column, self._formats.usual)
        found = dict.fromkeys(("time", "level", "message", "status"), "NULL::TEXT") | found
        times = ["date", *(cell.name for cell in matched.get("time", ()))]
        # A record that has no message is told by all its fields.
        pairs = f"""array_to_string([pair[1] || '=' || pair[2]
            FOR pair IN list_zip(json_keys(_json), _json ->> '$.*')
            IF pair[1] NOT IN ({", ".join(map(sql_text, times))})], ' ')"""
        message = f"coalesce(f.message, {pairs})"
        message = with_exception(message, "f.exception") if "exception" in found else message
        wrappers = (cell for each in matched.values() for cell in each if cell.format.wraps)
        is_wrapped = " OR ".join({applies(cell, cells.column) for cell in wrappers}) or "false"
        changes = {
            "message": f"rtrim({_plain(message)}, e'\\r\\n')",
            "is_headed": f"(f.level IS NOT NULL OR f.message IS NULL) AND NOT ({is_wrapped})",
            "partial": _IS_CUT_BY_DOCKER,
        }
        is_record = (
            "f.time NOTNULL OR time NOTNULL AND coalesce(f.message, f.level, f.status) NOTNULL"
        )
        self._fill(cells.query(), "_json, _cells", found, is_record, changes)
        return True

    def _fill(
        self, source: str, added: str, found: dict[str, str], test: str, changes: dict[str, str]
    ) -> None:
        """Fill in the entries that pass `test` from the fields `f`. Outer layers are believed."""
        given = {name: f"f.{name}" for name in _OPEN if name in found}
        if "http_status" in found:
            given["status"] = f"coalesce(f.http_status, {given.get('status', 'NULL')})"
        if "priority" in found:
            given["level"] = "(try_cast(f.priority AS INT) % 8)::TEXT"
        if who := [f"f.{name}" for name in _ORIGIN if name in found]:
            key = joined(f"f.{name}" if name in found else "''" for name in _ORIGIN)
            given["origin"] = f"if(coalesce({', '.join(who)}) IS NULL, NULL, {key})"
        if "labels" in found:
            given["level"] = (
                f"nullif(coalesce({given.get('level', 'NULL')}, {_LABELLED}), 'unknown')"
            )
        filled = {name: f"coalesce({name}, {sql})" for name, sql in given.items()}
        filled |= {"time": _BETTER_TIME} if "time" in found else {}
        replaced = (
            f"if(is_found, {sql}, {name}) AS {name}" for name, sql in (filled | changes).items()
        )
        fields = ", ".join(f'"{name}": {sql}' for name, sql in {**found, "_": "0"}.items())
        self.rewrite(f"""SELECT * EXCLUDE (f, is_found, {added}) REPLACE ({", ".join(replaced)})
            FROM (SELECT *, {test} AS is_found
                FROM (SELECT *, {{{fields}}} AS f FROM ({source})))""")

    def name_columns(self, header: str) -> None:
        """Lines below such a header become JSON with its names, and comments are left out."""
        if self.any(is_header := matches("message", f"^{header}")):
            self.rewrite(f"""
                SELECT * EXCLUDE (names, cells) REPLACE (coalesce(
                    try(to_json(map(names, [nullif(cell, '-') FOR cell IN cells])))::TEXT, message
                ) AS message) FROM (
                    SELECT *, last_value(if({is_header}, cells, NULL) IGNORE NULLS)
                        OVER (PARTITION BY _file ORDER BY _seq) AS names
                    FROM (SELECT *, regexp_extract_all(
                        regexp_replace(message, {sql_text(f"^{header}")}, ''), '\\S+') AS cells
                    FROM entries)
                ) WHERE NOT regexp_matches(message, '^#[\\w-]+: ') ORDER BY _seq""")


def _plain(text: str) -> str:
    return f"regexp_replace({text}, '{COLOUR}', '', 'g')"
