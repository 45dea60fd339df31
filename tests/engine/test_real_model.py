import json
import os
import shutil
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import gguf
import httpx
import numpy as np
import pytest
from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from rca_pipeline.core.domain import Message, Task, ToolCall
from rca_pipeline.core.messages import UserError
from rca_pipeline.llm.backend import STYLES, ModelCallError, Request, split_reasoning
from rca_pipeline.llm.bounds import bounded
from rca_pipeline.llm.engine import BLOCK, Engine, gpu_layers, likely_sequel
from rca_pipeline.llm.local import Decoder
from rca_pipeline.llm.models import close_models, open_model
from rca_pipeline.llm.session import Session
from rca_pipeline.llm.vocabulary import Vocabulary
from rca_pipeline.llm.weights import find_weights
from rca_pipeline.study.arms import Arm
from rca_pipeline.study.models import ModelSpec
from rca_pipeline.workflows.answer import restate
from rca_pipeline.workflows.conversation import Conversation
from rca_pipeline.workflows.paper import plan_and_execute, react
from rca_pipeline.workflows.tool_loop import as_native, graph_tools, use_tools
from tests.engine.shop import shop_case
from tests.support.needs import SMALL_MODEL, program
from tests.support.service import eventually, free_port

pytestmark = pytest.mark.model
SPEC = ModelSpec(hf=SMALL_MODEL, threads=1, max_tokens=24, context=4096)
QUESTION = [Message(role="user", content="What is the capital of Italy?")]


class Rating(BaseModel):
    reasons: list[str]
    stars: int = Field(ge=1, le=5)


@pytest.fixture(scope="module")
def weights():
    return find_weights(SPEC)


@pytest.fixture(scope="module")
def vocabulary(weights):
    return Vocabulary(weights)


@pytest.fixture
def session(tmp_path):
    yield lambda **changes: Session(open_model(SPEC.model_copy(update=changes), tmp_path))
    close_models()


def device_is_free():
    try:
        with FileLock(Path(os.environ["RCA_LOCK_DIR"], "device-local.lock"), timeout=0):
            return True
    except Timeout:
        return False


def test_the_model_knows_a_fact_and_holds_its_device_only_while_loaded(session):
    assert "Rome" in session().say(QUESTION).content
    assert not device_is_free()
    assert session(seed=1).say(QUESTION).content, "a second model takes the first one's place"
    close_models()
    assert "Rome" in session().say(QUESTION).content
    assert device_is_free(), "a cached call loads no weights"


def test_every_kind_of_turn_is_whole_within_tiny_limits(session):
    arm = Arm("plan-and-execute", max_steps=1, options={"at_limit": "answer"})
    talking = session()
    attempt = plan_and_execute(shop_case(), arm, talking)
    assert (attempt.status, len(attempt.hypotheses)) == ("ok", 3)
    reused = sum(completion.reused_tokens for completion in talking.completions)
    assert reused > talking.usage.prompt_tokens * 0.4


@pytest.mark.parametrize(
    ("changes", "is_flash"),
    [({}, False), ({"in_flight": 2}, True), ({"in_flight": 2, "flash_attention": False}, False)],
)
def test_how_attention_ran_is_recorded(session, capsys, changes, is_flash):
    talking = session(key_cache="q8_0", context=8192, **changes)
    assert "Rome" in talking.say(QUESTION).content
    assert talking.provenance["flash_attention"] == is_flash
    assert "overflow" not in capsys.readouterr().err


def test_calls_are_not_shared_between_key_caches(session):
    for precision in ("f16", "q8_0"):
        (talking := session(key_cache=precision)).say(QUESTION)
        assert talking.provenance["key_cache"] == precision


def test_damaged_weights_fail_the_sanity_check(session, weights, tmp_path):
    damaged = Path(shutil.copy(weights, tmp_path / "damaged.gguf"))
    for tensor in gguf.GGUFReader(damaged, "r+").tensors:
        if "ffn_down" in tensor.name:
            tensor.data[:] = tensor.data[::-1].copy()
    with pytest.raises(UserError, match=r"damaged\.gguf: failed the sanity check"):
        session(hf=None, gguf=damaged).say(QUESTION)
    assert device_is_free()


def read(engine, prompt, *, shelve=False):
    """The tokens reused, and the logits."""
    with engine.seat(prompt, 8) as sequence:
        reused = sequence.begin()
        if shelve:
            engine.shelve(sequence)
        return reused, sequence.logits().copy()


def test_strict_mode_gives_a_cold_starts_logits_from_a_warm_prefix(weights):
    prompt = list(range(1000, 1000 + BLOCK + 30))
    with closing(Engine(weights, 512, SPEC.model_copy(update={"strict": True}))) as engine:
        _, cold = read(engine, prompt)
        with engine.seat(prompt[: BLOCK + 9], 8) as sequence:
            sequence.begin()
            sequence.feed(prompt[BLOCK + 9 : BLOCK + 12])
        reused, warm = read(engine, prompt)
    assert reused == BLOCK
    assert np.array_equal(warm, cold)


def test_a_prompt_comes_back_from_the_shelf_for_a_later_arm(weights):
    alerts = list(range(1000, 1000 + BLOCK + 9))
    with closing(Engine(weights, 512, SPEC)) as engine:
        read(engine, [*alerts, 7], shelve=True)
        _, expected = read(engine, [*alerts, 8, 9])
        assert read(engine, [500, 501])[0] == 0
        reused, logits = read(engine, [*alerts, 8, 9])
    assert reused == len(alerts)
    assert np.array_equal(logits, expected)


def test_guessing_ahead_saves_steps_and_changes_no_prediction(weights, vocabulary):
    assert likely_sequel("abcdefg abcd") == "e"
    text = vocabulary.tokens(
        "The cart calls the pay service twice. The cart calls the pay service twice, and"
    )
    with closing(Engine(weights, 512, SPEC)) as engine:
        plain = [read(engine, text[:end])[1] for end in range(9, len(text) + 1)]
        with engine.seat(text[:8], 20) as sequence:
            sequence.begin()
            engine.steps = 0
            for token, expected in zip(text[8:], plain, strict=True):
                sequence.feed([token])
                assert np.corrcoef(sequence.logits(), expected)[0, 1] > 0.995
        assert engine.steps < len(plain)


@pytest.mark.parametrize(("flags", "is_repacked"), [(b"-O3", False), (b"-O3 -fno-tree-dse", True)])
def test_amx_is_used_only_by_a_build_that_is_safe_for_it(
    session, monkeypatch, tmp_path, flags, is_repacked
):
    (tmp_path / "libggml-cpu.so").write_bytes(flags)
    monkeypatch.setattr("rca_pipeline.llm.engine._LIBRARIES", tmp_path)
    monkeypatch.setattr("llama_cpp.llama_print_system_info", lambda: b"CPU : AMX_INT8 = 1 | ")
    assert "Rome" in (talking := session()).say(QUESTION).content
    assert talking.provenance["repacked_weights"] == is_repacked


def test_a_template_without_tools_is_not_scored_as_calling_them(session):
    with pytest.raises(UserError, match="tool_calls: text"):
        react(shop_case(), Arm("react", options={"tool_calls": "native"}), session())


def test_text_survives_tokenizing_even_in_very_long_tokens(vocabulary):
    text = f"naïve 日本 {'-' * 200}\n{' ' * 70}end"
    assert vocabulary.text(vocabulary.tokens(text)) == text


class Parrot:
    """Wants to write `text`, and then the letter a for ever."""

    def __init__(self, vocabulary, text):
        self.size, self.wanted, self.written = vocabulary.size, vocabulary.tokens(text), 0
        (self.filler,) = vocabulary.tokens("a")

    def feed(self, tokens):
        self.written += len(tokens)

    def logits(self):
        logits = np.zeros(self.size, np.float32)
        logits[(self.wanted[self.written :] or [self.filler])[0]] = 30
        return logits


def parroted(vocabulary, text, *, is_thinking=False):
    request = Request([], 150, bounded(Rating.model_json_schema(), 2000))
    decoder = Decoder(Parrot(vocabulary, text), vocabulary, request)
    assert decoder.write(is_thinking=is_thinking)
    assert len(decoder.tokens) <= request.max_tokens
    reasoning, reply = split_reasoning(vocabulary.text(decoder.tokens))
    return reasoning, Rating.model_validate(json.loads(reply))


def test_a_model_that_never_stops_is_closed_within_the_limit(vocabulary):
    _, rating = parroted(vocabulary, '{"reasons": ["one", "')
    assert rating.reasons[0] == "one"
    assert len(rating.reasons[1]) > 50


def test_thinking_is_free_text_and_leaves_room_for_the_answer(vocabulary, monkeypatch):
    monkeypatch.setattr(vocabulary, "can_think", True)
    assert parroted(vocabulary, '<think>\nNot "JSON".\n</think>')[0] == 'Not "JSON".'
    assert parroted(vocabulary, "Endless", is_thinking=True)[0].startswith("Endlessaaa")
    assert parroted(vocabulary, '{"reasons": ["')[0] == ""


@pytest.mark.parametrize("style", STYLES)
def test_each_style_of_thinking_keeps_to_a_budget_or_is_turned_off(vocabulary, monkeypatch, style):
    monkeypatch.setattr(vocabulary, "can_think", True)
    monkeypatch.setattr(vocabulary, "style", style)

    def written(thinking, schema=None):
        request = Request([], 150, schema, thinking=thinking)
        decoder = Decoder(Parrot(vocabulary, style.opening), vocabulary, request)
        decoder.write(is_thinking=False)
        return split_reasoning(vocabulary.text(decoder.tokens))

    assert [written(one)[0] for one in ("off", 7)] == ["", "a" * 7]
    assert written(7)[1].startswith("aaa")
    assert written("on")[1] == ""
    unwilling = Decoder(Parrot(vocabulary, ""), vocabulary, Request([], 50, thinking=7))
    unwilling.write(is_thinking=False)
    assert split_reasoning(vocabulary.text(unwilling.tokens))[0] == "a" * 7
    thought, reply = written(7, {"type": "object", "properties": {}, "additionalProperties": False})
    assert (thought, reply) == ("a" * 7, "{}")


def test_a_model_that_cannot_think_is_not_scored_as_thinking(session):
    with pytest.raises(UserError, match="cannot think"):
        session(thinking="on").say(QUESTION)


@pytest.mark.parametrize(
    ("has_gpu", "asked", "used"), [(True, None, -1), (True, 0, 0), (False, None, 0), (False, -1, 0)]
)
def test_a_gpu_is_used_if_there_is_one_and_missed_aloud(monkeypatch, capsys, has_gpu, asked, used):
    monkeypatch.setattr("llama_cpp.llama_supports_gpu_offload", lambda: has_gpu)
    assert gpu_layers(asked) == used
    assert ("finds no GPU" in capsys.readouterr().err) == (asked == -1)


def test_a_seed_repeats_a_sample_and_another_seed_does_not(vocabulary):
    class Undecided(Parrot):
        def logits(self):
            return np.where(np.arange(self.size) // 10 == 100, 30, 0).astype(np.float32)

    def sample(seed):
        request = replace(Request([], 200), temperature=1, top_p=0.5, seed=seed)
        decoder = Decoder(Undecided(vocabulary, ""), vocabulary, request)
        decoder.write(is_thinking=False)
        return decoder.tokens

    assert sample(1) == sample(1) != sample(2)
    assert len(set(sample(1))) == 5


@pytest.fixture(scope="module")
def llama_server(weights):
    port = free_port()
    command = [program("llama-server"), "-m", weights, "--host", "127.0.0.1", "--port", str(port)]
    options = ["--ctx-size", "3072", "--parallel", "1", "--threads", "1"]
    with subprocess.Popen([*command, *options], stderr=subprocess.DEVNULL) as server:

        def is_up():
            try:
                return httpx.get(f"http://127.0.0.1:{port}/health").is_success
            except httpx.TransportError:
                return False

        try:
            eventually(is_up)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def test_llama_server_counts_as_we_do_and_follows_our_schemas(session, llama_server):
    served = session(hf=None, url=(llama_server,), context=None)
    assert served.context == 3072
    assert served.count(QUESTION) == session().count(QUESTION)
    assert "Rome" in served.say(QUESTION).content
    # That build is slow, so the prompts are short and the answer has one cause.
    case = shop_case(task=Task("openrca", failures=1))
    conversation, tools = Conversation(case, served, list(QUESTION)), graph_tools(case)[:1]
    use_tools(conversation, tools, 1)
    assert len(restate(conversation)) == 1
    served.tools, call = (
        as_native(tools)[:1],
        ToolCall(name="node_details", arguments={"node": "a"}),
    )
    called = Message(role="assistant", content="", tool_calls=[call])
    assert served.say([*QUESTION, called, Message(role="tool", content="Rome")], max_tokens=4)
    with pytest.raises(ModelCallError, match="Raise its context"):
        served.model.complete(Request([{"role": "user", "content": " test" * 4000}], 5))
    with pytest.raises(UserError, match="server's context is 3072"):
        session(hf=None, url=(llama_server,)).say(QUESTION)
