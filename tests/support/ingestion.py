"""Running the two ingestion stages, and writing small raw datasets for them."""

from rca_pipeline.sources import incidents_stage as incidents, telemetry_stage as telemetry
from rca_pipeline.store.snapshot import Snapshot
from tests.support.stages import run_stage


def ingest(study):
    """The manifests of the two stages, for a study of one dataset."""
    (dataset,) = study.datasets
    return [run_stage(stage, study, dataset) for stage in (telemetry.STAGE, incidents.STAGE)]


def ask(study, query):
    with Snapshot.of(study).connect() as database:
        return database.sql(query).fetchall()


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
