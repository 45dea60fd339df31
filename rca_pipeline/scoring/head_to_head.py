"""Any two arms or models against each other, on the incidents that both ran."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import combinations

import polars as pl

from rca_pipeline.core.messages import UserError, suggest
from rca_pipeline.scoring.early_stopping import dropped_arms
from rca_pipeline.scoring.paired import compare, groups, hits_in, side_by_side
from rca_pipeline.scoring.statistics import Sample
from rca_pipeline.scoring.verdict import HEADLINES, correct, verdict
from rca_pipeline.store.snapshot import Row, Snapshot
from rca_pipeline.study.arms import Arm
from rca_pipeline.study.reading import fold
from rca_pipeline.study.study import Study

Dropped = Collection[tuple[str, str]]
"""The datasets and arms that were stopped early."""


def compare_sides(study: Study, a: str, b: str, metric: str | None = None) -> list[Row]:
    """One row for each dataset on which both were scored. `a` and `b` are arms or models."""
    a, b = _spelt(study, a), _spelt(study, b)
    pairs = _paired_arms(study, a, b)
    with Snapshot.of(study).connect() as database:
        known = database.sql("SELECT DISTINCT metric FROM accuracy").pl()["metric"].to_list()
        metrics = [name for name in known if fold(name) == fold(metric)] if metric else HEADLINES
        if known and not metrics:
            remedy = suggest(str(metric), known)
            raise UserError(f"has no score '{metric}'", file=study.file, remedy=remedy)
        # A first replicate stands for them all, as in the report. A later one is just itself.
        later = database.sql("SELECT arm FROM rq1 WHERE arm <> configuration").pl()["arm"]
        hits = hits_in(database, metrics or HEADLINES, pool_replicates={a, b}.isdisjoint(later))
        dropped = dropped_arms(study, database)
    rows = []
    for dataset in study.datasets:
        own = hits.filter(dataset=dataset)
        paired = side_by_side(own, pairs)
        if chosen := next((name for name in metrics if name in set(paired["metric"])), None):
            result = _duel(study, paired.filter(metric=chosen), (a, b), dropped)
            correct([result, *_other_duels(study, own.filter(metric=chosen), {a, b})])
            sides = {"dataset": dataset, "a": a, "b": b, "metric": chosen}
            rows.append({**sides, "verdict": verdict(result), **result})
    if not rows:
        problem = f"no incident has a {metric or 'score'} for both '{a}' and '{b}'"
        raise UserError(problem, file=study.file, remedy="`rca status` shows what has run.")
    return rows


def _other_duels(study: Study, hits: pl.DataFrame, sides: set[str]) -> list[Row]:
    """What else the two sides could have been: other models, or an arm against other models."""
    if not (arms := sides & study.arms.keys()):
        return [row for row in _duels(study, hits, ()) if {row["model"], row["other"]} != sides]
    others = len(_models(study)) * hits["arm"].n_unique() - 1 if len(arms) == 1 else 0
    return [{"p": 1.0} for _ in range(others)]


def model_table(study: Study, hits: pl.DataFrame, dropped: Dropped) -> Iterator[Row]:
    """Each two models that ran in the same way, the better first, with Holm's correction."""
    for shared, own in groups(hits.filter(pl.col("metric").is_in(HEADLINES)), "dataset", "metric"):
        correct(family := list(_duels(study, own, dropped)))
        yield from (shared | row for row in family)


def _duels(study: Study, hits: pl.DataFrame, dropped: Dropped) -> Iterator[Row]:
    for names in combinations(_models(study), 2):
        if (paired := side_by_side(hits, _twins(study, *names))).is_empty():
            continue
        if paired["value"].sum() < paired["before"].sum():
            names = names[::-1]
            paired = side_by_side(hits, _twins(study, *names))
        yield {"model": names[0], "other": names[1], **_duel(study, paired, names, dropped)}


def _models(study: Study) -> list[str]:
    return sorted({arm.model for arm in study.arms.values() if arm.model})


def _paired_arms(study: Study, a: str, b: str) -> list[tuple[str, str]]:
    """The keys of the arms that stand for `a` and for `b`, pair by pair."""
    if a == b:
        raise UserError(f"'{a}' is given twice", remedy="Name two different arms or models.")
    if a in study.arms and b in study.arms:
        return [(a, b)]
    if a in study.arms:
        pairs = [(a, key) for key in _opponents(study, study.arms[a], b)]
    elif b in study.arms:
        pairs = [(key, b) for key in _opponents(study, study.arms[b], a)]
    else:
        pairs = _twins(study, a, b)
    if not pairs:
        problem = f"no arms of '{a}' and '{b}' differ in the model alone"
        remedy = "Name two arms; `rca status` lists them."
        raise UserError(problem, file=study.file, remedy=remedy)
    return pairs


def _spelt(study: Study, typed: str) -> str:
    names = [*study.arms, *_models(study)]
    if typed in names:
        return typed
    for name in (name for name in names if fold(name) == fold(typed)):
        return name
    raise UserError(f"has no arm or model '{typed}'", file=study.file, remedy=suggest(typed, names))


def _twins(study: Study, model: str, other: str) -> list[tuple[str, str]]:
    arms = (arm for arm in study.arms.values() if arm.model == model)
    return [(arm.key, key) for arm in arms for key in _opponents(study, arm, other)]


def _opponents(study: Study, arm: Arm, model: str) -> list[str]:
    """An arm's twin with `model`. An arm without a model meets all that saw the same evidence."""
    own = [other for other in study.arms.values() if other.model == model and other is not arm]
    if arm.model:
        return [other.key for other in own if replace(other, model=arm.model).key == arm.key]
    fair = (other for other in own if not other.info.uses_labels)
    return [other.key for other in fair if other.modalities == arm.modalities]


def _duel(study: Study, paired: pl.DataFrame, names: tuple[str, str], dropped: Dropped) -> Row:
    result, changes = compare(paired, names), paired["value"] - paired["before"]
    needed, incidents = Sample.of(paired).faults_needed(changes), paired["incident"].n_unique()
    pairs = paired.select("arm", "reference").unique().sort(pl.all())
    doubts = [result["confounds"], *_unlike(study, paired["dataset"][0], pairs.rows(), dropped)]
    lead = (pl.col("value") - pl.col("before")).sum().round(9)
    leads = paired.group_by("incident", maintain_order=True).agg(lead=lead)
    result["value"], result["other_value"] = result.pop("after"), result.pop("before")
    return result | {
        "incidents_needed": needed and -(-needed * incidents // result["faults"]),
        "wins": int((changes > 0).sum()),
        "losses": int((changes < 0).sum()),
        "incidents": incidents,
        "confounds": " ".join(filter(None, dict.fromkeys(doubts))) or None,
        "a_better_on": leads.filter(pl.col("lead") > 0)["incident"].to_list(),
        "b_better_on": leads.filter(pl.col("lead") < 0)["incident"].to_list(),
    }


def _unlike(
    study: Study, dataset: str, pairs: Iterable[tuple[str, str]], dropped: Dropped
) -> Iterator[str]:
    for keys in pairs:
        arms = [study.arms[key] for key in keys]
        if all(arm.model for arm in arms) and bool(arms[0].recordings) != bool(arms[1].recordings):
            yield "One side is a recorded run, made with other prompts."
        for arm in arms:
            if arm.info.uses_labels:
                yield f"{arm.key} uses the labels."
            if (dataset, arm.key) in dropped:
                yield f"{arm.key} was dropped for trailing on these incidents, so it looks worse."
