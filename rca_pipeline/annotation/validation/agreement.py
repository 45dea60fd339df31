"""How far an annotator agrees with planted failures and with people's labels, code by code; and
the sheets in which people give those labels.
"""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml
from pydantic import TypeAdapter, ValidationError

from rca_pipeline.annotation.annotating import read_chosen
from rca_pipeline.annotation.findings import CODES, FAILURES, Assessment, AttemptKey
from rca_pipeline.annotation.transcript import full_text
from rca_pipeline.annotation.validation.planting import Planted
from rca_pipeline.core.domain import Attempt
from rca_pipeline.core.files import digest, write_atomically
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.text import printable
from rca_pipeline.core.typed_files import read_table
from rca_pipeline.store.snapshot import Row, Snapshot
from rca_pipeline.store.tables import ASSESSMENTS, ATTEMPTS, FINDINGS

MEASURED = Path(__file__).with_name("measured.yaml")
POOLED = "all"
_SLIGHT_KAPPA = 0.2
_SIGNIFICANCE = 0.01

Comparison = tuple[Collection[str], Collection[str], Collection[str]]
"""For one transcript: the codes assessed, those found, and those that the reference has."""

Labels = dict[str, list[str]]
"""The codes that people found, by transcript name. An empty list means clean."""

SHEET = "labels.csv"
_STORED = "labels.json"
_CODE = re.compile(r"(?:rf\W?)?(\d{1,2})")
_HOW_TO = "Write codes such as 'RF-01, RF-05', or 'none' for a clean transcript."


@dataclass(frozen=True)
class Agreement:
    """A ratio whose denominator is zero is None."""

    hits: int
    false_alarms: int
    misses: int
    rejections: int

    @property
    def n(self) -> int:
        return self.hits + self.false_alarms + self.misses + self.rejections

    @property
    def positives(self) -> int:
        return self.hits + self.misses

    @property
    def precision(self) -> float | None:
        return self.hits / flagged if (flagged := self.hits + self.false_alarms) else None

    @property
    def recall(self) -> float | None:
        return self.hits / self.positives if self.positives else None

    @property
    def kappa(self) -> float | None:
        from statsmodels.stats.inter_rater import cohens_kappa

        is_defined = self.n not in (self.hits, self.rejections)
        return float(cohens_kappa(self._table, return_results=False)) if is_defined else None

    @property
    def near_chance(self) -> bool:
        """Its agreement is slight, or guessing does as well too often (Fisher's exact test)."""
        from scipy.stats import fisher_exact

        is_luck = fisher_exact(self._table, alternative="greater").pvalue > _SIGNIFICANCE
        return bool(is_luck) or (self.kappa or 0) < _SLIGHT_KAPPA

    @property
    def _table(self) -> list[list[int]]:
        return [[self.hits, self.false_alarms], [self.misses, self.rejections]]


def agreement_by_code(comparisons: Iterable[Comparison]) -> dict[str, Agreement]:
    """A code counts only in the transcripts that were assessed for it."""
    cells: dict[str, Counter[tuple[bool, bool]]] = defaultdict(Counter)
    for assessed, found, reference in comparisons:
        for code in assessed:
            for group in (code, POOLED):
                cells[group][code in found, code in reference] += 1
    return {
        code: Agreement(n[True, True], n[True, False], n[False, True], n[False, False])
        for code, n in sorted(cells.items())
    }


def measured() -> dict[str, Agreement]:
    """The auditor on real transcripts that its rules were not developed on."""
    return {
        code: Agreement(**cells) for code, cells in yaml.safe_load(MEASURED.read_bytes()).items()
    }


def quality_rows(annotator: str, reference: str, by_code: dict[str, Agreement]) -> list[Row]:
    """In the columns of the table `annotator_quality`."""
    measures = ("n", "positives", "precision", "recall", "kappa", "near_chance")
    return [
        {"annotator": annotator, "reference": reference, "code": code}
        | {name: getattr(agreement, name) for name in measures}
        for code, agreement in by_code.items()
    ]


def against_planted(
    annotator: str, planted: Sequence[Planted], assessments: Sequence[Assessment]
) -> list[Row]:
    comparisons = (
        (assessment.codes, assessment.found, (example.code or "", *example.entails))
        for example, assessment in zip(planted, assessments, strict=True)
    )
    return quality_rows(annotator, "planted", agreement_by_code(comparisons))


def labelled_attempts(snapshot: Snapshot, labels: Labels) -> dict[AttemptKey, str]:
    """The attempts whose transcripts are still the ones that were labelled, with their names."""
    if not labels:
        return {}
    prefixes = {name.rpartition("-")[0] for name in labels}
    keys = map(AttemptKey.of, snapshot.rows(ATTEMPTS, list(AttemptKey._fields)))
    attempts = read_chosen(snapshot, (key for key in keys if name_prefix(key) in prefixes))
    names = {key: transcript_name(key, attempt) for key, attempt in attempts}
    return {key: name for key, name in names.items() if name in labels}


def against_people(snapshot: Snapshot, labels: dict[AttemptKey, list[str]]) -> list[Row]:
    if not labels:
        return []
    found = defaultdict(set)
    for row in snapshot.rows(FINDINGS, [*AttemptKey._fields, "annotator", "code"]):
        found[AttemptKey.of(row), row["annotator"]].add(row["code"])
    comparisons: dict[str, list[Comparison]] = defaultdict(list)
    for row in snapshot.rows(ASSESSMENTS):
        if (key := AttemptKey.of(row)) in labels:
            annotator = row["annotator"]
            comparisons[annotator].append((row["codes"], found[key, annotator], labels[key]))
    return [
        row
        for name in sorted(comparisons)
        for row in quality_rows(name, "people", agreement_by_code(comparisons[name]))
    ]


def name_prefix(key: AttemptKey) -> str:
    """It hides the model from the reader, and no spreadsheet takes it for a number."""
    return f"t-{digest(key)[:10]}"


def transcript_name(key: AttemptKey, attempt: Attempt) -> str:
    """It changes with the transcript, so a label never passes to a later run of the same arm."""
    return f"{name_prefix(key)}-{digest(full_text(attempt))[:4]}"


def export_sample(folder: Path, attempts: Mapping[AttemptKey, Attempt]) -> Path:
    sheet = folder / SHEET
    if sheet.exists():
        raise UserError("may hold someone's labels", file=sheet, remedy="Choose another folder.")
    named = {transcript_name(key, attempt): attempt for key, attempt in attempts.items()}
    for name, attempt in named.items():
        write_atomically(folder / "transcripts" / f"{name}.txt", printable(full_text(attempt)))
    write_atomically(folder / "guide.txt", _guide())
    with sheet.open("w", newline="", encoding="utf-8") as file:
        rows = ([name, "", ""] for name in sorted(named))
        csv.writer(file).writerows([["transcript", "failures", "notes"], *rows])
    return sheet


def read_sheet(file: Path) -> Labels:
    """A row whose failures are left empty is not labelled yet, which is not clean."""
    labels: Labels = {}
    table = read_table(file, required=["transcript", "failures"])
    for row in (row for row in table.rows if row["failures"]):
        name = row.need("transcript").casefold().removesuffix(".txt")
        try:
            codes = _codes(row["failures"])
        except ValueError as error:
            raise row.error("failures", str(error), _HOW_TO) from None
        if labels.setdefault(name, codes) != codes:
            raise row.error("transcript", f"{name} has other labels above", "Keep one row for it.")
    if not labels:
        raise UserError("no transcript is labelled", file=file, place="failures", remedy=_HOW_TO)
    return labels


def stored_labels(home: Path) -> Labels:
    file = home / _STORED
    try:
        return TypeAdapter(Labels).validate_json(file.read_bytes()) if file.exists() else {}
    except ValidationError:
        remedy = "Remove it, and run `rca labels import` again."
        raise UserError("is damaged", file=file, remedy=remedy) from None


def store_labels(home: Path, labels: Labels) -> None:
    """Beside those of other transcripts."""
    merged = TypeAdapter(Labels).dump_json(stored_labels(home) | labels, indent=1)
    write_atomically(home / _STORED, merged.decode())


def _codes(cell: str) -> list[str]:
    text = cell.casefold()
    if text.strip(".") in ("none", "clean"):
        return []
    codes = {f"RF-{int(number):02}" for number in _CODE.findall(text)}
    # Bare numbers will not do: a spreadsheet turns "1,10" into "1,1".
    is_list = re.fullmatch(rf"(?=rf)(?:{_CODE.pattern}(?!\d)(?:[\s,;./+&]|and)*)+", text)
    if not is_list or not codes.issubset(CODES):
        raise ValueError(f"'{cell}' is not a list of codes from {CODES[0]} to {CODES[-1]}")
    return sorted(codes)


def _guide() -> str:
    lines = (
        f"{failure.code} {failure.name}: the model {failure.definition}."
        for failure in FAILURES.values()
    )
    return (
        f"Read each file in transcripts/, and fill in its row of {SHEET}.\n{_HOW_TO}\n"
        "Leave a row empty if you did not read it. A wrong conclusion is not a failure in itself.\n"
        f"Then run: rca labels import STUDY {SHEET}\n\n" + "\n".join(lines) + "\n"
    )
