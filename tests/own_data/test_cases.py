"""Small inputs that were once refused or silently misread, each with its right result."""

from datetime import UTC, datetime

import pytest

from rca_pipeline import diagnose
from rca_pipeline.core.messages import UserError
from rca_pipeline.sources.exports.typed_lists import read_incident_list
from rca_pipeline.sources.facts import read_topology
from rca_pipeline.sources.ingest import open_telemetry
from rca_pipeline.sources.source import open_source
from rca_pipeline.study.datasets import DatasetSpec
from rca_pipeline.study.study import load_study
from tests.support.exports import read, warnings_of

PAY = "pay-6d8f7c9b54-x2k4p"


@pytest.fixture
def cases(shared_data):
    return shared_data / "cases"


def incidents(file):
    return read_incident_list(file, DatasetSpec(format="exports", path=file), UTC, ()).episodes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("span-csv-error-column", "ledger"),
        ("counter-dip", "pay-0"),
        ("exported-pod", PAY),
        ("ksm-app-label", PAY),
        ("sum-by-container-name", "pay"),
        ("pino-levels/study.yaml", PAY),
        ("kubectl-logs", "pay-0"),
        ("loki-streams", "pay-0"),
        ("grafana-wide", "pay-0"),
        ("otel-nul-prefix", "pay-0"),
    ],
)
def test_the_cause_is_named_first(cases, case, cause):
    path = cases / case if "/" in case else cases / case / "telemetry"
    assert diagnose(path, "2025-03-04 10:30", timezone="UTC").causes[0].location == cause


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "query", "expected"),
    [
        ("span-csv-error-column", "count(*) FROM spans WHERE status <> 'ok'", 150),
        ("label-column", "count(*) FROM metrics WHERE metric LIKE '%{code=500}'", 238),
        ("exported-pod", f"DISTINCT service FROM metrics WHERE entity = '{PAY}'", "pay"),
        ("ksm-app-label", f"DISTINCT service FROM metrics WHERE entity = '{PAY}'", "pay"),
        ("pino-levels", "DISTINCT level FROM logs WHERE level <> 'INFO'", "ERROR"),
        ("kubectl-logs", "count(*) FROM logs", 840),
        ("loki-streams", "count(*) FROM logs", 840),
        ("date-time-columns", "count(*) FROM logs WHERE hour(time) = 10", 840),
        ("grafana-wide", "count(*) FROM metrics", 560),
        ("zipkin", "count(*) FROM spans", 21),
        ("tempo-search", "count(*) FROM spans", 21),
        ("jq-concatenated", "count(*) FROM spans", 21),
        ("jaeger-pandas", "count(*) FROM spans", 21),
        ("otel-nul-prefix", "count(*) FROM spans", 2450),
        ("other-shapes", "count(*) FROM (SELECT 1 FROM logs UNION ALL SELECT 1 FROM spans)", 7),
    ],
)
def test_the_rows_are_read(cases, case, query, expected):
    found = read(cases / case / "telemetry", f"SELECT {query}", "FROM rejects")
    assert found == [[(expected,)], []]


@pytest.mark.slow
def test_series_that_differ_in_an_unused_column_alert_apart(cases):
    found = diagnose(cases / "label-column/telemetry", "2024-03-05 11:30", timezone="UTC")
    assert found.causes[0].location == "cart-0"


def test_a_date_that_is_mapped_as_the_time_takes_the_clock_beside_it(cases):
    table = {"files": "app.csv", "columns": {"time": "Date"}}
    query = "SELECT count(*) FROM logs WHERE hour(time) = 10"
    assert read(cases / "date-time-columns/telemetry", query, tables=table) == [(840,)]


def test_kubernetes_labels(cases):
    metrics, spans = read(
        cases / "kubernetes-labels/telemetry",
        "SELECT entity, count(DISTINCT metric) FROM metrics GROUP BY ALL",
        "SELECT operation, entity, status, peer FROM spans",
    )
    assert metrics == [("cart-7d9c7b5f4-q2bqz", 2), ("payment-7d9c7b5f4-z2bqz", 1), ("worker-1", 3)]
    assert spans == [
        ("deadline-old", "front", "server_error", None),
        ("kafka", "front", "ok", "kafka"),
        ("notfound-new", "front", "client_error", None),
        ("notfound-old", "front", "client_error", None),
        ("peer-new", "front", "ok", "billing"),
        ("peer-old", "front", "ok", "billing2"),
        ("prod", "db-0.prod", "ok", None),
        ("staging", "db-0.staging", "ok", None),
    ]


def test_the_hour_that_autumn_repeats_is_refused_with_its_cause(cases):
    with pytest.raises(UserError, match="line 122: this time occurs twice in Europe/Berlin"):
        read(cases / "dst-autumn/telemetry", "FROM metrics", timezone="Europe/Berlin")


def test_nezhas_written_time_corrects_a_count_that_is_years_ahead(cases):
    (spec,) = load_study(cases / "nezha-future-epoch/study.yaml").datasets.values()
    with open_telemetry(open_source(spec)) as database:
        query = "SELECT year(time), count(DISTINCT entity) FROM metrics GROUP BY ALL"
        assert database.sql(query).fetchall() == [(2025, 4)]


def test_a_files_name_that_becomes_a_metrics_is_pointed_out(cases):
    (warning,) = warnings_of(cases / "label-in-file-name/telemetry")
    assert warning.startswith("pay_cpuhog_run1.json: a series without a name takes its file's")


def test_typed_files_are_read_as_written(cases):
    assert [one.id for one in incidents(cases / "typed/ids.csv")] == ["release-2.0"]
    assert incidents(cases / "typed/midnight.csv")[0].end == datetime(2024, 3, 6, 0, 10, tzinfo=UTC)
    assert set(read_topology(cases / "typed/t.yaml").nodes) == {"on", "010", "1.10", "db", "no"}


def test_yes_and_no_still_switch(tmp_path):
    text = """datasets: {shop: {format: exports, path: .}}
models: {m: {url: "http://127.0.0.1:1/v1", name: m, strict: yes, thinking: no}}
arms: [{workflow: grounded, model: m, voting: no}]
early_stopping: yes"""
    (tmp_path / "s.yaml").write_text(text)
    (tmp_path / "off.yaml").write_text(text.replace("voting: no", "voting: 'off'"))
    study = load_study(tmp_path / "s.yaml")
    assert (study.models["m"].strict, study.models["m"].thinking) == (True, "off")
    assert study.arms == load_study(tmp_path / "off.yaml").arms


def test_pagerdutys_list(cases):
    (one,) = incidents(cases / "pagerduty/incidents.csv")
    assert (one.id, f"{one.start:%H:%M}", f"{one.end:%H:%M}") == ("Q1AB", "10:30", "10:35")
    # The service that paged is where the trouble showed, which is no label.
    assert (one.symptom, one.truths) == ("pay", ())
