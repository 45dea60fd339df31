"""Early stopping, replayed on the recorded runs in many orders.

    python benchmarks/early_stopping.py data/shared/study

Only the runs of models compete. The rule was chosen on LA@1 of these same runs; the other two
scores had no part in that.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import yaml

from rca_pipeline.pipeline.stage import all_stages
from rca_pipeline.recorded.runs import read_recorded
from rca_pipeline.scoring.early_stopping import drops
from rca_pipeline.scoring.scores_stage import score_attempts
from rca_pipeline.store.cases import read_cases
from rca_pipeline.store.labels import read_truths
from rca_pipeline.study.running import EarlyStopping
from rca_pipeline.study.study import load_study
from tests.support.stages import run_stages

SYSTEMS = ("MicroSS", "Online-Boutique-cloudbed-1")
METRICS = ("LA@1", "TA@1", "LA@3")
CLOSE = 0.03


def recorded_scores(study, stored, system):
    """The original of each incident, and for each arm its score by metric and incident."""
    cases, truths = read_cases(stored.only(system)), read_truths(stored.only(system))
    arms = []
    for arm in (arm for name, arm in study.grid() if name == system):
        attempts = read_recorded(arm.recordings[system], [case.incident for case in cases])
        rows = score_attempts(attempts, cases, truths, is_recorded=True).scores
        arms.append({(row["metric"], row["incident"]): row["value"] for row in rows})
    return {case.incident.id: case.incident.original for case in cases}, arms


def replay(originals, arms, metric, seed):
    """The share of attempts used, and how far the leading survivor is behind the best arm."""
    order = EarlyStopping(seed=seed).shuffled(originals)
    scores = np.array([[arm[metric, incident] for incident in order] for arm in arms])
    dropped = drops(scores, [originals[one] for one in order], [len(order)] * len(arms))
    used = sum(dropped.get(row, len(order)) for row in range(len(arms))) / scores.size
    means = scores.mean(axis=1)
    return used, means.max() - np.delete(means, list(dropped)).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path, help="the folder that `rca fetch study` fills")
    parser.add_argument("--orders", type=int, default=200)
    options = parser.parse_args()
    folder = options.study.resolve()
    datasets = {one: {"format": "study", "path": str(folder), "system": one} for one in SYSTEMS}
    sections = {"datasets": datasets, "arms": [{"recorded": str(folder / "results" / "v4")}]}
    with tempfile.TemporaryDirectory() as home:
        (file := Path(home, "study.yaml")).write_text(yaml.safe_dump(sections))
        study = load_study(file)
        stored = run_stages([one for one in all_stages().values() if one.scope == "dataset"], study)
        print(f"{'system':28}{'score':7}arms  attempts used (most)  within 3 points")
        for system in SYSTEMS:
            originals, arms = recorded_scores(study, stored, system)
            for metric in METRICS:
                runs = [replay(originals, arms, metric, seed) for seed in range(options.orders)]
                used, behind = np.transpose(runs)
                print(
                    f"{system:28}{metric:7}{len(arms):4}{used.mean():15.1%} ({used.max():.0%})"
                    f"{np.mean(behind <= CLOSE):18.1%}"
                )


if __name__ == "__main__":
    main()
