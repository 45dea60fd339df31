"""Clues: what each alert says about each entity that may be blamed, as a few plain features.

No feature tells which entity it is, and none says how much it matters: `model` has the weights.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from rca_pipeline.core.domain import ANY_LINE, Alert, Case
from rca_pipeline.meaning import meaning_of
from rca_pipeline.workflows.triage.paths import Calls
from rca_pipeline.workflows.triage.signs import Sign, meaning_in, series_sign, sign_of

SAMPLING_SECONDS = 60
"""Signals are sampled apart, so alerts this close count as simultaneous."""
USUAL_SIZE, USUAL_FACTOR = 20, 10
"""What an alert is taken to have where it states none."""
_MOST_SIZE, _MOST_FACTOR, _OUTAGE_FACTOR = 1000, 1000, 200

MAGNITUDE = ("sure", "sure_record", "large")
_NO_DIGITS = str.maketrans("", "", "0123456789")
_EFFECTS = (
    *(Sign.SLOW, Sign.SLOW_CODE, Sign.SLOW_NETWORK, Sign.WAITING, Sign.ERRORS),
    *(Sign.UNREACHABLE, Sign.DOWN, Sign.BACKLOG, Sign.SKIPPED_WORK),
)
_SIDE_SIGNS = (Sign.WAITING, Sign.IDLE, Sign.TRAFFIC, Sign.OTHER)
_FAILING = (Sign.ERRORS, Sign.DOWN, Sign.UNREACHABLE, Sign.CONNECTIONS, Sign.CONFIG)
_OWN_MISTAKES = (Sign.CONFIG, Sign.DENIED, Sign.MISSING_FILE)
_STALLING = (Sign.SLOW, Sign.SLOW_CODE, Sign.SLOW_NETWORK, Sign.LOCK, Sign.ERRORS, Sign.DOWN)
_CAUSED_BY = {
    Sign.ERRORS: (*_FAILING, Sign.SKIPPED_WORK, Sign.SLOW_NETWORK, Sign.LOCK),
    Sign.SKIPPED_WORK: (Sign.ERRORS, Sign.SKIPPED_WORK),
    Sign.UNREACHABLE: _FAILING,
    Sign.SLOW: _STALLING,
    Sign.CONNECTIONS: (*_STALLING, Sign.CONNECTIONS),
    Sign.THREADS: _STALLING,
    Sign.BACKLOG: _STALLING,
}
"""Signs that a healthy caller shows, each with the signs of a callee that account for it."""


@dataclass(eq=False)
class Clue:
    entity: str
    service: str
    sign: Sign
    alert: Alert
    features: dict[str, float] = field(default_factory=dict)
    link: str = ""
    """The other end of a slow link. Each link is evidence of its own."""
    agreeing: tuple[Alert, ...] = ()
    """For a whole service, the like alerts of its other instances."""

    @property
    def extent(self) -> float:
        """How large the change is, as the logarithm of its factor."""
        if self.sign is Sign.DOWN and self.alert.kind == "vanished":
            return math.log(_OUTAGE_FACTOR)
        return math.log(min(max(self.alert.factor or USUAL_FACTOR, 1.01), _MOST_FACTOR))

    @property
    def sureness(self) -> float:
        return math.log1p(min(max(self.alert.size or USUAL_SIZE, 1), _MOST_SIZE))

    @property
    def strength(self) -> float:
        """For comparing alerts before any weight is known."""
        return self.extent * self.sureness

    @property
    def is_trouble(self) -> bool:
        return self.sign not in (*_SIDE_SIGNS, Sign.CHANGE) or self.sign is Sign.WAITING

    @property
    def is_effect(self) -> bool:
        """Whether users of the service feel it. They do when their requests no longer arrive."""
        meaning = self.alert.meaning
        is_lost = self.sign is Sign.IDLE and (meaning.quantity, meaning.resource) == ("traffic", "")
        return self.sign in _EFFECTS or is_lost

    @property
    def names_mechanism(self) -> bool:
        """Whether it is a log line that says what went wrong."""
        return self.alert.modality == "log" and self.sign not in (
            *_EFFECTS,
            Sign.OTHER,
            Sign.CHANGE,
        )

    @property
    def view(self) -> tuple[str, str]:
        """Clues of one view tell of the same change. Side effects are all one."""
        return (self.sign if self.sign not in _SIDE_SIGNS else "", self.link)

    @property
    def ends(self) -> set[str]:
        """Who felt it."""
        return {
            self.entity,
            self.alert.entity,
            self.alert.caller or "",
            self.alert.meaning.peer,
        } - {""}

    def moved(self, entity: str, **features: float) -> "Clue":
        return replace(self, entity=entity, features=self.features | features)


def find_clues(case: Case) -> tuple[list[Clue], list[Clue]]:
    """Those that may show an incident, and those of the candidates."""
    calls = Calls(case)
    seen = [clue for alert in case.alerts for clue in _read(alert, case)]
    events = [clue for clue in seen if _is_no_trouble_alone(clue, seen, case)]
    clues = [clue for clue in seen if clue not in events]
    clues += [found for clue in events for found in _if_trouble_followed(clue, clues, calls)]
    for describe in (_compare, _follow_calls, _follow_symptom) if clues else ():
        describe(clues, case, calls)
    candidates = set(case.candidates)
    placed = (*_at_each_level(clues, case, candidates), *_on_hosts(clues, case))
    # More load that is served well is no incident, and neither is a busy host that nobody feels.
    hosts = case.graph.of_type("Host")
    if any(clue.is_effect for clue in clues) or len(hosts) == len(case.graph.nodes):
        hosts = []  # It is felt, or nothing is watched that could feel it.
    alarming = [c for c in clues if c.sign is not Sign.TRAFFIC and c.entity not in hosts]
    return alarming, [clue for clue in placed if clue.entity in candidates]


def _read(alert: Alert, case: Case) -> Iterator[Clue]:
    sign, meaning = sign_of(alert, case.facts), meaning_in(alert, case.facts)
    if alert.modality == "log" and alert.kind == "vanished" and _had_no_work(alert, case):
        sign = Sign.IDLE
    entity = meaning.peer if meaning.waiting and meaning.peer else alert.entity
    clue = Clue(entity, case.graph.service_of(entity), sign, alert)
    is_metric = alert.modality == "metric"
    sure = math.log(clue.sureness / math.log1p(USUAL_SIZE))
    clue.features = {
        "sure": sure,
        # A metric's factor already allows for its noise.
        "sure_record": sure * (not is_metric),
        "large": math.log(clue.extent / math.log(USUAL_FACTOR)),
        "outward": sign in (Sign.SLOW, Sign.UNREACHABLE) or (sign is Sign.ERRORS and is_metric),
        "side": sign in _SIDE_SIGNS,
        "brief": alert.size is not None and alert.count == 1,
    }
    if sign is Sign.SLOW_NETWORK and alert.caller:
        caller = case.graph.service_of(alert.caller)
        # Were it the caller's own network, its other calls would be slow too.
        slow = {a.entity for a in case.alerts if (a.kind, a.caller) == (alert.kind, alert.caller)}
        called = case.graph.targets(caller, "control_flow")
        links = sum(len(case.graph.targets(name, "has_instance")) or 1 for name in called)
        spared = 1 - len(slow) / max(links, len(slow))
        at_caller = clue.moved(alert.caller, indirect=1, misplaced=spared)
        yield replace(at_caller, service=caller, link=clue.service)
        clue.link = caller
    yield clue


def _had_no_work(missing: Alert, case: Case) -> bool:
    """Whether all its lines are missing, or the call that the missing line follows is too."""
    stops = (("vanished", missing.entity), ("cut_short", missing.caller))
    calls = (call for call in case.alerts if call.modality == "trace" and missing.caller)
    return missing.signal == ANY_LINE or any((call.kind, call.entity) in stops for call in calls)


def _is_no_trouble_alone(clue: Clue, seen: Sequence[Clue], case: Case) -> bool:
    """A change; or an instance that left while others serve on, as in a scale-down."""
    if clue.sign is not Sign.DOWN or clue.alert.kind == "change":
        return clue.alert.kind == "change" or clue.sign is Sign.CHANGE
    near = [other for other in seen if other.service == clue.service]
    if clue.alert.meaning.resource == "replicas":
        return any(other.sign is Sign.CHANGE for other in near)
    gone = {other.entity for other in near if other.sign is Sign.DOWN}
    serves_on = set(case.graph.targets(clue.service, "has_instance")) - gone
    return clue.alert.kind == "vanished" and bool(serves_on)


def _if_trouble_followed(event: Clue, clues: Sequence[Clue], calls: Calls) -> Iterator[Clue]:
    """It is as sure and large as the worst that followed it, there or in a caller."""

    def may_follow(clue: Clue) -> bool:
        delay = (clue.alert.time - event.alert.time).total_seconds() / SAMPLING_SECONDS
        is_trouble = clue.sign in _EFFECTS or (event.sign is Sign.CHANGE and clue.is_trouble)
        is_passed_on = delay <= 2 and event.service in calls.behind(clue.service)
        return is_trouble and delay >= -2 and (clue.service == event.service or is_passed_on)

    if worst := max(filter(may_follow, clues), key=lambda clue: clue.strength, default=None):
        features = {name: worst.features.get(name, 0) for name in MAGNITUDE}
        yield event.moved(event.entity, **features, indirect=worst.service != event.service)


def _compare(clues: Sequence[Clue], case: Case, calls: Calls) -> None:
    """With the incident's other alerts, and with those of earlier incidents."""
    times_seen = Counter(key for past in case.history.values() for key in set(map(_key, past)))
    by_sign: defaultdict[tuple[Sign, bool], dict[str, float]] = defaultdict(dict)
    signals = defaultdict(set)
    hosts = set(case.graph.of_type("Host"))
    for clue in sorted(clues, key=lambda clue: clue.strength):
        if not (clue.link and clue.features.get("indirect")):  # A link's two ends are one change.
            by_sign[clue.sign, clue.service in hosts][clue.service] = clue.strength
        signals[clue.entity, clue.sign].add(_key(clue.alert)[2])
    loads = sorted(
        c.extent
        for c in clues
        if c.sign is Sign.TRAFFIC and not c.alert.meaning.resource and c.alert.factor
    )
    load = loads[len(loads) // 2] if loads else 0.0
    felt = {clue.service for clue in clues if clue.is_effect}
    troubles = [clue for clue in clues if clue.is_trouble] or clues
    strongest = max(clue.strength for clue in troubles)
    began = min(clue.alert.time for clue in troubles if clue.strength >= strongest / 2)
    began = max(began, case.incident.start)
    for clue in clues:
        alert, others = clue.alert, by_sign[clue.sign, clue.service in hosts].values()
        alike = sum(min(1.0, other / clue.strength) ** 2 for other in others)
        late = (alert.time - began).total_seconds() - SAMPLING_SECONDS
        # Faults recur, so a measured alert must be in most incidents to be chronic. A metric that
        # was compared with the time just before its incident never is.
        seen = 0 if alert.factor else times_seen[_key(alert)]
        seen = seen if alert.size is None else max(0, 2 * seen - len(case.history) - 2)
        clue.features |= {
            "constant": 1,
            "effect": clue.is_effect,
            "felt": clue.service in felt,
            "common": math.log(max(alike, 1)),
            "repeated": math.log(len(signals[clue.entity, clue.sign])) * clue.is_trouble,
            "chronic": -math.log(1 - math.log(seen + 1) / math.log(len(case.history) + 2)),
            # Several faults begin at several times, so a later alert is no weaker for it.
            "late": math.log1p(max(late, 0) / SAMPLING_SECONDS)
            * (case.incident.task.failures == 1),
            "load": min(1.0, load / clue.extent) if alert.kind == "up" else 0.0,
        }


def _key(alert: Alert) -> tuple[str, str | None, str, str]:
    """Without the numbers of cores, disks and percentiles."""
    signal = alert.signal.translate(_NO_DIGITS) if alert.modality == "metric" else alert.signal
    return alert.entity, alert.caller, signal, alert.kind


def _follow_calls(clues: Sequence[Clue], case: Case, calls: Calls) -> None:
    """Trouble passes from callee to caller, and is diluted on the way. So a callee that has it as
    badly accounts for its caller's."""
    extents: defaultdict[Sign, dict[str, float]] = defaultdict(dict)
    for clue in sorted(clues, key=lambda clue: clue.extent):
        extents[clue.sign][clue.service] = clue.extent
    explained: defaultdict[tuple[str, Sign], dict[str, float]] = defaultdict(dict)
    for clue in clues:
        causes = _CAUSED_BY.get(clue.sign, ())
        if clue.names_mechanism and clue.sign not in _OWN_MISTAKES:
            # A caller's log repeats what its callee answered.
            causes = (*_CAUSED_BY[Sign.ERRORS], clue.sign)
        shares, known = [0.0], calls.likely_callees(clue.service)
        for cause in causes:
            possible = calls.behind(clue.service) if cause in (Sign.DOWN, Sign.LOCK) else known
            if clue.names_mechanism and cause is clue.sign:
                possible = known | calls.stores - {clue.service}
            for callee in possible & extents[cause].keys():
                shares.append(min(1.0, extents[cause][callee] / clue.extent) ** 2)
                # Work is also skipped because a caller failed, so that is no credit to the callee.
                if callee in known and cause is not Sign.SKIPPED_WORK:
                    gains = explained[callee, cause]
                    gains[clue.service] = max(gains.get(clue.service, 0), shares[-1])
        clue.features["relayed"] = max(shares)
    for clue in clues:
        # Without sizes there is no telling whether a callee's trouble was enough.
        callers = sum(explained[clue.service, clue.sign].values()) if clue.alert.size else 0
        clue.features["explains"] = math.log1p(callers)


def _follow_symptom(clues: Sequence[Clue], case: Case, calls: Calls) -> None:
    """Trouble leads to the symptom from behind it, by way of services that have it too."""
    symptom = case.graph.service_of(case.incident.symptom)
    if not calls.callees(symptom):
        return
    meaning = meaning_of(case.incident.symptom_signal, case.facts)
    noticed = series_sign(meaning, meaning.bad)
    causes = _CAUSED_BY.get(noticed, tuple(Sign))
    chain = calls.callees(symptom, {clue.service for clue in clues if clue.sign in causes})
    for clue in clues:
        is_behind = (
            clue.service in calls.callees(symptom) or case.graph.type_of(clue.service) == "Host"
        )
        clue.features["unrelated"] = not is_behind and clue.service != symptom
        is_another_trouble = {noticed, clue.sign} == {Sign.SLOW, Sign.ERRORS}
        clue.features["astray"] = (clue.service not in (symptom, *chain)) + is_another_trouble
        clue.features["noticed"] = clue.sign is noticed and not clue.features["astray"]


def _at_each_level(clues: Sequence[Clue], case: Case, candidates: set[str]) -> Iterator[Clue]:
    """What its instances share speaks for a service, and what they do not, for the instance."""
    showing: defaultdict[tuple[str, Sign, str], dict[str, Clue]] = defaultdict(dict)
    for clue in sorted(clues, key=lambda clue: (clue.strength, clue.alert.id)):
        showing[clue.service, clue.sign, clue.link][clue.entity] = clue
    alerted = {clue.entity for clue in clues}
    for clue in clues:
        instances = case.graph.targets(clue.service, "has_instance")
        if candidates.isdisjoint(instances):
            yield clue.moved(clue.service)
        elif clue.service not in candidates or (len(instances) == 1 and instances[0] in alerted):
            yield from map(clue.moved, instances if clue.entity == clue.service else [clue.entity])
        elif clue.entity == clue.service:
            yield clue
            yield from (clue.moved(name, misplaced=0.5) for name in instances if name in alerted)
        else:
            alike = showing[clue.service, clue.sign, clue.link]
            others = [alike[name] for name in instances if name in alike and name != clue.entity]
            shared = sum(min(1.0, other.strength / clue.strength) for other in others)
            shared /= len(instances) - 1
            yield clue.moved(clue.entity, misplaced=shared)
            if others:
                whole = clue.moved(clue.service, misplaced=1 - shared)
                yield replace(whole, agreeing=tuple(other.alert for other in others))


def _on_hosts(clues: Sequence[Clue], case: Case) -> Iterator[Clue]:
    """Slow links speak for a host where most of its instances have them, and it is an end of more
    of them than any service is."""
    links = [clue for clue in clues if clue.link]
    most = max(Counter(clue.service for clue in links).values(), default=0)
    for host in case.graph.of_type("Host") if links else ():
        guests = case.graph.targets(host, "hosts")
        own = [clue for clue in links if clue.entity in guests]
        is_shared = 2 * len({clue.entity for clue in own}) > len(guests)
        if is_shared and len({clue.alert.id for clue in own}) > most:
            yield from (replace(c.moved(host), link=f"{c.entity} {c.link}") for c in own)
