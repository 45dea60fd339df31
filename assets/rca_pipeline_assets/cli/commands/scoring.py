"""The commands that compare answers: `compare`, `labels` and `openrca`."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from rca_pipeline.core.messages import UserError, console, warn
from rca_pipeline.core.text import printable
from rca_pipeline_assets.cli.terminal import Format, FormatOption, StudyPath, open_study, print_rows

_LISTED = 20

_COLUMNS = ("annotator", "code", "n", "positives", "precision", "recall", "kappa")

_PREDICTIONS, _QUERIES = ("-p", "--predictions"), ("-q", "--queries")


def register(app: typer.Typer) -> None:
    app.command()(compare)
    labels = typer.Typer(
        help="Check the judge and the auditor against people.", no_args_is_help=True
    )
    labels.command("export")(export_labels)
    labels.command("import")(import_labels)
    app.add_typer(labels, name="labels")
    group = typer.Typer(help="Score and export answers to OpenRCA queries.", no_args_is_help=True)
    group.command(cls=_ListsOfFiles)(score)
    group.command()(export)
    app.add_typer(group, name="openrca")


def compare(
    study_file: StudyPath,
    a: Annotated[str, Argument(help="An arm, as `rca status` names it, or a model.")],
    b: Annotated[str, Argument(help="Another arm or model.")],
    metric: Annotated[str | None, Option(help="Any score, in place of LA@1.")] = None,
    dataset: Annotated[list[str] | None, Option(help="Only this one. Repeatable.")] = None,
    form: FormatOption = Format.TABLE,
) -> None:
    """Tell whether A is better than B, on the incidents that both ran."""
    from rca_pipeline.scoring.head_to_head import compare_sides
    from rca_pipeline_assets.cli.study_run import warn_of_stale_scores

    study = open_study(study_file)
    names = [study.require("dataset", name) for name in dataset or study.datasets]
    study = replace(study, datasets={name: study.datasets[name] for name in names})
    rows = compare_sides(study, a, b, metric)
    if form == Format.TABLE:
        print("\n\n".join("\n".join(map(printable, _in_words(row))) for row in rows))
    else:
        print_rows(list(rows[0]), (list(row.values()) for row in rows), form)
    warn_of_stale_scores(study)


def _in_words(row: dict[str, Any]) -> Iterator[str]:
    from rca_pipeline.report.wording import counted, p_value, percent, points

    a, b = row["a"], row["b"]
    pooled = f", pooled over {row['pairs']} pairs of arms" if row["pairs"] > 1 else ""
    shared = counted(row["incidents"], "incident")
    yield f"{row['dataset']}: {row['metric']} on the {shared} that both ran{pooled}"
    width = max(len(a), len(b))
    for name, share in ((a, row["value"]), (b, row["other_value"])):
        yield f"  {name:<{width}}  {share * row['n']:,.5g} of {row['n']:,} ({percent(share)})"
    is_clear, leader = row["verdict"] in ("ahead", "behind"), a if row["difference"] > 0 else b
    said = f"{leader} {'is' if is_clear else 'may be'} better"
    yield (
        f"{'No clear difference' if row['verdict'] == 'no clear difference' else said}: "
        f"{points(row['difference'])} points (95% interval {points(row['low'])} to "
        f"{points(row['high'])}, p {p_value(row['p'])}, or {p_value(row['p_holm'])} after "
        "correcting for the study's other pairs)."
    )
    if not is_clear and row["incidents_needed"]:
        yield (
            f"If this gap is real, about {counted(row['incidents_needed'], 'incident')} in all "
            "would show it four times in five, in a study of these two alone."
        )
    elif not is_clear:
        yield "They are tied, so nothing tells how many incidents would settle it."
    for name, incidents in ((a, row["a_better_on"]), (b, row["b_better_on"])):
        rest = " and more, which --format json lists" if len(incidents) > _LISTED else ""
        if incidents:
            yield f"{name} did better on {len(incidents)}: {', '.join(incidents[:_LISTED])}{rest}"
    if row["left_out"]:
        yield (
            f"Left out: {counted(row['left_out'], 'score')} that only one side has, as the other "
            "has not run the incident."
        )
    if row["confounds"]:
        yield f"Confounded. {row['confounds']}"


def export_labels(
    study_file: StudyPath,
    folder: Annotated[Path, Argument(help="Where to put the transcripts and the sheet.")],
    sample: Annotated[int, Option(min=1, help="How many transcripts.")] = 50,
) -> None:
    """Write transcripts for people to label, beginning with those that the judge reads."""
    from rca_pipeline.annotation.annotating import read_chosen, sample_attempts
    from rca_pipeline.annotation.validation.agreement import export_sample
    from rca_pipeline.store.snapshot import Snapshot

    study = open_study(study_file)
    snapshot = Snapshot.of(study)
    keys = sample_attempts(snapshot, sample, study.judge.seed if study.judge else 0)
    if not keys:
        remedy = f"Give it an arm with a model, and run: rca run {study_file}"
        raise UserError("has no transcript yet", file=study_file, remedy=remedy)
    if folder.exists() and not folder.is_dir():
        raise UserError("is a file", file=folder, remedy="Name a folder.")
    sheet = export_sample(folder, dict(read_chosen(snapshot, keys)))
    console.print(
        f"Wrote {len(keys)} transcripts. Read {folder / 'guide.txt'}, then fill in {sheet}."
    )


def import_labels(
    study_file: StudyPath,
    sheet: Annotated[Path, Argument(help="The filled-in labels.csv.")],
    form: FormatOption = Format.TABLE,
) -> None:
    """Keep people's labels, and print how far each annotator agrees with all kept so far."""
    from rca_pipeline.annotation.validation.agreement import (
        against_people,
        labelled_attempts,
        read_sheet,
        store_labels,
        stored_labels,
    )
    from rca_pipeline.store.snapshot import Snapshot

    study = open_study(study_file)
    snapshot, new = Snapshot.of(study), read_sheet(sheet)
    labels = stored_labels(study.home) | new
    names = labelled_attempts(snapshot, labels)
    if unknown := sorted(new.keys() - set(names.values())):
        problem = f"the study has no transcript '{printable(unknown[0])}'"
        remedy = "If its arm has run anew since the export, remove the row; else mend the name."
        raise UserError(problem, file=sheet, place="column transcript", remedy=remedy)
    store_labels(study.home, new)
    rows = against_people(snapshot, {key: labels[name] for key, name in names.items()})
    print_rows(_COLUMNS, ([_rounded(row[name]) for name in _COLUMNS] for row in rows), form)
    console.print(f"Kept {len(new)} labels. The next `rca run` puts them in the report.")


def _rounded(cell: object) -> object:
    return round(cell, 3) if isinstance(cell, float) else cell


class _ListsOfFiles(TyperCommand):
    """Reads `-p a b` as `-p a -p b`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt_out: list[str] = []
        option = ""
        for word in args:
            if word.startswith("-"):
                option = word if word in (*_PREDICTIONS, *_QUERIES) else ""
            elif option and spelt_out[-1] != option:
                spelt_out.append(option)
            spelt_out.append(word)
        return super().parse_args(ctx, spelt_out)


def score(
    predictions: Annotated[
        list[Path], Option(*_PREDICTIONS, help="CSV files with a prediction column.")
    ],
    queries: Annotated[
        list[Path],
        Option(*_QUERIES, help="The query.csv of each. Name one again for a replicate."),
    ],
    form: FormatOption = Format.TABLE,
    rows: Annotated[bool, Option("--rows", help="Print the score of each query.")] = False,
) -> None:
    """Score predictions by the benchmark's rules."""
    from rca_pipeline.openrca.files import score_files, summarise

    scored, warnings = score_files(predictions, queries)
    warn(*warnings)
    if rows:
        cells = [(r.system, r.replicate, r.row_id, r.task, r.scores["score"]) for r in scored]
        print_rows(("system", "replicate", "row_id", "task_index", "score"), cells, form)
    elif form is Format.JSON:
        print(json.dumps(summarise(scored), indent=2))
    else:
        _print_summary(summarise(scored), form)


def _print_summary(summary: dict[str, Any], form: Format) -> None:
    def cells(part: str, counts: dict[str, Any]) -> list[object]:
        n, verdicts = counts["n"], (counts["correct"], counts["partial"])
        return [part, n, *verdicts, *(f"{count / n:.2%}" for count in verdicts)]

    groups = (summary[name] for name in ("by_system", "by_level", "by_task"))
    parts = [("all", summary), *(part for group in groups for part in group.items())]
    columns = ("queries", "n", "correct", "partial", "correct share", "partial share")
    print_rows(columns, [cells(*part) for part in parts], form)
    if form is Format.CSV:
        return
    print()
    elements = [
        (name, row["n"], f"{row['accuracy']:.2%}", f"{row['chance']:.2%}", f"{row['gain']:+.2%}")
        for name, row in summary["elements"].items()
    ]
    print_rows(("element", "n", "accuracy", "benchmark's chance", "gain"), elements)
    if summary["replicates"] > 1:
        print(f"\nEach figure is the median of {summary['replicates']} replicates.")


def export(
    study_file: StudyPath,
    dataset: Annotated[str | None, Option(help="Only this dataset.")] = None,
    arm: Annotated[str | None, Option(help="Only this arm.")] = None,
    out: Annotated[
        Path | None, Option(help="The folder to write to; by default openrca/ in the home.")
    ] = None,
) -> None:
    """Write queries and predictions in the benchmark's form, in a folder for each dataset."""
    from rca_pipeline.openrca.files import export as export_dataset

    study = open_study(study_file)
    named = [study.require("dataset", dataset)] if dataset else list(study.datasets)
    arms = [study.require("arm", arm)] if arm else list(study.arms)
    root = out or study.home / "openrca"
    folders = {name: root / name for name in named if study.datasets[name].task_kind == "openrca"}
    if not folders:
        problem = f"{', '.join(named)} has no OpenRCA queries"
        raise UserError(problem, file=study_file, place="datasets", remedy="Add 'task: openrca'.")
    for folder in folders.values():
        if folder.resolve() in {spec.path for spec in study.datasets.values()}:
            problem = "is a dataset's own folder, and its query.csv would be overwritten"
            raise UserError(problem, file=folder, remedy="Give another --out.")
    files = [row for name in folders for row in export_dataset(study, name, arms, folders[name])]
    if not files:
        remedy = f"Run it first: rca run {study_file}"
        raise UserError("the store holds no query yet", file=study_file, remedy=remedy)
    print_rows(("file", "rows", "filled"), files)
