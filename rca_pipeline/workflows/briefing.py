"""The opening of a conversation: what is the same for every incident first, then the alerts."""

from collections.abc import Callable, Sequence
from functools import partial

from rca_pipeline.core.domain import Alert, Case, Message
from rca_pipeline.study.arms import Arm
from rca_pipeline.workflows import prompting
from rca_pipeline.workflows.answer import answer_room
from rca_pipeline.workflows.conversation import Conversation, NoAlertsError
from rca_pipeline.workflows.tool_loop import Tool, describe

_SHARE_FOR_ATTRIBUTES = 0.5
_SHARE_FOR_WHOLE_GRAPH = 0.9
_SHARE_FOR_AGENT_ALERTS = 0.5
_BETWEEN_TURNS = 160
"""Tokens for the short instructions and the turn markers that follow the briefing."""

SystemPrompt = Callable[[Sequence[Alert]], str]


def brief(
    conversation: Conversation,
    arm: Arm,
    *,
    graph: bool = False,
    tools: Sequence[Tool] = (),
    reserve: int = 0,
) -> None:
    """Tell the model the task and the alerts that fit. Room is kept for one free reply, the
    structured answer and `reserve` more tokens; an agent keeps half of the rest for its turns."""
    case, session = conversation.case, conversation.session
    if not case.alerts:
        raise NoAlertsError("The incident has no alerts in the modalities of this arm.")
    replies = session.max_tokens + answer_room(conversation) + _BETWEEN_TURNS + reserve
    room = session.context - replies
    system = _with_graph(conversation, arm, room) if graph else _with_tools(conversation, tools)
    if tools:
        fixed = _count(conversation, system(()), "")
        room = fixed + int((room - fixed) * _SHARE_FOR_AGENT_ALERTS)

    def fits(alerts: Sequence[Alert]) -> bool:
        return _count(conversation, system(alerts), _incident_text(case, arm, alerts)) <= room

    record = conversation.record
    record.cut_alert_ids = tuple(alert.id for alert in case.alerts)  # if none fits
    kept = prompting.fit_alerts(case.alerts, fits)
    kept_ids = {alert.id for alert in kept}
    record.cut_alert_ids = tuple(alert.id for alert in case.alerts if alert.id not in kept_ids)
    conversation.tell(system(kept), "system")
    conversation.tell(_incident_text(case, arm, kept))


def _with_tools(conversation: Conversation, tools: Sequence[Tool]) -> SystemPrompt:
    offered = describe(tools, is_native=bool(conversation.session.tools)) if tools else ""
    text = _system_text(conversation.case, tools=offered)
    return lambda _: text


def _with_graph(conversation: Conversation, arm: Arm, room: int) -> SystemPrompt:
    """The choice ignores the alerts, so that incidents with one graph share one prefix."""
    case, notes = conversation.case, conversation.record.provenance
    as_text = partial(prompting.graph_text, form=arm.graph_format)
    full = _system_text(case, graph=as_text(case.graph))
    plain = _system_text(case, graph=as_text(case.graph, attributes=False))
    fits_full = _count(conversation, full, "") <= room * _SHARE_FOR_ATTRIBUTES
    if fits_full or _count(conversation, plain, "") <= room * _SHARE_FOR_WHOLE_GRAPH:
        text = full if fits_full else plain
        notes["graph_shown"] = "whole" if text == full else "without attributes"
        return lambda _: text

    def near(alerts: Sequence[Alert]) -> str:
        part = prompting.around(case.graph, (alert.entity for alert in alerts))
        return _system_text(case, graph=as_text(part, attributes=False), is_part=True)

    notes["graph_shown"] = "around the alerts"
    return near


def _system_text(case: Case, *, graph: str = "", tools: str = "", is_part: bool = False) -> str:
    return prompting.render(
        "system.j2",
        facts=case.facts,
        modalities=case.modalities,
        entity_types=sorted({node.type for node in case.graph.nodes.values()}),
        relations=sorted({edge.label for edge in case.graph.edges}),
        graph=graph,
        is_part=is_part,
        tools=tools,
    )


def _incident_text(case: Case, arm: Arm, alerts: Sequence[Alert]) -> str:
    incident, zone = case.incident, case.facts.zone
    window = [time.astimezone(zone) for time in (incident.start, incident.end)]
    return prompting.render(
        "incident.j2",
        examples=prompting.examples_text(case),
        task=incident.task,
        symptom=incident.symptom,
        symptom_signal=incident.symptom_signal,
        # Under a ranked task the window's length would betray the fault type.
        window=window if incident.task.kind == "openrca" else None,
        alerts=prompting.alerts_text(alerts, zone, arm.alert_order),
        left_out=len(case.alerts) - len(alerts),
    )


def _count(conversation: Conversation, system: str, incident: str) -> int:
    opening = [Message(role="system", content=system), Message(role="user", content=incident)]
    return conversation.session.count(opening)
