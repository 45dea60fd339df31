"""The three sizes of SmolLM2 beside triage on TrainTicket, and the largest as a judge.

    python benchmarks/evaluation.py DATA FOLDER [--sizes 1.7B] [--parts grounded judge]

DATA holds `nezha`. It takes hours on two cores. Model calls are cached in FOLDER, so a stopped run
goes on where it was, and `rca show FOLDER/evaluation.yaml` prints the transcripts.
"""

import argparse
from pathlib import Path

import polars as pl
import yaml

import rca_pipeline as rca

PRECISIONS = {"135M": "q8_0", "360M": "q8_0", "1.7B": "q4_0"}
SIZES = tuple(PRECISIONS)
LARGEST = SIZES[-1]
PARTS = ("straight-shot", "grounded", "react", "judge")
REACT = {"workflow": "react", "model": LARGEST, "max_steps": 4, "at_limit": "answer"}
JUDGE = {"model": LARGEST, "sample": 1, "planted": 17, "max_findings": 2}
QUERIES = (
    """PIVOT (SELECT arm, n, metric, round(value, 2) AS value FROM accuracy)
    ON metric IN ('LA@1', 'LA@3', 'TA@1', 'HA@1', 'PA@3') USING first(value) ORDER BY arm""",
    "SELECT arm, value, low, high FROM accuracy WHERE metric = 'LA@1' ORDER BY arm",
    """SELECT arm, count(*) FILTER (status = 'ok') AS answered,
        round(avg(prompt_tokens)) AS prompt_tokens, round(avg(completion_tokens)) AS written,
        sum((provenance ->> 'replies_cut_off')::INT) AS replies_cut_off
    FROM attempts GROUP BY arm ORDER BY arm""",
    """PIVOT (SELECT DISTINCT arm, incident, code FROM findings WHERE annotator = 'auditor')
    ON code USING count(incident) ORDER BY arm""",
    "FROM annotator_quality WHERE annotator <> 'auditor'",
)


def study(given: argparse.Namespace) -> dict[str, object]:
    settings = {"max_tokens": 400, "key_cache": "q8_0", "flash_attention": False, **given.settings}
    arms = [{"workflow": one, "model": given.sizes} for one in PARTS[:2] if one in given.parts]
    return {
        "datasets": {
            "trainticket": {"format": "nezha", "path": str(given.data.resolve() / "nezha")}
        },
        "models": {
            size: {"hf": f"HuggingFaceTB/SmolLM2-{size}-Instruct", "precision": kind, **settings}
            for size, kind in PRECISIONS.items()
        },
        "arms": [{"workflow": "triage"}, *arms, *([REACT] if "react" in given.parts else [])],
        **({"judge": JUDGE} if "judge" in given.parts else {}),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--incidents", type=int, default=30)
    parser.add_argument("--settings", type=yaml.safe_load, default={}, help="as {in_flight: 4}")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    (file := given.folder / "evaluation.yaml").write_text(yaml.safe_dump(study(given)))
    results = rca.run(file, limit=given.incidents)
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200):
        for query in QUERIES:
            print(results.sql(query))
