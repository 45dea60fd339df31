"""The auditor, on every attempt of one arm."""

from rca_pipeline.annotation.auditor import RULES
from rca_pipeline.annotation.findings import AttemptKey
from rca_pipeline.pipeline.stage import Job, Stage
from rca_pipeline.store.cases import CASE_TABLES, read_cases
from rca_pipeline.store.snapshot import read_attempts
from rca_pipeline.store.store import Draft
from rca_pipeline.store.tables import ASSESSMENTS, ATTEMPTS, FINDINGS
from rca_pipeline.study.arms import COMMAND, MCP


def _build(job: Job, draft: Draft) -> None:
    from rca_pipeline.annotation.annotating import Annotated, add_annotated, as_given
    from rca_pipeline.annotation.auditor import AUDITOR, audit

    without = ["alerts"] if job.arm.info.needs_telemetry else []
    without += [] if job.arm.model or job.arm.workflow in (COMMAND, MCP) else ["model"]
    cases = {case.incident.id: case for case in read_cases(job.data)}
    annotated = []
    for attempt in read_attempts(job.data):
        case = as_given(cases[attempt.incident], job.arm, attempt)
        key = AttemptKey(job.dataset, job.arm_key, attempt.incident)
        annotated.append(Annotated(key, AUDITOR, audit(case, attempt, without=without)))
    add_annotated(draft, annotated)


STAGE = Stage(
    name="audit",
    group="annotation",
    description="Reasoning failures that rules find from the alerts, graph and tool results.",
    scope="arm",
    build=_build,
    reads=(*CASE_TABLES, ATTEMPTS),
    writes=(FINDINGS, ASSESSMENTS),
    calls=lambda job: map(RULES.code, RULES),
)
