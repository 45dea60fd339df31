"""Running a study, reading its results and diagnosing an incident, from Python."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rca_pipeline.core.domain import Attempt
from rca_pipeline.core.messages import UserError, console, warn
from rca_pipeline.core.text import printable
from rca_pipeline.pipeline.stage import Cell, chosen_cells
from rca_pipeline.store.snapshot import Snapshot, read_attempts, write_catalog
from rca_pipeline.study.study import Study, load_study

if TYPE_CHECKING:
    import polars as pl

    from rca_pipeline.pipeline.plan import Problem
    from rca_pipeline.scoring.rounds import Build


@dataclass(frozen=True)
class Results:
    """What a study's store holds. Each call reads it as it is then."""

    study: Study

    def __repr__(self) -> str:
        return f"rca_pipeline.results({str(self.study.file)!r})"

    def sql(self, query: str, *parameters: object) -> "pl.DataFrame":
        """The result of a DuckDB query over the store's views. Each `?` takes one parameter."""
        import polars as pl

        with Snapshot.of(self.study).querying() as database:
            found = database.sql(query, params=parameters or None)
            return pl.DataFrame(None if found is None else found.to_arrow_table())

    def attempts(self, dataset: str, arm: str) -> list[Attempt]:
        """One arm's attempts on one dataset, with their transcripts."""
        study = self.study
        return read_attempts(
            Snapshot.of(study, study.require("dataset", dataset), study.require("arm", arm))
        )

    def compare(self, a: str, b: str, metric: str | None = None) -> "pl.DataFrame":
        """Two arms or models on the incidents that both attempted, with a row for each dataset."""
        import polars as pl

        from rca_pipeline.scoring.head_to_head import compare_sides

        return pl.DataFrame(compare_sides(self.study, a, b, metric))

    def status(self) -> "pl.DataFrame":
        """The state of each dataset, each arm and the report, as `rca status` gives it."""
        import polars as pl

        from rca_pipeline.pipeline.plan import Plan

        rows = [
            (cell.dataset or None, cell.arm or None, str(state), reason)
            for cell, (state, reason) in Plan(self.study).overview().items()
        ]
        columns = dict.fromkeys(("dataset", "arm", "state", "reason"), pl.String)
        return pl.DataFrame(rows, columns, orient="row")

    @property
    def report(self) -> Path:
        """The report's front page."""
        from rca_pipeline.report.report_stage import front_page

        return front_page(self.study)


def results(study_file: Path | str) -> Results:
    """Open a study's results. It builds nothing."""
    return Results(load_study(study_file))


def run(
    study_file: Path | str,
    *,
    datasets: str | Iterable[str] = (),
    arms: str | Iterable[str] = (),
    limit: int | None = None,
    force: bool = False,
    budget: float | str | None = None,
) -> Results:
    """Build what is missing or stale, in this process and without Dagster.

    One failed dataset or arm does not stop the others. The first failure is raised at the end.
    """
    from rca_pipeline.llm.models import close_models
    from rca_pipeline.pipeline.plan import build_cells

    study = load_study(study_file)
    if limit is not None and limit < 1:
        raise UserError(f"{limit} is too few", place="limit", remedy="Give 1 or more.")
    cells = chosen_cells(study, _named(study, "dataset", datasets), _named(study, "arm", arms))
    build = partial(build_cells, study)
    try:
        failures = build_study(study, cells, build, limit, budget=budget, force=force)
    finally:
        close_models()
    if failures:
        for other in failures[1:]:
            failures[0].add_note(f"Also: {other}")
        raise failures[0]
    return Results(study)


def build_study(
    study: Study,
    cells: Sequence[Cell],
    build: "Build[Problem]",
    limit: int | None = None,
    *,
    budget: float | str | None = None,
    force: bool = False,
) -> "list[Problem]":
    """A run, whoever asks for it: `build` has the cells built here or by Dagster."""
    from rca_pipeline.pipeline.plan import explaining_a_full_disk, warnings_of
    from rca_pipeline.scoring.rounds import run_in_rounds
    from rca_pipeline.sources.live.collecting import collect

    warn(*collect(study, [cell.dataset for cell in cells if cell.scope == "dataset"]))
    with explaining_a_full_disk(study.home):
        problems = run_in_rounds(study, cells, build, limit, budget=budget, force=force)
        write_catalog(study)
    for warning in warnings_of(study, cells):
        console.print(printable(warning))
    return list({str(problem): problem for problem in problems}.values())


def _named(study: Study, noun: str, names: str | Iterable[str]) -> list[str]:
    return [study.require(noun, name) for name in ([names] if isinstance(names, str) else names)]
