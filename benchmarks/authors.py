"""Whether `baro` and `n-sigma` rank as their authors' packages do.

    pip install --no-deps --target /tmp/authors fse-baro rcaeval
    PYTHONPATH=/tmp/authors:. python benchmarks/authors.py DATA FOLDER [--every N] [--record]

The packages read Cloud-OpsBench's files in DATA themselves; we read them into a store in FOLDER.
`--record` also saves their rankings of the seeded tables, which the tests hold us to.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from importlib import import_module, metadata
from pathlib import Path
from typing import Any
from unittest.mock import Mock

import yaml

from rca_pipeline.pipeline.stage import all_stages
from rca_pipeline.sources.benchmarks.cloudops import CloudOpsSource
from rca_pipeline.store.cases import read_cases
from rca_pipeline.study.arms import Arm
from rca_pipeline.study.study import load_study
from rca_pipeline.workflows.baselines import baro, n_sigma
from tests.support.stages import run_stages

RECORDED = Path(__file__).parents[1] / "tests" / "triage" / "authors_rankings.json"
# The packages import these for plots and for other methods, and neither ranker calls them.
_UNUSED = (
    "matplotlib",
    "matplotlib.pyplot",
    *(f"RCAEval.e2e.{m}" for m in ("rcd", "mmrcd", "torai")),
)


def their_rankings(table: Any, start: float) -> dict[tuple[str, str], list[str]]:
    """By package and method, the services in order. `table` is a pandas frame."""
    sys.modules.update({name: Mock() for name in _UNUSED})
    fse, rcaeval = import_module("baro.root_cause_analysis"), import_module("RCAEval.e2e")
    rankers = {
        ("fse-baro", "baro"): ("baro", fse.robust_scorer),
        ("fse-baro", "n-sigma"): ("baro", fse.nsigma),
        ("rcaeval", "baro"): ("RCAEval", import_module("RCAEval.e2e.baro").baro),
        ("rcaeval", "n-sigma"): ("RCAEval", rcaeval.nsigma),
    }
    rankings = {}
    with tempfile.TemporaryDirectory() as scratch:
        table.to_csv(file := f"{scratch}/data.csv", index=False)
        for key, (package, rank) in rankers.items():
            data = import_module(f"{package}.utility").read_data(file)
            columns = rank(data, start, dataset="any")["ranks"]
            rankings[key] = list(dict.fromkeys(name.partition("_")[0] for name in columns))
    return rankings


def compare(data: Path, folder: Path, every: int) -> None:
    pandas = import_module("pandas")
    systems = sorted((data / "metrics" / "cloudops").glob("*/"))
    datasets = {one.name: {"format": "cloudops", "path": str(one)} for one in systems}
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / "study.yaml"
    file.write_text(yaml.safe_dump({"datasets": datasets, "arms": [{"workflow": "baro"}]}))
    study = load_study(file)
    snapshot = run_stages(
        [all_stages()[name] for name in ("telemetry", "incidents", "graph")], study
    )
    agreed, total = Counter[tuple[str, str]](), 0
    for name, spec in study.datasets.items():
        cases = read_cases(snapshot.only(name))
        pairs = list(zip(cases, CloudOpsSource(spec).recordings, strict=True))
        for case, recording in pairs[::every]:
            table = pandas.read_csv(recording.files[0])
            table["time"] = [pandas.Timestamp(one, tz="UTC").timestamp() for one in table["time"]]
            table = table.rename(columns=lambda column: "_".join(column.rsplit("-", 1)))
            ours = {"baro": baro(case, Arm("baro")), "n-sigma": n_sigma(case, Arm("n-sigma"))}
            for key, theirs in their_rankings(table, case.incident.start.timestamp()).items():
                first = [service for service in theirs if service in case.candidates][:3]
                agreed[key] += first == [one.location for one in ours[key[1]].hypotheses]
            total += 1
    for (package, method), count in agreed.items():
        version = metadata.version(package)
        print(f"{method}: the same first three as {package} {version} in {count} of {total} cases")


def record() -> None:
    pandas, seeded = import_module("pandas"), import_module("tests.triage.seeded_metrics")
    recorded: dict[str, list[str]] = {}
    for seed in seeded.SEEDS:
        table = pandas.DataFrame(seeded.seeded_table(seed))
        for (package, method), services in their_rankings(table, seeded.START.timestamp()).items():
            key = f"{method} of {package} {metadata.version(package)}"
            recorded.setdefault(key, []).append(" ".join(services[:3]))
    RECORDED.write_text(json.dumps(recorded, indent=1) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--every", type=int, default=1, help="compare only every nth case")
    given = parser.parse_args()
    if given.record:
        record()
    compare(given.data.resolve(), given.folder, given.every)
