import pytest
import yaml

from rca_pipeline.core.domain import Message, Task, ToolCall, Usage
from rca_pipeline.core.truth import Truth
from rca_pipeline.study.study import load_study
from tests.support.results import (
    DATASETS,
    MODELS,
    answer,
    assessed,
    case,
    finding,
    incidents,
    publish,
)

FULL, ABLATED = "react-m", "react-m-no-metrics"


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """80 incidents. The full arm hits the first 60; without metrics it hits 20, runs out of steps
    in 8 and fabricates in each other miss. Triage tried four and always blames web-0."""
    arms = [
        {"workflow": "react", "model": "m", "modalities": ["all", "no-metrics"]},
        {"workflow": ["triage", "pagerank"]},
    ]
    study = _study(tmp_path_factory, models=MODELS, arms=arms)
    cases, truths = incidents(80)
    look = Message(role="assistant", content="", tool_calls=[ToolCall(name="get_node")] * 2)
    costs = {"transcript": [look], "usage": Usage(calls=1, prompt_tokens=900, seconds=2)}

    def attempts(hits, count=80):
        return [
            answer(truth.incident, truth.location if index < hits else f"lost-{index}", **costs)
            for index, truth in enumerate(truths[:count])
        ]

    tried = {
        FULL: attempts(60),
        ABLATED: [*attempts(20, 72), *(answer(str(index)) for index in range(72, 80))],
        "triage": [answer(str(index), "web-0") for index in range(4)],
    }
    assessments = [
        assessed(arm, one.incident, ["RF-00", "RF-01", "RF-12"] if one.hypotheses else [])
        for arm, own in tried.items()
        for one in own
    ]
    findings = [finding(ABLATED, str(index), "RF-01") for index in [*range(20, 72), 20]]
    findings += [finding(ABLATED, str(index), "RF-12") for index in range(18, 22)]
    findings += [finding(FULL, str(index), "RF-00") for index in range(70)]
    agreement = {"reference": "planted", "code": "all", "n": 64, "positives": 4, "kappa": 0.02}
    publish(
        study,
        cases,
        truths,
        tried,
        [*assessments, assessed(FULL, "0", ["RF-08"], "m")],
        [*findings, finding(FULL, "0", "RF-08", "m")],
        [{"annotator": "m", **agreement, "near_chance": True}],
    )
    return study


def _study(tmp_path_factory, **sections):
    file = tmp_path_factory.mktemp("results") / "study.yaml"
    file.write_text(yaml.safe_dump({"datasets": DATASETS, **sections}))
    return load_study(file)


@pytest.fixture(scope="session")
def contest(tmp_path_factory):
    """60 incidents. Triage hits 54. Of the models, big hits 40 and is dear, small hits 38 and is
    cheap, and tiny hits 12 and meets two errors. Without logs, big hits 50."""
    study = _study(
        tmp_path_factory,
        models=dict.fromkeys(("big", "small", "tiny"), MODELS["m"]),
        prices={
            name: {"per_million_prompt_tokens": price, "per_million_reply_tokens": 0}
            for name, price in (("big", 100), ("small", 10), ("tiny", 1))
        },
        arms=[
            {"workflow": "straight-shot", "model": ["big", "small", "tiny"]},
            {"workflow": "straight-shot", "model": "big", "modalities": "no-logs"},
            {"workflow": "triage"},
        ],
    )
    cases, truths = incidents(60)

    def attempts(hits, seconds):
        usage = Usage(calls=1, prompt_tokens=1000, seconds=seconds)
        return [
            answer(one.incident, one.location if index in hits else f"lost-{index}", usage=usage)
            for index, one in enumerate(truths)
        ]

    failed = [answer(name).model_copy(update={"status": "error"}) for name in ("58", "59")]
    tried = {
        "straight-shot-big": attempts(range(40), 30),
        "straight-shot-small": attempts(range(5, 43), 4),
        "straight-shot-tiny": [*attempts(range(12), 1)[:58], *failed],
        "straight-shot-big-no-logs": attempts(range(50), 20),
        "triage": attempts(range(54), 0),
    }
    publish(study, cases, truths, tried)
    return study


@pytest.fixture(scope="session")
def benchmark_study(tmp_path_factory):
    """Four OpenRCA queries, of which triage's three replicates get one, four and three right."""
    study = _study(
        tmp_path_factory,
        datasets={"shop": {**DATASETS["shop"], "task": "openrca"}},
        arms=[{"workflow": "triage", "replicate": [1, 2, 3]}],
    )
    task = Task("openrca", ("component",), name="task_3")
    tried = {
        arm: [answer(name, "web-0" if name in hits else "web-1") for name in "abcd"]
        for arm, hits in {"triage": "a", "triage-r2": "abcd", "triage-r3": "abc"}.items()
    }
    truths = [Truth(name, "web-0", None) for name in "abcd"]
    publish(study, [case(name, task=task) for name in "abcd"], truths, tried)
    return study
