"""Telemetry as detectors, workflows and pages see it: with its secrets masked."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import compress
from pathlib import Path

from rca_pipeline.core.text import REPLACEMENT, patterns, sql_text
from rca_pipeline.store.contract import Table
from rca_pipeline.store.database import Database, add_views, open_database, read_files
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.store.tables import RAW

PATTERNS = [re.sub(r"\{(\d+),\d\d+\}", r"{\1,}", pattern) for pattern in patterns()]
"""Without the upper limits that keep Python's matching short. They make RE2 forty times slower."""
# Where a column may hold a secret. A name does only as a connection string: `rabbit@mq.local` is
# no e-mail address.
_SUSPECT = dict.fromkeys(("message", "operation", "metric"), "true") | {
    name: f"regexp_matches({name}, '[:=]')" for name in ("entity", "service", "host", "peer")
}


def masked_telemetry(snapshot: Snapshot) -> Database:
    """A connection with `logs`, `spans` and `metrics`."""
    return masked_files({table: snapshot.paths(table) for table in RAW.values()})


def masked_files(files: Mapping[Table, Sequence[Path]]) -> Database:
    database = open_database()
    add_views(database, files)
    for table, paths in files.items():
        if paths and (columns := _masked_columns(tuple(paths))):
            database.execute(f"""
                CREATE TEMP VIEW {table.name} AS
                SELECT * REPLACE ({columns}) FROM memory.main.{table.name}
            """)
    return database


@lru_cache(maxsize=64)
def _masked_columns(files: tuple[Path, ...]) -> str:
    """SQL with only the patterns that occur, since each costs every query time to plan. A stored
    file is named for its content, so the answer holds."""
    rows, kinds = read_files(files, by_name=True), list(map(sql_text, PATTERNS))
    columns = []
    with open_database() as database:
        for name in (name for name in database.sql(f"FROM {rows}").columns if name in _SUSPECT):
            values = name if name == "message" else f"unnest(list(DISTINCT {name}))"
            (occurs,) = database.sql(f"""
                SELECT {", ".join(f"bool_or(regexp_matches({name}, {kind}))" for kind in kinds)}
                FROM (SELECT {values} AS {name} FROM {rows})
                WHERE {_may_hold(name, PATTERNS)}
            """).fetchall()
            text, found = name, list(compress(PATTERNS, occurs))
            for kind in map(sql_text, found):
                text = f"regexp_replace({text}, {kind}, '{REPLACEMENT}', 'g')"
            columns += [f"if({_may_hold(name, found)}, {text}, {name}) AS {name}"] * bool(found)
    return ", ".join(columns)


def _may_hold(column: str, kinds: Sequence[str]) -> str:
    return f"{_SUSPECT[column]} AND regexp_matches({column}, {sql_text('|'.join(kinds))})"
