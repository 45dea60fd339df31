import json
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import gguf
import httpx
import numpy as np
import pytest
from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from rca_pipeline.core.attempt import Message
from rca_pipeline.core.errors import UserError
from rca_pipeline.llm.backend import Request, split_reasoning
from rca_pipeline.llm.bounds import bounded
from rca_pipeline.llm.decoding import Decoder
from rca_pipeline.llm.engine import BLOCK, Engine, gpu_layers, likely_sequel
from rca_pipeline.llm.errors import ModelCallError
from rca_pipeline.llm.models import close_models, open_model
from rca_pipeline.llm.session import Session
from rca_pipeline.llm.thinking import STYLES
from rca_pipeline.llm.vocabulary import Vocabulary
from rca_pipeline.llm.weights import find_weights
from rca_pipeline.study.arms import Arm
from rca_pipeline.study.models import ModelSpec
from rca_pipeline.workflows import plan_and_execute, react, straight_shot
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


@pytest.mark.parametrize("workflow", [straight_shot, react, plan_and_execute])
def test_each_workflow_answers_within_tiny_limits(session, workflow):
    arm = Arm("react", max_steps=1, options={"at_limit": "answer"})
    talking = session()
    attempt = workflow.run(shop_case(), arm, talking)
    assert (attempt.status, len(attempt.hypotheses)) == ("ok", 3)
    assert talking.model.work.reused_tokens > talking.model.work.prompt_tokens * 0.4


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


def test_strict_mode_gives_a_cold_starts_logits_from_a_warm_prefix(weights):
    engine = Engine(weights, 1024, SPEC.model_copy(update={"strict": True}))
    prompt = list(range(1000, 1000 + BLOCK + 30))
    assert engine.begin(prompt) == 0
    cold = engine.logits().copy()
    engine.begin(prompt[: BLOCK + 9])
    engine.feed(prompt[BLOCK + 9 : BLOCK + 12])
    assert engine.begin(prompt) == BLOCK
    assert np.array_equal(engine.logits(), cold)


def test_guessing_ahead_changes_no_prediction(weights, vocabulary):
    assert likely_sequel("abcdefg abcd") == "e"
    text = vocabulary.tokens(
        "The cart calls the pay service twice. The cart calls the pay host and"
    )
    guessing, plain = Engine(weights, 512, SPEC), Engine(weights, 512, SPEC)
    guessing.begin(text[:8])
    for end in range(9, len(text) + 1):
        guessing.feed(text[end - 1 : end])
        plain.begin(text[:end])
        assert np.corrcoef(guessing.logits(), plain.logits())[0, 1] > 0.995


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
    arm = Arm("react", max_steps=1, options={"at_limit": "answer"})
    attempt = react.run(shop_case(), arm, served)
    assert (attempt.status, len(attempt.hypotheses)) == ("ok", 3), attempt.detail
    with pytest.raises(ModelCallError, match="Raise its context"):
        served.model.complete(Request([{"role": "user", "content": " test" * 4000}], 5))
    with pytest.raises(UserError, match="server's context is 3072"):
        session(hf=None, url=(llama_server,)).say(QUESTION)
