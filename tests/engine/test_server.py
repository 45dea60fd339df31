import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from rca_pipeline.core.domain import Message
from rca_pipeline.core.messages import UserError
from rca_pipeline.llm import connections
from rca_pipeline.llm.backend import ModelCallError, ModelUnusableError, SilenceError
from rca_pipeline.llm.models import close_models, open_model
from rca_pipeline.llm.session import Session
from rca_pipeline.study.arms import Arm
from rca_pipeline.study.models import ModelSpec
from rca_pipeline.workflows.attempting import attempt_cases
from rca_pipeline.workflows.paper import straight_shot
from tests.engine.shop import shop_case
from tests.support.standin import StandIn, completion, fill

HELLO = [Message(role="user", content="Hello there, what went wrong? " * 20)]


@pytest.fixture
def connect(tmp_path, monkeypatch):
    """Each call starts afresh on the same home, as a new run does."""
    monkeypatch.setattr(connections, "FIRST_PAUSE_SECONDS", 0.001)

    def session(server, **settings):
        close_models()
        return Session(open_model(ModelSpec(**server.model(**settings)), tmp_path))

    yield session
    close_models()


def in_turn(*replies):
    waiting = list(replies)
    return lambda body: waiting.pop(0) if waiting else fill(body)


def diagnose(session, note="timed out"):
    return straight_shot(shop_case(note=note), Arm("straight-shot"), session)


def test_a_replay_needs_no_server(connect):
    with StandIn() as server:
        first = diagnose(connect(server))
    assert first.status == "ok"
    assert diagnose(connect(server)) == first


def test_a_server_that_dies_leaves_work_that_the_next_run_mends(connect):
    def dies_at_the_fourth(body):
        if len(server.requests) == 4:
            server.die()
        return fill(body)

    with StandIn(dies_at_the_fourth) as server:
        session = connect(server)
        attempts = [diagnose(session, note) for note in "abc"]
    assert [attempt.status for attempt in attempts] == ["ok", "not_run", "not_run"]
    assert server.url in attempts[1].detail
    with StandIn(port=server.server_port) as revived:
        session = connect(revived)
        assert [diagnose(session, note).status for note in "abc"] == ["ok"] * 3
    assert len(revived.requests) == 3
    assert not [body for body in server.requests[:3] if body in revived.requests]


def test_a_server_that_never_answers_is_unusable(connect):
    with StandIn() as server:
        pass
    with pytest.raises(ModelUnusableError, match="Check that the server runs"):
        connect(server).say(HELLO)


def test_retries_are_bounded_and_back_off(connect, monkeypatch):
    pauses = []
    with StandIn(in_turn(*[(503, "busy")] * 5, (429, "slow down"), "fine")) as server:
        monkeypatch.setattr(connections, "sleep", pauses.append)
        session = connect(server, retries=3)
        with pytest.raises(ModelCallError, match="503"):
            session.say(HELLO)
        assert (len(server.requests), len(pauses)) == (4, 3)
        assert pauses[0] * 3 < pauses[1] * 2 < pauses[2] * 1.3
        assert session.say(HELLO).content == "fine"


@pytest.mark.parametrize(("hangs", "status"), [(False, "error"), (True, "not_run")])
def test_a_late_reply_is_a_miss_unless_the_whole_server_hangs(connect, hangs, status):
    released = threading.Event()

    def late(_):
        server.sanity = late if hangs else "Paris"
        return released.wait(20) and "late"

    with StandIn(late) as server:
        attempt = diagnose(connect(server, timeout_seconds=1, retries=0))
        assert (attempt.status, "timeout_seconds" in attempt.detail) == (status, True)
        released.set()


def test_requests_in_flight_reach_the_set_number_and_use_every_url(connect):
    together = threading.Barrier(4, timeout=20)

    def meet(_):
        return str(together.wait())

    with StandIn(meet, latency=0.1) as one, StandIn(meet, latency=0.1) as other:
        session = connect(one, url=[one.url, other.url], in_flight=4)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda number: session.say(HELLO, sample=number), range(8)))
    assert (one.most_busy, other.most_busy) == (2, 2)


def test_a_dead_url_is_passed_over(connect):
    with StandIn() as dead:
        pass
    with StandIn() as live:
        assert diagnose(connect(live, url=[dead.url, live.url], retries=0)).status == "ok"


def test_the_key_is_sent_and_never_stored(connect, monkeypatch, tmp_path):
    with StandIn(in_turn("fine", (400, "bad key sk-made-up"))) as server:
        with pytest.raises(UserError, match="api_key_env"):
            connect(server, api_key_env="SHOP_KEY").say(HELLO)
        monkeypatch.setenv("SHOP_KEY", "sk-made-up")
        session = connect(server, api_key_env="SHOP_KEY")
        attempt = diagnose(session)
    assert server.authorizations == {"Bearer sk-made-up"}
    assert attempt.status == "not_run"
    stored = [file.read_text() for file in tmp_path.rglob("*.json")]
    assert "sk-made-up" not in f"{attempt} {session.provenance} {stored}"


def test_a_server_with_a_smaller_context_is_found_out_before_the_run(connect):
    def truncating(body):
        return 200, completion(body, "Paris", prompt_tokens=4096)

    with StandIn(sanity=truncating) as server:
        with pytest.raises(UserError, match=r"truncated .* to 4096.*OLLAMA_CONTEXT_LENGTH"):
            connect(server).say(HELLO)
        assert not server.requests
        assert connect(server, context=4096).say(HELLO).content


def test_a_truncated_prompt_is_not_the_models_failure(connect):
    with StandIn(lambda body: (200, completion(body, "fine", prompt_tokens=20))) as server:
        attempt = diagnose(connect(server))
    assert attempt.status == "not_run"
    assert "truncated" in attempt.detail


@pytest.mark.parametrize("reply", ["Sure! The cause is pay-0.", {"cause": "pay-0"}, "[]"])
def test_a_model_that_is_shown_the_schema_and_ignores_it_misses(connect, reply):
    with StandIn(lambda _: reply) as server:
        assert diagnose(connect(server)).status == "unparseable"
    assert "follows this schema" in server.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize("body", [{"choices": []}, "<html>", {"error": "no"}])
def test_something_other_than_a_completion_is_an_error(connect, body):
    with StandIn(lambda _: (200, body)) as server, pytest.raises(ModelCallError):
        connect(server).say(HELLO)


@pytest.mark.parametrize("said", ["The maximum context length is 4096", "header value too long"])
def test_a_refusal_for_length_is_not_the_models_failure(connect, said):
    with StandIn(in_turn((400, {"error": {"message": said}}))) as server:
        assert [diagnose(connect(server)).status for _ in "ab"] == ["not_run", "ok"]


def test_a_refused_probe_stops_the_run_until_the_server_is_mended(connect):
    def small(body):
        is_long = len(body["messages"][0]["content"]) > 8000
        return (400, "the request exceeds the available context size") if is_long else "Paris"

    with StandIn(sanity=small) as server:
        with pytest.raises(UserError, match=r"refused a prompt .* Raise its context"):
            diagnose(connect(server))
        server.sanity = "Paris"
        assert diagnose(connect(server)).status == "ok"


def test_a_server_started_with_too_small_a_context_is_tried_again_once_mended(write_study):
    entry = {"id": "stand-in", "max_model_len": 300}
    with StandIn(pages={"/v1/models": {"data": [entry]}}) as server:

        def status(**settings):
            close_models()
            datasets = {"a": {"format": "nezha", "path": "."}}
            study = write_study(datasets=datasets, models={"m": server.model(**settings)})
            return attempt_cases(study, Arm("straight-shot", "m"), [shop_case()])[0].status

        assert (status(), status(context=300)) == ("not_run", "context_overflow")
        entry["max_model_len"] = 8000
        assert status() == "ok"


def test_an_empty_reply_is_asked_for_again_and_never_kept(connect):
    with StandIn(in_turn("", "fine", "", "")) as server:
        assert connect(server).say(HELLO).content == "fine"
        assert [diagnose(connect(server, retries=1)).status for _ in "ab"] == ["error", "ok"]


def test_a_lone_surrogate_is_replaced_on_the_way_out_and_in(connect):
    with StandIn(in_turn("half \ud83d of it")) as server:
        attempt = diagnose(connect(server), note="timed out")
        assert connect(server).say([Message(role="user", content="\udc00" * 50)]).content
    assert (attempt.status, attempt.transcript[3].content) == ("ok", "half \ufffd of it")


@pytest.mark.slow
@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\n\r\n", b"HTTP/1.1 200 OK\r\nX-Slow: "])
def test_a_trickle_of_body_or_of_headers_ends_at_the_timeout(connect, start):
    released, dripped = threading.Event(), []

    def trickle(_):
        server.connections[-1].sendall(start)
        while not released.wait(0.05) and len(dripped) < 400:
            with suppress(OSError):
                dripped.append(server.connections[-1].sendall(b" "))
        return "late"

    with StandIn(trickle) as server:
        with pytest.raises(SilenceError, match="timeout_seconds"):
            connect(server, timeout_seconds=1, retries=0).say(HELLO)
        released.set()
    assert len(dripped) < 400


def test_reasoning_is_read_from_either_place(connect):
    def apart(body):
        return 200, completion(body, "reply", reasoning_content="thought")

    for sample, answer in enumerate((apart, lambda _: "<think>thought</think>reply")):
        with StandIn(answer) as server:
            reply = connect(server).say(HELLO, sample=sample)
        assert (reply.reasoning, reply.content) == ("thought", "reply")


def test_noise_fails_the_sanity_check_and_a_wrong_answer_is_warned_of(connect, capsys):
    with StandIn(sanity="GGGGGG") as server, pytest.raises(ModelUnusableError, match="sanity"):
        connect(server).say(HELLO)
    with StandIn(sanity="Lyon") as server:
        connect(server).say(HELLO)
    assert "Lyon" in capsys.readouterr().err


def test_vllm_gives_its_context_and_its_counts_and_a_change_of_weights_is_noticed(connect):
    entry = {"id": "stand-in", "root": "one", "max_model_len": 4096}
    with StandIn(pages={"/v1/models": {"data": [entry]}, "/tokenize": {"tokens": [7]}}) as server:
        session = connect(server)
        assert (session.context, session.count(HELLO)) == (4096, 1)
        session.say(HELLO)
        entry["root"] = "two"
        with pytest.raises(ModelUnusableError, match="changed its model"):
            connect(server).say(HELLO, sample=1)
        connect(server).say(HELLO)
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"url": "127.0.0.1:8080"}, "http://HOST:PORT/v1"),
        ({"url": "http://me:secret@127.0.0.1/v1"}, "api_key_env"),
        ({"url": "http://127.0.0.1/v1", "api_key_env": "sk-secret"}, "variable's name"),
        ({"hf": "a/b", "retries": 4}, "only to a model with url"),
        ({"url": "http://127.0.0.1/v1?key=sk-secret"}, "api_key_env"),
        ({"url": "http://127.0.0.1/v1", "extra_body": {"stream": True}}, "cannot set"),
        ({"hf": "a/b", "thinking": -5}, "on, off, or a budget"),
        ({"hf": "a/b", "gguf": "c"}, "exactly one"),
    ],
)
def test_a_mistaken_model_is_explained(write_study, model, message):
    with pytest.raises(UserError, match=message) as raised:
        write_study(datasets={"a": {"format": "nezha", "path": "."}}, models={"m": model})
    assert "models.m" in str(raised.value)
    assert "sk-secret" not in str(raised.value)
