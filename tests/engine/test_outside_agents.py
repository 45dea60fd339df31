import json
import os
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version

import anyio
import psutil
import pytest
import yaml
from mcp import Client, StdioServerParameters

import rca_pipeline
from rca_pipeline.annotation.auditor import audit
from rca_pipeline.core.domain import ToolCall
from rca_pipeline.core.messages import UserError
from rca_pipeline.workflows.attempting import attempt_cases
from rca_pipeline.workflows.outside.answers import Answers
from rca_pipeline.workflows.outside.investigation import Investigation
from rca_pipeline.workflows.outside.mcp_server import IncidentQueue
from tests.engine.shop import shop_case
from tests.support.cli import RCA
from tests.support.needs import ROOT
from tests.support.service import eventually
from tests.support.small_study import write_small_study
from tests.support.standin import StandIn

DATASETS = {"shop": {"format": "exports", "path": "."}}
ANSWER = {"hypotheses": [{"location": "pay-0"}]}
PRINT = f"print({json.dumps(ANSWER)!r})"
USUAL = "SELECT max(value) AS peak FROM baseline_metrics"
USING_TOOLS = """
import json, sys, urllib.request
case = json.load(sys.stdin)
def call(name, **arguments):
    body = json.dumps({"name": name, "arguments": arguments, "reasoning": "Look."}).encode()
    return json.load(urllib.request.urlopen(case["tools_url"], body))["result"]
worst = next(one["entity"] for one in case["alerts"] if one["entity"] in case["candidates"])
call("node_details", node=worst)
said = call("query_telemetry", sql="SELECT count(*) AS rows FROM metrics")
print(json.dumps({"hypotheses": [{"location": worst, "path": None}], "reasoning": said}))
"""


@pytest.fixture
def attempt(write_study, tmp_path):
    def run(script, case=None, **entry):
        (tmp_path / "agent.py").write_text(script)
        study = write_study(datasets=DATASETS, arms=[{"command": "python agent.py", **entry}])
        (arm,) = study.arms.values()
        return attempt_cases(study, arm, [case or shop_case()])[0]

    return run


def test_a_command_gets_the_case_and_nothing_that_names_the_fault(attempt, tmp_path, monkeypatch):
    monkeypatch.setenv("RCA_STUDY", "study.yaml")
    case = shop_case()
    case = replace(case, incident=replace(case.incident, id="secret", original="secret"))
    script = f"import os, sys\nopen('seen', 'w').write(sys.stdin.read())\n{PRINT}"
    done = attempt(f"{script}\nassert 'RCA_STUDY' not in os.environ", case, modalities="no-logs")
    assert (done.status, done.incident, done.hypotheses[0].location) == ("ok", "secret", "pay-0")
    seen = json.loads(text := (tmp_path / "seen").read_text())
    assert (seen["candidates"], seen["fault_types"]) == (case.candidates, ["CPU load", "crash"])
    assert [one["entity"] for one in seen["alerts"]] == ["pay-0", "pay-0"]
    assert {"source": "cart", "label": "control_flow", "target": "pay"} in seen["graph"]["edges"]
    assert "secret" not in text and str(tmp_path) not in text


def test_tool_calls_become_the_transcript(attempt):
    done = attempt(USING_TOOLS)
    _, look, found, _, refused, *_ = done.transcript
    assert (done.status, done.steps, done.execution_failures) == ("ok", 2, 1), done.detail
    assert (look.content, look.tool_calls[0].arguments) == ("Look.", {"node": "pay-0"})
    assert "[M1]" in found.content
    assert "no raw telemetry" in refused.content


def test_tool_calls_are_bounded():
    call = ToolCall(name="node_exists", arguments={"node": "pay"})
    investigation = Investigation(shop_case(), 2)
    assert [investigation.call(call)[1] for _ in range(3)] == [False, False, True]


@pytest.mark.parametrize(
    ("script", "detail"),
    [
        (f"{PRINT}\n1 / 0", "exit code 1. Traceback"),
        (f"print('starting')\n{PRINT}", "It began 'starting"),
        ("", "no answer"),
        ("print('{}')", "either hypotheses"),
        ("import sys; sys.stdout.buffer.write(bytes(range(256)))", "no answer"),
        ("""print('{"hypotheses": [{"locaton": "a"}]}')""", "hypotheses.0.location"),
        ("while True: print('x' * 10**6)", "far too much"),
    ],
)
def test_a_crash_or_noise_is_the_attempts_error(attempt, script, detail):
    done = attempt(script)
    assert (done.status, detail in done.detail) == ("error", True), done.detail


def test_a_hang_is_ended_with_all_that_it_started(attempt, tmp_path):
    done = attempt("", command="sleep 100 & echo $! > pid; wait", timeout_seconds=1)
    assert "timeout_seconds" in done.detail
    eventually(lambda: has_ended(tmp_path / "pid"), seconds=30)


def has_ended(file):
    try:
        return psutil.Process(int(file.read_text())).status() == "zombie"
    except psutil.NoSuchProcess:
        return True


def test_a_command_gets_only_the_usual_variables_and_those_that_it_names(attempt, monkeypatch):
    for name in ("OPENAI_API_KEY", "MY_KEY", "LC_TIME"):
        monkeypatch.setenv(name, "C")
    script = "import json, os\nprint(json.dumps({'hypotheses': [], 'reasoning': str(os.environ)}))"
    seen = attempt(script).transcript[1].content
    assert ("_KEY" in seen, "LC_TIME" in seen, "HOME" in seen) == (False, True, True)
    seen = attempt(script, env="MY_KEY").transcript[1].content
    assert ("MY_KEY" in seen, "OPENAI" in seen) == (True, False)
    with pytest.raises(UserError, match="OTHER_KEY is not set"):
        attempt(script, env=["MY_KEY", "OTHER_KEY"])


def test_an_agent_reports_its_cost_and_may_find_nothing_wrong(attempt):
    usage = {"calls": 2, "prompt_tokens": 900, "completion_tokens": 40, "cost": 0.25}
    done = attempt(f"print({json.dumps({'nothing_is_wrong': True, 'usage': usage})!r})")
    assert (done.status, done.usage.model_dump(include=set(usage))) == ("no_fault", usage)
    assert done.product_version == version("rca-pipeline")


COUNTING = f"""
import json, os, sys, time
note = json.load(sys.stdin)["alerts"][-1]["message"]
print(note, end="", file=open("runs", "a"), flush=True)
if note == "c" and not os.path.exists("pid"):
    open("part", "w").write(str(os.getpid()))
    os.rename("part", "pid")
    time.sleep(100)
assert note != "b" and not os.path.exists("broken")
{PRINT}
"""
RUNNING = """
import sys
from rca_pipeline.study.study import load_study
from rca_pipeline.workflows.attempting import attempt_cases
from tests.engine.shop import shop_case
study = load_study(sys.argv[1])
attempt_cases(study, *study.arms.values(), [shop_case(note=note) for note in "abc"])
"""


@pytest.fixture
def counting(write_study, tmp_path):
    (tmp_path / "agent.py").write_text(COUNTING)
    study = write_study(datasets=DATASETS, arms=[{"command": "python agent.py"}])

    def statuses(notes):
        made = attempt_cases(study, *study.arms.values(), [shop_case(note=note) for note in notes])
        return [attempt.status for attempt in made]

    return statuses


def test_a_kill_ends_the_agent_and_no_finished_run_is_repeated(counting, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", RUNNING, tmp_path / "study.yaml"], cwd=ROOT
    ) as run:
        try:
            eventually((tmp_path / "pid").exists)
        finally:
            run.kill()
    eventually(lambda: has_ended(tmp_path / "pid"), seconds=30)
    assert counting("abc") == ["ok", "error", "ok"]
    assert counting("abcd") == ["ok", "error", "ok", "ok"]
    assert (tmp_path / "runs").read_text() == "abccd"


def test_a_command_runs_again_if_it_changed_or_never_answered(counting, tmp_path):
    (tmp_path / "broken").touch()
    assert counting("ad") == ["error", "error"]
    (tmp_path / "broken").unlink()
    assert counting("ad") == counting("ad") == ["ok", "ok"]
    (tmp_path / "agent.py").write_text(f"{COUNTING}# mended")
    counting("a")
    assert (tmp_path / "runs").read_text() == "adada"


def test_an_answer_over_mcp_is_no_restatement_of_the_last_tool_call(tmp_path):
    case, answers = shop_case(), Answers(tmp_path)
    queue = IncidentQueue([case], answers, 5)
    queue.call("next_incident", {})
    queue.call("node_details", {"node": "web"})
    queue.call("submit_answer", ANSWER | {"reasoning": "The last one in the chain is busy."})
    assert "RF-00" not in audit(case, answers.to(case)).found


def test_an_arm_depends_on_its_script_and_not_on_its_log(write_study, tmp_path):
    for name in ("agent.py", "log.txt"):
        (tmp_path / name).touch()
    arms = [{"command": [sys.executable, "agent.py", "log.txt"], "name": "Mine"}]
    arm = write_study(datasets=DATASETS, arms=arms).arms["command-mine"]
    assert arm.depends_on == (tmp_path / "agent.py",)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"command": "a", "workflow": "triage"}, "not both"),
        ({"workflow": "mcp"}, "names no agent"),
        ({"command": "python 'a"}, "as in a shell"),
        ({"command": "a", "timeout_seconds": "soon"}, "Give seconds"),
        ({"command": "a", "env": "KEY=sk-1"}, "names of variables"),
        ({"workflow": "triage", "name": "a"}, "takes no 'name'"),
    ],
)
def test_a_mistaken_arm_is_explained(write_study, entry, message):
    with pytest.raises(UserError, match=message):
        write_study(datasets=DATASETS, arms=[entry])


def test_a_client_goes_on_where_it_left_and_cannot_answer_twice(tmp_path):
    cases, answers = [shop_case(note="a"), shop_case(note="b")], Answers(tmp_path)
    queue = IncidentQueue(cases, answers, 5)
    assert queue.call("node_exists", {"node": "pay"})[1]
    assert queue.call("next_incident", {}) == queue.call("next_incident", {})
    assert queue.call("submit_answer", {"hypotheses": "pay-0"})[1]
    assert [queue.call("submit_answer", ANSWER)[1] for _ in "ab"] == [False, True]
    shown = json.loads(IncidentQueue(cases, answers, 5).call("next_incident", {})[0])
    assert (shown["remaining"], shown["alerts"][-1]["message"]) == (1, "b")
    assert answers.to(replace(cases[0], alerts=cases[0].alerts[:1])) is None
    (file,) = tmp_path.rglob("*.json")
    file.write_text(file.read_text().replace("pay-0", "web-0"))
    with pytest.raises(UserError, match="damaged answer"):
        answers.to(cases[0])


@pytest.mark.slow
def test_a_script_and_a_real_mcp_client_each_get_a_row_on_the_leaderboard(tmp_path):
    with StandIn() as server:
        file = write_small_study(tmp_path, server)
    (tmp_path / "agent.py").write_text(USING_TOOLS)
    datasets = yaml.safe_load(file.read_text())["datasets"]
    file.write_text(
        yaml.safe_dump({"datasets": datasets, "arms": [{"command": "python agent.py"}]})
    )
    launch = ["mcp", str(file), "--name", "Mine"]
    heard = []

    async def answer_one():
        parameters = StdioServerParameters(command=RCA, args=launch, env=dict(os.environ))
        async with Client(parameters) as client:

            async def call(name, **arguments):
                heard.append((await client.call_tool(name, arguments)).content[0].text)
                return heard[-1]

            assert "node_details" in [tool.name for tool in (await client.list_tools()).tools]
            case = json.loads(await call("next_incident"))
            for sql in (
                "SHOW ALL TABLES",
                "FROM truths",
                "FROM 'incidents.csv'",
                "FROM logs",
                USUAL,
            ):
                await call("query_telemetry", sql=sql)
            await call("submit_answer", hypotheses=[{"location": case["alerts"][0]["entity"]}])

    anyio.run(answer_one)
    _, tables, labels, files, logs, usual, receipt = heard
    assert json.loads(heard[0])["baseline"][1] <= "2025-03-04T10:00:00+00:00"
    assert usual.split() == ["peak", "12"]
    assert "metrics" in tables and "fault_free" not in tables
    assert labels.startswith("Error") and files.startswith("Error")
    assert "request failed" in logs and "remaining: 1" in receipt
    assert str(tmp_path) not in str(heard)
    results = rca_pipeline.run(file)
    query = "SELECT arm, n, value FROM accuracy WHERE metric = 'LA@1' ORDER BY arm"
    assert results.sql(query).rows() == [("command-python-agent-py", 2, 1), ("mcp-mine", 1, 1)]
    assert "rows\n" in results.attempts("shop", "command-python-agent-py")[0].transcript[4].content
    assert "mine" in results.report.read_text()
