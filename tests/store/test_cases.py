"""What a workflow is given tells nothing of its own label, or of anything that came later."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from rca_pipeline.core.domain import Hypothesis
from rca_pipeline.pipeline.stage import all_stages
from rca_pipeline.scoring.ranked import RankedScorer
from rca_pipeline.store.cases import read_cases, with_examples
from rca_pipeline.store.labels import read_truths
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.workflows.prompting import examples_text
from tests.support.ingestion import ask, write_files
from tests.support.stages import run_stages

pytestmark = pytest.mark.slow
NOON = datetime(2024, 5, 6, 12, tzinfo=UTC).timestamp()
GRAPH = '{"nodes": [{"id": "cart", "type": "Service"}], "edges": []}'


@pytest.fixture
def cases_of(tmp_path, write_study):
    """From a fault type, a start and a length in seconds for each incident, to their cases.
    Each incident has an alert at its start and one at its end."""

    def build(faults):
        rows, alerts = ["fault_id,fault_entity,fault_type,fault_st_time,fault_ed_time"], []
        for number, (fault_type, start, length) in enumerate(faults):
            ends = int(NOON + start), int(NOON + start + length)
            rows.append(f"i{number},cart,{fault_type},{ends[0]},{ends[1]}")
            entries = (f'["{time}000", "cart", null, "cpu", "up"]' for time in ends)
            alerts.append(f'"i{number}": [{", ".join(entries)}]')
        files = {
            "fault-alerts/shop/label.csv": "\n".join(rows),
            "fault-alerts/shop/metric/metrics.json": "{" + ", ".join(alerts) + "}",
            "system-knowledge-graphs/original/shop/shop-KG.json": GRAPH,
        }
        write_files(tmp_path / "data", files)
        dataset = {"format": "study", "path": "data"}
        build.study = write_study(datasets={"d": dataset}, arms=[{"workflow": "triage"}])
        run_stages((one for one in all_stages().values() if one.scope == "dataset"), build.study)
        return read_cases(Snapshot.of(build.study, "d"))

    return build


def offered(case):
    return [one.name for one in case.facts.fault_types]


def test_history_holds_only_what_had_happened(cases_of):
    cases = cases_of([("a", 0, 60), ("a", 600, 900), ("a", 900, 60), ("a", 900, 60)])
    known = [{name: len(alerts) for name, alerts in case.history.items()} for case in cases]
    assert known == [{}, {"i0": 2}, {"i0": 2}, {"i0": 2}]


def test_the_length_of_a_window_tells_nothing_and_the_store_keeps_it(cases_of):
    cases = cases_of([("timeout", 0, 11), ("leak", 1000, 600), ("moved file", 2000, 3600)])
    assert len({case.incident.end - case.incident.start for case in cases[1:]}) == 1
    lengths = "SELECT epoch(end_time) - epoch(start_time) FROM incidents ORDER BY start_time"
    assert ask(cases_of.study, lengths) == [(11,), (600,), (3600,)]


def test_windows_of_one_length_stay_as_they_are(cases_of):
    cases = cases_of([("timeout", 0, 180), ("leak", 1000, 180)])
    assert {case.incident.end - case.incident.start for case in cases} == {timedelta(minutes=3)}


def test_neither_its_own_label_nor_a_later_one_changes_the_choices_of_an_incident(cases_of):
    draw = random.Random(0)
    faults = [(draw.choice(["leak", "Leak", "crash", "hang"]), 700 * n, 60) for n in range(8)]
    before = list(map(offered, cases_of(faults)))
    changed = [*faults[:5], ("expired key", 3500, 60), ("LEAK", 9000, 60), ("typo", 9900, 60)]
    after = list(map(offered, cases_of(changed)))
    assert after[:6] == before[:6]
    assert "expired key" in after[6]
    assert after[-1][-1] == "a fault of another type"


def test_the_first_incident_of_its_type_can_be_answered(cases_of):
    faults = [("leak", 0, 60), ("hang", 700, 60), ("leak", 1400, 60), ("typo", 2100, 60)]
    cases = cases_of(faults)
    scorer = RankedScorer(cases, read_truths(Snapshot.of(cases_of.study, "d")))

    def right(case):
        guesses = (Hypothesis(location="cart", fault_type=name) for name in offered(case))
        return [one.fault_type for one in guesses if scorer.score(case, [one])["HA@1"]]

    other = ["a fault of another type"]
    assert list(map(right, cases)) == [other, other, ["leak"], other]
    assert scorer.chance(cases[2])["TA@1"] == pytest.approx(1 / len(offered(cases[2])))


def test_labels_rename_the_common_types_and_take_none_away(cases_of):
    before = offered(cases_of([("", 0, 60)])[0])
    after = offered(cases_of([("cpu hog", 0, 60), ("expired key", 700, 60), ("", 1400, 60)])[2])
    assert set(before) ^ set(after) == {"CPU load", "cpu hog", "expired key"}


def test_an_example_was_over_before_its_case_began_and_is_no_clone_of_it(cases_of):
    faults = [("a", 0, 60), ("b", 100, 60), ("c", 200, 900), ("d", 700, 60), ("e", 2000, 60)]
    cases = cases_of(faults)
    # The second and the fourth are clones of the first.
    for place in (1, 3):
        clone = replace(cases[place].incident, original="i0")
        cases[place] = replace(cases[place], incident=clone)
    shown = with_examples(cases, Snapshot.of(cases_of.study, "d"), 9)
    types = [sorted(example.fault_type for example in case.examples) for case in shown]
    assert types == [[], [], ["a"], [], ["a", "c"]]
    assert "Its root cause was cart: c." in examples_text(shown[4])
    assert not any(case.examples for case in cases)


@pytest.mark.slow
def test_on_micross_the_length_does_no_better_than_the_constant_guess(shared_data, write_study):
    dataset = {"format": "study", "path": str(shared_data / "study"), "system": "MicroSS"}
    study = write_study(datasets={"d": dataset}, arms=[{"workflow": "triage"}])
    run_stages((one for one in all_stages().values() if one.scope == "dataset"), study)
    cases = read_cases(Snapshot.of(study, "d"))
    assert len({case.incident.end - case.incident.start for case in cases[3:]}) == 1
    assert all(offered(case) == offered(cases[0]) and len(offered(case)) == 5 for case in cases)
    starts = {case.incident.id: case.incident.start for case in cases}
    assert all(starts[name] < case.incident.start for case in cases for name in case.history)
