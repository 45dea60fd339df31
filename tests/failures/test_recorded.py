import csv
import json

import pytest
from hypothesis import given, strategies as st

from rca_pipeline.annotation.recorded_replies import match_replies, read_replies, reply_files
from rca_pipeline.core.domain import Edge, Incident
from rca_pipeline.core.messages import UserError
from rca_pipeline.recorded.runs import parse_path, read_recorded
from tests.support.recordings import START, cause, judge_reply, message, record, write_lines

NAMES = st.from_regex(r"[a-z][a-z0-9_-]{0,8}[a-z0-9]", fullmatch=True)
LONG = (
    "the cart pod burns all of its processor time on a loop in the coupon code "
    "and so every single request from the web tier has to wait for its turn"
)


def incidents(count):
    return [Incident("shop", str(n), START, START, "all", str(n)) for n in range(count)]


@pytest.fixture
def read(tmp_path):
    def read(*records, count=None):
        file = write_lines(tmp_path / "runs.txt", records)
        return read_recorded(file, incidents(count or len(records)))

    return read


def test_a_run_keeps_its_reasoning_tool_calls_time_and_tokens(read):
    wrapped = {"tool_name": "look", "parameters": {"node": "cart-0"}}
    tokens = {"input_tokens": 7, "output_tokens": 3}
    messages = [
        message("human", "Why?"),
        message("ai", "", tool_calls=[{"name": "look", "args": wrapped}], usage_metadata=tokens),
        message("tool", "It exists."),
        message("ai", "<think>Hm.</think>\nIt is cart-0.", usage_metadata=tokens),
    ]
    found = cause(path="`web` --(control_flow)--> cart.")
    (attempt,) = read(record(0, found, messages=json.dumps(messages)))
    assert [one.role for one in attempt.transcript] == ["user", "assistant", "tool", "assistant"]
    assert attempt.transcript[1].tool_calls[0].arguments == {"node": "cart-0"}
    assert (attempt.transcript[3].reasoning, attempt.transcript[3].content) == (
        "Hm.",
        "It is cart-0.",
    )
    assert tuple(attempt.usage.model_dump(exclude_none=True).values()) == (2, 14, 6, 1.5)
    assert attempt.hypotheses[0].path == (Edge("web", "control_flow", "cart"),)


@pytest.mark.parametrize(
    "steps",
    [
        [["Look at cart.", "It is busy."]],
        json.dumps([["Look at cart.", "It is busy."]]),
        [{"step": "Look at cart.", "result": "It is busy."}],
        [["Look at cart.", [message("ai", "It is busy.")]]],
        [["Look at cart.", json.dumps([message("ai", "It is busy.")])]],
    ],
)
def test_planned_steps_come_before_the_closing_reply(read, steps):
    (attempt,) = read(record(0, cause(), past_steps=steps))
    said = [(one.phase, one.content) for one in attempt.transcript[1:]]
    assert said == [
        ("execute", "Look at cart."),
        ("execute", "It is busy."),
        ("", "cart-0: It is slow."),
    ]


def test_every_incident_gets_a_status(read):
    def failed(incident, error):
        return record(incident, messages=None, final_response=None, error=error)

    traceback = ["Traceback:\n", '  File "/home/x.py"\n', "GraphRecursionError: limit\n"]
    runs = [failed(0, "No alerts detected."), failed(1, traceback), failed(2, "Boom"), record(3)]
    attempts = read(*runs, count=5)
    statuses = [attempt.status for attempt in attempts]
    assert statuses == ["no_alerts", "step_limit", "error", "unparseable", "error"]
    assert attempts[1].detail == "GraphRecursionError: limit"


@pytest.mark.parametrize(
    "line", ['{"fault_id": "1", "mess', "[1]", "{}", '{"fault_id": "1", "messages": "{}"}']
)
def test_a_damaged_line_is_named(tmp_path, line):
    file = tmp_path / "runs.txt"
    file.write_text(json.dumps(record(0, cause())) + "\n\n" + line)
    with pytest.raises(UserError, match=r"runs.txt, line 3: is not a recorded run"):
        read_recorded(file, incidents(2))


@given(NAMES, st.lists(st.tuples(NAMES, NAMES), max_size=5))
def test_a_chain_reads_back_as_its_hops(first, steps):
    text = first + "".join(f" --({label})--> {name}" for label, name in steps)
    hops = parse_path(text)
    assert [(hop.label, hop.target) for hop in hops] == steps
    assert [hop.source for hop in hops] == [first, *(name for _, name in steps)][:-1]


@given(st.text("ab ,`()->\n"))
def test_any_text_gives_hops_between_single_names(text):
    assert all(len(f"{hop.source} {hop.target}".split()) == 2 for hop in parse_path(text))


def test_a_list_of_chains_is_not_a_path():
    assert parse_path("a --(x)--> b, c --(y)--> d") == ()
    assert parse_path("a --> b") == (Edge("a", "", "b"),)


def test_a_reply_is_matched_only_where_one_transcript_stands_out(read, tmp_path):
    file = write_lines(tmp_path / "replies.jsonl", [judge_reply("RF-08", f'It says "{LONG}".')])
    (reply,) = replies = list(read_replies(file))
    own, other = read(record(0, cause(justification=LONG.upper())), record(1, cause()))
    assert match_replies(replies, [("own", own), ("other", other)]) == {"own": reply}
    assert match_replies(replies, [("own", own), ("twin", own)]) == {}
    assert match_replies(replies, [("other", other)]) == {}
    (finding,) = reply.assessment(own).findings
    assert (finding.code, finding.quote, finding.message) == ("RF-08", LONG.upper(), 1)
    assert reply.annotator == "big (recorded)"


@pytest.mark.slow
def test_the_published_replies_find_their_transcripts(shared_data, write_study):
    folder = shared_data / "study"
    dataset = {"format": "study", "path": str(folder), "system": "MicroSS"}
    study = write_study(datasets={"d": dataset}, arms=[{"recorded": str(folder / "results/v4")}])
    (file,) = reply_files(study)
    replies = list(read_replies(file))
    ids = [json.loads(line)["custom_id"] for line in file.read_text().splitlines()]
    attempts = (
        ((str(runs.relative_to(folder)), attempt.incident), attempt)
        for arm in study.arms.values()
        for runs in arm.recordings.values()
        for attempt in read_recorded(runs, incidents(152))
    )
    found = {ids[replies.index(one)]: key for key, one in match_replies(replies, attempts).items()}
    with (shared_data / "judged-transcripts.csv").open() as rows:
        known = {row["custom_id"]: (row["file"], row["fault_id"]) for row in csv.DictReader(rows)}
    assert known.items() <= found.items()
    assert len(found) == len(known) + 1
