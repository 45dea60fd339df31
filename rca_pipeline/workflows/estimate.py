"""What an arm will cost: its bounds by a rehearsal without a model, and what is likely by the
attempts so far."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from rca_pipeline.core.domain import Attempt, Case
from rca_pipeline.llm import backend
from rca_pipeline.llm.bounds import example
from rca_pipeline.llm.models import Model
from rca_pipeline.llm.session import Session
from rca_pipeline.llm.weights import weights_at_hand
from rca_pipeline.store.database import Database
from rca_pipeline.store.snapshot import Row
from rca_pipeline.study.arms import Arm
from rca_pipeline.study.models import ModelSpec
from rca_pipeline.study.study import Study
from rca_pipeline.workflows.attempting import load_workflow

MOST_REHEARSED = 12
# Means over the published runs of six models on the study's two systems.
_USUAL_FURTHER_TURNS = 3
_USUAL_REPLY_TOKENS = 800
_PROMPT_TOKEN_TIME = 1 / 20
"""How long reading a token takes, beside writing one."""
_FINISHED = """
    SELECT dataset, arm, model, workflow, variant = 'recorded' AS is_recorded,
        count(*) AS attempts, avg(calls) AS calls, avg(prompt_tokens) AS prompt_tokens,
        avg(completion_tokens) AS completion_tokens, avg(seconds) AS seconds
    FROM attempts WHERE status <> 'not_run' AND prompt_tokens > 0 AND calls > 0
        AND model IS NOT NULL
    GROUP BY ALL ORDER BY ALL
"""


class Estimate(NamedTuple):
    """The least is for agents that finish at once, the most for agents that use every step.
    Calls that the cache already holds are included."""

    least_calls: int = 0
    most_calls: int = 0
    least_prompt_tokens: int = 0
    most_prompt_tokens: int = 0
    most_completion_tokens: int = 0


def estimate(study: Study, arm: Arm, cases: Sequence[Case]) -> Estimate:
    if not arm.model or arm.recordings or not cases:
        return Estimate()
    spec, workflow = study.models[arm.model], load_workflow(study, arm)
    model = Model(Rehearsal(spec), spec, cache=None)
    sample = cases[:: -(-len(cases) // MOST_REHEARSED)]
    costs = []
    for case in sample:
        session = Session(model, arm.replicate, arm.thinking)
        answer: object = None
        with suppress(backend.NoAnswerError):
            answer = workflow(case.only(arm.allowed_modalities), arm, session)
        costs.append(_cost(session, _calls_left(answer, arm) if isinstance(answer, Attempt) else 0))
    scale = len(cases) / len(sample)
    return Estimate(*(round(sum(column) * scale) for column in zip(*costs, strict=True)))


def _calls_left(attempt: Attempt, arm: Arm) -> int:
    """An agent with two roles, such as planner and executor, can spend two calls on a step."""
    phases = {message.phase for message in attempt.transcript} - {"", "diagnose", "answer"}
    return (arm.max_steps - attempt.steps) * (2 if len(phases) > 1 else 1) if attempt.steps else 0


def _cost(session: Session, calls_left: int) -> Estimate:
    usage, context = session.usage, session.context
    # Placeholders are short, and each real reply lengthens the prompts that follow it.
    carried = usage.completion_tokens * max(usage.calls - 1, 0) // 2
    return Estimate(
        least_calls=usage.calls,
        most_calls=usage.calls + calls_left,
        least_prompt_tokens=usage.prompt_tokens,
        most_prompt_tokens=(
            (usage.calls + calls_left) * context
            if calls_left
            else min(usage.prompt_tokens + carried, usage.calls * context)
        ),
        most_completion_tokens=usage.completion_tokens + calls_left * session.max_tokens,
    )


class Forecast(NamedTuple):
    calls: float
    prompt_tokens: float
    completion_tokens: float
    seconds: float | None
    """On the clock. None until the model has finished an attempt here."""
    cost: float | None
    basis: str


def finished_attempts(database: Database) -> list[Row]:
    """The mean usage of each arm so far. Stale attempts tell as much as current ones."""
    rows: list[Row] = database.sql(_FINISHED).to_arrow_table().to_pylist()
    return rows


def forecast(
    study: Study, dataset: str, arm: Arm, incidents: int, bounds: Estimate, finished: list[Row]
) -> Forecast:
    """For `incidents` more attempts, whose rehearsal gave `bounds`."""

    def likeness(row: Row) -> tuple[object, ...]:
        same = {"arm": arm.key, "model": arm.model, "dataset": dataset}
        return (*(row[name] == value for name, value in same.items()), row["attempts"])

    like = max(
        (row for row in finished if row["workflow"] == arm.workflow), key=likeness, default=None
    )
    if like and (like["arm"], like["dataset"]) == (arm.key, dataset):
        calls, prompts, replies = (incidents * like[name] for name in Forecast._fields[:3])
    else:
        calls, prompts, replies = _from_rehearsal(incidents, bounds, like)
    # A recorded run's times are those of another machine.
    timed = (row for row in finished if row["model"] == arm.model and not row["is_recorded"])
    seconds = None
    if own := max(timed, key=likeness, default=None):
        known = own["completion_tokens"] + own["prompt_tokens"] * _PROMPT_TOKEN_TIME
        seconds = own["seconds"] * (replies + prompts * _PROMPT_TOKEN_TIME) / known
    price, in_flight = study.prices.get(str(arm.model)), study.models[str(arm.model)].in_flight
    is_priced = price and (seconds is not None or not price.per_hour)
    return Forecast(
        calls,
        prompts,
        replies,
        seconds and seconds / min(in_flight, incidents),
        price.of(prompts, replies, seconds or 0) if price and is_priced else None,
        _described(like, dataset, arm) if like else "published runs",
    )


def _from_rehearsal(incidents: int, bounds: Estimate, like: Row | None) -> tuple[float, ...]:
    """The rehearsal gives the prompts' size; `like` gives the turns and the replies' length."""
    if not bounds.least_calls:
        return 0, 0, 0
    wanted = (
        incidents * like["calls"] if like else bounds.least_calls + incidents * _USUAL_FURTHER_TURNS
    )
    calls = min(max(wanted, bounds.least_calls), bounds.most_calls)
    longest = bounds.most_completion_tokens / bounds.most_calls
    reply = min(like["completion_tokens"] / like["calls"] if like else _USUAL_REPLY_TOKENS, longest)
    # Each reply lengthens the prompts that follow it.
    prompt = (
        bounds.least_prompt_tokens / bounds.least_calls + reply * max(calls / incidents - 1, 0) / 2
    )
    return calls, calls * min(prompt, bounds.most_prompt_tokens / bounds.most_calls), calls * reply


def _described(like: Row, dataset: str, arm: Arm) -> str:
    whose = "its own" if like["arm"] == arm.key else like["arm"]
    return f"{like['attempts']} of {whose}" + (
        "" if like["dataset"] == dataset else f" on {like['dataset']}"
    )


class Rehearsal:
    """A backend that counts what a workflow would send, and answers with placeholders. It fetches
    nothing and asks no server; a tokenizer that is already here is used."""

    def __init__(self, spec: ModelSpec) -> None:
        self._count: Callable[[backend.Chat], int] = backend.most_tokens
        self._context = spec.context or backend.STUDY_CONTEXT
        if file := weights_at_hand(spec):
            from rca_pipeline.llm.vocabulary import Vocabulary

            vocabulary = Vocabulary(file)
            self._count = vocabulary.count
            self._context = min(self._context, vocabulary.trained_context)

    def describe(self) -> backend.Description:
        return backend.Description(weights="", context=self._context)

    def count(self, chat: backend.Chat) -> int:
        return self._count(chat)

    def start(self) -> None:
        """There is nothing to load."""

    def complete(self, request: backend.Request) -> backend.Completion:
        return backend.Completion(
            text=json.dumps(example(request.schema)) if request.schema else "text",
            prompt_tokens=self.count(request.chat),
            completion_tokens=request.max_tokens,
        )

    def close(self) -> None:
        """There is nothing to free."""
