"""The ranked task's scores: of an answer, of a uniform guess and of the best constant guess."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import product
from math import comb
from statistics import fmean

from rca_pipeline.core.domain import UNLISTED_TYPE, Attempt, Case, Edge, Hypothesis, KnowledgeGraph
from rca_pipeline.core.truth import NO_FAULT, Truth
from rca_pipeline.scoring.score import mean_scores, score

RANKS = (1, 2, 3)
NAMES_NO_CAUSE = ("no_fault", "no_alerts")
"""The statuses that are right for a fault-free window. A crash or silence is not."""
_OTHER_WORDS = {"Host": "node", "Service_Instance": "pod container"}
_WRAPPING = " \t\r\n\"'`*.\u2018\u2019\u201c\u201d"
_LIST_NUMBER = re.compile(r"^\W*\d+\s*[.):]")

Answers = dict[str, set[object]]
"""The claims that count as right, for each family of scores that the labels allow."""


def location_key(text: str) -> str:
    return text.strip(_WRAPPING).casefold()


def _words(text: str) -> str:
    return "".join(filter(str.isalnum, _LIST_NUMBER.sub("", text).casefold()))


def as_scored(case: Case, attempt: Attempt, is_recorded: bool) -> Attempt:
    """With each entity under its plain name, and "nothing is wrong" as a location of its own.

    A recorded run is scored as written, so that its figures stay comparable with others'.
    """
    if case.incident.task.kind != "ranked":
        return attempt
    causes = attempt.hypotheses
    if attempt.status in NAMES_NO_CAUSE:
        causes = (Hypothesis(location=NO_FAULT),) if case.incident.may_be_healthy else causes
    elif not is_recorded:
        named = partial(_entity_in, case.graph)
        causes = tuple(
            cause.model_copy(
                update={
                    "location": named(cause.location),
                    "path": tuple(Edge(named(a), label, named(b)) for a, label, b in cause.path),
                }
            )
            for cause in causes
        )
    return attempt.model_copy(update={"hypotheses": causes})


def _entity_in(graph: KnowledgeGraph, text: str) -> str:
    """The entity in "Host node-4" or "node-4 (Host)": beside its name stands only its own type."""
    key = location_key(text)
    found = [name for name in graph.nodes if name.casefold() in key]
    for name in sorted(found, key=len, reverse=True):
        kind = graph.nodes[name].type
        allowed = f"the {kind} {_OTHER_WORDS.get(kind, '')}".casefold().replace("_", " ").split()
        around = re.split(rf"(?<![\w.-]){re.escape(name.casefold())}(?![\w-])", key)
        if len(around) == 2 and set(re.findall(r"[^\W_]+", " ".join(around))) <= set(allowed):
            return name
    return text


@lru_cache(maxsize=64)
def _hops_and_links(graph: KnowledgeGraph) -> tuple[frozenset[Edge], frozenset[frozenset[str]]]:
    return frozenset(map(_hop_key, graph.edges)), frozenset(map(_link_key, graph.edges))


class Marker:
    """Marks claims about one incident."""

    def __init__(self, case: Case, truths: Sequence[Truth]) -> None:
        self._aliases = {
            _words(alias): _words(kind.name)
            for kind in case.facts.fault_types
            for alias in kind.aliases
        }
        self.hops, self.links = _hops_and_links(case.graph)
        self.answers: Answers = {}
        for truth in _with_unlisted(case, truths):
            for family, claim in self._claims(truth.location, truth.fault_type).items():
                self.answers.setdefault(family, set()).add(claim)
        self.paths = {"PA": self.hops, "PA_loose": self.links}
        if any(truth.is_healthy for truth in truths):
            self.paths = {}

    def type_key(self, text: str) -> str:
        return self._aliases.get(words := _words(text), words)

    def marks(self, hypothesis: Hypothesis) -> dict[str, bool]:
        claims, path = self._claims(hypothesis.location, hypothesis.fault_type), hypothesis.path
        return {
            **{family: claims.get(family) in right for family, right in self.answers.items()},
            "PA": bool(path) and all(map(self.has_hop, path)),
            "PA_loose": bool(path) and all(_link_key(hop) in self.links for hop in path),
        }

    def has_hop(self, hop: Edge) -> bool:
        return _hop_key(hop) in self.hops

    def _claims(self, location: str | None, fault_type: str | None) -> dict[str, object]:
        claims: dict[str, object] = {}
        if location:
            claims["LA"] = location_key(location)
        if fault_type:
            claims["TA"] = self.type_key(fault_type)
        if location and fault_type:
            claims["HA"] = (claims["LA"], claims["TA"])
        return claims


@score("ranked", tasks=("ranked",))
class RankedScorer:
    metrics = tuple(
        f"{family}{end}"
        for family in ("LA", "TA", "HA", "PA", "PA_loose")
        for end in ("@1", "@2", "@3", "_Avg@3")
    )

    def __init__(self, cases: Sequence[Case], truths: Mapping[str, Sequence[Truth]]) -> None:
        self._markers = {case.incident.id: Marker(case, truths[case.incident.id]) for case in cases}

    def score(self, case: Case, hypotheses: Sequence[Hypothesis]) -> dict[str, float]:
        marker = self._markers[case.incident.id]
        marks = list(map(marker.marks, hypotheses[: RANKS[-1]]))
        return _named(
            {
                family: [any(mark[family] for mark in marks[:k]) for k in RANKS]
                for family in (*marker.answers, *marker.paths)
            }
        )

    def chance(self, case: Case) -> dict[str, float]:
        """Of k different guesses, drawn evenly. A guessed path is one hop between two nodes."""
        marker = self._markers[case.incident.id]
        places = set(map(location_key, case.candidates))
        types = {marker.type_key(kind.name) for kind in case.facts.fault_types}
        choices: Answers = {"LA": {*places}, "TA": {*types}, "HA": {*product(places, types)}}
        choices["LA"] |= {NO_FAULT} if case.incident.may_be_healthy else set()
        odds = {
            family: (len(right & choices[family]), len(choices[family]))
            for family, right in marker.answers.items()
        }
        nodes, labels = len(case.graph.nodes), len({hop.label for hop in marker.hops})
        odds["PA"] = (len(marker.hops), nodes * nodes * labels)
        odds["PA_loose"] = (sum(map(len, marker.links)), nodes * nodes)
        return _named({name: [_any_hit(*odds[name], k) for k in RANKS] for name in odds})

    def constant(self) -> dict[str, float]:
        """Of giving every incident the answers that are most often right, known in hindsight."""
        return mean_scores(self._constant.values())

    def constant_on(self, case: Case) -> dict[str, float]:
        return self._constant[case.incident.id]

    @cached_property
    def _constant(self) -> dict[str, dict[str, float]]:
        right: dict[str, dict[str, frozenset[object]]] = defaultdict(dict)
        for incident, marker in self._markers.items():
            for family, claims in (marker.answers | marker.paths).items():
                right[family][incident] = frozenset(claims)
        hits: dict[str, dict[str, Sequence[float]]] = defaultdict(dict)
        for family, by_incident in right.items():
            guesses = _best_cover(Counter(by_incident.values()))
            for incident, accepted in by_incident.items():
                hits[incident][family] = [not accepted.isdisjoint(guesses[:k]) for k in RANKS]
        return {incident: _named(hits[incident]) for incident in self._markers}


def _with_unlisted(case: Case, truths: Sequence[Truth]) -> list[Truth]:
    """Where a labelled type was not among the choices, saying so is right as well."""
    offered = set(map(_words, case.incident.fault_types))
    if _words(UNLISTED_TYPE) not in offered:
        return list(truths)
    unlisted = [t for t in truths if t.fault_type and _words(t.fault_type) not in offered]
    return [*truths, *(replace(truth, fault_type=UNLISTED_TYPE) for truth in unlisted)]


def _hop_key(hop: Edge) -> Edge:
    return Edge(*map(location_key, hop))


def _link_key(hop: Edge) -> frozenset[str]:
    return frozenset((location_key(hop.source), location_key(hop.target)))


def _any_hit(right: int, choices: int, guesses: int) -> float:
    guesses = min(guesses, choices)
    return 1 - comb(choices - right, guesses) / comb(choices, guesses)


def _best_cover(missed: Counter[frozenset[object]]) -> list[object]:
    """Three guesses, each the commonest among the incidents that are still `missed`.

    Incidents are counted by the claims that are right for them.
    """
    guesses = []
    for _ in RANKS:
        hits: Counter[object] = Counter()
        for claims, count in missed.items():
            hits.update(dict.fromkeys(claims, count))
        guesses.append(max(hits, key=lambda claim: (hits[claim], str(claim)), default=None))
        missed = Counter({claims: n for claims, n in missed.items() if guesses[-1] not in claims})
    return guesses


def _named(by_rank: Mapping[str, Sequence[float]]) -> dict[str, float]:
    scores: dict[str, float] = {}
    for family, values in by_rank.items():
        scores |= {f"{family}@{k}": float(value) for k, value in zip(RANKS, values, strict=True)}
        scores[f"{family}_Avg@{RANKS[-1]}"] = fmean(values)
    return scores
