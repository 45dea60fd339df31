"""The three sizes of SmolLM2 beside triage on TrainTicket, and the largest as a judge.

    python benchmarks/evaluation.py DATA FOLDER [--incidents 30] [--in-flight 4] [--threads N]

DATA holds `nezha`. It takes hours on two cores. Model calls are cached in FOLDER, so a stopped run
goes on where it was, and `rca show FOLDER/evaluation.yaml` prints the transcripts.
"""

import argparse
from pathlib import Path

import polars as pl
import yaml

import rca_pipeline as rca

SIZES = ("135M", "360M", "1.7B")
# On a CPU with bfloat16 instructions, these make the largest model about three times as fast.
SETTINGS = {"precision": "bf16", "flash_attention": False, "key_cache": "q8_0", "max_tokens": 400}
ARMS = [
    {"workflow": "triage"},
    {"workflow": ["straight-shot", "grounded"], "model": list(SIZES)},
    {"workflow": "react", "model": "1.7B", "max_steps": 4, "at_limit": "answer"},
]
QUERIES = (
    """PIVOT (SELECT arm, n, metric, round(value, 2) AS value FROM accuracy)
    ON metric IN ('LA@1', 'LA@3', 'TA@1', 'HA@1') USING first(value) ORDER BY arm""",
    "SELECT arm, status, count(*) AS attempts FROM attempts GROUP BY ALL ORDER BY ALL",
    "FROM annotator_quality",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--incidents", type=int, default=30)
    parser.add_argument("--in-flight", type=int, default=4)
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    settings = SETTINGS | {"in_flight": given.in_flight, "threads": given.threads}
    sections = {
        "datasets": {
            "trainticket": {"format": "nezha", "path": str(given.data.resolve() / "nezha")}
        },
        "models": {
            one: {"hf": f"HuggingFaceTB/SmolLM2-{one}-Instruct", **settings} for one in SIZES
        },
        "arms": ARMS,
        "judge": {"model": "1.7B", "sample": 1, "planted": 17, "max_findings": 2},
    }
    given.folder.mkdir(parents=True, exist_ok=True)
    (file := given.folder / "evaluation.yaml").write_text(yaml.safe_dump(sections))
    results = rca.run(file, limit=given.incidents)
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200):
        for query in QUERIES:
            print(results.sql(query))
