"""RF-01: the answer cites an alert that the attempt was never given."""

import re
from collections.abc import Iterator

from rca_pipeline.annotation.rules.claims import Claim, Sentence
from rca_pipeline.annotation.rules.evidence import ALERT_ID, Breach, Dossier
from rca_pipeline.annotation.rules.readings import Reading, readings, words
from rca_pipeline.annotation.rules.rule import rule
from rca_pipeline.annotation.transcript import ranked
from rca_pipeline.core.alert import MODALITIES
from rca_pipeline.core.text import slug

_NAME = r"`?(?<![\w-])([\w-]+?(?:/-?\d+)*)`?"
_CALL = re.compile(rf"{_NAME} ?(?:-{{1,2}}>|→) ?{_NAME}(?![\w/-])")
_TRACE_WORD = re.compile(r"(?i)\btraces?\b|\bPD\b|\b[45]00\b")
_STATUS = re.compile(r"(?i)(?<![\d.:])\b([45])00\b(?:\W+(?:level|errors?|status|alerts?)|\W*$)")
_MODALITY = r"\b(?P<modality>metric|log|trace)`? (?:alerts?|anomal(?:y|ies)|errors?)"
_ALERTS_OF = (
    re.compile(
        rf"{_MODALITY} (?:for|from|on|of|in|at|involving) (?:the )?`?(?P<who>[\w-]+)(?![\w/'-])"
    ),
    re.compile(
        r"^\W*(?:the )?(?P<who>[\w-]+)`? (?:also )?(?:has|had|shows|raised|reports|exhibits) "
        rf"(?:an? |multiple |several )?{_MODALITY}"
    ),
    re.compile(r"\b(?P<modality>metric|log|trace) \| (?P<who>[\w-]+) (?:\||-->)"),
)
_METRIC_WORD = re.compile(r"(?i)\bmetrics?\b")
_OTHER_SOURCE = re.compile(r"(?i)\b(?:logs?|traces?|PD|errors?)\b")
_INFERRED = re.compile(r"(?i)\bindicates?\b(?! an? (?:\w+ )?(?:increase|decrease|spike|drop))")
_LOG_QUOTE = re.compile(
    r"(?i)\blog(?:s|ged)?\b[^`\"']{0,80}?(?<!\w)([`\"'])(\w[^`\"']{12,}?)\1(?!\w)"
)


@rule("RF-01", needs=("answer", "alerts"))
def fabricated_evidence(evidence: Dossier) -> Iterator[Breach]:
    for rank, hypothesis in ranked(evidence.attempt):
        unknown = (id_ for id_ in hypothesis.alert_ids if id_ not in evidence.by_id)
        yield from (Breach(id_, f"No alert {id_} was given.", rank) for id_ in unknown)
    checks = (
        _absent_id,
        _absent_metric,
        _absent_call,
        _absent_status,
        _absent_modality,
        _absent_log_line,
    )
    for claim in evidence.claims:
        for check in checks:
            if fact := check(evidence, claim):
                yield Breach(claim.sentence.text, fact, claim.sentence.rank)


def _absent_id(evidence: Dossier, claim: Claim) -> str:
    for id_ in ALERT_ID.findall(claim.text) if evidence.by_id else ():
        is_cited = f"[{id_}]" in claim.text or "alert" in claim.text.lower()
        if is_cited and id_ not in evidence.by_id and id_.casefold() not in evidence.log_text:
            return f"No alert {id_} was given."
    return ""


def _absent_metric(evidence: Dossier, claim: Claim) -> str:
    for reading in readings(claim.text):
        if _cites_an_alert(reading, claim.text, evidence):
            sought = reading if _is_exact(reading, evidence) else Reading("", reading.resource, "")
            if not any(map(sought.matches, evidence.alerts_meant(claim, "metric"))):
                summary = evidence.summary(evidence.entities.named_in(claim.text), "metric")
                return f"No such alert on {reading.name or reading.resource} exists. {summary}"
    return ""


def _cites_an_alert(reading: Reading, text: str, evidence: Dossier) -> bool:
    if not reading.name:
        is_plain = not _OTHER_SOURCE.search(text) and not _INFERRED.search(text)
        return bool(reading.direction and _METRIC_WORD.search(text)) and is_plain
    # Fault types, entities, kinds of alert and words from a log line often look like metrics.
    is_something_else = (
        slug(reading.name) in (slug(fault.name) for fault in evidence.case.facts.fault_types)
        or evidence.entities.named_in(reading.name)
        or reading.name.casefold() in evidence.log_text
        or any(reading.name == alert.kind for alert in evidence.by_modality["trace"])
    )
    is_cited = reading.direction or _METRIC_WORD.search(text) or "alert" in text.lower()
    return bool(is_cited) and not is_something_else


def _is_exact(reading: Reading, evidence: Dossier) -> bool:
    """A name that starts like a given metric is a citation. Any other may be a paraphrase."""
    if not reading.resource:
        return True
    family = words(reading.name).split()[:1]
    return any(words(one.signal).split()[:1] == family for one in evidence.by_modality["metric"])


def _absent_call(evidence: Dossier, claim: Claim) -> str:
    has_arrow = ">" in claim.text or "→" in claim.text
    if not (has_arrow and _TRACE_WORD.search(claim.text)) or "path" in claim.text.lower():
        return ""
    for pair in _CALL.findall(claim.text):
        caller, callee = map(evidence.entities.only_one_in, pair)
        if caller and callee and caller != callee and not evidence.alerts_between(caller, callee):
            return f"No trace alert between {caller} and {callee} was given."
    return ""


def _absent_status(evidence: Dossier, claim: Claim) -> str:
    is_cited = "00" in claim.text and re.search("(?i)alert|trace", claim.text)
    for digit in _STATUS.findall(claim.text) if is_cited else ():
        kinds = {alert.kind for alert in evidence.alerts_meant(claim, "trace")}
        logs = " ".join(log.message or log.signal for log in evidence.alerts_meant(claim, "log"))
        if f"{digit}00" not in kinds and not re.search(rf"(?<![\d.:])\b{digit}\d\d\b", logs):
            summary = evidence.summary(evidence.entities.named_in(claim.text), "trace")
            return f"No such alert with status {digit}00 exists. {summary}"
    return ""


def _absent_modality(evidence: Dossier, claim: Claim) -> str:
    text = claim.text.lower()
    patterns = _ALERTS_OF if any(modality in text for modality in MODALITIES) else ()
    for found in (found for pattern in patterns for found in pattern.finditer(text)):
        entity, modality = evidence.entities.only_one_in(found["who"]), found["modality"]
        if entity and not evidence.alerts_meant(Claim(claim.text, Sentence(claim.text)), modality):
            return evidence.summary([entity], modality)
    return ""


def _absent_log_line(evidence: Dossier, claim: Claim) -> str:
    for _, quoted in _LOG_QUOTE.findall(claim.text) if "log" in claim.text.lower() else ():
        parts = re.findall(r"[a-z]{3,}", quoted.casefold())
        absent = [part for part in parts if part not in evidence.log_text]
        is_phrase = len(quoted.split()) >= 3 and not _TRACE_WORD.search(quoted)
        if is_phrase and 2 * len(absent) > len(parts) and not evidence.was_given(quoted):
            summary = evidence.summary(evidence.entities.named_in(claim.text), "log")
            return f"No log line says so. {summary}"
    return ""
