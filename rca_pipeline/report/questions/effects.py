"""RQ2, which modality matters, and the same paired comparison for the other factors."""

from collections.abc import Iterator

from rca_pipeline.report import sheets
from rca_pipeline.report.results import Results
from rca_pipeline.report.wording import capitalised, counted, p_value, percent, points, subject
from rca_pipeline.scoring.verdict import HEADLINES, verdict
from rca_pipeline.store.snapshot import Row
from rca_pipeline.store.tables import POOLED

_PAIRED = "The change in accuracy at the first try, on the incidents that both arms of a pair ran."
_EFFECTS = {
    "ahead": "raises {} by {:.1f} points",
    "may be ahead": "may raise {} by {:.1f} points",
    "no clear difference": "makes no clear difference to {}",
    "may be behind": "may lower {} by {:.1f} points",
    "behind": "lowers {} by {:.1f} points",
}


def answer(results: Results) -> sheets.Answer:
    if not (rows := results.rows("rq2")):
        return sheets.Answer(
            "Not measured. It takes two scored arms that differ only in a modality: add "
            "modalities: [all, no-logs, no-metrics, no-traces] to an arm."
        )
    pooled, sentences = sheets.where(rows, arm=POOLED), []
    for metric in HEADLINES:
        if own := sorted(sheets.where(pooled, metric=metric), key=lambda row: row["difference"]):
            doubts = ", ".join(dict.fromkeys(tag for row in own for tag in sheets.tags(row)))
            claims = "; ".join(_effect(row, "it").removesuffix(" to it") for row in own)
            sentences.append(f"{subject(metric)} accuracy{doubts and f' ({doubts})'}: {claims}.")
    remarks = [
        f"{capitalised(_change(row))}.{_reserved(row)}"
        for row in sheets.where(pooled, metric=results.headline)
        if _reserved(row)
    ]
    tables = list(effect_sheets(results, "rq2", "modalities", "Modality effects"))
    return sheets.Answer(" ".join(map(capitalised, sentences)), remarks, tables)


def factor_remarks(results: Results) -> Iterator[str]:
    for row in sheets.where(results.rows("rq1_factors"), arm=POOLED, metric=results.headline):
        claim = capitalised(_effect(row, f"{subject(row['metric'])} accuracy"))
        bounds = f"{points(row['low'])} to {points(row['high'])} points"
        yield f"{claim} ({bounds}, over {counted(row['pairs'], 'pair')} of arms).{_reserved(row)}"


def _reserved(row: Row) -> str:
    """What a reader must know before believing a comparison."""
    text = f" This comparison is confounded. {row['confounds']}" if row["confounds"] else ""
    if row["left_out"]:
        text += f" It leaves out {counted(row['left_out'], 'score')} that only one side has."
    return text


def _effect(row: Row, score: str) -> str:
    return f"{_change(row)} {_EFFECTS[verdict(row)].format(score, 100 * abs(row['difference']))}"


def _change(row: Row) -> str:
    if row["factor"] == "modalities":
        return f"leaving out {row['level'].removeprefix('no-')}"
    if row["factor"] == "workflow":
        return f"using {row['level']} in place of straight-shot"
    return f"setting {row['factor'].replace('_', ' ')} to {row['level']}"


def effect_sheets(results: Results, table: str, name: str, title: str) -> Iterator[sheets.Sheet]:
    records = results.rows(table)
    pools, pairs = (
        sheets.where(records, arm=POOLED),
        [row for row in records if row["arm"] != POOLED],
    )
    if rows := [row for metric in HEADLINES for row in sheets.where(pools, metric=metric)]:
        fields = [sheets.label("Change", lambda row: capitalised(_change(row)), marks_small=True)]
        fields += [*_effect_fields(rows), sheets.figure("Pairs", "pairs")]
        caption = f"{_PAIRED} Pairs are pooled; the raw rows have every score."
        yield sheets.Sheet(name, title, caption, fields, rows, pools, ["score"])
    if rows := [row for metric in HEADLINES for row in sheets.where(pairs, metric=metric)]:
        fields = [sheets.arm_field(results), sheets.label("Change", _change), *_effect_fields(rows)]
        caption = f"{_PAIRED} The p-values are corrected for the rows of this table."
        title += ", arm by arm"
        yield sheets.Sheet(f"{name}-by-arm", title, caption, fields, rows, pairs, folded=True)


def _effect_fields(rows: list[Row]) -> list[sheets.Field]:
    return [
        sheets.label("Accuracy of", lambda row: subject(row["metric"])),
        sheets.figure("Before", "before", percent),
        sheets.figure("After", "after", percent),
        sheets.change_field("Difference", "difference", sheets.change_axis(rows)),
        sheets.figure("Corrected p", "p_holm", p_value),
        sheets.figure("n", "n"),
    ]
