"""Great Expectations suites, generated from the contracts, that gate each table."""

import gc
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from rca_pipeline.core.files import content_digest, digest
from rca_pipeline.core.text import sql_text
from rca_pipeline.store.database import Table, open_database, read_files

_BATCH_ROWS = 5_000
_MISSING = "the name of a missing value"
_one_validation = threading.Lock()


class Rule(NamedTuple):
    """One rule of a contract, for a reader, for DuckDB and for Great Expectations."""

    words: str
    broken_if: str
    expectation: str
    columns: list[str]
    arguments: Mapping[str, object] = {}


class CheckResult(BaseModel):
    table: str
    rows: int
    expectations: int
    failures: list[str] = []
    key: str = ""
    """Names the files and the contract that were checked."""


def check(table: Table, files: Sequence[Path]) -> CheckResult:
    rows = sum(pq.read_metadata(file).num_rows for file in files)
    if failures := [text for file in files for text in _schema_failures(table, file)]:
        return CheckResult(table=table.name, rows=rows, expectations=1, failures=failures)
    if not rows:
        failures = [] if table.may_be_empty else ["it has no rows"]
        return CheckResult(table=table.name, rows=0, expectations=1, failures=failures)
    frame = _telling_rows(table, files, rows).to_pandas()
    gaps = frame[[column.name for column in table.columns if column.required]].isna()
    # Each expectation costs time, so one stands for all required columns.
    frame[_MISSING] = gaps.idxmax(axis="columns").where(gaps.any(axis="columns"))
    tested = [name for name in frame if any(name in rule.columns for rule in rules_of(table))]
    with _one_validation:
        batch = _batch_definition().get_batch(batch_parameters={"dataframe": frame[tested]})
        # Gathering examples is slow, so it waits for a failure.
        outcome = batch.validate(_suite(table), result_format="BOOLEAN_ONLY")
        results = (outcome if outcome.success else batch.validate(_suite(table))).results
    failures = sorted(_describe(result) for result in results if not result.success)
    return CheckResult(table=table.name, rows=rows, expectations=len(results), failures=failures)


def check_key(table: Table, contents: Iterable[str]) -> str:
    """The same for the same files under the same contract and checks, which need no second run."""
    return digest(repr(table), sorted(contents), content_digest(Path(__file__)))


@cache
def rules_of(table: Table) -> list[Rule]:
    required = [column for column in table.columns if column.required]
    gaps = [f'"{column.name}" IS NULL' for column in required]
    gaps += [f'isnan("{column.name}")' for column in required if pa.types.is_floating(column.type)]
    words = f"Every row has {', '.join(column.name for column in required)}"
    rules = [Rule(words, " OR ".join(gaps), "ColumnValuesToBeNull", [_MISSING])]
    for column in table.columns:
        name, low, high = column.name, column.minimum, column.maximum
        if values := list(column.values):
            words = f"{name} is one of {', '.join(values)}"
            broken = f'"{name}" NOT IN ({", ".join(map(sql_text, values))})'
            rules.append(
                Rule(words, broken, "ColumnValuesToBeInSet", [name], {"value_set": values})
            )
        if bounds := [
            bound for bound in (("least", "<", low), ("most", ">", high)) if bound[2] is not None
        ]:
            words = f"{name} is " + " and ".join(f"at {word} {limit}" for word, _, limit in bounds)
            broken = " OR ".join(f'"{name}" {sign} {limit}' for _, sign, limit in bounds)
            limits = {"min_value": low, "max_value": high}
            rules.append(Rule(words, broken, "ColumnValuesToBeBetween", [name], limits))
    if key := list(table.key):
        kind = "CompoundColumnsToBeUnique" if key[1:] else "ColumnValuesToBeUnique"
        rules.append(Rule(f"No two rows have the same {', '.join(key)}", "false", kind, key))
    return rules


@cache
def _suite(table: Table) -> Any:
    import great_expectations as gx

    def expectation(rule: Rule) -> Any:
        where = {"column_list": rule.columns} if rule.columns[1:] else {"column": rule.columns[0]}
        return getattr(gx.expectations, f"Expect{rule.expectation}")(**where, **rule.arguments)

    return gx.ExpectationSuite(
        name=table.name, expectations=list(map(expectation, rules_of(table)))
    )


@cache
def _batch_definition() -> Any:
    gc.disable()  # A large import makes many objects and no garbage.
    try:
        import great_expectations as gx
    finally:
        gc.enable()
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    asset = context.data_sources.add_pandas("store").add_dataframe_asset("partition")
    return asset.add_batch_definition_whole_dataframe("rows")


def _schema_failures(table: Table, file: Path) -> list[str]:
    found = {field.name: field.type for field in pq.read_schema(file)}
    wanted = {column.name: column.type for column in table.columns}
    return [
        f"column {name} is {found.get(name, 'missing')}, not {wanted.get(name, 'absent')}"
        for name in {**wanted, **found}
        if name not in found or name not in wanted or found[name] != wanted[name]
    ]


def _telling_rows(table: Table, files: Sequence[Path], rows: int) -> pa.Table:
    """All of a small table. Of a large one, which pandas cannot hold, DuckDB scans every row
    and hands over those that break a rule, or else the first batch."""
    if rows <= _BATCH_ROWS:
        return pa.concat_tables(pq.read_table(file).cast(table.schema) for file in files)
    source = read_files(files)
    queries = [f"FROM {source} WHERE {' OR '.join(rule.broken_if for rule in rules_of(table))}"]
    if key := ", ".join(f'"{name}"' for name in table.key):
        repeated = f"SELECT {key} FROM {source} GROUP BY ALL HAVING count(*) > 1 LIMIT 100"
        queries.append(f"FROM {source} SEMI JOIN ({repeated}) USING ({key})")
    with open_database() as database:
        for query in queries:
            # Counting first reads only the columns with a rule.
            if database.sql(f"SELECT count(*) FROM ({query})").fetchall()[0][0]:
                return database.sql(f"{query} LIMIT {_BATCH_ROWS}").to_arrow_table()
        return database.sql(f"FROM {source} LIMIT {_BATCH_ROWS}").to_arrow_table()


def _describe(result: Any) -> str:
    config = result.expectation_config
    column = config.kwargs.get("column") or ", ".join(config.kwargs.get("column_list", ()))
    examples = result.result.get("partial_unexpected_list", [])[:3]
    return f"{config.type} failed on {column}, for example {examples}"
