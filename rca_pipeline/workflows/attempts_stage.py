"""Attempts: a workflow's, an ensemble's or a recorded run's. No case holds its own label."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path

from rca_pipeline.core.domain import NOT_RUN, PRODUCT_VERSION, Attempt, Case
from rca_pipeline.core.files import stamps
from rca_pipeline.core.messages import UserError
from rca_pipeline.llm.models import close_models, model_identity, real_calls
from rca_pipeline.pipeline.building import (
    code_digest,
    fingerprint,
    module_digest,
    spread,
    workflow_module,
)
from rca_pipeline.pipeline.stage import Job, Stage
from rca_pipeline.store.cases import CASE_TABLES, read_cases, with_examples
from rca_pipeline.store.database import Table
from rca_pipeline.store.snapshot import Snapshot, attempt_row, read_attempts, read_incidents
from rca_pipeline.store.store import Draft, Manifest, Partition, Store
from rca_pipeline.store.tables import ATTEMPTS, INCIDENTS, ORACLE_METRICS, RAW, TRUTHS
from rca_pipeline.study.arms import MCP, WORKFLOWS, Arm
from rca_pipeline.study.study import Study


def cases_of(job: Job) -> list[Case]:
    cases = read_cases(job.data)
    if job.arm.examples:
        cases = with_examples(cases, job.data, job.arm.examples)
    if not job.arm.info.uses_labels:
        return cases
    metrics = tuple(row["metric"] for row in job.data.rows(ORACLE_METRICS))
    return [replace(case, oracle_metrics=metrics) for case in cases]


def cases_left(job: Job) -> list[Case]:
    """Those that a build would attempt now."""
    previous = Store(job.study.home).manifest(Partition(STAGE.name, job.dataset, job.arm_key))
    cases, current = cases_of(job), _current(job, previous)
    chosen = _chosen(job, [case.incident.id for case in cases], current)
    return [case for case in cases if case.incident.id in chosen - _finished(current).keys()]


def reached(study: Study, manifest: Manifest) -> int:
    """How many incidents an arm has attempted, from the first of the study's order on."""
    notes = manifest.notes
    count: int = notes.get("reached", manifest.rows(ATTEMPTS.name))
    return count if count == notes["incidents"] or notes.get("order") == _order(study) else 0


def _build(job: Job, draft: Draft) -> None:
    incidents = read_incidents(job.data)
    names, current = [incident.id for incident in incidents], _current(job, draft.previous)
    chosen = _chosen(job, names, current)
    calls_before = real_calls()
    if job.arm.recordings:
        from rca_pipeline.recorded.runs import read_recorded

        made = read_recorded(job.arm.recordings[str(job.spec.system)], incidents)
    elif job.arm.members:
        made = _votes(job, cases_of(job))
    else:
        kept = _finished(current) if draft.may_keep else {}
        left = [at for at, name in enumerate(names) if name in chosen and name not in kept]
        made = [*kept.values(), *_attempt_anywhere(job, left)]
    by_incident = {attempt.incident: attempt for attempt in made if attempt.incident in chosen}
    attempts = [by_incident[name] for name in names if name in by_incident]
    met = chosen if job.arm.workflow == MCP else set(by_incident)
    if unanswered := len(met) - len(attempts):
        draft.notes["warnings"] = [
            f"{unanswered} of its incidents are unanswered, or their evidence has changed since, "
            "and are not scored. `rca mcp` serves them."
        ]
    draft.add(ATTEMPTS, (attempt_row(job.dataset, job.arm, attempt) for attempt in attempts))
    draft.notes |= {
        "incidents": len(incidents),
        "progress": f"{len(attempts)} of {len(incidents)} incidents",
        "reached": len(list(takewhile(met.__contains__, job.study.in_order(names)))),
        **({"order": _order(job.study)} if job.study.early_stopping else {}),
        **Counter(f"status {attempt.status}" for attempt in attempts),
    }
    if job.arm.model and not job.arm.recordings and not job.study.engine.dask:
        draft.notes["new model calls"] = real_calls() - calls_before
    if errors := [attempt.detail for attempt in attempts if attempt.status == NOT_RUN]:
        draft.notes["error"] = (
            f"{len(errors)} of {len(attempts)} attempts could not be run, "
            f"and the next run tries them again. The first: {errors[0]}"
        )
    crashes = [attempt.detail for attempt in attempts if attempt.status == "error"]
    if crashes and not job.arm.recordings:
        said = f"{len(crashes)} of {len(attempts)} attempts ended in an error and count as misses."
        draft.notes.setdefault("warnings", []).append(f"{said} The first: {crashes[0]}")
        if _all_crashed(attempts):
            draft.notes["error"] = f"{draft.notes['warnings'].pop()} The next run tries again."


def _order(study: Study) -> str | None:
    return f"seed {study.early_stopping.seed}" if study.early_stopping else None


def _current(job: Job, previous: Manifest | None) -> list[Attempt]:
    """The attempts of the last build, unless they are stale."""
    store = Store(job.study.home)
    if previous and previous.fingerprint == fingerprint(STAGE, job) and store.is_whole(previous):
        return read_attempts(Snapshot(store, [previous], [ATTEMPTS]))
    return []


def _finished(attempts: Sequence[Attempt]) -> dict[str, Attempt]:
    if _all_crashed(attempts):
        return {}
    return {attempt.incident: attempt for attempt in attempts if attempt.status != NOT_RUN}


def _all_crashed(attempts: Sequence[Attempt]) -> bool:
    """Such an arm is more likely set up wrongly than bad at its task."""
    return all(attempt.status == "error" for attempt in attempts)


def _chosen(job: Job, names: list[str], current: Sequence[Attempt]) -> set[str]:
    """A limit never throws away attempts that are still current."""
    return {*job.study.in_order(names)[: job.limit], *(done.incident for done in current)}


def _attempt_anywhere(job: Job, positions: Sequence[int]) -> list[Attempt]:
    if job.study.engine.dask:
        return spread(job.study, partial(_attempt_on_worker, job), positions, job.arm_key)
    return _attempt(job, positions)


def _attempt(job: Job, positions: Sequence[int]) -> list[Attempt]:
    from rca_pipeline.workflows.attempting import attempt_cases

    cases = cases_of(job)
    return attempt_cases(job.study, job.arm, [cases[position] for position in positions])


def _attempt_on_worker(job: Job, positions: Sequence[int]) -> list[Attempt]:
    try:
        return _attempt(job, positions)
    finally:
        close_models()  # An idle worker must not keep the device.


def _members(job: Job) -> list[Snapshot]:
    members = job.study.members(job.arm, job.dataset)
    return [Snapshot.of(job.study, job.dataset, arm.key, [ATTEMPTS]) for arm in members]


def _votes(job: Job, cases: Sequence[Case]) -> list[Attempt]:
    from rca_pipeline.workflows.voting import vote

    members = job.study.members(job.arm, job.dataset)
    polls = [
        {attempt.incident: attempt for attempt in read_attempts(member, transcripts=False)}
        for member in _members(job)
    ]

    def held(case: Case) -> Attempt:
        answers = [poll[case.incident.id] for poll in polls]
        result = vote(case, answers)
        for arm, answer in zip(members, answers, strict=True):
            if answer.status == NOT_RUN:
                detail = f"The vote lacks {arm.key}: {answer.detail}"
                return Attempt(incident=answer.incident, status=NOT_RUN, detail=detail)
        return result.model_copy(update={"product_version": PRODUCT_VERSION})

    return [held(case) for case in cases if all(case.incident.id in poll for poll in polls)]


def _reads_for(arm: Arm) -> tuple[Table, ...]:
    if arm.recordings:
        return (INCIDENTS,)
    raw = tuple(RAW.values()) if arm.info.needs_telemetry or arm.agent else ()
    labels = [*[ORACLE_METRICS] * arm.info.uses_labels, *[TRUTHS] * bool(arm.examples)]
    return (*CASE_TABLES, *raw, *labels)


def _inputs(job: Job) -> object:
    arm = job.arm
    if arm.recordings:
        file = arm.recordings[str(job.spec.system)]
        return {"the recorded runs": stamps([file], file.parent)}
    model = model_identity(job.study.models[arm.model]) if arm.model else None
    members = [member.digests(ATTEMPTS) for member in _members(job)]
    return {
        "the arm": arm.columns(),
        "the model": model,
        "the agent": arm.agent and arm.agent.settings,
        "its members": members,
        "its own code or files": _code_of(job.study, arm),
    }


def _code_of(study: Study, arm: Arm) -> object:
    """Its module, where it is not registered, and the files that it says it depends on."""
    for path in (path for path in arm.depends_on if not path.exists()):
        remedy = "Correct the path, which is relative to the study file."
        raise UserError(
            f"{path} does not exist", file=study.file, place="depends_on", remedy=remedy
        )
    files = list(arm.depends_on)
    if arm.workflow not in WORKFLOWS:
        workflow_module(study, arm)
        return code_digest(files), module_digest([arm.workflow.partition(":")[0]])
    folder = Path(WORKFLOWS.code(arm.workflow).__code__.co_filename).parent
    return code_digest([*files, *(folder / name for name in arm.info.depends_on)])


def _calls(job: Job) -> list[Callable[..., object]]:
    is_live = job.arm.workflow in WORKFLOWS and not job.arm.recordings
    return [WORKFLOWS.code(job.arm.workflow)] if is_live else []


def _is_complete(job: Job, manifest: Manifest) -> bool:
    total: int = manifest.notes["incidents"]
    wanted = min(job.limit or total, total)
    return reached(job.study, manifest) >= wanted and "error" not in manifest.notes


STAGE = Stage(
    name="attempts",
    group="inference",
    description="One arm's diagnosis of each incident. Finished model calls come from the cache.",
    scope="arm",
    build=_build,
    reads=(*CASE_TABLES, *RAW.values(), ORACLE_METRICS, TRUTHS),
    writes=(ATTEMPTS,),
    inputs=_inputs,
    is_complete=_is_complete,
    reads_for=_reads_for,
    calls=_calls,
)
