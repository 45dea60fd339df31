"""Stand-ins that refuse and answer in the words of hosted and other servers."""

import json

import pytest

from rca_pipeline.core.messages import UserError
from rca_pipeline.llm.backend import ModelUnusableError
from rca_pipeline.llm.bounds import example
from rca_pipeline.llm.models import close_models
from rca_pipeline.workflows.attempting import attempt_cases
from tests.engine.shop import shop_case
from tests.support.standin import StandIn, completion, fill, schema_of

LLAMA_PAGES = {
    "/v1/models": {"data": [{"id": "stand-in"}]},
    "/props": {"default_generation_settings": {"n_ctx": 16384}},
    "/apply-template": {"prompt": ""},
    "/tokenize": {"tokens": [7]},
}


@pytest.fixture
def attempts(write_study):
    """One attempt of straight-shot for each arm of the entry."""

    def run(model, **entry):
        close_models()
        study = write_study(
            datasets={"a": {"format": "nezha", "path": "."}},
            models={"m": model},
            arms=[{"workflow": "straight-shot", "model": "m", **entry}],
        )
        return [attempt_cases(study, arm, [shop_case()])[0] for arm in study.arms.values()]

    yield run
    close_models()


def refusing(rule, answer=fill, status=400, **options):
    """`rule(body)` gives the message of a refusal, or nothing."""

    def guard(otherwise):
        return lambda body: (
            (status, {"error": {"message": said}}) if (said := rule(body)) else otherwise(body)
        )

    return StandIn(guard(answer), sanity=guard(lambda _: "Paris"), **options)


def openai_reasoning(body):
    if "max_tokens" in body:
        return (
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead."
        )
    if body.get("temperature", 1) != 1:
        return "Unsupported value: 'temperature' does not support 0 with this model."
    if body["max_completion_tokens"] < 200:
        return "Could not finish the message because max_tokens or model output limit was reached."
    return "top_p" in body and "Unsupported parameter: 'top_p' is not supported with this model."


def anthropic(body):
    both = {"temperature", "top_p"} <= body.keys()
    return both and "`temperature` and `top_p` cannot both be specified for this model."


def gemini(body):
    return (
        "seed" in body and 'Invalid JSON payload received. Unknown name "seed": Cannot find field.'
    )


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        (openai_reasoning, {"max_completion_tokens", "seed"}),
        (anthropic, {"max_tokens", "temperature", "seed"}),
        (gemini, {"max_tokens", "temperature", "top_p"}),
    ],
)
def test_a_refused_parameter_is_left_out_announced_and_recorded(attempts, capsys, rule, kept):
    with refusing(rule) as server:
        (attempt,) = attempts(server.model())
    assert (attempt.status, len(server.requests)) == ("ok", 2)
    assert {name: server.requests[-1][name] for name in kept} | {
        "response_format": "json_schema",
        "schema_in_prompt": False,
    } == attempt.provenance["sent"]
    for name in {"temperature", "top_p", "seed"} - kept:
        assert attempt.provenance[name] is None
    assert "refuses" in capsys.readouterr().err
    assert attempts(server.model()) == [attempt], "a replay needs no server"


@pytest.mark.parametrize("said", ["unknown field top_k", "temperature must be at most 1"])
def test_another_refusal_is_quoted_and_does_not_doubt_that_the_server_runs(attempts, said):
    with refusing(lambda _: said) as server, pytest.raises(ModelUnusableError) as raised:
        attempts(server.model())
    assert said in str(raised.value)
    assert "Check that the server runs" not in str(raised.value)


def test_extra_body_is_sent_and_is_part_of_the_calls_key(attempts):
    with StandIn() as server:
        attempts(server.model())
        (attempt,) = attempts(server.model(extra_body={"top_k": 20, "seed": None}))
    assert [body.get("top_k") for body in server.requests] == [None, None, 20, 20]
    assert "seed" not in server.requests[-1]
    assert attempt.provenance["sent"]["top_k"] == 20


def test_an_address_copied_from_azures_portal_works(attempts, monkeypatch):
    monkeypatch.setenv("AZURE_KEY", "made-up")
    with StandIn() as server:
        server.chat_path = "/openai/deployments/gpt/chat/completions?api-version=2024-10-21"
        url = server.url.removesuffix("/v1") + server.chat_path
        (attempt,) = attempts({"url": url, "api_key_env": "AZURE_KEY"})
    assert (attempt.status, attempt.provenance["model"]) == ("ok", "gpt")
    assert server.headers_seen["api-key"] == "made-up"


def test_a_router_is_asked_about_the_named_model(attempts):
    router = {"role": "router", "default_generation_settings": {"n_ctx": 0}}
    mine = {"default_generation_settings": {"n_ctx": 6000}}
    with StandIn(pages=LLAMA_PAGES | {"/props": router, "/props?model=stand-in": mine}) as server:
        (attempt,) = attempts(server.model())
    assert (attempt.status, attempt.provenance["context"]) == ("ok", 6000)


def test_a_gateway_needs_no_tokenizer_route(attempts):
    with StandIn(pages={"/v1/models": {"data": [{"id": "a", "max_model_len": 9000}]}}) as server:
        (attempt,) = attempts({"url": server.url})
    assert (attempt.status, attempt.provenance["context"]) == ("ok", 9000)


def from_the_prompt(body):
    _, is_shown, schema = body["messages"][-1]["content"].partition("this schema:\n")
    return f"```json\n{json.dumps(example(json.loads(schema)))}\n```" if is_shown else "Words."


@pytest.mark.parametrize(
    ("refused", "form"),
    [(["json_schema"], "json_object"), (["json_schema", "json_object"], None), ([], None)],
)
def test_a_schema_that_is_refused_or_ignored_goes_into_the_prompt(attempts, refused, form):
    def deepseek(body):
        is_refused = body.get("response_format", {}).get("type") in refused
        return is_refused and "This response_format type is unavailable now"

    with refusing(deepseek, from_the_prompt) as server:
        (attempt,) = attempts(server.model())
    sent = attempt.provenance["sent"]
    assert (attempt.status, sent["response_format"], sent["schema_in_prompt"]) == ("ok", form, True)


def test_llama_cpp_pythons_server_gets_the_schema_where_it_enforces_it(attempts):
    def rule(body):
        return schema_of(body) and (
            "1 validation error: {'loc': ('body', 'response_format', 'type'), "
            "'msg': \"Input should be 'text' or 'json_object'\"}"
        )

    def answer(body):
        return example(body["response_format"]["schema"]) if "response_format" in body else "Words."

    with refusing(rule, answer, status=500) as server:
        (attempt,) = attempts(server.model())
    assert (attempt.status, attempt.provenance["sent"]["schema_in_prompt"]) == ("ok", False)


def test_json_that_arrives_as_reasoning_is_the_reply(attempts):
    def misplaced(body):
        return 200, completion(body, "", reasoning_content=json.dumps(fill(body)))

    with StandIn(lambda body: misplaced(body) if schema_of(body) else "Words.") as server:
        assert len(attempts(server.model())[0].hypotheses) == 3


def test_a_reply_in_parts_is_read(attempts):
    parts = [{"thinking": [{"text": "Hmm."}]}, {"text": "Words."}]
    with StandIn(lambda b: fill(b) if schema_of(b) else (200, completion(b, parts))) as server:
        reply = attempts(server.model())[0].transcript[3]
    assert (reply.reasoning, reply.content) == ("Hmm.", "Words.")


def test_hidden_reasoning_may_use_up_the_first_question(attempts, capsys):
    def thinker(body):
        return "Paris" if body["max_tokens"] > 500 else (200, completion(body, "", "length"))

    with StandIn(sanity=thinker) as server:
        assert attempts(server.model())[0].status == "ok"
    assert "Warning" not in capsys.readouterr().err


def test_thinking_is_a_factor_in_each_servers_own_terms(attempts):
    def obeying(body):
        is_on = body["chat_template_kwargs"]["enable_thinking"] and not schema_of(body)
        return "<think>Hmm.</think>Words." if is_on else fill(body)

    with StandIn(obeying, pages=LLAMA_PAGES) as server:
        made = attempts(server.model(), thinking=[False, "on", 300])
    assert [attempt.provenance["thinking"] for attempt in made] == ["off", "on", 300]
    assert [
        (body["chat_template_kwargs"]["enable_thinking"], body.get("thinking_budget_tokens"))
        for body in server.requests[::2]
    ] == [(False, 0), (True, None), (True, 300)]
    with StandIn() as hosted:
        attempts(hosted.model(thinking="off"))
        assert hosted.requests[-1]["reasoning_effort"] == "none"
        with pytest.raises(UserError, match="thinking budget"):
            attempts(hosted.model(), thinking=300)
        with pytest.raises(UserError, match="max_tokens to 6000"):
            attempts(hosted.model(), thinking=3000)


def test_thinking_that_could_not_be_turned_off_is_not_scored_as_off(attempts):
    with StandIn(lambda _: "<think>Hmm.</think>Words.") as server:
        (attempt,) = attempts(server.model(thinking=False))
    assert (attempt.status, "thought although" in attempt.detail) == ("not_run", True)


@pytest.mark.parametrize(
    ("settings", "warnings"), [({}, 1), ({"temperature": 0.6}, 0), ({"thinking": "off"}, 0)]
)
def test_greedy_thinking_against_the_makers_advice_is_warned_of(
    attempts, capsys, settings, warnings
):
    with StandIn() as server:
        attempts(server.model(name="Qwen/Qwen3-4B", **settings))
    assert capsys.readouterr().err.count("advise against") == warnings


def test_a_switch_that_the_server_ignores_stops_the_arm_at_its_first_call(attempts):
    with StandIn() as server, pytest.raises(UserError, match="did not think"):
        attempts(server.model(), thinking="on")
    assert len(server.requests) == 1


@pytest.mark.parametrize("is_adaptive", [False, True])
def test_anthropic_is_told_to_think_in_its_own_terms(attempts, is_adaptive):
    def rule(body):
        kind = body.get("thinking", {}).get("type", "disabled")
        if is_adaptive and kind == "enabled":
            return '"thinking.type.enabled" is not supported. Use "thinking.type.adaptive".'
        is_cool = kind != "disabled" and "temperature" in body
        return is_cool and "`temperature` may only be set to 1 when thinking is enabled."

    with refusing(rule, from_the_prompt) as server:
        off, on = attempts(server.model(name="claude-sonnet-4-5"), thinking=["off", "on"])
    thinking = {"type": "adaptive"} if is_adaptive else {"type": "enabled", "budget_tokens": 1024}
    assert off.provenance["sent"]["thinking"] == {"type": "disabled"}
    assert (on.status, on.provenance["sent"]["thinking"]) == ("ok", thinking)
    assert not [body for body in server.requests if "reasoning_effort" in body]


BREAKS = {
    "overloaded": lambda body: (529, {"error": {"type": "overloaded_error"}}),
    "a proxy's timeout": lambda body: (524, b"<html>"),
    "failed midway": lambda body: (200, completion(body, "It is pa", "error")),
    "out of resources": lambda b: (200, completion(b, "It is pa", "insufficient_system_resource")),
    "never finished": lambda body: (200, completion(body, "It is pa", None)),
    "an error beside it": lambda b: (200, completion(b, "It is pa") | {"error": {"code": 502}}),
    "torn": lambda body: (200, json.dumps(completion(body, "It is pa")).encode()[:50]),
}


@pytest.mark.parametrize("kind", BREAKS)
def test_a_broken_reply_is_asked_for_again_and_is_never_the_models(attempts, monkeypatch, kind):
    monkeypatch.setattr("rca_pipeline.llm.connections.FIRST_PAUSE_SECONDS", 0)
    with StandIn(lambda b: (BREAKS[kind] if len(server.requests) < 4 else fill)(b)) as server:
        (lost,), (mended,) = (attempts(server.model(retries=1)) for _ in "ab")
    assert (lost.status, mended.status) == ("not_run", "ok")
    assert "It is pa" not in str(mended.transcript)


@pytest.mark.parametrize(
    ("ending", "status"), [("content_filter", "error"), ("model_length", "token_limit")]
)
def test_a_reply_that_the_model_does_not_give_is_a_miss(attempts, ending, status):
    with StandIn(lambda body: (200, completion(body, "", ending))) as server:
        assert attempts(server.model())[0].status == status


@pytest.mark.parametrize(
    "counts",
    [
        {"completion_tokens": 100, "completion_tokens_details": {"reasoning_tokens": 90}},
        {"completion_tokens": 10, "completion_tokens_details": {"reasoning_tokens": 90}},
        {"completion_tokens": 10},
    ],
    ids=["openai", "xai", "gemini"],
)
def test_reasoning_is_counted_once_however_the_provider_reports_it(attempts, counts):
    def answer(body):
        text = json.dumps(fill(body))
        usage = {"prompt_tokens": 900, "total_tokens": 1000, **counts}
        return 200, completion(body, text) | {"usage": usage}

    with StandIn(answer) as server:
        usage = attempts(server.model())[0].usage
    assert (usage.calls, usage.completion_tokens, usage.reasoning_tokens) == (2, 200, 180)


@pytest.mark.parametrize("is_parsed", [True, False])
def test_an_agent_may_call_tools_in_the_servers_own_way(attempts, is_parsed):
    function = {"name": "node_details", "arguments": '{"node": "pay"}'}
    written = '<tool_call>{"name": "node_details", "arguments": {"node": "pay"}}</tool_call>'

    def answer(body):
        if len(server.requests) > 1:
            return fill(body)
        if not is_parsed:
            return f"<think>Hmm.</think>Look. {written}"
        message = {"tool_calls": [{"id": "x", "function": function}] * 2, "reasoning": "Hmm."}
        return 200, completion(body, "Look.", "tool_calls", **message)

    with StandIn(answer) as server:
        (attempt,) = attempts(server.model(), workflow="react", tool_calls="native")
    first, second, *ending = server.requests
    *_, called, result = second["messages"]
    assert (attempt.status, attempt.steps) == ("ok", 2)
    assert first["tools"][0]["function"]["parameters"]["required"] == ["node"]
    assert [body["tool_choice"] for body in (first, *ending)] == ["auto", "none", "none"]
    assert [call["function"] for call in called["tool_calls"]] == [function]
    assert (result["role"], result["tool_call_id"]) == ("tool", called["tool_calls"][0]["id"])
    turn = attempt.transcript[3]
    assert (turn.reasoning, turn.content) == ("Hmm.", "Look.")
    assert turn.tool_calls[0].arguments == {"node": "pay"}


def test_a_paid_model_is_probed_once_and_not_in_each_run(attempts, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "made-up")
    with StandIn(lambda _: (400, "flagged by a filter")) as server:
        for _ in range(3):
            attempts(server.model(api_key_env="SHOP_KEY"))
    assert server.probes == 2
