"""What the auditor and the judge look for, from `taxonomy.yaml`, and the form of what they find."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from rca_pipeline.core.text import shipped

Category = Literal["general", "RCA-specific", "procedural", "format"]
Reach = Literal["hypothesis", "transcript", "cross-cutting"]

MAX_SEVERITY = 5


@dataclass(frozen=True, slots=True)
class Failure:
    code: str
    name: str
    category: Category
    scope: Reach
    definition: str
    least_severity: int = 1

    def severity(self, hypotheses_affected: int) -> int:
        """1, 3 and 5 for one, two and all three hypotheses."""
        return min(MAX_SEVERITY, max(self.least_severity, 2 * hypotheses_affected - 1))


FAILURES = {code: Failure(code, **row) for code, row in shipped("annotation/taxonomy.yaml").items()}
CODES: tuple[str, ...] = tuple(FAILURES)


class AttemptKey(NamedTuple):
    dataset: str
    arm: str
    incident: str

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "AttemptKey":
        return cls(row["dataset"], row["arm"], row["incident"])


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    severity: int
    quote: str
    """The claim, as it stands in the attempt."""
    explanation: str
    """The fact that contradicts it, or the judge's reason."""
    affects_top: bool = False
    rank: int | None = None
    """The hypothesis that it is about, from 1."""
    message: int | None = None
    """The index in the transcript of the message that holds the quote."""


@dataclass(frozen=True, slots=True)
class Assessment:
    codes: tuple[str, ...] = ()
    """The failures that were looked for. Any other is not assessed, which is not clean."""
    findings: tuple[Finding, ...] = ()
    detail: str = ""
    """Why something was not assessed, or how many findings were voided."""

    @property
    def found(self) -> set[str]:
        return {finding.code for finding in self.findings}
