"""OpenRCA's balanced and oracle sampling: one prompt that holds a sample of the raw telemetry.

Nothing here looks for anomalies. Every draw is by a seeded hash, so a window has one sample.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from rca_pipeline.core.domain import Attempt, Case, Hypothesis, Message
from rca_pipeline.llm.backend import ContextOverflowError
from rca_pipeline.llm.session import Session
from rca_pipeline.openrca.formats import metric_count
from rca_pipeline.store.database import Database, open_database
from rca_pipeline.study.arms import Arm, workflow
from rca_pipeline.workflows.answer import answer_room, restate
from rca_pipeline.workflows.conversation import Conversation
from rca_pipeline.workflows.prompting import examples_text, largest, render
from rca_pipeline.workflows.window import window_tables

LOG_LINES_A_MINUTE = 3
MESSAGE_CHARACTERS = 200
MINUTES_A_POINT = (1, 2, 3, 5)
_TURN_MARKERS = 32
Cost = Callable[[str], int]
_DECLARED: dict[str, Any] = {
    "needs_model": True,
    "needs_telemetry": True,
    "tasks": ("openrca",),
    "factors": {"prompting": ("direct", "chain-of-thought")},
}


@dataclass(frozen=True)
class Section:
    title: str
    columns: str
    lines: Sequence[tuple[int, str]]
    """Each with its place on the page. Any first few of them are an even sample of all."""

    @property
    def whole(self) -> str:
        return self.text(len(self.lines))

    def text(self, kept: int) -> str:
        shown = (line for _, line in sorted(self.lines[:kept]))
        heading = f"{self.title} ({kept} of {len(self.lines)} sampled lines)"
        return "\n".join([heading, self.columns, *shown]) if kept else ""


def draw_metrics(database: Database, count: int, seed: str) -> list[str]:
    """Metrics drawn in turn from each type of entity, as the benchmark draws from each file."""
    query = """
        SELECT metric FROM (
            SELECT metric,
                row_number() OVER (PARTITION BY entity_type ORDER BY md5($seed || metric)) AS turn
            FROM (SELECT DISTINCT entity_type, metric FROM metrics)
        ) GROUP BY metric ORDER BY min(turn), metric LIMIT $count
    """
    return [name for (name,) in database.execute(query, {"seed": seed, "count": count}).fetchall()]


def metric_section(
    database: Database, metrics: Sequence[str], start: datetime, minutes: int, seed: str
) -> Section:
    """One line a series, with its first point of every so many `minutes`."""
    query = """
        SELECT metric, entity, datesub('minute', $start, time) // $minutes AS slot,
            arg_min(value, (time, value)), md5($seed || metric || entity) AS draw
        FROM metrics WHERE list_contains($metrics, metric) GROUP BY ALL ORDER BY draw, slot
    """
    values = {"start": start, "minutes": minutes, "metrics": list(metrics), "seed": seed}
    series: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for metric, entity, slot, value, _ in database.execute(query, values).fetchall():
        series[metric, entity][slot] = value
    slots = sorted({slot for points in series.values() for slot in points})
    places = {name: place for place, name in enumerate(sorted(series))}

    def line(metric: str, entity: str) -> str:
        points = series[metric, entity]
        return ",".join([metric, entity, *(_short(points.get(slot)) for slot in slots)])

    # A series that never changes is the first to go when room is short.
    by_use = sorted(series, key=lambda name: len(set(series[name].values())) == 1)
    times = (f"{start + timedelta(minutes=slot * minutes):%H:%M}" for slot in slots)
    lines = [(places[name], line(*name)) for name in by_use]
    return Section("Metrics", ",".join(["metric", "entity", *times]), lines)


def trace_section(database: Database, seed: str) -> Section:
    """One trace a minute. The first spans of every trace come before the later ones of any."""
    query = """
        WITH chosen AS (
            SELECT arg_min(trace_id, md5($seed || trace_id)) AS trace_id,
                row_number() OVER (ORDER BY min(began)) AS trace
            FROM (SELECT trace_id, min(time) AS began FROM spans GROUP BY ALL)
            GROUP BY date_trunc('minute', began)
        ), sampled AS (FROM spans JOIN chosen USING (trace_id))
        SELECT row_number() OVER (ORDER BY span.trace, span.time, span.span_id, parent.entity),
            concat_ws(',', span.trace, strftime(span.time, '%H:%M:%S'), coalesce(parent.entity, ''),
                span.entity, concat_ws(' to ', span.operation, span.peer),
                round(span.duration_us / 1000, 1), span.status)
        FROM sampled AS span LEFT JOIN sampled AS parent
            ON parent.trace_id = span.trace_id AND parent.span_id = span.parent_id
        ORDER BY row_number() OVER (PARTITION BY span.trace ORDER BY span.time, span.span_id),
            md5($seed || span.trace_id)
    """
    lines = _lines(database, query, seed)
    return Section("Spans", "trace,time,caller,entity,operation,milliseconds,status", lines)


def log_section(database: Database, seed: str) -> Section:
    query = f"""
        SELECT row_number() OVER (ORDER BY time, draw),
            concat_ws(',', strftime(time, '%H:%M:%S'), entity, coalesce(level, ''), message)
        FROM (
            SELECT *, md5(concat($seed, time, entity, message)) AS draw,
                row_number() OVER (PARTITION BY date_trunc('minute', time) ORDER BY draw) AS turn
            FROM logs QUALIFY turn <= {LOG_LINES_A_MINUTE}
        ) ORDER BY turn, draw
    """
    return Section("Logs", "time,entity,level,message", _lines(database, query, seed))


def _lines(database: Database, query: str, seed: str) -> list[tuple[int, str]]:
    rows = database.execute(query, {"seed": seed}).fetchall()
    return [(place, " ".join(line.split())[:MESSAGE_CHARACTERS]) for place, line in rows]


def _short(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"


@workflow("balanced-sampling", **_DECLARED)
@workflow(
    "oracle-sampling",
    **_DECLARED,
    uses_labels=True,
    caveat="Uses labels: it sees only the metrics known to reveal the faults, so it is an "
    "upper bound.",
)
def run(case: Case, arm: Arm, session: Session) -> Attempt:
    conversation = Conversation(case, session)
    return conversation.attempt(partial(_diagnose, conversation, arm))


def _diagnose(conversation: Conversation, arm: Arm) -> list[Hypothesis]:
    case, session, task = conversation.case, conversation.session, conversation.case.incident.task
    metric_forms, others = _sample(case, arm)
    thinks = arm.option("prompting") == "chain-of-thought"
    closing = render("conclude.j2", incident=case.incident) if thinks else ""
    conversation.tell(render("raw_telemetry.j2", case=case, examples=examples_text(case)), "system")

    def prompt(sections: Sequence[str]) -> str:
        return f"{render('sample.j2', sections=sections, task=task)}\n{closing}".strip()

    def tokens(sections: Sequence[str]) -> int:
        return session.count(
            [*conversation.messages, Message(role="user", content=prompt(sections))]
        )

    fixed = tokens([])
    replies = answer_room(conversation) + (session.max_tokens if thinks else 0) + _TURN_MARKERS
    room = session.context - fixed - replies
    kept = _fit(metric_forms, others, room, lambda text: tokens([text]) - fixed)
    conversation.record.provenance["sampled"] = {
        section.title: f"{count} of {len(section.lines)} lines" for section, count in kept
    }
    if not any(count for _, count in kept) and any(section.lines for section, _ in kept):
        raise ContextOverflowError(
            "The instructions and the room for the reply leave no room for any telemetry. "
            "Raise the model's context, or lower its max_tokens."
        )
    conversation.tell(prompt([section.text(count) for section, count in kept]))
    if thinks:
        conversation.say()
    return restate(conversation)


def _sample(case: Case, arm: Arm) -> tuple[list[Section], list[Section]]:
    """The metrics at each spacing, finest first, and the other sections."""
    tables, seed = window_tables(case), f"{case.incident.original} {arm.replicate}"
    start = case.incident.start.astimezone(case.facts.zone).replace(tzinfo=None)
    with open_database() as database:
        for name, table in tables.items():
            database.register(name, table)
        makers = {"spans": trace_section, "logs": log_section}
        others = [make(database, seed) for name, make in makers.items() if name in tables]
        if "metrics" not in tables:
            return [], others
        metrics: Sequence[str] = case.oracle_metrics
        if not arm.info.uses_labels:
            metrics = draw_metrics(database, metric_count(case.facts.name), seed)
        at_spacing = partial(metric_section, database, metrics, start, seed=seed)
        return [at_spacing(minutes) for minutes in MINUTES_A_POINT], others


def _fit(
    metric_forms: Sequence[Section], others: Sequence[Section], room: int, cost: Cost
) -> list[tuple[Section, int]]:
    """How many lines of each section to show.

    Spans and logs may each take a fifth of the room, and all that the metrics do not need.
    Metrics take the rest: their points are spaced more widely before any series is left out.
    """

    def lines_within(section: Section, tokens: int) -> int:
        return largest(len(section.lines), lambda count: cost(section.text(count)) <= tokens) or 0

    kept = []
    if metric_forms:
        share = room - sum(min(room // 5, cost(other.whole)) for other in others)
        whole = (form for form in metric_forms if cost(form.whole) <= share)
        metrics = next(whole, metric_forms[-1])
        kept.append((metrics, lines_within(metrics, share)))
    for done, section in enumerate(others):
        left = room - sum(cost(shown.text(count)) for shown, count in kept)
        kept.append((section, lines_within(section, left // (len(others) - done))))
    return kept
