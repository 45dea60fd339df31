"""The store: partitions, their drafts and manifests, and publishing them whole or not at all."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout
from pydantic import BaseModel, BeforeValidator, ValidationError

from rca_pipeline.core.files import (
    Stamp,
    content_digest,
    digest,
    flush_to_disk,
    private_folder,
    stamp_of,
    write_atomically,
)
from rca_pipeline.core.messages import RunError, UserError, console
from rca_pipeline.store.checks import CheckResult, check, check_key
from rca_pipeline.store.database import Table

FORMAT_VERSION = 1
_HOME_FOLDERS = ("store", "cache", "report", "dagster", "agents", "openrca", "notified")
_HOME_ENTRIES = (*_HOME_FOLDERS, "rca.duckdb", "labels.json")
_ALWAYS_VERIFIED_BYTES = 4 * 2**20


class Partition(NamedTuple):
    stage: str
    dataset: str = ""
    arm: str = ""

    def __str__(self) -> str:
        return " ".join(part for part in self if part)


def _named(stored: object) -> object:
    """Releases up to 9a567cf stored two digests without names."""
    return {"the release": digest(stored)} if isinstance(stored, list) else stored


Fingerprint = Annotated[dict[str, str], BeforeValidator(_named)]
"""A digest of each thing that a partition is built from, under the name that a user is told."""


class StoredFile(BaseModel):
    table: str
    name: str
    rows: int
    digest: str
    unit: str = ""
    """Names the input that the file came from, so that the next build can keep it."""


class Manifest(BaseModel):
    partition: Partition
    fingerprint: Fingerprint
    published: datetime
    files: list[StoredFile]
    checks: list[CheckResult]
    notes: dict[str, Any] = {}

    def sealed(self) -> str:
        """As JSON, with a digest of the rest that shows damage."""
        content = json.loads(self.model_dump_json())
        return json.dumps(content | {"seal": digest(content)}, indent=1)

    @classmethod
    def unsealed(cls, text: bytes) -> "Manifest | None":
        """None if it is damaged. The first release wrote no seal."""
        try:
            manifest, content = cls.model_validate_json(text), json.loads(text)
        except ValueError:
            return None
        return manifest if content.pop("seal", None) in (None, digest(content)) else None

    def files_of(self, table: str) -> list[StoredFile]:
        return [file for file in self.files if file.table == table]

    def rows(self, table: str) -> int:
        return sum(file.rows for file in self.files_of(table))


class Failure(BaseModel):
    """Why the last build of a partition published nothing."""

    fingerprint: Fingerprint | None
    message: str
    checks: list[CheckResult] = []
    """Where it was the checks that failed."""


class Draft:
    def __init__(
        self, scratch: Path, tables: Sequence[Table], previous: Manifest | None, salt: str = ""
    ) -> None:
        self.scratch = scratch
        """A folder for working files, removed when the build ends."""
        self.tables = tuple(tables)
        self.previous = previous
        self.notes: dict[str, Any] = {}
        """JSON for the manifest. Dagster shows it, and `rca run` prints its `warnings` list."""
        self.written: list[tuple[Table, str, Path]] = []
        self.kept: list[StoredFile] = []
        self.may_keep = True
        self.salt = salt
        """The digest of the code that builds it. Nothing is kept across a change of it."""

    def path_for(self, table: Table, unit: object = None) -> Path:
        """Where to write one more Parquet file of `table`, in the columns of its contract."""
        if table not in self.tables:
            raise ValueError(f"This stage does not declare that it writes {table.name}.")
        path = self.scratch / f"{len(self.written)}.{table.name}.parquet"
        self.written.append((table, self._name(unit), path))
        return path

    def add(
        self, table: Table, rows: pa.Table | Iterable[Mapping[str, Any]], unit: object = None
    ) -> None:
        if not isinstance(rows, pa.Table):
            rows = table.from_rows(rows)
        shaped = rows.select(table.schema.names).cast(table.schema)
        pq.write_table(shaped, self.path_for(table, unit), compression="zstd")

    def keep(self, unit: object) -> bool:
        """Carry over what the last build wrote for an equal `unit`, if it wrote anything.

        A unit is any JSON-like value that covers all that its files were computed from.
        """
        name = self._name(unit)
        earlier = self.previous.files if self.previous and self.may_keep else []
        files = [file for file in earlier if file.unit == name]
        self.kept += [file for file in files if file not in self.kept]
        return bool(files)

    def _name(self, unit: object) -> str:
        return "" if unit is None else digest(self.salt, unit)


class DamagedError(UserError):
    def __init__(self, file: Path) -> None:
        remedy = "`rca run` builds it anew, and repeats no model call."
        super().__init__("is damaged or gone", file=file, remedy=remedy)


class Store:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.root = home / "store"
        self._version_file = self.root / "format.json"
        self._refuse_other_formats()

    def folder(self, partition: Partition) -> Path:
        # No dataset or arm can be named "@".
        return self.root.joinpath(*(part or "@" for part in partition))

    def partitions(self, keys: Sequence[tuple[str, str]]) -> Iterator[Partition]:
        """Those that have a folder, of these datasets and arms, stage by stage."""
        datasets = {dataset for dataset, _ in keys}
        for stage in sorted(_names_in(self.root)):
            arms = {name: _names_in(self.root / stage / (name or "@")) for name in datasets}
            yield from (Partition(stage, *key) for key in keys if (key[1] or "@") in arms[key[0]])

    def manifest(self, partition: Partition) -> Manifest | None:
        """None if it is missing or damaged: either way the partition is built anew."""
        file = self.manifest_file(partition)
        return _read_manifest(file, stamp) if (stamp := stamp_of(file)) else None

    def manifest_file(self, partition: Partition) -> Path:
        return self.folder(partition) / "manifest.json"

    def paths(self, manifests: Iterable[Manifest], table: Table) -> list[Path]:
        paths = []
        for manifest in manifests:
            for file in (file for file in manifest.files_of(table.name) if file.rows):
                paths.append(path := self.folder(manifest.partition) / file.name)
                if not _is_intact(path, file, manifest):
                    raise DamagedError(path)
        return paths

    def is_whole(self, manifest: Manifest) -> bool:
        folder = self.folder(manifest.partition)
        return all(_is_intact(folder / file.name, file, manifest) for file in manifest.files)

    def failure(self, partition: Partition) -> Failure | None:
        try:
            return Failure.model_validate_json(self._failure_file(partition).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def record_failure(self, partition: Partition, failure: Failure) -> None:
        write_atomically(self._failure_file(partition), failure.model_dump_json())

    @contextmanager
    def locked(self, partition: Partition) -> Iterator[None]:
        """One writer at a time. The system frees the lock when its holder dies."""
        keep_private(self.home)
        self.folder(partition).mkdir(parents=True, exist_ok=True)
        if not self._version_file.exists():
            write_atomically(self._version_file, json.dumps({"version": FORMAT_VERSION}))
        with waiting_for(self.folder(partition) / "lock", f"another run to finish {partition}"):
            yield

    @contextmanager
    def draft(
        self, partition: Partition, tables: Sequence[Table], salt: str = ""
    ) -> Iterator[Draft]:
        """A draft for a partition that the caller has locked."""
        scratch = self.folder(partition) / "draft"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        previous = self.manifest(partition)
        try:
            yield Draft(
                scratch, tables, previous if previous and self.is_whole(previous) else None, salt
            )
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def check(self, partition: Partition, draft: Draft) -> list[CheckResult]:
        """Raises if a table breaks its contract. Files that passed before are not read again."""
        last = self.manifest(partition) if draft.may_keep else None
        passed = {result.key: result for result in last.checks} if last else {}
        results = []
        for table in draft.tables:
            files = [path for owner, _, path in draft.written if owner == table]
            contents = [str(content_digest(path)) for path in files]
            for kept in (file for file in draft.kept if file.table == table.name):
                files.append(self.folder(partition) / kept.name)
                contents.append(kept.digest)
            key = check_key(table, contents)
            results.append((passed.get(key) or check(table, files)).model_copy(update={"key": key}))
        if any(result.failures for result in results):
            raise ChecksFailedError(partition, results)
        return results

    def publish(
        self,
        partition: Partition,
        draft: Draft,
        fingerprint: Fingerprint,
        checks: list[CheckResult],
    ) -> Manifest:
        """Let readers see all of its tables in one rename."""
        folder = self.folder(partition)
        for *_, path in draft.written if fingerprint else ():  # A scratch home has none.
            flush_to_disk(path)
        files = [*draft.kept, *(_move_in(folder, *written) for written in draft.written)]
        manifest = Manifest(
            partition=partition,
            fingerprint=fingerprint,
            published=datetime.now(UTC),
            files=sorted(files, key=lambda file: (file.name, file.unit)),
            checks=checks,
            notes=draft.notes,
        )
        write_atomically(self.manifest_file(partition), manifest.sealed())
        flush_to_disk(folder)
        self._failure_file(partition).unlink(missing_ok=True)
        # The files of the last manifest stay for readers that opened it a moment ago.
        in_use = {file.name for file in (*files, *(draft.previous.files if draft.previous else ()))}
        for path in folder.glob("*.parquet"):
            if path.name not in in_use:
                path.unlink()
        return manifest

    def _failure_file(self, partition: Partition) -> Path:
        return self.folder(partition) / "failure.json"

    def _refuse_other_formats(self) -> None:
        if not self._version_file.exists():
            return
        try:
            version = json.loads(self._version_file.read_bytes())["version"]
        except (ValueError, KeyError, TypeError):
            remedy = f'Restore it; this release writes {{"version": {FORMAT_VERSION}}}.'
            raise UserError("is damaged", file=self._version_file, remedy=remedy) from None
        if version != FORMAT_VERSION:
            problem = f"the store has format {version}, and this release reads {FORMAT_VERSION}"
            remedy = "Upgrade rca-pipeline, or choose another home."
            raise UserError(problem, file=self._version_file, remedy=remedy)


def keep_private(home: Path) -> None:
    """Make the home, and close it to other users. One that holds other things too, such as the
    study file, stays as it is, and each of our folders in it is closed."""
    holds_more = any(not name.startswith((".", *_HOME_ENTRIES)) for name in _names_in(home))
    for folder in [home / name for name in _HOME_FOLDERS] if holds_more else [home]:
        private_folder(folder)


@contextmanager
def waiting_for(lock_file: Path, holder: str) -> Iterator[None]:
    """Hold a lock, and say so if that means waiting."""
    lock = FileLock(lock_file, thread_local=False, mode=0o666)
    try:
        lock.acquire(timeout=0.5)
    except Timeout:
        console.print(f"Waiting for {holder}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _names_in(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))  # noqa: PTH208 - a Path for each name would triple the time
    except (FileNotFoundError, NotADirectoryError):
        return set()


@lru_cache(maxsize=10_000)
def _read_manifest(file: Path, _stamp: Stamp) -> Manifest | None:
    try:
        return Manifest.unsealed(file.read_bytes())
    except FileNotFoundError:
        return None


def _is_intact(path: Path, file: StoredFile, manifest: Manifest) -> bool:
    """A large file is read only if something has touched it since it was published."""
    if not (stamp := stamp_of(path)):
        return False
    is_untouched = stamp.changed <= manifest.published.timestamp() * 1e9
    is_trusted = is_untouched and stamp.size > _ALWAYS_VERIFIED_BYTES
    return is_trusted or content_digest(path) == file.digest


def _move_in(folder: Path, table: Table, unit: str, path: Path) -> StoredFile:
    content = str(content_digest(path))
    name = f"{table.name}-{content[:16]}.parquet"
    rows = pq.read_metadata(path).num_rows
    path.replace(folder / name)
    return StoredFile(table=table.name, name=name, rows=rows, digest=content, unit=unit)


class ChecksFailedError(RunError):
    def __init__(self, partition: Partition, results: Sequence[CheckResult]) -> None:
        failures = "; ".join(
            f"{found.table}: {text}" for found in results for text in found.failures
        )
        super().__init__(f"{partition} failed its checks and was not published ({failures}).")
        self.partition, self.results = partition, list(results)

    def __reduce__(self) -> tuple[Any, ...]:
        """It comes back from a Dask worker."""
        return type(self), (self.partition, self.results)
