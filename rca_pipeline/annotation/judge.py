"""The LLM judge: three passes over each transcript of a sample, each for one group of failures.
The judge replies of recorded runs are imported beside its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel, Field, create_model

from rca_pipeline.annotation.annotating import Annotated, as_given, read_chosen, sample_attempts
from rca_pipeline.annotation.findings import (
    FAILURES,
    MAX_SEVERITY,
    Assessment,
    AttemptKey,
    Failure,
    Finding,
    Reach,
)
from rca_pipeline.annotation.recorded_replies import match_replies, read_replies, reply_files
from rca_pipeline.annotation.transcript import find_quote, full_text
from rca_pipeline.core.domain import Attempt, Case, Message
from rca_pipeline.llm import backend
from rca_pipeline.llm.models import Model, map_in_flight, open_model
from rca_pipeline.llm.session import Session
from rca_pipeline.store.cases import read_cases
from rca_pipeline.store.labels import read_truths
from rca_pipeline.store.snapshot import Snapshot, read_attempts
from rca_pipeline.store.store import Draft
from rca_pipeline.study.running import JudgeSpec
from rca_pipeline.study.study import Study

_PASSES: tuple[Reach, ...] = ("hypothesis", "transcript", "cross-cutting")
_PROMPTS = Environment(
    loader=PackageLoader("rca_pipeline.annotation", "prompts"),
    undefined=StrictUndefined,
    trim_blocks=True,
)


class Verdict(BaseModel):
    """The quote and the reason come first, so that the code follows from them."""

    quote: str
    reason: str
    code: str
    severity: int = Field(ge=1, le=MAX_SEVERITY)
    affects_top: bool


class Verdicts(BaseModel):
    findings: list[Verdict]


@dataclass(frozen=True)
class Judge:
    model: Model
    spec: JudgeSpec
    truth_of: Callable[[Case], str] = lambda case: ""
    """The true fault in words. A blind judge never calls it."""

    @property
    def name(self) -> str:
        return self.spec.model

    def assess(self, case: Case, attempt: Attempt) -> Assessment:
        """A pass that gets no usable reply leaves its codes not assessed."""
        session = Session(self.model)
        truth = "" if self.spec.blind else self.truth_of(case)
        codes: list[str] = []
        verdicts: list[Verdict] = []
        notes = []
        for scope in _PASSES:
            failures = _applicable(scope, attempt)
            try:
                verdicts += self._pass(session, attempt, truth, failures) if failures else []
                codes += [failure.code for failure in failures]
            except backend.ContextOverflowError as error:
                notes.append(f"The transcript is too long for the judge. {error}")
                break
            except backend.NoAnswerError as error:
                notes.append(f"The {scope} pass gave no verdict. {error}")
        findings = [finding for given in verdicts if (finding := _finding(given, attempt))]
        if voided := len(verdicts) - len(findings):
            notes.append(f"Voided {voided} of {len(verdicts)} findings: no such quote.")
        return Assessment(tuple(sorted(codes)), tuple(dict.fromkeys(findings)), " ".join(notes))

    def _pass(
        self, session: Session, attempt: Attempt, truth: str, failures: Sequence[Failure]
    ) -> list[Verdict]:
        # The question comes last, so an engine that keeps its prefix reads the transcript once.
        question = _PROMPTS.get_template("judge_pass.j2").render(
            transcript=full_text(attempt),
            truth=truth,
            failures=failures,
            most=self.spec.max_findings,
        )
        role = _PROMPTS.get_template("judge_role.j2").render()
        messages = [Message(role="system", content=role), Message(role="user", content=question)]
        shape = _shape(tuple(failure.code for failure in failures), self.spec.max_findings)

        def misquotes(verdicts: Verdicts) -> list[str]:
            return [
                f'The transcript does not say "{verdict.quote[:120]}". Copy its words exactly, or '
                "leave this finding out and keep the others."
                for verdict in verdicts.findings
                if not find_quote(verdict.quote, attempt)
            ]

        verdicts, _ = session.ask(messages, shape, check=misquotes, max_tokens=self.spec.max_tokens)
        return verdicts.findings


def _applicable(scope: Reach, attempt: Attempt) -> list[Failure]:
    """An attempt that never answered can be judged on its conduct alone."""
    return [
        failure
        for failure in FAILURES.values()
        if failure.scope == scope
        and (attempt.hypotheses or (scope != "hypothesis" and failure.category != "format"))
    ]


@cache
def _shape(codes: tuple[str, ...], most: int) -> type[Verdicts]:
    code: Any = Literal[codes]
    verdict: Any = create_model("Verdict", __base__=Verdict, code=(code, ...))
    return create_model(
        "Verdicts", __base__=Verdicts, findings=(list[verdict], Field(max_length=most))
    )


def _finding(verdict: Verdict, attempt: Attempt) -> Finding | None:
    quote = find_quote(verdict.quote, attempt)
    if quote is None:
        return None
    severity = max(verdict.severity, FAILURES[verdict.code].least_severity)
    place = (verdict.affects_top, quote.rank, quote.message)
    return Finding(verdict.code, severity, quote.text, verdict.reason, *place)


def judge_sample(study: Study, spec: JudgeSpec, data: Snapshot, draft: Draft) -> list[Annotated]:
    @cache
    def cases(dataset: str) -> dict[str, Case]:
        return {case.incident.id: case for case in read_cases(data.only(dataset))}

    def truth_of(case: Case) -> str:
        truths = read_truths(data.only(case.incident.dataset)).get(case.incident.id, [])
        return "; ".join(
            " at ".join(filter(None, (truth.fault_type, truth.location))) for truth in truths
        )

    chosen = dict(read_chosen(data, sample_attempts(data, spec.sample, spec.seed)))
    subjects = [
        (as_given(cases(key.dataset)[key.incident], study.arms[key.arm], attempt), attempt)
        for key, attempt in chosen.items()
    ]
    judge = Judge(open_model(study.models[spec.model], study.home), spec, truth_of)
    assessments = assess_all(study, judge, subjects, draft)
    if unread := sum(not assessment.codes for assessment in assessments):
        draft.notes.setdefault("warnings", []).append(
            f"The judge could not assess {unread} of {len(assessments)} transcripts. "
            "The view assessments says why."
        )
    return [Annotated(key, judge.name, made) for key, made in zip(chosen, assessments, strict=True)]


def assess_all(
    study: Study, judge: Judge, subjects: Sequence[tuple[Case, Attempt]], draft: Draft
) -> list[Assessment]:
    """A call that fails leaves its transcript not assessed, and the partition to be run again."""

    def assess(subject: tuple[Case, Attempt]) -> Assessment:
        try:
            return judge.assess(*subject)
        except backend.BudgetSpentError as error:
            draft.notes["unfinished"] = "The budget stopped the judge; the next run goes on."
            return Assessment(detail=str(error))
        except backend.ModelCallError as error:
            draft.notes["error"] = f"A call to the judge failed; the next run tries again. {error}"
            return Assessment(detail=str(error))

    in_flight = study.models[judge.name].at_once
    assessments = map_in_flight(assess, subjects, in_flight, f"{judge.name} as judge")
    if "unfinished" in draft.notes:
        draft.notes.setdefault("warnings", []).append(draft.notes["unfinished"])
    return assessments


def import_replies(study: Study, data: Snapshot, draft: Draft) -> list[Annotated]:
    replies = [reply for file in reply_files(study) for reply in read_replies(file)]
    if not replies:
        return []
    matches = match_replies(replies, _recorded_attempts(study, data))
    draft.notes["recorded replies matched"] = f"{len(matches)} of {len(replies)}"
    return [
        Annotated(key, matches[key].annotator, matches[key].assessment(attempt))
        for key, attempt in read_chosen(data, matches)
    ]


def _recorded_attempts(study: Study, data: Snapshot) -> Iterator[tuple[AttemptKey, Attempt]]:
    for dataset, arm in study.grid():
        for attempt in read_attempts(data.only(dataset, arm.key)) if arm.recordings else ():
            yield AttemptKey(dataset, arm.key, attempt.incident), attempt
