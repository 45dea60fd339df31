"""A model on top of triage, checked by the auditor. In `grounded` it chooses among triage's
suspects, under remedies that can be turned off; in `explain` it only words the ranking."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property, reduce
from operator import or_
from typing import Any, Literal

from pydantic import BaseModel, Field, create_model

from rca_pipeline.annotation.auditor import audit
from rca_pipeline.annotation.findings import Finding
from rca_pipeline.annotation.transcript import WITHHELD
from rca_pipeline.core.domain import ALTERNATIVES, RELATIONS, Alert, Attempt, Case, Edge, Hypothesis
from rca_pipeline.core.messages import RunError, UserError
from rca_pipeline.llm.backend import NoAnswerError
from rca_pipeline.llm.session import Session
from rca_pipeline.study.arms import SWITCH, Arm, workflow
from rca_pipeline.workflows.answer import answer_shape, causes_in, one_of
from rca_pipeline.workflows.briefing import brief
from rca_pipeline.workflows.conversation import Conversation, NoAlertsError, NothingWrongError
from rca_pipeline.workflows.prompting import alert_line, examples_text, render
from rca_pipeline.workflows.triage import workflow as triage
from rca_pipeline.workflows.triage.evidence import Clue
from rca_pipeline.workflows.triage.paths import routes_from
from rca_pipeline.workflows.triage.workflow import Suspect, diverse, rank
from rca_pipeline.workflows.voting import is_decided, tally

SUSPECTS = 4
CLUES_EACH = 2
ROUTES_EACH = 2
_HALF_A_LINE = 55
MOST_CITED = 3
MOST_HOPS = 3
LONGEST_REASON = 300
SAMPLES = 3
SAMPLING_TEMPERATURE = 0.7
FABRICATION = "RF-01"
CONTRADICTED = (FABRICATION, "RF-02", "RF-04", "RF-05", "RF-06")
"""Claims that a fact contradicts. A rule that is added to measure an arm must not change it."""
_ROOM_FOR_REQUESTS = 600
"""Tokens for the request, the guidance and the findings."""
REMEDIES = ("shortlist", "guidance", "constraints", "revision", "voting")


@dataclass(frozen=True)
class Option:
    suspect: Suspect
    clues: tuple[Clue, ...]
    routes: Mapping[str, tuple[Edge, ...]]
    """For each entity that the model may say was affected, the real path to it."""

    def evidence(self, zone: tzinfo) -> list[str]:
        return [_line(clue, self.suspect.entity, zone) for clue in self.clues]


def shortlist(case: Case) -> list[Option]:
    """Triage's best suspects. One without evidence is there only to fill an OpenRCA answer."""
    task = case.incident.task
    suspects = diverse(rank(case), case, SUSPECTS + task.failures - 1)
    return [
        Option(suspect, suspect.clues[:CLUES_EACH], _routes(suspect, case, ROUTES_EACH))
        for place, suspect in enumerate(suspects)
        if suspect.clues or place < task.failures
    ]


def every_candidate(case: Case) -> list[Option]:
    suspects = sorted(rank(case), key=lambda suspect: suspect.entity)
    return [Option(suspect, (), _routes(suspect, case)) for suspect in suspects]


def _routes(suspect: Suspect, case: Case, most: int | None = None) -> dict[str, tuple[Edge, ...]]:
    """Triage's own path first, then the nearest."""
    routes = routes_from(suspect.entity, case.graph) or {
        edge.target: (edge,) for edge in case.graph.edges if edge.source == suspect.entity
    }
    return dict(sorted(routes.items(), key=lambda route: route[1] != suspect.path)[:most])


def _line(clue: Clue, entity: str, zone: tzinfo) -> str:
    is_log = clue.alert.modality == "log"
    line = clue.alert.describe(zone) if is_log else alert_line(clue.alert, zone)
    line = line.replace(f" {entity}:", " here:", 1).replace(f" {entity} ->", " here ->", 1)
    # The middle goes, because a log line begins with its header and ends with its news.
    if is_log and len(line) > 2 * _HALF_A_LINE:
        line = f"{line[:_HALF_A_LINE]}...{line[-_HALF_A_LINE:]}"
    return f"{line} (also on {len(clue.agreeing)} more instances)" if clue.agreeing else line


@dataclass(frozen=True)
class Form:
    """What the model fills in. Under constraints it has no room for an invented fact."""

    case: Case
    options: Sequence[Option]
    shown: Sequence[Alert]
    is_constrained: bool

    @property
    def count(self) -> int:
        task = self.case.incident.task
        is_ranked = task.kind == "ranked"
        return min(ALTERNATIVES, len(self.options)) if is_ranked else task.failures

    @cached_property
    def shape(self) -> type[BaseModel]:
        item: Any = reduce(or_, (self._item(*numbered) for numbered in enumerate(self.options)))
        return answer_shape(item, self.count, self.case.incident.may_be_healthy)

    def read(self, answer: BaseModel) -> list[Hypothesis]:
        return [self._hypothesis(fields) for fields in causes_in(answer)]

    def _item(self, number: int, option: Option) -> Any:
        """One form for each location, because its evidence, fault types and routes are its own."""
        own = tuple(dict.fromkeys(clue.alert.id for clue in option.clues))
        ids = own or tuple(alert.id for alert in self.shown)
        alert_id: Any = Literal[ids] if self.is_constrained else str
        fields: dict[str, Any] = {
            "location": one_of((option.suspect.entity,)),
            "alert_ids": (list[alert_id], Field(min_length=1, max_length=MOST_CITED)),
            "explanation": (str, Field(json_schema_extra={"maxLength": LONGEST_REASON})),
            "fault_type": one_of(tuple(sorted(option.suspect.fault_fits))),
        }
        if not self.is_constrained:
            hop: Any = self._any_hop
            fields["path"] = (list[hop], Field(max_length=MOST_HOPS))
        elif option.routes:
            fields["affects"] = Literal[tuple(option.routes)]
        return create_model(f"Cause{number}", **fields)

    @cached_property
    def _any_hop(self) -> type[BaseModel]:
        entity = one_of(tuple(self.case.graph.nodes))
        return create_model("Hop", source=entity, label=one_of(RELATIONS), target=entity)

    def _hypothesis(self, fields: dict[str, Any]) -> Hypothesis:
        option = {option.suspect.entity: option for option in self.options}[fields["location"]]
        claimed = tuple(Edge(**hop) for hop in fields.get("path", ()))
        times = (alert.time for alert in self.shown if alert.id in fields["alert_ids"])
        return Hypothesis(
            location=fields["location"],
            fault_type=fields["fault_type"],
            justification=fields["explanation"],
            path=option.routes[fields["affects"]] if "affects" in fields else claimed,
            time=min(times, default=self.case.incident.start),
            alert_ids=tuple(dict.fromkeys(fields["alert_ids"])),
        )


@workflow(
    "grounded",
    needs_model=True,
    factors=dict.fromkeys(REMEDIES, SWITCH),
    caveat="With constraints on, its paths and cited alerts are valid by construction. "
    "Its shortlist comes from triage.",
    depends_on=("../annotation/rules",),
)
def run(case: Case, arm: Arm, session: Session) -> Attempt:
    """Its answers are sampled, each is revised once if a fact contradicts it, and they vote."""
    conversation = Conversation(case, session)
    remedies = {name for name in REMEDIES if arm.option(name) == "on"}

    def work() -> list[Hypothesis]:
        form = _open(conversation, arm, remedies)
        hypotheses = _vote(conversation, form, remedies)
        return _withhold_inventions(conversation, hypotheses) if form.is_constrained else hypotheses

    return conversation.attempt(work)


def _open(conversation: Conversation, arm: Arm, remedies: set[str]) -> Form:
    case, record = conversation.case, conversation.record
    if "shortlist" in remedies:
        options = shortlist(case)
        listed = {clue.alert.id for option in options for clue in option.clues}
        record.cut_alert_ids = tuple(alert.id for alert in case.alerts if alert.id not in listed)
    else:
        options = every_candidate(case)
        brief(conversation, arm, graph=True, reserve=_ROOM_FOR_REQUESTS)
    shown = [alert for alert in case.alerts if alert.id not in record.cut_alert_ids]
    if not shown or not options:
        ending = NothingWrongError if case.incident.may_be_healthy else NoAlertsError
        raise ending("No alert points to an entity that may be blamed.")
    form = Form(case, options, shown, "constraints" in remedies)
    fault_types = sorted({name for option in options for name in option.suspect.fault_fits})
    shown_too = {"fault_types": fault_types, "examples": examples_text(case)}
    conversation.tell(render("grounded.j2", form=form, remedies=remedies, **shown_too))
    return form


def _vote(conversation: Conversation, form: Form, remedies: set[str]) -> list[Hypothesis]:
    """The first sample is the model's usual answer. One that fails loses its vote."""
    answers: list[list[Hypothesis]] = []
    failures: list[NoAnswerError] = []
    samples = SAMPLES if "voting" in remedies else 1
    is_ranked = form.case.incident.task.kind == "ranked"

    def flaws(answer: BaseModel) -> list[str]:
        with suppress(NothingWrongError):
            if "revision" in remedies:
                return [
                    _as_flaw(found) for found in _contradictions(conversation, form.read(answer))
                ]
        return []

    for sample in range(samples):
        heat, thread = SAMPLING_TEMPERATURE if sample else None, conversation.branch()
        try:
            answer = thread.ask(form.shape, "answer", check=flaws, sample=sample, temperature=heat)
            answers.append(form.read(answer))
        except NoAnswerError as error:
            failures.append(error)
        if is_ranked and is_decided(answers, samples):
            break
    all_clear = [error for error in failures if isinstance(error, NothingWrongError)]
    if len(all_clear) > len(answers) or not answers:
        raise (all_clear or failures)[0]
    conversation.record.provenance["votes"] = len(answers)
    return tally(answers, is_ranked=is_ranked)


def _withhold_inventions(
    conversation: Conversation, hypotheses: list[Hypothesis]
) -> list[Hypothesis]:
    """A reason is free text, so it can still tell of an alert that does not exist. It is then kept
    from whoever reads the answer, and shown to the annotators all the same."""
    findings = _contradictions(conversation, hypotheses)
    ranks = {found.rank for found in findings if found.rank and found.code == FABRICATION}
    conversation.record.provenance["reasons_withheld"] = len(ranks)
    if written := {str(rank): hypotheses[rank - 1].justification for rank in sorted(ranks)}:
        conversation.record.provenance[WITHHELD] = written
    withheld = {"justification": "The model's reason is withheld: the audit found it untrue."}
    return [
        hypothesis.model_copy(update=withheld) if rank in ranks else hypothesis
        for rank, hypothesis in enumerate(hypotheses, 1)
    ]


def _contradictions(conversation: Conversation, causes: Sequence[Hypothesis]) -> Sequence[Finding]:
    attempt = conversation.attempt(lambda: causes)
    return audit(conversation.case, attempt, only=CONTRADICTED).findings


def _as_flaw(finding: Finding) -> str:
    return f'Flaw in "{finding.quote[:120]}": {finding.explanation[:240]}'


class Explanation(BaseModel):
    explanation: str


@workflow(
    "explain",
    needs_model=True,
    factors={"history": SWITCH, "declining": ("auto", *SWITCH)},
    caveat="Its ranking is triage's, so its scores say nothing of the model.",
    depends_on=("../annotation/rules",),
)
def explain(case: Case, arm: Arm, session: Session) -> Attempt:
    """Triage ranks, and a model puts the ranking into words. It changes nothing in it.

    The words are `provenance["explanation"]`. Where the model fails, or says what the alerts
    contradict, `provenance["no_explanation"]` says so, and the ranking stands all the same."""
    ranked = triage.run(case, replace(arm, workflow="triage"))
    if not ranked.hypotheses:
        return ranked
    conversation = Conversation(case, session)
    try:
        notes = _explained(conversation, ranked.hypotheses)
    except UserError:
        raise
    except (NoAnswerError, RunError) as error:
        notes = {"no_explanation": str(error)}
    transcript = tuple(conversation.record.transcript)
    return ranked.model_copy(
        update={"transcript": transcript, "provenance": ranked.provenance | notes}
    )


def _explained(conversation: Conversation, causes: tuple[Hypothesis, ...]) -> dict[str, str]:
    case, first = conversation.case, causes[0]
    lines = {alert.id: alert_line(alert, case.facts.zone) for alert in case.alerts}
    conversation.tell(render("explain.j2", causes=causes, lines=lines))

    def flaws(answer: Explanation) -> list[str]:
        claim = Hypothesis(location=first.location, justification=answer.explanation)
        found = [_as_flaw(finding) for finding in _contradictions(conversation, [claim])]
        is_named = first.location.casefold() in answer.explanation.casefold()
        return found if is_named else [*found, f"It does not name the cause, {first.location}."]

    answer = conversation.ask(Explanation, "answer", check=flaws)
    if left := flaws(answer):
        return {"no_explanation": f"The model's explanation is withheld. {left[0]}"}
    return {"explanation": answer.explanation}
