"""How far an annotator agrees with planted failures and with labels, code by code."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from rca_pipeline.annotation.annotating import read_chosen
from rca_pipeline.annotation.annotator import Assessment, AttemptKey
from rca_pipeline.annotation.validation.people import Labels, name_prefix, transcript_name
from rca_pipeline.annotation.validation.planting import Planted
from rca_pipeline.store.snapshot import Row, Snapshot
from rca_pipeline.store.tables import ASSESSMENTS, ATTEMPTS, FINDINGS

MEASURED = Path(__file__).with_name("measured.yaml")
POOLED = "all"
_SLIGHT_KAPPA = 0.2
_SIGNIFICANCE = 0.01

Comparison = tuple[Collection[str], Collection[str], Collection[str]]
"""For one transcript: the codes assessed, those found, and those that the reference has."""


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
