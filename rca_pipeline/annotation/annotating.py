"""Between the store and the annotators: which attempts, what they were given, and rows."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from typing import NamedTuple, TypeVar

from rca_pipeline.annotation.findings import Assessment, AttemptKey
from rca_pipeline.core.domain import Attempt, Case
from rca_pipeline.core.files import digest
from rca_pipeline.recorded.runs import as_prompted
from rca_pipeline.store.snapshot import Snapshot, read_attempts
from rca_pipeline.store.store import Draft
from rca_pipeline.store.tables import ASSESSMENTS, ATTEMPTS, FINDINGS
from rca_pipeline.study.arms import Arm

Key = TypeVar("Key", bound=Hashable)


class Annotated(NamedTuple):
    key: AttemptKey
    annotator: str
    assessment: Assessment


def as_given(case: Case, arm: Arm, attempt: Attempt) -> Case:
    """The case with only the alerts that this attempt's arm was allowed or shown."""
    allowed = replace(case, history={}).only(arm.allowed_modalities)
    return as_prompted(allowed, attempt) if arm.recordings else allowed


def sample_attempts(snapshot: Snapshot, size: int, seed: int) -> list[AttemptKey]:
    """Of those in which a model wrote something: evenly by dataset, model and workflow."""
    rows = snapshot.rows(ATTEMPTS, [*AttemptKey._fields, "model", "workflow", "calls"])
    strata = {
        AttemptKey.of(row): (row["dataset"], row["model"], row["workflow"])
        for row in rows
        if row["calls"] and row["model"]
    }
    return stratified_sample(strata, size, seed)


def read_chosen(
    snapshot: Snapshot, keys: Iterable[AttemptKey]
) -> Iterator[tuple[AttemptKey, Attempt]]:
    """One partition at a time, so that few transcripts are in memory at once."""
    incidents = defaultdict(set)
    for key in keys:
        incidents[key.dataset, key.arm].add(key.incident)
    for (dataset, arm), chosen in sorted(incidents.items()):
        for attempt in read_attempts(snapshot.only(dataset, arm)):
            if attempt.incident in chosen:
                yield AttemptKey(dataset, arm, attempt.incident), attempt


def add_annotated(draft: Draft, annotated: Iterable[Annotated]) -> None:
    assessments, findings = [], []
    for key, annotator, assessment in annotated:
        whose = {**key._asdict(), "annotator": annotator}
        assessments.append({**whose, "codes": assessment.codes, "detail": assessment.detail})
        findings += [whose | asdict(finding) for finding in assessment.findings]
    draft.add(ASSESSMENTS, assessments)
    draft.add(FINDINGS, findings)
    draft.notes["attempts assessed"] = sum(bool(row["codes"]) for row in assessments)


def stratified_sample(strata: Mapping[Key, Hashable], size: int, seed: int) -> list[Key]:
    """Takes from each stratum in turn. `strata` gives the stratum of each item.

    An item's place depends on the seed and on itself alone. So a smaller sample is the start
    of a larger one, and new items bring no old one into the sample that was not in it before.
    """
    taken: dict[Hashable, int] = defaultdict(int)
    place = {}
    for item in sorted(strata, key=lambda item: digest(seed, item)):
        stratum = strata[item]
        place[item] = (taken[stratum], digest(seed, stratum))
        taken[stratum] += 1
    return sorted(place, key=place.__getitem__)[:size]
