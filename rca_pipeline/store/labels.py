"""The labels as rows, and back: apart from `snapshot`, which workflows' inputs come from."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

from rca_pipeline.core.truth import Truth
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.store.tables import TRUTHS


def truth_row(dataset: str, truth: Truth) -> dict[str, Any]:
    return {"dataset": dataset, **asdict(truth)}


def read_truths(snapshot: Snapshot) -> dict[str, list[Truth]]:
    """By incident, from a snapshot of one dataset. An unlabelled incident is left out."""
    found = defaultdict(list)
    for row in snapshot.rows(TRUTHS, ["incident", "location", "fault_type", "time"]):
        found[row["incident"]].append(Truth(**row))
    return dict(found)
