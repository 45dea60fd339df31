"""RQ1: each arm's outcomes, costs, rank and lead over a guess, and the leaks that flatter it."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean

import numpy as np
import polars as pl
import pyarrow as pa

from rca_pipeline.core.domain import NOT_RUN, STATUSES
from rca_pipeline.core.truth import NO_FAULT
from rca_pipeline.scoring.budget import COST_COLUMNS, cost_of, payer
from rca_pipeline.scoring.paired import change, compare, groups, side_by_side
from rca_pipeline.scoring.ranked import NAMES_NO_CAUSE
from rca_pipeline.scoring.statistics import Sample
from rca_pipeline.scoring.verdict import HEADLINES, correct
from rca_pipeline.store.database import Database
from rca_pipeline.store.snapshot import Row
from rca_pipeline.store.tables import ARM_COLUMNS, CONFIGURATIONS, SMALL_GROUP
from rca_pipeline.study.study import Study

# A zero was not recorded, unless there was nothing to ask. Failing makes no arm look cheaper.
_MEANS = ", ".join(
    f"nullif(avg({name}) FILTER (ran AND ({name} > 0 OR status = 'no_alerts')), 0) AS {name}"
    for name in ("steps", "seconds", "prompt_tokens", "completion_tokens")
)
_WITHHELD, _REVISION = "(provenance ->> 'reasons_withheld')", "(provenance ->> 'revision')"
_FIRST_HEADLINE = """list_contains($1, metric)
    QUALIFY rank() OVER (PARTITION BY dataset ORDER BY list_position($1, metric)) = 1"""
_STANDINGS = f"""
    WITH outcomes AS (
        SELECT {", ".join(column.name for column in ARM_COLUMNS)}, count(*) AS attempts,
            {", ".join(f"avg((status = '{name}')::INT) AS {name}" for name in STATUSES)}, {_MEANS},
            avg((alerts_cut > 0)::INT) FILTER (ran) AS with_alerts_cut,
            if(count({_WITHHELD}) + count({_REVISION}) > 0, avg(
                coalesce({_WITHHELD} <> '0' OR {_REVISION} = 'accepted', false)::INT
            ) FILTER (ran), NULL) AS repaired,
            avg((status = 'ok' AND NOT declines)::INT) FILTER (ran AND is_healthy) AS false_alarms,
            avg(declines::INT) FILTER (ran AND NOT is_healthy) AS wrong_abstentions
        FROM (
            SELECT *, status <> '{NOT_RUN}' AS ran, status IN {NAMES_NO_CAUSE}
                OR coalesce(lower(hypotheses ->> '$[0].location') = '{NO_FAULT}', false) AS declines
            FROM attempts
        ) LEFT JOIN (
            SELECT dataset, incident, bool_or(coalesce(location = '{NO_FAULT}', false)) is_healthy
            FROM truths GROUP BY ALL
        ) USING (dataset, incident) GROUP BY ALL
    ), headlines AS (
        SELECT dataset, arm, metric, value, low, high, chance, constant, n, missing,
            faults < {SMALL_GROUP} AS small
        FROM accuracy WHERE {_FIRST_HEADLINE}
    ), ranks AS (
        SELECT dataset, arm AS configuration,
            rank() OVER (PARTITION BY dataset ORDER BY round(value, 9) DESC) AS place
        FROM (FROM accuracy_pooled WHERE {_FIRST_HEADLINE}) WHERE coalesce(missing, 0) = 0
    ), repeats AS (
        SELECT dataset, arm, bool_or(is_constant) AS repeats FROM usual_answers GROUP BY ALL
    ), tool_calls AS (
        SELECT dataset, arm, sum(calls) AS calls FROM tools GROUP BY ALL
    )
    SELECT *, coalesce(repeats, false) AS same_answer, coalesce(calls, 0) / attempts AS tool_calls,
        if(metric IS NOT NULL AND coalesce(missing, 0) = 0, place, NULL) AS rank
    FROM outcomes JOIN {CONFIGURATIONS} USING (dataset, arm)
    LEFT JOIN headlines USING (dataset, arm) LEFT JOIN ranks USING (dataset, configuration)
    LEFT JOIN repeats USING (dataset, arm) LEFT JOIN tool_calls USING (dataset, arm)
    ORDER BY dataset, rank, configuration, replicate
"""
_TOOL_USE = """
    SELECT dataset, arm, tool, count(*) AS calls, count(DISTINCT incident) AS attempts
    FROM (
        SELECT dataset, arm, incident, unnest(transcript ->> '$[*].tool_calls[*].name') AS tool
        FROM attempts
    ) GROUP BY ALL ORDER BY ALL
"""
_NEIGHBOURS = 5
_CLUES = {
    "the time from its first alert to its last": "coalesce(epoch(max(time) - min(time)), -1)",
    "its number of alerts": "count(time)",
    "its place in the order of the incidents": "epoch(min(start_time))",
}
_LABELS = {"LA@1": "location", "TA@1": "fault_type"}
_INCIDENTS = f"""
    SELECT dataset, incident, original, location, fault_type,
        {", ".join(f'{value}::DOUBLE AS "{clue}"' for clue, value in _CLUES.items())}
    FROM incidents JOIN (
        SELECT DISTINCT ON (dataset, incident) * EXCLUDE (time) FROM truths ORDER BY ALL
    ) USING (dataset, incident)
    LEFT JOIN (SELECT dataset, incident, time FROM alerts) USING (dataset, incident)
    GROUP BY ALL ORDER BY ALL
"""


def tool_use(database: Database) -> pa.Table:
    return database.sql(_TOOL_USE).to_arrow_table()


def standings(study: Study, database: Database, hits: pl.DataFrame, tools: pa.Table) -> list[Row]:
    """Best first. Replicates share a rank, and an arm that lacks an incident has none."""
    database.register("tools", tools)
    query = database.sql(_STANDINGS, params=[list(HEADLINES)])
    rows: list[Row] = query.to_arrow_table().to_pylist()
    _add_costs(study, database, rows)
    for key, own in groups(hits, "dataset", "metric"):
        if scored := [row for row in rows if key.items() <= row.items()]:
            _add_comparisons(scored, own)
    return rows


def _add_costs(study: Study, database: Database, rows: list[Row]) -> None:
    """A cost that is not known stays null, and is never zero."""
    query = f"SELECT dataset, arm, {', '.join(COST_COLUMNS)} FROM attempts WHERE status <> ?"
    known: dict[tuple[str, str], list[float]] = {}
    for attempt in database.sql(query, params=[NOT_RUN]).pl().iter_rows(named=True):
        price = study.prices.get(payer(study.arms[attempt["arm"]]))
        if (cost := cost_of(attempt, price)) is not None:
            known.setdefault((attempt["dataset"], attempt["arm"]), []).append(cost)
    for row in rows:
        arm, dataset = study.arms[row["arm"]], row["dataset"]
        payers = [member for member in study.members(arm, dataset) if payer(member)] or [arm]
        costs = [known.get((dataset, member.key), []) for member in payers]
        row["cost"] = sum(map(fmean, costs)) or None if all(costs) else None
        for name in ("cost", "seconds"):
            is_known = row[name] is not None and row["value"]
            row[f"{name}_per_right"] = row[name] / row["value"] if is_known else None


def _add_comparisons(rows: list[Row], hits: pl.DataFrame) -> None:
    """Of each arm with the constant guess and the leader. Either may have been picked as best."""
    leader = rows[0]["configuration"] if rows[0]["rank"] else None
    others = set(hits["arm"]) - {leader} if leader else ()
    paired = side_by_side(hits, [(arm, str(leader)) for arm in others])
    found = {("gap", key["arm"]): compare(pair) for key, pair in groups(paired, "arm")}
    for key, own in groups(hits.drop_nulls("constant"), "arm"):
        lead = change(Sample.of(own), own["value"], own["constant"])
        found["lead", key["arm"]] = lead | {"choices": own["peers"][0]}
    correct(list(found.values()))
    for row in rows:
        row["leader"] = leader
        for name in ("gap", "lead"):
            if result := found.get((name, row["configuration"])):
                row[name] = result["difference"]
                row |= {f"{name}_{key}": value for key, value in result.items()}


def shortcuts(database: Database) -> Iterator[Row]:
    """Leaks: for each clue and label, a guess's paired lead over the best constant guess.

    The guess looks at an incident's shape, and not at its alerts. It gives the commonest label of
    the incidents that are nearest in one clue. It never sees the incident itself or a clone of it,
    so a clue that tells nothing scores as a constant guess does.
    """
    for dataset, incidents in groups(database.sql(_INCIDENTS).pl(), "dataset"):
        family = []
        for metric, label in _LABELS.items():
            known = incidents.drop_nulls(label)
            if known["original"].n_unique() <= _NEIGHBOURS:
                continue
            sample, labels = Sample(known["original"].to_list()), known[label]
            constant = (labels == labels.mode().min()).cast(float)
            for clue in _CLUES:
                hits = (labels == _guesses(known, clue, label)).cast(float)
                result = change(sample, hits, constant)
                family.append({**dataset, "metric": metric, "clue": clue, **result})
        correct(family)
        yield from family


def _guesses(incidents: pl.DataFrame, clue: str, label: str) -> pl.Series:
    voters = incidents.unique("original", keep="first", maintain_order=True)
    values, faults, labels = (voters[name].to_numpy() for name in (clue, "original", label))
    guesses = []
    for value, fault in incidents.select(clue, "original").rows():
        distances = np.where(faults == fault, np.inf, abs(values - value))
        nearest = np.argsort(distances, kind="stable")[:_NEIGHBOURS]
        guesses.append(Counter(labels[nearest]).most_common(1)[0][0])
    return pl.Series(guesses)
