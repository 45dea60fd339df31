"""One UI and daemon, from a study that never ran through edits, failures and repairs.

The first test needs the empty home, and the last one stops the servers.
"""

import os
import re
import signal
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace

import dagster as dg
import httpx
import psutil
import pytest
import typer
import yaml
from playwright.sync_api import Error as PlaywrightError, expect

from rca_pipeline.pipeline.plan import Plan, State
from rca_pipeline.pipeline.stage import Cell, all_cells, stages_of
from rca_pipeline.simulator.scenario import TINY
from rca_pipeline.simulator.write import simulate
from rca_pipeline.store.checks import CheckResult
from rca_pipeline.store.store import Partition, Store
from rca_pipeline.study.study import load_study
from rca_pipeline_assets.cli.study_run import run_study
from rca_pipeline_assets.history import open_instance, partition_key, process_tags
from rca_pipeline_assets.service import serving_report
from tests.support.service import eventually, rca_ui, states
from tests.support.stages import run_stages
from tests.support.standin import StandIn, fill

pytestmark = pytest.mark.service
PATIENCE_MS = 240_000
SHOP, TRIAGE, ASKING = Cell("shop"), Cell("shop", "triage"), Cell("shop", "straight-shot-m")
WATCH = {"settle_seconds": 0, "every_seconds": 5}


class Site:
    def __init__(self, folder, server):
        scenario = replace(TINY, services=3, incidents=2, requests_per_minute=4)
        simulate(folder / "shop", scenario, "exports")
        self.file, self.server, self.terminal = folder / "study.yaml", server, folder / "terminal"
        (self.labels,) = folder.rglob("incidents.csv")
        self.dataset = {
            "format": "exports",
            "path": "shop/telemetry",
            "incidents": str(self.labels),
        }

    @property
    def study(self):
        return load_study(self.file)

    def write(self, seed=0, dataset=None, **more):
        sections = {
            "home": "out [1]",
            "datasets": {"shop": self.dataset | (dataset or {})},
            "models": {"m": self.server.model(seed=seed, retries=0)},
            "arms": [{"workflow": "triage"}, {"workflow": "straight-shot", "model": "m"}],
        }
        (aside := self.file.with_suffix(".new")).write_text(yaml.safe_dump(sections | more))
        aside.replace(self.file)

    def run(self, *arms, **options):
        """`rca run`, beside the UI. Gives whether it ended well."""
        with suppress(typer.Exit):
            run_study(self.study, arms=arms, **options)
            return True
        return False

    def states(self):
        return states(self.study)

    def wait_for_agreement(self):
        """Gives the cells that `rca status` finds undone, once the graph marks their assets."""
        plan = Plan(self.study)
        standings = [found for cell in all_cells(plan.study) for found in plan.standings(cell)]
        outdated = {found.partition.stage for found in standings if found.state != State.DONE}
        eventually(lambda: self.ui.failed_checks() == {(name, "up_to_date") for name in outdated})
        return {cell for cell, state in self.states().items() if state != State.DONE}

    @contextmanager
    def edited(self, file, change):
        """Undone to the nanosecond afterwards."""
        content, stat = file.read_bytes(), file.stat()
        file.write_bytes(change(content))
        yield
        file.write_bytes(content)
        os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with StandIn() as server, pytest.MonkeyPatch.context() as patch:
        server.handle_error = lambda *_: None  # Killed clients hang up.
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        site = Site(folder, server)
        site.write(watch=WATCH | {"settle_seconds": 3600})  # For quick ticks that launch nothing.
        with (
            site.terminal.open("w") as terminal,
            rca_ui(site.study, stdout=terminal, stderr=terminal) as site.ui,
        ):
            yield site


@pytest.fixture
def site(started):
    """Without `watch`, and with everything done."""
    started.server.answer = fill
    started.write()
    eventually(started.ui.is_idle)
    if set(started.states().values()) != {State.DONE}:
        assert started.run()
    return started


@pytest.fixture
def browser(page):
    page.set_default_timeout(PATIENCE_MS)
    expect.set_options(timeout=PATIENCE_MS)
    return page


def open_partition(browser, site, stage, cell):
    browser.goto(f"{site.ui.url}/assets/{stage}?view=partitions&partition={partition_key(cell)}")


def open_check(browser, site, stage, name):
    browser.goto(f"{site.ui.url}/assets/{stage}?view=checks&checkDetail={name}")


def test_the_first_materialize_of_scores_makes_what_it_needs(started, browser):
    (site := started).write()
    open_partition(browser, site, "scores", TRIAGE)
    browser.get_by_role("button", name="Materialize").first.click()
    browser.get_by_role("button", name="Confirm").click()
    browser.get_by_role("button", name="Launch 1 run").click()
    eventually(site.ui.runs)
    eventually(site.ui.is_idle)
    assert site.ui.runs() == [
        ("__ASSET_JOB", "triage|shop", "SUCCESS"),
        ("sub_run", "shop", "SUCCESS"),
        ("sub_run", "triage|shop", "SUCCESS"),
    ]
    assert ("scores", "triage|shop") not in site.ui.unsynced()
    assert not site.server.requests, "the other arm was not asked for"


def test_the_report_is_one_click_from_the_report_and_scores_assets(site, browser):
    listening = [one for one in psutil.net_connections() if one.status == psutil.CONN_LISTEN]
    assert {one.laddr.ip for one in listening if one.laddr.port == site.ui.port} == {"127.0.0.1"}
    address = re.search(r"Report: +(\S+)", site.terminal.read_text())[1]
    for asset in ("report", "scores"):
        browser.goto(f"{site.ui.url}/assets/{asset}")
        expect(browser.locator(f"a[href='{address}']").first).to_be_visible()
        assert not browser.locator("a[href^='file:']").count()
    assert browser.goto(address).headers["cache-control"] == "no-store"
    expect(browser.get_by_text("straight-shot").first).to_be_visible()


def test_the_address_of_a_report_never_shows_another_study_on_the_same_port(tmp_path):
    def get(address):
        return httpx.get(address, trust_env=False, follow_redirects=True)

    with serving_report(tmp_path / "first", 0) as first:
        assert "rca run" in get(first).raise_for_status().text
    (tmp_path / "second" / "report").mkdir(parents=True)
    (tmp_path / "second" / "report" / "index.html").write_text("second")
    with serving_report(tmp_path / "second", port := httpx.URL(first).port) as second:
        assert get(second).text == get(f"http://127.0.0.1:{port}/").text == "second"
        assert get(first).status_code == 404 and "another study" in get(first).text


def test_re_execute_is_not_offered_for_a_run_of_the_command_line(site, browser):
    def says_why():
        """Hovers anew each time, as a page that is still loading moves or redraws the button."""
        browser.mouse.move(0, 0)
        with suppress(PlaywrightError, AssertionError):
            button.hover(force=True)
            expect(reason).to_be_visible(timeout=5_000)
            return True
        return False

    own = next(run for run in site.ui.run_records() if run["jobName"] == "rca_run")
    browser.goto(f"{site.ui.url}/runs/{own['id']}")
    button = browser.get_by_role("button", name=re.compile("Re-execute all"))
    reason = browser.get_by_text(re.compile("rca_run.* is not available")).first
    eventually(says_why, PATIENCE_MS / 1000)
    expect(button).to_be_disabled()


def test_each_kind_of_change_marks_what_rca_status_finds_stale(site, browser):
    calls = len(site.server.requests)
    site.write(seed=1)
    assert site.wait_for_agreement() == {ASKING}
    open_check(browser, site, "attempts", "up_to_date")
    expect(browser.get_by_text(re.compile(f"{ASKING}: .* changed"))).to_be_visible()
    site.write(dataset={"detectors": "paper"})
    assert site.wait_for_agreement() == {SHOP, TRIAGE, ASKING}
    browser.goto(f"{site.ui.url}/locations/rca_study.py/asset-groups/evidence")
    expect(browser.get_by_text("1 / 2 Passed").first).to_be_visible()
    browser.goto("about:blank")
    site.write()
    folder = Store(site.study.home).folder(Partition("scores", "shop", "triage"))
    with site.edited(folder / "manifest.json", lambda content: content[:9]):
        assert site.wait_for_agreement() == {TRIAGE, Cell()}
    assert site.wait_for_agreement() == set()
    assert site.ui.unsynced() == set()
    assert len(site.server.requests) == calls, "without `watch`, nothing may run"


def test_checks_say_what_they_test_and_all_can_be_executed(site, browser):
    earlier = len(site.ui.runs())
    open_check(browser, site, "scores", "accuracy_contract")
    expect(browser.get_by_text("value is at least 0 and at most 1")).to_be_visible()
    browser.get_by_role("button", name="Execute all").click()
    (run,) = eventually(lambda: site.ui.run_records()[earlier:])
    assert site.ui.outcome(run["id"]) == "SUCCESS"


def test_a_file_that_was_cut_short_is_named_on_its_asset(site, browser):
    file = max(site.file.parent.rglob("traces-*.jsonl.gz"))
    with site.edited(file, lambda content: content[: len(content) // 2]):
        run_stages(stages_of("dataset")[:1], site.study)
        eventually(lambda: ("telemetry", "read_whole") in site.ui.failed_checks())
        open_check(browser, site, "telemetry", "read_whole")
        expect(browser.get_by_text(re.compile(f"{file.name}.*cut short")).first).to_be_visible()


def test_an_arm_whose_server_fails_is_shown_as_failed(site, browser):
    site.server.answer = lambda body: (500, {})
    site.write(seed=2)
    assert not site.run(ASKING.arm)
    assert site.states()[ASKING] == State.FAILED
    assert ("rca_run", "straight-shot-m|shop", "FAILURE") in site.ui.runs()
    open_partition(browser, site, "attempts", ASKING)
    expect(browser.get_by_text("failed, and did not materialize this asset")).to_be_visible()


def test_a_failing_quality_check_is_shown_with_its_reason(site, browser, monkeypatch):
    def check(table, *_, **__):
        return CheckResult(table=table.name, rows=1, expectations=1, failures=["a hit above 1"])

    site.write(arms=[{"workflow": "pagerank"}])
    monkeypatch.setattr("rca_pipeline.store.store.check", check)
    assert not site.run()
    eventually(lambda: ("attempts", "attempts_contract") in site.ui.failed_checks())
    open_check(browser, site, "attempts", "attempts_contract")
    expect(browser.get_by_text("pagerank on shop: a hit above 1")).to_be_visible()


def test_re_execute_after_a_repair_succeeds_although_it_has_to_queue(site, browser):
    with site.edited(site.labels, lambda content: content + b"the 35th of May,,,\n"):
        failed = site.ui.launch("prepare_dataset", "shop")
        assert site.ui.outcome(failed) == "FAILURE"
    with open_instance(site.study) as instance:
        tags = {"dagster/partition": "triage|shop", **process_tags()}
        other = dg.DagsterRun("run_arm", status=dg.DagsterRunStatus.STARTED, tags=tags)
        instance.add_run(other)
        browser.goto(f"{site.ui.url}/runs/{failed}")
        browser.get_by_role("button", name=re.compile("Re-execute all")).click()
        (again,) = eventually(
            lambda: instance.get_runs(dg.RunsFilter(tags={"dagster/parent_run_id": failed}))
        )
        browser.goto("about:blank")
        site.write(seed=1)
        site.wait_for_agreement()  # The sensors have seen it wait.
        instance.delete_run(other.run_id)
    assert site.ui.outcome(again.run_id) == "SUCCESS"


def test_watch_takes_up_a_killed_run_and_ctrl_c_leaves_nothing_alive(site):
    def hang(body):
        asked.release()
        ended.wait()
        return fill(body)

    asked, ended = threading.Semaphore(0), threading.Event()
    site.server.answer = hang
    site.write(seed=4, watch=WATCH)
    try:
        assert asked.acquire(timeout=PATIENCE_MS / 1000)
        first = site.ui.run_records()[-1]
        with open_instance(site.study) as instance:
            process = instance.get_run_by_id(first["id"]).tags[next(iter(process_tags()))]
        os.kill(int(process.split()[1]), signal.SIGKILL)
        assert asked.acquire(timeout=PATIENCE_MS / 1000)
        assert [status for *_, status in site.ui.runs()[-2:]] == ["FAILURE", "STARTED"]

        family = psutil.Process(site.ui.process.pid).children(recursive=True)
        site.ui.process.send_signal(signal.SIGINT)
        assert site.ui.process.wait(120) == 0
    finally:
        ended.set()
    _, left = psutil.wait_procs(family, 10)
    assert [one for one in left if one.status() != psutil.STATUS_ZOMBIE] == []
    *greeting, stopping, stopped = site.terminal.read_text().splitlines()
    assert (len(greeting), stopping) == (4, "Stopping.")
    assert stopped.startswith("Stopped the run of straight-shot-m on shop.")
    with open_instance(site.study) as instance:
        assert all(run.is_finished for run in instance.get_runs())
