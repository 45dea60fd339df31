"""Writing a study's OpenRCA queries and answers in the benchmark's own files."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rca_pipeline.core.files import write_atomically
from rca_pipeline.core.text import spreadsheet_safe
from rca_pipeline.openrca.formats import COLUMNS, scoring_points, write_prediction
from rca_pipeline.store.labels import read_truths
from rca_pipeline.store.snapshot import Snapshot, read_attempts, read_facts, read_incidents
from rca_pipeline.store.tables import INCIDENTS
from rca_pipeline.study.study import Study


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
    yield _write(folder / "query.csv", COLUMNS, queries), len(queries), len(queries)

    for arm in arms:
        attempts = read_attempts(data.only(dataset, arm), transcripts=False)
        if not attempts:
            continue
        answers = {attempt.incident: attempt.hypotheses for attempt in attempts}
        rows = []
        for row_id, incident in enumerate(incidents):
            task = incident.task
            prediction = write_prediction(answers.get(incident.id, ()), task.elements, zone)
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
