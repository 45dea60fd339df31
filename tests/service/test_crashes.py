"""Kills, a full disk and two runs at once: readers see whole partitions, and results agree."""

import io
import json
import multiprocessing
import random
import shutil
import subprocess
import sys
import time
from contextlib import redirect_stderr
from pathlib import Path

import pytest

from rca_pipeline.pipeline.stage import stages_of
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.study.study import load_study
from rca_pipeline_assets.cli.main import main
from tests.support.needs import ROOT, program
from tests.support.service import results, shop
from tests.support.stages import run_stages
from tests.support.standin import StandIn

pytestmark = pytest.mark.service

# Forked after the imports, so that kills land in the work and not in the start-up.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        *("rca_pipeline_assets.cli.study_run", "rca_pipeline_assets.assets", __name__),
        *("rca_pipeline.report.site", "great_expectations", "scipy.stats", "statsmodels.api"),
    ]
)


def start(study):
    from rca_pipeline_assets.cli.study_run import run_study

    process = FORKS.Process(target=run_study, args=(study,))
    process.start()
    return process


def finish(study):
    process = start(study)
    process.join()
    assert process.exitcode == 0


def sizes(study):
    """The rows that a reader finds in each published table."""
    snapshot, found = Snapshot.of(study), {}
    for manifest in snapshot.manifests:
        with Snapshot(snapshot.store, [manifest], snapshot.tables).connect() as database:
            for check in manifest.checks:
                count = database.sql(f"SELECT count(*) FROM {check.table}").fetchall()
                found[manifest.partition, check.table] = count
    return found


class Bench:
    def __init__(self, folder, server):
        self.folder, self.server = folder, server
        self.dataset = shop(folder / "shop", services=3, incidents=2, requests_per_minute=4)
        (warm_up := FORKS.Process(target=int)).start()
        warm_up.join()
        started, undisturbed = time.monotonic(), self.study("undisturbed")
        finish(undisturbed)
        self.seconds = time.monotonic() - started
        self.results, self.sizes = results(undisturbed), sizes(undisturbed)
        self.calls = len(server.requests)

    def study(self, home, **changes):
        sections = {
            "home": home,
            "datasets": {"shop": self.dataset},
            "models": {"m": self.server.model()},
            "arms": [{"workflow": "straight-shot", "model": "m"}, {"workflow": "triage"}],
        }
        file = self.folder / f"{home}.yaml"
        file.write_text(json.dumps(sections | changes))
        self.server.requests.clear()
        return load_study(file)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with StandIn(latency=0.1) as server:
        server.handle_error = lambda *_: None  # Killed clients hang up.
        yield Bench(tmp_path_factory.mktemp("crashes"), server)


def test_twenty_kills_at_random_moments(bench):
    moments, kills, rounds = random.Random(0), 0, 0
    while kills < 20:
        rounds += 1
        study, kills_before = bench.study(f"killed-{rounds}"), kills
        while kills < 20:
            process = start(study)
            process.join(moments.uniform(0, bench.seconds / 3))
            if process.exitcode is not None:
                assert process.exitcode == 0
                break
            process.kill()
            process.join()
            kills += 1
            assert sizes(study).items() <= bench.sizes.items()
        finish(study)
        assert results(study) == bench.results
        # Only a call that was in flight at a kill is made again.
        assert len(bench.server.requests) <= bench.calls + kills - kills_before


def test_two_runs_at_once_share_the_work(bench):
    study = bench.study("twice")
    processes = [start(study), start(study)]
    while any(process.is_alive() for process in processes):
        assert sizes(study).items() <= bench.sizes.items()
        time.sleep(0.5)
    assert [process.exitcode for process in processes] == [0, 0]
    assert results(study) == bench.results
    assert len(bench.server.requests) == bench.calls


def test_a_full_disk(bench):
    study = bench.study("full")
    study.home.mkdir()
    small_disk = ["--dev-bind", "/", "/", "--size", str(64 << 20), "--tmpfs", str(study.home)]
    inside = [
        sys.executable,
        "-m",
        __name__,
        str(study.file),
        str(bench.folder / "undisturbed.yaml"),
    ]
    subprocess.run([program("bwrap"), *small_disk, *inside], cwd=ROOT, check=True)


def command(*words):
    """Its exit code and standard error. In this process, which saves the imports."""
    sys.argv[1:], code = map(str, words), None
    with redirect_stderr(io.StringIO()) as told:
        try:
            main()
        except SystemExit as stop:
            code = stop.code
    return code, told.getvalue()


def fill_the_disk(study, undisturbed):
    """Runs where the home is a small disk. It fills at the start, in ingestion and in the arms."""
    filler = study.home / "filler"

    def fail_with(room):
        filler.write_bytes(bytes(shutil.disk_usage(study.home).free - room))
        code, told = command("run", study.file)
        assert code == 1 and "space" in told and "Traceback" not in told, told
        assert sizes(study).items() <= sizes(undisturbed).items()
        filler.unlink()

    fail_with(0)
    fail_with(2_000_000)
    run_stages(stages_of("dataset"), study)
    prepared = sizes(study)
    fail_with(600_000)
    assert prepared.items() <= sizes(study).items()
    assert command("run", study.file)[0] == 0
    assert results(study) == results(undisturbed)


if __name__ == "__main__":
    fill_the_disk(*(load_study(Path(file)) for file in sys.argv[1:]))
