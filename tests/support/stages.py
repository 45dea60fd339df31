"""Building chosen stages alone, for tests and benchmarks."""

from rca_pipeline.pipeline.building import build_partition
from rca_pipeline.pipeline.stage import Cell, arm_cells, dataset_cells
from rca_pipeline.store.snapshot import Snapshot


def run_stage(stage, study, dataset="", arm="", limit=None):
    return build_partition(stage, study, Cell(dataset, arm), limit)


def run_stages(stages, study, limit=None):
    cells = [*dataset_cells(study), *arm_cells(study), Cell()]
    for stage in stages:
        for cell in cells:
            if cell.scope == stage.scope:
                build_partition(stage, study, cell, limit)
    return Snapshot.of(study)
