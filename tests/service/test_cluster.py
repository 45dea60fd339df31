"""A Dask scheduler with two worker processes, on loopback."""

import dagster as dg
import pytest

import rca_pipeline as rca
from rca_pipeline.core.messages import UserError
from rca_pipeline_assets.cli.study_run import run_study
from tests.support.cli import RCA
from tests.support.daemon import Daemon
from tests.support.needs import SMALL_MODEL
from tests.support.service import cluster, eventually, free_port, results, running

pytestmark = pytest.mark.service


def workers_with_incidents(client):
    busy = client.processing()
    return [
        worker for worker, tasks in busy.items() if any("incidents_of" in str(one) for one in tasks)
    ]


@pytest.mark.model
def test_a_cluster_that_loses_a_worker_agrees_with_a_local_run(write_study, read_shop, tmp_path):
    model = {"hf": SMALL_MODEL, "max_tokens": 12, "threads": 1, "strict": True, "temperature": 0.7}
    sections = {
        "datasets": read_shop,
        "models": {"small": model},
        "arms": [{"workflow": "straight-shot", "model": "small"}],
    }
    record = tmp_path / "shop" / "record.csv"
    record.write_text("".join(record.read_text().splitlines(keepends=True)[:4]))
    local = rca.run(write_study(**sections).file).study
    with cluster(tmp_path) as (address, client, workers):
        engine = {"dask": address, "incidents_per_task": 1}
        shared = write_study(home="shared", engine=engine, **sections)
        with running(RCA, "run", shared.file) as run:
            calls = shared.home / "cache" / "calls"

            def is_part_way():
                assert run.poll() is None
                return any(calls.rglob("*.json")) and len(workers_with_incidents(client)) == 2

            eventually(is_part_way)
            workers[0].kill()
            assert run.wait(600) == 0
        assert results(shared) == results(local)
        assert all(results(local)[table] for table in (0, 1, 3))

        sections["arms"] += [{"workflow": "triage"}]
        shared = write_study(home="shared", engine=engine, **sections)
        with dg.DagsterInstance.ephemeral() as instance:
            assert Daemon(shared, instance).launch("run_arm", "triage|shop").success
        tasks = client.run_on_scheduler(lambda dask_scheduler: str(dask_scheduler.transition_log))
        assert "incidents_of_triage" in tasks, "a run launched from the UI is built there too"


def test_a_scheduler_that_is_not_there_is_named(write_study, unread_shop, monkeypatch):
    monkeypatch.setattr("rca_pipeline.pipeline.building._CONNECT_SECONDS", 0.2)
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(UserError, match=f"no Dask scheduler answers at {address}"):
        run_study(write_study(datasets=unread_shop, engine={"dask": address}))
