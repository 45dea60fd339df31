"""Keeping log text and model text as text, wherever it is put."""

import re
from functools import lru_cache

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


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
