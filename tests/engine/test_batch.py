import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import BaseModel

from rca_pipeline.core.domain import Message
from rca_pipeline.llm.backend import ModelCallError
from rca_pipeline.llm.engine import Engine
from rca_pipeline.llm.models import close_models, map_in_flight, open_model, stop_if_abandoned
from rca_pipeline.llm.session import Session
from rca_pipeline.llm.vocabulary import Vocabulary
from rca_pipeline.llm.weights import find_weights
from rca_pipeline.study.models import ModelSpec
from tests.support.needs import SMALL_MODEL

pytestmark = pytest.mark.model
SPEC = ModelSpec(hf=SMALL_MODEL, threads=1, max_tokens=16, context=256, in_flight=3)
CAPITALS = {"Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid", "Germany": "Berlin"}
PREFIX = (
    "A traveller asks about many countries, and a patient guide answers each time in few words."
)


@pytest.fixture(scope="module")
def texts():
    """Prompts with one start, each with five tokens to follow, and the logits of each step."""
    vocabulary = Vocabulary(find_weights(SPEC))
    engine = Engine(find_weights(SPEC), 256, SPEC.model_copy(update={"in_flight": 1}))
    found = []
    for country, city in CAPITALS.items():
        tokens = vocabulary.tokens(f"{PREFIX} {country} has the capital {city}, which is large")
        with engine.seat(tokens[:-6], 8) as sequence:
            sequence.begin()
            rows = [sequence.logits().copy()]
            for token in tokens[-6:-1]:
                sequence.feed([token])
                rows.append(sequence.logits().copy())
        found.append((tokens[:-6], tokens[-6:-1], rows))
    engine.close()
    return found


def follow(batch, text, max_tokens=8, seated=None):
    """The tokens reused. Each step must be nearer to this text's own than to any other step."""
    prompt, sequel, expected = text
    with batch.seat(prompt, max_tokens) as sequence:
        if seated:
            seated.wait(60)
        reused, rows = sequence.begin(), [sequence.logits().copy()]
        for token in sequel:
            sequence.feed([token])
            rows.append(sequence.logits().copy())
    for row, alone in zip(rows, expected, strict=True):
        assert np.corrcoef(row, alone)[0, 1] > 0.995
    return reused


def test_sequences_share_steps_and_a_prefix_and_predict_as_they_do_alone(texts):
    assert np.corrcoef(texts[0][2][1], texts[1][2][1])[0, 1] < 0.99, "a mix-up would show"
    batch, seated = Engine(find_weights(SPEC), 256, SPEC), threading.Barrier(3)
    with ThreadPoolExecutor(3) as pool:
        reused = list(pool.map(lambda text: follow(batch, text, seated=seated), texts[:3]))
    assert sorted(one > 15 for one in reused) == [False, True, True]
    assert batch.steps == 3 + 5
    assert follow(batch, texts[3]) > 15, "a finished sequence's place is taken, with its prefix"
    batch.close()


def test_short_memory_makes_requests_wait_and_changes_no_prediction(texts, monkeypatch, capsys):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1))
    batch = Engine(find_weights(SPEC), 256, SPEC)
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(follow, [batch] * 8, texts * 2, [8, 60, 200, 8] * 2))
    assert (batch.loaded.cells, "fewer than 3" in capsys.readouterr().err) == (256, True)
    with monkeypatch.context() as broken, pytest.raises(ModelCallError, match="code 1"):
        broken.setattr("llama_cpp.llama_decode", lambda *_: 1)
        follow(batch, texts[0])
    follow(batch, texts[0])
    batch.close()


class Capital(BaseModel):
    city: str


def test_a_model_answers_each_request_in_flight_and_a_strict_one_runs_alone(tmp_path):
    def ask(country, spec=SPEC):
        session = Session(open_model(spec, tmp_path))
        question = [Message(role="user", content=f"What is the capital of {country}?")]
        said, (answer, _) = session.say(question), session.ask(question, Capital)
        return said.content, answer.city, session.provenance.get("in_flight")

    try:
        answers = map_in_flight(ask, list(CAPITALS), 3, "")
        assert ask("Italy", SPEC.model_copy(update={"strict": True}))[2] is None
    finally:
        close_models()
    for city, (said, named, in_flight) in zip(CAPITALS.values(), answers, strict=True):
        assert (city in said, bool(named), in_flight) == (True, True, 3)


def test_work_in_flight_stops_when_one_part_fails():
    started, stopped = threading.Event(), threading.Event()

    def work(number):
        if number == 0:
            started.wait(20)
            raise ModelCallError("down")
        started.set()
        try:
            for _ in range(2000):
                stop_if_abandoned()
                stopped.wait(0.01)
        except CancelledError:
            stopped.set()

    with pytest.raises(ModelCallError):
        map_in_flight(work, [0, 1], 2, "")
    assert stopped.wait(20)
