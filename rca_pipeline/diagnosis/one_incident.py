"""A diagnosis: a study of one incident, over the usual stages, in a home that is thrown away."""

import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from pathlib import Path

from rca_pipeline.alerts import alerts_stage, baseline_stage
from rca_pipeline.alerts.baseline import Norms
from rca_pipeline.alerts.robust.metrics import JUST_BEFORE, expected, limit, recording_of
from rca_pipeline.alerts.timelines import read_metrics
from rca_pipeline.alerts.windows import Episode, Window
from rca_pipeline.core.domain import HISTORY, Alert, Attempt, Case, Hypothesis, Signal
from rca_pipeline.core.messages import RunError, UserError, suggest
from rca_pipeline.core.times import time_of
from rca_pipeline.graph import graph_stage
from rca_pipeline.llm.models import close_models
from rca_pipeline.pipeline.building import build_scratch
from rca_pipeline.pipeline.stage import Cell
from rca_pipeline.sources import incidents_stage, source as sources, telemetry_stage
from rca_pipeline.sources.ingest import ingest, reading_warnings
from rca_pipeline.sources.live.receipts import left_out
from rca_pipeline.sources.source import Labels, Source
from rca_pipeline.store.cases import masked_telemetry, read_cases
from rca_pipeline.store.database import Database, has_rows
from rca_pipeline.store.snapshot import Snapshot, read_attempts
from rca_pipeline.store.tables import RAW
from rca_pipeline.study.arms import Arm
from rca_pipeline.study.models import ModelSpec
from rca_pipeline.study.study import Study
from rca_pipeline.workflows import attempts_stage

TRIAGE = Arm("triage", options={"history": "off", "declining": "on"})
_EXPLAINED = replace(TRIAGE, workflow="explain", model="model", max_steps=0)
_LEAST_POINTS = 3
"""A window of no given length holds this many points of a metric, since one proves little."""
_LONGEST_STEP = timedelta(minutes=10)
_TIMES = " UNION ALL ".join(
    f"SELECT time, epoch_us(time) AS us FROM {t.name}" for t in RAW.values()
)


def find_signals(
    database: Database, norms: Norms, window: Window, alerts: Iterable[Alert]
) -> dict[str, Signal]:
    """By the id of the alert."""
    wanted = {
        (alert.entity, alert.signal): alert.id for alert in alerts if alert.modality == "metric"
    }
    if not wanted:
        return {}
    signals = {}
    for timeline in recording_of(read_metrics(database, [window.widened(JUST_BEFORE)])[0], window):
        name = wanted.get((timeline.entity, timeline.metric))
        if name and (normal := expected(timeline, norms, window)):
            low, high = limit(timeline, normal[0], -1), limit(timeline, normal[1], 1)
            points = tuple(zip(map(time_of, timeline.times), timeline.values.tolist(), strict=True))
            signals[name] = Signal(points, max(low, 0) if timeline.values.min() >= 0 else low, high)
    return signals


@dataclass(frozen=True)
class Diagnosis:
    case: Case
    workflow: str
    attempt: Attempt
    """It has no hypothesis where the evidence supports no cause; its detail then says why."""
    warnings: tuple[str, ...] = ()
    fetched: tuple[str, ...] = ()
    """What each server gave, a sentence each."""
    episode: Episode | None = None
    """The window that was examined, with the onset and the recovery that were found."""
    signals: Mapping[str, Signal] = field(default_factory=dict)
    """The points behind each metric alert, by its id."""
    is_partial: bool = False
    """Whether it rests on only a part of the data. The warnings say what was left out."""

    @property
    def has_ended(self) -> bool:
        return bool(self.causes and self.episode and self.episode.recovery)

    @property
    def causes(self) -> tuple[Hypothesis, ...]:
        """Best first. There are none where it declines."""
        return self.attempt.hypotheses


@dataclass(frozen=True)
class Question:
    window: Window
    may_lengthen: bool = False
    symptom: str = ""
    model: ModelSpec | None = None


def study_incident(source: Source, question: Question) -> Diagnosis:
    """Triage decides whether there is a case to answer, so a model is never asked to guess."""
    models = {"model": question.model} if question.model else {}
    arms = {arm.key: arm for arm in (TRIAGE, *[_EXPLAINED] * len(models))}
    name, source = "asked", _for_days_of(source, question.window)
    with tempfile.TemporaryDirectory(prefix="rca-") as home:
        study = Study(Path(home, "study.yaml"), Path(home), {name: source.spec}, models, arms)
        listed = partial(_as_listed, source, question)
        stages = (
            replace(
                telemetry_stage.STAGE,
                build=lambda _, draft: ingest(source, name, draft, draft.salt),
            ),
            replace(incidents_stage.STAGE, build=partial(incidents_stage.write, source, listed)),
            *(module.STAGE for module in (baseline_stage, alerts_stage, graph_stage)),
        )
        build_scratch(stages, study, Cell(name))
        stored = Snapshot.of(study, name)
        (case,) = read_cases(stored)
        if question.symptom and question.symptom not in case.graph.nodes:
            problem = f"the telemetry has no entity '{question.symptom}'"
            remedy = suggest(question.symptom, case.graph.nodes)
            raise UserError(problem, place="--symptom", remedy=remedy)
        arm, attempt = TRIAGE, _attempt(study, name, TRIAGE)
        if models and attempt.hypotheses:
            arm, attempt = _EXPLAINED, _attempt(study, name, _EXPLAINED)
        found = Diagnosis(replace(case, telemetry=None), arm.workflow, attempt)
        return _with_context(found, source, stored)


def _for_days_of(source: Source, window: Window) -> Source:
    """The same source, kept to the files of the days that matter."""
    read = window.widened(HISTORY + timedelta(minutes=source.spec.lookback), 3 * _LONGEST_STEP)
    first, last = (edge.astimezone(source.facts.zone).date() for edge in (read.start, read.end))
    days = tuple(first + timedelta(days=count) for count in range((last - first).days + 1))
    narrowed = sources.open_source(source.spec.model_copy(update={"days": days, "task": "ranked"}))
    narrowed.facts = source.facts
    return narrowed


def _as_listed(source: Source, question: Question, telemetry: Database) -> Labels:
    """The question as the one entry of an incident list. The source's own list stays unread."""
    start, end = question.window.start, question.window.end
    if question.may_lengthen:
        end = max(end, start + _LEAST_POINTS * _usual_step(telemetry, question.window))
    if not any(has_rows(telemetry, table.name, Window(start, end).sql) for table in RAW.values()):
        raise _nothing_at(source, telemetry, question.window)
    name = f"{start.astimezone(source.facts.zone):%Y%m%d-%H%M%S}"
    return Labels([sources.Episode(name, start, end, symptom=question.symptom)])


def _usual_step(telemetry: Database, window: Window) -> timedelta:
    ((seconds,),) = telemetry.sql(f"""
        SELECT median(step) FROM (
            SELECT (epoch(max(time)) - epoch(min(time))) / (count(DISTINCT time) - 1) AS step
            FROM metrics WHERE {window.widened(_LONGEST_STEP).sql}
            GROUP BY entity, metric HAVING min(time) < max(time)
        )
    """).fetchall()
    return min(timedelta(seconds=round(seconds or 0)), _LONGEST_STEP)


def _attempt(study: Study, dataset: str, arm: Arm) -> Attempt:
    try:
        build_scratch([attempts_stage.STAGE], study, Cell(dataset, arm.key))
    finally:
        close_models()
    (attempt,) = read_attempts(Snapshot.of(study, dataset, arm.key))
    if attempt.status in ("error", "not_run"):
        raise RunError(f"{arm.workflow} failed: {attempt.detail}")
    return attempt


def _with_context(diagnosis: Diagnosis, source: Source, stored: Snapshot) -> Diagnosis:
    """With what a reader needs beside the causes: the onset, the points, and what was missing."""
    ((incident, episode),) = baseline_stage.read_episodes(stored).items()
    norms = baseline_stage.read_baselines(stored, [incident])[incident].norms["metric"]
    (notes,) = (m.notes for m in stored.manifests if m.partition.stage == baseline_stage.STAGE.name)
    with stored.connect() as telemetry:
        warnings = [
            f"There are no {table.name} in this window."
            for table in RAW.values()
            if has_rows(telemetry, table.name) and not has_rows(telemetry, table.name, episode.sql)
        ]
        warnings += [*reading_warnings(source, telemetry), *notes["warnings"]]
    with masked_telemetry(stored) as telemetry:
        is_robust = source.spec.detectors == "robust"
        signals = (
            find_signals(telemetry, norms, episode, diagnosis.case.alerts) if is_robust else {}
        )
        # A fault that goes on is known to last only as long as the data does.
        ((last,),) = telemetry.sql(f"SELECT max(us) FROM ({_TIMES}) WHERE {episode.sql}").fetchall()
    episode = replace(episode, end=time_of(last) if last else episode.end)
    if episode.already_troubled:
        names = ", ".join(episode.already_troubled[:5])
        warnings.append(f"An earlier fault still holds {names}. Give an earlier --at to see it.")
    if reason := diagnosis.attempt.provenance.get("no_explanation"):
        warnings.append(f"The model gave no explanation. {reason}")
    unfetched = left_out(source.spec.path, episode.start, diagnosis.case.incident.end)
    # A file that could not be read may be no telemetry at all, so it voids only an all-clear.
    has_unread = any(not file.is_file() or file.stat().st_size for file in source.unread())
    is_partial = bool(unfetched or (has_unread and not diagnosis.causes))
    return replace(
        diagnosis,
        warnings=(*unfetched, *warnings),
        episode=episode,
        signals=signals,
        is_partial=is_partial,
    )


def _nothing_at(source: Source, telemetry: Database, window: Window) -> UserError:
    """With nothing in the window, silence would pass for health."""
    zone = source.facts.zone
    (extent,) = telemetry.sql(f"SELECT min(us), max(us) FROM ({_TIMES})").fetchall()
    if extent[0] is None:
        whole = sources.open_source(source.spec.model_copy(update={"days": ()}))
        days = sorted({str(unit.day) for unit in whole.units() if unit.day})
        held = f"It has the days {', '.join(days)}" if days else "It holds no record near then"
    else:
        first, last = (f"{time_of(edge).astimezone(zone):%Y-%m-%d %H:%M:%S}" for edge in extent)
        held = f"What was read runs from {first} to {last}"
    return UserError(
        f"has no telemetry at {window.start.astimezone(zone):%Y-%m-%d %H:%M:%S} ({zone})",
        file=source.spec.path,
        remedy=f"{held}. Check --at and --timezone.",
    )
