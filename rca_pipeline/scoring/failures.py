"""RQ3 and RQ4: how common each reasoning failure is, and how often its attempts still hit."""

import math
from collections.abc import Iterator

import polars as pl

from rca_pipeline.annotation.findings import FAILURES
from rca_pipeline.core.domain import NOT_RUN
from rca_pipeline.scoring.paired import groups, pooled
from rca_pipeline.scoring.statistics import Sample
from rca_pipeline.store.database import Database
from rca_pipeline.store.snapshot import Row
from rca_pipeline.store.tables import NO_MODEL, POOLED, SMALL_GROUP, THE_SIXTEEN

_ATTEMPT = ["dataset", "arm", "incident"]


def failures_in(database: Database) -> pl.DataFrame:
    """One row per attempt, annotator and code that was assessed, with whether it was `found`."""
    query = f"""
        SELECT dataset, arm, incident, annotator, code, original, model, workflow,
            found IS NOT NULL AS found
        FROM (SELECT dataset, arm, incident, annotator, unnest(codes) AS code FROM assessments)
        JOIN attempts USING (dataset, arm, incident) JOIN incidents USING (dataset, incident)
        LEFT JOIN (
            SELECT DISTINCT dataset, arm, incident, annotator, code, true AS found FROM findings
        ) USING (dataset, arm, incident, annotator, code)
        WHERE status <> '{NOT_RUN}' ORDER BY ALL
    """
    return pl.DataFrame(database.sql(query).to_arrow_table())


def prevalence(failures: pl.DataFrame) -> Iterator[Row]:
    for shared, rows in groups(
        _with_categories(failures), "dataset", "annotator", "kind", "failure"
    ):
        named = rows.with_columns(pl.col("model").fill_null(NO_MODEL))
        parts = [*groups(named, "model"), *groups(named, "workflow")]
        for group, members in [({}, pooled(rows)), *parts, *groups(named, "model", "workflow")]:
            sample = Sample.of(members)
            yield {
                **shared,
                **{"model": POOLED, "workflow": POOLED, **group},
                "found": members["found"].sum(),
                "n": len(members),
                "faults": sample.faults,
                **sample.share(members["found"])._asdict(),
                "small": sample.faults < SMALL_GROUP,
            }


def co_occurrence(failures: pl.DataFrame) -> Iterator[Row]:
    """Among the attempts that were assessed for both codes of a pair."""
    first, other = pl.col("found"), pl.col("other_found")
    both = (first & other).sum().cast(pl.Int64)
    for shared, rows in groups(failures, "dataset", "annotator"):
        marks = pooled(rows).select("arm", "incident", "original", "code", "found")
        others = marks.select("arm", "incident", other_code="code", other_found="found")
        pairs = marks.join(others, on=["arm", "incident"]).filter(
            pl.col("code") < pl.col("other_code")
        )
        counted = pairs.group_by("code", "other_code").agg(
            first.sum(),
            other.sum(),
            n=pl.len(),
            together=both,
            jaccard=both / (first | other).sum(),
            lift=both * pl.len() / first.sum() / other.sum(),
            small=pl.col("original").filter(first & other).n_unique() < SMALL_GROUP,
        )
        seen = counted.filter(first > 0, other > 0).sort("code", "other_code")
        yield from (shared | row for row in seen.to_dicts())


def risks(failures: pl.DataFrame, hits: pl.DataFrame) -> Iterator[Row]:
    """A failure that is in every attempt of a group, or in none, has no row."""
    scored = hits.select(*_ATTEMPT, "metric", "value")
    for failure, marks in groups(failures, "dataset", "annotator", "code"):
        for metric, rows in groups(marks.join(scored, _ATTEMPT, maintain_order="left"), "metric"):
            for group, members in [({"workflow": POOLED}, pooled(rows)), *groups(rows, "workflow")]:
                if members["found"].n_unique() == 2:
                    yield {**failure, **metric, **group, **_risk(members)}


def _risk(rows: pl.DataFrame) -> Row:
    difference, ratio = Sample.of(rows).risks(rows["value"], rows["found"])
    sides = {"with": rows.filter("found"), "without": rows.filter(found=False)}
    ratios = zip(("relative_risk", "relative_low", "relative_high"), ratio, strict=True)
    return {
        **{f"n_{name}": len(side) for name, side in sides.items()},
        **{f"rate_{name}": side["value"].mean() for name, side in sides.items()},
        **dict(zip(("risk_difference", "low", "high"), difference, strict=True)),
        **{name: value if math.isfinite(value) else None for name, value in ratios},
        "small": any(side["original"].n_unique() < SMALL_GROUP for side in sides.values()),
    }


def _with_categories(failures: pl.DataFrame) -> pl.DataFrame:
    """An attempt has a category, or 'any', when it has one of its codes that was assessed."""
    kinds = [(code, "code", code) for code in failures["code"].unique()]
    kinds += [(code, "category", FAILURES[code].category) for code in THE_SIXTEEN]
    kinds += [(code, "any", "any") for code in THE_SIXTEEN]
    names = pl.DataFrame(kinds, ["code", "kind", "failure"], orient="row")
    rows = failures.join(names, on="code", maintain_order="left").drop("code")
    return rows.group_by(pl.exclude("found"), maintain_order=True).agg(pl.col("found").any())
