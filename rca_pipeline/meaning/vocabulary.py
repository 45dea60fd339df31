"""What the words of a name or a log line say. The words themselves are in `words.yaml`."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from rca_pipeline.core.domain import TERMS
from rca_pipeline.core.text import shipped

_WORDS = shipped("meaning/words.yaml")
TROUBLE: str = _WORDS["trouble"]
"""For text in lower case, in Python or in SQL."""
CALLEES: list[str] = _WORDS["callees"]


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
