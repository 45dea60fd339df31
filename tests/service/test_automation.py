"""The sensors and the schedule, ticked by hand. Their runs execute in this process."""

import os
import shutil
import time

import dagster as dg
import gguf
import pytest

from rca_pipeline.core.messages import UserError
from rca_pipeline.llm.weights import find_weights
from rca_pipeline.pipeline.plan import State
from rca_pipeline.pipeline.stage import Cell, all_stages
from rca_pipeline.study.models import ModelSpec
from rca_pipeline.study.study import load_study
from rca_pipeline_assets.definitions import definitions_of
from rca_pipeline_assets.history import busy_cells, claim, end_dead_runs, process_tags
from tests.support.daemon import SENSORS, Daemon
from tests.support.needs import SMALL_MODEL
from tests.support.service import add_a_day, rows
from tests.support.stages import run_stages
from tests.support.standin import StandIn, fill

pytestmark = pytest.mark.slow
SHOP, TRIAGE = Cell("shop"), Cell("shop", "triage")
REPORT = ("refresh_report", Cell(), True)
WATCHERS = SENSORS[:3]


@pytest.fixture
def sections(unread_shop):
    watch = {"settle_seconds": 0, "every_seconds": 600}
    return {"datasets": unread_shop, "arms": [{"workflow": "triage"}], "watch": watch}


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def start_run(instance, status=dg.DagsterRunStatus.STARTED, parent=None, **tags):
    tags = {"dagster/partition": "triage|shop", **tags}
    family = {"parent_run_id": parent, "root_run_id": parent}
    return instance.add_run(dg.DagsterRun("run_arm", status=status, tags=tags, **family))


def dead_process(run_id="-"):
    ((tag, own),) = process_tags().items()
    return {tag: f"{own.split()[0]} {2**22 + 1} {run_id}"}


def test_definitions_load_with_every_stage_and_a_check_for_every_table(write_study, sections):
    definitions = definitions_of(write_study(**sections, schedule="0 3 * * *").file)
    dg.Definitions.validate_loadable(definitions)
    graph = definitions.resolve_asset_graph()
    assert {key.to_user_string() for key in graph.materializable_asset_keys} == set(all_stages())
    assert graph.get_all_asset_keys() == graph.materializable_asset_keys
    told = {key: graph.get_check_spec(key).description for key in graph.asset_check_keys}
    for stage in all_stages().values():
        for table in stage.writes:
            words = told[dg.AssetCheckKey(dg.AssetKey(stage.name), f"{table.name}_contract")]
            assert all(column.name in words for column in table.columns if column.required)
    assert definitions.resolve_schedule_def("fill_missing").job_name == "fill_missing"


def test_each_piece_of_work_has_one_sensor(write_study, sections, instance, tmp_path):
    daemon = Daemon(write_study(**sections), instance)
    assert daemon.settle() == [("new_telemetry", SHOP, True), ("new_models", TRIAGE, True), REPORT]
    add_a_day(tmp_path / "shop", tmp_path / "next", services=3)
    new_day = [("new_telemetry", SHOP, True), ("new_telemetry", TRIAGE, True), REPORT]
    assert daemon.settle() == new_day
    assert set(daemon.states().values()) == {State.DONE}
    # The report waits for an arm whose model has not lain still yet.
    (tmp_path / "new.gguf").write_bytes(b"GGUF")
    sections["arms"] += [{"workflow": "straight-shot", "model": "new"}]
    sections |= {"models": {"new": {"gguf": "new.gguf"}}, "watch": {"settle_seconds": 3600}}
    write_study(**sections)
    assert daemon.settle() == []


def test_watch_counts_from_the_tick_after_the_edit(write_study, sections, instance):
    unwatched = {key: value for key, value in sections.items() if key != "watch"}
    daemon = Daemon(write_study(**unwatched), instance)
    sensors = map(daemon.definitions.resolve_sensor_def, SENSORS)
    assert {one.default_status for one in sensors} == {dg.DefaultSensorStatus.RUNNING}
    for edited, launched in ((unwatched, 0), (sections, 1), (unwatched, 0)):
        write_study(**edited)
        assert len(daemon.requests("new_telemetry")) == launched
    assert "no `watch`" in daemon.skipped["new_telemetry"]


def test_a_wrong_path_fails_by_name_and_its_arms_run_once_it_is_mended(
    write_study, sections, instance, tmp_path
):
    (tmp_path / "shop").rename(tmp_path / "elsewhere")
    daemon = Daemon(write_study(**sections), instance)
    assert daemon.settle() == [("new_telemetry", SHOP, False)]
    assert str(tmp_path / "shop") in daemon.errors[0]
    assert str(tmp_path / "shop") in daemon.skipped["new_telemetry"]
    (tmp_path / "elsewhere").rename(tmp_path / "shop")
    assert daemon.settle(SENSORS[:2]) == [
        ("new_telemetry", SHOP, True),
        ("new_models", TRIAGE, True),
    ]


def test_a_missing_list_of_incidents_is_a_failure_that_names_it(
    write_study, sections, instance, tmp_path
):
    (tmp_path / "exports").mkdir()
    (tmp_path / "exports" / "cpu.csv").write_text(
        "time,service,metric,value\n2024-03-05T10:00:00Z,a,cpu,1\n"
    )
    dataset = {"format": "exports", "path": "exports", "incidents": "incidents.csv"}
    daemon = Daemon(write_study(**sections | {"datasets": {"shop": dataset}}), instance)
    assert set(daemon.settle()) == {("new_telemetry", SHOP, False)}
    assert "incidents.csv" in daemon.errors[0]
    assert "incidents.csv" in daemon.skipped["new_telemetry"]


def test_an_arm_with_errors_fails_and_is_tried_again_after_ever_longer_waits(
    write_study, read_shop, sections, instance, monkeypatch
):
    def wait(seconds):
        now = time.time() + seconds
        monkeypatch.setattr("rca_pipeline_assets.definitions.time", lambda: now)

    arm = Cell("shop", "straight-shot-m")
    with StandIn(lambda body: (500, {})) as server:
        sections["models"] = {"m": server.model(retries=0)}
        sections["arms"] = [{"workflow": "straight-shot", "model": "m"}]
        daemon = Daemon(write_study(**sections), instance)
        assert ("new_models", arm, False) in daemon.settle(SENSORS[:2])
        assert daemon.states()[arm] == State.FAILED
        assert instance.get_latest_materialization_event(dg.AssetKey("attempts")) is None
        assert "another try" in daemon.skipped["new_models"]
        wait(700)
        assert daemon.settle(SENSORS[:1]) == [("new_models", arm, False)]
        server.answer = fill
        assert not daemon.requests("new_models")
        wait(1300)
        daemon.settle(SENSORS[:2])
    assert daemon.states()[arm] == State.DONE


def test_fill_missing_builds_what_is_missing_in_order_and_then_the_report(
    write_study, sections, instance, monkeypatch
):
    del sections["watch"]
    sections["arms"] = [{"workflow": ["triage", "pagerank", "majority-vote"]}]
    daemon = Daemon(write_study(**sections), instance)
    assert daemon.settle() == []
    waits = []

    def wait(_):
        """Its files have only just been written."""
        waits.append(len(instance.get_runs()))
        monkeypatch.setattr("rca_pipeline_assets.definitions.has_settled", lambda *_: True)

    monkeypatch.setattr("rca_pipeline_assets.definitions.sleep", wait)
    assert daemon.launch("fill_missing").success
    assert waits == [1]
    assert set(daemon.states().values()) == {State.DONE}
    assert "majority-vote" in (daemon.file.parent / "out/report/index.html").read_text()
    assert daemon.settle() == [], "Dagster has seen each partition being built"


def test_a_step_makes_what_it_needs_and_names_what_cannot_be_made(
    write_study, sections, instance, tmp_path
):
    sections["arms"] = [{"workflow": ["triage", "pagerank", "majority-vote"]}]
    daemon = Daemon(study := write_study(**sections), instance)
    (tmp_path / "shop").rename(tmp_path / "elsewhere")
    assert not daemon.launch("run_arm", "majority-vote|shop", ["scores"]).success
    assert "needs telemetry shop" in daemon.errors[0] and "does not exist" in daemon.errors[0]
    (tmp_path / "elsewhere").rename(tmp_path / "shop")
    assert daemon.launch("run_arm", "majority-vote|shop", ["scores"]).success
    assert rows(study, "SELECT DISTINCT n FROM accuracy WHERE arm = 'majority-vote'") == [(4,)]


def test_a_run_that_waited_in_the_queue_builds_nothing_on_what_has_become_stale(
    write_study, read_shop, sections, instance
):
    daemon = Daemon(write_study(**sections), instance)
    (queued,) = daemon.requests("new_models")
    sections["datasets"]["shop"]["detectors"] = "paper"
    study = write_study(**sections)
    assert daemon.run("new_models", queued) == ("new_models", TRIAGE, False)
    assert rows(study, "FROM attempts") == []


def test_runs_that_cover_an_arm_and_the_report_leave_a_report_of_all_arms(
    write_study, read_shop, sections, instance
):
    sections["arms"] = [{"workflow": ["triage", "pagerank"]}]
    daemon = Daemon(write_study(**sections), instance)
    for arm in ("triage", "pagerank"):
        assert daemon.launch("__ASSET_JOB", f"{arm}|shop", ["audit", "scores", "report"]).success
    assert set(daemon.states().values()) == {State.DONE}


def test_a_file_that_was_cut_short_fails_a_check_that_names_it(
    write_study, read_shop, sections, instance, tmp_path
):
    daemon = Daemon(write_study(**sections), instance)
    assert daemon.check("telemetry", "read_whole").passed
    (file,) = (tmp_path / "shop").rglob("trace_span.csv")
    file.write_bytes(file.read_bytes()[:-60])
    assert "the telemetry files changed" in daemon.check("telemetry", "up_to_date").description
    assert daemon.launch("prepare_dataset", "shop", ["telemetry"]).success
    check = daemon.check("telemetry", "read_whole")
    assert not check.passed and "trace_span.csv" in check.description


def test_a_log_that_keeps_growing_is_read_now_and_then_and_its_arms_run(
    write_study, sections, instance, tmp_path, monkeypatch
):
    (log,) = (tmp_path / "shop").rglob("log_service.csv")

    def grow():
        log.write_bytes(log.read_bytes() + log.read_bytes().splitlines(keepends=True)[-1])

    sections["watch"] = {"settle_seconds": 3600}
    daemon = Daemon(study := write_study(**sections), instance)
    assert daemon.settle(WATCHERS) == [], "it may be a copy under way"
    for first_seen in (study.home / "dagster").glob(".changing-*"):
        os.utime(first_seen, (1, 1))
    runs = daemon.settle(WATCHERS, between=grow)
    assert runs == [("new_telemetry", SHOP, True), ("new_models", TRIAGE, True), REPORT]
    later = time.time() + study.watch.patience_seconds
    monkeypatch.setattr("rca_pipeline_assets.definitions.time", lambda: later)
    monkeypatch.setattr("rca_pipeline_assets.definitions._lie_still", lambda *_: False)
    assert [asked.partition_key for asked in daemon.requests("new_telemetry")] == ["shop"]


def test_a_log_that_grows_between_any_two_ticks_does_not_keep_the_arms_waiting(
    write_study, read_shop, sections, instance, tmp_path
):
    daemon = Daemon(write_study(**sections), instance)
    (log,) = (tmp_path / "shop").rglob("log_service.csv")
    log.write_bytes(log.read_bytes() + log.read_bytes().splitlines(keepends=True)[-1])
    asked = [run.partition_key for name in WATCHERS for run in daemon.requests(name)]
    assert asked == ["triage|shop"]


def write_gguf(file, architecture="llama", kind="model"):
    writer = gguf.GGUFWriter(file, architecture)
    writer.add_type(kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def test_each_model_in_the_watched_folder_has_one_arm_under_its_own_name(
    write_study, sections, tmp_path
):
    (folder := tmp_path / "models").mkdir()
    sections |= {"arms": [{"workflow": "straight-shot", "model": "watched"}]}
    study = write_study(**sections | {"watch": {"models": "models"}})
    whole = ["Big-00001-of-00002", "Big-00002-of-00002", "Qwen-1.5B", "Qwen-15B", "gemma.Q4_K_M"]
    for name in (*whole, "Arriving-00001-of-00003", "Arriving-00003-of-00003"):
        write_gguf(folder / f"{name}.gguf")
    write_gguf(folder / "mmproj-gemma-f16.gguf", "clip", "mmproj")
    write_gguf(folder / "gemma-vision.gguf", "clip")
    write_gguf(folder / "gemma-tuned.gguf", kind="adapter")
    (folder / "latest.gguf").symlink_to("Qwen-15B.gguf")
    expected = {
        "big": "Big-00001-of-00002.gguf",
        "qwen-1-5b": "Qwen-1.5B.gguf",
        "qwen-15b": "Qwen-15B.gguf",
        "gemma-q4-k-m": "gemma.Q4_K_M.gguf",
    }

    def evaluated():
        loaded = load_study(study.file)
        assert all(loaded.require("arm", key) == key for key in loaded.arms)
        return {arm.model: loaded.models[arm.model].gguf.name for arm in loaded.arms.values()}

    assert evaluated() == expected
    time.sleep(0.02)
    write_gguf(folder / "Gemma-Q4_K_M.gguf")
    ((name, file),) = evaluated().items() - expected.items()
    assert name not in expected and file == "Gemma-Q4_K_M.gguf"


@pytest.mark.model
def test_a_copied_model_gets_one_run_when_it_lies_still_and_the_other_arms_none(
    write_study, read_shop, sections, instance, tmp_path
):
    (tmp_path / "models").mkdir()
    record = tmp_path / "shop" / "record.csv"
    record.write_text("".join(record.read_text().splitlines(keepends=True)[:2]))
    sections["arms"] += [{"workflow": "straight-shot", "model": "watched"}]
    watch = {"models": "models", "settings": {"max_tokens": 8, "threads": 1}}
    run_stages(all_stages().values(), write_study(**sections | {"watch": watch}))
    shutil.copy(find_weights(ModelSpec(hf=SMALL_MODEL)), tmp_path / "models" / "Newcomer.gguf")
    daemon = Daemon(write_study(**sections | {"watch": watch | {"settle_seconds": 600}}), instance)
    assert daemon.settle(WATCHERS) == []
    study = write_study(**sections | {"watch": watch | {"settle_seconds": 0}})
    newcomer = Cell("shop", "straight-shot-newcomer")
    assert daemon.settle(WATCHERS) == [("new_models", newcomer, True), REPORT]
    assert rows(study, "SELECT DISTINCT n FROM accuracy WHERE model = 'newcomer'") == [(1,)]
    assert "newcomer" in (study.home / "report" / "index.html").read_text()


def test_what_was_built_from_python_is_recorded_and_not_built_again(
    write_study, read_shop, sections, instance
):
    study = write_study(**sections)
    built = [one.published for one in run_stages(all_stages().values(), study).manifests]
    recorded = Daemon(study, instance).settle()
    assert recorded == [("track_study", cell, True) for cell in (SHOP, TRIAGE, Cell())]
    assert [one.published for one in run_stages([], study).manifests] == built


def test_files_that_are_still_being_copied_start_nothing(write_study, sections, instance):
    daemon = Daemon(write_study(**sections | {"watch": {"settle_seconds": 3600}}), instance)
    assert daemon.settle() == []


def test_work_under_way_is_not_launched_again_until_its_run_is_killed(
    write_study, sections, instance
):
    daemon = Daemon(write_study(**sections), instance)
    run = start_run(instance, **{"dagster/partition": "shop"}, **process_tags())
    assert daemon.requests("new_telemetry") == []
    instance.add_run_tags(run.run_id, dead_process(run.run_id))
    assert len(daemon.requests("new_telemetry")) == 1
    assert instance.get_run_by_id(run.run_id).is_failure


@pytest.mark.parametrize("status", [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED])
def test_a_repeated_run_is_not_taken_for_its_dead_parent(instance, status):
    parent = start_run(instance, dg.DagsterRunStatus.FAILURE)
    run = start_run(instance, status, parent.run_id, **dead_process(parent.run_id))
    assert busy_cells(instance) == {TRIAGE}
    claim(instance, run)
    assert end_dead_runs(instance, patience=0) == []


def test_a_run_that_died_before_its_first_step_is_ended(instance):
    start_run(instance, dg.DagsterRunStatus.STARTING)
    assert busy_cells(instance) == {TRIAGE}
    assert end_dead_runs(instance, patience=-1) == [TRIAGE]


def test_a_schedule_that_is_no_cron_expression_is_refused(write_study, sections):
    with pytest.raises(UserError, match="schedule: 'nightly' is not a cron expression"):
        definitions_of(write_study(**sections | {"schedule": "nightly"}).file)
