"""What a stage declares and is given, the order of all stages, and the cells of a study that they
are built for: its datasets, its arms on each, and the study as a whole."""

import importlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from typing import Any, Literal, get_args

from rca_pipeline.core.source_code import LIBRARY
from rca_pipeline.store.database import Table
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.store.store import Draft, Manifest, Partition
from rca_pipeline.study.arms import Arm
from rca_pipeline.study.datasets import DatasetSpec
from rca_pipeline.study.study import Study

Grain = Literal["dataset", "arm", "study"]
"""One partition for each dataset, for each dataset and arm, or for the whole study."""
RAW_FILES = "the telemetry files"
"""The input that may never lie still. The sensors go on with what they have read of it."""


@dataclass(frozen=True)
class Job:
    study: Study
    data: Snapshot
    """The tables that the stage reads, for this dataset and arm."""
    dataset: str = ""
    arm_key: str = ""
    limit: int | None = None

    @property
    def spec(self) -> DatasetSpec:
        return self.study.datasets[self.dataset]

    @property
    def arm(self) -> Arm:
        return self.study.arms[self.arm_key]


@dataclass(frozen=True, eq=False)
class Stage:
    name: str
    group: str
    """Its group in Dagster: ingestion, evidence, inference, annotation, scoring or report."""
    description: str
    scope: Grain
    build: Callable[[Job, Draft], None]
    reads: tuple[Table, ...] = ()
    writes: tuple[Table, ...] = ()
    inputs: Callable[[Job], object] = lambda job: None
    """Settings and file stamps that the result depends on besides `reads`. Keep it cheap:
    sensors and `rca status` call it. In a dict, each key names its part for the user, who is
    told which one changed: `{"the model": ..., "the arm's settings": ...}`."""
    code: tuple[str, ...] = ()
    """Files and folders under the library that it uses without importing or naming them."""
    is_complete: Callable[[Job, Manifest], bool] = lambda job, manifest: True
    """False where a current partition has work left, such as errors to retry."""
    reads_for: Callable[[Arm], tuple[Table, ...]] | None = None
    """The part of `reads` that one arm may see, where arms differ."""
    calls: Callable[[Job], Iterable[Callable[..., Any]]] = lambda job: ()
    """The registered functions and classes that it runs, since its imports do not show them."""


@cache
def all_stages() -> dict[str, Stage]:
    """Each is declared in a module named `NAME_stage.py`, in the package that does its work."""
    files = sorted(LIBRARY.glob("*/*_stage.py"), key=lambda file: file.name)
    modules = (importlib.import_module(f"rca_pipeline.{f.parent.name}.{f.stem}") for f in files)
    stages = [
        value for module in modules for value in vars(module).values() if type(value) is Stage
    ]
    ordered = list(
        TopologicalSorter({stage: _feeding(stage, stages) for stage in stages}).static_order()
    )
    ordered.sort(key=lambda stage: get_args(Grain).index(stage.scope))
    return {stage.name: stage for stage in ordered}


def stages_of(scope: Grain) -> list[Stage]:
    return [stage for stage in all_stages().values() if stage.scope == scope]


@cache
def upstream(stage: Stage) -> list[Stage]:
    """The stages that write a table which `stage` reads."""
    return _feeding(stage, all_stages().values())


def _feeding(stage: Stage, stages: Iterable[Stage]) -> list[Stage]:
    return [other for other in stages if other is not stage and {*other.writes} & {*stage.reads}]


@dataclass(frozen=True)
class Cell:
    """What is built together: the stages of a dataset, of an arm on it, or of the study."""

    dataset: str = ""
    arm: str = ""

    def __str__(self) -> str:
        return f"{self.arm} on {self.dataset}" if self.arm else self.dataset or "the report"

    @property
    def scope(self) -> Grain:
        return "arm" if self.arm else "dataset" if self.dataset else "study"

    def partition(self, stage: Stage) -> Partition:
        return Partition(stage.name, self.dataset, self.arm)


def dataset_cells(study: Study) -> list[Cell]:
    return [Cell(dataset) for dataset in study.datasets]


def arm_cells(study: Study) -> list[Cell]:
    """One model after another, so that each loads once; ensembles after their members."""
    grid = sorted(study.grid(), key=lambda pair: (bool(pair[1].members), pair[1].model or ""))
    return [Cell(dataset, arm.key) for dataset, arm in grid]


def all_cells(study: Study) -> list[Cell]:
    return [*dataset_cells(study), *arm_cells(study), *([Cell()] if study.arms else [])]


def cells_before(study: Study, cell: Cell) -> list[Cell]:
    """Those that must be built first. The report waits for none: it covers what is there."""
    if not cell.arm:
        return []
    members = study.members(study.arms[cell.arm], cell.dataset)
    return [Cell(cell.dataset), *(Cell(cell.dataset, member.key) for member in members)]


def chosen_cells(
    study: Study, datasets: Sequence[str] = (), arms: Sequence[str] = ()
) -> list[Cell]:
    """All that these datasets and arms need, in order. Where none is named, all are meant."""
    names = datasets or list(study.datasets)
    grid = [cell for cell in arm_cells(study) if cell.dataset in names]
    asked = [cell for cell in grid if not arms or cell.arm in arms]
    needed = {*asked, *(before for cell in asked for before in cells_before(study, cell))}
    needed |= set() if arms else set(map(Cell, names))
    ordered = [cell for cell in (*dataset_cells(study), *grid) if cell in needed]
    return [*ordered, Cell()] if asked else ordered
