"""What the model may choose from, and the compact text that shows it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import tzinfo

from rca_pipeline.core.case import Case
from rca_pipeline.core.knowledge import Edge
from rca_pipeline.workflows.prompting import alert_line
from rca_pipeline.workflows.triage.evidence import Clue
from rca_pipeline.workflows.triage.paths import routes_from
from rca_pipeline.workflows.triage.ranking import Suspect, diverse, rank

SUSPECTS = 4
CLUES_EACH = 2
ROUTES_EACH = 2
_HALF_A_LINE = 55


@dataclass(frozen=True)
class Option:
    suspect: Suspect
    clues: tuple[Clue, ...]
    routes: Mapping[str, tuple[Edge, ...]]
    """For each entity that the model may say was affected, the real path to it."""

    def evidence(self, zone: tzinfo) -> list[str]:
        return [_line(clue, self.suspect.entity, zone) for clue in self.clues]


def shortlist(case: Case) -> list[Option]:
    """Triage's best suspects. One without evidence is there only to fill an OpenRCA answer."""
    task = case.incident.task
    suspects = diverse(rank(case), case, SUSPECTS + task.failures - 1)
    return [
        Option(suspect, suspect.clues[:CLUES_EACH], _routes(suspect, case, ROUTES_EACH))
        for place, suspect in enumerate(suspects)
        if suspect.clues or place < task.failures
    ]


def every_candidate(case: Case) -> list[Option]:
    suspects = sorted(rank(case), key=lambda suspect: suspect.entity)
    return [Option(suspect, (), _routes(suspect, case)) for suspect in suspects]


def _routes(suspect: Suspect, case: Case, most: int | None = None) -> dict[str, tuple[Edge, ...]]:
    """Triage's own path first, then the nearest."""
    routes = routes_from(suspect.entity, case.graph) or {
        edge.target: (edge,) for edge in case.graph.edges if edge.source == suspect.entity
    }
    return dict(sorted(routes.items(), key=lambda route: route[1] != suspect.path)[:most])


def _line(clue: Clue, entity: str, zone: tzinfo) -> str:
    is_log = clue.alert.modality == "log"
    line = clue.alert.describe(zone) if is_log else alert_line(clue.alert, zone)
    line = line.replace(f" {entity}:", " here:", 1).replace(f" {entity} ->", " here ->", 1)
    # The middle goes, because a log line begins with its header and ends with its news.
    if is_log and len(line) > 2 * _HALF_A_LINE:
        line = f"{line[:_HALF_A_LINE]}...{line[-_HALF_A_LINE:]}"
    return f"{line} (also on {len(clue.agreeing)} more instances)" if clue.agreeing else line
