"""OTLP's traces, logs and metrics: as JSON, as protobuf, and as the Collector's framed messages."""

import base64
import io
import json
import re
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any

from rca_pipeline.core.files import CUT_SHORT
from rca_pipeline.sources.bulk.reader import ZSTD, Reject, open_bytes, unpacked
from rca_pipeline.sources.exports import containers, origins, staging
from rca_pipeline.sources.exports.fields import level_within
from rca_pipeline.sources.exports.known import LABELS
from rca_pipeline.sources.exports.origins import Origin
from rca_pipeline.sources.exports.staging import Json, Outcome, Rejected, Staged

OTEL_LEVELS = ("TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL")
_KINDS = ("internal", "server", "client", "producer", "consumer")
_SCRAPED = re.compile("(node|machine|kube|container)_")
_DISTRIBUTIONS = ("histogram", "exponentialHistogram", "summary")
_DELTA = (1, "1", "AGGREGATION_TEMPORALITY_DELTA")
_NO_RECORDED_VALUE = 1
_OF_THE_HOST = ("system.", "process.")

_LENGTH_BYTES = 4
_MAX_PROTOBUF_BYTES = 64 << 20
"""As objects, a message takes some twenty times its size."""


def is_otlp(document: Json) -> bool:
    return any(key in document for key in _SIGNALS)


def read_otlp(document: Json) -> Iterator[Outcome]:
    for key, (signal, records, noun, read) in _SIGNALS.items():
        for group in document.get(key) or ():
            resource = attributes_of(group.get("resource") or {})
            scopes = group.get(f"scope{signal}") or group.get(f"instrumentationLibrary{signal}")
            origin = origins.resource_origin(resource)
            for record in (each for scope in scopes or () for each in scope.get(records) or ()):
                try:
                    yield from read(record, origin, resource)
                except staging.MALFORMED as error:
                    yield Rejected.because(error, noun, record)


def _span(span: Json, origin: Origin, _: Json) -> Iterator[Outcome]:
    start, end = int(span["startTimeUnixNano"]), int(span["endTimeUnixNano"])
    trace_id, span_id = _identifier(span["traceId"]), _identifier(span["spanId"])
    if end < start:
        raise ValueError("it ends before it starts")
    if not (trace_id and span_id):
        raise ValueError("an id is empty")
    failed = (span.get("status") or {}).get("code") in (2, "2", "STATUS_CODE_ERROR")
    row = {
        "time": staging.checked_time(start // 1000),
        "entity": origin.key,
        "trace_id": trace_id,
        "span_id": span_id,
        "parent_id": _identifier(span.get("parentSpanId")),
        "operation": origins.first(span, "name") or None,
        "duration_us": (end - start) / 1000,
    }
    yield Staged(
        staging.STAGED_SPANS, row | origins.describe_call(attributes_of(span), _kind(span), failed)
    )


def _kind(span: Json) -> str | None:
    kind = str(span.get("kind", "")).removeprefix("SPAN_KIND_").lower()
    named = dict(zip("12345", _KINDS, strict=True)).get(kind, kind)
    return named if named in _KINDS else None


def _log(record: Json, origin: Origin, _resource: Json) -> Iterator[Outcome]:
    nanoseconds = int(record.get("timeUnixNano") or 0) or int(record["observedTimeUnixNano"])
    attributes, body = attributes_of(record), _value(record.get("body"))
    level = _level(record.get("severityNumber")) or origins.first(record, "severityText").upper()
    if reason := origins.first(attributes, "k8s.event.reason"):
        level, body = containers.event_level(reason, level or ""), f"{reason}: {body}"
    elif isinstance(body, dict) and containers.is_event(watched := body.get("object") or body):
        *_, event = containers.event_records(watched)
        level, body, origin = event["level"], event["message"], origins.record_origin(event)
    elif isinstance(body, dict):
        body = origins.first(body, "message", "msg", "log") or body
    text = body if isinstance(body, str) else "" if body is None else json.dumps(body)
    exception = (origins.first(attributes, f"exception.{part}") for part in ("type", "message"))
    message = ": ".join(filter(None, (text, *exception))) or origins.first(record, "eventName")
    row = {
        "time": staging.checked_time(nanoseconds // 1000),
        "entity": origin.key,
        "level": level or level_within(text),
        "message": "\n".join(
            filter(None, (message, origins.first(attributes, "exception.stacktrace")))
        ),
        "trace_id": _identifier(record.get("traceId")),
    }
    yield Staged(staging.STAGED_LOGS, row)


def _level(severity: object) -> str | None:
    if str(severity).isdecimal() and 1 <= int(str(severity)) <= 4 * len(OTEL_LEVELS):
        return OTEL_LEVELS[(int(str(severity)) - 1) // 4]
    return next((level for level in OTEL_LEVELS if level in str(severity)), None)


def _metric(metric: Json, origin: Origin, resource: Json) -> Iterator[Outcome]:
    name = str(metric["name"])
    if not origin.is_named and name.startswith(_OF_THE_HOST):
        origin = Origin(host=origins.UNKNOWN_HOST)
    for shape in ("gauge", "sum", *_DISTRIBUTIONS):
        data = metric.get(shape) or {}
        is_counter = shape in _DISTRIBUTIONS or data.get("isMonotonic")
        is_delta = data.get("aggregationTemporality") in _DELTA
        kind = "delta" if is_delta else "counter" if is_counter else "gauge"
        suffixes = {"count": ".count", "sum": ".sum"} if shape in _DISTRIBUTIONS else {}
        for point in data.get("dataPoints") or ():
            try:
                shared = _point(point, name, origin, resource, kind, origins.first(metric, "unit"))
                for field, suffix in (suffixes or {"asDouble": "", "asInt": ""}).items():
                    if (value := _reading(point, field)) is not None:
                        row = {**shared, "metric": name + suffix, "value": value}
                        yield Staged(staging.STAGED_METRICS, row)
            except staging.MALFORMED as error:
                yield Rejected.because(error, f"a point of {name}", point)


def _point(point: Json, name: str, origin: Origin, resource: Json, kind: str, unit: str) -> Json:
    end, start = int(point["timeUnixNano"]), int(point.get("startTimeUnixNano") or 0)
    labels = attributes_of(point)
    origin = _described(name, labels, origin, resource)
    # Two resources may be one entity, as the processes of a host or the containers of a pod are.
    labels |= {key: resource[key] for key in LABELS["part_of_an_entity"] if key in resource}
    labels |= {"__unit__": unit} if unit else {}
    return {
        "time": staging.checked_time(end // 1000),
        "entity": origin.key,
        "labels": json.dumps({key: str(value) for key, value in labels.items()}, sort_keys=True),
        "kind": kind,
        "delta_seconds": (end - start) / 1e9 if kind == "delta" and 0 < start < end else None,
    }


def _described(metric: str, labels: Json, origin: Origin, resource: Json) -> Origin:
    """What a point describes. Its resource may be only an exporter, or the Collector itself."""
    instance = origins.first(resource, "service.instance.id")
    # The Collector's Prometheus receiver makes a resource of each address that it scrapes.
    may_be_a_target = ":" in instance or not origin.pod
    if may_be_a_target and (_SCRAPED.match(metric) or ("pod" in labels and not origin.pod)):
        target = {"job": origin.service, "instance": instance, "node": origin.host}
        return origins.label_origin(metric, {**target, "__name__": metric, **labels})
    if not origin.is_named or labels.get("service.name", origin.service) != origin.service:
        return origins.resource_origin(labels)
    if labels.get("k8s.pod.name", origin.pod) != origin.pod:
        return origins.resource_origin(labels if origin.pod else resource | labels)
    return origin


def _reading(point: Json, field: str) -> float | None:
    if point.get(field) is None or int(point.get("flags") or 0) & _NO_RECORDED_VALUE:
        return None
    return value if staging.is_measured(value := float(point[field])) else None


def _identifier(text: str | None) -> str | None:
    """The specification asks for hex; protobuf's own JSON printer writes base64."""
    if text and len(text) in (12, 24) and text.endswith("="):
        text = base64.b64decode(text).hex()
    return text.lower() if text and text.strip("0") else None


def attributes_of(holder: Json) -> Json:
    return {str(pair["key"]): _value(pair.get("value")) for pair in holder.get("attributes") or ()}


def _value(any_value: Any) -> Any:
    if not isinstance(any_value, dict):
        return any_value
    if not any_value:
        return None
    kind, content = next(iter(any_value.items()))
    if kind == "kvlistValue":
        return attributes_of({"attributes": content.get("values")})
    if kind == "arrayValue":
        return [_value(item) for item in content.get("values") or ()]
    return content


_Signal = tuple[str, str, str, Callable[[Json, Origin, Json], Iterator[Outcome]]]
_SIGNALS: dict[str, _Signal] = {
    "resourceSpans": ("Spans", "spans", "a span", _span),
    # Grafana Tempo's name for the same.
    "batches": ("Spans", "spans", "a span", _span),
    "resourceLogs": ("Logs", "logRecords", "a log record", _log),
    "resourceMetrics": ("Metrics", "metrics", "a metric", _metric),
}
# Each signal's package, its name in the schema, its records, and whether one of them makes sense.
_SCHEMAS: tuple[tuple[str, str, str, Callable[[Any], object]], ...] = (
    ("trace", "Traces", "spans", lambda span: span.span_id and span.start_time_unix_nano),
    ("metrics", "Metrics", "metrics", lambda metric: metric.name and metric.WhichOneof("data")),
    ("logs", "Logs", "log_records", lambda log: log.time_unix_nano or log.observed_time_unix_nano),
)


def is_packed(head: bytes) -> bool:
    return _is_framed(head) or _is_protobuf(head)


def _is_framed(head: bytes) -> bool:
    body = head[_LENGTH_BYTES:]
    return head[:1] < b"\x04" and (body.startswith((ZSTD, b'{"')) or _is_protobuf(body))


def _is_protobuf(head: bytes) -> bool:
    """A message begins with its first resource's tag and length, and then that of a field."""
    length = next((at for at, byte in enumerate(head[1:6], start=2) if byte < 0x80), 0)
    has_tags = head[:1] == b"\n" and length > 0 and head[length : length + 1] in (b"\n", b"\x12")
    return has_tags and any(byte < 9 or 13 < byte < 27 for byte in head[:200])


def packed_documents(file: Path, reject: Reject) -> Iterator[tuple[int, Any]]:
    """Each message as OTLP's JSON, with its number in place of a line."""
    with open_bytes(file, reject) as stream:
        if not _is_framed(stream.peek(256)):
            yield 1, _decoded(stream.read(_MAX_PROTOBUF_BYTES + 1))
            return
        for number in count(1):
            if not (prefix := stream.read(_LENGTH_BYTES)):
                return
            size = int.from_bytes(prefix)
            message = stream.read(min(size, containers.MAX_DOCUMENT_CHARACTERS))
            if len(message) < size or len(prefix) < _LENGTH_BYTES:
                yield number, Rejected(f"{CUT_SHORT}, or the length of a message is damaged", "")
                return
            packed = io.BufferedReader(io.BytesIO(message))
            message = (
                unpacked(packed, file, reject).read(containers.MAX_DOCUMENT_CHARACTERS)
                if message.startswith(ZSTD)
                else message
            )
            if message.startswith(b"{"):
                yield from containers.values_in(
                    message.decode(errors="surrogateescape"), number, file
                )
            elif message:
                yield number, _decoded(message)


def _decoded(message: bytes) -> Any:
    """Nothing says which signal a message holds, so it is the one whose records make sense."""
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError

    if len(message) > _MAX_PROTOBUF_BYTES:
        return Rejected(f"longer than the limit of {_MAX_PROTOBUF_BYTES >> 20} MB", "")
    for package, name, records, makes_sense in _SCHEMAS:
        module = import_module(f"opentelemetry.proto.{package}.v1.{package}_pb2")
        try:
            data = getattr(module, f"{name}Data").FromString(message)
        except DecodeError:
            continue
        plural = "spans" if package == "trace" else package
        groups = getattr(data, f"resource_{plural}")
        scopes = (scope for group in groups for scope in getattr(group, f"scope_{plural}"))
        if any(makes_sense(record) for scope in scopes for record in getattr(scope, records)):
            return MessageToDict(data)
    return Rejected(f"{CUT_SHORT}, or not OTLP protobuf", message[:200])
