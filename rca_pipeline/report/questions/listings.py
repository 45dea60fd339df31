"""The front page beyond the four questions: a dataset's incidents, the paper's findings, and
OpenRCA's own breakdowns.
"""

from collections import Counter
from collections.abc import Sequence

from rca_pipeline.core.text import shipped
from rca_pipeline.report import sheets
from rca_pipeline.report.questions.failures import reliability
from rca_pipeline.report.results import Results, select
from rca_pipeline.report.sheets import Answer, Cell, Field, Sheet
from rca_pipeline.report.wording import (
    ENDINGS,
    MISSING,
    capitalised,
    counted,
    listed,
    percent,
    points,
)
from rca_pipeline.scoring.verdict import verdict
from rca_pipeline.store.snapshot import Row
from rca_pipeline.store.tables import SMALL_GROUP

_ARMS_RIGHT = """
    SELECT incident, sum(value)::BIGINT || ' of ' || count(*) FROM scores
    WHERE dataset = ? AND metric = ? GROUP BY ALL
"""

_BREAKDOWNS = {
    "level": ("By level", ("all", "easy", "middle", "hard")),
    "task": ("By task", tuple(f"task_{number}" for number in range(1, 8))),
    "steps": ("By number of steps", ("up to 10", "over 10")),
    "execution": ("By execution failure", ("no failure", "failure")),
}
_ELEMENTS = ("time", "component", "reason")


def incidents(results: Results) -> Answer | None:
    if not results.dataset:
        return None
    right = dict(
        results.database.execute(_ARMS_RIGHT, [results.dataset, results.headline]).fetchall()
    )
    rows = [_incident(results, name, right.get(name)) for name in results.cases]
    if not rows:
        return Answer("This dataset has no incidents.")
    rows.sort(key=lambda row: row["start_time"], reverse=True)

    def link(row: Row) -> Cell:
        return Cell(row["incident"], link=results.page("incidents", row["incident"]))

    def start(row: Row) -> str:
        return f"{row['start_time'].astimezone(results.facts.zone):%Y-%m-%d %H:%M:%S}"

    def likely(row: Row) -> Cell:
        return Cell(row["likely_cause"] or MISSING, row["fault_type"])

    fields = [Field("Incident", link, kind="text")]
    if results.diagnoses:
        fields.append(Field("Likely cause", likely, kind="text"))
        fields.append(sheets.figure("Confidence", "confidence", percent))
    fields += [sheets.label("Start", start), sheets.label("True cause", lambda row: row["cause"])]
    fields.append(sheets.figure("Alerts", "alerts"))
    if right:
        fields.append(Field("Arms that are right", lambda row: Cell(row["arms_right"] or "")))
    caption = f"Newest first, with times in {results.facts.timezone}. Each has a page of its own."
    if arms := dict.fromkeys(row["arm"] for row in rows if row["arm"]):
        caption += f" The likely cause is that of {' or else '.join(arms)}."
    folded = sheets.LONG < len(rows) <= 2 * len(results.truths)
    return Answer(
        "", sheets=[Sheet("incidents", "All incidents", caption, fields, rows, folded=folded)]
    )


def _incident(results: Results, name: str, arms_right: str | None) -> Row:
    case, truths = results.cases[name], results.truths.get(name, ())
    labels = (
        "no fault"
        if truth.is_healthy
        else ": ".join(filter(None, (truth.location, truth.fault_type)))
        for truth in truths
    )
    arm, attempt = results.diagnoses.get(name, (None, None))
    first = attempt.hypotheses[0] if attempt and attempt.hypotheses else None
    return {
        "incident": name,
        "start_time": case.incident.start,
        "cause": "; ".join(labels) or "no label",
        "alerts": len(case.alerts),
        "arms_right": arms_right,
        "arm": arm and arm.key,
        "likely_cause": first.location if first else attempt and f"none: {ENDINGS[attempt.status]}",
        "fault_type": first.fault_type if first else "",
        "confidence": first and first.confidence and min(first.confidence, 0.99),
    }


def paper(results: Results) -> Answer | None:
    """None where the dataset has no labels, or no model has tried it."""
    if not (results.headline and any(arm.model for arm in results.arms)):
        return None
    data = shipped("report/templates/paper_findings.yaml")
    rows = [_beside(results, data["shared"], finding) for finding in data["findings"]]
    fields = [
        sheets.label("Question", lambda row: row["question"]),
        sheets.label("The paper found", lambda row: row["claim"]),
        Field("This study", lambda row: Cell(row["verdict"], row["doubt"]), kind="text"),
        Field("Its figure", _figure),
        sheets.label("Which is", lambda row: row["figure"]),
    ]
    caption = (
        "The findings of Riddell et al., in our words and by our tests. The study agrees or "
        "disagrees where its 95% interval lies wholly on one side, and any paired test passes."
    )
    counts = Counter(row["verdict"] for row in rows)
    summary = (
        f"Of {len(rows)} findings, this study agrees with {counts['agrees']}, disagrees with "
        f"{counts['disagrees']} and cannot tell for {counts['cannot tell']}."
    )
    return Answer(summary, sheets=[Sheet("paper", "Finding by finding", caption, fields, rows)])


def _beside(results: Results, shared: str, finding: Row) -> Row:
    query = f"{shared} {finding['query']}"
    found = select(results.database, query, results.dataset, finding.get("code", ""))
    own = found[0] if found else {}
    row = {name: finding[name] for name in ("question", "claim", "figure")}
    row |= {name: own.get(name) for name in ("value", "low", "high", "bar")}
    if None in (row["value"], row["bar"]):
        return row | {"verdict": "cannot tell", "doubt": f"It takes {finding['needs']}."}
    # Where there is no paired test, the interval alone decides.
    gap = {bound: own[bound] - own["bar"] for bound in ("low", "high")}
    side = verdict({**gap, "p_holm": own.get("p_holm", 0)})
    figures, is_sound = reliability(results, own.get("annotator", ""), finding.get("code", ""))
    doubt = "The corrected paired test does not pass." if side.startswith("may") else ""
    doubt = "It rests on a small group." if own.get("small") else doubt if is_sound else figures
    if doubt or side == "no clear difference":
        return row | {"verdict": "cannot tell", "doubt": doubt}
    agrees = (side == "ahead") == (finding["side"] == "above")
    return row | {"verdict": "agrees" if agrees else "disagrees", "doubt": ""}


def _figure(row: Row) -> Cell:
    if row["value"] is None:
        return Cell(MISSING)
    written = points if row["bar"] == 0 else percent
    bounds = (written(row["low"]), written(row["high"]))
    return Cell(written(row["value"]), f"against {written(row['bar'])}", bounds=bounds)


def benchmark(results: Results) -> Answer | None:
    """For one dataset, or for the whole study where it has several of the benchmark's."""
    if not results.dataset:
        rows = select(results.database, "FROM openrca_accuracy WHERE breakdown = 'overall'")
        names = list(dict.fromkeys(row["dataset"] for row in rows))
        if set(names) <= set(results.study.datasets):
            return None
        pooled = _sheet(results, "systems", "By system", rows, "dataset", names)
        return Answer("The datasets together, as the benchmark pools them.", sheets=[pooled])
    if not (rows := results.rows("openrca_accuracy")):
        return None
    elements = results.rows("openrca_elements")
    tables = [
        _sheet(results, name, title, records, "part", parts)
        for name, (title, parts) in _BREAKDOWNS.items()
        if (records := [row for row in rows if row["part"] in parts])
    ]
    tables.append(_sheet(results, "elements", "By element", elements, "element", _ELEMENTS))
    # The median is the benchmark's figure, but who is best is decided once, by the leaderboard.
    summary = "No configuration has run every query, so none is called best."
    if best := next((row for row in results.standings if row["rank"]), None):
        (overall,) = sheets.where(rows, configuration=best["arm"], breakdown="overall")
        own = sheets.where(elements, configuration=best["arm"])
        gains = (f"{points(row['gain'])} points for the {row['element']}" for row in own)
        summary = (
            f"By the median, the best configuration, {results.name(best)}, is correct on "
            f"{percent(overall['correct'])} of {counted(overall['n'], 'query', 'queries')} and "
            f"partly on {percent(overall['partial'])}. Its gain over chance is {listed(gains)}."
        )
    return Answer(summary, sheets=tables, caveats=results.caveats())


def _sheet(
    results: Results, name: str, title: str, records: list[Row], key: str, parts: Sequence[str]
) -> Sheet:
    """A row for each configuration, and a column for each of the `parts` under `key`."""
    rows = sheets.pivot(records, ["configuration"], key)
    for row in rows:
        row["arm"] = row["configuration"]
        row["small"] = any(part["n"] < SMALL_GROUP for part in row["by"].values())
    fields = [sheets.arm_field(results)]
    for part in parts:
        if own := sheets.where(records, **{key: part}):
            heading = part if key == "dataset" else capitalised(part.replace("_", " "))
            chance = f"chance {percent(own[0]['chance'])}" if key == "element" else ""
            fields.append(Field(heading, sheets.under(part, _cell), chance))
    caption = "The share of queries that are correct, and the share that are partly correct."
    if key == "element":
        caption = "Each element where it was asked, and its gain over chance in points."
    caption += " Each figure is the median of the replicates."
    return Sheet(f"openrca-{name}", title, caption, fields, rows, records)


def _cell(row: Row) -> Cell:
    if "gain" in row:
        return Cell(percent(row["value"]), f"gain {points(row['gain'])}, n = {row['n']}")
    return Cell(percent(row["correct"]), f"partly {percent(row['partial'])}, n = {row['n']}")
