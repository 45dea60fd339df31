"""What may be said of a comparison. Every page, table and command asks here, and nowhere else.

A comparison is a row with a `difference`, its interval from `low` to `high`, and `p_holm`.
"""

from collections.abc import Sequence
from typing import Literal

from rca_pipeline.store.snapshot import Row

HEADLINES = ("LA@1", "TA@1", "correct")
"""Arms are ranked by the first of these that a dataset's labels allow."""
SIGNIFICANCE = 0.05

Verdict = Literal["ahead", "may be ahead", "no clear difference", "may be behind", "behind"]


def verdict(row: Row, prefix: str = "") -> Verdict:
    """Of the first side. A table that holds several comparisons gives each a `prefix`.

    "May" is for an interval that leaves out zero where the corrected test does not pass.
    """
    low, high, p = (row[prefix + name] for name in ("low", "high", "p_holm"))
    if p is None or low <= 0 <= high:
        return "no clear difference"
    if p < SIGNIFICANCE:
        return "ahead" if low > 0 else "behind"
    return "may be ahead" if low > 0 else "may be behind"


def correct(family: Sequence[Row]) -> None:
    """Fill in `p_holm`, by Holm's method over the family.

    A row that sets just two arms against each other is corrected for the `choices` of two that
    the study offers instead. So it holds for the best of many, and wherever the two are compared.
    """
    corrected = 0.0
    for smaller, row in enumerate(sorted(family, key=lambda row: row["p"])):
        corrected = max(corrected, (len(family) - smaller) * row["p"])
        row["p_holm"] = min(1.0, row["p"] * row["choices"] if row.get("choices") else corrected)
