"""The study's sixteen reasoning failures, and RF-00 beside them, from `taxonomy.yaml`."""

from dataclasses import dataclass
from typing import Literal

from rca_pipeline.core.files import shipped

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
