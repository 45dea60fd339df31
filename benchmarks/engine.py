"""The in-process engine with a real model: its speed, and whether its answers are whole.

    python benchmarks/engine.py speed STUDY DATASET     # against a plain llama-cpp-python loop
    python benchmarks/engine.py decoding STUDY DATASET  # under a schema and without one
    python benchmarks/engine.py answers STUDY DATASET   # 100 structured answers
    python benchmarks/engine.py batch STUDY DATASET --incidents 32 --in-flight 32  # against one

It takes the incidents of one dataset of a study that has been run, and ignores the study's arms.
For MicroSS, `{datasets: {micross: {format: study, path: data/shared/study, system: MicroSS}},
arms: [{workflow: triage}]}` will do. `speed` runs our side arm by arm, as a study does, and the
plain loop incident by incident, which suits its own reuse of the last prompt best.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median

import llama_cpp
from pydantic import BaseModel

from rca_pipeline.core.domain import Case, Task
from rca_pipeline.llm.backend import Completion, NoAnswerError, Request, Schema, as_chat
from rca_pipeline.llm.bounds import bounded
from rca_pipeline.llm.local import LocalBackend
from rca_pipeline.llm.models import Model, map_in_flight, open_model
from rca_pipeline.llm.session import Session
from rca_pipeline.llm.weights import find_weights
from rca_pipeline.store.cases import read_cases
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.study.arms import Arm
from rca_pipeline.study.models import ModelSpec
from rca_pipeline.study.study import load_study
from rca_pipeline.workflows.answer import restate
from rca_pipeline.workflows.conversation import Conversation
from rca_pipeline.workflows.paper import MOST_PLANNED, Plan, plan_and_execute, react, straight_shot
from rca_pipeline.workflows.prompting import alerts_text, by_priority, render
from rca_pipeline.workflows.tool_loop import FINISH, describe, graph_tools, turn_shape

Clock = Callable[[], float]
WORKFLOWS = {"straight-shot": straight_shot, "react": react, "plan-and-execute": plan_and_execute}


class Recording(Model):
    """One for each attempt, over a backend that they share."""

    def __init__(self, backend: LocalBackend, spec: ModelSpec) -> None:
        super().__init__(backend, spec, cache=None)
        self.requests: list[Request] = []

    def complete(self, request: Request) -> Completion:
        self.requests.append(request)
        return super().complete(request)


class Essay(BaseModel):
    """Nearly every token is the model's choice, so forced tokens cannot flatter the speed."""

    text: str


def speed(spec: ModelSpec, cases: list[Case], clock: Clock) -> None:
    find_weights(spec)
    backend, started = LocalBackend(spec), clock()

    def attempt(name: str, case: Case) -> Session:
        session = Session(Recording(backend, spec))
        arm = Arm(name, max_steps=3, options={"at_limit": "answer"})
        status = WORKFLOWS[name](case, arm, session).status
        opening = session.completions[0] if session.completions else None
        reuse = (
            opening and f"{opening.reused_tokens} of {opening.prompt_tokens} opening tokens reused"
        )
        print(f"{name} on {case.incident.id}: {status}, {session.usage.seconds:.1f} s, {reuse}")
        return session

    by_arm = [map_in_flight(partial(attempt, arm), cases, spec.at_once, arm) for arm in WORKFLOWS]
    ours, context = clock() - started, backend.describe().context
    backend.close()
    sessions = [session for of_one_case in zip(*by_arm, strict=True) for session in of_one_case]
    requests = [request for session in sessions for request in session.model.requests]
    written = sum(session.usage.completion_tokens for session in sessions)
    submitted = sum(session.usage.prompt_tokens for session in sessions)
    evaluated = submitted - sum(
        made.reused_tokens for session in sessions for made in session.completions
    )
    print(f"ours: {len(requests)} requests in {ours:.1f} s, {written} tokens written")
    print(f"evaluated {evaluated} of {submitted}: {evaluated / submitted:.1%}", flush=True)

    started, written = clock(), 0
    threads = {"n_threads": spec.threads, "n_threads_batch": spec.threads}
    llama = llama_cpp.Llama(str(find_weights(spec)), n_ctx=context, verbose=False, **threads)
    for request in requests:
        form = request.schema and {"type": "json_object", "schema": request.schema}
        reply = llama.create_chat_completion(
            request.chat, max_tokens=request.max_tokens, temperature=0, response_format=form
        )
        written += reply["usage"]["completion_tokens"]
    plain = clock() - started
    print(
        f"plain: {plain:.1f} s, {written} tokens written; ours is {plain / ours:.2f} times as fast"
    )


def opening(case: Case, session: Session) -> Conversation:
    conversation = Conversation(case, session)
    conversation.tell(alerts_text(by_priority(case.alerts)[:4], case.facts.zone))
    return conversation


def decoding(spec: ModelSpec, cases: list[Case], clock: Clock) -> None:
    backend = LocalBackend(spec)
    essay = Essay.model_json_schema()
    essay["properties"]["text"]["minLength"] = 500

    def tokens_a_second(request: Request) -> float:
        started = clock()
        completion = backend.complete(request)
        return completion.completion_tokens / (clock() - started)

    ratios = []
    for case in cases:
        conversation = opening(case, Session(Model(backend, spec, cache=None)))
        conversation.tell("Explain these alerts at length.")
        free = Request(as_chat(conversation.messages), max_tokens=100)
        constrained = replace(free, schema=bounded(essay, 400))
        backend.complete(replace(constrained, max_tokens=30))  # so that neither pays for the prompt
        speeds = [tokens_a_second(request) for request in (free, constrained, constrained, free)]
        ratios.append((speeds[1] + speeds[2]) / (speeds[0] + speeds[3]))
        print("free, schema, schema, free:", *(f"{rate:.0f}" for rate in speeds), "tokens/s")
    print(f"under a schema: {median(ratios):.2f} of the free speed (median of {len(ratios)})")


def batch(spec: ModelSpec, cases: list[Case], clock: Clock) -> None:
    """One sampled request for each incident, in flight together and then one at a time."""
    essay = bounded(Essay.model_json_schema(), spec.max_tokens or 0)
    chats, unloaded = [], Recording(LocalBackend(spec), spec)
    for case in cases:
        conversation = opening(case, Session(unloaded))
        conversation.tell("Explain these alerts at length.")
        chats.append(as_chat(conversation.messages))

    def tokens_a_second(in_flight: int, schema: Schema | None) -> float:
        backend = LocalBackend(spec.model_copy(update={"in_flight": in_flight}))
        backend.start()
        requests = [Request(chat, spec.max_tokens or 0, schema, 0.7, 0.95) for chat in chats]
        started = clock()
        replies = map_in_flight(backend.complete, requests, in_flight, f"{in_flight} in flight")
        seconds = clock() - started
        backend.close()
        for reply in replies if schema else []:
            Essay.model_validate_json(reply.text)
        return sum(reply.completion_tokens for reply in replies) / seconds

    for name, schema in (("free", None), ("under a schema", essay)):
        many, alone = (tokens_a_second(lanes, schema) for lanes in (spec.in_flight, 1))
        print(f"{name}: {many:.0f} tokens/s against {alone:.0f}, {many / alone:.2f} times as fast")


def answers(spec: ModelSpec, cases: list[Case], home: Path) -> None:
    """Each of the four shapes in turn; every other incident is sampled at temperature 1."""
    outcomes: Counter[str] = Counter()
    for case, heat in zip(cases[:: len(cases) // 25 or 1][:25], cycle((0, 1))):
        model = open_model(spec.model_copy(update={"temperature": heat}), home)
        tools, timed = graph_tools(case), Task("openrca", failures=2)
        for shape in ("ranked", "openrca", "tool call", "plan"):
            asked = replace(case, incident=replace(case.incident, task=timed))
            conversation = opening(asked if shape == "openrca" else case, Session(model))
            try:
                if shape == "plan":
                    conversation.tell(render("plan.j2", most=MOST_PLANNED))
                    conversation.ask(Plan, tries=1)
                elif shape == "tool call":
                    conversation.tell(describe(tools))
                    conversation.ask(turn_shape([*tools, FINISH]), tries=1)
                else:
                    restate(conversation)
                json.loads(conversation.messages[-1].content)
                outcome = "valid"
            except NoAnswerError as error:
                outcome = error.status
            outcomes[f"{shape}: {outcome}"] += 1
    print(*(f"{name} {count}" for name, count in sorted(outcomes.items())), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "decoding", "batch", "answers"])
    parser.add_argument("study", type=Path)
    parser.add_argument("dataset")
    parser.add_argument("--context", type=int)
    parser.add_argument("--incidents", type=int, default=3)
    parser.add_argument("--threads", type=int, help="for both sides; by default each picks its own")
    parser.add_argument("--in-flight", type=int, default=1)
    parser.add_argument("--max-tokens", type=int, default=150)
    parser.add_argument("--key-cache", default="f16", help="ours only")
    parser.add_argument("--gguf", type=Path, help="in place of SmolLM2-135M")
    given = parser.parse_args()
    smol = ModelSpec(
        hf=None if given.gguf else "HuggingFaceTB/SmolLM2-135M-Instruct",
        gguf=given.gguf,
        in_flight=given.in_flight,
        context=given.context,
        max_tokens=given.max_tokens,
        threads=given.threads,
        key_cache=given.key_cache,
    )
    study = load_study(given.study)
    found = [case for case in read_cases(Snapshot.of(study, given.dataset)) if case.alerts]
    if given.measure == "answers":
        answers(smol, found, study.home)
    else:
        # On one thread, processor time is the same measure, and other work disturbs it less.
        clock = time.process_time if given.threads == 1 else time.perf_counter
        measure = {"speed": speed, "decoding": decoding, "batch": batch}[given.measure]
        measure(smol, found[: given.incidents], clock)
