from datetime import UTC

import pytest

from rca_pipeline.core.messages import UserError
from rca_pipeline.sources.exports.typed_lists import read_incident_list
from rca_pipeline.sources.source import open_source
from tests.support.exports import otlp, prometheus, span
from tests.support.ingestion import ask, ingest, write_files

pytestmark = pytest.mark.slow
CART = {"service.name": "cart", "k8s.pod.name": "cart-0"}
LISTED = """SELECT incident, strftime(start_time, '%H:%M'), strftime(end_time, '%H:%M'), location,
    fault_type FROM incidents LEFT JOIN truths USING (incident) ORDER BY start_time"""


@pytest.fixture
def shop(tmp_path, write_study):
    """Its home lies inside the folder of exports, as it does after `rca init .`."""

    def make(incidents, **settings):
        files = {"spans.jsonl": otlp("Spans", CART, span("1", 60)), "incidents.csv": incidents}
        write_files(tmp_path, files)
        dataset = {"format": "exports", "path": ".", "incidents": "incidents.csv", **settings}
        return write_study(datasets={"shop": dataset})

    return make


def test_an_incident_needs_only_its_start(shop):
    study = shop(
        "Date;Start;End;Root cause;Fault type\n"
        "5 Mar 2024;11:00;11:05;CART-0;slow\n"
        "5 Mar 2024;12:00;;?;\n",
        timezone="utc+1",
    )
    ingest(study)
    assert ask(study, LISTED) == [
        ("20240305-110000", "10:00", "10:05", "cart-0", "slow"),
        ("20240305-120000", "11:00", "11:10", None, None),
    ]


def test_the_topology_reaches_the_graph_and_its_slips_are_pointed_out(shop, tmp_path):
    edges = "edges: [{source: carts, label: data_flow, target: orders}]"
    write_files(tmp_path, {"topology.yaml": f"nodes: {{orders: Database}}\n{edges}"})
    study = shop("start,location\n2024-03-05 10:00,orders\n", topology="topology.yaml")
    _, incidents = ingest(study)
    slips = [warning for warning in incidents.notes["warnings"] if "Did you mean" in warning]
    assert slips == [
        "the topology file names 'carts', which is not in the telemetry. Did you mean 'cart'?"
    ]
    assert ask(study, "SELECT label, target FROM supplied_edges") == [("data_flow", "orders")]
    assert "Database" in open_source(study.datasets["shop"]).facts.candidate_types


def test_slips_in_the_list_are_pointed_out(shop):
    _, incidents = ingest(shop("id,start,location,fualt\nINC-1,2024-03-05 18:00,crat-0,slow\n"))
    warnings = " ".join(incidents.notes["warnings"])
    assert "line 2, column location" in warnings
    assert "Did you mean 'cart-0'?" in warnings
    assert "fualt were not read" in warnings
    assert "time zone" in warnings.replace("timezone", "time zone")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,2024-03-05 10:00,2024-03-05 09:00", "line 2, column end: .* not after the start"),
        ("a,2024-03-05 10:00,\na,2024-03-05 11:00,", "line 3, column id: 'a' is given twice"),
        ("a,,2024-03-05 10:00", "line 2, column start: is empty"),
    ],
)
def test_mistakes_in_the_list_stop_the_run(shop, rows, message):
    spec = shop(f"id,start,end\n{rows}\n").datasets["shop"]
    with pytest.raises(UserError, match=message):
        read_incident_list(spec.incidents, spec, UTC, ())


def test_only_new_files_are_read_and_the_result_is_that_of_all(shop, tmp_path):
    study = shop("start\n2024-03-05 10:00\n")
    counter = {"__name__": "calls_total", "pod": "cart-0"}
    write_files(tmp_path, {"one.json": prometheus((counter, {0: 10}))})
    ingest(study)
    write_files(tmp_path, {"two.json": prometheus((counter, {10: 60}))})
    telemetry, _ = ingest(study)
    assert (telemetry.notes["files"], telemetry.notes["files_read"]) == (3, 1)
    assert telemetry.notes["warnings"] == []
    assert ask(study, "SELECT value FROM metrics") == [(5,)]
    (tmp_path / "one.json").unlink()
    ingest(study)
    assert ask(study, "SELECT value FROM metrics") == []


def test_each_file_that_is_not_read_is_reported_with_a_reason(shop, tmp_path):
    study = shop("start\n2024-03-05 10:00\n")
    write_files(tmp_path, {"notes.md": "# Hi\n", "empty.json": "", "old.zip": "PK\x03\x04"})
    (tmp_path / "loop").symlink_to(tmp_path)
    telemetry, _ = ingest(study)
    warnings = " ".join(telemetry.notes["warnings"])
    for expected in ("empty.json was not read: is empty", "notes.md was", "old.zip was"):
        assert expected in warnings
    assert len(open_source(study.datasets["shop"]).unread()) == 3
