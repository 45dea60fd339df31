"""The report: static pages under the home folder."""

from pathlib import Path

from rca_pipeline.annotation.auditor import RULES
from rca_pipeline.core.files import digest, stamp_of
from rca_pipeline.pipeline.stage import Job, Stage
from rca_pipeline.scoring.score import SCORERS
from rca_pipeline.store import tables
from rca_pipeline.store.cases import CASE_TABLES
from rca_pipeline.store.store import Draft, Manifest
from rca_pipeline.study.study import Study


def front_page(study: Study) -> Path:
    return study.home / "report" / "index.html"


def page_name(folder: str, dataset: str, name: str) -> str:
    """Where an arm's or an incident's page is, under the report. Their names can hold anything."""
    return f"{folder}/{digest(dataset, name)[:16]}.html"


def incident_page_path(study: Study, dataset: str, incident: str) -> Path:
    return front_page(study).parent / page_name("incidents", dataset, incident)


def build(job: Job, draft: Draft) -> None:
    from rca_pipeline.report.site import write_report

    index = front_page(job.study)
    last_files = draft.previous.notes["files"] if draft.previous else []
    draft.notes |= write_report(job.study, job.data, index.parent, last_files)
    draft.notes["report"] = str(index)


def _is_whole(job: Job, manifest: Manifest) -> bool:
    """Whether no page has been touched since it was written."""
    folder = front_page(job.study).parent
    stamps = (stamp_of(folder / name) for name in manifest.notes["files"])
    return all(stamp and stamp.changed <= manifest.published.timestamp() * 1e9 for stamp in stamps)


STAGE = Stage(
    "report",
    "report",
    "The four questions answered in static HTML, with a page for each incident.",
    "study",
    build,
    reads=(
        *CASE_TABLES,
        *(tables.TRUTHS, tables.ATTEMPTS, tables.SCORES, tables.ACCURACY),
        *(tables.FINDINGS, tables.ASSESSMENTS, tables.ANNOTATOR_QUALITY),
        *(*tables.OF_RQ1, tables.RQ2, tables.RQ3, tables.RQ3_PAIRS, tables.RQ4),
    ),
    inputs=lambda job: {
        "the study file's path": str(job.study.file),
        "the datasets": list(job.study.datasets),
        "the arms": [(dataset, arm.key) for dataset, arm in job.study.grid()],
    },
    code=("report/templates",),
    calls=lambda job: [*map(RULES.code, RULES), *map(SCORERS.code, SCORERS)],
    is_complete=_is_whole,
)
