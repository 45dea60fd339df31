"""`rca run` and `rca status`, over a simulated system and a stand-in model server."""

import base64
import csv
import json
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version

import dagster as dg
import duckdb
import pytest
from typer.testing import CliRunner

from rca_pipeline.core.messages import RunError, UserError
from rca_pipeline.pipeline.plan import State, published
from rca_pipeline.pipeline.stage import Cell, all_stages, arm_cells, stages_of
from rca_pipeline.simulator.scenario import TINY
from rca_pipeline.simulator.write import simulate
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.study.study import load_study
from rca_pipeline_assets.cli.main import build_app
from rca_pipeline_assets.history import cells_of, dagster_home, open_instance, sync_partitions
from rca_pipeline_assets.metadata import describe
from tests.support.cli import rca
from tests.support.recordings import cause, record, write_runs, write_shop
from tests.support.service import add_a_day, rows, states
from tests.support.stages import run_stages
from tests.support.standin import StandIn, fill

pytestmark = pytest.mark.slow
WORKFLOWS = ["straight-shot", "react", "plan-and-execute"]


@pytest.fixture
def server():
    with StandIn() as server:
        yield server


@pytest.fixture
def sections(read_shop, server):
    return {
        "datasets": read_shop,
        "models": {"m": server.model(retries=0)},
        "arms": [{"workflow": "straight-shot", "model": "m"}],
    }


def run(study, *options, expect=0):
    """In this process, which saves the imports."""
    result = CliRunner().invoke(
        build_app(), ["run", str(study.file), *options], catch_exceptions=False
    )
    assert result.exit_code == expect, result.output
    return result


def attempt(study):
    run_stages([*stages_of("dataset"), *stages_of("arm")], study)


def test_a_run_goes_through_dagster_and_later_ones_call_no_model(write_study, sections, server):
    study = write_study(home="new", **sections)
    assert "LA@1" in run(study).stdout
    assert rows(study, "SELECT status, count(*) FROM attempts GROUP BY ALL") == [("ok", 4)]
    assert (study.home / "report" / "index.html").exists()
    assert arms_run(study) == [[""], ["straight-shot-m"], [""]]

    before, calls = Snapshot.of(study).manifests, len(server.requests)
    idle = rca("run", study.file, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in idle.stderr.splitlines()}
    assert loaded & {"duckdb", "dagster", "pandas", "networkx"} == {"duckdb"}
    assert "New model calls: 0" in idle.stdout and Snapshot.of(study).manifests == before

    run(study, "--force")
    pairs = zip(before, Snapshot.of(study).manifests, strict=True)
    assert all(old.published < new.published for old, new in pairs)
    shutil.rmtree(study.home / "store" / "attempts")
    run(study)
    assert len(server.requests) == calls > 0
    listed = CliRunner().invoke(build_app(), ["status", str(study.file), "--format", "json"])
    assert [row["state"] for row in json.loads(listed.stdout)] == ["done"] * 3


def test_the_version_is_the_installed_one():
    assert CliRunner().invoke(build_app(), ["--version"]).stdout.split() == [
        "rca-pipeline",
        version("rca-pipeline"),
    ]


def test_without_arms_a_run_stops_after_alerts_and_graph(write_study, sections):
    study = write_study(datasets=sections["datasets"])
    run(study)
    assert rows(study, "SELECT count(*) > 0 FROM alerts, graph_edges") == [(True,)]
    assert not (study.home / "report").exists()


def test_a_limit_grows_and_never_shrinks_and_a_dry_run_calls_nothing(write_study, sections, server):
    study = write_study(**sections)
    assert "prompt tokens" in run(study, "--dry-run").stdout
    assert not server.requests
    for limit, attempts in (("2", 2), ("1", 2)):
        run(study, "--limit", limit)
        assert rows(study, "SELECT count(*) FROM attempts") == [(attempts,)]
    assert states(study)[Cell("shop", "straight-shot-m")] == State.PARTIAL
    run(study)
    assert rows(study, "SELECT DISTINCT n FROM accuracy") == [(4,)]


def test_shuffled_labels_leave_the_requests_byte_identical(write_study, sections, server, tmp_path):
    sections["arms"] = [{"workflow": [*WORKFLOWS, "grounded"], "model": "m", "max_steps": 2}]
    record = tmp_path / "shop" / "record.csv"
    seen, truths = [], []
    for home in ("out", "shuffled"):
        attempt(study := write_study(home=home, **sections))
        seen.append(json.dumps(server.requests))
        truths.append(rows(study, "SELECT incident, location, fault_type FROM truths ORDER BY 1"))
        server.requests.clear()
        labels = list(csv.DictReader(record.read_text().splitlines()))
        with record.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(labels[0]))
            writer.writeheader()
            for own, other in zip(labels, labels[1:] + labels[:1], strict=True):
                writer.writerow(other | {key: own[key] for key in ("timestamp", "datetime")})
    assert all(one != other for one, other in zip(*truths, strict=True))
    assert seen[0] == seen[1] != "[]"


def test_a_new_day_runs_inference_on_its_incidents_only(write_study, sections, server, tmp_path):
    sections["arms"] = [{"workflow": ["straight-shot", "grounded"], "model": "m"}]
    attempt(study := write_study(**sections))
    listed = "SELECT arm, incident, transcript, calls FROM attempts"
    before = set(rows(study, listed))
    server.requests.clear()
    add_a_day(tmp_path / "shop", tmp_path / "next", services=3, requests_per_minute=4)
    assert states(study)[Cell("shop", "grounded-m")] == State.STALE
    attempt(study)
    after = set(rows(study, listed))
    assert before < after
    assert len(after - before) == 4
    assert 0 < len(server.requests) <= sum(calls for *_, calls in after - before)


def test_errors_fail_the_run_and_the_next_one_retries_only_them(write_study, sections, server):
    study = write_study(**sections)
    server.answer = lambda body: fill(body) if len(server.requests) <= 4 else (503, {})
    assert "2 of 4 attempts" in run(study, expect=1).stderr
    assert states(study)[Cell("shop", "straight-shot-m")] == State.FAILED
    assert rows(study, "SELECT DISTINCT n FROM accuracy") == [(2,)]
    server.answer = fill
    server.requests.clear()
    run(study)
    assert len(server.requests) == 4
    assert rows(study, "SELECT DISTINCT status FROM attempts") == [("ok",)]


def test_one_failed_partition_does_not_stop_the_others(write_study, sections):
    sections["datasets"] = {"lost": {"format": "nezha", "path": "nowhere"}, **sections["datasets"]}
    sections["models"]["absent"] = {"gguf": "absent.gguf"}
    sections["arms"] = [{"workflow": "straight-shot", "model": ["absent", "m"]}]
    study = write_study(**sections)
    errors = run(study, expect=2).stderr
    assert "nowhere" in errors and "absent.gguf" in errors
    found = states(study)
    assert found[Cell("lost")] == found[Cell("shop", "straight-shot-absent")] == State.FAILED
    assert found[Cell("lost", "straight-shot-m")] == State.MISSING
    assert found[Cell("shop", "straight-shot-m")] == State.DONE


def test_a_change_makes_exactly_the_affected_partitions_stale(write_study, sections, server):
    sections["models"]["n"] = server.model(seed=1)
    sections["arms"] += [{"workflow": "react", "model": "n"}, {"workflow": "triage"}]
    study = write_study(**sections)
    run_stages(all_stages().values(), study)

    def stale(study):
        return {
            cell.arm for cell, state in states(study).items() if cell.arm and state != State.DONE
        }

    def with_model(**settings):
        return replace(
            study, models=study.models | {"n": study.models["n"].model_copy(update=settings)}
        )

    assert stale(study) == stale(with_model(in_flight=4)) == set()
    assert stale(with_model(temperature=0.5)) == {"react-n"}


def test_a_workflow_beside_the_study_file_runs_and_can_be_polled(write_study, sections, tmp_path):
    (tmp_path / "own_rule.py").write_text(
        "from rca_pipeline.core.domain import Attempt, Hypothesis\n"
        "def last(case, arm, session):\n"
        "    guess = Hypothesis(location=case.candidates[-1])\n"
        "    return Attempt(incident=case.incident.id, status='ok', hypotheses=(guess,))\n"
    )
    sections["arms"] = [{"workflow": ["own_rule:last", "triage", "majority-vote"]}]
    study = write_study(**sections)
    run(study, "--arm", "majority-vote")
    counted = rows(
        study, "SELECT arm, count(*) FROM attempts WHERE status = 'ok' GROUP BY 1 ORDER BY 1"
    )
    assert counted == [("majority-vote", 4), ("own-rule-last", 4), ("triage", 4)]
    assert arms_run(study) == [["own-rule-last", "triage"], ["majority-vote"], [""]]


def test_an_unknown_arm_is_named_with_its_near_miss(write_study, sections):
    with pytest.raises(UserError, match="Did you mean 'straight-shot-m'"):
        run(write_study(**sections), "--arm", "straight-shot")


def arms_run(study):
    """The arms of each of Dagster's successful runs, oldest first."""
    with open_instance(study) as instance:
        return [
            [cell.arm for cell in cells_of(instance, one)]
            for one in reversed(instance.get_runs())
            if one.is_success
        ]


@pytest.fixture
def recorded(tmp_path):
    records = [record(0, cause()), record(1, cause("mail-0"))]
    sections = write_shop(tmp_path / "shop", records)
    for model in ("large", "small"):
        write_runs(tmp_path / "shop", records, model)
    return sections


def test_recorded_arms_share_one_run_and_keep_their_own_figures(write_study, recorded):
    run(study := write_study(**recorded))
    assert arms_run(study) == [[""], list(study.arms), [""]]
    with open_instance(study) as instance:
        events = instance.fetch_materializations(dg.AssetKey("scores"), limit=9).records
        figures = {one.asset_materialization.metadata["fingerprint"].value for one in events}
    assert len(figures) == 3


def test_a_broken_recording_fails_its_own_arm_alone(write_study, recorded, tmp_path):
    (file,) = (tmp_path / "shop" / "results" / "small").rglob("*.txt")
    file.write_text("not a record\n")
    study = write_study(**recorded)
    assert "small" in run(study, expect=2).stderr
    found = [state for cell, state in states(study).items() if cell.arm]
    assert found == [State.DONE, State.FAILED, State.DONE]


def test_the_report_command_goes_through_dagster(write_study, recorded):
    attempt(study := write_study(**recorded))
    assert CliRunner().invoke(build_app(), ["report", str(study.file)]).exit_code == 0
    with open_instance(study) as instance:
        shown = instance.get_latest_materialization_event(
            dg.AssetKey("report")
        ).asset_materialization
    assert next(iter(shown.metadata)) == "plot" and "files" not in shown.metadata
    image = shown.metadata["plot"].value.partition("base64,")[2]
    assert all(arm in base64.b64decode(image).decode() for arm in study.arms)


def test_scores_without_labels_say_why_they_have_no_rows(write_study, tmp_path):
    simulate(
        tmp_path / "own", replace(TINY, services=3, incidents=1, requests_per_minute=12), "exports"
    )
    study = load_study(tmp_path / "own" / "study.yaml")
    (labels,) = (tmp_path / "own").rglob("incidents.csv")
    starts = [row["start"] for row in csv.DictReader(labels.read_text().splitlines())]
    labels.write_text("\n".join(["start", *starts]))
    run_stages([*stages_of("dataset"), *stages_of("arm")], study)
    scores = published(study, arm_cells(study)[0])[-1]
    assert "no labels" in describe(study, scores)["no scores"]


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("history/runs.db", lambda data: data[: len(data) // 2]),
        ("history/runs/index.db", lambda data: b""),
        ("schedules/schedules.db", lambda data: b"x" + data[1:]),
    ],
    ids=["cut", "emptied", "flipped"],
)
def test_a_damaged_dagster_database_is_rebuilt_and_its_settings_stay(
    write_study, sections, name, damage
):
    study = write_study(**sections)
    folder = dagster_home(study)
    (folder / "dagster.yaml").write_text(settings := "telemetry: {enabled: false}")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with open_instance(study) as instance:
        assert instance.get_dynamic_partitions("datasets") == ["shop"]
        assert instance.get_runs() == instance.all_instigator_state() == []
    assert (folder / "dagster.yaml").read_text() == settings


@pytest.mark.parametrize("home", ["out [1]", "what?", "50%25"])
def test_an_odd_path_does_not_hide_the_settings_from_dagster(
    write_study, sections, home, monkeypatch, tmp_path
):
    (tmp_path / "out").rename(tmp_path / home)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    study = write_study(home=home, **sections)
    with dg.DagsterInstance.from_config(str(dagster_home(study))) as instance:
        assert instance.get_settings("telemetry") == {"enabled": False}
        sync_partitions(instance, study)
    with closing(sqlite3.connect(study.home / "dagster/history/runs/index.db")) as database:
        assert ("shop",) in database.execute("SELECT partition FROM dynamic_partitions")


def test_a_full_disk_in_a_step_is_explained(write_study, sections, monkeypatch):
    def fail(*_, **__):
        raise duckdb.IOException("Could not write file: No space left on device")

    monkeypatch.setattr("rca_pipeline_assets.assets.build_partition", fail)
    with pytest.raises(RunError, match="Free some space") as raised:
        run(write_study(**sections))
    assert "Stack" not in str(raised.value)


def test_scores_that_a_narrowed_run_leaves_stale_are_named(write_study, recorded, tmp_path):
    attempt(study := write_study(**recorded))
    write_runs(tmp_path / "shop", [record(0, cause("web-0")), record(1, cause())], "small")
    large, small, _ = study.arms
    warned = [line for line in run(study, "--arm", large).stderr.splitlines() if "stale" in line]
    assert warned == [f"Warning: the results of {small} on shop are stale; `rca run` renews them."]
