"""Collecting the rows of one unit of raw files as Parquet, and the records set aside."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from datetime import date
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from rca_pipeline.core.domain import SystemFacts
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.text import sql_text
from rca_pipeline.meaning import meaning_of
from rca_pipeline.store.database import Database, Table, read_files
from rca_pipeline.store.tables import MEANING, METRICS, RAW, REJECTS, SPANS

MAX_REJECTED_SHARE = 0.1
TOLERATED_REJECTS = 20
"""So few never stop a run while there is a good row, whatever their share."""
NOT_FINITE = "is not finite"
"""A query may well give infinite values. They are rejected, but show no wrong format."""

_KEPT_CHARACTERS = 2_000
_BATCH_ROWS, _BATCH_SERIES = 100_000, 2_000
_SMALL_PART_BYTES = 1 << 18
# A small dictionary gives up early on columns of ids, where no value repeats.
_PARQUET = "FORMAT parquet, DICTIONARY_SIZE_LIMIT 4096"
# Some tracers give both ends of a call one id, so an id alone does not make a repeat.
_SPAN_KEY = "trace_id, span_id, entity, time"


class Intake:
    def __init__(
        self, dataset: str, root: Path, scratch: Path, database: Database, cache: Path | None = None
    ) -> None:
        self.dataset = dataset
        self.root = root
        self.scratch = scratch
        self.database = database
        self.cache = cache or scratch / "cache"
        """For a unit's own use. It outlives the build, but not a change of the code."""
        self.spared: set[Path] = set()
        """Files that the unit did not have to read, thanks to `cache`."""
        self.is_kept = cache is not None
        self.facts = SystemFacts(name=dataset)
        self.is_fault_free = False
        """For rows that do not say."""
        self.near: date | None = None
        """The day that is asked about, if there is one."""
        self._good = 0
        self._waiting: dict[tuple[str, bool], tuple[Table, list[Mapping[str, Any]]]] = {}
        """By the table's name, because hashing a table costs more than making a row."""
        self._parts: dict[Table, list[Path]] = defaultdict(list)
        self._rejects: list[dict[str, Any]] = []
        self._rejected: Counter[str] = Counter()
        self._first_reject: dict[str, tuple[int, str]] = {}
        self._numbers = count()

    def add_query(self, table: Table, query: str) -> None:
        """`query` names its columns as `table` does, and may leave out `dataset`, `fault_free`
        and those that are optional. Its rows must keep the contract."""
        self.add_part(table, self.write_part(table, query))

    def add_rows(self, table: Table, rows: Iterable[Mapping[str, Any]]) -> None:
        """The same for rows made in Python, which are taken a batch at a time."""
        remaining = iter(rows)
        while batch := list(islice(remaining, _BATCH_ROWS)):
            self.database.register("batch", table.from_rows(batch))
            self.add_query(table, "FROM batch")

    def add_row(self, table: Table, row: Mapping[str, Any]) -> None:
        """It waits for others, which may come from other files. Where its `time` and `value` are
        lists, it stands for all those points of a series, and costs a fraction of their rows."""
        is_a_series = isinstance(row.get("time"), list)
        self._good += len(row["time"]) if is_a_series else 1
        _, rows = self._waiting.setdefault((table.name, is_a_series), (table, []))
        rows.append(row)
        if len(rows) == (_BATCH_SERIES if is_a_series else _BATCH_ROWS // 2):
            self._write_waiting((table.name, is_a_series))

    @contextmanager
    def one_file(self) -> Iterator[None]:
        """The limit on rejects applies to what is read within, as if nothing else had been."""
        self._good, self._rejected = 0, Counter()
        yield
        self._refuse_rejects_over(MAX_REJECTED_SHARE)
        self._rejected.clear()

    def reject(self, file: Path, line: int, reason: str, text: str = "") -> None:
        name = file.relative_to(self.root) if self.root in file.parents else file.name
        kept, reason = (
            told[:_KEPT_CHARACTERS].encode(errors="replace").decode() for told in (text, reason)
        )
        row = {"file": str(name), "line": line, "reason": reason, "text": kept}
        self._rejects.append(row)
        if not reason.endswith(NOT_FINITE):
            self._rejected[str(name)] += 1
            self._first_reject.setdefault(str(name), (line, reason))
        if len(self._rejects) == _BATCH_ROWS:
            # A large file in another format should not take an hour to be refused.
            self._refuse_rejects_over(0.5)
            self._write_rejects()

    def write_part(self, table: Table, query: str) -> Path:
        """A Parquet file in the table's shape, which counts once it is given to `add_part`."""
        given = self.database.sql(query).columns
        values = {name: f'"{name}"' if name in given else "NULL" for name in table.schema.names}
        values["dataset"] = sql_text(self.dataset)
        if "fault_free" in values:
            values["fault_free"] = f"coalesce({values['fault_free']}, {self.is_fault_free})"
        types = self.database.from_arrow(table.schema.empty_table()).types
        columns = (
            f'{value}::{kind} AS "{name}"'
            for (name, value), kind in zip(values.items(), types, strict=True)
        )
        return self._copy(f"SELECT {', '.join(columns)} FROM ({query})")

    def add_part(self, table: Table, part: Path) -> None:
        self._parts[table].append(part)
        self._good += _rows([part]) if table != REJECTS else 0

    def finish(self) -> dict[Table, list[Path]]:
        """The files to publish. It refuses a unit that was mostly unreadable."""
        self._refuse_rejects_over(MAX_REJECTED_SHARE)
        self._write_rejects()
        for key in list(self._waiting):
            self._write_waiting(key)
        if SPANS in self._parts:
            self._parts[SPANS] = self._without_repeats(self._parts[SPANS])
        return {
            table: [self._understood(table, part) for part in self._merged(parts)]
            for table, parts in self._parts.items()
        }

    def _understood(self, table: Table, part: Path) -> Path:
        """The part under the system's `aliases` and `ignore`, with a meaning for every series."""
        stored = query = f"FROM {read_files([part])}"
        if table in RAW.values() and (aliases := self.facts.other_names):
            known = " ".join(f"WHEN {sql_text(a)} THEN {sql_text(b)}" for a, b in aliases.items())
            columns = sorted({"entity", "service", "host", "peer"} & set(table.schema.names))
            renamed = (f"CASE {name} {known} ELSE {name} END AS {name}" for name in columns)
            query = f"SELECT * REPLACE ({', '.join(renamed)}) {query}"
        for pattern in map(sql_text, self.facts.ignore if table in RAW.values() else ()):
            is_ignored = f"entity GLOB {pattern} OR coalesce(service, '') GLOB {pattern}"
            query = f"FROM ({query}) WHERE NOT ({is_ignored})"
        unread = f"SELECT DISTINCT metric {stored} WHERE kind IS NULL"
        if table == METRICS and (names := self.database.sql(unread).fetchall()):
            rows = [{"metric": name, **asdict(meaning_of(name, self.facts))} for (name,) in names]
            self.database.register("meant", pa.Table.from_pylist(rows))
            filled = (f"coalesce(own.{c.name}, meant.{c.name}) AS {c.name}" for c in MEANING)
            query = f"""SELECT own.* REPLACE ({", ".join(filled)})
                FROM ({query}) AS own LEFT JOIN meant USING (metric)"""
        return part if query == stored else self._copy(query)

    def _copy(self, query: str) -> Path:
        part = self.scratch / f"part-{next(self._numbers)}.parquet"
        self.database.execute(f"COPY ({query}) TO {sql_text(part)} ({_PARQUET})")
        return part

    def _write_waiting(self, key: tuple[str, bool]) -> None:
        counted, (table, rows) = self._good, self._waiting.pop(key)
        listed = ("time", "value") if key[1] else ()
        shape = [(c.name, pa.list_(c.type) if c.name in listed else c.type) for c in table.columns]
        self.database.register("batch", pa.Table.from_pylist(rows, pa.schema(shape)))
        points = "REPLACE (unnest(time) AS time, unnest(value) AS value)" if listed else ""
        self.add_query(table, f"SELECT * {points} FROM batch")
        self._good = counted

    def _write_rejects(self) -> None:
        rejects, self._rejects = self._rejects, []
        self.add_rows(REJECTS, rejects)

    def _refuse_rejects_over(self, share: float) -> None:
        good, bad = self._good, self._rejected.total()
        if bad <= share * (good + bad) or (good and bad <= TOLERATED_REJECTS):
            return
        ((name, _),) = self._rejected.most_common(1)
        line, reason = self._first_reject[name]
        raise UserError(
            f"{reason.rstrip('.')}. {bad:,} of {good + bad:,} records cannot be read, "
            f"and the limit is {MAX_REJECTED_SHARE:.0%}",
            file=self.root / name if self.root.is_dir() else self.root,
            place=f"line {line}",
            remedy="Check the dataset's format, columns and time unit, or move the file away.",
        )

    def _without_repeats(self, parts: list[Path]) -> list[Path]:
        """Only the parts that hold a candidate are written again. The keys themselves decide."""
        repeated = self._repeated_hashes(parts)
        if not len(repeated):
            return parts
        self.database.register("repeated", pa.table({"key": repeated}))
        match = f"JOIN repeated ON hash({_SPAN_KEY}) = key"
        order = f"ORDER BY time, {_SPAN_KEY}"
        kept, touched = [], []
        for part in parts:
            spans = f"FROM {read_files([part])}"
            if self.database.sql(f"SELECT 1 {spans} SEMI {match} LIMIT 1").fetchall():
                touched.append(part)
                kept.append(self._copy(f"{spans} ANTI {match} {order}"))
            else:
                kept.append(part)
        # Ordering by every column makes the choice independent of the order of rows, and prefers
        # a span that is not marked fault-free.
        every = ", ".join(f'"{name}"' for name in SPANS.schema.names)
        first = f"QUALIFY row_number() OVER (PARTITION BY {_SPAN_KEY} ORDER BY {every}) = 1"
        return [*kept, self._copy(f"FROM {read_files(touched)} SEMI {match} {first} {order}")]

    def _repeated_hashes(self, parts: list[Path]) -> NDArray[np.uint64]:
        """Sorting hashes takes 8 bytes a span, where DISTINCT would hold every row."""
        hashes, filled = np.empty(_rows(parts), np.uint64), 0
        for part in parts:
            query = f"SELECT hash({_SPAN_KEY}) FROM {read_files([part])}"
            found = self.database.sql(query).to_arrow_table().column(0).to_numpy()
            hashes[filled : filled + len(found)] = found
            filled += len(found)
        hashes.sort()
        return np.unique(hashes[1:][hashes[1:] == hashes[:-1]])

    def _merged(self, parts: list[Path]) -> list[Path]:
        small = [part for part in parts if part.stat().st_size < _SMALL_PART_BYTES]
        if len(small) < 2:
            return parts
        large = [part for part in parts if part not in small]
        return [*large, self._copy(f"FROM {read_files(small)}")]


def _rows(parts: Iterable[Path]) -> int:
    return sum(pq.read_metadata(part).num_rows for part in parts)
