"""The paper's three workflows. Each reasons in free text and then restates its answer, and none
gets a second try at a structured reply."""

from collections.abc import Callable, Sequence
from typing import Annotated

from pydantic import BaseModel, Field

from rca_pipeline.core.domain import Attempt, Case, Hypothesis
from rca_pipeline.llm.session import Session
from rca_pipeline.study.arms import Arm, workflow
from rca_pipeline.workflows.answer import answer_room, restate
from rca_pipeline.workflows.briefing import brief
from rca_pipeline.workflows.conversation import (
    Conversation,
    OutOfRoomError,
    StepLimitError,
    ThriftyConversation,
)
from rca_pipeline.workflows.prompting import render
from rca_pipeline.workflows.tool_loop import Tool, as_native, graph_tools, use_tools

MOST_PLANNED = 5
_TURN_MARKERS = 64
_AGENT_FACTORS = {
    "at_limit": ("stop", "answer"),
    "when_full": ("set-aside", "stop"),
    "tool_calls": ("text", "native"),
}
Step = Annotated[str, Field(min_length=10)]


class Plan(BaseModel):
    reasoning: str
    steps: list[Step] = Field(min_length=1, max_length=MOST_PLANNED)


class Replan(Plan):
    steps: list[Step] = Field(max_length=MOST_PLANNED)


@workflow("straight-shot", needs_model=True, factors={"reply_limit": ("turn", "context")})
def straight_shot(case: Case, arm: Arm, session: Session) -> Attempt:
    """The whole graph in the prompt, and no tools."""
    conversation = Conversation(case, session)

    def work() -> list[Hypothesis]:
        brief(conversation, arm, graph=True)
        return _diagnose(conversation, fills_context=arm.option("reply_limit") == "context")

    return conversation.attempt(work)


@workflow("react", needs_model=True, factors=_AGENT_FACTORS)
def react(case: Case, arm: Arm, session: Session) -> Attempt:
    """The graph only through tools, one call a turn."""

    def investigate(agent: Conversation, tools: Sequence[Tool]) -> list[Hypothesis]:
        agent.tell(render("investigate.j2"), phase="investigate")
        has_finished = use_tools(agent, tools, arm.max_steps, "investigate")
        return _diagnose(agent) if has_finished else _out_of_steps(agent, arm)

    return _as_agent(case, arm, session, investigate)


@workflow("plan-and-execute", needs_model=True, factors=_AGENT_FACTORS)
def plan_and_execute(case: Case, arm: Arm, session: Session) -> Attempt:
    """The executor branches off the planner's messages and hands back a summary. Each so begins
    with what the other has just had evaluated, and a change of role costs only its new tokens."""

    def investigate(planner: Conversation, tools: Sequence[Tool]) -> list[Hypothesis]:
        steps = _plan(planner, render("plan.j2", most=MOST_PLANNED), Plan, "plan")
        while steps:
            if planner.record.steps >= arm.max_steps:
                return _out_of_steps(planner, arm)
            executor = planner.branch()
            executor.tell(render("execute.j2", step=steps[0]), phase="execute")
            if not use_tools(executor, tools, arm.max_steps, "execute"):
                return _out_of_steps(executor, arm)
            findings = executor.record.transcript[-1].content
            report = render("replan.j2", step=steps[0], findings=findings)
            steps = _plan(planner, report, Replan, "replan")
        return _diagnose(planner)

    return _as_agent(case, arm, session, investigate)


def _as_agent(
    case: Case,
    arm: Arm,
    session: Session,
    investigate: Callable[[Conversation, Sequence[Tool]], list[Hypothesis]],
) -> Attempt:
    """If no further step fits the context, the agent answers from what it has."""
    kind = Conversation if arm.option("when_full") == "stop" else ThriftyConversation
    agent, tools = kind(case, session), graph_tools(case)
    session.tools = as_native(tools) if arm.option("tool_calls") == "native" else ()

    def work() -> list[Hypothesis]:
        brief(agent, arm, tools=tools)
        try:
            return investigate(agent, tools)
        except OutOfRoomError as error:
            cramped = error.conversation
        agent.record.provenance["answered_for_lack_of_room"] = True
        agent.record.provenance.setdefault("context_full_at_step", agent.record.steps)
        cramped.tell(render("no_room.j2"), phase="diagnose")
        return _diagnose(cramped)

    return agent.attempt(work)


def _plan(planner: Conversation, request: str, shape: type[Plan], phase: str) -> list[str]:
    planner.tell(request, phase=phase)
    plan = planner.ask(shape, phase, tries=1)
    numbered = [f"{number}. {step}" for number, step in enumerate(plan.steps, start=1)]
    planner.show_last_as(content="\n".join([plan.reasoning, *numbered]))
    return plan.steps


def _out_of_steps(agent: Conversation, arm: Arm) -> list[Hypothesis]:
    """No answer, as in the paper, unless the arm demands one."""
    if arm.option("at_limit") == "stop":
        raise StepLimitError(f"The agent had not finished after {arm.max_steps} steps.")
    agent.record.provenance["answered_at_step_limit"] = True
    return _diagnose(agent)


def _diagnose(conversation: Conversation, *, fills_context: bool = False) -> list[Hypothesis]:
    session, room = conversation.session, None
    conversation.tell(render("diagnose.j2", incident=conversation.case.incident), phase="diagnose")
    if fills_context:
        taken = session.count(conversation.messages) + answer_room(conversation) + _TURN_MARKERS
        room = max(session.context - taken, session.max_tokens)
    conversation.say("diagnose", max_tokens=room)
    return restate(conversation)
