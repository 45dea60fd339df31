import shutil

import pytest

from rca_pipeline.pipeline.stage import stages_of
from rca_pipeline.study.study import load_study
from rca_pipeline_assets.history import dagster_home
from tests.support.service import shop
from tests.support.stages import run_stages


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """A simulated shop, and a home with its alerts, its graph and Dagster's empty databases."""
    folder = tmp_path_factory.mktemp("template")
    shop(folder / "shop", services=3, requests_per_minute=4)
    (folder / "study.yaml").write_text("datasets: {shop: {format: openrca, path: shop}}")
    run_stages(stages_of("dataset"), study := load_study(folder / "study.yaml"))
    dagster_home(study)
    return folder


@pytest.fixture
def unread_shop(template, tmp_path):
    """The `datasets` of a study in `tmp_path`. It has four incidents."""
    for name in ("shop", "out/dagster"):
        shutil.copytree(template / name, tmp_path / name)
    return {"shop": {"format": "openrca", "path": str(tmp_path / "shop")}}


@pytest.fixture
def read_shop(template, unread_shop, tmp_path):
    """The same, with the dataset's own stages done."""
    shutil.copytree(template / "out/store", tmp_path / "out/store")
    return unread_shop
