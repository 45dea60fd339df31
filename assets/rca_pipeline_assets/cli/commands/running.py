"""The commands that run a study: `run`, `status` and `ui`, and `demo` and `simulate` to try it."""

import shlex
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rca_pipeline.core.messages import UserError
from rca_pipeline.core.text import printable
from rca_pipeline.simulator.scenario import Scenario
from rca_pipeline_assets.cli.terminal import Format, FormatOption, StudyPath, open_study, print_rows
from rca_pipeline_assets.demo import DEFAULT_HOME, prepare_demo

Names = list[str] | None
_EVIDENCE = "(alerts and graph)"
_CLOSING = """
The data is simulated. SmolLM2-135M-Instruct is only a smoke test: it shows that every stage
works, and is too small to diagnose anything. To evaluate a model such as Qwen3-4B, set

  small: {{hf: Qwen/Qwen3-4B-GGUF, file: Q4_K_M, temperature: 0.6, thinking: 1024}}

under `models` in {study}, then:

  rca run {study}     score it
  rca show {study}    read a transcript
  rca ui {study}      open Dagster"""
_USUAL = Scenario()


def register(app: typer.Typer) -> None:
    for command in (demo, run, simulate, status, ui):
        app.command()(command)


def run(
    study_file: StudyPath,
    dataset: Annotated[Names, Option(help="Only this dataset: a backfill. Repeatable.")] = None,
    arm: Annotated[
        Names, Option(help="Only this arm, as `rca status` names it. Repeatable.")
    ] = None,
    limit: Annotated[
        int | None, Option(min=1, help="Only the first N incidents of each dataset.")
    ] = None,
    dry_run: Annotated[
        bool,
        Option("--dry-run", help="Estimate calls, tokens, time and cost, and call no model."),
    ] = False,
    force: Annotated[
        bool,
        Option("--force", help="Rebuild what is done as well. Cached model calls are kept."),
    ] = False,
    budget: Annotated[
        str | None,
        Option(help="Stop before spending more than this: money (2.50) or '500k tokens'."),
    ] = None,
) -> None:
    """Build what is missing or stale, then print the scores."""
    study = open_study(study_file)
    datasets = [study.require("dataset", name) for name in dataset or []]
    arms = [study.require("arm", name) for name in arm or []]

    from rca_pipeline_assets.cli.study_run import run_study

    run_study(study, datasets, arms, limit, dry_run=dry_run, force=force, budget=budget)


def status(
    study_file: StudyPath,
    form: FormatOption = Format.TABLE,
) -> None:
    """Show which datasets and arms are done, partial, stale, failed or missing."""
    from rca_pipeline.pipeline.plan import Plan, State
    from rca_pipeline.pipeline.stage import Cell

    study = open_study(study_file)
    states = Plan(study).overview()
    if form != Format.TABLE:
        rows = ((cell.dataset or None, cell.arm or None, *found) for cell, found in states.items())
        print_rows(["dataset", "arm", "state", "reason"], rows, form)
        return

    def row(arm: str) -> list[str]:
        cells = (Cell(dataset, arm) for dataset in study.datasets)
        return [arm or _EVIDENCE, *(states[cell][0] if cell in states else "-" for cell in cells)]

    print_rows(["arm", *study.datasets], map(row, ["", *study.arms]))
    print()
    for cell, (state, reason) in states.items():
        if (reason and state != State.MISSING) or cell.scope == "study":
            print(printable(f"{cell}: {state}" + (f"; {reason}" if reason else "")))


def ui(
    study_file: StudyPath,
    port: Annotated[int, Option(min=1, max=65535)] = 3000,
) -> None:
    """Start the Dagster UI and daemon on loopback. Stop them with Ctrl-C."""
    study = open_study(study_file)

    from rca_pipeline_assets.service import serve

    serve(study, port)


def demo(
    home: Annotated[Path, Option(help="Where its data and results go.")] = DEFAULT_HOME,
) -> None:
    """Run every stage on a small simulated system, with a real small model."""
    from rca_pipeline_assets.cli.study_run import run_study

    study_file = prepare_demo(home)
    run_study(open_study(study_file))
    print(_CLOSING.format(study=shlex.quote(str(study_file))))


def simulate(
    folder: Annotated[Path, Argument(help="A new or empty folder.")] = Path("simulated"),
    layout: Annotated[str, Option(help="market, bank, telecom, gaia or exports.")] = "market",
    seed: Annotated[int, Option(min=0)] = _USUAL.seed,
    services: Annotated[int, Option(min=2, max=1000)] = _USUAL.services,
    replicas: Annotated[int, Option(min=1, help="Of each service.")] = _USUAL.replicas,
    hosts: Annotated[int, Option(min=1)] = _USUAL.hosts,
    rate: Annotated[
        int, Option(min=1, help="Requests a minute; the size of the files follows it.")
    ] = _USUAL.requests_per_minute,
    incidents: Annotated[
        int, Option(min=0, help="Half hours with one fault each.")
    ] = _USUAL.incidents,
    fault_free: Annotated[
        int, Option(min=0, help="Half hours without a fault, besides the first hour.")
    ] = _USUAL.fault_free,
    day: Annotated[datetime | None, Option(formats=["%Y-%m-%d"], help="The first day.")] = None,
) -> None:
    """Write simulated raw telemetry, its labels, and a study file that runs on them."""
    from rca_pipeline.simulator import write

    first = day.date() if day else _USUAL.day
    if not 2000 <= first.year <= 2090:
        raise UserError(f"{first} is out of range", place="--day", remedy="Choose 2000 to 2090.")
    scenario = Scenario(seed, services, replicas, hosts, rate, incidents, fault_free, first)
    write.simulate(folder, scenario, layout)
    size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    summary = (
        f"{folder} holds {size / 1e6:,.1f} MB of simulated data "
        f"(services: {services}, hours: {scenario.slots / 2:g}, incidents: {incidents}).\n"
        f"Next: rca run {shlex.quote(str(folder / write.STUDY_FILE))}"
    )
    print(printable(summary))
