"""Telling from a folder's content which datasets it holds, and writing a first study of them."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from rca_pipeline.core.messages import UserError
from rca_pipeline.core.text import slug
from rca_pipeline.core.times import unit_by_size
from rca_pipeline.sources.exports.source import ExportsSource
from rca_pipeline.sources.exports.survey import is_passed_over
from rca_pipeline.sources.exports.typed_lists import open_incident_list
from rca_pipeline.sources.source import open_source
from rca_pipeline.study.arms import SOURCES
from rca_pipeline.study.datasets import DatasetSpec, TableSpec

_SEARCH_DEPTH = 3
_INCIDENT_LIST = re.compile(
    r"(.*incident|.*outage|alerts|faults|labels).*\.(csv|tsv|txt|json)", re.IGNORECASE
)

_ARMS = """
arms:
  - {workflow: triage}   # needs no model
# To put a model to the test, remove the # from these lines:
#  - {workflow: [straight-shot, react], model: local}
"""
_MODELS = """#models:
#  local: {gguf: models/my-model.gguf}   # or {url: "http://127.0.0.1:8080/v1", name: my-model}
"""


def recognise(path: Path) -> dict[str, DatasetSpec]:
    """The datasets in or below `path`, by name. Whatever is no known layout is `exports`.

    No label is read, so an incident list is left to `with_companions`.
    """
    if not path.exists():
        raise UserError("does not exist", file=path, remedy="Check the path.")
    path = path.resolve()
    found: dict[str, DatasetSpec] = {}
    for spec in list(_search(path, _SEARCH_DEPTH)) or [DatasetSpec(format="exports", path=path)]:
        below = spec.path.relative_to(path).parts if path in spec.path.parents else [spec.path.stem]
        name = slug(spec.system or " ".join(below)) or spec.format
        found[f"{name}-{len(found) + 1}" if name in found else name] = spec
    return found


def with_companions(spec: DatasetSpec) -> DatasetSpec:
    """With the incident list and the topology file that lie in the folder or beside it."""
    near = [file for folder in (spec.path, spec.path.parent) for file in sorted(folder.glob("*"))]
    topology = (file for file in near if re.fullmatch(r"topology\.ya?ml", file.name.casefold()))
    lists = filter(_lists_incidents, near if spec.format == "exports" else [])
    return spec.model_copy(
        update={"incidents": next(lists, None), "topology": next(topology, None)}
    )


def _lists_incidents(file: Path) -> bool:
    try:
        return bool(
            _INCIDENT_LIST.fullmatch(file.name)
            and all(row["start"] for row in open_incident_list(file).rows)
        )
    except UserError:
        # It is meant as the list if it is named so; running the study will say what is wrong.
        return file.name.casefold() == "incidents.csv"


def _search(folder: Path, depth: int) -> Iterator[DatasetSpec]:
    for reader in SOURCES.values():
        if specs := reader.recognise(folder):
            yield from specs
            return
    for child in sorted(folder.glob("*/")) if depth else ():
        if child.is_dir() and not is_passed_over(child):
            yield from _search(child, depth - 1)


def write_first_study(path: Path, file: Path) -> list[str]:
    """Write `file`, which must be new, and return what the user should know."""
    datasets = {name: _declared(with_companions(spec)) for name, spec in recognise(path).items()}
    notes = [f"{name}: {note}" for name, spec in datasets.items() for note in _notes(spec)]
    folder = file.resolve().parent
    entries = {name: _entry(spec, folder) for name, spec in datasets.items()}
    text = "# Paths are relative to this file.\n"
    text += yaml.safe_dump({"datasets": entries}, sort_keys=False, allow_unicode=True) + _ARMS
    for runs in {spec.path / "results" / "v4" for spec in datasets.values()}:
        if runs.is_dir():
            text += f"#  - {{recorded: {_seen_from(folder, runs)!r}}}   # the study's own runs\n"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text + _MODELS)
    except OSError as error:
        problem = "exists, and is never overwritten" if file.exists() else f"{error.strerror}"
        raise UserError(problem, file=file, remedy="Name another file with --output.") from None
    return notes


def _declared(spec: DatasetSpec) -> DatasetSpec:
    """A count since 1970 is read in the one unit that gives a recent date. That is written down
    here, where the user sees it."""
    exports = ExportsSource(spec).survey.exports if spec.format == "exports" else []
    tables = [
        TableSpec(files=glob.escape(str(export.name)), time_unit=unit)
        for export in exports
        if export.kind.name.startswith("table of")
        and (unit := unit_by_size(export.kind.first_time))
    ]
    units = {table.time_unit for table in tables}
    return spec.model_copy(
        update={"time_unit": units.pop()} if len(units) == 1 else {"tables": tuple(tables)}
    )


def _notes(spec: DatasetSpec) -> Iterator[str]:
    source = open_source(spec)
    files = {file for unit in source.units() for file in unit.files}
    if not isinstance(source, ExportsSource):
        raw = f", {len(files):,} raw file(s)" if files else ""
        yield f"{source.facts.name} in the {spec.format} layout{raw}"
        return
    kinds = Counter(export.kind.name for export in source.survey.exports)
    yield "exports: " + ", ".join(f"{count} x {kind}" for kind, count in sorted(kinds.items()))
    yield from (f"not read: {reason}" for reason in source.survey.unread.values())
    yield from source.doubts()
    if spec.time_unit or spec.tables:
        yield "time_unit was set to the one unit that gives recent dates; check it."
    if spec.incidents is None:
        yield "no incident list found. Type a CSV with a column `start`; name it as `incidents`."
    if source.facts.timezone == "UTC":
        yield "times without an offset are read as UTC; set `timezone` if they are local."


def _entry(spec: DatasetSpec, folder: Path) -> dict[str, Any]:
    paths = {key: _seen_from(folder, value) for key, value in spec if isinstance(value, Path)}
    return spec.model_dump(mode="json", exclude_defaults=True) | paths


def _seen_from(folder: Path, path: Path) -> str:
    """Relative, so that both can move together, unless all they share is the root."""
    return os.path.relpath(path, folder) if path.parts[:2] == folder.parts[:2] else str(path)
