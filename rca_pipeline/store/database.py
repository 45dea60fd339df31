"""A table's contract, from which its schema and checks come, and DuckDB views that follow it."""

import glob
import tempfile
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from rca_pipeline.core.text import sql_text

TEXT = pa.string()
INTEGER = pa.int64()
REAL = pa.float64()
BOOLEAN = pa.bool_()
TIME = pa.timestamp("us", tz="UTC")
TEXTS = pa.list_(pa.string())

Database = duckdb.DuckDBPyConnection


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType = TEXT
    required: bool = True
    values: tuple[str, ...] = ()
    minimum: float | None = None
    maximum: float | None = None
    is_added: bool = False


def optional(name: str, type: pa.DataType = TEXT) -> Column:
    return Column(name, type, required=False)


def added(name: str, type: pa.DataType = TEXT) -> Column:
    """An optional column that the files of earlier releases lack. There it reads as null."""
    return Column(name, type, required=False, is_added=True)


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    """Starts with "One row per"."""
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    """Columns that no two rows of a partition share."""
    may_be_empty: bool = True

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(column.name, column.type) for column in self.columns])

    def from_rows(self, rows: Iterable[Mapping[str, Any]]) -> pa.Table:
        """A key that a row lacks is null."""
        return pa.Table.from_pylist(list(rows), schema=self.schema)


@dataclass(frozen=True)
class View:
    """A query that is offered wherever its tables are."""

    name: str
    description: str
    tables: tuple[Table, ...]
    sql: str


def open_database(file: Path | None = None) -> Database:
    """A connection that works in UTC, downloads nothing and spills outside the working folder."""
    spill = Path(tempfile.gettempdir()) / f"rca-spill-{uuid.uuid4().hex}"
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "temp_directory": str(spill),
    }
    database = duckdb.connect(file or ":memory:", config=config)
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    return database


def read_files(files: Sequence[Path], *, by_name: bool = False) -> str:
    """A table expression for these Parquet files, whatever characters their folders hold."""
    names = ", ".join(sql_text(glob.escape(str(file))) for file in files)
    return f"read_parquet([{names}], hive_partitioning = false, union_by_name = {by_name})"


def has_rows(database: Database, table: str, condition: str = "true") -> bool:
    return bool(database.sql(f"SELECT 1 FROM {table} WHERE {condition} LIMIT 1").fetchall())
