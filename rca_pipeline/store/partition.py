"""A partition: its name, its draft while it is written, and the manifest that publishes it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, BeforeValidator

from rca_pipeline.core.files import digest
from rca_pipeline.store.contract import Table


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


class CheckResult(BaseModel):
    table: str
    rows: int
    expectations: int
    failures: list[str] = []
    key: str = ""
    """Names the files and the contract that were checked."""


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
