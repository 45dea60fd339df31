"""`diagnose`, as Python and the command line call it."""

from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from rca_pipeline.core.messages import UserError
from rca_pipeline.core.text import masked
from rca_pipeline.diagnosis import presenting, request
from rca_pipeline.diagnosis.one_incident import Diagnosis, Question, study_incident
from rca_pipeline.sources.source import Source
from rca_pipeline.study.datasets import LiveKeys


def diagnose(
    path: Path | str | None = None,
    at: datetime | str | None = None,
    *,
    minutes: int | None = None,
    timezone: str | None = None,
    dataset: str | None = None,
    system: str | None = None,
    topology: Path | str | None = None,
    model: str | None = None,
    url: str | None = None,
    prometheus: str | None = None,
    jaeger: str | None = None,
    tempo: str | None = None,
    loki: str | None = None,
    match: str | None = None,
    timeout: float | None = None,
    save: Path | str | None = None,
    changes: Path | str | None = None,
    lookback: int | None = None,
    symptom: str | None = None,
    notify: str | None = None,
) -> Diagnosis:
    """Rank the causes of one incident, from a folder of telemetry, running servers or both.

    It needs no labels and no model. `at` is a time, "now" or such as "10 minutes ago"; with a
    server it defaults to now. The onset is looked for up to `lookback` minutes before it.
    """
    path = None if path is None else Path(path).expanduser()
    files = {"system": system, "topology": topology, "changes": changes}
    overrides = {"timezone": timezone, "lookback": lookback, **files}
    hook = notify and presenting.webhook_url(notify, "--notify")
    source = request.find_source(path, dataset, **overrides) if path else None
    urls = {"prometheus": prometheus, "jaeger": jaeger, "tempo": tempo, "loki": loki}
    keys = request.find_servers(source, **urls, match=match, timeout_seconds=timeout)
    source = source or request.no_folder(**overrides)
    if at is None and not keys.servers:
        raise UserError("is needed", place="--at", remedy="Say when it began, or 'now'.")
    window = request.find_window(source, "now" if at is None else str(at), minutes)
    spec = request.find_model(path or Path(), model, url)
    question = Question(
        window, minutes is None, source.facts.other_names.get(symptom or "", symptom or ""), spec
    )
    folder = request.find_save_folder(save, keys)
    if keys.servers:
        found = _from_servers(source, question, keys, folder)
    else:
        found = study_incident(source, question)
    found = replace(found, warnings=tuple(map(masked, found.warnings)))
    if hook:
        presenting.post(hook, presenting.message(found))
    return found


def _from_servers(
    source: Source, question: Question, keys: LiveKeys, save: Path | None
) -> Diagnosis:
    lookback = timedelta(minutes=source.spec.lookback)
    with request.fetched(source, keys, question.window, lookback, save) as got:
        lacks = [warning for receipt in got.receipts for warning in receipt.warnings()]
        try:
            found = study_incident(got.source, question)
        except UserError as error:
            raise UserError("\n".join([got.as_typed(str(error)), *lacks])) from None
    return replace(
        found,
        warnings=tuple(dict.fromkeys((*lacks, *map(got.as_typed, found.warnings)))),
        fetched=tuple(receipt.summary for receipt in got.receipts if receipt.took),
    )
