"""The report's folder and its front page. A reader never meets half a page or a dead link."""

import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from rca_pipeline.annotation.rules.rule import known_failures
from rca_pipeline.core.messages import UserError
from rca_pipeline.report.details import DetailPages
from rca_pipeline.report.exports import Part, as_csv, as_latex, as_text, raw_csv
from rca_pipeline.report.questions import accuracy, benchmark, effects, failures, listings
from rca_pipeline.report.rendering import render
from rca_pipeline.report.results import Results, ingested, select
from rca_pipeline.report.sheets import Answer
from rca_pipeline.store.snapshot import Row, Snapshot
from rca_pipeline.store.tables import SMALL_GROUP
from rca_pipeline.study.study import Study

_QUESTIONS = {
    "rq1": ("RQ1", "How accurate are the agents?", accuracy.answer),
    "decide": ("Decide", "Which model, and at what cost?", accuracy.choice),
    "rq2": ("RQ2", "Which modality matters?", effects.answer),
    "rq3": ("RQ3", "Which reasoning failures appear?", failures.prevalence),
    "rq4": ("RQ4", "Do failures cost correctness?", failures.risks),
    "paper": ("Paper", "Do the paper's findings hold here?", listings.paper),
}
_EVIDENCE = {
    "openrca": ("OpenRCA", "The benchmark's breakdowns", benchmark.answer),
    "annotators": ("Annotators", "Can the findings be trusted?", failures.trust),
    "incidents": ("Incidents", "Incidents", listings.incidents),
}


class Section(NamedTuple):
    label: str
    title: str
    answers: dict[str, Answer]
    """By dataset. One that is about the whole study has an empty name."""


def write_report(study: Study, snapshot: Snapshot, folder: Path, last: Collection[str]) -> Row:
    """Write every file aside, move them in, and only then remove those of the `last` report.

    It gives the names of the `files`, and `warnings` for the user.
    """
    aside, names = folder / ".draft", []
    shutil.rmtree(aside, ignore_errors=True)
    aside.mkdir(parents=True)
    try:
        with snapshot.connect() as database:
            datasets = ingested(study, snapshot, database)
            for name, text in _files(Results(study, database, "", snapshot), datasets, aside):
                (aside / name).parent.mkdir(exist_ok=True)
                (aside / name).write_text(text, encoding="utf-8", newline="")
                names.append(name)
        # Other pages link to the incidents, which go first; the front page goes last.
        for name in sorted(names, key=lambda name: not name.startswith("incidents/")):
            (folder / name).parent.mkdir(exist_ok=True)
            (aside / name).replace(folder / name)
    finally:
        shutil.rmtree(aside, ignore_errors=True)
    for name in set(last).difference(names):
        (folder / name).unlink(missing_ok=True)
    warnings = [f"{own.dataset}: {text}" for own in datasets for text in own.stray_labels.values()]
    return {"files": names, "warnings": warnings}


def _files(whole: Results, datasets: Sequence[Results], spool: Path) -> Iterator[tuple[str, str]]:
    for results in datasets:
        # The Dagster UI can build the report alone, after an arm has left the study.
        if gone := {row["arm"] for row in results.rows("rq1")} - {arm.key for arm in results.arms}:
            problem = f"the stored answers to RQ1 to RQ4 still hold the arm '{min(gone)}'"
            remedy = "Run `rca report`, which builds them again first."
            raise UserError(problem, file=whole.study.file, remedy=remedy)
        yield from DetailPages(results, spool).files()
    yield from front_files(whole, datasets)


def front_files(whole: Results, datasets: Sequence[Results]) -> Iterator[tuple[str, str]]:
    """The front page, and the exports of its tables."""
    sections = {}
    for name, (label, title, answer) in (_QUESTIONS | _EVIDENCE).items():
        asked = [own for own in datasets if own.tried] if name in _QUESTIONS else [*datasets, whole]
        if answers := {own.dataset: found for own in asked if (found := answer(own))}:
            sections[name] = Section(label, title, answers)
    if all(2 * len(own.truths) < len(own.cases) for own in datasets):  # Then they come first.
        sections = dict(sorted(sections.items(), key=lambda item: item[0] != "incidents"))
    simulated = {results.dataset for results in datasets if results.facts.simulated}
    exports: dict[str, list[Part]] = {}
    for dataset, found in (item for own in sections.values() for item in own.answers.items()):
        for sheet in found.sheets:
            # Away from the page, a table must carry the warnings that stood around it.
            notes = sheet.notes or found.caveats
            if dataset in simulated and not any("simulated" in note for note in notes):
                notes = [*notes, "The data is simulated."]
            # The study file allows only letters, digits, - and _ in a dataset's name.
            stem = f"tables/{dataset}.{sheet.name}" if dataset else f"tables/{sheet.name}"
            title = f"{dataset}: {sheet.title}" if dataset else sheet.title
            exports[f"{stem}.shown.csv"] = as_csv(sheet)
            exports[f"{stem}.tex"] = as_latex(replace(sheet, notes=notes), title)
            yield f"{stem}.csv", raw_csv(sheet)
    yield from ((name, as_text(parts)) for name, parts in exports.items())
    made_by = select(whole.database, "SELECT DISTINCT product_version FROM attempts ORDER BY ALL")
    page = render(
        "index.html.j2",
        whole=whole,
        datasets=datasets,
        sections=sections,
        questions=[name for name in _QUESTIONS if name in sections],
        simulated=simulated,
        exports=exports,
        failures=known_failures().values(),
        small_group=SMALL_GROUP,
        version=version("rca-pipeline"),
        made_by=[row["product_version"] for row in made_by],
    )
    yield "index.html", page
