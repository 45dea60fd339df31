"""What a diagnosis is asked about: its source, its window, and what running servers hold."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from rca_pipeline.alerts.windows import Window
from rca_pipeline.core.messages import RunError, UserError, suggest
from rca_pipeline.core.times import parse_time
from rca_pipeline.sources.exports.source import ExportsSource
from rca_pipeline.sources.live.collector import add_lines, take_snapshot
from rca_pipeline.sources.live.receipts import Ledger, Plan, Receipt, Stretch
from rca_pipeline.sources.recognition import recognise
from rca_pipeline.sources.source import Source, open_source
from rca_pipeline.study.arms import SOURCES
from rca_pipeline.study.datasets import SERVERS, DatasetSpec, LiveKeys
from rca_pipeline.study.models import ModelSpec
from rca_pipeline.study.study import load_study

Checked = TypeVar("Checked", bound=BaseModel)

USUAL_MINUTES, MAX_MINUTES = 5, 24 * 60

_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
}
_AMOUNT = re.compile(
    rf"(\d{{1,4}}(?:\.\d+)?|\ban? )\s*({'|'.join(_SECONDS)})(?![a-z])[\s,]*(?:and )?"
)
_RELATIVE = re.compile(r"(?:now\s*-\s*|-(?=.*[a-z]$))(.+)|(.+?)\s*ago")

HISTORY = timedelta(minutes=30)
"""What is fetched before the earliest onset that is looked for, to show what is normal."""
AFTERMATH = timedelta(minutes=5)


class _NoFolder(ExportsSource):
    """The settings of a diagnosis from servers alone."""

    def __init__(self, spec: DatasetSpec) -> None:
        self.spec = spec


def find_source(path: Path, dataset: str | None = None, **overrides: object) -> Source:
    """`path` holds telemetry, or is a study file that says how to read some."""
    found = load_study(path).datasets if _is_study_file(path) else recognise(path)
    if dataset is None and len(found) > 1:
        remedy = f"Choose one with --dataset: {', '.join(found)}."
        raise UserError("holds several datasets", file=path, remedy=remedy)
    if dataset is not None and dataset not in found:
        raise UserError(f"has no dataset '{dataset}'", file=path, remedy=suggest(dataset, found))
    spec = found[dataset or next(iter(found))]
    if not SOURCES[spec.format].has_telemetry:
        remedy = "Give a folder of raw logs, spans or metrics, or use `rca run` on this one."
        raise UserError("holds ready-made alerts and no telemetry", file=spec.path, remedy=remedy)
    # An incident list is named only so that it is not opened as telemetry.
    listed = spec.path.glob("incidents.csv") if spec.format == "exports" else iter(())
    beside = {
        "topology": next(spec.path.glob("topology.y*ml"), None),
        "incidents": next(listed, None),
    }
    settings = beside | spec.model_dump(exclude_defaults=True)
    return open_source(_checked(DatasetSpec, settings | _given(overrides)))


def no_folder(**overrides: object) -> Source:
    nowhere = Path(os.devnull, "live")
    return _NoFolder(
        _checked(DatasetSpec, {"format": "exports", "path": nowhere} | _given(overrides))
    )


def find_servers(source: Source | None, **options: object) -> LiveKeys:
    """Those that were typed, and those of a live dataset. There may be none if there are files."""
    declared = source.spec.model_dump(include=set(LiveKeys.model_fields)) if source else {}
    keys = _checked(LiveKeys, declared | _given(options))
    flags = ", ".join(f"--{kind}" for kind in SERVERS)
    if source is None and not keys.servers:
        raise UserError("There is nothing to read", remedy=f"Give a folder, or any of {flags}.")
    if source and keys.servers and not isinstance(source, ExportsSource):
        problem = f"is in the format '{source.spec.format}', which cannot be mixed with servers"
        raise UserError(problem, file=source.spec.path, remedy="Leave out one or the other.")
    if keys.match and not (keys.prometheus or keys.loki):
        remedy = "Give one of them, or leave it out."
        raise UserError("narrows only Prometheus and Loki", place="--match", remedy=remedy)
    return keys


def find_save_folder(save: Path | str | None, keys: LiveKeys) -> Path | None:
    if save is None:
        return None
    if not keys.servers:
        raise UserError("keeps what servers gave", place="--save", remedy="Name a server too.")
    folder = Path(save).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        remedy = "Give --save a folder that can be written."
        raise UserError(f"{error.strerror}", file=folder, remedy=remedy) from None
    return folder


def find_window(source: Source, at: str, minutes: int | None = None) -> Window:
    """It begins at `at`. Nothing lies after "now", so that is where it ends."""
    minutes = USUAL_MINUTES if minutes is None else minutes
    if not 0 < minutes <= MAX_MINUTES:
        raise UserError(f"is {minutes}", place="--minutes", remedy=f"Give 1 to {MAX_MINUTES}.")
    length, now = timedelta(minutes=minutes), datetime.now(UTC).replace(microsecond=0)
    typed = " ".join(at.casefold().split())
    try:
        if typed == "now":
            start = now - length
        elif relative := _RELATIVE.fullmatch(typed):
            start = now - _duration(relative[1] or relative[2])
        else:
            start = parse_time(at, source.facts.zone, unit="s", order=source.spec.date_order)
    except ValueError as error:
        raise UserError(str(error), place="--at") from None
    return Window(start, start + length)


def _duration(text: str) -> timedelta:
    if _AMOUNT.sub("", text):
        raise ValueError(f"'{text[:60]}' is no length of time. Write it like '10 minutes ago'.")
    amounts = _AMOUNT.findall(text)
    return timedelta(
        seconds=sum(
            _SECONDS[unit] * (1 if "a" in count else float(count)) for count, unit in amounts
        )
    )


def find_model(path: Path, model: str | None, url: str | None = None) -> ModelSpec | None:
    """A name on the server at `url`, a model of the study file, a GGUF file or a hub repository."""
    if url:
        return _checked(ModelSpec, {"url": url, "name": model})
    if model is None:
        return None
    if _is_study_file(path) and model in (declared := load_study(path).models):
        return declared[model]
    return _checked(ModelSpec, {"gguf" if model.casefold().endswith(".gguf") else "hf": model})


def _is_study_file(path: Path) -> bool:
    return path.suffix.casefold() in (".yaml", ".yml")


def _given(options: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in options.items() if value is not None}


def _checked(shape: type[Checked], settings: dict[str, Any]) -> Checked:
    try:
        return shape.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        option = f"--{first['loc'][0]}".removesuffix("_seconds") if first["loc"] else ""
        raise UserError(problem, place=option) from None


@dataclass(frozen=True)
class Fetched:
    source: Source
    receipts: list[Receipt]
    folder: Path | None
    """The user's own files, which `source` reads through links."""

    def as_typed(self, message: str) -> str:
        """The message with the names that the user knows in place of the temporary paths."""
        root = self.source.spec.path
        names = [*filter(None, [self.folder]), *(receipt.server for receipt in self.receipts)]
        for receipt in self.receipts:
            message = message.replace(str(root / receipt.file_name), receipt.file_name)
        if self.folder:
            holder = self.folder if self.folder.is_dir() else self.folder.parent
            message = message.replace(f"{root}/", f"{holder}/")
        return message.replace(str(root), ", ".join(map(str, names)))


@contextmanager
def fetched(
    beside: Source, keys: LiveKeys, window: Window, lookback: timedelta, save: Path | None
) -> Iterator[Fetched]:
    """A source of what the servers hold round `window`, and of the files of `beside`."""
    plan = Plan(*_stretches(window, lookback), keys.match, beside.facts)
    # A live dataset's folder holds only what the same servers gave for other incidents.
    has_files = beside.spec.format != "live" and beside.spec.path.exists()
    folder = beside.spec.path if has_files else None
    with tempfile.TemporaryDirectory(prefix="rca-") as scratch:
        root = Path(scratch).resolve()
        receipts = take_snapshot(keys, dict.fromkeys(keys.servers, plan), root)
        if not folder and not any(receipt.took for receipt in receipts):
            raise _nothing_came(receipts)
        if save:
            _keep(receipts, root, save)
        Ledger(receipts=receipts).write(root)
        for entry in () if not folder else folder.iterdir() if folder.is_dir() else [folder]:
            if not (link := root / entry.name).exists():
                link.symlink_to(entry)
            elif not entry.name.startswith("."):
                # An earlier `--save` of the same time may hold what the server has dropped.
                add_lines(link, entry.read_bytes().splitlines(keepends=True))
        source = ExportsSource(beside.spec.model_copy(update={"format": "exports", "path": root}))
        source.facts = beside.facts
        yield Fetched(source, receipts, folder)


def _keep(receipts: list[Receipt], answers: Path, save: Path) -> None:
    ledger = Ledger.read(save)
    for receipt in receipts:
        ledger.add(receipt)
        if receipt.took:
            lines = (answers / receipt.file_name).read_bytes().splitlines(keepends=True)
            add_lines(save / receipt.file_name, lines)
    ledger.write(save)


def _stretches(window: Window, lookback: timedelta) -> tuple[Stretch, Stretch]:
    now = datetime.now(UTC)
    if window.start > now:
        problem = f"{window.start.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC has not come yet"
        raise UserError(problem, place="--at", remedy="Check it, and give --timezone.")
    whole = Stretch.between(window.start - lookback - HISTORY, min(window.end + AFTERMATH, now))
    return whole, Stretch.between(window.start, window.end).within(whole)


def _nothing_came(receipts: list[Receipt]) -> Exception:
    told = "\n".join(warning for receipt in receipts for warning in receipt.warnings())
    if any(receipt.failure for receipt in receipts):
        return RunError(f"No server gave any telemetry.\n{told}")
    return UserError(told, remedy="Check --at and --timezone.")
