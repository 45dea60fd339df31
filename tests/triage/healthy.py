"""Triage's verdict on each five minutes of a simulated system with no fault."""

from datetime import timedelta

import pyarrow as pa

from rca_pipeline.alerts.detectors import detector_set
from rca_pipeline.alerts.onset import find_episodes
from rca_pipeline.alerts.windows import LearningTime, Window
from rca_pipeline.core.domain import HISTORY, Case, Incident, SystemFacts
from rca_pipeline.graph.derive import derive_graph
from rca_pipeline.simulator.simulation import Simulation
from rca_pipeline.simulator.write import layout_named
from rca_pipeline.store.database import open_database
from rca_pipeline.workflows.triage.workflow import ranked_or_declined

WINDOW = timedelta(minutes=5)


def healthy_cases(scenario):
    simulation, detectors = (
        Simulation(scenario, layout_named("exports").words),
        detector_set("robust"),
    )
    starts = [start + n * WINDOW for start, _ in simulation.fault_free for n in range(6)]
    windows, pieces = [Window(start, start + WINDOW) for start in starts], list(simulation.pieces())
    with open_database() as database:
        for name in ("logs", "spans", "metrics"):
            database.register("rows", pa.concat_tables(getattr(piece, name) for piece in pieces))
            database.execute(f"CREATE TABLE {name} AS SELECT *, false AS fault_free FROM rows")
        episodes = find_episodes(database, windows)
        scopes = [
            LearningTime(
                given.widened(HISTORY), (Window(found.start, given.end), *found.others), True
            )
            for given, found in zip(windows, episodes, strict=True)
        ]
        baselines = detectors.fit_all(database, scopes)
        alerts = detectors.detect_all(database, list(zip(baselines, episodes, strict=True)))
        graph = derive_graph(database, simulation.start, starts[0])
    return [
        Case(
            Incident("calm", "1", given.start, given.end, "all", "1"),
            SystemFacts(name="calm"),
            own,
            graph,
        )
        for given, own in zip(windows, alerts, strict=True)
    ]


def false_alarms(cases):
    return sum(bool(ranked_or_declined(case).hypotheses) for case in cases)
