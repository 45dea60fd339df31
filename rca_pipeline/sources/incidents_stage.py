"""What is asked of each dataset: its incidents and how much telemetry each has, its labels apart,
and whatever its source has ready-made."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rca_pipeline.core.domain import (
    MODALITIES,
    UNLISTED_TYPE,
    WHOLE_DATASET,
    FaultType,
    Incident,
    Modality,
    SystemFacts,
)
from rca_pipeline.core.files import stamps
from rca_pipeline.core.text import masked
from rca_pipeline.core.truth import Truth
from rca_pipeline.meaning import mechanism_called
from rca_pipeline.openrca.posing import pose_queries, posing_inputs
from rca_pipeline.pipeline.stage import Job, Stage
from rca_pipeline.sources.facts import BUILT_IN, apply_topology
from rca_pipeline.sources.own_labels import read_labels, with_own_labels
from rca_pipeline.sources.source import Episode, Labels, ReadyMade, Source, open_source
from rca_pipeline.store import tables
from rca_pipeline.store.cases import masked_telemetry
from rca_pipeline.store.database import Database
from rca_pipeline.store.labels import truth_row
from rca_pipeline.store.snapshot import alert_row, edge_rows, incident_row, node_rows, system_row
from rca_pipeline.store.store import Draft
from rca_pipeline.study.arms import SOURCES
from rca_pipeline.study.reading import fold, read_yaml

_FARTHEST_HOURS = 14


def incident_of(episode: Episode, dataset: str, zone: tzinfo, *, one_graph: bool) -> Incident:
    period = WHOLE_DATASET if one_graph else episode.start.astimezone(zone).date().isoformat()
    original = episode.original or episode.id
    incident = Incident(dataset, episode.id, episode.start, episode.end, period, original)
    # A page's title and an alert's labels reach prompts. `rabbit@mq.local` is a name, and stays.
    symptom = masked(episode.symptom) if {*":="} & {*episode.symptom} else episode.symptom
    return replace(incident, symptom=symptom, symptom_signal=masked(episode.symptom_signal))


def with_earlier_types(
    incidents: Iterable[Incident], truths: Iterable[Truth]
) -> Iterator[Incident]:
    """Offer each incident, in order of time, the types in earlier labels and `UNLISTED_TYPE`.

    Later labels would change its prompt, and its own would give the answer away.
    """
    labels: dict[str, set[str]] = defaultdict(set)
    for truth in truths:
        labels[truth.incident] |= {truth.fault_type} if truth.fault_type else set()
    seen: frozenset[str] = frozenset()
    for _, group in groupby(incidents, lambda incident: incident.start):
        together = list(group)
        offered = (*type_names(seen), UNLISTED_TYPE)
        yield from (replace(incident, fault_types=offered) for incident in together)
        seen = seen.union(*(labels[incident.id] for incident in together))


@lru_cache(maxsize=64)
def type_names(labelled: frozenset[str]) -> tuple[str, ...]:
    """For a system that declares none: those labelled, and the common types that mean something
    else. So a team's first labels rename a few types and take none away."""
    taken = {mechanism_called(name) for name in labelled} - {""}
    common = [fault.name for fault in read_yaml(BUILT_IN / "generic.yaml", SystemFacts).fault_types]
    names = [name for name in common if mechanism_called(name) not in taken]
    spellings = {fold(name): name for name in (*names, *sorted(labelled, reverse=True))}
    return tuple(name for _, name in sorted(spellings.items()))


def first_of_their_type(incidents: Sequence[Incident], truths: Sequence[Truth]) -> Iterator[str]:
    """A warning about incidents whose own type is not among their choices."""
    offered = {i.id: set(map(fold, i.fault_types)) for i in incidents if i.fault_types}
    firsts = [
        truth
        for truth in truths
        if truth.fault_type and fold(truth.fault_type) not in offered.get(truth.incident, ())
    ]
    if offered and firsts:
        yield (
            "the system declares no fault types, so each incident is offered common ones and "
            f"earlier labels. {len({t.incident for t in firsts})} of {len(incidents)} are the "
            f"first of their type, and their right answer is '{UNLISTED_TYPE}'. To offer all "
            "types to all, list them as `fault_types` in a file of facts, and name it as `system`."
        )


def in_own_words(truths: Iterable[Truth], facts: SystemFacts) -> Iterator[Truth]:
    """With the system's names for locations and fault types in place of their aliases."""
    names = {
        fold(name): fault.name
        for fault in facts.fault_types
        for name in (*fault.aliases, fault.name)
    }
    renames = facts.other_names | facts.renames
    for truth in truths:
        location = truth.location and renames.get(truth.location, truth.location)
        fault_type = truth.fault_type and names.get(fold(truth.fault_type), truth.fault_type)
        yield replace(truth, location=location, fault_type=fault_type)


def unanswerable(truths: Sequence[Truth], facts: SystemFacts) -> Iterator[str]:
    """Warnings about labels that are not among the choices offered."""
    offered = {
        "fault type": ([f.name for f in facts.fault_types], [t.fault_type for t in truths]),
        "location": (list(facts.candidates), [t.location for t in truths if not t.is_healthy]),
    }
    for noun, (choices, labels) in offered.items():
        known = {fold(choice) for choice in choices}
        strays = sorted({label for label in labels if label and fold(label) not in known})
        if known and strays:
            yield (
                f"the system {facts.name} offers no {noun} {', '.join(map(repr, strays[:5]))}, "
                "so no answer can match. Correct the label, or name a facts file as `system`."
            )


class Coverage:
    """Windows are widened to whole seconds."""

    def __init__(self, telemetry: Database, incidents: Sequence[Incident]) -> None:
        self.incidents = incidents
        self._starts = np.floor([incident.start.timestamp() for incident in incidents])
        self._ends = np.ceil([incident.end.timestamp() for incident in incidents])
        self._totals = [
            _running_total(telemetry, tables.RAW[modality].name) for modality in MODALITIES
        ]

    def records(self, hours: int = 0) -> NDArray[np.int64]:
        """By modality and incident, with the windows moved by `hours`."""
        return np.array(
            [
                total[np.searchsorted(seconds, self._ends + 3600 * hours)]
                - total[np.searchsorted(seconds, self._starts + 3600 * hours)]
                for seconds, total in self._totals
            ]
        )

    def rows(self, supplied: Collection[Modality]) -> Iterator[dict[str, Any]]:
        """`supplied` names the modalities whose alerts come ready-made."""
        for modality, counts in zip(MODALITIES, self.records().tolist(), strict=True):
            for incident, count in zip(self.incidents, counts, strict=True):
                yield {
                    "dataset": incident.dataset,
                    "incident": incident.id,
                    "modality": modality,
                    "available": bool(count) or modality in supplied,
                    "records": None if supplied else count,
                }

    def warnings(self, zone: str) -> Iterator[str]:
        covered = self.records() > 0
        held = np.array([len(seconds) > 0 for seconds, _ in self._totals])
        bare = np.asarray(~covered.any(axis=0))
        if bare.any():
            first = self.incidents[int(bare.argmax())].id
            yield (
                f"{bare.sum()} of {len(bare)} incidents have no telemetry, first {first}."
                + self._hint(bare, zone)
            )
        if (partial := ~bare & ~covered[held].all(axis=0)).any():
            lacking = (held & ~covered[:, partial].all(axis=1)).tolist()
            names = " or ".join(
                tables.RAW[m].name for m, x in zip(MODALITIES, lacking, strict=True) if x
            )
            yield (
                f"{partial.sum()} of {len(bare)} incidents have no {names}; see the view "
                "`coverage`." + self._hint(np.ones_like(bare), zone)
            )

    def _hint(self, among: NDArray[np.bool_], zone: str) -> str:
        """The whole hours by which moving these incidents gives them the most telemetry."""
        shifts = range(-_FARTHEST_HOURS, _FARTHEST_HOURS + 1)
        found = {hours: int((self.records(hours)[:, among] > 0).sum()) for hours in shifts}
        best = sorted((h for h in shifts if found[h] == max(found.values())), key=abs)
        if best[0] == 0:
            return ""
        alike = [abs(hours) for hours in best if hours * best[0] > 0]
        amount = f"{alike[0]} to {alike[-1]}" if len(alike) > 1 else f"{alike[0]}"
        return (
            f" They would meet the telemetry {amount} hour{'s' * (amount != '1')} "
            f"{'later' if best[0] > 0 else 'earlier'}, so the time zone may be wrong: "
            f"times without an offset were read as {zone}. Set the dataset's `timezone`."
        )


def _running_total(telemetry: Database, view: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The seconds that hold a record, and how many records come before each."""
    query = f"SELECT epoch_us(time) // 1000000, count(*) FROM {view} GROUP BY 1 ORDER BY 1"
    seconds, counts = (c.to_numpy() for c in telemetry.sql(query).to_arrow_table().columns)
    return seconds, np.concatenate([[0], counts.cumsum()])


def build(job: Job, draft: Draft) -> None:
    source = open_source(job.spec)
    write(source, source.labels, job, draft)


def write(source: Source, listed: Callable[[Database], Labels], job: Job, draft: Draft) -> None:
    """`listed` gives the incidents: the source's own, or the one that a diagnosis asks about."""
    dataset, facts, evidence = job.dataset, source.facts, source.evidence()
    with masked_telemetry(job.data) as telemetry:
        labels = listed(telemetry)
        episodes = [
            episode
            for episode in with_own_labels(job.study, dataset, labels.episodes)
            if not job.spec.days or episode.start.astimezone(facts.zone).date() in job.spec.days
        ]
        episodes.sort(key=lambda episode: (episode.start, episode.id))
        one_graph = evidence.graph is not None
        incidents = [incident_of(e, dataset, facts.zone, one_graph=one_graph) for e in episodes]
        truths = [truth for episode in episodes for truth in episode.truths]
        if any(truth.is_healthy for truth in truths):
            incidents = [replace(incident, may_be_healthy=True) for incident in incidents]
        if not facts.fault_types:
            if job.spec.task_kind == "ranked":
                incidents = list(with_earlier_types(incidents, truths))
            names = type_names(frozenset(t.fault_type for t in truths if t.fault_type))
            facts = facts.model_copy(
                update={"fault_types": tuple(FaultType(name=n) for n in names)}
            )
        truths = list(in_own_words(truths, facts))
        warnings = [*labels.warnings, *unanswerable(truths, facts)]
        warnings += first_of_their_type(incidents, truths)
        others = set(labels.disturbances) - {(i.start, i.end) for i in incidents}
        if job.spec.task_kind == "openrca":
            # From here on only the queries' windows are known: a fault's time is a label.
            posed = pose_queries(job.study, dataset, facts, incidents, truths)
            incidents, truths = posed.incidents, posed.truths
            warnings += posed.warnings
        coverage = Coverage(telemetry, incidents)

    disturbed = sorted(others | {(i.start, i.end) for i in incidents})
    draft.add(tables.SYSTEMS, [system_row(dataset, facts)])
    draft.add(tables.INCIDENTS, map(incident_row, incidents))
    draft.add(tables.TRUTHS, (truth_row(dataset, truth) for truth in truths))
    draft.add(
        tables.DISTURBANCES,
        ({"dataset": dataset, "start_time": start, "end_time": end} for start, end in disturbed),
    )
    draft.add(tables.COVERAGE, coverage.rows(evidence.modalities))
    _add_supplied(job, draft, source, evidence, {incident.id for incident in incidents})
    if not incidents:
        warnings.append("no incident is listed, so there is nothing to diagnose.")
    if not evidence.modalities:
        warnings += coverage.warnings(facts.timezone)
    draft.notes["warnings"] = warnings


def _add_supplied(
    job: Job, draft: Draft, source: Source, evidence: ReadyMade, incidents: set[str]
) -> None:
    alerts = ((name, a) for name in sorted(incidents) for a in evidence.alerts.get(name, ()))
    draft.add(
        tables.SUPPLIED_ALERTS, (alert_row(job.dataset, name, alert) for name, alert in alerts)
    )
    graph = evidence.graph
    if topology := source.topology():
        graph = apply_topology(graph, topology) if graph else topology
    if graph:
        draft.add(tables.SUPPLIED_NODES, node_rows(job.dataset, WHOLE_DATASET, graph))
        draft.add(tables.SUPPLIED_EDGES, edge_rows(job.dataset, WHOLE_DATASET, graph))


def inputs(job: Job) -> object:
    source = open_source(job.spec)
    listed = (*source.label_files(), job.spec.topology)
    files = [stamps([file], file.parent) for file in listed if file and file.exists()]
    settings = job.spec.model_dump(mode="json", exclude={"path", "detectors", "lookback"})
    own = [label for label in read_labels(job.study).values() if label.dataset == job.dataset]
    return {
        "the dataset's settings": (settings, posing_inputs(job.study, job.dataset)),
        "the system's facts": source.facts,
        "the list of incidents or the topology": (files, source.label_settings()),
        "the labels from `rca label`": own,
    }


STAGE = Stage(
    name="incidents",
    group="ingestion",
    description="Incidents, their labels and coverage, and the facts of the system.",
    scope="dataset",
    build=build,
    reads=tuple(tables.RAW.values()),
    writes=(
        *(tables.SYSTEMS, tables.INCIDENTS, tables.TRUTHS, tables.DISTURBANCES, tables.COVERAGE),
        *(tables.SUPPLIED_ALERTS, tables.SUPPLIED_NODES, tables.SUPPLIED_EDGES),
    ),
    inputs=inputs,
    calls=lambda job: [SOURCES[job.spec.format]],
)
