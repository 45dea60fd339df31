"""The raw telemetry of an incident's window, as the OpenRCA workflows may see it."""

from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from rca_pipeline.core.domain import Case, Modality
from rca_pipeline.workflows.conversation import NoAlertsError

TABLE_NAMES: dict[Modality, str] = {"metric": "metrics", "trace": "spans", "log": "logs"}


def window_tables(
    case: Case, period: tuple[datetime, datetime] | None = None
) -> dict[str, pa.Table]:
    """The tables that the arm allows and that have rows in the window, or in `period`.
    Times are on the system's own clock, without a zone, as in the query."""
    tables = {}
    for modality, name in TABLE_NAMES.items():
        if case.telemetry is None or modality not in case.modalities:
            continue
        rows = case.telemetry.between(modality, *period or (case.incident.start, case.incident.end))
        if rows.num_rows:
            zoned = rows["time"].cast(pa.timestamp("us", tz=case.facts.timezone))
            rest = rows.drop_columns(["time", "dataset"])
            tables[name] = rest.add_column(0, "time", pc.local_timestamp(zoned))
    if not tables and not period:
        raise NoAlertsError("The window has no telemetry in the modalities of this arm.")
    return tables
