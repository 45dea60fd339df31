"""What the UI shows beside an asset: its materializations, and the plan and the store's checks as
Dagster's asset checks. Each check covers all partitions, so that none that fails is hidden."""

import base64
import os
import re
from collections.abc import Iterator
from typing import Any

import dagster as dg

from rca_pipeline.core.files import digest
from rca_pipeline.core.text import masked
from rca_pipeline.pipeline.plan import Plan, Standing, State
from rca_pipeline.pipeline.stage import Cell, Stage, all_cells
from rca_pipeline.store.checks import rules_of
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.store.store import Manifest, Store
from rca_pipeline.store.tables import ACCURACY, REJECTS, TRUTHS
from rca_pipeline.study.study import Study
from rca_pipeline_assets.history import statuses

URL_VARIABLE = "RCA_REPORT_URL"
FINGERPRINT = "fingerprint"
_REJECTS_SHOWN = 20
_FIGURES = ["metric", "value", "low", "high", "chance", "constant", "n"]

_UP_TO_DATE, _READ_WHOLE = "up_to_date", "read_whole"
_MOST_NAMED = 3


def links_of(stage: Stage) -> dict[str, Any]:
    """The report's address goes with the definition, since an event would outlive its port."""
    url = os.environ.get(URL_VARIABLE)
    shows_scores = stage.name == "report" or ACCURACY in stage.writes
    return {"report": dg.MetadataValue.url(url)} if url and shows_scores else {}


def describe(study: Study, manifest: Manifest) -> dict[str, Any]:
    stage, dataset, arm = manifest.partition
    if stage == "report":
        snapshot = Snapshot.of(study, tables=[ACCURACY])
        metadata: dict[str, Any] = {"plot": _plot(snapshot)} if snapshot.paths(ACCURACY) else {}
        metadata["file"] = dg.MetadataValue.path(study.home / "report" / "index.html")
    else:
        metadata = {f"{check.table} rows": check.rows for check in manifest.checks}
        for name, note in manifest.notes.items():
            if note not in ([], ""):
                metadata[name] = "\n".join(map(str, note)) if isinstance(note, list) else note
    if rejects := first_rejects(study, manifest):
        metadata["first rejects"] = table_of(["file", "line", "reason"], rejects)
    if any(check.table == ACCURACY.name for check in manifest.checks):
        metadata |= _scores(Snapshot.of(study, dataset, arm, [ACCURACY, TRUTHS]))
    return metadata | {FINGERPRINT: digest(manifest.fingerprint)}


def first_rejects(study: Study, manifest: Manifest) -> list[dict[str, Any]]:
    """The files take turns, so that one with many does not hide the others."""
    if not manifest.rows(REJECTS.name):
        return []
    turn = "row_number() OVER (PARTITION BY file ORDER BY line)"
    query = f"SELECT file, line, reason FROM rejects ORDER BY {turn}, file LIMIT {_REJECTS_SHOWN}"
    with Snapshot(Store(study.home), [manifest], [REJECTS]).connect() as database:
        return list(database.sql(query).to_arrow_table().to_pylist())


def _scores(snapshot: Snapshot) -> dict[str, Any]:
    metadata: dict[str, Any] = {"whole study": dg.MetadataValue.asset(dg.AssetKey("report"))}
    if rows := snapshot.rows(ACCURACY):
        return metadata | {"scores": table_of(_FIGURES, rows), "plot": _plot(snapshot)}
    if snapshot.paths(TRUTHS):
        return metadata | {"no scores": "No incident with a label has a finished attempt."}
    return metadata | {"no scores": "The incidents have no labels to score the attempts against."}


def _plot(snapshot: Snapshot) -> dg.MarkdownMetadataValue:
    from rca_pipeline.report.terminal import score_plot

    encoded = base64.b64encode(score_plot(snapshot).encode()).decode()
    return dg.MetadataValue.md(f"![Scores](data:image/svg+xml;base64,{encoded})")


def table_of(columns: list[str], rows: list[dict[str, Any]]) -> dg.TableMetadataValue:
    def shown(cell: Any) -> Any:
        """Reasons and rejects can quote a log line."""
        if isinstance(cell, str):
            return masked(cell)
        return round(cell, 3) if isinstance(cell, float) else cell

    records = [dg.TableRecord({name: shown(row[name]) for name in columns}) for row in rows]
    return dg.MetadataValue.table(records, dg.TableSchema(list(map(dg.TableColumn, columns))))


def check_specs(stage: Stage) -> list[dg.AssetCheckSpec]:
    tests = {
        _UP_TO_DATE: "Each partition was built from the files, settings, code and tables as they "
        "are now. It names those that were not, and what has changed."
    }
    if REJECTS in stage.writes:
        tests[_READ_WHOLE] = "No file was cut short or left unread, and no record was set aside."
    for table in stage.writes:
        rules = ["Its columns have their types" + ", and it has rows" * (not table.may_be_empty)]
        rules += [rule.words for rule in rules_of(table)]
        heading = f"Great Expectations checks `{table.name}` before it is published:\n"
        tests[f"{table.name}_contract"] = "\n- ".join([heading, *rules])
    return [
        dg.AssetCheckSpec(name, asset=stage.name, description=text) for name, text in tests.items()
    ]


def check_results(
    stage: Stage, plan: Plan, instance: dg.DagsterInstance
) -> Iterator[dg.AssetCheckResult]:
    cells = (cell for cell in all_cells(plan.study) if cell.scope == stage.scope)
    standings = {cell: plan.standing(stage, cell) for cell in cells}
    shown = statuses(instance, stage.name, list(standings))
    rows: list[dict[str, Any]] = [
        {"partition": cell, "state": f"{found.state}", "problem": _outdated(found)}
        for cell, found in standings.items()
        if found.state != State.MISSING or shown[cell] == dg.AssetPartitionStatus.MATERIALIZED
    ]
    yield _result(stage, _UP_TO_DATE, rows, dg.AssetCheckSeverity.WARN)

    if REJECTS in stage.writes:
        rows = [
            {"partition": cell, "problem": problem}
            for cell, found in standings.items()
            for problem in list(_reading_problems(plan, cell, found)) or [""]
            if found.published or problem
        ]
        yield _result(stage, _READ_WHOLE, rows, dg.AssetCheckSeverity.WARN)

    store, checked = Store(plan.study.home), []
    for cell, found in standings.items():
        refusal = store.failure(found.partition) if found.state == State.FAILED else None
        results = (refusal and refusal.checks) or (found.published and found.published.checks)
        checked += [(cell, result) for result in results or []]
    for table in stage.writes:
        rows = [
            {"partition": cell, "rows": result.rows, "problem": "; ".join(result.failures)}
            for cell, result in checked
            if result.table == table.name
        ]
        yield _result(stage, f"{table.name}_contract", rows, dg.AssetCheckSeverity.ERROR)


def _outdated(found: Standing) -> str:
    if found.state in (State.DONE, State.PARTIAL):
        return ""
    return found.reason or "its files are damaged or gone"


def _reading_problems(plan: Plan, cell: Cell, found: Standing) -> Iterator[str]:
    if found.state == State.FAILED:
        yield found.reason
    elif found.published and found.state != State.MISSING:
        for row in first_rejects(plan.study, found.published):
            yield f"{row['file']}, line {row['line']}: {row['reason']}"
        yield from found.published.notes.get("warnings", [])


def _result(
    stage: Stage, name: str, rows: list[dict[str, Any]], severity: dg.AssetCheckSeverity
) -> dg.AssetCheckResult:
    rows = [row | {"partition": str(row["partition"])} for row in rows]
    rows.sort(key=lambda row: not row["problem"])
    problems = [f"{row['partition']}: {row['problem']}" for row in rows if row["problem"]]
    more = [f"And {len(problems) - _MOST_NAMED} more."] if problems[_MOST_NAMED:] else []
    # Dagster shows it as Markdown, and a problem can quote a log line.
    told = re.sub(r"[\\\[<*]", r"\\\g<0>", masked("\n\n".join([*problems[:_MOST_NAMED], *more])))
    verdict = "It holds for all that is built." if rows else "Nothing is built yet."
    return dg.AssetCheckResult(
        asset_key=stage.name,
        check_name=name,
        passed=not problems,
        severity=severity,
        description=told or verdict,
        metadata={"partitions": table_of(list(rows[0]), rows)} if rows else {},
    )
