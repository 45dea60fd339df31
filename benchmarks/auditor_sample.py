"""Draws the recorded transcripts on which the auditor is measured, and writes them out to read.

    python -m benchmarks.auditor_sample STUDY FOLDER

STUDY is the folder that holds the study's `data` and `results`. FOLDER gets `graphs.txt`, and for
each sample a file of identifiers and a text for each transcript. The texts name neither the model
nor the true cause, and hold nothing that the auditor found. `auditor/guide.md` is the guide.
"""

import argparse
import csv
import re
import tempfile
from collections import defaultdict
from pathlib import Path

import yaml

from rca_pipeline.annotation.annotating import as_given, stratified_sample
from rca_pipeline.core.files import digest
from rca_pipeline.pipeline.stage import all_stages
from rca_pipeline.recorded.runs import read_recorded
from rca_pipeline.store.cases import read_cases
from rca_pipeline.study.study import load_study
from tests.support.stages import run_stages

SYSTEMS = ("MicroSS", "Online-Boutique-cloudbed-1")
SAMPLES = ("development", "shut")
KEY = ("system", "model", "workflow", "modalities", "graph_format", "alert_order", "incident")
DEVELOPMENT_SEED, SHUT_SEED, SIZE = 25, 26, 60
_TOOL_RESULT_LENGTH, _LOG_LENGTH = 400, 260


def recorded_attempts(source, only=None):
    """Each recorded attempt in which a model wrote something, with the case as it was shown.
    `only` holds the keys of those that are wanted."""
    datasets = {name: {"format": "study", "path": str(source), "system": name} for name in SYSTEMS}
    arms = [{"recorded": str(source / "results" / "v4")}]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "study.yaml"
        file.write_text(yaml.safe_dump({"datasets": datasets, "arms": arms}))
        study = load_study(file)
        stages = [stage for stage in all_stages().values() if stage.scope == "dataset"]
        stored = run_stages(stages, study)
        cases = {name: read_cases(stored.only(name)) for name in SYSTEMS}
    for system, arm in study.grid():
        factors = (system, *(getattr(arm, name) for name in KEY[1:-1]))
        wanted = [c for c in cases[system] if only is None or (*factors, c.incident.id) in only]
        attempts = (
            read_recorded(arm.recordings[system], [case.incident for case in wanted])
            if wanted
            else []
        )
        for case, attempt in zip(wanted, attempts, strict=True):
            if attempt.usage.calls:
                yield (*factors, attempt.incident), as_given(case, arm, attempt), attempt


def draw(cases):
    """The keys of each sample, evenly by system, model and workflow. Development has two batches,
    one for each labeller. No fault, as an incident or as its clone, is in two of the three."""
    faults = {key: (key[0], case.incident.original) for key, case in cases.items()}

    def batch(allowed, seed):
        strata = {key: key[:3] for key, fault in faults.items() if fault in allowed}
        return stratified_sample(strata, SIZE, seed)

    every = set(faults.values())
    odd = {fault for fault in every if int(digest(DEVELOPMENT_SEED, *fault), 16) % 2}
    development = batch(every - odd, DEVELOPMENT_SEED) + batch(odd, DEVELOPMENT_SEED)
    unseen = every.difference(faults[key] for key in development)
    return {"development": development, "shut": batch(unseen, SHUT_SEED)}


def graph_text(case):
    targets = defaultdict(list)
    for edge in case.graph.edges:
        if edge.label not in ("instance_of", "hosted_on"):
            targets[f"{edge.source} --({edge.label})-->"].append(edge.target)
    return "\n".join(
        [
            f"# {case.incident.dataset}",
            f"May be blamed: {', '.join(case.facts.candidate_types)}",
            f"Fault types: {'; '.join(kind.name for kind in case.facts.fault_types)}",
            "instance_of and hosted_on are the reverse of has_instance and hosts.",
            *(f"{start} {' '.join(names)}" for start, names in targets.items()),
        ]
    )


def alerts_text(case):
    """A line for each entity and modality, the earliest first."""
    lines = defaultdict(lambda: defaultdict(list))
    for alert in sorted(case.alerts, key=lambda alert: alert.time):
        clock = f"{alert.time.astimezone(case.facts.zone):%H:%M:%S}"
        if alert.modality == "metric":
            what = re.sub(r"^(docker|container)_", "", alert.signal) + f":{alert.kind}"
        elif alert.modality == "trace":
            what = f"{alert.caller}:{alert.kind}"
        else:
            what = f"x{alert.count} {alert.signal[:_LOG_LENGTH]}"
        lines[alert.modality, alert.entity][clock].append(what)
    names = {"metric": "METRIC at", "trace": "TRACE to", "log": "LOG at"}
    return "\n".join(
        f"{names[modality]} {entity}: "
        + "; ".join(f"[{clock}] {' '.join(dict.fromkeys(seen))}" for clock, seen in times.items())
        for (modality, entity), times in lines.items()
    )


def transcript_text(case, attempt):
    parts = [f"## ALERTS ({case.incident.dataset})", alerts_text(case)]
    for message in attempt.transcript:
        if message.role == "tool":
            result = re.sub(r"\s+", " ", re.sub(r"\d{4}-\d\d-\d\d ", "", message.content))
            cut = " [cut]" * (len(result) > _TOOL_RESULT_LENGTH)
            parts.append(f"## TOOL: {result[:_TOOL_RESULT_LENGTH]}{cut}")
        elif message.role == "assistant":
            parts += ["## THINKING", message.reasoning] * bool(message.reasoning)
            parts += ["## MODEL", message.content] * bool(message.content)
            parts += [f"## CALL {call.name} {call.arguments}" for call in message.tool_calls]
    parts.append(f"## STRUCTURED ANSWER ({attempt.status})")
    said = " ".join(" ".join(parts).replace("*", "").split())
    for rank, hypothesis in enumerate(attempt.hypotheses[:3], start=1):
        reason = " ".join(hypothesis.justification.replace("*", "").split())
        reason = "as above" if reason[:60] in said or reason[-60:] in said else reason
        fields = (hypothesis.location, hypothesis.fault_type, hypothesis.path_text, reason)
        parts.append(f"{rank}. " + " | ".join(fields))
    return re.sub(r"\s*\n\s*", "\n", "\n".join(parts).replace("**", ""))


def write_sample(source, folder):
    found = {key: (case, attempt) for key, case, attempt in recorded_attempts(source)}
    cases = {key: case for key, (case, _) in found.items()}
    for sample, keys in draw(cases).items():
        (folder / sample).mkdir(parents=True, exist_ok=True)
        numbered = list(enumerate(keys, start=1))
        with (folder / f"{sample}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("number", *KEY), *((n, *key) for n, key in numbered)])
        for number, key in numbered:
            text = f"# TRANSCRIPT {number}\n{transcript_text(*found[key])}\n"
            (folder / sample / f"{number}.txt").write_text(text)
    by_system = {key[0]: case for key, case in cases.items()}
    (folder / "graphs.txt").write_text("\n\n".join(map(graph_text, by_system.values())) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", type=Path)
    parser.add_argument("folder", type=Path)
    given = parser.parse_args()
    write_sample(given.study.resolve(), given.folder)
