"""Raw files in, logs, spans and metrics out."""

from rca_pipeline.core.files import digest
from rca_pipeline.pipeline.stage import RAW_FILES, Job, Stage
from rca_pipeline.sources.ingest import identity, ingest
from rca_pipeline.sources.source import open_source
from rca_pipeline.store.store import Draft
from rca_pipeline.store.tables import LOGS, METRICS, REJECTS, SPANS
from rca_pipeline.study.arms import SOURCES


def build(job: Job, draft: Draft) -> None:
    ingest(open_source(job.spec), job.dataset, draft, draft.salt)


def inputs(job: Job) -> object:
    source = open_source(job.spec)
    units = [identity(source, unit) for unit in source.units()]
    settings = [digest(unit[1:]) for unit in units]
    kinds = list(dict.fromkeys(settings))
    files = [(unit[0], kinds.index(own)) for unit, own in zip(units, settings, strict=True)]
    return {RAW_FILES: (files, list(source.unread())), "the dataset's settings": kinds}


STAGE = Stage(
    name="telemetry",
    group="ingestion",
    description="Logs, spans and metrics from the raw files, and the records set aside.",
    scope="dataset",
    build=build,
    writes=(LOGS, SPANS, METRICS, REJECTS),
    inputs=inputs,
    calls=lambda job: [SOURCES[job.spec.format]],
)
