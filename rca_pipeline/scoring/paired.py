"""Paired comparisons: two sides on the incidents that both ran, and the effect of each factor."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from rca_pipeline.scoring.statistics import Sample
from rca_pipeline.scoring.verdict import HEADLINES, correct
from rca_pipeline.store.database import Database
from rca_pipeline.store.snapshot import Row
from rca_pipeline.store.tables import CONFIGURATIONS, POOLED, SMALL_GROUP
from rca_pipeline.study.arms import CHOICES, Arm

COMPARED = (*HEADLINES, "HA@1", "LA@3", "TA@3", "HA@3")
_HANDICAPS = {
    "cut": ("alerts_cut > 0", "Alerts were cut from the prompt"),
    "overflowed": ("status = 'context_overflow'", "The context overflowed"),
    "failed": ("status = 'error'", "An error counts as a miss"),
}
"""For each: the condition on a row of `attempts`, and what to call it."""
_FAR_MORE = 0.1
_PLAINEST_WORKFLOW = "straight-shot"
_PAIR = dict.fromkeys(("arm", "factor", "level", "reference"), pl.String)


def hits_in(
    database: Database, metrics: Sequence[str] = COMPARED, *, pool_replicates: bool = True
) -> pl.DataFrame:
    """One row per arm, incident and metric: its `value`, the `constant` guess's, and handicaps.

    Pooled replicates give their mean, under the name of the first.
    """
    query = f"""
        SELECT dataset, {"configuration" if pool_replicates else "arm"} AS arm, incident, metric,
            original, model, avg(value) AS value, avg(constant) AS constant,
            {", ".join(f"avg(({test})::INT) AS {name}" for name, (test, _) in _HANDICAPS.items())}
        FROM scores JOIN attempts USING (dataset, arm, incident)
        JOIN incidents USING (dataset, incident) JOIN {CONFIGURATIONS} USING (dataset, arm)
        WHERE list_contains(?, metric) GROUP BY ALL ORDER BY ALL
    """
    hits = pl.DataFrame(database.sql(query, params=[list(metrics)]).to_arrow_table())
    # Models are picked from among models, and the other arms from among each other.
    return hits.with_columns(has_model=pl.col("model").is_not_null()).with_columns(
        scored=pl.len().over("dataset", "arm", "metric"),
        peers=pl.col("arm").n_unique().over("dataset", "metric", "has_model"),
    )


def pooled(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows of arms with a model, if there are any: a ranker would distort what models do."""
    with_model = rows.drop_nulls("model")
    return with_model if len(with_model) else rows


def groups(rows: pl.DataFrame, *keys: str) -> Iterator[tuple[Row, pl.DataFrame]]:
    """The rows with each value of `keys`, in sorted order."""
    for values, members in sorted(rows.drop_nulls(keys).partition_by(keys, as_dict=True).items()):
        yield dict(zip(keys, values, strict=True)), members


def side_by_side(
    hits: pl.DataFrame, pairs: pl.DataFrame | Iterable[tuple[str, str]]
) -> pl.DataFrame:
    """Each hit of an `arm` of `pairs`, with its `reference` arm's as `before`."""
    if not isinstance(pairs, pl.DataFrame):
        pairs = pl.DataFrame(list(pairs), ["arm", "reference"], orient="row").cast(pl.String)
    keys = ["dataset", "incident", "metric"]
    beside = pl.col("scored", "peers", "has_model", *_HANDICAPS).name.prefix("before_")
    before = hits.select(*keys, beside, reference="arm", before="value")
    after = hits.join(pairs, on="arm", maintain_order="left")
    return after.join(before, on=[*keys, "reference"], maintain_order="left")


def compare(paired: pl.DataFrame, names: tuple[str, str] | None = None) -> Row:
    """The paired change in rows from `side_by_side`. `names` are what to call its two sides."""
    pairs = paired.unique(["arm", "reference"])
    first, is_single = pairs.row(0, named=True), len(pairs) == 1
    name, other = names or (
        (first["arm"], first["reference"])
        if is_single
        else ("the arms with the change", "their counterparts")
    )
    confounds = []
    for key, (_, handicap) in _HANDICAPS.items():
        share, other_share = paired.select(key, f"before_{key}").to_numpy().mean(axis=0)
        if round(abs(share - other_share), 6) >= _FAR_MORE:
            confounds.append(
                f"{handicap} in {share:.0%} of the attempts of {name}, "
                f"and in {other_share:.0%} of those of {other}."
            )
    choices = first["peers"] * first["before_peers"]
    if first["has_model"] == first["before_has_model"]:
        choices = (choices - first["peers"]) // 2
    return {
        **change(Sample.of(paired), paired["value"], paired["before"]),
        "pairs": len(pairs),
        "choices": choices if is_single else None,
        "left_out": int((pairs["scored"] + pairs["before_scored"]).sum()) - 2 * len(paired),
        "confounds": " ".join(confounds) or None,
    }


def change(sample: Sample, after: pl.Series, before: pl.Series) -> Row:
    difference, low, high = sample.paired_difference(after - before)
    return {
        **{"n": len(after), "faults": sample.faults, "small": sample.faults < SMALL_GROUP},
        **{"before": before.mean(), "after": after.mean()},
        **{"difference": difference, "low": low, "high": high},
        "p": sample.paired_p(after - before),
    }


def arm_pairs(arms: Collection[Arm]) -> pl.DataFrame:
    """For each arm and factor that is not at its default, the arm where it is."""
    keys = {arm.key for arm in arms}
    pairs = [pair for arm in arms for pair in _defaults(arm, keys)]
    return pl.DataFrame(pairs, _PAIR, orient="row")


def effects(hits: pl.DataFrame, pairs: pl.DataFrame) -> list[Row]:
    """Holm's correction runs within a dataset and metric, over pooled and single pairs apart."""
    rows = []
    for shared, group in groups(side_by_side(hits, pairs), "dataset", "factor", "level", "metric"):
        pool = _plainest(group, pairs) if shared["factor"] == "workflow" else group
        rows.append({**shared, "arm": POOLED, "reference": POOLED, **compare(pooled(pool))})
        rows += [
            shared | arms | compare(pair) | {"choices": None}
            for arms, pair in groups(group, "arm", "reference")
        ]
    families = defaultdict(list)
    for row in rows:
        families[row["dataset"], row["metric"], row["arm"] == POOLED].append(row)
    for family in families.values():
        correct(family)
    return rows


def _plainest(paired: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """Without each arm with an option whose twin without it is there, as it would blur the pool."""
    twinned = pairs.filter(pl.col("reference").is_in(set(paired["arm"])))
    varied = twinned.remove(pl.col("factor").is_in([*CHOICES, "workflow"]))
    return paired.remove(pl.col("arm").is_in(varied["arm"].to_list()))


def _defaults(arm: Arm, keys: Collection[str]) -> Iterator[tuple[str, str, str, str]]:
    for factor, (usual, *_) in CHOICES.items():
        if (level := getattr(arm, factor)) != usual:
            default: Row = {factor: usual}
            yield arm.key, factor, level, replace(arm, **default).key
    for factor, level in arm.options.items():
        others = {name: value for name, value in arm.options.items() if name != factor}
        yield arm.key, factor, level, replace(arm, options=others).key
    if arm.max_steps != arm.info.max_steps:
        yield arm.key, "max_steps", str(arm.max_steps), replace(arm, max_steps=0).key
    if arm.model and arm.workflow != _PLAINEST_WORKFLOW:
        # One entry of `arms` may have given its `max_steps` to both workflows.
        plain = replace(arm, workflow=_PLAINEST_WORKFLOW, options={})
        reference = plain.key if plain.key in keys else replace(plain, max_steps=0).key
        if reference in keys or not arm.options:
            yield arm.key, "workflow", arm.workflow, reference
