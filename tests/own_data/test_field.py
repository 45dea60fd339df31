"""Ordinary files that were once misread or refused, each with its right result."""

from datetime import UTC

import pytest

from rca_pipeline import diagnose
from rca_pipeline.sources.exports.typed_lists import read_incident_list
from rca_pipeline.study.datasets import DatasetSpec
from tests.support.exports import read

pytestmark = pytest.mark.slow
ERRORS = "SELECT count(*) FROM logs WHERE level = 'ERROR' AND entity = '{}'".format
CALLS = """SELECT DISTINCT caller.entity, callee.entity FROM spans AS caller JOIN spans AS callee
    ON caller.trace_id = callee.trace_id AND caller.span_id = callee.parent_id
    WHERE caller.entity <> callee.entity"""
CASES = {
    "postgres-zone-name": (
        "orders-db",
        "SELECT strftime(min(time), '%H:%M') FROM logs WHERE level = 'FATAL'",
        [("10:28",)],
    ),
    "time-in-file-prefix": ("scheduler", "SELECT hour(min(time)) FROM logs", [(9,)]),
    "envoy-response-code": ("edge", ERRORS("edge"), [(140,)]),
    "haproxy-status": ("haproxy", ERRORS("haproxy"), [(148,)]),
    "iis-status": ("intranet", ERRORS("intranet"), [(143,)]),
    "mongodb-severity": ("docs-db", ERRORS("docs-db"), [(132,)]),
    "elastic-apm": ("rates", "SELECT count(*) FROM spans", [(4065,)]),
    "grafana-units": ("pay-0", "SELECT max(value) <= 100 FROM metrics", [(True,)]),
    "net-host-name": ("vm-b", "SELECT bool_or(entity = 'vm-b') FROM metrics", [(True,)]),
    "incident-type-column": (None, "SELECT count(*) FROM logs WHERE entity = 'incidents'", [(0,)]),
    "zipkin-shared-spans": (None, CALLS, [("cart", "stock"), ("stock", "ledger"), ("web", "cart")]),
    "loki-exception": (
        None,
        "SELECT message LIKE 'Request%HikariPool-1%at x' FROM logs",
        [(True,)],
    ),
    "clickhouse-sum": (None, "SELECT DISTINCT metric, value FROM metrics", [("app.errors", 1)]),
    "otlp-severity": (None, "SELECT count(*) FROM logs WHERE level IN ('ERROR', 'FATAL')", [(5,)]),
}


@pytest.mark.parametrize("case", CASES)
def test_an_ordinary_file_is_read(shared_data, case):
    folder, (cause, query, rows) = shared_data / "field" / case / "telemetry", CASES[case]
    assert read(folder, query, "FROM rejects") == [rows, []]
    if cause:
        assert diagnose(folder, "2025-03-04 10:30", timezone="UTC").causes[0].location == cause


def test_pagerdutys_record_type_is_no_label(shared_data):
    file = shared_data / "field/incident-type-column/telemetry/incidents.csv"
    (episode,) = read_incident_list(
        file, DatasetSpec(format="exports", path=file), UTC, ()
    ).episodes
    assert (episode.id, episode.truths) == ("Q1AB", ())
