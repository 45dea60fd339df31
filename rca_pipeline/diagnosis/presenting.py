"""A diagnosis as text for a terminal, as JSON, as a page, and as a message in a team's chat."""

import os
import re
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from typing import Any

import httpx
import tenacity

from rca_pipeline.alerts.windows import Window
from rca_pipeline.core.domain import Alert, Case, Hypothesis
from rca_pipeline.core.messages import RunError, UserError
from rca_pipeline.core.text import printable
from rca_pipeline.diagnosis.one_incident import Diagnosis
from rca_pipeline.workflows.prompting import LONGEST_ALERT

_ALERTS_SHOWN = 5

_MORE_EVIDENCE = 2
# Slack reads `<…>` as a mention or a link, and Mattermost `@name` and `[…](…)`.
_DISARMED = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "(at)", "`": "'"})
_LINK = re.compile(r"(?<=\w)(?=:/|\.[A-Za-z]{2})|(?<=\])(?=\()|(?<=mailto)(?=:)")
_ZERO_WIDTH_SPACE = "\u200b"


def as_text(diagnosis: Diagnosis) -> str:
    return printable("\n".join(_lines(diagnosis)))


def as_json(diagnosis: Diagnosis) -> dict[str, Any]:
    case, attempt = diagnosis.case, diagnosis.attempt

    def local(time: datetime | None) -> str | None:
        return time.astimezone(case.facts.zone).isoformat() if time else None

    def record(alert: Alert) -> dict[str, Any]:
        return asdict(alert) | {"time": local(alert.time)}

    causes = [
        {
            "rank": rank,
            "location": cause.location,
            "fault_type": cause.fault_type,
            "score": cause.score,
            "confidence": cause.confidence,
            "onset": local(cause.time),
            "reason": _reason(cause),
            "evidence": [record(alert) for alert in cited(cause, case)],
            "path": [edge._asdict() for edge in cause.path],
        }
        for rank, cause in enumerate(attempt.hypotheses, 1)
    ]
    episode = diagnosis.episode if causes else None
    return {
        "system": case.facts.name,
        "start": local(case.incident.start),
        "end": local(case.incident.end),
        "onset": local(_onset(diagnosis)),
        "ended": local(episode.recovery if episode else None),
        "workflow": diagnosis.workflow,
        "declined": not causes,
        "partial": diagnosis.is_partial,
        "detail": verdict(diagnosis),
        "explanation": attempt.provenance.get("explanation"),
        "causes": causes,
        "alerts": [record(alert) for alert in case.alerts],
        "warnings": diagnosis.warnings,
        "fetched": diagnosis.fetched,
    }


def as_page(diagnosis: Diagnosis) -> str:
    from rca_pipeline.report.incident import incident_page

    found = diagnosis.episode
    return incident_page(
        diagnosis.case,
        diagnosis.attempt,
        diagnosis.workflow,
        diagnosis.warnings,
        episode=found and Window(onset, found.recovery or found.end)
        if (onset := _onset(diagnosis))
        else None,
        has_ended=diagnosis.has_ended,
        signals=diagnosis.signals,
        is_partial=diagnosis.is_partial,
    )


def verdict(diagnosis: Diagnosis) -> str:
    """Why it names no cause. What read only a part never says that all is well."""
    if diagnosis.is_partial and not diagnosis.causes:
        return "No verdict: only a part of the data was read."
    return diagnosis.attempt.detail


def told(alert: Alert, case: Case) -> str:
    return f"{alert.time.astimezone(case.facts.zone):%H:%M:%S} {alert.in_words[:LONGEST_ALERT]}"


def percent(confidence: float | None) -> str:
    return "unknown" if confidence is None else f"{min(confidence, 0.99):.0%}"


def _onset(diagnosis: Diagnosis) -> datetime | None:
    """When the first cause began to show; failing that, what the search for the onset found."""
    if not diagnosis.causes:
        return None
    return diagnosis.causes[0].time or (diagnosis.episode.onset if diagnosis.episode else None)


def _lines(diagnosis: Diagnosis) -> Iterator[str]:
    """The cause and the line that decides it come first."""
    case, zone = diagnosis.case, diagnosis.case.facts.zone
    start, end = case.incident.start.astimezone(zone), case.incident.end.astimezone(zone)

    def clock(time: datetime) -> str:
        local = time.astimezone(zone)
        return f"{local:%H:%M:%S}" if local.date() == start.date() else f"{local:%Y-%m-%d %H:%M:%S}"

    for first in diagnosis.causes[:1]:
        yield f"Likely cause: {first.location}, {first.fault_type}"
        yield from _alert_lines(cited(first, case)[:1], case)
        if explanation := diagnosis.attempt.provenance.get("explanation"):
            yield f"The model explains: {' '.join(explanation.split())}"
        yield ""
    yield (
        f"{case.facts.name}, {start:%Y-%m-%d %H:%M:%S} to {clock(end)} ({zone}): "
        f"{len(case.alerts)} alert(s), weighed by triage"
    )
    if onset := _onset(diagnosis):
        ended = diagnosis.episode.recovery if diagnosis.episode else None
        over = f" It has already ended, at {clock(ended)}." if ended else ""
        yield f"The trouble began by {clock(onset)}.{over}"
    if not diagnosis.causes:
        yield f"\n{verdict(diagnosis)}"
        yield from _alert_lines(list(case.alerts), case)
    elif diagnosis.is_partial:
        yield "Only a part of the data was read. The warnings say what is missing."
    for rank, cause in enumerate(diagnosis.causes, 1):
        how = f"since {clock(cause.time or start)}, confidence {percent(cause.confidence)}"
        yield f"\n{rank}. {cause.location}: {cause.fault_type} ({how})"
        yield f"   {' '.join(_reason(cause).split())}"
        yield from _alert_lines(cited(cause, case), case)
        yield f"   Path: {'; '.join(map(str, cause.path)) or 'no spread seen'}"


def _alert_lines(alerts: list[Alert], case: Case) -> Iterator[str]:
    yield from (f"   {told(alert, case)}" for alert in alerts[:_ALERTS_SHOWN])
    if len(alerts) > _ALERTS_SHOWN:
        yield f"   ... and {len(alerts) - _ALERTS_SHOWN} more; --format json lists them all"


def _reason(cause: Hypothesis) -> str:
    return cause.description or cause.justification


def cited(cause: Hypothesis, case: Case) -> list[Alert]:
    by_id = {alert.id: alert for alert in case.alerts}
    return [by_id[name] for name in cause.alert_ids]


def webhook_url(variable: str, place: str) -> str:
    """No message repeats the URL, since whoever has it can post."""
    if not re.fullmatch(r"\w+", variable):
        remedy = "Put the webhook's URL in an environment variable, and give that variable's name."
        raise UserError("is not the name of a variable", place=place, remedy=remedy)
    url = os.environ.get(variable, "").strip()
    if not re.fullmatch(r"https?://[^\s/]+\S*", url):
        problem = f"the environment variable {variable} holds no http or https URL"
        raise UserError(problem, place=place, remedy="Set it to the webhook's URL.")
    return url


def message(diagnosis: Diagnosis, link: str = "") -> str:
    """The cause and the line that decides it come first."""
    case, zone = diagnosis.case, diagnosis.case.facts.zone
    when = f"{case.incident.start.astimezone(zone):%Y-%m-%d %H:%M} {zone}"
    if not diagnosis.causes:
        lines = [_inert(verdict(diagnosis))]
    else:
        first, *others = diagnosis.causes
        what = f"{_quoted(first.location)}, {_inert(first.fault_type)}"
        lines = [f"Likely cause: {what} (confidence {percent(first.confidence)})"]
        evidence = cited(first, case)[: 1 + _MORE_EVIDENCE]
        lines += [_quoted(told(alert, case)) for alert in evidence]
        lines += [
            f"Or: {_quoted(other.location)} ({percent(other.confidence)})" for other in others
        ]
        lines += ["Only a part of the data was read."] * diagnosis.is_partial
    lines.append(f"Incident {_quoted(case.incident.id)} of {_inert(case.facts.name)}, {when}")
    return "\n".join([*lines, link]).strip()


def post(url: str, text: str) -> None:
    try:
        _send(url, {"text": text, "unfurl_links": False, "unfurl_media": False})
    except httpx.HTTPStatusError as error:
        raise RunError(f"The webhook answered with status {error.response.status_code}.") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise RunError(f"The webhook did not answer ({type(error).__name__}).") from None


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.is_server_error or error.response.status_code == 429
    return isinstance(error, httpx.TransportError)


@tenacity.retry(
    retry=tenacity.retry_if_exception(_may_pass),
    wait=tenacity.wait_exponential(),
    stop=tenacity.stop_after_attempt(5) | tenacity.stop_after_delay(30),
    reraise=True,
)
def _send(url: str, body: dict[str, object]) -> None:
    httpx.post(url, json=body, timeout=20).raise_for_status()


def _inert(text: str | None) -> str:
    """On one line, and unable to mention anyone or to link anywhere."""
    line = printable(" ".join((text or "").split()))
    return _LINK.sub(_ZERO_WIDTH_SPACE, line).translate(_DISARMED)


def _quoted(text: str | None) -> str:
    return f"`{_inert(text)}`"
