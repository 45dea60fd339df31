"""The commands that take data in: `fetch`, `init`, `inspect`, `diagnose` and `label`."""

import json
import os
import shlex
from datetime import timedelta
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from rca_pipeline.core.files import write_atomically
from rca_pipeline.core.messages import UserError, console, suggest, warn
from rca_pipeline.core.text import printable, shipped
from rca_pipeline_assets.cli.terminal import StudyPath, open_study, print_rows

_DAY = 24 * 60
_READ_ONLY_A_PART = 3
_OF_THE_OUTPUT = ("form", "html", "notify")
_HOW_TO_MEND = (
    "Write each line under its key in a YAML file, and give that as --system. QUANTITY is latency,"
    " errors, traffic, saturation, availability, backlog, change or housekeeping."
)


class Form(StrEnum):
    TEXT = "text"
    JSON = "json"


def register(app: typer.Typer) -> None:
    for command in (diagnose, fetch, init, inspect, label):
        app.command()(command)


_server = partial(Option, metavar="URL", rich_help_panel="Running servers")
_Path = Annotated[Path | None, Argument(help="A folder of telemetry, or a study file.")]
_Zone = Annotated[str | None, Option(help="For times that name no zone.")]
_Dataset = Annotated[str | None, Option(help="Which one, if PATH holds several.")]
_System = Annotated[str | None, Option(help="A YAML file of the system's facts.")]
_Topology = Annotated[Path | None, Option(help="A YAML file that mends the graph.")]
_Changes = Annotated[Path | None, Option(help="A CSV of deploys and other changes.")]
_Form = Annotated[Form, Option("--format", case_sensitive=False)]
_Metrics = Annotated[str | None, _server(help="Metrics; also Thanos, Mimir, VictoriaMetrics.")]
_Traces = Annotated[str | None, _server(help="Traces.")]
_Logs = Annotated[str | None, _server(help="Logs.")]
_Match = Annotated[str | None, _server(help="Labels to take: namespace=shop.", metavar="LABELS")]
_Timeout = Annotated[float | None, _server(help="For each; 60 by default.", metavar="SECONDS")]


def diagnose(
    context: typer.Context,
    path: _Path = None,
    at: Annotated[
        str | None,
        Option(help="About when it began: '2024-03-05 14:30', '10 minutes ago' or 'now'."),
    ] = None,
    minutes: Annotated[
        int | None, Option(min=1, max=_DAY, help="How long to look from then; 5 by default.")
    ] = None,
    timezone: _Zone = None,
    dataset: _Dataset = None,
    system: _System = None,
    topology: _Topology = None,
    model: Annotated[
        str | None, Option(help="A hub repository, a GGUF file, or a model's name.")
    ] = None,
    url: Annotated[str | None, Option(help="An OpenAI-compatible server with the model.")] = None,
    form: _Form = Form.TEXT,
    html: Annotated[Path | None, Option(dir_okay=False, help="Also write this page.")] = None,
    changes: _Changes = None,
    lookback: Annotated[
        int | None,
        Option(min=0, max=_DAY, help="Minutes before --at that the onset may lie; 30 by default."),
    ] = None,
    symptom: Annotated[str | None, Option(help="The service at which it was noticed.")] = None,
    notify: Annotated[
        str | None,
        Option(metavar="VARIABLE", help="Post it to the webhook whose URL this variable holds."),
    ] = None,
    prometheus: _Metrics = None,
    jaeger: _Traces = None,
    tempo: _Traces = None,
    loki: _Logs = None,
    match: _Match = None,
    timeout: _Timeout = None,
    save: Annotated[Path | None, _server(help="Keep their answers.", metavar="FOLDER")] = None,
) -> None:
    """Rank the causes of one incident from files or running servers. It needs no labels."""
    from rca_pipeline.diagnosis import api, presenting

    if html and html.suffix.casefold() not in (".html", ".htm"):
        raise UserError("is not named as a page", file=html, remedy="End its name with .html.")
    hook = notify and presenting.webhook_url(notify, "--notify")
    asked = {name: value for name, value in context.params.items() if name not in _OF_THE_OUTPUT}
    diagnosis = api.diagnose(**asked)
    for summary in diagnosis.fetched:
        console.print(printable(summary))
    warn(*diagnosis.warnings)
    if form is Form.JSON:
        print(json.dumps(presenting.as_json(diagnosis), indent=2))
    else:
        print(presenting.as_text(diagnosis))
    if html:
        write_atomically(html, presenting.as_page(diagnosis))
        console.print(f"Wrote {printable(str(html))}")
    if hook:
        presenting.post(
            hook, presenting.message(diagnosis, html.resolve().as_uri() if html else "")
        )
    if diagnosis.is_partial:
        raise typer.Exit(_READ_ONLY_A_PART)


def fetch(
    name: Annotated[str, Argument(help="study or nezha; gaia or openrca for directions.")],
    into: Annotated[Path | None, Option(help="The folder; data/NAME if left out.")] = None,
    mirror: Annotated[
        str | None,
        Option(
            envvar="RCA_FETCH_MIRROR", help="A server that answers for GitHub's API and raw files."
        ),
    ] = None,
    token: Annotated[
        str | None,
        Option(
            envvar="RCA_FETCH_TOKEN",
            help="For GitHub or the mirror. GitHub is otherwise sent GITHUB_TOKEN or GH_TOKEN.",
        ),
    ] = None,
) -> None:
    """Download public data. An interrupted download goes on where it stopped."""
    from rca_pipeline.sources import download

    name, known = name.casefold(), shipped("sources/public_data.yaml")
    if not (entry := known.get(name)):
        raise UserError(f"unknown data '{name}'", remedy=suggest(name, known))
    if "directions" in entry:
        print(entry["directions"])
        return
    if mirror is not None and not mirror.startswith(("http://", "https://")):
        raise UserError("is no address", place="--mirror", remedy="Begin it with https://.")
    if not (token or mirror):  # A mirror is never sent a token that was meant for GitHub.
        token = os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN")
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise UserError("holds odd characters", place="the token", remedy="Copy it again.")
    hosts = download.Hosts(token=token)
    if mirror:
        hosts = download.Hosts(mirror.rstrip("/"), mirror.rstrip("/"), token)
    repository, folder = download.Repository(**entry), into or Path("data", name)
    new, kept = download.fetch(repository, folder, hosts)
    summary = (
        f"{folder} holds {repository.name} at {repository.commit} ({repository.credit}): "
        f"{new:,} file(s) downloaded, {kept:,} already there.\n"
        f"Next: rca init {shlex.quote(str(folder))}"
    )
    print(printable(summary))


def init(
    path: Annotated[Path, Argument(help="A folder of telemetry, or a public dataset.")],
    output: Annotated[
        Path, Option("--output", "-o", help="The study file to write. It must be new.")
    ] = Path("study.yaml"),
) -> None:
    """Recognise a folder's layout, and write a study file that runs on it."""
    from rca_pipeline.sources.recognition import write_first_study

    for note in write_first_study(path, output):
        print(printable(note))
    print(printable(f"Wrote {output}\nNext: rca run {shlex.quote(str(output))}"))


def inspect(
    path: _Path = None,
    timezone: _Zone = None,
    dataset: _Dataset = None,
    system: _System = None,
    topology: _Topology = None,
    changes: _Changes = None,
    form: _Form = Form.TEXT,
    prometheus: _Metrics = None,
    jaeger: _Traces = None,
    tempo: _Traces = None,
    loki: _Logs = None,
    match: _Match = None,
    timeout: _Timeout = None,
) -> None:
    """Show what is understood of a folder or of running servers, and how to mend the rest."""
    from rca_pipeline.diagnosis import inspecting, request

    overrides = {"timezone": timezone, "system": system, "topology": topology, "changes": changes}
    source = request.find_source(path.expanduser(), dataset, **overrides) if path else None
    urls = {"prometheus": prometheus, "jaeger": jaeger, "tempo": tempo, "loki": loki}
    keys = request.find_servers(source, **urls, match=match, timeout_seconds=timeout)
    source = source or request.no_folder(**overrides)
    if keys.servers:
        window = request.find_window(source, "now", 5)
        with request.fetched(source, keys, window, timedelta(), None) as got:
            found = inspecting.inspect(got.source)
        lacks = [warning for receipt in got.receipts for warning in receipt.warnings()]
        warnings = [*lacks, *map(got.as_typed, found.warnings)]
    else:
        warnings = (found := inspecting.inspect(source)).warnings
    warn(*warnings)
    if form is Form.JSON:
        print(json.dumps(found.tables | {"warnings": warnings}, indent=2))
        return
    for title, rows in found.tables.items():
        print(f"\n{title.capitalize()}: {len(rows) or 'none'}")
        if rows:
            print_rows(list(rows[0]), [list(row.values()) for row in rows])
    if found.tables["not understood"]:
        print(f"\n{_HOW_TO_MEND}")


def label(
    study_file: StudyPath,
    incident: Annotated[str, Argument(help="Its id, as the report shows it.")],
    location: Annotated[str, Option(help="The entity at fault, or `none` if nothing was wrong.")],
    fault_type: Annotated[str | None, Option("--type", help="The kind of fault.")] = None,
    dataset: Annotated[str | None, Option(help="Where several have this incident.")] = None,
) -> None:
    """Record the true cause of an incident. The next run scores it."""
    from rca_pipeline.diagnosis import labelling
    from rca_pipeline.sources.own_labels import label_file

    study = open_study(study_file)
    recorded, warning = labelling.label(study, incident, location, fault_type, dataset)
    if warning:
        warn(warning)
    cause = ", ".join(filter(None, (recorded.location, recorded.type)))
    print(printable(f"Recorded {recorded.incident}: {cause}, in {label_file(study)}."))
