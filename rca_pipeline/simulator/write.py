"""A simulation as a folder that the pipeline reads like any other dataset."""

import shutil
import tempfile
from pathlib import Path
from typing import get_args

import yaml

from rca_pipeline.core.domain import FaultType, SystemFacts
from rca_pipeline.core.messages import UserError
from rca_pipeline.simulator.layouts import layout_named, write_rows
from rca_pipeline.simulator.scenario import FaultKind, HostFault, Scenario, Vocabulary
from rca_pipeline.simulator.simulation import Simulation
from rca_pipeline.sources.facts import FACTS_FILE

STUDY_FILE = "study.yaml"
FAULT_FREE_FILE = "fault_free.csv"
_ASIDE = ".simulating-"


def simulate(folder: Path, scenario: Scenario, layout: str = "market") -> Simulation:
    """Fill a new folder, whole or not at all. One that holds this very simulation stays as is."""
    chosen = layout_named(layout)
    simulation = Simulation(scenario, chosen.words)
    stamp = f"# Simulated in the {layout.casefold()} layout: {scenario}\n"
    facts_file = folder / FACTS_FILE
    if facts_file.is_file() and facts_file.read_bytes().startswith(stamp.encode()):
        return simulation
    for interrupted in folder.glob(f"{_ASIDE}*"):
        shutil.rmtree(interrupted)
    if folder.is_file() or any(folder.glob("*")):
        remedy = "Name a new folder, or delete this one."
        raise UserError("already holds something else", file=folder, remedy=remedy)

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_ASIDE, dir=folder) as name:
        aside = Path(name)
        chosen.write(simulation, aside)
        write_rows(aside / FAULT_FREE_FILE, ("start", "end"), simulation.fault_free)
        facts = _facts(chosen.words).model_dump(mode="json", exclude_defaults=True)
        (aside / FACTS_FILE).write_text(stamp + yaml.safe_dump(facts, sort_keys=False))
        study = {
            "datasets": {"simulated": {**chosen.dataset, "path": "."}},
            "arms": [{"workflow": "triage"}],
        }
        (aside / STUDY_FILE).write_text(yaml.safe_dump(study, sort_keys=False))
        # The stamp goes last: it says that the folder is complete.
        for entry in sorted(aside.iterdir(), key=lambda entry: entry.name == FACTS_FILE):
            entry.replace(folder / entry.name)
    return simulation


def _facts(words: Vocabulary) -> SystemFacts:
    def places(kind: FaultKind) -> tuple[str, ...]:
        if kind == "database":
            return ("Database",)
        if kind in get_args(HostFault):
            return ("Host",)
        return ("Service_Instance", "Service") if words.whole_services else ("Service_Instance",)

    types = [
        FaultType(name=name, entity_types=places(kind)) for kind, name in words.reasons.items()
    ]
    return SystemFacts(
        name="simulated",
        timezone=words.timezone,
        fault_types=tuple(types),
        candidate_types=tuple(dict.fromkeys(name for kind in types for name in kind.entity_types)),
        simulated=True,
    )
