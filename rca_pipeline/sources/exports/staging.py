"""The rows of one file as it gives them, before the other files have had their say."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from rca_pipeline.sources.intake import NOT_FINITE, Intake
from rca_pipeline.store.database import INTEGER, REAL, Column, Table, optional
from rca_pipeline.store.tables import LOGS, MEANING, METRICS, SPANS

Json = dict[str, Any]

CHANGE = "change"
"""The level of a row that tells of a deploy, a restart or another change."""

_SETTLED_LATER = ("service", "host", "entity_type")
_PLAUSIBLE_MICROSECONDS = range(631_152_000 * 10**6, 4_102_444_800 * 10**6)


def _staged(table: Table, *more: Column) -> Table:
    """Its `entity` is an `Origin.key`."""
    kept = (c for c in table.columns if c.name not in _SETTLED_LATER and c not in MEANING)
    return replace(table, name=f"staged_{table.name}", columns=(*kept, *more))


STAGED_LOGS = _staged(
    LOGS,
    # The zone of a time that lacks its year.
    optional("yearless_in"),
    # With its entity and text, Loki's time tells a record that two files repeat.
    optional("nanoseconds", INTEGER),
)
STAGED_SPANS = _staged(SPANS)
STAGED_METRICS = _staged(
    METRICS,
    # A JSON object of what else tells the series apart.
    optional("labels"),
    # "gauge", "counter" or "delta"; null where only the metric's name can tell.
    optional("kind"),
    optional("delta_seconds", REAL),
    # A JSON object of a table's unused columns, which are labels if points differ only in them.
    optional("spare"),
)
STAGING = (STAGED_SPANS, STAGED_LOGS, STAGED_METRICS)
"""Those whose names for things are trusted most come first."""

MALFORMED = (ValueError, KeyError, TypeError, AttributeError, IndexError, OverflowError)
"""What reading JSON of the wrong shape raises."""


class Staged(NamedTuple):
    table: Table
    row: dict[str, Any]


class Rejected(NamedTuple):
    reason: str
    record: object

    @classmethod
    def because(cls, error: Exception, noun: str, record: object) -> "Rejected":
        if isinstance(error, KeyError):
            return cls(f"{noun} lacks {error}", record)
        detail = error if isinstance(error, ValueError) else "a field has the wrong type"
        return cls(f"{noun} cannot be read: {detail}", record)


Outcome = Staged | Rejected


def checked_time(microseconds: int) -> int:
    if microseconds not in _PLAUSIBLE_MICROSECONDS:
        raise ValueError("its time is missing, or not between 1990 and 2100")
    return microseconds


def is_measured(value: Any) -> bool:
    """NaN stands for no measurement. An infinite value is one that cannot be stored."""
    if math.isinf(value):
        raise ValueError(f"its value {NOT_FINITE}")
    return not math.isnan(value)


def stage(intake: Intake, file: Path, outcomes: Iterable[tuple[int, Outcome]]) -> None:
    """Hand each outcome, which comes with its line, to `intake`."""
    for line, outcome in outcomes:
        if isinstance(outcome, Rejected):
            intake.reject(file, line, outcome.reason, str(outcome.record))
        else:
            intake.add_row(*outcome)
