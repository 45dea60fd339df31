"""A sample of transcripts for people to label, and their labels read back."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from rca_pipeline.annotation.annotator import AttemptKey
from rca_pipeline.annotation.taxonomy import CODES, FAILURES
from rca_pipeline.annotation.transcript import full_text
from rca_pipeline.core.domain import Attempt
from rca_pipeline.core.files import digest, write_atomically
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.text import printable
from rca_pipeline.core.typed_files import read_table

Labels = dict[str, list[str]]
"""The codes that people found, by transcript name. An empty list means clean."""

SHEET = "labels.csv"
_STORED = "labels.json"
_CODE = re.compile(r"(?:rf\W?)?(\d{1,2})")
_HOW_TO = "Write codes such as 'RF-01, RF-05', or 'none' for a clean transcript."


def name_prefix(key: AttemptKey) -> str:
    """It hides the model from the reader, and no spreadsheet takes it for a number."""
    return f"t-{digest(key)[:10]}"


def transcript_name(key: AttemptKey, attempt: Attempt) -> str:
    """It changes with the transcript, so a label never passes to a later run of the same arm."""
    return f"{name_prefix(key)}-{digest(full_text(attempt))[:4]}"


def export_sample(folder: Path, attempts: Mapping[AttemptKey, Attempt]) -> Path:
    sheet = folder / SHEET
    if sheet.exists():
        raise UserError("may hold someone's labels", file=sheet, remedy="Choose another folder.")
    named = {transcript_name(key, attempt): attempt for key, attempt in attempts.items()}
    for name, attempt in named.items():
        write_atomically(folder / "transcripts" / f"{name}.txt", printable(full_text(attempt)))
    write_atomically(folder / "guide.txt", _guide())
    with sheet.open("w", newline="", encoding="utf-8") as file:
        rows = ([name, "", ""] for name in sorted(named))
        csv.writer(file).writerows([["transcript", "failures", "notes"], *rows])
    return sheet


def read_sheet(file: Path) -> Labels:
    """A row whose failures are left empty is not labelled yet, which is not clean."""
    labels: Labels = {}
    table = read_table(file, required=["transcript", "failures"])
    for row in (row for row in table.rows if row["failures"]):
        name = row.need("transcript").casefold().removesuffix(".txt")
        try:
            codes = _codes(row["failures"])
        except ValueError as error:
            raise row.error("failures", str(error), _HOW_TO) from None
        if labels.setdefault(name, codes) != codes:
            raise row.error("transcript", f"{name} has other labels above", "Keep one row for it.")
    if not labels:
        raise UserError("no transcript is labelled", file=file, place="failures", remedy=_HOW_TO)
    return labels


def stored_labels(home: Path) -> Labels:
    file = home / _STORED
    try:
        return TypeAdapter(Labels).validate_json(file.read_bytes()) if file.exists() else {}
    except ValidationError:
        remedy = "Remove it, and run `rca labels import` again."
        raise UserError("is damaged", file=file, remedy=remedy) from None


def store_labels(home: Path, labels: Labels) -> None:
    """Beside those of other transcripts."""
    merged = TypeAdapter(Labels).dump_json(stored_labels(home) | labels, indent=1)
    write_atomically(home / _STORED, merged.decode())


def _codes(cell: str) -> list[str]:
    text = cell.casefold()
    if text.strip(".") in ("none", "clean"):
        return []
    codes = {f"RF-{int(number):02}" for number in _CODE.findall(text)}
    # Bare numbers will not do: a spreadsheet turns "1,10" into "1,1".
    is_list = re.fullmatch(rf"(?=rf)(?:{_CODE.pattern}(?!\d)(?:[\s,;./+&]|and)*)+", text)
    if not is_list or not codes.issubset(CODES):
        raise ValueError(f"'{cell}' is not a list of codes from {CODES[0]} to {CODES[-1]}")
    return sorted(codes)


def _guide() -> str:
    lines = (
        f"{failure.code} {failure.name}: the model {failure.definition}."
        for failure in FAILURES.values()
    )
    return (
        f"Read each file in transcripts/, and fill in its row of {SHEET}.\n{_HOW_TO}\n"
        "Leave a row empty if you did not read it. A wrong conclusion is not a failure in itself.\n"
        f"Then run: rca labels import STUDY {SHEET}\n\n" + "\n".join(lines) + "\n"
    )
