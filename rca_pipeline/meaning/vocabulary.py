"""What is known of names: the words of `words.yaml`, and well-known exporters, from the files in
`exporters/` and from a system's facts.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from rca_pipeline.core.domain import TERMS, Exporter
from rca_pipeline.core.files import digest, file_digest
from rca_pipeline.core.text import shipped

_WORDS = shipped("meaning/words.yaml")
TROUBLE: str = _WORDS["trouble"]
"""For text in lower case, in Python or in SQL."""
CALLEES: list[str] = _WORDS["callees"]

FILES = sorted(Path(__file__).with_name("exporters").glob("*.yaml"))
PART = re.compile(r"(.+)[_.](sum|count|bucket|mean)")
"""A histogram's name, and which of its series this is."""
_UNIT = re.compile(r"_((milli|micro)?seconds|bytes|ratio|percent)$")


def stated(terms: str) -> dict[str, Any]:
    """The fields of a `Meaning` that these `TERMS` set."""
    return {TERMS[term]: term == "waiting" or term for term in terms.split()}


@lru_cache(maxsize=16384)
def words(name: str) -> str:
    """`JVM_CPULoad` and `jvm.cpu.load` both become `jvm cpu load`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def by_words(name: str, qualifiers: str = "") -> dict[str, Any]:
    """The fields that a name tells, or failing that the name with the values of its labels."""
    text, whole = (words(f"{name} {more}".replace("%", " percent ")) for more in ("", qualifiers))
    found = stated(_first_value("series", text) or _first_value("series", whole))
    if found.get("quantity") == "saturation" and says("spare", whole):
        found["bad"] = "down"
    if found.get("quantity") in ("latency", "errors", "traffic") and "resource" not in found:
        found["waiting"] = says("waiting", text)
    return found | stated(_first_value("units", text))


def declared_unit(unit: str) -> dict[str, Any]:
    return stated(_WORDS["declared_units"].get(unit) or _first_value("units", unit))


@lru_cache(maxsize=4096)
def is_label_of(section: str, label: str) -> bool:
    """Whether it is among the `qualifiers` or the `outcome_labels`."""
    return bool(re.fullmatch(_WORDS[section], label.replace(".", "_").casefold()))


def outcome_of(labels: Mapping[str, str]) -> str:
    """`errors`, `errors refusals` where the caller was at fault, or nothing where all went well."""
    # A refusal often comes with an exception, and is a refusal still.
    return max((_outcome(label, value) for label, value in labels.items()), default="")


@lru_cache(maxsize=4096)
def _outcome(label: str, value: str) -> str:
    pair = f"{label.replace('.', '_')}={value}".casefold()
    outcomes = _WORDS["outcomes"].items() if is_label_of("outcome_labels", label) else ()
    return next((terms for pattern, terms in outcomes if re.fullmatch(pattern, pair)), "")


@lru_cache(maxsize=4096)
def without_affixes(name: str) -> str:
    """`be_cart`, `cart-consumers` and `prometheus-cart-exporter` are all `cart`."""
    return re.sub(_WORDS["affixes"], "", name, flags=re.IGNORECASE) or name


def says(section: str, text: str) -> bool:
    return bool(re.search(_WORDS[section], text))


def is_address(name: str) -> bool:
    """Whether it is a host name or an IP address, as opposed to the name of a service."""
    return says("address", name.casefold())


def is_trouble(line: str) -> bool:
    """Whether a log line, or its level, tells of something that went wrong."""
    return says("trouble", line.casefold())


def about_another(line: str) -> bool:
    """Whether a log line tells of another party's failure."""
    return says("another", words(line)) or mechanism_in(line) == "dependency_down"


@lru_cache(maxsize=16384)
def mechanism_in(line: str) -> str:
    """The key of `lines` that a log line names, such as `lock`, or nothing."""
    return next(iter(_keys("lines", words(line[:1000]))), "")


def mechanism_called(fault_type: str) -> str:
    """The key of `faults` that people mean by this name, or nothing."""
    return next(iter(_keys("faults", words(fault_type))), "")


def resources_in(text: str) -> tuple[str, ...]:
    """Each key of `resources` that is mentioned."""
    return _keys("resources", words(text))


def _keys(section: str, text: str) -> tuple[str, ...]:
    return tuple(key for key, pattern in _WORDS[section].items() if re.search(pattern, text))


def _first_value(section: str, text: str) -> str:
    found = (terms for pattern, terms in _WORDS[section].items() if re.search(pattern, text))
    return next(found, "")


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
