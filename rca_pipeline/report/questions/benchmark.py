"""OpenRCA's own breakdowns. Every figure is the median of a configuration's replicates."""

from collections.abc import Sequence

from rca_pipeline.report.results import Results, select
from rca_pipeline.report.sheets import Answer, Cell, Field, Sheet, arm_field, pivot, under, where
from rca_pipeline.report.wording import capitalised, counted, listed, percent, points
from rca_pipeline.store.snapshot import Row
from rca_pipeline.store.tables import SMALL_GROUP

_BREAKDOWNS = {
    "level": ("By level", ("all", "easy", "middle", "hard")),
    "task": ("By task", tuple(f"task_{number}" for number in range(1, 8))),
    "steps": ("By number of steps", ("up to 10", "over 10")),
    "execution": ("By execution failure", ("no failure", "failure")),
}
_ELEMENTS = ("time", "component", "reason")


def answer(results: Results) -> Answer | None:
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
    sheets = [
        _sheet(results, name, title, records, "part", parts)
        for name, (title, parts) in _BREAKDOWNS.items()
        if (records := [row for row in rows if row["part"] in parts])
    ]
    sheets.append(_sheet(results, "elements", "By element", elements, "element", _ELEMENTS))
    # The median is the benchmark's figure, but who is best is decided once, by the leaderboard.
    summary = "No configuration has run every query, so none is called best."
    if best := next((row for row in results.standings if row["rank"]), None):
        (overall,) = where(rows, configuration=best["arm"], breakdown="overall")
        own = where(elements, configuration=best["arm"])
        gains = (f"{points(row['gain'])} points for the {row['element']}" for row in own)
        summary = (
            f"By the median, the best configuration, {results.name(best)}, is correct on "
            f"{percent(overall['correct'])} of {counted(overall['n'], 'query', 'queries')} and "
            f"partly on {percent(overall['partial'])}. Its gain over chance is {listed(gains)}."
        )
    return Answer(summary, sheets=sheets, caveats=results.caveats())


def _sheet(
    results: Results, name: str, title: str, records: list[Row], key: str, parts: Sequence[str]
) -> Sheet:
    """A row for each configuration, and a column for each of the `parts` under `key`."""
    rows = pivot(records, ["configuration"], key)
    for row in rows:
        row["arm"] = row["configuration"]
        row["small"] = any(part["n"] < SMALL_GROUP for part in row["by"].values())
    fields = [arm_field(results)]
    for part in parts:
        if own := where(records, **{key: part}):
            heading = part if key == "dataset" else capitalised(part.replace("_", " "))
            chance = f"chance {percent(own[0]['chance'])}" if key == "element" else ""
            fields.append(Field(heading, under(part, _cell), chance))
    caption = "The share of queries that are correct, and the share that are partly correct."
    if key == "element":
        caption = "Each element where it was asked, and its gain over chance in points."
    caption += " Each figure is the median of the replicates."
    return Sheet(f"openrca-{name}", title, caption, fields, rows, records)


def _cell(row: Row) -> Cell:
    if "gain" in row:
        return Cell(percent(row["value"]), f"gain {points(row['gain'])}, n = {row['n']}")
    return Cell(percent(row["correct"]), f"partly {percent(row['partial'])}, n = {row['n']}")
