"""RQ1: how accurate are the agents, do they beat guessing, and which is worth its cost?"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from rca_pipeline.core.domain import ANSWERS
from rca_pipeline.core.text import shipped
from rca_pipeline.report import sheets
from rca_pipeline.report.questions.effects import effect_sheets, factor_remarks
from rca_pipeline.report.results import Results
from rca_pipeline.report.sheets import Answer, Cell, Field, Sheet
from rca_pipeline.report.wording import (
    ENDINGS,
    counted,
    listed,
    measure,
    number,
    p_value,
    percent,
    subject,
)
from rca_pipeline.scoring.budget import money
from rca_pipeline.scoring.verdict import verdict
from rca_pipeline.store.snapshot import Row
from rca_pipeline.study.arms import Arm

_NO_PRICES = "To see money too, add prices for the models to the study file."
_RELATIONS = {
    "ahead": ("is clearly ahead of", "is clearly behind"),
    "may be ahead": ("may be ahead of", "may be behind"),
    "no clear difference": ("cannot be told apart from",) * 2,
}


def answer(results: Results) -> Answer:
    if not (standings := results.standings):
        return Answer("No arm has run on this dataset, so there is nothing to score yet.")
    scored = [row for row in standings if row["metric"]]
    tables = [*_boards(results, scored), _outcomes(results), *_tools(results)]
    if not scored:
        reason = "No attempted incident has a label"
        if any(row["labelled"] for row in results.tried.values()):
            reason = "No labelled incident has been both run and scored"
        summary = f"There are attempts, but no scores. {reason}."
        return Answer(summary, [_endings(standings)], tables)
    ranked = [row for row in scored if row["rank"]]
    remarks = [*_comparisons(results, ranked), *factor_remarks(results), _endings(standings)]
    line = "Too early to tell: no arm has run every labelled incident, so none is ranked."
    summary = "The leaderboard has each arm's score so far. Compare two on the incidents that both "
    summary += "ran with rca compare."
    if ranked:
        best = next((row for row in fair_models(results) if row["rank"]), None)
        ranker = next(
            (row for row in ranked if _uses_no_model(results.study.arms[row["arm"]])), None
        )
        line, summary = _in_a_line(results, best, ranker), " ".join(_lead(results, best, ranker))
    tables += effect_sheets(results, "rq1_factors", "factors", "Effects of other factors")
    return Answer(summary, remarks, tables, results.caveats(), line)


def fair_models(results: Results) -> list[Row]:
    """The scored arms that show what a model can do: it saw every modality, and no label."""
    arms = ((row, results.study.arms[row["arm"]]) for row in results.standings if row["metric"])
    fair = ((row, arm) for row, arm in arms if not arm.info.uses_labels)
    return [row for row, arm in fair if (arm.model or arm.agent) and arm.modalities == "all"]


def beats_guessing(row: Row) -> bool:
    return verdict(row, "lead_") == "ahead" and row["low"] > (row["chance"] or 0)


def _uses_no_model(arm: Arm) -> bool:
    """An ensemble's members and an outside agent may use one that the arm does not name."""
    return not (arm.model or arm.agent or arm.members)


def _in_a_line(results: Results, best: Row | None, ranker: Row | None) -> str:
    row = best or results.standings[0]
    score = (
        f"is right in {percent(row['value'])} of incidents, and the constant guess in "
        f"{percent(row['constant'])}."
    )
    if not best:
        return f"No model has been scored in full with all modalities. {results.name(row)} {score}"
    if beats_guessing(best):
        word = "More often than not" if best["low"] > 0.5 else "Sometimes"
    else:
        word = "Too few incidents to tell" if best["small"] else "Not clearly better than a guess"
    line = f"{word}: the best {'model' if best['model'] else 'outside agent'} {score}"
    if ranker and ranker["value"] >= best["value"]:
        line += f" Without any model, {ranker['workflow']} gets {percent(ranker['value'])}."
    return line


def _lead(results: Results, best: Row | None, ranker: Row | None) -> Iterator[str]:
    """A model comes first, even where a ranker is ahead of it."""
    ranked = [row for row in results.standings if row["rank"]]
    roles = {ranker["arm"]: "The best ranker"} if ranker else {}
    if best:
        roles[best["arm"]] = f"The best {'model' if best['model'] else 'agent'} with all modalities"
    roles[ranked[0]["arm"]] = "The leading arm" if ranked[1:] else "The only arm that is ranked"
    first = best or ranked[0]
    for row in sorted((row for row in ranked if row["arm"] in roles), key=lambda row: row != first):
        arm = results.study.arms[row["arm"]]
        who = f"{roles[arm.key]}, {results.name(row)}" + ", which uses no model" * _uses_no_model(
            arm
        )
        bounds = f"{percent(row['low'])} to {percent(row['high'])}"
        if row is first:
            tries = " at the first try" if row["metric"].endswith("@1") else ""
            yield (
                f"{who}, gets the {subject(row['metric'])} right{tries} in {percent(row['value'])} "
                f"of {counted(row['n'], 'incident')} (95% interval {bounds})."
            )
            yield from _beside_guessing(results, row)
        else:
            yield f"{who}, has {percent(row['value'])} ({bounds})."
        # A ranker's caveat opens with what matters most, such as where it was developed.
        if arm.info.caveat and (arm.info.uses_labels or _uses_no_model(arm)):
            yield arm.info.caveat.partition(". ")[0].removesuffix(".") + "."


def _beside_guessing(results: Results, row: Row) -> Iterator[str]:
    standing = "does not beat guessing"
    if beats_guessing(row):
        standing = "clearly beats the constant guess"
    elif row["value"] > max(row["constant"], row["chance"] or 0):
        standing = "is ahead of the constant guess, but not clearly"
    yield (
        f"That {standing}: chance gives {percent(row['chance'])} and the best constant guess "
        f"{percent(row['constant'])}."
    )
    if row["metric"].endswith("@1"):
        three = results.accuracy[row["arm"]][row["metric"].replace("@1", "@3")]
        yield (
            f"Over three tries it has {percent(three['value'])}, and the constant guess "
            f"{percent(three['constant'])}."
        )


def _comparisons(results: Results, ranked: list[Row]) -> Iterator[str]:
    if gaps := [row for row in ranked if row["gap"] is not None]:
        behind = sum(verdict(row, "gap_") == "behind" for row in gaps)
        yield (
            f"{sum(map(beats_guessing, ranked))} of {len(ranked)} ranked arms clearly beat "
            f"guessing, and {results.name(ranked[0])} is clearly ahead of {behind} of the others. "
            "These are paired tests, corrected for picking the best of many."
        )


def _endings(standings: list[Row]) -> str:
    counts: Counter[str] = Counter()
    for row in standings:
        counts += {name: round((row[name] or 0) * row["attempts"]) for name in ENDINGS}
    others = [f"{count:,} {ENDINGS[name]}" for name, count in counts.most_common() if name != "ok"]
    if not others:
        return "Every attempt ended in an answer."
    return f"Of {counted(counts.total(), 'attempt')}, {listed(others)}."


def _boards(results: Results, scored: list[Row]) -> Iterator[Sheet]:
    rows = [{**row, "by": results.accuracy[row["arm"]]} for row in scored]
    for name, board in shipped("report/templates/boards.yaml").items():
        title, caption, metrics = board["title"], board["caption"], board["metrics"]
        if not (titles := {metric: metrics[metric] for metric in results.scored(*metrics)}):
            continue
        is_main = title == "Leaderboard"
        titles |= results.outside_scores if is_main else {}
        records = [row["by"][metric] for row in rows for metric in titles if metric in row["by"]]
        fields = [sheets.arm_field(results), sheets.figure("Rank", "rank"), sheets.figure("n", "n")]
        fields += [_score_field(metric, titles[metric], records) for metric in titles]
        caption += " Each comes with its 95% interval."
        if is_main and results.has_healthy:
            fields.append(
                sheets.figure("False alarms", "false_alarms", percent, "of fault-free windows")
            )
            fields.append(
                sheets.figure("Wrong abstentions", "wrong_abstentions", percent, "of faults")
            )
            caption += " On a fault-free window, naming no cause is right."
        notes = results.notes() if is_main else results.caveats()
        legend = ("score", "chance", "constant")
        yield Sheet(name, title, caption, fields, rows, records, legend, not is_main, notes)


def _score_field(metric: str, title: str, records: list[Row]) -> Field:
    axis = sheets.share_axis(max(row["high"], row["constant"] or 0) for row in records)

    def cell(score: Row) -> Cell:
        guesses = {name: score[name] for name in ("chance", "constant")}
        return sheets.interval(axis, score["value"], score["low"], score["high"], **guesses)

    fullest = max((row for row in records if row["metric"] == metric), key=lambda row: row["n"])
    guesses = {"chance": fullest["chance"], "constant guess": fullest["constant"]}
    beside = ", ".join(f"{name} {percent(at)}" for name, at in guesses.items() if at is not None)
    title = title if title.lower() == metric else f"{title}, {metric}"
    return Field(title, sheets.under(metric, cell), beside, axis)


def _outcomes(results: Results) -> Sheet:
    def bar(row: Row) -> Cell:
        shares = {name: row[name] for name in ENDINGS if row[name]}
        others = (f"{percent(row[name])} {ENDINGS[name]}" for name in shares if name != "ok")
        answered = sum(shares.get(name, 0) for name in ANSWERS)
        return Cell(percent(answered), ", ".join(others), shares=shares)

    rows = results.standings
    fields = [
        sheets.arm_field(results),
        Field("Answered", bar),
        sheets.figure("Alerts cut", "with_alerts_cut", percent),
        sheets.figure("Tool calls", "tool_calls", lambda calls: number(calls, 1)),
        sheets.figure("Seconds", "seconds", lambda seconds: number(seconds, 1)),
        sheets.figure("Prompt tokens", "prompt_tokens"),
        sheets.figure("Reply tokens", "completion_tokens", detail="with reasoning"),
    ]
    caption = (
        "How attempts ended, the share that lost alerts to fit the context, and mean costs. "
        "A dash is a cost that was not recorded or does not apply."
    )
    if any(row["repaired"] is not None for row in rows):
        fields.insert(3, sheets.figure("Repaired", "repaired", percent))
        caption += " Repaired is the share in which the workflow changed what the model wrote."
    seen = [name for name in ENDINGS if any(row[name] for row in rows)]
    title = "Outcomes, time and tokens"
    return Sheet("outcomes", title, caption, fields, rows, (), seen, len(rows) > sheets.LONG)


def _tools(results: Results) -> Iterator[Sheet]:
    if rows := results.rows("rq1_tools"):
        fields = [sheets.arm_field(results), sheets.label("Tool", lambda row: row["tool"])]
        fields += [sheets.figure("Calls", "calls"), sheets.figure("Attempts", "attempts")]
        caption = "Calls as the model made them, including tools that do not exist."
        yield Sheet("tools", "Tool use", caption, fields, rows, folded=True)


def choice(results: Results) -> Answer | None:
    """None where no model or outside agent has been scored."""
    if not (arms := fair_models(results)):
        return None
    duels = sheets.where(results.rows("rq1_models"), metric=results.headline)
    wins = Counter(row["model"] for row in duels)
    duels.sort(key=lambda row: (-wins[row["model"]], row["model"], -wins[row["other"]]))
    summary = "No model has run every labelled incident, so none is called best."
    if ranked := [row for row in arms if row["rank"]]:
        summary = " ".join(_advice(results, ranked, duels))
    remarks = [] if any(row["cost"] is not None for row in arms) else [_NO_PRICES]
    return Answer(summary, remarks, [*([_duels(duels)] if duels else []), _costs(results, arms)])


def _advice(results: Results, ranked: list[Row], duels: list[Row]) -> Iterator[str]:
    best, model = ranked[0], ranked[0]["model"]
    own = [row for row in duels if model in (row["model"], row["other"])]
    others: dict[str, list[str]] = {}
    for row in sorted(own, key=lambda row: (row["model"] != model, row["p_holm"], -row["low"])):
        is_second = row["model"] != model
        relation = _RELATIONS[verdict(row)][is_second]
        others.setdefault(relation, []).append(row["model" if is_second else "other"])
    behind = others.get("is clearly ahead of", [])
    rivals = [row for row in ranked[1:] if not model or row["model"] not in (model, *behind)]
    if others:
        is_best = len(behind) == len(own) and not rivals
        yield f"{model} is the best model here." if is_best else "No model is clearly best."
        claims = "; it ".join(f"{relation} {listed(names)}" for relation, names in others.items())
        yield f"Under the same settings, {model} {claims}."
    elif rivals:
        yield "No two models ran under the same settings, so a lead may be the workflow's."
    if any(row["confounds"] for row in own):
        yield "That may not be down to the model alone: see the comparisons marked confounded."
    yield f"The highest score is that of {results.name(best)}: it {_bargain(best)}."
    if not beats_guessing(best):
        yield "That is not clearly better than guessing."
    # The best buy among the models that are not clearly behind, and do better than a guess.
    key, how = ("cost_per_right", "cheaply") if best["cost"] else ("seconds_per_right", "quickly")
    cheaper = [
        row for row in rivals if beats_guessing(row) and 0 < (row[key] or 0) < (best[key] or 0)
    ]
    if buy := min(cheaper, key=lambda row: row[key], default=None):
        yield f"{results.name(buy)} gives right answers more {how}: it {_bargain(buy)}."


def _bargain(row: Row) -> str:
    """Such as "is right in 21% of incidents, and takes 390 s for each"."""
    spent = [f"takes {measure(row['seconds'])} s"] if row["seconds"] else []
    spent += [f"costs {money(row['cost'])}"] if row["cost"] is not None else []
    text = f"is right in {percent(row['value'])} of incidents"
    text += f", and {listed(spent)} for each" if spent else ""
    if row["cost_per_right"] is not None:
        text += f" ({money(row['cost_per_right'])} for each right answer)"
    return text


def _duels(rows: list[Row]) -> Sheet:
    def decided(row: Row) -> Cell:
        if verdict(row) == "ahead":
            return Cell("clearly ahead", tags=sheets.tags(row))
        needed = row["incidents_needed"]
        return Cell(
            verdict(row), f"needs {needed:,} incidents" if needed else "", tags=sheets.tags(row)
        )

    def basis(row: Row) -> Cell:
        left_out = f", {row['left_out']:,} left out" if row["left_out"] else ""
        return Cell(f"{row['n']:,}", counted(row["pairs"], "pair") + left_out)

    fields = [
        Field("Model", lambda row: Cell(row["model"], percent(row["value"])), kind="text"),
        Field("Against", lambda row: Cell(row["other"], percent(row["other_value"])), kind="text"),
        Field("Verdict", decided, kind="text"),
        sheets.change_field("Difference", "difference", sheets.change_axis(rows)),
        Field("Right alone", lambda row: Cell(f"{row['wins']} to {row['losses']}")),
        sheets.figure("Corrected p", "p_holm", p_value),
        Field("n", basis),
    ]
    caption = (
        f"Getting the {subject(rows[0]['metric'])} right, over all pairs of arms that differ in "
        "the model alone, those that lack a modality too, on the incidents that both ran. Right "
        "alone counts the attempts that only one of the two got right. A verdict that is not clear "
        "says about how many incidents would settle it, in a study of those two alone."
    )
    confounded = (row for row in rows if row["confounds"])
    notes = [f"{row['model']} against {row['other']}: {row['confounds']}" for row in confounded]
    return Sheet("models", "Model against model", caption, fields, rows, (), ["score"], notes=notes)


def _costs(results: Results, arms: list[Row]) -> Sheet:
    rows = [{**row, "number": at, "name": results.name(row)} for at, row in enumerate(arms, 1)]
    for row in rows:
        row["tokens"] = (row["prompt_tokens"] or 0) + (row["completion_tokens"] or 0) or None
    axis = sheets.share_axis(max(row["high"], row["constant"]) for row in rows)

    def score(row: Row) -> Cell:
        return sheets.interval(
            axis, row["value"], row["low"], row["high"], constant=row["constant"]
        )

    def arm(row: Row) -> Cell:
        cell = sheets.arm_field(results).cell(row)
        return replace(cell, text=f"{row['number']}. {cell.text}")

    fields = [Field("Arm", arm, kind="text"), Field("Right", score, axis=axis)]
    for key in ("cost", "cost_per_right", "seconds", "seconds_per_right", "tokens"):
        amount, is_per_right, _ = key.partition("_")
        if any(row[key] is not None for row in rows):
            unit = "per right answer" if is_per_right else "per incident"
            fields.append(
                sheets.figure(amount.title(), key, money if amount == "cost" else measure, unit)
            )
    ranked = [row for row in rows if row["rank"]]
    paid = sheets.scatter("cost", "Cost", "cost", ranked) or sheets.scatter(
        "tokens", "Tokens", "tokens", ranked
    )
    plots = list(filter(None, (paid, sheets.scatter("time", "Seconds", "seconds", ranked))))
    caption = (
        "Each model's arms with all modalities. Cost is in the unit of the study's prices. An arm "
        "that is incomplete or has no price is not in that plot. Times are from wherever each arm "
        "ran, which need not be the same machine."
    )
    return Sheet("costs", "Accuracy, cost and time", caption, fields, rows, arms, plots=plots)
