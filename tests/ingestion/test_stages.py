import csv
import shutil
from datetime import datetime, timedelta

import pytest

from rca_pipeline.core.messages import UserError
from rca_pipeline.sources.facts import built_in_facts
from rca_pipeline.sources.source import open_source
from tests.support.ingestion import ask, ingest

pytestmark = pytest.mark.slow


@pytest.fixture
def study_of(market, write_study):
    return lambda **more: write_study(
        datasets={"d": {"format": "openrca", "path": str(market), **more}}
    )


def rewrite_records(folder, change):
    rows = list(csv.DictReader((folder / "record.csv").read_text().splitlines()))
    rows = change(rows)
    with (folder / "record.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def test_a_new_day_reads_only_its_own_files(market, study_of):
    first, _ = ingest(study_of())
    (day,) = (market / "telemetry").iterdir()
    shutil.copytree(day / "log", day.with_name("2024_05_07") / "log")
    second, _ = ingest(study_of())
    assert (first.notes["files_read"], second.notes["files_read"]) == (5, 1)
    assert second.rows("logs") == 2 * first.rows("logs")
    third, _ = ingest(study_of(days=["2024-05-06"]))
    assert (third.notes["files_read"], third.files) == (0, first.files)


def test_shuffled_labels_change_the_truths_and_nothing_else(market, study_of):
    def rotated(rows):
        labels = [{key: row[key] for key in ("level", "component", "reason")} for row in rows]
        return [row | label for row, label in zip(rows, labels[1:] + labels[:1], strict=True)]

    # A system that declares no fault types takes them from the labels of earlier incidents.
    assert open_source(study_of().datasets["d"]).facts.fault_types
    telemetry, before = ingest(study_of())
    rewrite_records(market, rotated)
    again, after = ingest(study_of())
    assert again.published == telemetry.published
    assert {file.table for file in after.files if file not in before.files} == {"truths"}


def test_coverage_counts_each_window_and_shows_a_missing_modality(market, study_of):
    shutil.rmtree(next(market.glob("telemetry/*/log")))
    study = study_of()
    assert ingest(study)[1].notes["warnings"] == []
    counted = """SELECT incident, count(*) FROM incidents JOIN spans
        ON time >= start_time AND time < end_time GROUP BY ALL ORDER BY ALL"""
    covered = "SELECT incident, records FROM coverage WHERE modality = 'trace' ORDER BY ALL"
    assert ask(study, covered) == ask(study, counted) != []
    assert ask(study, "SELECT DISTINCT modality FROM coverage WHERE NOT available") == [("log",)]


@pytest.mark.parametrize(("hours", "hint"), [(-8, "hours later"), (8, "hours earlier"), (99, "")])
def test_incidents_that_miss_by_whole_hours_get_a_hint(market, study_of, hours, hint):
    def moved(rows):
        for row in rows:
            del row["timestamp"]
            row["datetime"] = datetime.fromisoformat(row["datetime"]) + timedelta(hours=hours)
        return rows

    rewrite_records(market, moved)
    (warning,) = ingest(study_of())[1].notes["warnings"]
    assert "4 of 4 incidents have no telemetry" in warning
    assert hint in warning
    assert ("read as Asia/Shanghai" in warning) == bool(hint)


def test_a_label_that_no_answer_can_match_is_pointed_out(market, study_of):
    rewrite_records(market, lambda rows: [rows[0] | {"reason": "gremlins"}, *rows[1:]])
    (warning,) = ingest(study_of())[1].notes["warnings"]
    assert "offers no fault type 'gremlins'" in warning


def test_a_record_whose_two_times_differ_is_pointed_out(market, study_of):
    rewrite_records(market, lambda rows: [*rows[:3], rows[3] | {"datetime": "2024-05-06 08:00:00"}])
    (warning,) = ingest(study_of())[1].notes["warnings"]
    assert "line 5" in warning and "The timestamp counts" in warning


def test_under_the_openrca_task_no_window_tells_the_time_of_a_fault(study_of):
    study = study_of(task="openrca")
    ingest(study)
    minutes = """SELECT minute(start_time) % 30, end_time - start_time, count(*)
        FROM disturbances GROUP BY ALL"""
    assert ask(study, minutes) == [(0, timedelta(minutes=30), 4)]


def test_a_facts_file_sets_the_choices_but_cannot_hide_a_simulation(tmp_path, study_of):
    file = tmp_path / "facts.yaml"
    file.write_text("name: shop\nfault_types: [{name: slow}]\ncandidate_types: [Host]\n")
    facts = open_source(study_of(system="facts.yaml").datasets["d"]).facts
    assert (facts.name, facts.candidate_types, facts.simulated) == ("shop", ("Host",), True)
    for mistake, message in [
        ("candidate_types: [Hots]", "mean 'Host'"),
        ("timezone: Mars", "Mars"),
    ]:
        file.write_text(f"name: shop\n{mistake}\n")
        with pytest.raises(UserError, match=message):
            _ = open_source(study_of(system="facts.yaml").datasets["d"]).facts


@pytest.mark.parametrize(
    ("name", "fault_types", "candidates"),
    [
        ("Online-Boutique-cloudbed-1", 15, 56),
        ("bank", 8, 14),
        ("Telecom", 5, 43),
        ("MicroSS", 5, 0),
    ],
)
def test_built_in_systems(name, fault_types, candidates):
    facts = built_in_facts(name)
    assert (facts.name, len(facts.fault_types), len(facts.candidates)) == (
        name,
        fault_types,
        candidates,
    )
