"""The JSON values in a file, and the records inside the envelopes that tools put around them."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from rca_pipeline.core.decoding import CUT_SHORT
from rca_pipeline.core.errors import UserError
from rca_pipeline.sources.bulk.lines import HEAD_BYTES, Reject, open_text
from rca_pipeline.sources.exports.formats import Catalogue, Format
from rca_pipeline.sources.exports.origins import OBJECT_FIELDS, first, object_origin
from rca_pipeline.sources.exports.staging import CHANGE, MALFORMED, Json, Rejected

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


def documents(file: Path, reject: Reject | None = None) -> Iterator[tuple[int, Any]]:
    """Each value with the line it starts on, or a `Rejected` in its place."""
    with open_text(file, reject) as stream:
        head = stream.read(HEAD_BYTES) + stream.readline(MAX_DOCUMENT_CHARACTERS)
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
