"""The benchmark's own files: scoring predictions without a study, and writing a study's answers."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path
from statistics import fmean, median
from typing import Any

from rca_pipeline.core.files import write_atomically
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.text import spreadsheet_safe
from rca_pipeline.core.typed_files import Row, read_table
from rca_pipeline.openrca import formats
from rca_pipeline.openrca.scorer import PUBLISHED_CHANCE, Query, read_queries, score, scoring_points
from rca_pipeline.store.labels import read_truths
from rca_pipeline.store.snapshot import Snapshot, read_attempts, read_facts, read_incidents
from rca_pipeline.store.tables import INCIDENTS
from rca_pipeline.study.study import Study


@dataclass(frozen=True)
class ScoredRow:
    system: str
    replicate: int
    row_id: int
    task: str
    scores: dict[str, float]

    @property
    def level(self) -> str:
        return formats.LEVELS[len(formats.TASKS[self.task]) - 1]


def score_files(
    prediction_files: Sequence[Path], query_files: Sequence[Path]
) -> tuple[list[ScoredRow], list[str]]:
    """The rows and any warnings. A query file that is named again marks a replicate."""
    if len(prediction_files) != len(query_files):
        raise UserError(
            f"-p names {len(prediction_files)} files and -q names {len(query_files)}",
            remedy="Give one query file for each prediction file, in the same order.",
        )
    runs: dict[Path, list[Path]] = defaultdict(list)
    for predictions, queries in zip(prediction_files, query_files, strict=True):
        runs[queries.resolve()].append(predictions)
    if len({len(files) for files in runs.values()}) > 1:
        remedy = "Give the same number of prediction files for each query file."
        raise UserError("the query files have different numbers of replicates", remedy=remedy)

    scored, warnings = [], []
    for (query_file, files), system in zip(runs.items(), _names(list(runs)), strict=True):
        # Both files give times on the same clock, so any one zone will do.
        asked = read_queries(query_file, UTC)
        for replicate, file in enumerate(files, start=1):
            rows = _prediction_rows(file, query_file, len(asked))
            warnings += _doubts(file, rows, asked)
            for row_id, (row, query) in enumerate(zip(rows, asked, strict=True)):
                scores = score(
                    query.task, formats.read_prediction(row["prediction"], UTC), query.truths
                )
                scored.append(ScoredRow(system, replicate, row_id, query.name, scores))
    return scored, warnings


def summarise(rows: Sequence[ScoredRow]) -> dict[str, Any]:
    """Counts, whole and in parts. Each figure is the median of the replicates."""

    def by(part_of: Callable[[ScoredRow], str], parts: Sequence[str]) -> dict[str, Any]:
        groups = {part: [row for row in rows if part_of(row) == part] for part in parts}
        return {part: _counts(group) for part, group in groups.items() if group}

    elements = {}
    for element in formats.ELEMENTS:
        if asked := [row for row in rows if element in row.scores]:
            runs = _replicates(asked)
            accuracy = median(fmean(row.scores[element] for row in run) for run in runs)
            chance = PUBLISHED_CHANCE[element]
            figures = {"accuracy": accuracy, "chance": chance, "gain": accuracy - chance}
            elements[element] = {"n": len(runs[0]), **figures}
    return {
        **_counts(rows),
        "replicates": len(_replicates(rows)),
        "by_level": by(lambda row: row.level, formats.LEVELS),
        "by_task": by(lambda row: row.task, list(formats.TASKS)),
        "by_system": by(lambda row: row.system, [row.system for row in rows if not row.row_id]),
        "elements": elements,
    }


def _replicates(rows: Sequence[ScoredRow]) -> list[list[ScoredRow]]:
    numbers = sorted({row.replicate for row in rows})
    return [[row for row in rows if row.replicate == number] for number in numbers]


def _counts(rows: Sequence[ScoredRow]) -> dict[str, float]:
    runs = _replicates(rows)
    counts: dict[str, float] = {"n": len(runs[0])}
    for verdict in ("correct", "partial"):
        middle = median(sum(row.scores[verdict] for row in run) for run in runs)
        counts[verdict] = int(middle) if middle.is_integer() else middle
    return counts


def _names(files: Sequence[Path]) -> list[str]:
    """The benchmark keeps each system's queries in a folder of its name."""
    names = [file.parent.name if file.stem == "query" else file.stem for file in files]
    return names if len(set(names)) == len(names) else [str(file) for file in files]


def _prediction_rows(file: Path, query_file: Path, wanted: int) -> list[Row]:
    table = read_table(file, ["prediction"], ["row_id", "instruction"], keep_empty=True)
    rows = list(table.rows)
    if "row_id" in table.columns:
        by_id: dict[float, Row] = {}
        for row in filter(lambda row: any(row.cells.values()), rows):
            first = by_id.setdefault(table.number(row, "row_id"), row)
            if first is not row:
                problem = f"{row['row_id']} is also the row_id of line {first.line}"
                raise row.error("row_id", problem, "Keep one prediction for each query.")
        rows = [by_id[row_id] for row_id in sorted(by_id)]
    if len(rows) != wanted:
        raise UserError(
            f"holds {len(rows)} predictions, but {query_file} holds {wanted} queries",
            file=file,
            place="column prediction",
            remedy="Give -p and -q in the same order, and keep a row for an unanswered query.",
        )
    return rows


def _doubts(file: Path, rows: Sequence[Row], queries: Sequence[Query]) -> list[str]:
    pairs = zip(rows, queries, strict=True)
    doubts = {
        "answer another instruction than their query's; check the order of the files": [
            row
            for row, query in pairs
            if row["instruction"] and row["instruction"].split() != query.row["instruction"].split()
        ],
        "name no failure in the benchmark's form, and score 0": [
            row
            for row in rows
            if row["prediction"] and not formats.read_prediction(row["prediction"], UTC)
        ],
        "have extra keys or keys out of order, which the official scorer would not read": [
            row for row in rows if not formats.is_in_official_form(row["prediction"])
        ],
    }
    return [
        f"{file}: {len(found)} predictions, first at line {found[0].line}, {doubt}."
        for doubt, found in doubts.items()
        if found
    ]


def export(
    study: Study, dataset: str, arms: Iterable[str], folder: Path
) -> Iterator[tuple[Path, int, int]]:
    """Write `query.csv`, and a file for each arm that has run, with a row for every query.

    Yields each file, its rows and how many of them are filled.
    """
    data = Snapshot.of(study, dataset)
    if not data.rows(INCIDENTS, ["incident"]):
        return
    # The ids of queries that were read from a file hold their row.
    incidents = sorted(read_incidents(data), key=lambda query: (len(query.id), query.id))
    zone, truths = read_facts(data).zone, read_truths(data)
    queries = [
        (
            query.task.name,
            query.task.instruction,
            scoring_points(query.task, truths[query.id], zone),
        )
        for query in incidents
    ]
    yield _write(folder / "query.csv", formats.COLUMNS, queries), len(queries), len(queries)

    for arm in arms:
        attempts = read_attempts(data.only(dataset, arm), transcripts=False)
        if not attempts:
            continue
        answers = {attempt.incident: attempt.hypotheses for attempt in attempts}
        rows = []
        for row_id, incident in enumerate(incidents):
            task = incident.task
            prediction = formats.write_prediction(answers.get(incident.id, ()), task.elements, zone)
            rows.append((row_id, task.name, task.instruction, prediction))
        columns = ("row_id", "task_index", "instruction", "prediction")
        filled = sum(bool(row[-1]) for row in rows)
        yield _write(folder / f"{arm}.csv", columns, rows), len(rows), filled


def _write(file: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([columns, *([spreadsheet_safe(cell) for cell in row] for row in rows)])
    write_atomically(file, text.getvalue())
    return file
