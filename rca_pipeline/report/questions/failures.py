"""RQ3 and RQ4: which reasoning failures appear, what they cost, and how far their finders hold."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from rca_pipeline.annotation.auditor import known_failures
from rca_pipeline.core.files import digest
from rca_pipeline.report import sheets
from rca_pipeline.report.results import Results, select
from rca_pipeline.report.sheets import Answer, Cell, Field, Sheet
from rca_pipeline.report.wording import (
    REFERENCES,
    annotator_name,
    capitalised,
    counted,
    failure_name,
    listed,
    number,
    percent,
    subject,
)
from rca_pipeline.store.snapshot import Row
from rca_pipeline.store.tables import NO_MODEL, POOLED, SMALL_GROUP, THE_SIXTEEN

_MOST_NAMED = 3
_LEAST_PRECISION, _LEAST_RECALL, _FEWEST_POSITIVES = 0.8, 0.5, 10


def prevalence(results: Results) -> Answer:
    if not (rows := results.rows("rq3")):
        return Answer("Not measured: no attempt on this dataset has been assessed for failures.")
    return _by_annotator(results, rows, _prevalence)


def risks(results: Results) -> Answer:
    if not (rows := results.rows("rq4")):
        return Answer("Not measured: it takes scored attempts with a failure and others without.")
    return _by_annotator(results, rows, _risks)


def _by_annotator(
    results: Results, rows: list[Row], answer: Callable[[Results, str, list[Row]], Answer]
) -> Answer:
    """Annotators stay apart. One that is near chance, or saw little, does not get the summary."""
    warnings = results.near_chance
    names = sorted({row["annotator"] for row in rows}, key=lambda name: (name != "auditor", name))
    summaries: list[str] = []
    remarks: list[str] = []
    tables: list[Sheet] = []
    for index, name in enumerate(names, start=1):
        own = sheets.where(rows, annotator=name)
        found = answer(results, name, own)
        is_weak = name in warnings or all(row["small"] for row in own)
        (remarks if is_weak and summaries else summaries).append(warnings.get(name, found.summary))
        remarks += [] if name in warnings else found.remarks
        suffix = f": {annotator_name(name)}" + (" (near chance)" if name in warnings else "")
        tables += [
            replace(
                sheet,
                name=f"{sheet.name}-{index}",
                title=sheet.title + suffix,
                notes=[warnings[name]] if name in warnings else sheet.notes,
                folded=sheet.folded or (is_weak and index > 1),
            )
            for sheet in found.sheets
            if sheet.rows
        ]
    return Answer(" ".join(summaries), remarks, tables)


def reliability(results: Results, annotator: str, code: str) -> tuple[str, bool]:
    """How the annotator did on real transcripts with this code, and whether that is good enough."""
    real = (row for row in results.quality if row["reference"] != "planted")
    rows = sheets.where(real, annotator=annotator, code=code)
    if not (row := max(rows, key=lambda row: row["positives"], default=None)):
        return "not measured on real transcripts", True
    figures = f"precision {_two(row['precision'])}, recall {_two(row['recall'])}"
    if row["positives"] < _FEWEST_POSITIVES:
        return f"{figures}, but {counted(row['positives'], 'case')} cannot tell", True
    if (row["precision"] or 0) >= _LEAST_PRECISION and (row["recall"] or 0) >= _LEAST_RECALL:
        return figures, True
    return f"{figures}: it misses the goal of {_LEAST_PRECISION} and {_LEAST_RECALL}", False


def _named(results: Results, annotator: str, code: str, *asides: str) -> str:
    doubt = [] if reliability(results, annotator, code)[1] else ["by a rule that misses its goal"]
    return failure_name(code) + (f" ({', '.join([*asides, *doubt])})" if asides or doubt else "")


def _prevalence(results: Results, annotator: str, rows: list[Row]) -> Answer:
    """The summary is the first table in words, and takes no figure from elsewhere."""
    name, pool = (
        capitalised(annotator_name(annotator)),
        sheets.where(rows, model=POOLED, workflow=POOLED),
    )
    codes = sorted(sheets.where(pool, kind="code"), key=lambda row: -row["value"])
    overall = [*sheets.where(pool, kind="any"), *codes]
    apart = sheets.where(rows, model=NO_MODEL) and any(
        r["model"] not in (NO_MODEL, POOLED) for r in rows
    )
    whose = " of the arms with a model" if apart else ""

    def shares(chosen: list[Row]) -> str:
        return listed(
            _named(results, annotator, row["failure"], f"{percent(row['value'])} of {row['n']:,}")
            for row in chosen[:_MOST_NAMED]
        )

    proper = [row for row in codes if row["failure"] in THE_SIXTEEN]
    summary = f"{name} looked for {len(proper)} of the 16 reasoning failures."
    for row in sheets.where(pool, kind="any"):
        found = f"one in {percent(row['value'])} of" if row["found"] else "none in"
        summary += f" It found {found} {counted(row['n'], 'attempt')}{whose}"
        summary += ", a small group." if row["small"] else "."
    if seen := [row for row in proper if row["found"]]:
        summary += f" The most common, each among the attempts assessed for it: {shares(seen)}."
    if others := [row for row in codes if row["found"] and row not in proper]:
        summary += f" Outside the 16 it found {shares(others)}."
    remarks = []
    if unseen := [code for code in THE_SIXTEEN if not sheets.where(rows, failure=code)]:
        remarks.append(f"{name} did not look for {listed(unseen)}; they may be present too.")
    caption = f"The share of assessed attempts{whose} with each failure."
    heat = "The share of assessed attempts with each failure. A dash means not assessed."
    wider = "The share of assessed attempts with at least one failure of each category."
    tables = [
        Sheet("prevalence", "Prevalence", caption, _prevalence_fields(results, overall), overall),
        _shaded(results, "failures", "Failure heat map", heat, sheets.where(rows, kind="code")),
        _shaded(
            results,
            "categories",
            "Failure categories",
            wider,
            [row for row in rows if row["kind"] != "code"],
        ),
        _pairs(sheets.where(results.rows("rq3_pairs"), annotator=annotator)),
    ]
    return Answer(summary, remarks, tables)


def _prevalence_fields(results: Results, rows: list[Row]) -> list[Field]:
    axis = sheets.share_axis(row["high"] for row in rows)

    def failure(row: Row) -> Cell:
        name = "Any of the 16" if row["kind"] == "any" else failure_name(row["failure"])
        return Cell(name, link=_examples(results, row), tags=sheets.tags(row))

    def measured(row: Row) -> Cell:
        figures, is_sound = reliability(results, row["annotator"], row["failure"])
        text, _, doubt = figures.partition(": ")
        return Cell("" if row["kind"] == "any" else text, tags=() if is_sound else [doubt])

    return [
        Field("Failure", failure, kind="text"),
        Field(
            "Prevalence",
            lambda row: sheets.interval(axis, row["value"], row["low"], row["high"]),
            axis=axis,
        ),
        sheets.figure("Assessed", "n"),
        Field("How well it is found", measured, "on real transcripts", kind="text"),
    ]


def _examples(results: Results, row: Row) -> str:
    group = (row["annotator"], row["failure"], row["model"], row["workflow"])
    return examples_link(results, *group) if row["found"] else ""


def _shaded(results: Results, name: str, title: str, caption: str, records: list[Row]) -> Sheet:
    rows = sheets.pivot(
        sorted(records, key=lambda row: -row["n"]), ["model", "workflow"], "failure"
    )
    rows.sort(key=lambda row: [(row[key] != POOLED, row[key]) for key in ("model", "workflow")])
    singles = [row for row in rows if POOLED not in (row["model"], row["workflow"])]

    def is_news(row: Row) -> bool:
        """A pool with one member would only repeat it. The first table has the pool of all."""
        kept = {key: row[key] for key in ("model", "workflow") if row[key] != POOLED}
        return len(kept) == 2 or (len(kept) == 1 and len(sheets.where(singles, **kept)) > 1)

    def cell(row: Row) -> Cell:
        bounds = (percent(row["low"]), percent(row["high"]))
        link = _examples(results, row)
        return Cell(percent(row["value"]), link=link, bounds=bounds, shade=row["value"])

    fields = [
        sheets.label("Model", lambda row: row["model"], marks_small=True),
        sheets.label("Workflow", lambda row: row["workflow"]),
        sheets.figure("n", "n", detail="at most"),
    ]
    known = known_failures()
    for failure in sorted({row["failure"] for row in records}, key=str.casefold):
        detail = known[failure].name if failure in known else ""
        fields.append(Field(capitalised(failure), sheets.under(failure, cell), detail, kind="heat"))
    shown = list(filter(is_news, rows))
    return Sheet(name, title, caption, fields, shown, records, folded=name == "categories")


def _pairs(rows: list[Row]) -> Sheet:
    fields = [
        sheets.label("Failure", lambda row: failure_name(row["code"])),
        sheets.label("With", lambda row: failure_name(row["other_code"]), marks_small=True),
        sheets.figure("Together", "together"),
        sheets.figure("Of those with either", "jaccard", percent),
        sheets.figure("Lift", "lift", _two),
    ]
    caption = "Attempts that have both failures. Lift is 1 when the two are independent."
    rows.sort(key=lambda row: -row["jaccard"])
    return Sheet("together", "Failures that come together", caption, fields, rows, folded=True)


def _risks(results: Results, annotator: str, records: list[Row]) -> Answer:
    rows = sheets.where(records, metric=results.headline)
    rows.sort(key=lambda row: (row["small"], row["risk_difference"]))
    overall = sheets.where(rows, workflow=POOLED)
    name, what = annotator_name(annotator), subject(results.headline)
    sound = sheets.where(overall, small=False)
    if costly := [row for row in sound if row["high"] < 0]:
        worst, *others = sorted(costly, key=lambda row: row["code"] not in THE_SIXTEEN)
        summary = (
            f"Attempts in which {name} found {_named(results, annotator, worst['code'])} get the "
            f"{what} right in {percent(worst['rate_with'])} of cases, against "
            f"{percent(worst['rate_without'])} without it."
        )
        if others:
            names = listed(_named(results, annotator, row["code"]) for row in others)
            summary += f" Accuracy is also lower with {names}."
        summary += " That is an association, and need not be a cause."
    elif sound:
        summary = f"No failure that {name} found goes with lower {what} accuracy beyond doubt."
    else:
        summary = (
            f"Too few to tell: for each failure that {name} found, the attempts with it or those "
            f"without it cover under {SMALL_GROUP} original faults."
        )
    helpful = [failure_name(row["code"]) for row in sound if row["low"] > 0]
    remarks = (
        [f"Where {name} found {listed(helpful, 'or')}, accuracy is higher."] if helpful else []
    )
    split = sorted((row for row in rows if row not in overall), key=lambda row: row["code"])
    caption = (
        f"How often the {what} is right with and without each failure. These are associations, not "
        "causes: weaker models and harder incidents bring both failures and misses. The intervals "
        "are not corrected for the number of failures."
    )
    title, fields = "Hits with and without each failure", _risk_fields(results, sound or rows)
    forest = Sheet("risks", title, caption, fields, overall, records, ["score"])
    title = "Hits and failures by workflow"
    by_workflow = replace(forest, name="risks-by-workflow", title=title, rows=split, folded=True)
    return Answer(summary, remarks, [forest, by_workflow])


def _risk_fields(results: Results, fitted: list[Row]) -> list[Field]:
    """Intervals wider than those of `fitted` are cut off, or they would squeeze all the others."""

    def failure(row: Row) -> Cell:
        workflow = "" if row["workflow"] == POOLED else row["workflow"]
        link = examples_link(results, row["annotator"], row["code"], workflow=row["workflow"])
        return Cell(failure_name(row["code"]), workflow, link, sheets.tags(row))

    def ratio(row: Row) -> Cell:
        bounds = (row["relative_low"], row["relative_high"])
        return sheets.interval(sheets.RATIO_AXIS, row["relative_risk"], *bounds, zero=1)

    return [
        Field("Failure", failure, kind="text"),
        Field("With", lambda row: Cell(percent(row["rate_with"]), f"of {row['n_with']:,}")),
        Field(
            "Without", lambda row: Cell(percent(row["rate_without"]), f"of {row['n_without']:,}")
        ),
        sheets.change_field("Risk difference", "risk_difference", sheets.change_axis(fitted)),
        Field("Relative risk", ratio, "log scale", sheets.RATIO_AXIS),
    ]


def trust(results: Results) -> Answer | None:
    """For the whole study."""
    names = select(results.database, "SELECT DISTINCT annotator FROM assessments ORDER BY ALL")
    if results.dataset or not names:
        return None
    overall, remarks = sheets.where(results.quality, code="all"), []
    for annotator in (row["annotator"] for row in names):
        own = sheets.where(overall, annotator=annotator)
        kappas = [f"{_two(row['kappa'])} against {REFERENCES[row['reference']]}" for row in own]
        said = "has not been validated, so its error rate is unknown"
        if annotator.endswith("(recorded)"):
            said = "is imported from Riddell et al. Its findings are model-labelled"
        elif kappas:
            said = f"has a Cohen's κ of {listed(kappas)}"
        remarks.append(f"{capitalised(annotator_name(annotator))} {said}.")
    if sheets.where(overall, reference="planted"):
        remarks.append("Planted failures are plainer than real ones, so they flatter an annotator.")

    def failure(row: Row) -> Cell:
        name = "All" if row["code"] == POOLED else failure_name(row["code"])
        return Cell(name, tags=["near chance"] * row["near_chance"])

    fields = [
        sheets.label("Annotator", lambda row: row["annotator"]),
        sheets.label("Against", lambda row: REFERENCES[row["reference"]]),
        Field("Failure", failure, kind="text"),
        *(sheets.figure("Decisions", "n"), sheets.figure("Positives", "positives")),
        *(sheets.figure("Precision", "precision", _two), sheets.figure("Recall", "recall", _two)),
        sheets.figure("κ", "kappa", _two),
    ]
    caption = "Agreement with a reference. A κ of 0 is guessing, and 1 is perfect."
    tables = [
        Sheet("annotators", "Agreement", caption, fields, overall),
        Sheet(
            "annotators-by-code",
            "Agreement by failure",
            caption,
            fields,
            results.quality,
            folded=True,
        ),
    ]
    return Answer(" ".join(results.near_chance.values()), remarks, tables if overall else [])


def _two(value: float | None) -> str:
    return number(value, 2)


def examples_link(
    results: Results, annotator: str, failure: str, model: str = POOLED, workflow: str = POOLED
) -> str:
    """To the attempts behind one row of the table `rq3`, which must have found some."""
    page = results.page("examples", f"{annotator}\n{failure}")
    return f"{page}#{group_id(model, workflow)}"


@cache
def group_id(model: str, workflow: str) -> str:
    return f"g{digest(model, workflow)[:8]}"
