"""Small telemetry written row by row, with times in seconds from `START`."""

from datetime import UTC, datetime, timedelta

from rca_pipeline.alerts.windows import Window
from rca_pipeline.store.database import open_database
from rca_pipeline.store.tables import LOGS, METRICS, SPANS

START = datetime(2024, 3, 1, 12, tzinfo=UTC)


def at(seconds):
    return START + timedelta(seconds=seconds)


def window(start, end):
    return Window(at(start), at(end))


class Recorder:
    """An entity named `x-1` is an instance of service `x`."""

    def __init__(self):
        self.rows = {LOGS: [], SPANS: [], METRICS: []}

    def log(self, second, entity, message, **fields):
        self._add(LOGS, second, entity, {"message": message, **fields})

    def metric(self, second, entity, name, value, **fields):
        point = {"metric": name, "value": value, "entity_type": "Service_Instance"}
        self._add(METRICS, second, entity, point | fields)

    def span(self, second, entity, operation, milliseconds, parent=None, **fields):
        """Returns the row, to pass as another's `parent`."""
        name = str(len(self.rows[SPANS]))
        span = {
            "trace_id": parent["trace_id"] if parent else name,
            "span_id": name,
            "parent_id": parent and parent["span_id"],
            "operation": operation,
            "duration_us": milliseconds * 1000,
            "status": "ok",
        }
        return self._add(SPANS, second, entity, span | fields)

    def connect(self):
        database = open_database()
        for table, rows in self.rows.items():
            database.register(table.name, table.from_rows(rows))
        return database

    def _add(self, table, second, entity, fields):
        service = entity.rpartition("-")[0] or None
        row = {"time": at(second), "entity": entity, "service": service, "fault_free": False}
        self.rows[table].append(row | fields)
        return self.rows[table][-1]
