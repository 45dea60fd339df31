"""A user's own workflow, as the pipeline runs it."""

from dataclasses import replace

import pytest

from rca_pipeline.core.domain import Example
from rca_pipeline.llm.models import close_models
from rca_pipeline.workflows.attempting import attempt_cases
from rca_pipeline.workflows.outside.investigation import handout
from tests.engine.shop import shop_case
from tests.support.standin import StandIn
from tests.triage.shop import case_of, metric

PLUGIN = """
from pydantic import BaseModel
import rca_pipeline as rca
from rca_pipeline.core.domain import Message

class Pick(BaseModel):
    name: str

def run(case, arm, session):
    if case.incident.id == "slow":
        raise {failure}
    messages = [Message(role="user", content="Think.")]
    messages += [session.say(messages), Message(role="user", content="Pick.")]
    pick, _ = session.ask(messages, Pick)
    return [rca.Hypothesis(location=pick.name)]
"""


@pytest.mark.parametrize("failure", ["TimeoutError", "ConnectionResetError", "SystemExit"])
def test_a_plugin_misses_only_where_it_fails_and_its_calls_are_its_transcript(
    write_study, tmp_path, failure
):
    (tmp_path / f"own_{failure}.py").write_text(PLUGIN.format(failure=failure))
    with StandIn() as server:
        study = write_study(
            datasets={"a": {"format": "nezha", "path": "."}},
            models={"m": server.model()},
            arms=[{"workflow": f"own_{failure}:run", "model": "m"}],
        )
        cases = [shop_case(note="slow"), shop_case()]
        missed, answered = attempt_cases(study, *study.arms.values(), cases)
        close_models()
    assert (missed.status, missed.detail, answered.status) == ("error", f"{failure}()", "ok")
    said = [message.content for message in answered.transcript]
    assert said == ["Think.", "It looks like a fault.", "Pick.", '{"name": "text"}']


@pytest.mark.parametrize("workflow", ["straight-shot", "react", "plan-and-execute", "grounded"])
def test_every_workflow_is_shown_its_examples(write_study, workflow):
    case = case_of(metric("cart-1", "cpu_usage", size=90))
    case = replace(case, examples=(Example(case.alerts, "web-0", "crash"),))
    with StandIn() as server:
        study = write_study(
            datasets={"a": {"format": "nezha", "path": "."}},
            models={"m": server.model()},
            arms=[{"workflow": workflow, "model": "m", "examples": [0, 1]}],
        )
        attempt_cases(study, study.arms[f"{workflow}-m-examples-1"], [case])
        close_models()
    assert "Its root cause was web-0: crash." in str(server.requests[0])
    assert handout(case)["examples"][0]["location"] == "web-0"
