"""The auditor's precision and recall on the model-labelled sample of recorded transcripts.

    python -m benchmarks.auditor_quality STUDY [--sample development] [--write]

STUDY is the folder that holds the study's `data` and `results`. Change a rule with an eye on the
development sample alone. `--write` stores the shut sample's counts, which every report shows.
"""

import argparse
from dataclasses import asdict
from pathlib import Path

import yaml

from benchmarks.auditor_sample import KEY, SAMPLES, recorded_attempts
from rca_pipeline.annotation.auditor import audit
from rca_pipeline.annotation.findings import CODES
from rca_pipeline.annotation.validation.agreement import MEASURED, agreement_by_code
from rca_pipeline.core.typed_files import read_table

LABELLED = CODES[1:]
"""RF-00 is none of the study's failures, and was not labelled."""
_HEADING = (
    "# The auditor on 60 model-labelled transcripts. benchmarks/auditor_quality.py writes it.\n"
)


def labels(sample):
    table = read_table(
        Path(__file__).parent / "auditor" / f"{sample}.csv", [*KEY, "model_labelled_codes"]
    )
    return {
        tuple(row[name] for name in KEY): row["model_labelled_codes"].split() for row in table.rows
    }


def measure(source, sample):
    labelled = labels(sample)
    found = {
        key: audit(case, attempt, only=LABELLED)
        for key, case, attempt in recorded_attempts(source, only=labelled)
    }
    return agreement_by_code(
        (found[key].codes, found[key].found, labelled[key]) for key in labelled
    )


def store(by_code):
    counted = {code: asdict(cells) for code, cells in by_code.items()}
    MEASURED.write_text(_HEADING + yaml.safe_dump(counted, default_flow_style=None))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", type=Path)
    parser.add_argument("--sample", choices=SAMPLES, default="shut")
    parser.add_argument("--write", action="store_true")
    given = parser.parse_args()
    if given.write and given.sample != "shut":
        parser.error("only the shut sample's figures are shipped")
    by_code = measure(given.study.resolve(), given.sample)
    print("code   assessed labelled found precision recall")
    for code, cells in by_code.items():
        shares = (
            "-" if share is None else f"{share:.2f}" for share in (cells.precision, cells.recall)
        )
        counts = f"{cells.n:8} {cells.positives:8} {cells.hits + cells.false_alarms:5}"
        print(f"{code:6} {counts} {next(shares):>9} {next(shares):>6}")
    if given.write:
        store(by_code)
