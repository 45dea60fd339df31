"""Scores where no page can be shown: the tables that `rca run` prints, and a picture for the UI."""

from typing import NamedTuple

from rca_pipeline.report.rendering import render
from rca_pipeline.report.results import Results, ingested, select
from rca_pipeline.scoring.budget import money
from rca_pipeline.scoring.verdict import HEADLINES
from rca_pipeline.store.snapshot import Row, Snapshot
from rca_pipeline.store.tables import ACCURACY_POOLED
from rca_pipeline.study.study import Study

_SHOWN = ("LA@1", "LA@3", "TA@1", "TA@3", "HA@1", "HA@3", "PA@3")
_OF_OPENRCA = ("correct", "partial", "time", "component", "reason")
_BESIDE = {
    "false alarms": ("false_alarms", "{:.2f}".format),
    "abstained": ("wrong_abstentions", "{:.2f}".format),
    "cost": ("cost", money),
    "per right": ("cost_per_right", money),
}
_MOST_DRAWN = 12


class ScoreTable(NamedTuple):
    title: str
    columns: list[str]
    rows: list[list[str]]
    notes: list[str]


def score_tables(study: Study, snapshot: Snapshot) -> list[ScoreTable]:
    """One for each dataset that has attempts, best arm first."""
    with snapshot.connect() as database:
        return [_table(results) for results in ingested(study, snapshot, database) if results.tried]


def _table(results: Results) -> ScoreTable:
    metrics = results.scored(*_SHOWN, *_OF_OPENRCA, *results.outside_scores)
    first = {arm: scores.get(metrics[0], {}) for arm, scores in results.accuracy.items()}
    standings = {row["arm"]: row for row in results.standings}
    lines: list[Row] = []
    for arm in sorted(results.tried, key=lambda arm: _order(first.get(arm, {}))):
        tried, scores = results.tried[arm], results.accuracy.get(arm, {})
        standing = standings.get(arm, {})
        name = _marked(arm, first.get(arm, {}), standing.get("dropped_after"))
        line = {"arm": name, "ok": f"{tried['answered']}/{tried['attempts']}"}
        line |= _figures(metrics, scores, "value")
        for title, (key, written) in _BESIDE.items():
            if standing.get(key) is not None and (results.has_healthy or "cost" in key):
                line[title] = written(standing[key])
        lines.append(line)
    if metrics:
        fullest = results.accuracy[max(first, key=lambda arm: first[arm].get("n", 0))]
        lines.append({"arm": "(chance)", **_figures(metrics, fullest, "chance")})
        lines.append({"arm": "(best constant guess)", **_figures(metrics, fullest, "constant")})
    columns = list(dict.fromkeys(title for line in lines for title in line))
    rows = [[line.get(title, "") for title in columns] for line in lines]
    return ScoreTable(results.dataset, columns, rows, results.notes())


def _order(score: Row) -> tuple[float, float]:
    """An arm that lacks incidents is not ranked: it follows the others, whatever its score."""
    missing = score.get("missing") or 0
    return (missing, 0 if missing else -score["value"]) if score else (float("inf"), 0)


def _marked(arm: str, score: Row, is_dropped: object = False) -> str:
    marks = [f"{count} replicates"] if (count := score.get("replicates", 1)) > 1 else []
    marks += ["dropped" if is_dropped else "incomplete"] if score.get("missing") else []
    return f"{arm} ({', '.join(marks)})" if marks else arm


def _figures(metrics: list[str], scores: dict[str, Row], key: str) -> dict[str, str]:
    """The first metric comes with its n and, for an arm, its interval."""
    figures: dict[str, str] = {}
    for metric in metrics:
        score, is_first = scores.get(metric, {}), metric == metrics[0]
        figures |= {"n": str(score.get("n", 0))} if is_first else {}
        figures[metric] = "-" if score.get(key) is None else f"{score[key]:.2f}"
        if is_first and key == "value":
            figures["95%"] = f"{score['low']:.2f}-{score['high']:.2f}" if score else ""
    return figures


def score_plot(snapshot: Snapshot) -> str:
    """SVG of one arm's scores, or of each dataset's best arms; empty where nothing was scored."""
    with Snapshot(snapshot.store, snapshot.manifests, ACCURACY_POOLED.tables).connect() as database:
        rows = select(database, "FROM accuracy_pooled ORDER BY dataset, arm")
    panels: dict[str, dict[str, Row]] = {}
    if len({(row["dataset"], row["arm"]) for row in rows}) == 1:
        scores = {
            name: row for name in (*_SHOWN, *_OF_OPENRCA) for row in rows if row["metric"] == name
        }
        panels[f"{rows[0]['arm']} on {rows[0]['dataset']}"] = scores
    else:
        headlines = [row for name in HEADLINES for row in rows if row["metric"] == name]
        metrics = {row["dataset"]: row["metric"] for row in reversed(headlines)}
        for dataset, metric in sorted(metrics.items()):
            own = [row for row in rows if (row["dataset"], row["metric"]) == (dataset, metric)]
            best = {_marked(row["arm"], row): row for row in sorted(own, key=_order)[:_MOST_DRAWN]}
            panels[f"{metric} on {dataset}: {len(best)} of {len(own)} arms"] = best
    return render("score_plot.svg.j2", panels=panels) if panels else ""
