"""Log text and model text: kept as text wherever it is put, and with its secrets masked."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import yaml

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

MASK = "[masked]"
REPLACEMENT = rf"\1{MASK}\2"


@cache
def shipped(name: str) -> Any:
    """One of the library's own YAML files, by its path in the package. Callers share it."""
    return yaml.load((Path(__file__).parents[1] / name).read_bytes(), yaml.CSafeLoader)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey. Tabs and line feeds stay."""
    return _CONTROL.sub(lambda found: found.group().encode("unicode_escape").decode(), text)


def spreadsheet_safe(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{cell}"
    return cell


def sql_text(value: object) -> str:
    """A SQL string literal, for the places where DuckDB takes no parameter."""
    return "'" + str(value).replace("'", "''") + "'"


@lru_cache(maxsize=1024)
def slug(text: str) -> str:
    """Lower-case letters, digits and hyphens: safe as a folder name and a partition key."""
    return re.sub(r"[^a-z0-9]+", "-", text.casefold()).strip("-")


@cache
def patterns() -> Sequence[str]:
    """Each has two groups, which stay: what comes before the secret and what comes after it."""
    return [
        f"({kind.get('before', '')})(?:{kind['secret']})({kind.get('after', '')})"
        for kind in shipped("core/secrets.yaml").values()
    ]


@lru_cache(maxsize=4096)
def masked(text: str) -> str:
    for pattern in patterns():
        text = re.sub(pattern, REPLACEMENT, text, flags=re.ASCII)
    return text
