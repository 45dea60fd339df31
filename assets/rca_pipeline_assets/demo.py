"""The demo's files: simulated telemetry and a study of it."""

from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from rca_pipeline.core.files import write_atomically
from rca_pipeline.core.messages import UserError

DEFAULT_HOME = Path("rca-demo")


def prepare_demo(home: Path) -> Path:
    """Returns the study file. One that is already there keeps its edits."""
    from rca_pipeline.simulator.scenario import TINY
    from rca_pipeline.simulator.write import simulate

    study_file, telemetry = home / "study.yaml", home / "simulated"
    if home.is_file() or (study_file.exists() and not telemetry.exists()):
        problem = "is a file" if home.is_file() else "holds a study that is not the demo's"
        raise UserError(problem, file=home, remedy="Choose another folder with --home.")
    simulate(telemetry, replace(TINY, incidents=3))
    if not study_file.exists():
        template = files("rca_pipeline_assets") / "demo_study.yaml"
        write_atomically(study_file, template.read_text(encoding="utf-8"))
    return study_file
