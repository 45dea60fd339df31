"""All Dagster definitions of one study."""

import os
from pathlib import Path

import dagster as dg

from rca_pipeline.pipeline.stage import stages_of
from rca_pipeline.study.study import load_study
from rca_pipeline_assets.assets import all_assets, runner_resource
from rca_pipeline_assets.automation import JOBS, fill_missing, schedules, sensors
from rca_pipeline_assets.demo import DEFAULT_HOME, prepare_demo


def definitions_of(study_file: Path | str) -> dg.Definitions:
    study = load_study(study_file)
    jobs = [
        dg.define_asset_job(name, [stage.name for stage in stages_of(scope)], description=text)
        for scope, (name, text) in JOBS.items()
    ]
    return dg.Definitions(
        assets=all_assets(),
        jobs=[*jobs, fill_missing],
        sensors=list(sensors(study, jobs)),
        schedules=schedules(study),
        resources={"runner": runner_resource(study.file)},
        # A process for each step would cost seconds and load the model anew.
        executor=dg.in_process_executor,
    )


@dg.definitions
def defs() -> dg.Definitions:
    """For `dagster dev -w workspace.yaml`: the study in RCA_STUDY, or else the demo's."""
    return definitions_of(os.environ.get("RCA_STUDY") or prepare_demo(DEFAULT_HOME))
