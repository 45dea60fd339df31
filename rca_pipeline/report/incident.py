"""The page of one incident: its likely cause, how that spread, its alerts and its graph, and a
section for each attempt, with each finding marked where it was written."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

import networkx as nx
from markupsafe import Markup, escape

from rca_pipeline.alerts.windows import Window
from rca_pipeline.annotation.transcript import WITHHELD, ranked, span_of, spoken
from rca_pipeline.core.domain import Alert, Attempt, Case, Hypothesis, Message, Signal
from rca_pipeline.core.truth import Truth
from rca_pipeline.report import diagram
from rca_pipeline.report.rendering import render, visible
from rca_pipeline.report.sheets import signal_plot, timeline
from rca_pipeline.report.wording import failure_name, listed
from rca_pipeline.scoring.ranked import Marker, as_scored
from rca_pipeline.store.snapshot import Row
from rca_pipeline.study.arms import Arm

_MOST_INVOLVED = 4
_FINE_SAMPLING_SECONDS = 5
_MOST_HYPOTHESES = 10


class Within(NamedTuple):
    """What a study's report adds to the page."""

    truths: Sequence[Truth]
    blamed: Counter[str]
    """How many arms name each entity first."""
    sections: Markup
    links: Mapping[str, str]
    label_command: str


class Step(NamedTuple):
    distance: int
    """How many steps it lies from the cause."""
    first_alert: datetime
    source: str
    reached: str


def incident_page(
    case: Case,
    attempt: Attempt | None,
    name: str,
    notes: Sequence[str] = (),
    *,
    episode: Window | None = None,
    has_ended: bool = False,
    is_partial: bool = False,
    signals: Mapping[str, Signal] | None = None,
    within: Within | None = None,
) -> str:
    """It stands alone, with no label and no store behind it, unless it is `within` a report.

    `episode` runs from the onset found to the last time examined. `signals` are by alert id.
    """
    causes = attempt.hypotheses[: case.incident.task.hypotheses] if attempt else ()
    signals, truths = signals or {}, within.truths if within else ()
    spreads = [spread_of(case, cause) for cause in causes]
    steps = [(step.source, step.reached) for spread in spreads[:1] for step in spread]
    blamed = within.blamed if within else Counter(cause.location for cause in causes[:1])
    alerting = Counter(alert.entity for alert in case.alerts)
    true_causes = [truth.location for truth in truths if truth.location and not truth.is_healthy]
    involved = [
        *true_causes,
        *(entity for entity, _ in blamed.most_common(_MOST_INVOLVED)),
        *(reached for _, reached in steps),
        *(cause.location for cause in causes),
        *(entity for entity, _ in alerting.most_common(_MOST_INVOLVED)),
    ]
    # A service's alerts are mostly its instances', which join it on its card.
    loudest = [pod for pod, _ in alerting.most_common() if case.graph.service_of(pod) in involved]
    onsets = [truth.time for truth in truths if truth.time]
    return render(
        "incident.html.j2",
        **{"case": case, "attempt": attempt, "name": name, "notes": notes, "within": within},
        **{"episode": episode, "has_ended": has_ended, "is_partial": is_partial},
        causes=[
            (cause, _cited(case, cause), spread, spread_in_words(cause, spread))
            for cause, spread in zip(causes, spreads, strict=True)
        ],
        plots={key: signal_plot(signal) for key, signal in signals.items()},
        is_exact=lambda time: _is_exact(time, case, signals),
        messages=[marked_message(said, (), set()) for said in attempt.transcript]
        if attempt
        else [],
        timeline=timeline(case, onsets, involved),
        diagram=diagram.diagram(case.graph, {*involved, *blamed, *alerting}, steps),
        close_up=diagram.close_up(case.graph, [*involved, *loudest], steps),
        **{"onsets": onsets, "alerting": alerting, "true_causes": true_causes, "blamed": blamed},
    )


def _cited(case: Case, cause: Hypothesis) -> list[Alert]:
    """The deciding one, then changes, then one for each signal, so that the first few are news."""
    by_id = {alert.id: alert for alert in case.alerts}
    cited = [by_id[key] for key in dict.fromkeys(cause.alert_ids) if key in by_id]
    firsts = {alert.signal: alert for alert in reversed(cited)}
    rest = sorted(cited[1:], key=lambda at: (at.kind != "change", at is not firsts[at.signal]))
    return [*cited[:1], *rest]


def _is_exact(time: datetime, case: Case, signals: Mapping[str, Signal]) -> bool:
    """Whether it is known to the second. A metric tells it no better than it is sampled."""
    for alert in (alert for alert in case.alerts if alert.time == time):
        points = signals[alert.id].points if alert.id in signals else ()
        gaps = [(later - earlier).total_seconds() for (earlier, _), (later, _) in pairwise(points)]
        if alert.modality == "log" or (gaps and median(gaps) <= _FINE_SAMPLING_SECONDS):
            return True
    return False


def spread_of(case: Case, cause: Hypothesis) -> list[Step]:
    """The services that alerted, out from the cause: up to its callers, and along its own path.

    One without an alert ends the walk, unless the path claims to lead through it.
    """
    alerted: dict[str, datetime] = {}
    hops = [(edge.target, edge.source) for edge in case.graph.edges if edge.label.endswith("_flow")]
    hops += [(cause.location, pod) for pod in case.graph.targets(cause.location, "hosts")]
    for alert in sorted(case.alerts, key=lambda alert: alert.time):
        hops += [(alert.entity, alert.caller)] if alert.caller else []
        # A caller suffers its slow or failed calls.
        for entity in filter(None, (alert.entity, alert.caller) if alert.kind != "change" else ()):
            alerted.setdefault(case.graph.service_of(entity), alert.time)
    hops += [pair for source, _, to in cause.path for pair in ((source, to), (to, source))]
    origin = case.graph.service_of(cause.location)
    claimed = {case.graph.service_of(end) for hop in cause.path for end in (hop.source, hop.target)}
    reach: nx.DiGraph[str] = nx.DiGraph(
        (case.graph.service_of(a), case.graph.service_of(b)) for a, b in hops
    )
    reach.add_node(origin)
    last_seen, steps = {origin: (cause.location, 0)}, []
    for nearer, service in nx.bfs_edges(
        reach.subgraph({origin, *alerted, *claimed}), origin, sort_neighbors=sorted
    ):
        source, distance = last_seen[service] = last_seen[nearer]
        if service in alerted:
            steps.append(Step(distance + 1, alerted[service], source, service))
            last_seen[service] = (service, distance + 1)
    return sorted(steps)


def spread_in_words(cause: Hypothesis, steps: Sequence[Step]) -> str:
    """Such as "payment-0, then checkout and frontend"."""
    waves = groupby(steps, key=lambda step: step.distance)
    reached = [listed(step.reached for step in wave) for _, wave in waves]
    return ", then ".join((cause.location, *reached)) if steps else "no spread seen"


class Review(NamedTuple):
    """What is known of an attempt besides its own record: rows of the store."""

    scores: Mapping[str, float]
    assessments: Sequence[Row]
    findings: Sequence[Row]
    doubted: Collection[str]
    """The annotators that are near chance. What they find is neither marked nor shown as fact."""

    def trusted(self, rows: Sequence[Row]) -> list[Row]:
        return [row for row in rows if row["annotator"] not in self.doubted]


class Quote(NamedTuple):
    anchor: str
    """The id of its finding on the page."""
    code: str
    text: str


def attempt_section(
    case: Case, truths: Sequence[Truth], arm: Arm, attempt: Attempt, review: Review
) -> str:
    findings = {f"arm-{arm.key}-{at}": row for at, row in enumerate(review.findings, start=1)}
    in_messages: dict[int, list[Quote]] = defaultdict(list)
    in_hypotheses: dict[int, list[Quote]] = defaultdict(list)
    for anchor, row in findings.items():
        if row["annotator"] not in review.doubted:
            is_spoken = row["message"] is not None
            quotes = in_messages[row["message"]] if is_spoken else in_hypotheses[row["rank"]]
            quotes.append(Quote(anchor, row["code"], row["quote"]))
    marked: set[str] = set()
    as_written = dict(ranked(attempt))
    return render(
        "attempt.html.j2",
        **{"case": case, "arm": arm, "attempt": attempt, "review": review, "findings": findings},
        hypotheses=[
            _marked_hypothesis(as_written.get(rank, cause), in_hypotheses[rank], marked)
            for rank, cause in enumerate(attempt.hypotheses[:_MOST_HYPOTHESES], start=1)
        ],
        messages=[
            marked_message(message, in_messages[index], marked)
            for index, message in enumerate(attempt.transcript)
        ],
        marked=marked,
        withheld=attempt.provenance.get(WITHHELD, {}),
        scored=as_scored(case, attempt, bool(arm.recordings)).hypotheses,
        marker=Marker(case, truths if case.incident.task.kind == "ranked" else ()),
    )


def marked_message(message: Message, quotes: Sequence[Quote], marked: set[str]) -> Markup:
    return marked_text(spoken(message), quotes, marked, len(message.reasoning))


def _marked_hypothesis(cause: Hypothesis, quotes: Sequence[Quote], marked: set[str]) -> Row:
    """Its parts as HTML, with each hop under its index. A quote is marked in one of them."""
    names = ("location", "fault_type", "description", "justification")
    texts: Row = {name: getattr(cause, name) for name in names}
    texts |= {"cited": ", ".join(cause.alert_ids)}
    texts |= {str(at): str(hop) for at, hop in enumerate(cause.path)} | {"path": cause.path_text}
    held = defaultdict(list)
    for quote in quotes:
        # A part that is the whole quote goes before one that only mentions it.
        parts = sorted(texts, key=lambda part: texts[part] != quote.text)
        held[next((part for part in parts if span_of(quote.text, texts[part])), "")].append(quote)
    if cause.path and not held["path"]:
        texts["path"] = ""  # The hops say the same.
    return {part: marked_text(text, held[part], marked) for part, text in texts.items()}


def marked_text(text: str, quotes: Sequence[Quote], marked: set[str], thought: int = 0) -> Markup:
    """As HTML. The anchors of the quotes that it holds, which may overlap, are added to `marked`.

    The first `thought` characters are a model's reasoning.
    """
    spans = [(*span, quote) for quote in quotes if (span := span_of(quote.text, text))]
    cuts = sorted({0, thought, len(text), *(cut for span in spans for cut in span[:2])})
    parts = []
    for left, right in pairwise(cuts):
        html = str(escape(visible(text[left:right])))
        if any(start <= left < end for start, end, _ in spans):
            html = f"<mark>{html}</mark>"
        parts.append(f"<i>{html}</i>" if right <= thought else html)
        for quote in (quote for _, end, quote in spans if end == right):
            marked.add(quote.anchor)
            anchor, name = escape(quote.anchor), escape(failure_name(quote.code))
            parts.append(f'<a class="tag code" id="{anchor}-quote" href="#{anchor}">{name}</a>')
    return Markup("".join(parts))
