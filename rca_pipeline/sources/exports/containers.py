"""Getting at the records of CSV, Parquet and JSON, inside the envelopes that tools put around them:
a sample in Python, and all of them in DuckDB."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import from_json, to_json

from rca_pipeline.core.files import CUT_SHORT
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.text import sql_text
from rca_pipeline.core.typed_files import NO_HEADER, Header, possible_headers, records
from rca_pipeline.sources.bulk import reader
from rca_pipeline.sources.exports.formats import WHOLE, Catalogue, Format
from rca_pipeline.sources.exports.origins import OBJECT_FIELDS, first, object_origin
from rca_pipeline.sources.exports.staging import CHANGE, MALFORMED, Json, Rejected
from rca_pipeline.sources.intake import Intake
from rca_pipeline.store.database import Database

MAX_DOCUMENT_CHARACTERS = 256 << 20
MAX_PARSED_BYTES = 2 << 30
_BYTES_ONCE_PARSED = {"{": 200, "[": 80, ",": 40}
_WHITE_SPACE = re.compile(r"[\s\0]*")
_KEYS = ("key", "field", "refType")
"""A list whose objects each have one of these stands for an object."""
_NESTED = frozenset((dict, list))
_FIRST_TIMES = ("firstTimestamp", "deprecatedFirstTimestamp", "eventTime")
_LAST_TIMES = (
    *("series.lastObservedTime", "lastTimestamp", "deprecatedLastTimestamp", "eventTime"),
    "metadata.creationTimestamp",
)
_CHANGES = ("ScalingReplicaSet", "SuccessfulRescale", "SuccessfulCreate", "Killing", "Started")

_CSV_ROWS = 2_000
_OTHER_ROWS = 200
_BLOCK_BYTES = 8 << 20
_BLOCK_RECORDS = 20_000
_TORN_TIME = re.compile(r"\[?\d[\d/T -]*(:\d?\d?){0,2}")


def documents(file: Path, reject: reader.Reject | None = None) -> Iterator[tuple[int, Any]]:
    """Each value with the line it starts on, or a `Rejected` in its place."""
    with reader.open_text(file, reject) as stream:
        head = stream.read(reader.HEAD_BYTES) + stream.readline(MAX_DOCUMENT_CHARACTERS)
        if not has_a_value_a_line(head):
            yield from values_in(head + stream.read(MAX_DOCUMENT_CHARACTERS), 1, file, True)
            return
        rest = iter(lambda: stream.readline(MAX_DOCUMENT_CHARACTERS + 1), "")
        for line, text in enumerate(chain(re.findall(".*\n|.+", head), rest), start=1):
            yield from values_in(text, line, file, not text.endswith("\n"))


def has_a_value_a_line(head: str) -> bool:
    """A file cut from a stream may begin with a torn line, so any whole line will do."""
    whole = re.search(r"^(\{.*\}|\[.*\])[ \t]*$", head, re.MULTILINE)
    return whole is not None and not re.match(
        r"\s*(\[(?=\s*[{\[])(?!.*\]\s*(\n\[|$))|\{\s*\n)|\s*\{.*[\[{,]\s*\n(?!\{.*\}\n)", head
    )


def values_in(text: str, line: int, file: Path, is_last: bool = False) -> Iterator[tuple[int, Any]]:
    """The values in text that starts at `line`. `jq` and `cat` leave several in a row."""
    _refuse_too_large(text, line, file)
    start = end = 0
    while (gap := _WHITE_SPACE.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, start := gap.end())
        # Most texts are one value, whose end need not be looked for.
        is_first, end = not end, _end_of(text, start) if end else len(text)
        try:
            yield line, from_json(text[start:end].rstrip().encode(errors="surrogateescape"))
        except ValueError as error:
            cause, _, position = str(error).partition(" at line ")
            if is_first and "trailing characters" in cause and _end_of(text, start) < end:
                end = _end_of(text, start)
                yield from values_in(text[start:end], line, file)
                continue
            cause = "nested more than 200 deep" if "recursion" in cause else cause
            cut = f"{CUT_SHORT}, " * (is_last and "EOF" in cause)
            at = line + max(int(position.partition(" ")[0] or 1) - 1, 0)
            yield at, Rejected(f"{cut}not valid JSON ({cause})", text[start : start + 2000])


def _end_of(text: str, start: int) -> int:
    """Of the value at `start`, or else of the lines before the next one."""
    try:
        return json.JSONDecoder().raw_decode(text, start)[1] if text[start] in "{[" else len(text)
    except (ValueError, RecursionError):
        return text.find("\n{", start) % (len(text) + 1)


def _refuse_too_large(text: str, line: int, file: Path) -> None:
    if len(text) * max(_BYTES_ONCE_PARSED.values()) <= MAX_PARSED_BYTES:
        return
    parsed = sum(text.count(mark) * size for mark, size in _BYTES_ONCE_PARSED.items())
    if len(text) > MAX_DOCUMENT_CHARACTERS or parsed > MAX_PARSED_BYTES:
        problem = (
            f"one JSON value is longer than {MAX_DOCUMENT_CHARACTERS >> 20} MB, or would take "
            f"more than the limit of {MAX_PARSED_BYTES >> 30} GB of memory"
        )
        remedy = "Export shorter periods, or write one value a line."
        raise UserError(problem, file=file, place=f"line {line}", remedy=remedy)


def records_in(
    value: Any, formats: Catalogue, given: Json | None = None
) -> Iterator[Json | Rejected]:
    """With `given`, which is what their envelopes pass on, they come as formats name them.
    Without, they come as they are."""
    try:
        value = _plain(value) if given is not None and _keyed_by(value) == "field" else value
        if isinstance(value, list):
            for item in value:
                yield from records_in(item, formats, given)
        elif not isinstance(value, dict):
            yield value if isinstance(value, Rejected) else Rejected("not an object", value)
        elif is_event(value):
            yield from event_records(value)
        elif value and all(map(_is_a_column, value.values())):
            for row in next(iter(value.values())):
                yield from records_in({key: value[key].get(row) for key in value}, formats, given)
        elif envelope := _envelope(value, formats, given is not None):
            yield from _opened(value, *envelope, formats, given)
        else:
            yield value if given is None else given | _plain(value)
    except MALFORMED as error:
        yield Rejected.because(error, "the record", value)


def _is_a_column(value: Any) -> bool:
    """Of a data frame, which is saved with the number of each row."""
    return type(value) is dict and next(iter(value), "").isdecimal()


def _envelope(value: Json, formats: Catalogue, may_be_timed: bool) -> tuple[Format, str] | None:
    for form, key in formats.envelopes(tuple(value), may_be_timed):
        if len(form.has) > 1 or isinstance(value[key], list | dict):
            return form, key
    return None


def _opened(
    value: Json, form: Format, key: str, formats: Catalogue, given: Json | None
) -> Iterator[Json | Rejected]:
    inner = from_json(value[key]) if isinstance(value[key], str) else value[key] or []
    if given is None:
        yield from records_in(inner, formats)
        return
    own = given | value
    if form.is_record:
        yield given | _plain({name: cell for name, cell in value.items() if name != key})
    for name, sources in form.passes.items():
        given = given | {name: _plain(next(filter(None, map(own.get, sources)), None))}
    if form.positions:
        inner = [dict(zip(form.positions, cells, strict=False)) for cells in inner]
    for name, (table, by) in form.lookup.items():
        found = _plain(value[table] or {})
        yield from (given | {name: found.get(record.get(by))} | _plain(record) for record in inner)
        return
    yield from records_in(inner, formats, given)


def _keyed_by(value: Any) -> str | None:
    for key in _KEYS if type(value) is list and value and type(value[0]) is dict else ():
        if key in value[0]:
            return key
    return None


def _plain(value: Any) -> Any:
    """With objects for lists of keys and values, and a value for what wraps only that."""
    if type(value) is dict:
        if len(value) == 1 and next(iter(value)).endswith("Value"):
            return next(iter(value.values()))
    elif key := _keyed_by(value):
        value = {str(item[key]): item.get("value", item) for item in reversed(value)}
    else:
        return value[0] if type(value) is list and len(value) == 1 else value
    return {name: _plain(part) if type(part) in _NESTED else part for name, part in value.items()}


def flattened(record: Json, prefix: str = "") -> dict[str, str | None]:
    """Nested fields are named with dots, and every value is text."""
    cells: dict[str, str | None] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells |= {f"{prefix}{key}.*": None} | flattened(value, f"{prefix}{key}.")
        else:
            cells[prefix + key] = value if isinstance(value, str | None) else json.dumps(value)
    return cells


def is_event(value: Json) -> bool:
    return isinstance(value.get("involvedObject") or value.get("regarding"), dict)


def event_records(event: Json) -> Iterator[Json]:
    """A Kubernetes event as a log record of its object. One that recurred gives its first and
    its last time."""
    about, last = (
        event.get("involvedObject") or event["regarding"],
        first(flattened(event), *_LAST_TIMES),
    )
    origin = object_origin(*(first(about, key) for key in OBJECT_FIELDS))
    reason, text = first(event, "reason"), first(event, "message", "note")
    for time in dict.fromkeys((first(event, *_FIRST_TIMES) or last, last)):
        yield {
            **{field: getattr(origin, field) for field in ("pod", "service", "host", "namespace")},
            "time": time,
            "level": event_level(reason, first(event, "type")),
            "message": ": ".join(filter(None, (reason, text))),
        }


def event_level(reason: str, kind: str) -> str:
    return "WARNING" if kind.casefold() == "warning" else CHANGE if reason in _CHANGES else "EVENT"


class Sample(NamedTuple):
    """The start of a table, as text."""

    names: tuple[str, ...]
    rows: Sequence[tuple[int, dict[str, str | None]]]
    """Each with its line."""
    header: Header | None = None
    """Of CSV."""
    is_nested: bool = False
    """Whether it is JSON that does not have one record on each line."""

    def cells(self, name: str) -> list[tuple[int, str]]:
        """The line and text of each that is filled."""
        return [(line, text) for line, row in self.rows if (text := (row.get(name) or "").strip())]


def sample_csv(head: str, fit: Callable[[tuple[str, ...]], int]) -> Sample:
    """The header is the line that fits best, among those that hold no time."""
    lines = head.split("\n")
    headers = possible_headers(
        "" if re.search(r"\d:\d\d:\d\d|(?<![\w.-])1\d{9}(\d{3})*\b", line) else line
        for line in lines
    )
    header = max(
        headers, key=lambda line: (fit(line.names), len(line.names) > 1), default=NO_HEADER
    )
    split = islice(records(lines[header.line :], header, header.line + 1), _CSV_ROWS)
    rows = [
        (record.line, dict(zip(header.names, record.cells, strict=False)))
        for record in (split if len(header.names) > 1 else ())
        if not record.problem
    ]
    return Sample(tuple(filter(None, header.names)), rows, header)  # type: ignore[arg-type]


def sample_parquet(file: Path) -> Sample:
    with reader.refusing_damage(file):
        found = islice(pq.ParquetFile(file).iter_batches(_OTHER_ROWS), 1)
        rows = [
            json.loads(to_json(row, fallback=str)) for batch in found for row in batch.to_pylist()
        ]
    return Sample(tuple(reader.parquet_columns(file)), list(enumerate(map(flattened, rows), 1)))


def sample_json(file: Path, head: str, formats: Catalogue) -> Sample:
    is_flat = has_a_value_a_line(head)
    pieces = head.split("\n")[:_OTHER_ROWS] if is_flat else [head]
    values = [
        found for at, text in enumerate(pieces, 1) for found in values_in(text, at, file, True)
    ]
    if re.match(r'\{\s*"[^"]*":\s*\{\s*"\d+"', head):
        # A data frame that was saved column by column shows its columns only when it is whole.
        values = list(islice(documents(file, lambda *_: None), 1))
    elif values and isinstance(cut := values[0][1], Rejected) and cut.reason.startswith(CUT_SHORT):
        with suppress(ValueError):
            values = [(1, from_json(head.encode(errors="replace"), allow_partial=True))]
    found = ((line, record) for line, value in values for record in records_in(value, formats, {}))
    first = list(islice(found, _OTHER_ROWS))
    rows = [(line, flattened(record)) for line, record in first if isinstance(record, dict)]
    if not rows and first and isinstance(bad := first[0][1], Rejected):
        remedy = "Export it again, or move it away."
        raise UserError(bad.reason, file=file, place=f"line {first[0][0]}", remedy=remedy)
    objects = [(line, value.keys()) for line, value in values if isinstance(value, dict)]
    is_flat &= len(dict(values)) == len(values)
    is_flat &= (
        objects[:3]
        == [(line, record.keys()) for line, record in first if isinstance(record, dict)][:3]
    )
    names = dict.fromkeys(name for _, row in rows for name in row)
    return Sample(tuple(names), rows, is_nested=not is_flat)


def load_lines(intake: Intake, files: Sequence[Path], formats: Catalogue | None) -> None:
    """Make the table `lines`, which has what `add_judged` needs. With `formats`, its
    texts are the JSON of the records that the files' documents hold."""
    database, waiting, held = intake.database, list[pa.Table](), 0
    columns = "_file INT, _line BIGINT, _text TEXT, _problem TEXT"
    database.execute(f"CREATE OR REPLACE TEMP TABLE lines ({columns})")
    for index, file in enumerate(files):
        for block in _records_of(intake, file, formats) if formats else _lines_of(intake, file):
            waiting.append(block.append_column("_file", pa.repeat(index, len(block))))
            if (held := held + block.nbytes) > _BLOCK_BYTES:
                _insert(database, waiting)
                waiting, held = [], 0
    _insert(database, waiting)
    too_long = sql_text(f"longer than the limit of {reader.MAX_LINE_BYTES:,} bytes")
    database.execute(
        f"UPDATE lines SET _problem = {too_long} WHERE strlen(_text) > {reader.MAX_LINE_BYTES}"
    )


def _insert(database: Database, blocks: Sequence[pa.Table]) -> None:
    if blocks:
        database.register("blocks", pa.concat_tables(blocks))
        database.execute("INSERT INTO lines BY NAME FROM blocks")


def _lines_of(intake: Intake, file: Path) -> Iterator[pa.Table]:
    line = 1
    with reader.open_utf8(file, intake.reject) as stream:
        while block := reader.whole_lines(stream, _BLOCK_BYTES):
            text = block.replace(b"\0", b"").decode(errors="backslashreplace")
            *texts, last = text.replace("\r\n", "\n").split("\n")
            if _is_torn(last):
                intake.reject(file, line + len(texts), f"{CUT_SHORT} within a record", last)
            elif last:
                texts.append(last)
            numbers = pa.arange(line, line := line + len(texts))
            yield pa.table({"_line": numbers, "_text": pa.array(texts, pa.string())})


def _is_torn(last: str) -> bool:
    """A file's last line may well lack its end, so only JSON and times show a cut."""
    with suppress(ValueError):
        return not (last.startswith('{"') and from_json(last)) and bool(_TORN_TIME.fullmatch(last))
    return True


def _records_of(intake: Intake, file: Path, formats: Catalogue) -> Iterator[pa.Table]:
    found = (
        (line, str(record.record), record.reason)
        if isinstance(record, Rejected)
        else (line, to_json(record), None)
        for line, value in documents(file, intake.reject)
        for record in records_in(value, formats, {})
    )
    while batch := list(islice(found, _BLOCK_RECORDS)):
        lines, texts, problems = zip(*batch, strict=True)
        safe = [text.encode(errors="replace") if isinstance(text, str) else text for text in texts]
        columns = {
            "_text": pa.array(safe, pa.string()),
            "_problem": pa.array(problems, pa.string()),
        }
        yield pa.table({"_line": lines, **columns})


class JsonCells:
    """The cells of the JSON that an expression gives. Only those asked for are extracted."""

    def __init__(self, database: Database, table: str, json: str) -> None:
        self._table, self._paths = f"(SELECT *, {json} AS _json FROM {table})", dict[str, Any]()
        self._used: dict[str, int] = {}
        shapes = f"SELECT DISTINCT json_structure(_json) FROM {self._table} WHERE _json NOTNULL"
        for (shape,) in database.execute(f"{shapes} ORDER BY 1").fetchall():
            with suppress(ValueError):
                self._note(from_json(shape), "", "")
        self.names = tuple(self._paths)

    def _note(self, shape: Any, name: str, pointer: str) -> None:
        for key, inner in shape.items() if isinstance(shape, dict) else ():
            path = f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"
            is_object = isinstance(inner, dict)
            self._paths.setdefault(name + key + WHOLE * is_object, {})[path] = None
            if is_object:
                self._note(inner, f"{name}{key}.", path)

    def column(self, name: str) -> str:
        texts = []
        for path in self._paths[name]:
            text = f"_cells[{self._used.setdefault(path, len(self._used) + 1)}]"
            # In other records, the same name may be an object's.
            is_mixed = name + WHOLE in self._paths
            texts.append(
                f"if(json_type(_json, {sql_text(path)}) = 'OBJECT', NULL, {text})"
                if is_mixed
                else text
            )
        return f"coalesce({', '.join(texts)})"

    def query(self) -> str:
        """The table with the cells that `column` has named so far."""
        paths = ", ".join(map(sql_text, self._used or ["/"]))
        return f"SELECT *, json_extract_string(_json, [{paths}]) AS _cells FROM {self._table}"
