"""The commands that hand out what the store holds: `sql`, `show`, `report` and `mcp`."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from rca_pipeline.core.messages import UserError, console, suggest
from rca_pipeline.core.text import printable, slug
from rca_pipeline_assets.cli import terminal
from rca_pipeline_assets.cli.terminal import Format, FormatOption, StudyPath, open_study, print_rows

if TYPE_CHECKING:
    from rca_pipeline.study.study import Study

_MOST_LISTED = 10


def register(app: typer.Typer) -> None:
    for command in (mcp, show, sql, report):
        app.command()(command)


def sql(
    study_file: StudyPath,
    query: Annotated[str, Argument(help="DuckDB SQL. SHOW TABLES lists the views.")],
    form: FormatOption = Format.TABLE,
) -> None:
    """Query the store."""
    from rca_pipeline.store.snapshot import Snapshot

    snapshot = Snapshot.of(open_study(study_file))
    if not snapshot.manifests:
        console.print(f"The store is empty. Fill it with: rca run {study_file}")
    with snapshot.querying() as database:
        result = database.execute(query)
        if result is None or not result.description:
            raise UserError("the query is empty", remedy="Try: SHOW TABLES")
        columns = _distinct([column[0] for column in result.description])
        batches = iter(lambda: result.fetchmany(10_000), [])
        print_rows(columns, (row for batch in batches for row in batch), form)


def _distinct(names: list[str]) -> list[str]:
    """A join can repeat a name, and a JSON object would keep only the last."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        distinct.append(f"{name}:{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return distinct


def show(
    study_file: StudyPath,
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[DATASET] [ARM] [INCIDENT]",
            help="In any order. What is left out is the first that has an attempt.",
        ),
    ] = None,
    dataset: Annotated[str, Option(help="The dataset.")] = "",
    arm: Annotated[str, Option(help="The arm, as `rca status` names it.")] = "",
    incident: Annotated[str, Option(help="The incident's id.")] = "",
    prompt: Annotated[bool, Option(help="Include the system prompt.")] = True,
) -> None:
    """Print one attempt: its transcript and its hypotheses."""
    from rca_pipeline.store.snapshot import Snapshot, read_attempts, read_facts

    study = open_study(study_file)
    wanted = {"dataset": dataset, "arm": arm, "incident": incident}
    dataset, arm, incident = _find(study, wanted, names or [])
    snapshot = Snapshot.of(study, dataset, arm)
    attempt = next(made for made in read_attempts(snapshot) if made.incident == incident)
    title = f"{dataset} / {arm} / {incident}"
    terminal.print_attempt(title, attempt, read_facts(snapshot).zone, system_prompt=prompt)


def _find(study: "Study", wanted: dict[str, str], names: list[str]) -> tuple[str, str, str]:
    from rca_pipeline.store.snapshot import Snapshot
    from rca_pipeline.store.tables import ATTEMPTS
    from rca_pipeline.study.reading import spelt_like

    rows = Snapshot.of(study).rows(ATTEMPTS, list(wanted))
    if not rows:
        remedy = f"Make some with: rca run {study.file}"
        raise UserError("has no attempts yet", file=study.file, remedy=remedy)
    given = [([column], name) for column, name in wanted.items() if name]
    for columns, name in [*given, *((list(wanted), name) for name in names)]:
        known = list(dict.fromkeys(row[column] for column in columns for row in rows))
        same = spelt_like(name, known)
        if not same:
            hint = suggest(name, known)
            remedy = hint if hint.endswith("?") else suggest(name, known[:_MOST_LISTED])
            problem = f"has no attempt with the {' or '.join(columns)} '{name}'"
            raise UserError(problem, file=study.file, remedy=remedy)
        rows = [row for row in rows if any(row[column] in same for column in columns)]
    if len(rows) > 1:
        console.print(f"{len(rows)} attempts match, and this is the first. To list them all:")
        console.print(f'rca sql {study.file} "SELECT dataset, arm, incident, status FROM attempts"')
    return rows[0]["dataset"], rows[0]["arm"], rows[0]["incident"]


def report(study_file: StudyPath) -> None:
    """Write the HTML report from what is stored, and print its path. It calls no model."""
    from rca_pipeline.pipeline.stage import Cell, stages_of
    from rca_pipeline.report.report_stage import front_page
    from rca_pipeline.store.snapshot import Snapshot
    from rca_pipeline.store.tables import INCIDENTS
    from rca_pipeline_assets.cli.study_run import exit_on, run_cells, warn_of_stale_scores

    study = open_study(study_file)
    without_the_judge = [stage for stage in stages_of("study") if stage.group != "annotation"]
    exit_on(run_cells(study, [Cell()], None, stages=without_the_judge))
    warn_of_stale_scores(study)
    if not Snapshot.of(study).paths(INCIDENTS):
        console.print(f"The store has no incidents. Fill it with: rca run {study_file}")
    typer.echo(printable(str(front_page(study))))


def mcp(
    study_file: StudyPath,
    name: Annotated[str, Option(help="The agent's name on the leaderboard.")] = "agent",
    dataset: Annotated[list[str] | None, Option(help="Only this dataset. Repeatable.")] = None,
    max_steps: Annotated[int, Option(min=1, help="Tool calls for each incident.")] = 50,
) -> None:
    """Serve the incidents to an agent over MCP, on standard input and output.

    The next `rca run` scores its answers.
    """
    from rca_pipeline.pipeline.plan import build_cells
    from rca_pipeline.pipeline.stage import Cell
    from rca_pipeline.store.cases import CASE_TABLES, read_cases
    from rca_pipeline.store.snapshot import Snapshot
    from rca_pipeline.store.tables import RAW
    from rca_pipeline.study.arms import answers_folder
    from rca_pipeline.workflows.outside.answers import Answers
    from rca_pipeline.workflows.outside.mcp_server import IncidentQueue, serve

    if not 0 < len(slug(name)) <= 60:
        raise UserError("does not fit", place="--name", remedy="Use up to 60 letters and digits.")
    study = open_study(study_file)
    names = dict.fromkeys(study.require("dataset", typed) for typed in dataset or study.datasets)
    for failure in build_cells(study, [Cell(served) for served in names]):
        raise failure
    tables = [*CASE_TABLES, *RAW.values()]
    cases = [case for key in names for case in read_cases(Snapshot.of(study, key, "", tables))]
    if not cases:
        raise UserError("has no incident to serve", file=study.file, remedy="List some.")
    serve(IncidentQueue(cases, Answers(answers_folder(study.home) / slug(name)), max_steps))
