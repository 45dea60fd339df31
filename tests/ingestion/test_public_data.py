import json

import pytest

from rca_pipeline.core.messages import UserError
from rca_pipeline.sources.source import open_source
from rca_pipeline.study.datasets import DatasetSpec
from tests.support.ingestion import ask, ingest, write_files


@pytest.mark.slow
def test_trainticket(shared_data, write_study):
    study = write_study(datasets={"d": {"format": "nezha", "path": str(shared_data / "nezha")}})
    _, incidents = ingest(study)
    assert (incidents.rows("incidents"), incidents.notes["warnings"]) == (45, [])
    counts = "SELECT count(*) FILTER (NOT fault_free), bool_or(fault_free) FROM {}"
    assert ask(study, counts.format("spans")) == [(499_224, True)]
    assert ask(study, counts.format("logs")) == [(267_424, True)]
    assert ask(study, "SELECT file, line FROM rejects") == [
        ("rca_data/2023-01-29/log/10_06_log.csv", 631)
    ]
    assert ask(study, "SELECT count(*) - count(DISTINCT (trace_id, span_id)) FROM spans") == [(0,)]
    assert ask(study, "SELECT count(*) - count(DISTINCT (time, entity, metric)) FROM metrics") == [
        (0,)
    ]
    assert ask(study, "FROM truths ANTI JOIN spans ON location = entity") == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "incidents", "originals", "silent"),
    [("MicroSS", 152, 98, 5), ("Online-Boutique-cloudbed-1", 70, 70, 0)],
)
def test_the_study(shared_data, write_study, system, incidents, originals, silent):
    path = str(shared_data / "study")
    study = write_study(datasets={"d": {"format": "study", "path": path, "system": system}})
    assert ingest(study)[1].notes["warnings"] == []
    assert ask(study, "SELECT count(*), count(DISTINCT original) FROM incidents") == [
        (incidents, originals)
    ]
    assert len(ask(study, "FROM incidents ANTI JOIN supplied_alerts USING (incident)")) == silent
    assert ask(study, "FROM supplied_alerts ANTI JOIN supplied_nodes ON entity = name") == []
    early_or_late = """FROM supplied_alerts JOIN incidents USING (incident)
        WHERE time NOT BETWEEN start_time - INTERVAL 1 MINUTE AND end_time + INTERVAL 5 MINUTE"""
    assert ask(study, early_or_late) == []


@pytest.fixture
def small_study(tmp_path):
    files = {
        "fault-alerts/Shop/label.csv": "fault_id,fault_entity,fault_type,fault_st_time,"
        "fault_ed_time\n0,a,slow,1700000000,1700000060\n",
        "fault-alerts/Shop/metric/metrics.json": json.dumps({"0": []}),
        "system-knowledge-graphs/original/Shop/Shop-KG.json": '{"nodes": [], "edges": []}',
    }
    return write_files(tmp_path / "data", files)


def test_a_missing_alert_file_is_not_the_same_as_no_alerts(small_study, write_study):
    study = write_study(datasets={"d": {"format": "study", "path": str(small_study)}})
    ingest(study)
    assert ask(study, "SELECT modality FROM coverage WHERE available") == [("metric",)]


@pytest.mark.parametrize(
    ("text", "message"), [("{\n[", "line 2: not valid JSON"), ('{"0": [[1]]}', "does not hold")]
)
def test_a_damaged_alert_file_is_named(small_study, text, message):
    (small_study / "fault-alerts/Shop/metric/metrics.json").write_text(text)
    with pytest.raises(UserError, match=f"metrics.json.*{message}"):
        open_source(DatasetSpec(format="study", path=small_study)).evidence()


def test_a_misspelt_system_gets_a_suggestion(small_study):
    with pytest.raises(UserError, match="Did you mean 'Shop'"):
        open_source(DatasetSpec(format="study", path=small_study, system="Shopp")).label_files()
