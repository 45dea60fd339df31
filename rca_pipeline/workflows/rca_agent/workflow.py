"""The controller gives one instruction at a time, and the coder writes and runs code for it."""

import re
from dataclasses import dataclass, field, replace
from functools import partial

from rca_pipeline.core.domain import Attempt, Case, Hypothesis, Message
from rca_pipeline.llm.backend import ContextOverflowError
from rca_pipeline.llm.session import Session
from rca_pipeline.study.arms import Arm, workflow
from rca_pipeline.workflows.answer import answer_room, restate
from rca_pipeline.workflows.conversation import Conversation
from rca_pipeline.workflows.prompting import examples_text, render
from rca_pipeline.workflows.rca_agent.executor import Executor, Limits, open_executor
from rca_pipeline.workflows.tool_loop import Tool, ToolError, describe, use_tools
from rca_pipeline.workflows.window import window_tables

TRIES = 3
SUMMARY_TOKENS = 256
PHASE = "executor"

_FENCED = re.compile(r"```[^\n`]*\n(.*?)(?:```|\Z)", re.DOTALL)
LIMITS = Limits()
_TURN_MARKERS = 32


@dataclass
class Coder:
    conversation: Conversation
    """It opens with the system prompt, and shares its record with the controller's."""
    executor: Executor
    _step_lengths: list[int] = field(default_factory=list)
    """The number of messages of each earlier instruction that the model still sees."""

    def carry_out(self, instruction: str) -> str:
        messages = self.conversation.messages
        self.conversation.tell(instruction, phase=PHASE)
        try:
            return self._try_until_it_runs()
        finally:
            self._step_lengths.append(len(messages) - 1 - sum(self._step_lengths))

    def _try_until_it_runs(self) -> str:
        conversation, most = self.conversation, self.conversation.session.max_tokens
        for tried in range(1, TRIES + 1):
            outcome = self.executor.run(code_in(self._say(most)))
            if tried > 1:
                # The try before and its error have served their turn.
                del conversation.messages[-3:-1]
            may_retry = tried < TRIES
            result = render("executor_result.j2", outcome=outcome, may_retry=may_retry)
            conversation.tell(result, "tool", PHASE)
            if outcome.ok:
                return f"{self._say(min(most, SUMMARY_TOKENS))}\n\nThe output:\n{outcome.output}"
            # The tool loop counts the last failure.
            conversation.record.execution_failures += may_retry
        raise ToolError(f"the executor's code failed {TRIES} times, lastly with: {outcome.output}")

    def _say(self, max_tokens: int) -> str:
        """Forgets the oldest instructions if the reply would not fit otherwise."""
        session = self.conversation.session
        messages = self.conversation.messages
        while self._step_lengths and session.count(messages) + max_tokens > session.context:
            del messages[1 : 1 + self._step_lengths.pop(0)]
        return self.conversation.say(PHASE, max_tokens=max_tokens)


def code_in(reply: str) -> str:
    """The first fenced block, even one that was cut short; or else the whole reply."""
    fenced = _FENCED.search(reply)
    return (fenced[1] if fenced else reply).strip()


@workflow(
    "rca-agent",
    needs_model=True,
    needs_telemetry=True,
    tasks=("openrca",),
    factors={"executor": ("sql", "python")},
    max_steps=25,
    depends_on=("worker.py",),
)
def run(case: Case, arm: Arm, session: Session) -> Attempt:
    controller = Conversation(case, session)
    return controller.attempt(partial(_investigate, controller, arm))


def _investigate(controller: Conversation, arm: Arm) -> list[Hypothesis]:
    case, language = controller.case, arm.option("executor")
    tables = window_tables(case)
    # Digits can take a token each, so this keeps one output within a quarter of the context.
    limits = replace(LIMITS, characters=min(LIMITS.characters, controller.session.context // 4))
    conclusion = render("controller_end.j2", incident=case.incident)
    with open_executor(language, tables, limits) as executor:
        coder = Coder(controller.branch(), executor)
        tool = Tool(
            "execute",
            "have the executor carry out one instruction, and hear what it found",
            {"instruction": {"type": "string"}},
            coder.carry_out,
        )
        shown = {"tables": tables, "tools": describe([tool]), "examples": examples_text(case)}
        controller.tell(render("controller.j2", case=case, **shown), "system")
        controller.tell(case.incident.task.instruction)
        system = render("executor.j2", language=language, tables=tables, limits=limits)
        coder.conversation.tell(system, "system", "executor")
        ended = _instruct(controller, tool, arm.max_steps, conclusion)
    controller.record.provenance["ended"] = ended
    controller.tell(conclusion)
    controller.say()
    return restate(controller)


def _instruct(controller: Conversation, tool: Tool, max_steps: int, conclusion: str) -> str:
    """Take steps, and say what ended them. As in the benchmark, a limit leads to an answer."""
    session, messages, record = controller.session, controller.messages, controller.record
    concluding = session.count([Message(role="user", content=conclusion)]) + session.max_tokens
    room = session.context - concluding - answer_room(controller) - _TURN_MARKERS
    if session.count(messages) >= room:
        raise ContextOverflowError(
            "The instructions and the room for the answer leave no room for a single step. "
            "Raise the model's context, or lower its max_tokens."
        )
    while record.steps < max_steps:
        before = len(messages)
        # Before its first instruction the controller has seen no telemetry at all.
        finished = use_tools(controller, [tool], record.steps + 1, may_finish=record.steps > 0)
        if session.count(messages) > room:
            del messages[before:]
            return "the context was full, and the last step was left out"
        if finished:
            return "the controller finished"
    return "the steps ran out"
