"""The source files that a module runs, found by reading its imports without importing them."""

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

from rca_pipeline.core.files import Stamp, stamp_of

PACKAGE = "rca_pipeline"
LIBRARY = Path(__file__).parents[1]

_IMPORT = re.compile(r"^ *(from rca_pipeline[\w.]* import (?:\([^)]*\)|.*))", re.MULTILINE)
_DATA_FILE = re.compile(r"(?<![\w.-])[\w.-]+\.(?:j2|css|js|ya?ml|json|txt|sql)\b")


def modules_run_by(names: Iterable[str]) -> dict[str, Path]:
    """These modules and all that they import, at any depth, with their files.

    It follows the library, the packages of `names` and loose files, and no other installed package.
    """
    waiting, found, seen = list(names), {}, set()
    packages = {PACKAGE, *(name.partition(".")[0] for name in waiting)}
    while waiting:
        name = waiting.pop()
        # The library's top module only offers the API, and would lead to everything.
        if name in seen or name in (PACKAGE, ""):
            continue
        seen.add(name)
        if (file := module_file(name)) and (stamp := stamp_of(file)):
            is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
            if name.partition(".")[0] in packages or not is_installed:
                found[name] = file
                waiting += [name.rpartition(".")[0], *_imports(name, file, stamp)]
    return found


def data_named_in(files: Iterable[Path]) -> set[Path]:
    """The library's prompts, templates and other data whose names stand in these files."""
    waiting = list(files)
    found: set[Path] = set()
    while waiting:
        file = waiting.pop()
        named = _data_named(file, stamp_of(file)) - found
        found |= named
        waiting += named
    return found


def module_file(name: str) -> Path | None:
    """The Python file of a module, if it has one outside the standard library."""
    top, *below = name.split(".")
    if top == PACKAGE:
        return _library_file(name)
    try:
        spec = None if top in sys.stdlib_module_names else find_spec(top)
    except (ImportError, ValueError):
        return None
    if spec and not below:
        return Path(spec.origin) if spec.origin and spec.origin.endswith(".py") else None
    folders = spec.submodule_search_locations or () if spec else ()
    return next(filter(None, (_file_at(Path(folder, *below)) for folder in folders)), None)


@cache
def _library_file(name: str) -> Path | None:
    return _file_at(LIBRARY.joinpath(*name.split(".")[1:]))


def _file_at(path: Path) -> Path | None:
    return next(filter(Path.is_file, (path / "__init__.py", path.with_suffix(".py"))), None)


@cache
def _imports(name: str, file: Path, _stamp: Stamp) -> tuple[str, ...]:
    is_ours = name.startswith(f"{PACKAGE}.")
    # Parsing all of the library would take longer than a run with nothing to do.
    source = "\n".join(_IMPORT.findall(file.read_text("utf-8"))) if is_ours else file.read_bytes()
    package = name if file.stem == "__init__" else name.rpartition(".")[0]
    try:
        found = {named for node in ast.walk(ast.parse(source)) for named in _named(node, package)}
    except (SyntaxError, ValueError, ImportError):
        return ()  # Importing it will say what is wrong.
    return tuple(named for named in found if not is_ours or _library_file(named))


def _named(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield (module := resolve_name("." * node.level + (node.module or ""), package))
        yield from (f"{module}.{alias.name}" for alias in node.names)


@cache
def _data_named(file: Path, _stamp: Stamp | None) -> frozenset[Path]:
    names = _DATA_FILE.findall(file.read_text(encoding="utf-8", errors="replace"))
    return frozenset(path for name in names for path in _library_data().get(name, ()))


@cache
def _library_data() -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for folder, _, names in os.walk(LIBRARY):
        for name in filter(_DATA_FILE.fullmatch, names):
            found.setdefault(name, []).append(Path(folder, name))
    return found
