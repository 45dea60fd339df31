"""Small exports, written by hand in each standard's shape."""

import json

from rca_pipeline.sources.ingest import open_telemetry, reading_warnings
from rca_pipeline.sources.source import open_source
from rca_pipeline.study.datasets import DatasetSpec

START = 1_709_632_800
"""2024-03-05 10:00:00 UTC."""


def nanos(second):
    return str(int((START + second) * 1000) * 10**6)


def attributes(values):
    return [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]


def otlp(signal, resource, *records):
    key = {"Spans": "spans", "Logs": "logRecords", "Metrics": "metrics"}[signal]
    group = {"resource": {"attributes": attributes(resource)}, f"scope{signal}": [{key: records}]}
    return json.dumps({f"resource{signal}": [group]}) + "\n"


def span(name, second=0, tags=None, **fields):
    times = {"startTimeUnixNano": nanos(second), "endTimeUnixNano": nanos(second + 0.25)}
    return {"traceId": "a1", "spanId": name, **times, "attributes": attributes(tags or {})} | fields


def prometheus(*series):
    """Each series is its labels and its values, ten seconds apart unless given by second."""
    result = []
    for labels, values in series:
        points = values if isinstance(values, dict) else {10 * i: v for i, v in enumerate(values)}
        pairs = [[START + second, str(value)] for second, value in points.items()]
        result.append({"metric": labels, "values": pairs})
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})


def read(path, *queries, keep_order=False, **settings):
    """The answer to one query, or a list of answers to several, with rows sorted."""
    spec = DatasetSpec.model_validate({"format": "exports", "path": path, **settings})
    with open_telemetry(open_source(spec)) as database:
        answers = [database.sql(query).fetchall() for query in queries]
    answers = answers if keep_order else [sorted(rows, key=str) for rows in answers]
    return answers[0] if len(answers) == 1 else answers


def warnings_of(path, **settings):
    """What `rca diagnose` would say of the reading."""
    spec = DatasetSpec.model_validate({"format": "exports", "path": path, **settings})
    with open_telemetry(source := open_source(spec)) as database:
        return reading_warnings(source, database)
