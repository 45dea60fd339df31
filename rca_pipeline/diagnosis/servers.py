"""The evidence of one incident from running servers, with or without a folder beside them."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from rca_pipeline.alerts.windows import Window
from rca_pipeline.core.messages import RunError, UserError
from rca_pipeline.sources.exports.source import ExportsSource
from rca_pipeline.sources.live.collector import add_lines, take_snapshot
from rca_pipeline.sources.live.receipts import Ledger, Plan, Receipt, Stretch
from rca_pipeline.sources.source import Source
from rca_pipeline.study.datasets import LiveKeys

HISTORY = timedelta(minutes=30)
"""What is fetched before the earliest onset that is looked for, to show what is normal."""
AFTERMATH = timedelta(minutes=5)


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
