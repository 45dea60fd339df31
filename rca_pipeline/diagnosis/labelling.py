"""Recording the true cause of an incident, as `rca label` does."""

from rca_pipeline.core.domain import Case
from rca_pipeline.core.messages import UserError, suggest
from rca_pipeline.core.truth import NO_FAULT
from rca_pipeline.pipeline.building import build_partition
from rca_pipeline.pipeline.stage import Cell, all_stages
from rca_pipeline.sources.own_labels import Label, record_label
from rca_pipeline.store.cases import CASE_TABLES, read_cases
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.store.tables import NODES
from rca_pipeline.study.reading import fold
from rca_pipeline.study.study import Study


def label(
    study: Study, incident: str, location: str, fault_type: str | None, dataset: str | None
) -> tuple[Label, str]:
    """The label as it was recorded, in the study's own spelling, and a warning if it needs one."""
    if not location.strip():
        remedy = f"Name the entity at fault, or `{NO_FAULT}` if nothing was wrong."
        raise UserError("is empty", place="--location", remedy=remedy)
    case = _find_case(study, incident, dataset)
    places = [NO_FAULT, *case.candidates]
    types = [offered.name for offered in case.facts.fault_types]
    recorded = Label(
        dataset=case.incident.dataset,
        incident=case.incident.id,
        location=_as_known(location, places),
        type=fault_type and _as_known(fault_type, types),
    )
    record_label(study, recorded)
    if recorded.location in places:
        return recorded, ""
    return recorded, (
        f"'{recorded.location}' is not among the entities that can be blamed, so no answer will "
        f"match it. {suggest(recorded.location, case.candidates)} Label it again to correct it."
    )


def _find_case(study: Study, incident: str, dataset: str | None) -> Case:
    names = [study.require("dataset", dataset)] if dataset else list(study.datasets)
    cases = _stored_cases(study, names)
    if incident not in {case.incident.id for case in cases}:
        # It may have been listed since the last run.
        for name in names:
            for stage in map(all_stages().__getitem__, ("telemetry", "incidents", "graph")):
                build_partition(stage, study, Cell(name))
        cases = _stored_cases(study, names)
    found = [case for case in cases if case.incident.id == incident]
    if not found:
        remedy = suggest(incident, [case.incident.id for case in reversed(cases)])
        raise UserError(f"has no incident '{incident}'", file=study.file, remedy=remedy)
    if len(found) > 1:
        remedy = f"Choose one with --dataset: {', '.join(c.incident.dataset for c in found)}."
        raise UserError(f"has '{incident}' in several datasets", file=study.file, remedy=remedy)
    return found[0]


def _stored_cases(study: Study, datasets: list[str]) -> list[Case]:
    snapshots = (Snapshot.of(study, name, tables=CASE_TABLES) for name in datasets)
    return [case for stored in snapshots if stored.paths(NODES) for case in read_cases(stored)]


def _as_known(typed: str, known: list[str]) -> str:
    typed = typed.strip()
    return typed if typed in known else {fold(name): name for name in known}.get(fold(typed), typed)
