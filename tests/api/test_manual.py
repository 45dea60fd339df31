"""The manual's page on Python works as written, and its map of packages is whole."""

import re

import pytest

import rca_pipeline as rca
from rca_pipeline.pipeline.stage import all_stages
from tests.support.needs import ROOT
from tests.support.ready_made import write_study


@pytest.mark.slow
def test_the_plugin_of_the_manual_runs(tmp_path):
    plugin = re.search(r"# mine.py\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1]
    arms = [{"workflow": "loudest", "count": ["alerts", "lines"]}]
    results = rca.run(write_study(tmp_path, {"mine.py": plugin}, plugins=["mine"], arms=arms))
    scored = results.sql("SELECT arm FROM accuracy WHERE metric = 'in-top-two' ORDER BY arm")
    assert list(scored["arm"]) == ["loudest", "loudest-count-lines"]
    assert results.sql("SELECT count(*) FROM findings WHERE code = 'TEAM-1'").item() == 6


def test_the_architecture_page_lists_each_package_with_its_stages():
    rows = re.findall(
        r"^\| `(\w+)` \|.*\|(.*)\|$", (ROOT / "docs/architecture.md").read_text(), re.M
    )
    listed = {package: stages.replace(" to ", " `rq2` `rq3` ") for package, stages in rows}
    folders = {path.name for path in (ROOT / "rca_pipeline").glob("[a-z]*/") if path.is_dir()}
    assert set(listed) == folders
    for name, stage in all_stages().items():
        assert f"`{name}`" in listed[stage.build.__module__.split(".")[1]]
