"""The report's folder, its front page and the pages below. A reader never meets half a page."""

import shlex
import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from rca_pipeline.annotation.auditor import known_failures
from rca_pipeline.annotation.findings import FAILURES
from rca_pipeline.core.domain import Attempt, Case
from rca_pipeline.core.messages import UserError, track
from rca_pipeline.report.exports import Part, as_csv, as_latex, as_text, raw_csv
from rca_pipeline.report.incident import Review, Within, attempt_section, incident_page
from rca_pipeline.report.questions import accuracy, effects, failures, listings
from rca_pipeline.report.questions.failures import examples_link, group_id
from rca_pipeline.report.rendering import render
from rca_pipeline.report.results import Results, ingested, select
from rca_pipeline.report.sheets import Answer, where
from rca_pipeline.report.wording import arm_name, failure_name
from rca_pipeline.store.snapshot import Row, Snapshot, read_attempts
from rca_pipeline.store.tables import NO_MODEL, POOLED, SCORES, SMALL_GROUP, THE_SIXTEEN
from rca_pipeline.study.arms import Arm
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
    "openrca": ("OpenRCA", "The benchmark's breakdowns", listings.benchmark),
    "annotators": ("Annotators", "Can the findings be trusted?", failures.trust),
    "incidents": ("Incidents", "Incidents", listings.incidents),
}


class _Example(NamedTuple):
    arm: Arm
    link: str
    score: float | None
    finding: Row


class DetailPages:
    """Transcripts are stored by arm and shown by incident. So that only one arm's are in memory,
    each attempt's section waits in its incident's file under `spool`."""

    def __init__(self, results: Results, spool: Path) -> None:
        self._results, self._spool = results, spool
        self._findings = _by_attempt(results.rows("findings"))
        self._assessments = _by_attempt(results.rows("assessments"))
        self._examples: dict[tuple[str, str], list[_Example]] = defaultdict(list)
        self._blamed: dict[str, Counter[str]] = defaultdict(Counter)

    def files(self) -> Iterator[tuple[str, str]]:
        results = self._results
        for arm in track(results.arms, f"Transcripts of {results.dataset}"):
            yield results.page("arms", arm.key), self._arm_page(arm)
        shares = results.rows("rq3")
        for annotator, failure in self._examples:
            page = examples_link(results, annotator, failure).partition("#")[0]
            rows = where(shares, annotator=annotator, failure=failure)
            yield page, self._examples_page(annotator, failure, rows)
        paths = ["", *(results.page("incidents", name) for name in results.cases), ""]
        listing = f"index.html#{results.dataset}.incidents-rows"
        for at, case in enumerate(results.cases.values(), start=1):
            links = {"Report": "index.html", "All incidents": listing}
            links |= {"Earlier": paths[at - 1], "Later": paths[at + 1]}
            yield paths[at], self._incident_page(case, links)

    def _arm_page(self, arm: Arm) -> str:
        results, own = self._results, self._results.snapshot.only(self._results.dataset, arm.key)
        scores: dict[str, dict[str, float]] = defaultdict(dict)
        for row in own.rows(SCORES, ["incident", "metric", "value"]):
            scores[row["incident"]][row["metric"]] = row["value"]
        attempts = {attempt.incident: attempt for attempt in read_attempts(own)}
        lines = []
        for name in filter(attempts.__contains__, results.cases):
            found = self._assessments[arm.key, name], self._findings[arm.key, name]
            review = Review(scores[name], *found, results.near_chance)
            self._set_aside(arm, attempts[name], review)
            lines.append((attempts[name], review))
        annotators = {row["annotator"] for _, review in lines for row in review.assessments}
        return render(
            "arm.html.j2",
            results=results,
            arm=arm,
            lines=lines,
            replicates=next(
                row["arms"] for row in results.tried.values() if arm.key in row["arms"]
            ),
            warnings=[text for name, text in results.near_chance.items() if name in annotators],
        )

    def _set_aside(self, arm: Arm, attempt: Attempt, review: Review) -> None:
        results, name = self._results, attempt.incident
        truths = results.truths.get(name, ())
        section = attempt_section(results.cases[name], truths, arm, attempt, review)
        with self._spooled(name).open("a", encoding="utf-8") as file:
            file.write(section)
        self._blamed[name].update(cause.location for cause in attempt.hypotheses[:1])
        firsts: dict[tuple[str, str], _Example] = {}
        for number, finding in enumerate(review.findings, start=1):
            link = f"{results.page('incidents', name)}#arm-{arm.key}-{number}"
            example = _Example(arm, link, review.scores.get(results.headline), finding)
            code = finding["code"]
            for failure in (
                (code, FAILURES[code].category, "any") if code in THE_SIXTEEN else [code]
            ):
                firsts.setdefault((finding["annotator"], failure), example)
        for key, example in firsts.items():
            self._examples[key].append(example)

    def _examples_page(self, annotator: str, failure: str, shares: list[Row]) -> str:
        pools_models = any(row["model"] not in (POOLED, NO_MODEL) for row in shares)

        def groups_of(arm: Arm) -> str:
            model = arm.model or NO_MODEL
            groups = [(model, arm.workflow), (model, POOLED), (POOLED, arm.workflow)]
            groups += [(POOLED, POOLED)] if arm.model or not pools_models else []
            return " ".join(group_id(*group) for group in groups)

        kind = "any reasoning" if failure == "any" else f"a {failure}"
        is_code = failure in known_failures()
        return render(
            "examples.html.j2",
            results=self._results,
            annotator=annotator,
            title=failure_name(failure) if is_code else f"Attempts with {kind} failure",
            definition=FAILURES[failure].definition if failure in FAILURES else "",
            groups={group_id(row["model"], row["workflow"]): row for row in shares},
            examples=self._examples[annotator, failure],
            groups_of=groups_of,
        )

    def _incident_page(self, case: Case, links: dict[str, str]) -> str:
        results, name = self._results, case.incident.id
        spooled = self._spooled(name)
        sections = Markup(spooled.read_text(encoding="utf-8") if spooled.exists() else "")
        spooled.unlink(missing_ok=True)
        arm, attempt = results.diagnoses.get(name, (None, None))
        options = ["--dataset", results.dataset] if len(results.study.datasets) > 1 else []
        first = attempt.hypotheses[0].location if attempt and attempt.hypotheses else ""
        options += ["--location", first if first in case.candidates else "NAME"]
        # An id that begins with a hyphen would be taken for an option.
        words = [*options, "--", name] if name.startswith("-") else [name, *options]
        return incident_page(
            case,
            attempt,
            arm_name(arm) if arm else "",
            [results.stray_labels[name]] if name in results.stray_labels else [],
            within=Within(
                results.truths.get(name, ()),
                self._blamed[name],
                sections,
                links,
                shlex.join(["rca", "label", str(results.study.file), *words]),
            ),
        )

    def _spooled(self, incident: str) -> Path:
        return self._spool / Path(self._results.page("incidents", incident)).name


def _by_attempt(rows: list[Row]) -> dict[tuple[str, str], list[Row]]:
    found = defaultdict(list)
    for row in rows:
        found[row["arm"], row["incident"]].append(row)
    return found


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
