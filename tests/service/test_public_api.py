"""Only Dagster's public API is used, so that any release in the stated range works."""

import ast
import re
from importlib import import_module

import dagster as dg
import pytest
import yaml

from tests.support.needs import ROOT

SOURCES = [file for top in ("assets", "rca_pipeline") for file in (ROOT / top).rglob("*.py")]
BELOW_THE_TOP = re.compile(r"\bdagster\w*\.(?!yaml\b|lock\b)[a-z_]+[.:\s]")


def private_uses(source):
    tree, found = ast.parse(source), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [prefix + one.name for one in node.names]
            depth = 1 if prefix else 0
            found += [
                name
                for name in names
                if name.startswith("dagster") and (name.count(".") > depth or "._" in name)
            ]
        elif isinstance(node, ast.Constant) and BELOW_THE_TOP.search(f"{node.value} "):
            found.append(node.value)
        elif isinstance(node, ast.Attribute) and "import dagster" in source:
            owner, is_set = ast.unparse(node.value), isinstance(node.ctx, ast.Store)
            is_private = node.attr.startswith("_") and not node.attr.startswith("__")
            if owner == "dg" and (is_set or not hasattr(dg, node.attr)):
                found.append(f"dg.{node.attr}")
            elif (is_private and owner != "self") or (is_set and node.attr == "__class__"):
                found.append(f"{owner}.{node.attr}")
    return found


def test_no_private_name_is_imported_patched_or_named_in_a_setting():
    texts = {file.name: text for file in SOURCES if "dagster" in (text := file.read_text())}
    assert "history.py" in texts
    assert {name: uses for name, text in texts.items() if (uses := private_uses(text))} == {}
    for name in ("dagster.yaml", "workspace.yaml"):
        assert not BELOW_THE_TOP.search((ROOT / name).read_text())


def test_the_workspace_file_names_the_definitions_of_a_study(write_study, monkeypatch):
    study = write_study(datasets={"shop": {"format": "exports", "path": "."}})
    monkeypatch.setenv("RCA_STUDY", str(study.file))
    (place,) = yaml.safe_load((ROOT / "workspace.yaml").read_text())["load_from"]
    definitions = import_module(place["python_module"]["module_name"]).defs()
    assert definitions.resolve_assets_def("attempts").get_asset_spec().group_name == "inference"


@pytest.mark.parametrize(
    "line",
    [
        "from dagster._core.storage.event_log import SqliteEventLogStorage",
        "from dagster_dask.executor import DaskExecutor",
        "from dagster import _check",
        "settings = {'module': 'dagster._core.storage.noop_compute_log_manager'}",
        "run._replace(partitions_subset=None)",
        "context.__class__ = Patched",
        "dg.Executor = Patched",
    ],
)
def test_the_scan_finds_each_kind_of_private_use(line):
    assert private_uses(f"import dagster as dg\n{line}")
