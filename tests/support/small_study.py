"""A study that touches every stage in seconds, and all that two runs of it must agree on."""

import hashlib
import json
import textwrap
from datetime import UTC, datetime, timedelta

import yaml

from rca_pipeline.llm.bounds import example
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.store.tables import TABLES
from rca_pipeline.study.study import load_study
from tests.support.standin import schema_of

START = datetime(2025, 3, 4, 9, tzinfo=UTC)
FAULTS = {60: "cart-0", 90: "pay-0"}
PLUGIN = """
    import rca_pipeline as rca
    from taste import PLACE

    @rca.workflow(needs_model=False)
    def mine(case, arm, session):
        return [rca.Hypothesis(location=case.candidates[PLACE], fault_type="crash")]

    @rca.rule("OWN-1")
    def blames_pay(dossier):
        if dossier.attempt.hypotheses[0].location.startswith("pay"):
            yield rca.Breach("pay", "It blames pay.", 1)

    @rca.score
    def blames_a_pod(case, attempt, truths):
        return float(any(one.location.endswith("-0") for one in attempt.hypotheses))
"""


def answer(body):
    """A stand-in's reply, which differs whenever its request does."""
    mark = hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()[:8]
    return example(schema_of(body)) if schema_of(body) else f"It looks like fault {mark}."


def write_small_study(folder, server):
    def at(minute):
        return (START + timedelta(minutes=minute)).isoformat()

    def is_faulty(pod, minute):
        return any(pod == one and 0 <= minute - start < 5 for start, one in FAULTS.items())

    points = [(pod, minute) for pod in ("cart-0", "pay-0", "web-0") for minute in range(100)]
    metrics = (f"{at(m)},{pod},cpu,{90 if is_faulty(pod, m) else 10 + m % 3}" for pod, m in points)
    logs = (
        f"{at(m)},{pod},{'ERROR,request failed' if is_faulty(pod, m) else 'INFO,request served'}"
        for pod, m in points
    )
    incidents = (f"{at(start)},{at(start + 5)},{pod},crash" for start, pod in FAULTS.items())
    shop = {"format": "exports", "path": "telemetry", "incidents": "incidents.csv"}
    arms = [{"workflow": "straight-shot", "model": "m"}]
    arms += [{"workflow": ["triage", "mine", "majority-vote"]}]
    study = {"plugins": ["own"], "datasets": {"shop": shop}, "models": {"m": server.model()}}
    study |= {"arms": arms, "judge": {"model": "m", "sample": 1, "planted": 1}}
    files = {
        "telemetry/metrics.csv": "\n".join(["time,pod,metric,value", *metrics, ""]),
        "telemetry/logs.csv": "\n".join(["time,pod,level,message", *logs, ""]),
        "incidents.csv": "\n".join(["start,end,location,fault_type", *incidents, ""]),
        "own.py": textwrap.dedent(PLUGIN),
        "taste.py": "PLACE = 0\n",
        "study.yaml": yaml.safe_dump(study, sort_keys=False),
    }
    (folder / "telemetry").mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder / "study.yaml"


def stored(study_file):
    """Every row of every table, but for how long things took."""
    snapshot = Snapshot.of(load_study(study_file))

    def timeless(row):
        return repr({name: value for name, value in row.items() if "seconds" not in name})

    return {name: sorted(map(timeless, snapshot.rows(table))) for name, table in TABLES.items()}
