from collections import Counter

import pytest

from rca_pipeline.core.domain import Message, ToolCall
from rca_pipeline.llm.session import Session
from rca_pipeline.study.study import load_study
from rca_pipeline.workflows.estimate import estimate
from rca_pipeline.workflows.paper import straight_shot
from tests.engine.shop import shop_case
from tests.support.cli import rca
from tests.support.needs import ROOT
from tests.support.results import answer, incidents, publish
from tests.support.scripted import ScriptedModel
from tests.support.standin import StandIn

DATASETS = {"shop": {"format": "exports", "path": "."}}


def test_an_estimate_brackets_the_real_cost_and_asks_no_server(write_study):
    with StandIn() as server:
        arms = [{"workflow": ["straight-shot", "react"], "model": "m"}]
        study = write_study(datasets=DATASETS, models={"m": server.model()}, arms=arms)
        direct, agent = (estimate(study, arm, [shop_case()] * 40) for arm in study.arms.values())
    assert not server.connections
    assert (direct.least_calls, direct.most_calls) == (80, 80)
    assert (agent.least_calls, agent.most_calls) == (40 * 3, 40 * 52)
    session = Session(ScriptedModel())
    straight_shot(shop_case(), study.arms["straight-shot-m"], session)
    assert 0.5 < 40 * session.usage.prompt_tokens / direct.least_prompt_tokens <= 1


def test_the_papers_grid_has_its_160_arms_and_caps_only_the_agents():
    study = load_study(ROOT / "data" / "paper-grid.yaml")
    arms = study.arms.values()
    assert (len(arms), len(study.datasets)) == (160, 3)
    assert set(Counter((arm.model, arm.workflow) for arm in arms).values()) == {10}
    assert {arm.workflow for arm in arms if "deepseek" in arm.model} == {"straight-shot"}
    assert all(("reply_limit" in arm.options) == (arm.workflow == "straight-shot") for arm in arms)
    assert all(model.temperature for model in study.models.values())


@pytest.mark.slow
def test_show_prints_a_transcript_as_plain_text_and_explains_a_wrong_name(write_study):
    study = write_study(datasets=DATASETS, arms=[{"workflow": "triage"}])
    assert "no attempts yet" in rca("show", study.file, expect=2).stderr
    look = ToolCall(name="node_details", arguments={"node": "cart-0"})
    transcript = [
        Message(role="user", content="[bold]log[/bold] \x1b[2J\nSTATUS error"),
        Message(role="assistant", content="Look.", reasoning="Hm.", tool_calls=[look]),
    ]
    attempts = [answer("0"), answer("1", "cart-0", transcript=transcript)]
    publish(study, *incidents(2), {"triage": attempts})
    shown = rca("show", study.file, "1", "--arm", "triage").stdout
    for part in ("[bold]log[/bold] \\x1b[2J", "thinking: Hm.", 'node_details(node="cart-0")'):
        assert part in shown
    assert "Location: cart-0" in shown
    assert [line for line in shown.splitlines() if line.startswith("STATUS")] == ["STATUS ok"]
    assert "Did you mean 'triage'?" in rca("show", study.file, "triag", expect=2).stderr
