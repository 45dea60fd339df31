"""What comes after an incident's end changes nothing about it, on either route."""

import random
from dataclasses import replace

import pytest

import rca_pipeline as rca
from rca_pipeline.pipeline.building import build_scratch
from rca_pipeline.pipeline.stage import Cell, stages_of
from rca_pipeline.store.cases import read_cases
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.store.tables import BASELINES
from tests.support.shop_files import CHAIN, FAULT_MINUTES, at, list_incidents, write_shop

pytestmark = pytest.mark.slow


@pytest.fixture
def first_case(tmp_path, write_study):
    def build(starts, **settings):
        dataset = list_incidents(tmp_path, starts) | settings
        study = write_study(datasets={"d": dataset}, home=f"home{len(starts)}")
        build_scratch(stages_of("dataset"), study, Cell("d"))
        stored = Snapshot.of(study, "d")
        case = read_cases(stored)[0]
        return case, [row for row in stored.rows(BASELINES) if row["incident"] == case.incident.id]

    return build


def all_that_is_known(case):
    raw = [case.telemetry.between(kind, at(-9999), at(9999)) for kind in ("log", "metric", "trace")]
    return replace(case, graph=None, telemetry=None), case.graph.nodes, case.graph.edges, raw


@pytest.mark.parametrize(("seed", "detectors"), [(0, "robust"), (1, "robust"), (2, "paper")])
def test_later_data_and_incidents_change_nothing(tmp_path, first_case, seed, detectors):
    draw = random.Random(seed)
    start, cause = draw.randint(8, 45), draw.choice(CHAIN)
    end = start + FAULT_MINUTES
    write_shop(tmp_path, {start: cause}, (0, end))
    before, norms = first_case([start], detectors=detectors)
    # From the very next second: new services, the same errors as a matter of course, new faults.
    later = {minute: draw.choice(CHAIN) for minute in range(end, end + 40, 7)}
    write_shop(tmp_path, later, (end, end + 40), ("web", "new", "pay", "cart"), suffix="-evening")
    after, norms_after = first_case([start, end + 7], detectors=detectors)
    assert before.alerts and norms == norms_after
    assert all_that_is_known(before) == all_that_is_known(after)
    assert "fault_free" not in after.telemetry.between("log", at(0), at(end)).column_names


def test_a_diagnosis_has_the_evidence_that_a_study_has(tmp_path, write_study):
    faults = {35: "cart", 44: "pay", 70: "web"}
    write_shop(tmp_path, faults, (0, 90))
    study = write_study(datasets={"d": list_incidents(tmp_path, list(faults))})
    build_scratch(stages_of("dataset"), study, Cell("d"))
    for case, cause in zip(read_cases(Snapshot.of(study, "d")), faults.values(), strict=True):
        found = rca.diagnose(tmp_path / "telemetry", case.incident.start)
        assert (found.case.alerts, found.case.graph.edges) == (case.alerts, case.graph.edges)
        assert found.causes[0].location == cause
