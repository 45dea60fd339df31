"""A dataset's incidents under the OpenRCA task: its own queries, or synthesised ones."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rca_pipeline.core.domain import Element, Incident, Message, SystemFacts
from rca_pipeline.core.files import file_digest
from rca_pipeline.core.messages import track
from rca_pipeline.core.truth import Truth
from rca_pipeline.llm.models import model_identity, open_model
from rca_pipeline.llm.session import Session
from rca_pipeline.openrca import instruction
from rca_pipeline.openrca.formats import FIELDS, task_named
from rca_pipeline.openrca.instruction import Posed, TaskSpecification, UnreadableError
from rca_pipeline.openrca.scorer import Query, read_queries
from rca_pipeline.study.datasets import DatasetSpec
from rca_pipeline.study.reading import read_yaml
from rca_pipeline.study.study import Study

_REWORDING_TOKENS = 160
_REWORD = (
    "Rewrite this ticket in your own words, in at most three sentences. Keep its date, both times "
    "of day, the number of failures and all that it asks for. Reply with the new ticket alone."
)
_MENTIONS: dict[Element, str] = {
    "time": r"\b(when|datetime|moment|onset|time(?! (range|window|frame|period)))\b",
    "component": r"\bcomponents?\b",
    "reason": r"\b(reasons?|why)\b",
}


def pose_queries(
    study: Study,
    dataset: str,
    facts: SystemFacts,
    incidents: Sequence[Incident],
    truths: Sequence[Truth],
) -> Posed:
    """`incidents` and `truths` are the source's own, as it gives them for the ranked task."""
    spec = study.datasets[dataset]
    if file := _query_file(spec):
        return _read(file, dataset, spec, facts, truths)
    how = read_yaml(spec.task_spec, TaskSpecification) if spec.task_spec else TaskSpecification()
    posed = instruction.synthesise(how, facts, incidents, truths)
    if spec.format == "nezha" and any("time" in query.task.elements for query in posed.incidents):
        posed.warnings.append(
            "Nezha keeps logs and spans only for the minutes after each injection, so their mere "
            "presence hints at a fault's time. Read the scores for time with that in mind."
        )
    if not spec.reword_with:
        return posed
    return reword(posed, study, study.require("model", spec.reword_with))


def posing_inputs(study: Study, dataset: str) -> object:
    """What `pose_queries` depends on, besides its arguments and the dataset's settings."""
    spec = study.datasets[dataset]
    files = [file for file in (_query_file(spec), spec.task_spec) if file and file.is_file()]
    inputs: list[object] = [file_digest(file) for file in files]
    if spec.reword_with:
        inputs.append(model_identity(study.models[study.require("model", spec.reword_with)]))
    return inputs


def _query_file(spec: DatasetSpec) -> Path | None:
    """A task specification takes the place of the folder's own queries."""
    file = spec.path / "query.csv"
    return file if spec.format == "openrca" and not spec.task_spec and file.exists() else None


def _read(
    file: Path, dataset: str, spec: DatasetSpec, facts: SystemFacts, records: Sequence[Truth]
) -> Posed:
    posed, disputed = Posed([], [], []), []
    for query in read_queries(file, facts.zone):
        incident = _incident(query, dataset, facts)
        if spec.days and incident.start.astimezone(facts.zone).date() not in spec.days:
            continue
        recorded = [
            replace(record, incident=query.id)
            for record in records
            if record.time and incident.start <= record.time < incident.end
        ]
        agree = _asked(incident, recorded) == _asked(incident, query.truths)
        posed.incidents.append(incident)
        # Records also hold what a query does not ask, which the oracle's metrics need.
        posed.truths.extend(recorded if agree else query.truths)
        disputed += [query.row.line] if records and not agree else []
    if disputed:
        posed.warnings.append(
            f"{file}: record.csv disagrees with the scoring points of {len(disputed)} queries, "
            f"first at line {disputed[0]}. The scoring points count."
        )
    return posed


def _incident(query: Query, dataset: str, facts: SystemFacts) -> Incident:
    row, words = query.row, query.row.need("instruction")
    try:
        scope = instruction.read_scope(words)
    except UnreadableError as error:
        remedy = "Write it like 'On March 4, 2021, from 14:30 to 15:00, there were two failures'."
        raise row.error("instruction", str(error), remedy) from None
    if scope.failures != len(query.truths):
        problem = f"counts {scope.failures}, and the scoring points {len(query.truths)} failures"
        raise row.error("instruction", problem, "Correct one of them.")
    start, end = (time.replace(tzinfo=facts.zone) for time in (scope.start, scope.end))
    blank = instruction.window_incident(dataset, query.id, start, end, facts.zone)
    return replace(blank, task=task_named(query.name, scope.failures, words))


def _asked(incident: Incident, truths: Sequence[Truth]) -> Counter[tuple[object, ...]]:
    fields = [FIELDS[element] for element in incident.task.elements]
    return Counter(tuple(getattr(truth, field) for field in fields) for truth in truths)


def reword(posed: Posed, study: Study, model: str) -> Posed:
    """Have a model say synthesised queries in other words. It sees no label."""
    session = Session(open_model(study.models[model], study.home))
    incidents = [_reworded(query, session) for query in track(posed.incidents, "Rewording queries")]
    warnings = list(posed.warnings)
    if kept := sum(new is old for new, old in zip(incidents, posed.incidents, strict=True)):
        warnings.append(
            f"{kept} of {len(incidents)} queries keep their template's words, because {model} "
            "changed the window, the number of failures or what is asked."
        )
    return Posed(incidents, posed.truths, warnings)


def says_the_same(words: str, incident: Incident) -> bool:
    try:
        same_scope = instruction.read_scope(words) == instruction.read_scope(
            incident.task.instruction
        )
    except UnreadableError:
        return False
    asked = {element for element, sign in _MENTIONS.items() if re.search(sign, words, re.I)}
    return same_scope and asked == set(incident.task.elements)


def _reworded(incident: Incident, session: Session) -> Incident:
    request = Message(role="user", content=f"{_REWORD}\n\n{incident.task.instruction}")
    words = " ".join(session.say([request], max_tokens=_REWORDING_TOKENS).content.split())
    if not says_the_same(words, incident):
        return incident
    return replace(incident, task=replace(incident.task, instruction=words))
