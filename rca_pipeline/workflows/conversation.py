"""The messages of one attempt, and the record that it leaves however it ends."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, Self, TypeVar

from rca_pipeline.core.domain import Attempt, Case, Hypothesis, Message, Status
from rca_pipeline.llm.backend import ContextOverflowError, ModelCallError, NoAnswerError
from rca_pipeline.llm.session import Answer, Session

Reply = TypeVar("Reply")

_BRIEFING = 2
_SET_ASIDE = Message(role="tool", content="[This result was set aside to make room.]")
_LAST_WORDS = {"diagnose": 1, "answer": 3}
"""For each phase of the ending, how many of the latest messages it cannot do without."""


class StepLimitError(NoAnswerError):
    status = "step_limit"


class NoAlertsError(NoAnswerError):
    status = "no_alerts"


class NothingWrongError(NoAnswerError):
    """It ends the attempt with the answer that the window has no fault."""

    status = "no_fault"


@dataclass
class Record:
    transcript: list[Message] = field(default_factory=list)
    steps: int = 0
    execution_failures: int = 0
    cut_alert_ids: tuple[str, ...] = ()
    provenance: dict[str, Any] = field(default_factory=dict)


@dataclass
class Conversation:
    """`say` and `ask` pass their options to the session."""

    case: Case
    session: Session
    messages: list[Message] = field(default_factory=list)
    """What the model sees next."""
    record: Record = field(default_factory=Record)

    def branch(self) -> Self:
        """A side thread. It starts from these messages, so the engine evaluates none again."""
        return replace(self, messages=list(self.messages))

    def tell(
        self, text: str, role: Literal["system", "user", "tool"] = "user", phase: str = ""
    ) -> None:
        self.messages.append(Message(role=role, content=text))
        self.record.transcript.append(Message(role=role, content=text, phase=phase))

    def say(self, phase: str = "", **options: Any) -> str:
        with self._recording(phase):
            self.messages.append(self.session.say(self.messages, **options))
        return self.messages[-1].content

    def ask(self, shape: type[Answer], phase: str = "", **options: Any) -> Answer:
        with self._recording(phase):
            answer, reply = self.session.ask(self.messages, shape, **options)
        self.messages.append(reply)
        return answer

    def show_last_as(self, **fields: Any) -> None:
        """Make the last message readable in the transcript. The model still sees its own words."""
        self.record.transcript[-1] = self.record.transcript[-1].model_copy(update=fields)

    def attempt(self, work: Callable[[], Sequence[Hypothesis]]) -> Attempt:
        status: Status
        try:
            status, hypotheses, detail = "ok", tuple(work()), ""
        except (NoAnswerError, ModelCallError) as error:
            status, hypotheses, detail = error.status, (), str(error)
        outcome = {"status": status, "hypotheses": hypotheses, "detail": detail}
        return Attempt.model_validate(
            {"incident": self.case.incident.id, **outcome, **vars(self.record)}
        )

    @contextmanager
    def _recording(self, phase: str) -> Iterator[None]:
        """A reply that failed, or was corrected, belongs to the transcript too."""
        try:
            yield
        finally:
            said = self.session.latest
            self.record.transcript += [reply.model_copy(update={"phase": phase}) for reply in said]


class OutOfRoomError(ContextOverflowError):
    """No further step fits, but an answer still does."""

    def __init__(self, detail: str, conversation: Conversation) -> None:
        super().__init__(detail)
        self.conversation = conversation


class ThriftyConversation(Conversation):
    """It makes room when a call would not fit the context, and changes nothing before then. The
    transcript keeps everything: only what the model sees next is shortened."""

    def say(self, phase: str = "", **options: Any) -> str:
        return self._making_room(partial(super().say, phase, **options), phase)

    def ask(self, shape: type[Answer], phase: str = "", **options: Any) -> Answer:
        return self._making_room(partial(super().ask, shape, phase, **options), phase)

    def _making_room(self, call: Callable[[], Reply], phase: str) -> Reply:
        while True:
            try:
                return call()
            except ContextOverflowError as error:
                is_ending = phase in _LAST_WORDS
                if self._set_results_aside(spare_last=not is_ending):
                    continue
                if not is_ending:
                    raise OutOfRoomError(str(error), self) from None
                if not self._drop_oldest_turn(_LAST_WORDS[phase]):
                    raise

    def _set_results_aside(self, *, spare_last: bool) -> bool:
        """The older half at once, since each change makes the model read the rest anew."""
        worth_it = [
            index
            for index, message in enumerate(self.messages[: -1 if spare_last else None])
            if message.role == "tool" and len(message.content) > len(_SET_ASIDE.content)
        ]
        for index in worth_it[: (len(worth_it) + 1) // 2]:
            self.messages[index] = _SET_ASIDE
            self._count("results_set_aside")
        return bool(worth_it)

    def _drop_oldest_turn(self, needed: int) -> bool:
        if len(self.messages) <= _BRIEFING + needed:
            return False
        if self.messages.pop(_BRIEFING).role == "assistant":
            self._count("turns_set_aside")
        return True

    def _count(self, name: str) -> None:
        notes = self.record.provenance
        notes[name] = notes.get(name, 0) + 1
        notes.setdefault("context_full_at_step", self.record.steps)
