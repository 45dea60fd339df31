"""`rca diagnose` on TrainTicket: whether it agrees with `rca run`, and its speed.

    python benchmarks/diagnose.py agreement NEZHA FOLDER
    python benchmarks/diagnose.py speed NEZHA EARLIER_CHECKOUT

The labels give the times to ask about and the answers to compare with. Diagnosis never sees them.
"""

import os
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path
from statistics import median

import yaml

import rca_pipeline as rca
from rca_pipeline.diagnosis.request import find_source
from rca_pipeline.sources.ingest import open_telemetry

COMMAND = [sys.executable, "-P", "-c", "from rca_pipeline_assets.cli.main import main; main()"]


def episodes(nezha: Path) -> list[rca.Episode]:
    with open_telemetry(source := find_source(nezha)) as database:
        return sorted(source.labels(database).episodes, key=lambda e: e.start)


def agreement(nezha: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    sections = {
        "datasets": {"d": {"format": "nezha", "path": str(nezha)}},
        "arms": [{"workflow": "triage", "history": "off"}],
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(sections))
    firsts = "SELECT incident, location FROM hypotheses WHERE rank = 1"
    by_run = dict(rca.run(folder / "study.yaml").sql(firsts).rows())
    same = right = declined = 0
    for episode in (asked := episodes(nezha)):
        minutes = (episode.end - episode.start) // timedelta(minutes=1)
        causes = rca.diagnose(nezha, episode.start, minutes=minutes).causes
        first = causes[0].location if causes else None
        same += first == by_run.get(episode.id)
        right += first == episode.truths[0].location
        declined += not causes
    print(f"Of {len(asked)}: {same} as `rca run` has it, {right} right, {declined} declined")


def speed(nezha: Path, earlier: Path) -> None:
    """The last incident of each day has the most data before it. Each time is a median of three."""
    for start in {episode.start.date(): episode.start for episode in episodes(nezha)}.values():
        trees = (Path.cwd(), earlier)
        runs = [[_seconds(tree, nezha, str(start)) for tree in trees] for _ in range(3)]
        now, then = map(median, zip(*runs, strict=True))
        print(f"{start}: {now:.1f} s, {now / then:.2f} of the earlier checkout's time")


def _seconds(checkout: Path, nezha: Path, start: str) -> float:
    paths = {"PYTHONPATH": f"{checkout}{os.pathsep}{checkout / 'assets'}"}
    started = time.perf_counter()
    command = [*COMMAND, "diagnose", str(nezha), "--at", start]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | paths)
    return time.perf_counter() - started


if __name__ == "__main__":
    part = {"agreement": agreement, "speed": speed}[sys.argv[1]]
    part(*(Path(path).resolve() for path in sys.argv[2:]))
