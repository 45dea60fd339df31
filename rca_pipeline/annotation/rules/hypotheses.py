"""Rules on a hypothesis as a whole: whom it blames, on what grounds, and by what path."""

import re
from collections.abc import Iterator
from itertools import product

from rca_pipeline.annotation.auditor import rule
from rca_pipeline.annotation.rules.evidence import Breach, Dossier, is_error, line_of, meaning_of
from rca_pipeline.annotation.rules.prose import SAYS
from rca_pipeline.core.domain import RELATIONS, Alert, Edge
from rca_pipeline.meaning import about_another

_FLOWS = ("control_flow", "data_flow")
_CLEARLY_MORE = 1.5
_FEWEST_TO_STAND_OUT = 3
_MENTIONS_TO_WEIGH = 5


@rule("RF-03", needs=("answer", "alerts"))
def blamed_observer(dossier: Dossier) -> Iterator[Breach]:
    for suspect in dossier.suspects:
        own, cited = dossier.own_alerts(suspect.blamed), dossier.grounds[suspect.rank]
        grounds = [alert for alert in cited if alert.modality != "log" or is_error(alert)]
        if grounds and all(alert not in own or _is_of_another(alert) for alert in grounds):
            yield suspect.breach(f"It only saw another's trouble: {dossier.show(grounds[0])}")


@rule("RF-05", needs=("answer", "graph"))
def spurious_paths(dossier: Dossier) -> Iterator[Breach]:
    for suspect in dossier.suspects:
        for quote, hop in suspect.hops:
            if fact := _fault_of_hop(dossier, hop):
                yield Breach(quote, fact, suspect.rank)


def _fault_of_hop(dossier: Dossier, hop: Edge) -> str:
    """A hop may skip between an instance and its service, or follow a call that an alert shows."""
    graph, entities = dossier.case.graph, dossier.entities
    source, target = entities.only_one_in(hop.source), entities.only_one_in(hop.target)
    if not (source and target):
        invented = (name for name in (hop.source, hop.target) if _is_invented(dossier, name))
        return next((f"The graph has no {name}." for name in invented), "")

    def stand_ins(name: str, beside: str) -> list[str]:
        # An instance is on its own host alone, whereas a service is on those of its instances.
        labels = ["has_instance"] if graph.type_of(beside) == "Host" else ["instance_of"]
        return [name, *entities.related(name, *labels)]

    pairs = [*product(stand_ins(source, target), stand_ins(target, source))]
    labels = {label for start, end in pairs for label in entities.labels(start, end)}
    if hop.label in labels or (hop.label in _FLOWS and labels.intersection(_FLOWS)):
        return ""
    is_within_a_service = entities.family(source) == entities.family(target)
    is_joined = bool(labels) or any(entities.labels(end, start) for start, end in pairs)
    if hop.label not in RELATIONS:
        is_joined = is_joined or bool(dossier.calls_between([source], [target]))
        return "" if is_joined or is_within_a_service else f"No edge joins {source} and {target}."
    if is_within_a_service and entities.family(source) in (source, target):
        return ""
    if hop.label in _FLOWS and dossier.calls([source], [target]):
        return ""
    return f"No {hop.label} edge leads from {source} to {target}."


def _is_invented(dossier: Dossier, name: str) -> bool:
    """Neither known, nor a placeholder such as `Host`, nor a misspelt name."""
    if dossier.entities.named_in(name) or not SAYS.like_a_name.fullmatch(name):
        return False
    stem = name.rstrip("0123456789")
    alike = [known for known in dossier.case.graph.nodes if known[:3] == name[:3]]
    is_misspelt = alike and not any(known.rstrip("0123456789") == stem for known in alike)
    return not is_misspelt and not dossier.was_given(name)


@rule("RF-06", needs=("answer", "alerts", "graph", "choice of level"))
def unjustified_specificity(dossier: Dossier) -> Iterator[Breach]:
    for suspect in (suspect for suspect in dossier.suspects if len(suspect.blamed) == 1):
        (blamed,), service = suspect.blamed, dossier.entities.family(suspect.blamed[0])
        argument = suspect.argument
        if service == blamed or SAYS.comparison.search(argument) or dossier.makes_up(suspect):
            continue
        grounds = dossier.grounds[suspect.rank]
        own = [alert for alert in grounds if alert.entity == blamed] or grounds or suspect.signs
        own = own or dossier.own_alerts([blamed])
        siblings = [name for name in dossier.entities.members([service])[1:] if name != blamed]
        alike = [name for name in siblings if _shows_all(dossier.alerts_of([name]), own)]
        is_wide = 2 * len(alike) > len(siblings) or any(name in suspect.named for name in alike)
        if own and is_wide and service in dossier.case.candidates:
            fact = f"{', '.join(alike)} show the same, and {service} could have been named."
            yield Breach(suspect.hypothesis.location, fact, suspect.rank)


def _shows_all(sibling: list[Alert], own: list[Alert]) -> bool:
    def sign(alert: Alert) -> tuple[str, str]:
        # Log lines that differ only in their numbers are one kind, and so are all slow calls.
        signal = re.sub(r"\d+", "", alert.signal) if alert.modality == "log" else alert.signal
        return "" if alert.caller else signal, alert.kind

    sizes = dict(sorted((sign(alert), alert.size or 0.0) for alert in sibling))
    return all((alert.size or 0.0) <= _CLEARLY_MORE * sizes.get(sign(alert), -1) for alert in own)


@rule("RF-07", needs=("answer", "alerts", "ranking"))
def arbitrary_selection(dossier: Dossier) -> Iterator[Breach]:
    """An entity has errors where no suspect has, or twice the alerts, and is never weighed."""
    family, suspects = dossier.entities.family, dossier.suspects
    blamed = dossier.entities.members(name for suspect in suspects for name in suspect.blamed)
    has_errors, most = max((_weight(dossier, name) for name in blamed), default=(False, 0))
    others = {*dossier.case.candidates}.intersection(dossier.at) if not has_errors else set()
    weights = {name: _weight(dossier, name) for name in sorted(others)}
    leader = max(weights, key=weights.__getitem__, default="")
    if not leader or weights[leader] < (False, max(2 * most, _FEWEST_TO_STAND_OUT)):
        return
    argued = (sentence.text for suspect in suspects for sentence in suspect.sentences)
    mentions = sum(family(leader) in text for text in (*dossier.thoughts, *argued))
    if family(leader) not in map(family, blamed) and mentions < _MENTIONS_TO_WEIGH:
        yield suspects[0].breach(f"It passes over {leader}. {dossier.summary([leader])}")


def _weight(dossier: Dossier, name: str) -> tuple[bool, int]:
    """Whether it has errors of its own, and how many kinds of alert. The metrics of one resource
    are one kind, and so are the calls from one caller, and all log lines."""
    kinds, has_errors = set(), False
    for alert in dossier.at.get(name, ()):
        if alert.modality == "metric":
            kinds.add((meaning_of(alert).resource or alert.signal, alert.kind))
        else:
            kinds.add((alert.caller or "", alert.kind))
            has_errors = has_errors or (is_error(alert) and not _is_of_another(alert))
    return has_errors, len(kinds)


def _is_of_another(alert: Alert) -> bool:
    return about_another(line_of(alert)) if alert.modality == "log" else meaning_of(alert).waiting


@rule("RF-08", needs=("answer", "alerts"))
def insufficient_evidence(dossier: Dossier) -> Iterator[Breach]:
    for suspect in (suspect for suspect in dossier.suspects if suspect.blamed):
        is_checkable = suspect.mechanism or not dossier.alerts_of(suspect.blamed)
        if is_checkable and not suspect.signs:
            lacking = f"Nothing there is a sign of '{suspect.hypothesis.fault_type}'. "
            yield suspect.breach(lacking + dossier.summary(suspect.blamed))
