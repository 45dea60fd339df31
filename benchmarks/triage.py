"""Every model-free method on every labelled system, also with starts listed late and early.

    python benchmarks/triage.py DATA FOLDER [--systems petshop] [--methods triage baro] [--late 0 2]

DATA holds `study`, `nezha`, and under `metrics` any PetShop, Cloud-OpsBench or RCAEval folders.
The stores stay in FOLDER, so a rerun builds only what has changed.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any, cast

import yaml

from rca_pipeline.pipeline.stage import Job, Stage, all_stages
from rca_pipeline.sources.recognition import recognise
from rca_pipeline.store.database import Table
from rca_pipeline.store.store import Draft
from rca_pipeline.store.tables import DISTURBANCES, INCIDENTS
from rca_pipeline.study.arms import SOURCES, WORKFLOWS
from rca_pipeline.study.datasets import DatasetSpec
from rca_pipeline.study.study import load_study
from tests.support.stages import run_stages

METHODS = {
    "triage": {"workflow": "triage"},
    "triage-history-off": {"workflow": "triage", "history": "off"},
    **{
        name: {"workflow": name}
        for name in ("largest-shift", "n-sigma", "baro", "prism", "traversal", "pagerank")
    },
}
MINUTES_LATE = (0, 1, 2, -5)
_SCORES = """
    SELECT dataset, arm, n, value, chance, constant,
        (SELECT count(*) FROM attempts
         WHERE (dataset, arm, status) = (accuracy.dataset, accuracy.arm, 'error'))
    FROM accuracy WHERE metric = ?
"""


@dataclass(frozen=True)
class _Relisting:
    """A draft whose windows begin `late`. None ends earlier, or gets shorter, for it."""

    draft: Draft
    late: timedelta

    def __getattr__(self, name: str) -> Any:
        return getattr(self.draft, name)

    def add(self, table: Table, rows: Iterable[dict[str, Any]]) -> None:
        if table in (INCIDENTS, DISTURBANCES):
            moves = {"start_time": self.late, "end_time": max(self.late, timedelta())}
            rows = (row | {key: row[key] + by for key, by in moves.items()} for row in rows)
        self.draft.add(table, rows)


def _relisted(incidents: Stage, late: timedelta) -> Stage:
    def build(job: Job, draft: Draft) -> None:
        incidents.build(job, cast(Draft, _Relisting(draft, late)))

    # A stage is stale when the module of its `build`, or anything that it imports, has changed.
    build.__module__ = incidents.build.__module__
    return replace(incidents, build=build, inputs=lambda job: (incidents.inputs(job), str(late)))


def find_systems(data: Path) -> dict[str, DatasetSpec]:
    systems = {}
    for folder in (data / name for name in ("study", "nezha", "metrics") if (data / name).is_dir()):
        for spec in recognise(folder).values():
            own = spec.system or spec.path.name
            name = "nezha-trainticket" if spec.format == "nezha" else f"{spec.format}-{own}"
            systems[name.casefold().replace("_", "-")] = spec
    return systems


def measure(
    systems: Mapping[str, DatasetSpec], methods: Sequence[str], late: int, metric: str, folder: Path
) -> list[tuple[Any, ...]]:
    """The rows of `_SCORES`, with starts listed `late` minutes late."""
    raw = [name for name, spec in systems.items() if SOURCES[spec.format].has_telemetry]
    # Ready-made alerts were cut to the true windows, so they cannot be listed otherwise.
    names = raw if late else list(systems)
    arms = [
        METHODS[method] | {"datasets": able}
        for method in methods
        if (able := raw if WORKFLOWS[METHODS[method]["workflow"]].needs_telemetry else names)
    ]
    if not arms:
        return []
    datasets = {one: systems[one].model_dump(mode="json", exclude_defaults=True) for one in names}
    file = folder / f"late{late:+}" / "study.yaml"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(yaml.safe_dump({"datasets": datasets, "arms": arms}))
    study = load_study(file)
    _share(folder / "telemetry", study.home / "store" / "telemetry")
    stages = dict(all_stages())
    stages["incidents"] = _relisted(stages["incidents"], timedelta(minutes=late))
    needed = [
        one
        for one in stages.values()
        if one.scope == "dataset" or one.name in ("attempts", "scores")
    ]
    with run_stages(needed, study).connect() as database:
        return database.execute(_SCORES, [metric]).fetchall()


def _share(telemetry: Path, link: Path) -> None:
    """The telemetry is the same however the incidents are listed, so it is read once."""
    for folder in (telemetry, link.parent):
        folder.mkdir(parents=True, exist_ok=True)
    if not link.is_symlink():
        link.symlink_to(telemetry.resolve(), target_is_directory=True)


def as_markdown(rows: Sequence[tuple[Any, ...]], methods: Sequence[str]) -> str:
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for system, method, n, value, chance, constant, errors in sorted(rows):
        cells[system] |= {"n": str(n), "chance": f"{chance:.2f}", "constant": f"{constant:.2f}"}
        cells[system][method] = f"{value:.2f}" + f" ({errors} errors)" * bool(errors)
    columns = ["n", "chance", "constant", *methods]
    table = [["System", *columns], ["---"] * (1 + len(columns))]
    table += ([system, *(row.get(one, "") for one in columns)] for system, row in cells.items())
    return "\n".join(f"| {' | '.join(row)} |" for row in table)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--systems", nargs="+", default=[""], help="parts of their names")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--late", nargs="+", type=int, default=MINUTES_LATE, help="in minutes")
    parser.add_argument("--metric", default="LA@1")
    given = parser.parse_args()
    found = find_systems(given.data)
    systems = {name: found[name] for name in found if any(part in name for part in given.systems)}
    if not systems:
        parser.error(f"no such system in {given.data}; it has: {', '.join(found) or 'none'}")
    for late in given.late:
        rows = measure(systems, given.methods, late, given.metric, given.folder)
        listed = f"{abs(late)} min {'late' if late > 0 else 'early'}" if late else "as given"
        print(
            f"\n{given.metric}, starts {listed}\n\n{as_markdown(rows, given.methods)}", flush=True
        )


if __name__ == "__main__":
    main()
