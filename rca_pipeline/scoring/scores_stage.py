"""Scores: each attempt against the labels, and each arm's accuracy."""

from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from rca_pipeline.core.domain import NOT_RUN, Attempt, Case, facts_for
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.truth import Truth
from rca_pipeline.pipeline.stage import Job, Stage
from rca_pipeline.scoring.ranked import as_scored
from rca_pipeline.scoring.score import SCORERS, outside_scores
from rca_pipeline.store import snapshot
from rca_pipeline.store.cases import CASE_TABLES, read_cases
from rca_pipeline.store.labels import read_truths
from rca_pipeline.store.store import Draft
from rca_pipeline.store.tables import ACCURACY, ATTEMPTS, SCORES, TRUTHS


def build(job: Job, draft: Draft) -> None:
    # Built-in scores need no alerts or transcripts, which take longer to read than to score.
    reads_all = bool(outside_scores())
    cases = read_cases(job.data) if reads_all else _without_alerts(job)
    attempts = snapshot.read_attempts(job.data, transcripts=reads_all)
    scored = score_attempts(attempts, cases, read_truths(job.data), bool(job.arm.recordings))
    not_run = sum(attempt.status == NOT_RUN for attempt in attempts)
    arm = {"dataset": job.dataset, **job.arm.columns(), "errors": not_run}
    draft.add(SCORES, (arm | row for row in scored.scores))
    draft.add(ACCURACY, (arm | row for row in scored.accuracy))


def _without_alerts(job: Job) -> list[Case]:
    facts, incidents = snapshot.read_facts(job.data), snapshot.read_incidents(job.data)
    graphs = snapshot.read_incident_graphs(job.data, incidents)
    return [Case(asked, facts_for(asked, facts), (), graphs[asked.id]) for asked in incidents]


class Scored(NamedTuple):
    scores: list[snapshot.Row]
    accuracy: list[snapshot.Row]


def score_attempts(
    attempts: Sequence[Attempt],
    cases: Sequence[Case],
    truths: Mapping[str, Sequence[Truth]],
    is_recorded: bool = False,
) -> Scored:
    """Every labelled incident that the arm ran counts, and what it failed to answer is a miss."""
    from rca_pipeline.scoring.statistics import Sample  # It loads numpy.

    ran = {attempt.incident: attempt for attempt in attempts if attempt.status != NOT_RUN}
    labelled = [case for case in cases if _is_labelled(case, truths.get(case.incident.id, ()))]
    if not (cases := [case for case in labelled if case.incident.id in ran]):
        return Scored([], [])
    kind = cases[0].incident.task.kind
    codes = {key: scorer.code for key, scorer in SCORERS.items() if kind in scorer.tasks}
    families = {key: code(cases, truths) for key, code in codes.items() if isinstance(code, type)}
    by_metric = defaultdict(list)
    for case in cases:
        attempt = as_scored(case, ran[case.incident.id], is_recorded)
        for key in codes:
            for mark in _marks(key, families.get(key), case, attempt, truths[attempt.incident]):
                by_metric[mark["metric"]].append(mark)
    constant = ChainMap(*(family.constant() for family in families.values()))
    accuracy = []
    for metric, marks in by_metric.items():
        sample, chances = Sample([mark["fault"] for mark in marks]), [m["chance"] for m in marks]
        accuracy.append(
            {
                "metric": metric,
                **sample.share([mark["value"] for mark in marks])._asdict(),
                "n": len(marks),
                "missing": len(labelled) - len(cases),
                "faults": sample.faults,
                "chance": None if None in chances else fmean(chances),
                "constant": constant.get(metric),
            }
        )
    return Scored([mark for marks in by_metric.values() for mark in marks], accuracy)


def _marks(
    key: str, family: Any, case: Case, attempt: Attempt, truths: Sequence[Truth]
) -> Iterator[snapshot.Row]:
    """What one registered score gives one attempt, and what it gives the two guesses."""
    scorer, shared = SCORERS[key], {"incident": attempt.incident, "fault": case.incident.original}
    try:
        if family:
            values, chance = family.score(case, attempt.hypotheses), family.chance(case)
        else:
            values, chance = {key: scorer.code(case, attempt, truths)}, {}
        constant = {} if scorer.is_outside else family.constant_on(case)
        for metric, value in values.items():
            # Were a failure left out, it would raise the score.
            value = 0 if value is None and not attempt.hypotheses else value
            if value is None:
                continue
            if not (hasattr(value, "__float__") and 0 <= value <= 1):
                raise ValueError(f"it gave {value!r:.60}")
            guesses = {"chance": chance.get(metric), "constant": constant.get(metric)}
            yield {**shared, "metric": metric, "value": float(value), **guesses}
    except Exception as error:
        if not scorer.is_outside:
            raise
        problem = f"the score '{key}' failed on incident {attempt.incident} ({error!r})"
        remedy = "It must return a number from 0 to 1 or None, also for an attempt with no answer."
        raise UserError(problem, file=scorer.code.__module__, remedy=remedy) from None


def _is_labelled(case: Case, truths: Sequence[Truth]) -> bool:
    asks_time = "time" in case.incident.task.elements
    return any(truth.location or truth.fault_type or (asks_time and truth.time) for truth in truths)


STAGE = Stage(
    "scores",
    "scoring",
    "Hits and misses, and accuracy with its interval beside chance and the best constant guess.",
    "arm",
    build,
    reads=(*CASE_TABLES, TRUTHS, ATTEMPTS),
    writes=(SCORES, ACCURACY),
    inputs=lambda job: {"the arm's settings": job.arm.columns()},
    calls=lambda job: map(SCORERS.code, SCORERS),
)
