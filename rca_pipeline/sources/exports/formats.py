"""Formats as data: where a line or a record has its time, level, status, entity and message.

The built-in ones lie in `known/`. A team's own are written in the same way, and are tried first.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import duckdb
from pydantic import BeforeValidator, Field, model_validator

from rca_pipeline.core.times import ZONE_NAMES, TimeUnit
from rca_pipeline.core.typed_files import column_key
from rca_pipeline.sources.exports.known import read_known
from rca_pipeline.sources.exports.origins import DEPLOYMENT_POD
from rca_pipeline.study.datasets import FIELDS, FieldName, Signal
from rca_pipeline.study.reading import MisspeltError, Spec, choose, read_yaml

FORMATS_FILE = "formats.yaml"
DIGITS = "0123456789"
"""May end the name of a group, so that a pattern can have one field in two places."""
COLOUR = r"\x1b\[[0-9;?]*[A-Za-z]"
WHOLE = ".*"
"""Ends the name of a whole JSON object."""

# Tools nest the usual names under these.
_NESTING = re.compile(
    r"((resource|span|log)?[._]?attributes|resource|labels|metadata|structuredMetadata|fields|tags?"
    r"|context|jsonPayload|kubernetes|k8s|_source)\.",
    re.IGNORECASE,
)
_MAY_NAME_A_UNIT = ("time", "end", "duration")
_UNITS: dict[TimeUnit, str] = {
    "s": "s|sec|seconds",
    "ms": "ms|millis|milliseconds",
    "us": "us|μs|micros|microseconds",
    "ns": "ns|nanos?|nanoseconds",
}
Names = Annotated[tuple[str, ...], BeforeValidator(lambda x: x if isinstance(x, list) else [x])]


class Format(Spec):
    """docs/logs.md explains each key."""

    name: str
    holds: Signal | None = None
    line: str = ""
    find: str = ""
    unless: str = ""
    header: str = ""
    wraps: bool = False
    last_resort: bool = False
    has: tuple[str, ...] = ()
    fields: dict[FieldName, Names] = Field(default_factory=dict)
    values: dict[FieldName, dict[str, Names]] = Field(default_factory=dict)
    defaults: dict[FieldName, str] = Field(default_factory=dict)
    time_format: tuple[str, ...] = ()
    utc: bool = False
    duration_unit: TimeUnit | None = None
    trace_id_digits: int = 0
    records: tuple[str, ...] = ()
    is_record: bool = False
    positions: tuple[str, ...] = ()
    passes: dict[str, Names] = Field(default_factory=dict)
    lookup: dict[str, tuple[str, str]] = Field(default_factory=dict)

    @property
    def pattern(self) -> str:
        """Its first group is all that it matched."""
        return f"^({self.line})" if self.line else f"({self.find})"


class _FormatsFile(Spec):
    parts: dict[str, str] = Field(default_factory=dict)
    formats: tuple[Format, ...] = ()
    levels: dict[str, Names] = Field(default_factory=dict)

    def expanded(self) -> list[Format]:
        """With each `{part}` in its patterns written out."""
        keys = ("line", "find", "unless", "header")
        return [
            form.model_copy(update={key: expand(getattr(form, key), self.parts) for key in keys})
            for form in self.formats
        ]


class _OwnFormats(_FormatsFile):
    @model_validator(mode="after")
    def _patterns_run(self) -> Self:
        for index, form in enumerate(self.expanded()):
            try:
                for pattern in (form.pattern, form.unless, form.header):
                    duckdb.execute("SELECT regexp_matches('', ?)", [pattern])
                    for group in re.compile(pattern).groupindex:
                        choose(group.rstrip(DIGITS), FIELDS, ["formats", index], "field")
                for spelling in form.time_format:
                    duckdb.execute("SELECT try_strptime('', ?)", [spelling])
            except (re.error, duckdb.Error) as error:
                problem = f"{str(error).splitlines()[0][:200]}. Patterns are those of RE2."
                raise MisspeltError(["formats", index], problem) from None
        return self


@cache
def known(name: str) -> _FormatsFile:
    return _FormatsFile.model_validate(read_known(name))


def expand(pattern: str, own: dict[str, str] | None = None) -> str:
    parts = {"zone": "|".join(ZONE_NAMES), "deployment_pod": DEPLOYMENT_POD}
    parts |= known("lines.yaml").parts | (own or {})

    def written_out(found: re.Match[str]) -> str:
        if found[1] not in parts:
            raise ValueError(f"no part is called {found[0]}. Choose from: {', '.join(parts)}.")
        return f"(?:{parts[found[1]]})"

    for _ in range(8):
        pattern = re.sub(r"(?<!\\)\{([a-z]\w*)\}", written_out, pattern)
    return pattern


class Cell(NamedTuple):
    """Where one format finds a field. Without a name, it is that format's default."""

    name: str
    format: Format
    signs: tuple[tuple[list[str], str], ...] = ()
    """The cells that the format `has`, each with the value that it needs, if it needs one."""

    @property
    def duration_unit(self) -> TimeUnit | None:
        return split_unit(self.name)[1] or self.format.duration_unit


class Catalogue:
    """The formats that apply to one dataset. Its `repr` holds the dataset's own."""

    def __init__(self, own: _FormatsFile) -> None:
        self._own, files = own, (own, known("lines.yaml"), known("records.yaml"))
        formats = [form for file in files for form in file.expanded()]
        self.lines = [form for form in formats if form.line or form.find or form.header]
        mine = self.lines[: -len(known("lines.yaml").formats)]
        # A team's own format may describe the whole line, or what a runtime has wrapped.
        around = [form for form in self.lines[len(mine) :] if form.wraps or form.header]
        self.outer, self.inner = [*mine, *around, *mine], self.lines[len(mine) + len(around) :]
        self._envelopes = [form for form in formats if form.records]
        self.records = [form for form in formats if form.fields]
        self.usual = self.records[-1]
        self.levels = {
            spelling.upper(): word
            for file in reversed(files)
            for word, spellings in file.levels.items()
            for spelling in (word, *spellings)
        }
        self.match = lru_cache(maxsize=4096)(self._match)
        self.envelopes = lru_cache(maxsize=4096)(self._envelopes_with)

    def __repr__(self) -> str:
        return repr(self._own)

    def _match(self, names: tuple[str, ...]) -> dict[str, list[Cell]]:
        """For each field, those of `names` that may hold it, the best first."""
        cells: dict[str, list[Cell]] = defaultdict(list)
        for form in fitting(self.records, names):
            needs = (sign.partition("=") for sign in form.has)
            signs = tuple((_spelt_like(name, names), value) for name, _, value in needs)
            for field in {**form.fields, **form.defaults}:
                found = named(form.fields.get(field, ()), names, field in _MAY_NAME_A_UNIT)
                found += [""] * (field in form.defaults)
                cells[field] += [Cell(name, form, signs) for name in found]
        if any(cell.name != day.name for cell in cells["time"] for day in cells["date"]):
            cells["time"] = [cell for cell in cells["time"] if cell not in cells["date"]]
        else:
            del cells["date"]
        return {field: found for field, found in cells.items() if found}

    def _envelopes_with(
        self, keys: tuple[str, ...], may_be_timed: bool
    ) -> list[tuple[Format, str]]:
        """Those that an object with these keys may be, each with the key of its records. One sign
        is too little where the object has a time of its own."""
        is_timed = may_be_timed and bool(named(self.usual.fields["time"], keys, True))
        fits = (form for form in self._envelopes if set(form.has) <= set(keys))
        sure = (form for form in fits if len(form.has) > 1 or not is_timed)
        return [(form, key) for form in sure for key in form.records if key in keys]

    def found_in(self, line: str) -> Iterator[tuple[str, str, Format]]:
        """Each field that a format finds in one line, and its text, for use outside DuckDB."""
        line = re.sub(COLOUR, "", line)
        for form in self.lines:
            if form.header and re.match(form.header, line):
                yield "time", "", form
            elif found := not form.header and re.search(form.pattern, line[:2000]):
                groups = {
                    name.rstrip(DIGITS): text for name, text in found.groupdict().items() if text
                }
                yield from ((field, text, form) for field, text in groups.items())
                line = groups.get("message", "") + line[found.end() :] if form.line else line


def catalogue(file: Path | None = None) -> Catalogue:
    return Catalogue(read_yaml(file, _OwnFormats)) if file else _built_in()


@cache
def _built_in() -> Catalogue:
    return Catalogue(_FormatsFile())


def fitting(formats: Sequence[Format], names: tuple[str, ...]) -> list[Format]:
    """Those whose `has` are all among the names."""
    return [
        form for form in formats if all(_spelt_like(sign.split("=")[0], names) for sign in form.has)
    ]


def _spelt_like(sign: str, names: tuple[str, ...]) -> list[str]:
    """A capital letter asks for the exact name: `spanID` is Jaeger's, and `span_id` anyone's."""
    return named([sign], names) if sign == sign.lower() else [sign] * (sign in names)


def named(wanted: Iterable[str], names: tuple[str, ...], with_unit: bool = False) -> list[str]:
    """Those of `names` that are spelt like one of the `wanted`, in that order."""
    keys = _by_key(names, with_unit)
    return list(dict.fromkeys(name for spelling in wanted for name in keys.get(_key(spelling), ())))


@lru_cache(maxsize=1024)
def _by_key(names: tuple[str, ...], with_unit: bool) -> dict[str, list[str]]:
    keys = defaultdict(list)
    for name in sorted(names, key=lambda name: name.count(".")):
        rest: Any = name
        while rest:
            for key in {_key(rest), _key(split_unit(rest)[0] if with_unit else rest)}:
                keys[key].append(name)
            rest = (nested := _NESTING.match(rest)) and rest[nested.end() :]
    return keys


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    return column_key(name) + "*" * name.endswith(WHOLE)


def split_unit(name: str) -> tuple[str, TimeUnit | None]:
    """`duration_ms`, `Duration (ms)` and `durationMs` all give ms."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    *words, last = re.split(r"[\W_]+", spaced.strip(" )]"))
    unit = next((unit for unit, ends in _UNITS.items() if words and re.fullmatch(ends, last)), None)
    return (" ".join(words).removesuffix(" unix"), unit) if unit else (name, None)
