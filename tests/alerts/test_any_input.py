"""Whatever the store's contracts allow must give alerts that they allow."""

from math import isfinite

import pytest
from hypothesis import given, settings, strategies as st

from rca_pipeline.alerts.detectors import detector_set
from rca_pipeline.alerts.windows import LearningTime
from rca_pipeline.graph.derive import derive_graph
from tests.support.telemetry import Recorder, at, window

seconds = st.sampled_from([0, 1, 30, 60, 600, 601, 610, 620, 630, 640])
names = st.sampled_from(["a", "a-1", "b-1", "it's {x}"])
ids = st.sampled_from(["1", "2", "3"])
span_fields = st.fixed_dictionaries(
    {
        "trace_id": st.just("t"),
        "span_id": ids,
        "parent_id": st.none() | ids,
        "peer": st.none() | names,
        "host": st.none() | names,
        "status": st.sampled_from(["ok", "server_error"]),
    }
)
spans = st.tuples(seconds, names, st.none() | st.text(), st.floats(0, 1e30), span_fields)
logs = st.tuples(seconds, names, st.text() | st.just("error"), st.none() | ids)
points = st.tuples(seconds, st.just("a-1"), st.just("cpu"), st.floats(allow_nan=False, width=32))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["robust", "paper"])
@settings(max_examples=20)
@given(st.lists(spans, max_size=20), st.lists(logs, max_size=20), st.lists(points, max_size=20))
def test_cycles_repeated_ids_odd_text_and_extreme_values(name, spans, logs, points):
    recorder, detectors, incident = Recorder(), detector_set(name), window(600, 700)
    for *span, fields in spans:
        recorder.span(*span, **fields)
    for *line, trace_id in logs:
        recorder.log(*line, trace_id=trace_id)
    for point in points:
        recorder.metric(*point)
    with recorder.connect() as database:
        baseline = detectors.fit(database, LearningTime(window(0, 700), [incident]))
        alerts = detectors.detect(database, baseline, incident)
        graph = derive_graph(database, at(0), at(700))
    assert len({alert.id for alert in alerts}) == len(alerts)
    for alert in alerts:
        assert incident.start <= alert.time < incident.end
        assert alert.entity in graph.nodes
        assert alert.count >= 1
        assert isfinite(alert.size or 0)
