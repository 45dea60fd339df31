"""`run`, `results` and `diagnose`, as a notebook uses them."""

import subprocess
import sys

import polars as pl
import pytest

import rca_pipeline as rca
from tests.support.ready_made import blamed, write_study


def test_importing_it_loads_nothing_heavy_and_every_name_is_there():
    heavy = "{'dagster', 'duckdb', 'numpy', 'pandas', 'polars', 'pyarrow', 'pydantic'}"
    probe = f"import sys, rca_pipeline; sys.exit(str({heavy} & set(sys.modules)))"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True)
    assert loaded.stderr.strip() == "set()"
    assert {"run", "diagnose", "workflow", "LOGS"} < set(rca.__all__)
    assert all(getattr(rca, name) is not None for name in rca.__all__)


@pytest.mark.slow
def test_results_only_reads_and_run_builds(tmp_path):
    study = write_study(tmp_path, arms=[{"workflow": ["triage", "pagerank", "majority-vote"]}])
    assert rca.results(study).sql("FROM accuracy").is_empty()
    assert not (tmp_path / "out").exists()

    results = rca.run(study, arms="Majority Vote", limit=2)
    counts = results.sql("SELECT arm, count(*) AS n FROM attempts GROUP BY arm")
    assert isinstance(counts, pl.DataFrame)
    assert dict(counts.rows()) == {"triage": 2, "pagerank": 2, "majority-vote": 2}
    assert "partial" in results.status()["state"]

    assert set(rca.run(study).status()["state"]) == {"done"}
    assert [type(one) for one in results.attempts("shop", "triage")] == [rca.Attempt] * 3
    assert results.report.exists()
    with pytest.raises(rca.UserError, match="SHOW TABLES"):
        results.sql("FROM acuracy")


@pytest.mark.slow
def test_a_failed_arm_stops_no_other_and_is_raised_at_the_end(tmp_path):
    study = write_study(tmp_path, arms=[{"workflow": ["absent:run", "triage"]}])
    with pytest.raises(rca.UserError, match="no module 'absent'"):
        rca.run(study)
    assert blamed(rca.results(study), "triage")


@pytest.mark.slow
def test_a_function_redefined_in_a_notebook_runs_again(tmp_path):
    study = write_study(tmp_path, arms=[{"workflow": "in-a-cell"}])
    for place in ("web-0", "mail-0"):

        @rca.workflow
        def in_a_cell(case, arm, session, place=place):
            return [rca.Hypothesis(location=place)]

        assert blamed(rca.run(study), "in-a-cell") == place


def test_a_taken_name_is_refused():
    with pytest.raises(rca.UserError, match="already registered the workflow 'triage'"):
        rca.workflow("triage")(lambda case, arm, session: [])
