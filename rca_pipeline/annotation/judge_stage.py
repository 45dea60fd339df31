"""The LLM judge on a sample of the whole study, and how far each annotator can be trusted."""

from rca_pipeline.annotation.auditor import RULES
from rca_pipeline.annotation.recorded_replies import reply_files
from rca_pipeline.annotation.validation.agreement import stored_labels
from rca_pipeline.core.files import stamps
from rca_pipeline.llm.models import model_identity, open_model, real_calls
from rca_pipeline.pipeline.stage import Job, Stage
from rca_pipeline.store.cases import CASE_TABLES
from rca_pipeline.store.snapshot import Row
from rca_pipeline.store.store import Draft, Manifest
from rca_pipeline.store.tables import ANNOTATOR_QUALITY, ASSESSMENTS, ATTEMPTS, FINDINGS, TRUTHS
from rca_pipeline.study.running import JudgeSpec
from rca_pipeline.study.study import Study

_PLANTED_FOR_THE_AUDITOR = 12 * 17


def _judge(job: Job, draft: Draft) -> None:
    from rca_pipeline.annotation.annotating import add_annotated
    from rca_pipeline.annotation.judge import import_replies, judge_sample

    annotated = import_replies(job.study, job.data, draft)
    if job.study.judge:
        calls_before = real_calls()
        annotated += judge_sample(job.study, job.study.judge, job.data, draft)
        draft.notes["new model calls"] = real_calls() - calls_before
    add_annotated(draft, annotated)


def _settings(study: Study) -> tuple[object, ...]:
    return study.judge, study.judge and model_identity(study.models[study.judge.model])


def _is_finished(job: Job, manifest: Manifest) -> bool:
    return not {"error", "unfinished"} & manifest.notes.keys()


def _inputs(job: Job) -> object:
    return *_settings(job.study), [stamps([file], file.parent) for file in reply_files(job.study)]


STAGE = Stage(
    name="judge",
    group="annotation",
    description="Reasoning failures that a model finds in a seeded, stratified sample of attempts.",
    scope="study",
    build=_judge,
    reads=(*CASE_TABLES, ATTEMPTS, TRUTHS),
    writes=(FINDINGS, ASSESSMENTS),
    inputs=_inputs,
    is_complete=_is_finished,
)


def _validate(job: Job, draft: Draft) -> None:
    # The auditor's figures depend on the code alone.
    if not draft.keep("auditor"):
        draft.add(ANNOTATOR_QUALITY, _auditor_rows(), "auditor")
    rows = _people_rows(job, draft)
    if job.study.judge:
        rows += _judge_rows(job.study, job.study.judge, draft)
    draft.add(ANNOTATOR_QUALITY, rows)


def _auditor_rows() -> list[Row]:
    from rca_pipeline.annotation.auditor import AUDITOR, audit
    from rca_pipeline.annotation.validation.agreement import against_planted, measured, quality_rows
    from rca_pipeline.annotation.validation.planting import planted_transcripts

    planted = list(planted_transcripts(_PLANTED_FOR_THE_AUDITOR))
    assessments = [audit(example.case, example.attempt) for example in planted]
    real = quality_rows(AUDITOR, "model-labelled", measured())
    return against_planted(AUDITOR, planted, assessments) + real


def _judge_rows(study: Study, spec: JudgeSpec, draft: Draft) -> list[Row]:
    from rca_pipeline.annotation.judge import Judge, assess_all
    from rca_pipeline.annotation.validation.agreement import POOLED, against_planted
    from rca_pipeline.annotation.validation.planting import planted_transcripts

    judge = Judge(open_model(study.models[spec.model], study.home), spec)
    planted = list(planted_transcripts(spec.planted, spec.seed))
    subjects = [(example.case, example.attempt) for example in planted]
    rows = against_planted(judge.name, planted, assess_all(study, judge, subjects, draft))
    if any(row["code"] == POOLED and row["near_chance"] for row in rows):
        draft.notes.setdefault("warnings", []).append(
            f"As a judge, {judge.name} is near chance on planted failures. "
            "Do not rely on its findings."
        )
    return rows


def _people_rows(job: Job, draft: Draft) -> list[Row]:
    from rca_pipeline.annotation.validation.agreement import against_people, labelled_attempts

    labels = stored_labels(job.study.home)
    names = labelled_attempts(job.data, labels)
    if stale := len(labels) - len(names):
        draft.notes.setdefault("warnings", []).append(
            f"{stale} of {len(labels)} labelled transcripts have changed or left the study, "
            "so their labels are not used."
        )
    return against_people(job.data, {key: labels[name] for key, name in names.items()})


VALIDATION_STAGE = Stage(
    name="judge_validation",
    group="annotation",
    description="Precision, recall and kappa of each annotator, on planted and labelled failures.",
    scope="study",
    build=_validate,
    reads=(ATTEMPTS, FINDINGS, ASSESSMENTS),
    writes=(ANNOTATOR_QUALITY,),
    inputs=lambda job: (*_settings(job.study), stored_labels(job.study.home)),
    is_complete=_is_finished,
    calls=lambda job: map(RULES.code, RULES),
)
