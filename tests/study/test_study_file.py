import contextlib
from datetime import date

import pytest
from hypothesis import given, strategies as st

from rca_pipeline.core.messages import UserError
from rca_pipeline.study.study import load_study

DATASETS = "datasets:\n  shop:\n    format: nezha\n    path: raw/café\n    days: [2023-01-29]\n"
MODELS = "models:\n  small: {gguf: a.gguf, temperature: 0.1}\n  big: {url: 'http://127.0.0.1/v1'}\n"
PLAIN = f"{DATASETS}{MODELS}arms:\n  - {{workflow: react, model: small}}\n"


def load(folder, content):
    file = folder / "study.yaml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_study(file)


def test_only_datasets_are_required_and_paths_are_relative_to_the_file(tmp_path):
    study = load(tmp_path, DATASETS + "    system: facts.yaml\n")
    spec = study.datasets["shop"]
    assert (study.home, spec.path) == (tmp_path / "out", tmp_path / "raw" / "café")
    assert (spec.system, spec.days) == (str(tmp_path / "facts.yaml"), (date(2023, 1, 29),))
    assert study.arms == {}


def test_lists_multiply_out_and_an_arm_listed_twice_runs_once(tmp_path):
    arms = """arms:
  - {workflow: [react, triage], model: [small, big], modalities: [all, no-logs]}
  - {workflow: react, model: small}
  - {workflow: triage, history: off, replicate: 2}
"""
    assert list(load(tmp_path, DATASETS + MODELS + arms).arms) == [
        *("react-small", "react-small-no-logs", "react-big", "react-big-no-logs"),
        *("triage", "triage-no-logs", "triage-history-off-r2"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        *(PLAIN.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")),
        *(PLAIN.replace("[2023-01-29]", day) for day in ("2023/01/29", "29.01.2023", "2023_01_29")),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n    ", "\n\t\t").replace("\n  ", "\n\t"),
        PLAIN.replace(": ", ":\xa0"),
        PLAIN.replace("format: nezha", "Format: Nezha").replace("react", "ReAct"),
        PLAIN.replace("raw/café", "“raw\\café”"),
        PLAIN.replace("0.1}", "1e-1}"),
        f"Our first study\n\n{PLAIN}",
        f"```yaml\n{PLAIN}```\n",
    ],
)
def test_every_way_of_typing_it_reads_the_same(tmp_path, content):
    assert load(tmp_path, content) == load(tmp_path, PLAIN)


def test_names_and_numbers_that_yaml_would_change_stay_as_typed(tmp_path):
    study = load(tmp_path, "datasets:\n  no: {format: gaia, path: 2023, system: 1.10, seed: 010}\n")
    spec = study.datasets["no"]
    assert (spec.path.name, spec.system, spec.seed) == ("2023", "1.10", 10)


def test_a_dataset_may_borrow_from_another(tmp_path):
    text = "datasets:\n  a: &a {format: nezha, path: x}\n  b: {<<: *a, detectors: paper}\n"
    assert load(tmp_path, text).datasets["b"].path.name == "x"


MULTIPLYING = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: holds no settings"),
        ("home: x\n", "'datasets' is required"),
        (DATASETS.replace("path", "pth"), "line 4, datasets.shop.pth: .* Did you mean 'path'"),
        (DATASETS.replace("nezha", "nezah"), "line 3, .* Did you mean 'nezha'"),
        (DATASETS + "    path: b\n", "line 6: 'path' is given twice"),
        (DATASETS + "    Path: b\n", "'path' is given twice"),
        (DATASETS.replace("01-29", "13-45"), "line 5, .* is not a date"),
        (DATASETS.replace("2023-01-29", "01/02/2023"), "day or the month"),
        (DATASETS + "    timezone: Europe/Berln\n", "line 6, .* Did you mean 'Europe/Berlin'"),
        (DATASETS + "    incidents: a.csv\n", "line 6, .* only the format 'exports'"),
        (DATASETS.replace("shop", "my shop"), "Try 'my-shop'"),
        ("datasets:\n  shop: telemetry\n", "line 2, datasets.shop: .* `key: value`"),
        (PLAIN.replace("model: small", "model: smal"), "line 10, .* Did you mean 'small'"),
        (PLAIN.replace(", model: small", ""), "'react' needs a model"),
        (PLAIN.replace("0.1}", "warm}"), "line 7, models.small.temperature"),
        (DATASETS + "   stray: [\n", "line 6: not valid YAML"),
        (DATASETS + "home: a\0\n", "line 6: holds a control character"),
        ("home: !!python/name:os.getcwd\n", "not valid YAML"),
        pytest.param("home: " + "[" * 5000, "nested more than 20 deep", id="deep"),
        ("home: &a [*a]\n", "nested more than 20 deep"),
        pytest.param(MULTIPLYING, "more than 200,000 values", id="aliases"),
    ],
)
def test_a_mistake_is_told_with_its_place(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, content)


@given(st.integers(0, len(PLAIN)), st.integers(0, 12), st.text("[]{}:,-&*!?|~'\n a1", max_size=4))
def test_any_slip_gives_a_study_or_a_message(tmp_path_factory, at, deleted, typed):
    with contextlib.suppress(UserError):
        study = load(tmp_path_factory.mktemp("slip"), PLAIN[:at] + typed + PLAIN[at + deleted :])
        assert study.datasets
