"""The last step of a workflow: restating its free reasoning as structured hypotheses."""

import re
from datetime import datetime, time, timedelta
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, create_model

from rca_pipeline.core.domain import ALTERNATIVES, RELATIONS, Case, Edge, Hypothesis, Message
from rca_pipeline.workflows.conversation import Conversation, NothingWrongError
from rca_pipeline.workflows.prompting import render

MOST_HOPS = 6
_TOKENS_A_HOP = 100
_MOST_CHOICES = 1000
_CLOCK = r"^([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]$"
_ALERT_ID = re.compile(r"\b[LMT]\d+\b")


def restate(conversation: Conversation) -> list[Hypothesis]:
    conversation.tell(_request(conversation), phase="answer")
    answer = conversation.ask(_shape(conversation), phase="answer", tries=1)
    return [_hypothesis(fields, conversation.case) for fields in causes_in(answer)]


@lru_cache(maxsize=32)
def answer_shape(cause: Any, count: int, may_be_healthy: bool) -> type[BaseModel]:
    """Exactly `count` causes or, where the window may have no fault, the words that say so."""
    causes: Any = Annotated[list[cause], Field(min_length=count, max_length=count)]
    healthy: Any = Literal["nothing is wrong"]
    return create_model("Answer", hypotheses=healthy | causes if may_be_healthy else causes)


def causes_in(answer: BaseModel) -> list[dict[str, Any]]:
    if isinstance(causes := answer.model_dump()["hypotheses"], str):
        raise NothingWrongError("The model found nothing wrong.")
    return list(causes)


def answer_room(conversation: Conversation) -> int:
    """The tokens of the context that `restate` needs."""
    session, request = conversation.session, _request(conversation)
    asking = session.count([Message(role="user", content=request)])
    return asking + session.room_for(_shape(conversation))


def one_of(names: tuple[str, ...]) -> Any:
    """The type of a field that holds one of `names`; free text if there are none, or too many."""
    return Literal[names] if 0 < len(names) <= _MOST_CHOICES else str


def _request(conversation: Conversation) -> str:
    has_reasoned = any(message.role == "assistant" for message in conversation.messages)
    return render("answer.j2", incident=conversation.case.incident, has_reasoned=has_reasoned)


def _shape(conversation: Conversation) -> type[BaseModel]:
    case, task = conversation.case, conversation.case.incident.task
    fault_types = tuple(fault.name for fault in case.facts.fault_types)
    if task.kind == "openrca":
        failure = _failure(tuple(case.candidates), fault_types)
        return answer_shape(failure, task.failures, case.incident.may_be_healthy)
    # Any entity may be named, not only a candidate: a restatement must not mend a wrong answer.
    entities = tuple(sorted({*case.graph.nodes, *case.candidates}))
    labels = tuple(sorted({*RELATIONS, *(edge.label for edge in case.graph.edges)}))
    hops = min(MOST_HOPS, conversation.session.max_tokens // _TOKENS_A_HOP + 1)
    alternative = _alternative(entities, fault_types, labels, hops)
    return answer_shape(alternative, ALTERNATIVES, case.incident.may_be_healthy)


@lru_cache(maxsize=32)
def _alternative(
    entities: tuple[str, ...], fault_types: tuple[str, ...], labels: tuple[str, ...], hops: int
) -> type[BaseModel]:
    entity = one_of(entities)
    hop: Any = create_model("Hop", source=entity, label=one_of(labels), target=entity)
    return create_model(
        "Alternative",
        location=entity,
        fault_type=one_of(fault_types),
        description=str,
        justification=str,
        path=(list[hop], Field(max_length=hops)),
    )


@lru_cache(maxsize=32)
def _failure(candidates: tuple[str, ...], fault_types: tuple[str, ...]) -> type[BaseModel]:
    return create_model(
        "Failure",
        location=one_of(candidates),
        fault_type=one_of(fault_types),
        time=Annotated[str, Field(pattern=_CLOCK)],
        justification=str,
    )


def _hypothesis(fields: dict[str, Any], case: Case) -> Hypothesis:
    given = {alert.id for alert in case.alerts}
    cited = (name for name in _ALERT_ID.findall(fields["justification"]) if name in given)
    read = {
        "path": tuple(Edge(**hop) for hop in fields.get("path", ())),
        "time": _moment(fields["time"], case) if "time" in fields else None,
        "alert_ids": tuple(dict.fromkeys(cited)),
    }
    return Hypothesis.model_validate(fields | read)


def _moment(clock: str, case: Case) -> datetime:
    """That time of day nearest to the window, which may span midnight."""
    start, zone = case.incident.start, case.facts.zone
    middle = (start + (case.incident.end - start) / 2).astimezone(zone)
    same_day = datetime.combine(middle.date(), time.fromisoformat(clock), zone)
    days = (same_day + timedelta(days=shift) for shift in (0, -1, 1))
    return min(days, key=lambda moment: abs(moment - middle))
