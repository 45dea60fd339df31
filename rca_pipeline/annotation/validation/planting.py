"""Transcripts of a small invented incident: clean ones, and ones with a known failure."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from rca_pipeline.annotation.findings import CODES
from rca_pipeline.annotation.transcript import hypothesis_text
from rca_pipeline.core.domain import (
    WHOLE_DATASET,
    Alert,
    Attempt,
    Case,
    Edge,
    FaultType,
    Hypothesis,
    Incident,
    KnowledgeGraph,
    Message,
    Node,
    SystemFacts,
    ToolCall,
)
from rca_pipeline.core.text import shipped

Edit = dict[str, Any]
_SCRIPT: Edit = shipped("annotation/validation/script.yaml")
_PLANTED_PER_CLEAN = 4
_FACTS = SystemFacts(
    name="planted",
    fault_types=tuple(FaultType(name=name) for name in ("memory leak", "CPU load", "disk load")),
    simulated=True,
)


@dataclass(frozen=True)
class Planted:
    case: Case
    attempt: Attempt
    code: str | None
    """None for a clean transcript."""
    entails: tuple[str, ...]


def planted_transcripts(count: int, seed: int = 0) -> Iterator[Planted]:
    """`count` with a failure, going through the codes in turn, and a clean one for every four.
    A smaller count gives a part of a larger one."""
    codes = random.Random(seed).sample(CODES, len(CODES))
    for number in range(count):
        round_, position = divmod(number, len(codes))
        yield _planted(codes[position], round_, f"{seed} {number}")
        if (number + 1) % _PLANTED_PER_CLEAN == 0:
            yield _planted(None, number // _PLANTED_PER_CLEAN, f"{seed} {number} clean")


def _planted(code: str | None, variant: int, seed: str) -> Planted:
    scene = draw_scene(random.Random(seed))
    edits = _SCRIPT["failures"][code] if code else _SCRIPT["harmless"]
    edit = edits[variant % len(edits)]
    return Planted(scene.case, _attempt(edit, scene.names), code, tuple(edit.get("entails", ())))


def _attempt(edit: Edit, names: dict[str, str]) -> Attempt:

    def say(role: Any, text: str, *calls: ToolCall) -> Message:
        return Message(role=role, content=text.format_map(names).strip(), tool_calls=calls)

    written = _hypotheses(edit, names, ["hypotheses"])
    listed = (
        f"{rank}. {hypothesis_text(hypothesis)}" for rank, hypothesis in enumerate(written, start=1)
    )
    call = ToolCall(name="get_neighbours", arguments={"node": f"{names['back']}-0"})
    lookup = (
        say("assistant", (_SCRIPT | edit)["thought"], call),
        say("tool", _SCRIPT["tool_result"]),
    )
    transcript = (
        say("system", _SCRIPT["instructions"]),
        say("user", _SCRIPT["prompt"]),
        *lookup * edit.get("calls", 1),
        say("assistant", "\n".join((edit.get("remark", ""), *listed))),
        Message(role="user", content="Restate your answer.", phase="answer"),
    )
    restated = _hypotheses(edit, names, ["hypotheses", "restated"])
    return Attempt(incident="planted", status="ok", hypotheses=restated, transcript=transcript)


def _hypotheses(edit: Edit, names: dict[str, str], changes: list[str]) -> tuple[Hypothesis, ...]:
    fields = [dict(entry) for entry in _SCRIPT["hypotheses"]]
    fields[0]["justification"] += " " + edit.get("argument", "")
    for name in changes:
        for rank, changed in edit.get(name, {}).items():
            fields[rank - 1] |= changed
    return tuple(
        Hypothesis.model_validate(
            {key: text.format_map(names).strip() for key, text in entry.items()}
        )
        for entry in fields
    )


@dataclass(frozen=True)
class Scene:
    case: Case
    names: dict[str, str]
    """What the placeholders of `script.yaml` stand for."""


def draw_scene(rng: random.Random) -> Scene:
    """`back` leaks memory and slows its caller `front`. Later both instances of `side` get busy,
    the disk of `far_host` too, and the second instance of `front` uses less memory."""
    front, back, side = rng.sample(_SCRIPT["services"], 3)
    near_host, far_host = (f"host-{number}" for number in rng.sample(range(1, 10), 2))
    memory, cpu, disk = rng.choice(_SCRIPT["metrics"])
    start = datetime(2024, 5, 6, tzinfo=UTC) + timedelta(seconds=rng.randrange(86_400))
    times = [start + timedelta(seconds=100 * step + rng.randrange(20)) for step in range(6)]
    alerts = (
        Alert("M1", "metric", times[0], f"{back}-0", memory, "up"),
        Alert("T1", "trace", times[1], f"{back}-0", "lookup", "PD", caller=f"{front}-0"),
        Alert("L1", "log", times[2], f"{front}-0", f"call to {back} timed out", "error", count=12),
        Alert("M2", "metric", times[3], f"{side}-0", cpu, "up"),
        Alert("M3", "metric", times[3], f"{side}-1", cpu, "up"),
        Alert("M4", "metric", times[4], far_host, disk, "up"),
        Alert("M5", "metric", times[5], f"{front}-1", memory, "down"),
    )
    graph = _graph(front, back, side, (near_host, far_host))
    incident = Incident("planted", "planted", start, times[-1], WHOLE_DATASET, "planted")
    names = {"front": front, "back": back, "side": side, "memory": memory, "cpu": cpu, "disk": disk}
    names |= {"near_host": near_host, "far_host": far_host}
    names |= {f"at_{alert.id}": f"{alert.time:%H:%M:%S}" for alert in alerts}
    names["alerts"] = "\n".join(alert.describe(UTC) for alert in alerts)
    return Scene(Case(incident, _FACTS, alerts, graph), names)


def _graph(front: str, back: str, side: str, hosts: tuple[str, str]) -> KnowledgeGraph:
    nodes = [Node(host, "Host") for host in hosts]
    edges = [Edge(front, "control_flow", back), Edge(front, "control_flow", side)]
    for service in (front, back, side):
        nodes.append(Node(service, "Service"))
        for number, host in enumerate(hosts):
            instance = f"{service}-{number}"
            nodes.append(Node(instance, "Service_Instance"))
            edges += [
                Edge(instance, "instance_of", service),
                Edge(service, "has_instance", instance),
            ]
            edges += [Edge(instance, "hosted_on", host), Edge(host, "hosts", instance)]
    return KnowledgeGraph(nodes, edges)
