"""Two lists of the front page: a dataset's incidents, and the paper's findings beside its own."""

from collections import Counter

from rca_pipeline.report.questions.failures import reliability
from rca_pipeline.report.rendering import read_data
from rca_pipeline.report.results import Results, select
from rca_pipeline.report.sheets import LONG, Answer, Cell, Field, Sheet, figure, label
from rca_pipeline.report.wording import ENDINGS, MISSING, percent, points
from rca_pipeline.scoring.verdict import verdict
from rca_pipeline.store.snapshot import Row

_ARMS_RIGHT = """
    SELECT incident, sum(value)::BIGINT || ' of ' || count(*) FROM scores
    WHERE dataset = ? AND metric = ? GROUP BY ALL
"""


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
        fields.append(figure("Confidence", "confidence", percent))
    fields += [label("Start", start), label("True cause", lambda row: row["cause"])]
    fields.append(figure("Alerts", "alerts"))
    if right:
        fields.append(Field("Arms that are right", lambda row: Cell(row["arms_right"] or "")))
    caption = f"Newest first, with times in {results.facts.timezone}. Each has a page of its own."
    if arms := dict.fromkeys(row["arm"] for row in rows if row["arm"]):
        caption += f" The likely cause is that of {' or else '.join(arms)}."
    folded = LONG < len(rows) <= 2 * len(results.truths)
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
    data = read_data("paper_findings.yaml")
    rows = [_beside(results, data["shared"], finding) for finding in data["findings"]]
    fields = [
        label("Question", lambda row: row["question"]),
        label("The paper found", lambda row: row["claim"]),
        Field("This study", lambda row: Cell(row["verdict"], row["doubt"]), kind="text"),
        Field("Its figure", _figure),
        label("Which is", lambda row: row["figure"]),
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
