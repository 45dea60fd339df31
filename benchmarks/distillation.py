"""Both detector sets against a plain pandas, scikit-learn and drain3 loop, on the same input.

    python benchmarks/distillation.py FOLDER

Each side starts from the same Parquet files, fits a baseline and distils every incident. Imports
are not timed. The loop has the study's settings, and the share of its alerts that `paper` also
raises shows that the two do the same job. The simulated files stay in FOLDER.
"""

import argparse
import re
import time
from collections import Counter
from pathlib import Path
from statistics import median

import pandas as pd
from drain3.drain import Drain
from sklearn.ensemble import IsolationForest

from rca_pipeline.alerts.detectors import detector_set
from rca_pipeline.alerts.paper.spans import TREES
from rca_pipeline.alerts.windows import LearningTime, Window
from rca_pipeline.simulator.scenario import Scenario
from rca_pipeline.simulator.write import simulate
from rca_pipeline.sources import incidents_stage as incidents, telemetry_stage as telemetry
from rca_pipeline.store.snapshot import Snapshot, read_incidents
from rca_pipeline.store.tables import LOGS, METRICS, SPANS
from rca_pipeline.study.study import load_study
from tests.support.stages import run_stages

Found = set[tuple[object, ...]]
"""The window, modality, caller, entity and kind of each alert, and the name of a metric."""

_NUMBER = re.compile(r"[\w-]*\d[\w-]*")
_TROUBLE = re.compile("error|errno|fail|exception", re.IGNORECASE)


def _inside(rows: pd.DataFrame, window: Window) -> "pd.Series[bool]":
    return (rows.time >= window.start) & (rows.time < window.end)


def _is_quiet(rows: pd.DataFrame, windows: list[Window]) -> "pd.Series[bool]":
    margins = pd.Timedelta(minutes=3), pd.Timedelta(minutes=5)
    return ~pd.concat([_inside(rows, one.widened(*margins)) for one in windows], axis=1).any(axis=1)


def _plain_metrics(points: pd.DataFrame, windows: list[Window]) -> Found:
    found: Found = set()
    points = points.assign(quiet=_is_quiet(points, windows)).sort_values("time")
    for (entity, metric), series in points.groupby(["entity", "metric"]):
        calm = series.value[series.quiet]
        mean, sigma = calm.mean(), calm.std(ddof=0)
        for window in windows:
            values = series.value[_inside(series, window)]
            if len(odd := values[(values - mean).abs() > 3 * sigma]):
                found.add(
                    (window, "metric", None, entity, "up" if odd.iloc[0] > mean else "down", metric)
                )
    return found


def _plain_traces(spans: pd.DataFrame, windows: list[Window]) -> Found:
    def features(calls: pd.DataFrame) -> pd.DataFrame:
        stride = calls.time.dt.floor("15s")
        twice = pd.concat([calls.assign(at=stride), calls.assign(at=stride - pd.Timedelta("15s"))])
        return twice.groupby("at").agg({"PD": "mean", "400": "sum", "500": "sum"})

    parents = spans[["trace_id", "span_id", "entity"]].set_axis(
        ["trace_id", "parent_id", "caller"], axis=1
    )
    calls = spans.merge(parents).query("caller != entity")
    calls["PD"], calls["quiet"] = calls.duration_us, _is_quiet(calls, windows)
    calls["400"], calls["500"] = calls.status == "client_error", calls.status == "server_error"
    found: Found = set()
    for (caller, entity, _), flow in calls.groupby(["caller", "entity", "operation"]):
        calm = features(flow[flow.quiet])
        forests = {
            kind: IsolationForest(n_estimators=TREES, random_state=0).fit(calm[[kind]])
            for kind in calm
        }
        for window in windows:
            if len(seen := features(flow[_inside(flow, window)])):
                for kind, forest in forests.items():
                    if (forest.predict(seen[[kind]]) == -1).any():
                        found.add((window, "trace", caller, entity, kind, None))
    return found


def _plain_logs(logs: pd.DataFrame, windows: list[Window]) -> Found:
    drain, found = Drain(), set()
    faulty = logs[~_is_quiet(logs, windows)]
    clusters = [drain.add_log_message(_NUMBER.sub("<*>", text))[0] for text in faulty.message]
    faulty = faulty.assign(template=[cluster.get_template() for cluster in clusters])
    lines = Counter(faulty.template)
    middle = median(lines.values())
    for window in windows:
        for (entity, template), _ in faulty[_inside(faulty, window)].groupby(
            ["entity", "template"]
        ):
            if (is_error := _TROUBLE.search(template)) or lines[template] <= middle:
                found.add((window, "log", None, entity, "error" if is_error else "rare", None))
    return found


def _plain(snapshot: Snapshot, windows: list[Window]) -> Found:
    loops = {METRICS: _plain_metrics, SPANS: _plain_traces, LOGS: _plain_logs}
    frames = {table: pd.concat(map(pd.read_parquet, snapshot.paths(table))) for table in loops}
    return set().union(
        *(loop(frames[table].reset_index(drop=True), windows) for table, loop in loops.items())
    )


def _ours(name: str, snapshot: Snapshot, scope: LearningTime) -> Found:
    detectors = detector_set(name)
    with snapshot.connect() as database:
        baseline = detectors.fit(database, scope)
        return {
            (window, one.modality, one.caller, one.entity, one.kind, metric)
            for window in scope.disturbed
            for one in detectors.detect(database, baseline, window)
            for metric in [one.signal if one.modality == "metric" else None]
        }


def main(folder: Path) -> None:
    simulation = simulate(folder, Scenario(services=7, incidents=6, fault_free=0))
    snapshot = run_stages([telemetry.STAGE, incidents.STAGE], load_study(folder / "study.yaml"))
    windows = [Window(one.start, one.end) for one in read_incidents(snapshot)]
    scope = LearningTime(Window(simulation.start, simulation.start + pd.Timedelta(days=1)), windows)
    print(
        {
            table.name: sum(one.rows(table.name) for one in snapshot.manifests)
            for table in (LOGS, SPANS, METRICS)
        }
    )
    seconds, found = {}, {}
    for name in ("robust", "paper", "plain"):
        started = time.perf_counter()
        found[name] = _plain(snapshot, windows) if name == "plain" else _ours(name, snapshot, scope)
        seconds[name] = time.perf_counter() - started
        print(f"{name}: {seconds[name]:.2f} s, {len(found[name])} alerts", flush=True)
    for name in ("robust", "paper"):
        print(f"{name} is {seconds['plain'] / seconds[name]:.0f} times as fast as the plain loop")
    for modality in ("log", "metric", "trace"):
        plain, paper = (
            {one for one in found[name] if one[1] == modality} for name in ("plain", "paper")
        )
        print(
            f"{modality} alerts: plain {len(plain)}, paper {len(paper)}, both {len(plain & paper)}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
