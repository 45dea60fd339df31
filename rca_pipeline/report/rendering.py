"""The templates. Whatever they are given is escaped, in HTML and in SVG alike."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from inspect import getmembers, isfunction

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from rca_pipeline.core.text import printable
from rca_pipeline.report import wording

_FOLDER = files("rca_pipeline.report") / "templates"
_PLAIN = bytes([*b"\t\n", *range(0x20, 0x7F)])


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def visible(text: str) -> str:
    """The text with its control characters, which could hide or reorder it, spelt out."""
    # Deleting bytes is many times quicker than the pattern, and there are 200 MB of prompts.
    if text.isprintable() or (text.isascii() and not text.encode().translate(None, _PLAIN)):
        return text
    return printable(text.replace("\r\n", "\n"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("rca_pipeline.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        # Markup has been through here already.
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.filters |= dict(getmembers(wording, isfunction))
    # A page's policy names this one script by its digest, so no other can run.
    script = "".join((_FOLDER / name).read_text("utf-8") for name in ("tables.js", "saving.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {"script": Markup(script), "script_digest": digest}
    environment.globals |= {"endings": wording.ENDINGS}
    return environment
