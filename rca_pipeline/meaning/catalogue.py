"""Well-known exporters, from the files in `exporters/` and from a system's own facts."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from rca_pipeline.core.domain import Exporter
from rca_pipeline.core.files import digest, file_digest
from rca_pipeline.meaning.vocabulary import stated, without_affixes

FILES = sorted(Path(__file__).with_name("exporters").glob("*.yaml"))
PART = re.compile(r"(.+)[_.](sum|count|bucket|mean)")
"""A histogram's name, and which of its series this is."""
_UNIT = re.compile(r"_((milli|micro)?seconds|bytes|ratio|percent)$")


class Entry(NamedTuple):
    exporter: Exporter
    labels: dict[str, str]
    """A pattern for each label that the series must have."""
    fields: dict[str, Any]
    is_of_the_whole: bool = False
    """Whether it describes the histogram that the series is a part of."""

    def fits(self, labels: Mapping[str, str]) -> bool:
        wanted = self.labels.items()
        return all(key in labels and re.fullmatch(value, labels[key]) for key, value in wanted)


class Catalogue:
    def __init__(self, own: Sequence[Exporter] = ()) -> None:
        self.exporters = (*own, *_built_in())
        self.entries = lru_cache(maxsize=None)(self._entries)
        self._patterns = [
            _parsed(pattern, terms, exporter)
            for exporter in self.exporters
            for pattern, terms in exporter.series.items()
        ]
        self._named = {name: group for group in self.exporters[::-1] for name in group.names}

    def software(self, name: str) -> Exporter | None:
        """The server that a name such as `postgresql-15-main` or `redis-server` merely spells."""
        name = name.casefold()
        return self._named.get(name) or self._named.get(without_affixes(name))

    def _entries(self, name: str) -> list[Entry]:
        """Those whose pattern fits the name, in order. Each may still ask for labels."""
        name, found = plain(name), []
        whole = part[1] if (part := PART.fullmatch(name)) else ""
        of_a_timer, of_any = (
            _spellings(name, whole),
            _spellings(name, name.removesuffix("_total"), whole),
        )
        for start, pattern, entry in self._patterns:
            if name.startswith(start):
                # A total of requests is not the timer whose name it shares.
                is_a_timer = (
                    entry.fields.get("quantity") == "latency" and "kind" not in entry.fields
                )
                spellings = of_a_timer if is_a_timer else of_any
                if spelling := next(filter(_compiled(pattern).fullmatch, spellings), ""):
                    found.append(entry._replace(is_of_the_whole=bool(whole) and spelling != name))
        return found


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """OpenTelemetry's `http.server.duration` as Prometheus spells it."""
    return re.sub(r"[./-]", "_", name)


def _parsed(key: str, terms: str, exporter: Exporter) -> tuple[str, str, Entry]:
    """First what every name that fits begins with, which spares trying most patterns."""
    pattern, _, labels = key.replace("*", ".*").removesuffix("}").partition("{")
    start = "" if re.match(r"[^(]*\|", pattern) else re.split(r"\w\?|\W", pattern)[0]
    return (
        start,
        pattern,
        Entry(exporter, dict(re.findall(r"(\w+)=([^,]*)", labels)), stated(terms)),
    )


def _spellings(*names: str) -> list[str]:
    return [spelling for name in names if name for spelling in (name, _UNIT.sub("", name))]


_compiled = cache(re.compile)


@cache
def catalogue_digest() -> str:
    return digest([file_digest(file) for file in FILES])


@cache
def _built_in() -> tuple[Exporter, ...]:
    groups = (group for file in FILES for group in yaml.load(file.read_bytes(), yaml.CSafeLoader))
    return tuple(Exporter.model_construct(**group) for group in groups)
