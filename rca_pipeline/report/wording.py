"""How the report writes numbers and names."""

from collections.abc import Iterable

from rca_pipeline.annotation.auditor import known_failures
from rca_pipeline.annotation.findings import FAILURES
from rca_pipeline.study.arms import CHOICES, Arm

MISSING = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"

ENDINGS = {
    "ok": "answered",
    "no_fault": "said that nothing is wrong",
    "no_alerts": "had no alerts to go by",
    "unparseable": "gave no readable answer",
    "step_limit": "hit the step limit",
    "token_limit": "ran out of tokens",
    "context_overflow": "overflowed the context",
    "error": "ended in an error",
    "not_run": "could not run",
}
REFERENCES = {
    "planted": "planted failures",
    "people": "people's labels",
    "model-labelled": "model-labelled real transcripts",
}
_FAMILIES = {"LA": "location", "TA": "fault type", "HA": "location and type"}


def percent(share: float | None) -> str:
    """Rounding never turns a few into none, or most into all."""
    if share is None:
        return MISSING
    if 0 < share < 0.01 or 0.99 < share < 1:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:.0%}"


def points(change: float | None) -> str:
    """A difference of shares, in percentage points."""
    if change is None:
        return MISSING
    return f"{100 * change:+.1f}".replace("-", MINUS) if round(change, 3) else "0.0"


def number(value: float | None, digits: int = 0) -> str:
    return MISSING if value is None else f"{value:,.{digits}f}".replace("-", MINUS)


def measure(value: float | None) -> str:
    """Three figures of an amount that may have any size: 0.00412, 35.7, 1,240, 2.15M."""
    if value is None:
        return MISSING
    for size, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M")):
        if abs(value) >= size:
            return f"{measure(value / size)}{letter}"
    return number(value) if abs(value) >= 100 else f"{value:.3g}".replace("-", MINUS)


def p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else number(p, 3)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[str], word: str = "and") -> str:
    *others, last = items
    return f"{', '.join(others)} {word} {last}" if others else last


def arm_parts(arm: Arm, replicates: int = 1) -> tuple[str, str]:
    """Its model and workflow, and whatever else sets it apart."""
    levels = [(getattr(arm, name), usual) for name, (usual, *_) in CHOICES.items()]
    rest = [level for level, usual in levels if level != usual]
    which = f"replicate {arm.replicate}" if arm.replicate != 1 else ""
    rest += [arm.variant, f"{replicates} replicates" if replicates > 1 else which]
    return " · ".join(filter(None, (arm.model, arm.workflow))), ", ".join(filter(None, rest))


def arm_name(arm: Arm, replicates: int = 1) -> str:
    main, rest = arm_parts(arm, replicates)
    return f"{main} ({rest})" if rest else main


def subject(metric: str) -> str:
    """What has to be right for a hit: `LA@1` is about the location."""
    return _FAMILIES.get(metric.partition("@")[0], "whole answer")


def failure_name(code: str) -> str:
    failure = FAILURES.get(code) or known_failures().get(code)
    return f"{code} {failure.name[:1].lower()}{failure.name[1:]}" if failure else code


def annotator_name(annotator: str) -> str:
    return "the auditor" if annotator == "auditor" else f"the judge {annotator}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
