"""Posting triage's diagnosis of each new incident to the team's chat, once."""

import json
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from rca_pipeline.core.files import digest, write_atomically
from rca_pipeline.core.messages import RunError, UserError
from rca_pipeline.pipeline.stage import Job, Stage
from rca_pipeline.store.cases import CASE_TABLES, read_cases
from rca_pipeline.store.store import Draft
from rca_pipeline.store.tables import COVERAGE, NOTIFICATIONS, TRUTHS
from rca_pipeline.study.running import NotifySpec


def build(job: Job, draft: Draft) -> None:
    # Each message is noted at once and outside the store, so no crash or rebuild repeats it.
    receipts = job.study.home / "notified" / job.dataset
    try:
        if job.study.notify:
            _post_new(job, job.study.notify, receipts)
    except (RunError, UserError) as error:
        draft.notes["error"] = f"{error} The next run posts what is left."
    sent = [json.loads(file.read_bytes()) for file in sorted(receipts.glob("*.json"))]
    draft.add(NOTIFICATIONS, (row | {"time": datetime.fromisoformat(row["time"])} for row in sent))


def _post_new(job: Job, notify: NotifySpec, receipts: Path) -> None:
    """An incident whose cause is known is no news, and one without telemetry waits for it."""
    from rca_pipeline.diagnosis.one_incident import TRIAGE, Diagnosis
    from rca_pipeline.diagnosis.presenting import message, post, webhook_url
    from rca_pipeline.sources.live.receipts import left_out
    from rca_pipeline.workflows.triage import workflow as triage

    url = webhook_url(notify.variable, "notify")
    due = {row["incident"] for row in job.data.rows(COVERAGE) if row["available"]}
    due -= {row["incident"] for row in job.data.rows(TRUTHS) if row["location"]}
    for case in read_cases(job.data):
        incident = case.incident.id
        receipt = receipts / f"{digest(incident)}.json"
        if incident in due and not receipt.exists():
            lacking = left_out(job.spec.path, case.incident.start, case.incident.end)
            attempt = triage.run(case, TRIAGE)
            diagnosis = Diagnosis(case, TRIAGE.workflow, attempt, is_partial=bool(lacking))
            post(url, text := message(diagnosis, _link(job, notify, incident)))
            row = {"dataset": job.dataset, "incident": incident, "text": text}
            write_atomically(receipt, json.dumps(row | {"time": datetime.now(UTC).isoformat()}))


def _link(job: Job, notify: NotifySpec, incident: str) -> str:
    from rca_pipeline.report.report_stage import front_page, incident_page_path

    if not job.study.arms:
        return ""
    page = incident_page_path(job.study, job.dataset, incident)
    inside = quote(page.relative_to(front_page(job.study).parent).as_posix())
    return f"{notify.report_url.rstrip('/')}/{inside}" if notify.report_url else page.as_uri()


STAGE = Stage(
    "notifications",
    "report",
    "Triage's diagnosis of each unlabelled incident, posted once to the webhook of `notify`.",
    "dataset",
    build,
    reads=(*CASE_TABLES, COVERAGE, TRUTHS),
    writes=(NOTIFICATIONS,),
    inputs=lambda job: job.study.notify,
    is_complete=lambda job, manifest: "error" not in manifest.notes,
)
