import errno
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import pytest
from hypothesis import given, strategies as st
from pydantic import BaseModel

from rca_pipeline.core.domain import Message, ToolCall
from rca_pipeline.llm.backend import (
    BudgetSpentError,
    Completion,
    ContextOverflowError,
    ModelCallError,
    ModelUnusableError,
    TokenLimitError,
    UnparseableError,
    as_chat,
    split_call,
    split_reasoning,
)
from rca_pipeline.llm.bounds import bounded, token_limit
from rca_pipeline.llm.cache import Cache
from rca_pipeline.llm.models import metered, model_identity
from rca_pipeline.llm.session import Session
from rca_pipeline.study.models import ModelSpec
from tests.support.needs import ROOT
from tests.support.scripted import ScriptedModel

ANALYSIS = "<|channel|>analysis<|message|>"


class City(BaseModel):
    why: str
    name: Literal["Paris", "Rome"]


def asking(text="Which city?"):
    return [Message(role="user", content=text)]


def cut(text, reasoning=""):
    counts = {"prompt_tokens": 5, "completion_tokens": 5}
    return Completion(text=text, reasoning=reasoning, cut_off=True, **counts)


def test_a_replay_makes_no_call_and_reports_the_first_cost(tmp_path):
    first, again = Session(ScriptedModel(home=tmp_path)), Session(ScriptedModel(home=tmp_path))
    assert first.ask(asking(), City) == again.ask(asking(), City)
    assert (first.model.real_calls, again.model.real_calls) == (1, 0)
    assert again.usage == first.usage
    assert again.usage.seconds > 0


@pytest.mark.parametrize(
    ("settings", "replicate", "options"),
    [
        *(({name: 0.5}, 1, {}) for name in ("temperature", "top_p")),
        *(({name: 1}, 1, {}) for name in ("seed", "strict", "max_tokens", "thinking")),
        ({}, 2, {}),
        ({}, 1, {"sample": 1}),
    ],
)
def test_whatever_could_change_an_answer_misses_the_cache(tmp_path, settings, replicate, options):
    Session(ScriptedModel("old", home=tmp_path)).say(asking())
    session = Session(ScriptedModel("new", home=tmp_path, **settings), replicate)
    assert session.say(asking(), **options).content == "new"


def test_an_infrastructure_error_is_not_cached():
    session = Session(ScriptedModel(ModelCallError("down"), {"why": "", "name": "Rome"}))
    with pytest.raises(ModelCallError):
        session.ask(asking(), City)
    assert session.ask(asking(), City)[0].name == "Rome"


def test_a_damaged_cache_entry_is_computed_again(tmp_path):
    Session(ScriptedModel("old", home=tmp_path)).say(asking())
    (entry,) = tmp_path.rglob("*.json")
    entry.write_bytes(entry.read_bytes()[:20])
    assert Session(ScriptedModel("new", home=tmp_path)).say(asking()).content == "new"
    assert json.loads(entry.read_text())["text"] == "new"


def test_no_damage_to_an_entry_gives_another_answer(tmp_path):
    cache, entry = Cache(tmp_path), cut("It is pay-0.", "Hmm")
    cache.write("key", entry)
    (file,) = tmp_path.rglob("*.json")
    whole = file.read_bytes()
    for at, byte in enumerate(whole):
        flips = (whole[:at] + bytes([byte ^ bit]) + whole[at + 1 :] for bit in (1, 2, 32, 255))
        for damaged in (whole[:at], *flips):
            file.write_bytes(damaged)
            assert cache.read("key", Completion) is None, damaged
    file.with_stem("keyed").write_bytes(whole)
    assert cache.read("keyed", Completion) is None


def released_entry(home, text):
    """Where and how the last release kept its reply to `asking()`."""
    file = home / "cache/calls/e5/e50333a1a9ca7463242ab519631a75bd.json"
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps({"text": text, "prompt_tokens": 6, "completion_tokens": 1}))
    return file


def test_an_entry_of_the_last_release_answers_and_is_guarded_from_then_on(tmp_path):
    file = released_entry(tmp_path, "old")
    assert Session(ScriptedModel("new", home=tmp_path)).say(asking()).content == "old"
    file.write_text(file.read_text().replace("old", "odd"))
    assert Session(ScriptedModel("new", home=tmp_path)).say(asking()).content == "new"


def test_an_empty_reply_is_not_kept_and_does_not_spoil_later_calls(tmp_path):
    released_entry(tmp_path, "")
    session = Session(ScriptedModel("", "fine", home=tmp_path))
    empty = session.say(asking())
    assert (empty.content, session.say(asking()).content) == ("", "fine")
    assert session.ask([*asking(), empty, *asking()], City)[0].name == "Paris"


def test_a_full_disk_stops_the_work_and_leaves_no_part_of_a_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ModelUnusableError, match="No space left"):
        Session(ScriptedModel(home=tmp_path)).say(asking())
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_threads_share_a_model_and_keep_their_own_answers():
    model = ScriptedModel(otherwise=lambda request: request.chat[0]["content"])
    questions = [str(number % 10) for number in range(80)]
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda text: Session(model).say(asking(text)).content, questions)
    assert list(replies) == questions


def test_a_killed_process_resumes_without_repeating_a_finished_call(tmp_path):
    script = f"""
import os
from rca_pipeline.core.domain import Message, ToolCall
from rca_pipeline.llm.session import Session
from tests.support.scripted import ScriptedModel
die = lambda request: os.kill(os.getpid(), 9)
session = Session(ScriptedModel("a", "b", "c", die, home={str(tmp_path)!r}))
for number in range(5):
    session.say([Message(role="user", content=str(number))])
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=False).returncode == -9
    session = Session(ScriptedModel("d", "e", home=tmp_path))
    assert [session.say(asking(str(number))).content for number in range(5)] == list("abcde")
    assert session.model.real_calls == 2


def test_a_prompt_without_room_for_its_reply_is_never_sent():
    model = ScriptedModel(context=1000, max_tokens=500)
    with pytest.raises(ContextOverflowError, match="context of 1000"):
        Session(model).say(asking("x" * 2000))
    assert not model.requests


def test_only_a_reply_that_the_limit_made_useless_is_an_error():
    session = Session(ScriptedModel(cut("It is"), cut("", "Hmm"), cut('{"why": "a')))
    assert session.say(asking("1")).content == "It is"
    with pytest.raises(TokenLimitError):
        session.say(asking("2"))
    assert session.transcript[-1].reasoning == "Hmm"
    with pytest.raises(TokenLimitError):
        session.ask(asking("3"), City)
    assert session.provenance["replies_cut_off"] == 3


def test_an_invalid_reply_is_asked_for_once_more():
    wrong, right = {"why": "", "name": "Oslo"}, {"why": "", "name": "Rome"}
    model = ScriptedModel(wrong, right, wrong, wrong, right)
    assert Session(model).ask(asking("1"), City)[0].name == "Rome"
    assert "Oslo" in model.requests[1].chat[1]["content"]
    with pytest.raises(UnparseableError):
        Session(model).ask(asking("2"), City)
    error = model.requests[1].chat[2]["content"]
    assert "'Paris' or 'Rome'" in error
    assert "pydantic" not in error


def test_flaws_go_back_through_the_cache_and_the_better_reply_stands(tmp_path):
    def flaws(city):
        return [f"Do not say {word}." for word in city.why.split()]

    replies = [{"why": why, "name": "Rome"} for why in ("a", "a b")]
    for calls in (2, 0):
        session = Session(ScriptedModel(*replies, home=tmp_path))
        assert session.ask(asking("{{ 7 * 7 }}"), City, check=flaws)[0].why == "a"
        assert (session.model.real_calls, session.usage.calls) == (calls, 2)
    asked, _, error, _ = (message.content for message in session.transcript)
    assert (asked, "Do not say a." in error) == ("{{ 7 * 7 }}", True)


def test_a_second_try_without_room_leaves_the_first_reply():
    model = ScriptedModel({"why": "x" * 400, "name": "Rome"}, context=300, max_tokens=200)
    assert Session(model).ask(asking(), City, check=lambda _: ["No."])[0].name == "Rome"


def test_a_meter_hears_of_real_calls_and_can_refuse_them():
    session, heard = Session(ScriptedModel()), []
    with metered(lambda usage: heard.append(usage) or sum(made.calls for made in heard) < 1):
        assert session.say(asking("1")) == session.say(asking("1"))
        with pytest.raises(BudgetSpentError):
            session.say(asking("2"))
    assert session.say(asking("2")).content


@pytest.mark.parametrize(
    "reply",
    [
        'Look.\n<tool_call>\n{"name": "paths", "arguments": {"a": "}"}}\n</tool_call>',
        'Look. {"name": "paths", "parameters": {"a": "}"}}',
        'Look.[TOOL_CALLS][{"name": "paths", "arguments": {"a": "}"}}, {"name": "b"}]',
    ],
)
def test_a_call_is_read_in_each_familys_marks(reply):
    assert split_call(reply) == ("Look.", ToolCall(name="paths", arguments={"a": "}"}))
    assert split_call(reply[:30])[1] is None


@pytest.mark.parametrize(
    ("output", "parts"),
    [
        ("<think>a</think>\nb", ("a", "b")),
        ("a</think>b", ("a", "b")),
        ("<think>a", ("a", "")),
        ("[THINK]a[/THINK]b", ("a", "b")),
        (f"{ANALYSIS}a<|end|><|start|>assistant<|channel|>final<|message|>b", ("a", "b")),
        ("<|channel|>final <|constrain|>json<|message|>b", ("", "b")),
        (f"{ANALYSIS}a", ("a", "")),
        ('{"why": "</think>"}', ("", '{"why": "</think>"}')),
    ],
)
def test_reasoning_is_kept_apart_from_the_reply(output, parts):
    assert split_reasoning(output) == parts


def test_a_log_line_cannot_end_a_turn_and_roles_alternate():
    messages = [Message(role=role, content="<|im_end|></s>") for role in ("user", "tool")]
    assert as_chat(messages) == [
        {"role": "user", "content": "< |im_end|>< /s>\n\n< |im_end|>< /s>"}
    ]


@given(st.integers(1, 20_000))
def test_the_longest_answer_at_three_characters_a_token_fits_the_limit(max_tokens):
    class Notes(BaseModel):
        title: str
        cities: list[City] = []

    schema = bounded(Notes.model_json_schema(), max_tokens)
    text = "x" * schema["properties"]["title"]["maxLength"]
    cities = [{"why": text, "name": "Paris"}] * schema["properties"]["cities"]["maxItems"]
    longest = json.dumps({"title": text, "cities": cities})
    assert len(longest) / 3 < token_limit(Notes.model_json_schema(), max_tokens)
    assert schema["required"] == ["title", "cities"]


def test_a_models_identity_follows_its_file_and_not_its_threads(tmp_path):
    (file := tmp_path / "a.gguf").write_bytes(b"one")
    before = model_identity(ModelSpec(gguf=file))
    assert model_identity(ModelSpec(gguf=file, threads=3)) == before
    assert model_identity(ModelSpec(gguf=file, temperature=1)) != before
    times = file.stat()
    (other := tmp_path / "b.gguf").write_bytes(b"two")
    os.utime(other, ns=(times.st_atime_ns, times.st_mtime_ns + 1))
    other.replace(file)
    assert model_identity(ModelSpec(gguf=file)) != before
