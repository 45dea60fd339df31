"""Reading queries, and synthesising them from labels."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, strategies as st

from rca_pipeline.core.domain import WHOLE_DATASET, Incident, SystemFacts
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.truth import Truth
from rca_pipeline.openrca import posing
from rca_pipeline.openrca.instruction import (
    QueryTerms,
    TaskSpecification,
    UnreadableError,
    read_scope,
    synthesise,
)
from rca_pipeline.openrca.posing import pose_queries
from tests.support.scripted import ScriptedModel

FACTS = SystemFacts(name="Shop", timezone="Asia/Kathmandu")
NINE = datetime(2024, 3, 5, 9, tzinfo=FACTS.zone)
QUERY = (
    "task_index,instruction,scoring_points\n"
    'task_3,"On March 5, 2024, from 09:00 to 09:30, there was one failure.",'
    "The only predicted root cause component is pod-7\n"
)


def labelled(*minutes):
    starts = {f"i{minute}": NINE + timedelta(minutes=minute) for minute in minutes}
    incidents = [
        Incident("shop", name, start, start + timedelta(minutes=3), "2024-03-05", name)
        for name, start in starts.items()
    ]
    return incidents, [Truth(f"i{minute}", f"pod-{minute}", "cpu") for minute in minutes]


@pytest.mark.parametrize(
    ("words", "start", "end", "failures"),
    [
        ("March 6, 2021, from 23:30 to 00:00: a system failure.", "06 23:30", "07 00:00", 1),
        ("Mar 6 2021 23:30 to March 7, 2021, at 00:00, 12 faults", "06 23:30", "07 00:00", 12),
        ("Three failures, 6th March 2021, 11:30 am to 12:00 PM", "06 11:30", "06 12:00", 3),
        (
            "2021-03-06 9:00-9:30, a failure. The number of failures is 2.",
            "06 09:00",
            "06 09:30",
            2,
        ),
        (
            "cloudbed-2 failure, March 6, 2021, 09:00 to 24:00: one failure",
            "06 09:00",
            "07 00:00",
            1,
        ),
    ],
)
def test_window_and_count_are_read_from_the_words(words, start, end, failures):
    window = (datetime.fromisoformat(f"2021-03-{time}") for time in (start, end))
    assert read_scope(words) == QueryTerms(*window, failures)


@pytest.mark.parametrize(
    "words",
    [
        "One failure from 09:00 to 09:30.",
        "One failure on March 6, 2021, at 09:00.",
        "One failure on March 6, 2021, from 09:30 to 09:00.",
        "One failure on February 30, 2021, from 09:00 to 09:30.",
        "Failures on March 6, 2021, from 09:00 to 09:30.",
        "One failure or two failures on March 6, 2021, from 09:00 to 09:30.",
    ],
)
def test_words_that_leave_doubt_are_refused(words):
    with pytest.raises(UnreadableError):
        read_scope(words)


@given(st.lists(st.integers(0, 2000), min_size=1, max_size=14, unique=True), st.integers())
def test_synthesised_queries_state_their_window_and_hold_all_its_faults(minutes, seed):
    posed = synthesise(TaskSpecification(seed=seed), FACTS, *labelled(*minutes))
    assert {truth.location for truth in posed.truths} == {f"pod-{one}" for one in minutes}
    assert len({query.id for query in posed.incidents}) == len(posed.incidents)
    for query in posed.incidents:
        scope = read_scope(query.task.instruction)
        assert scope.start.replace(tzinfo=FACTS.zone) == query.start
        assert scope.end.replace(tzinfo=FACTS.zone) == query.end
        inside = [
            one for one in minutes if query.start <= NINE + timedelta(minutes=one) < query.end
        ]
        assert scope.failures == query.task.failures == len(inside)
        assert sum(truth.incident == query.id for truth in posed.truths) == len(inside)


def test_a_query_is_the_same_wherever_in_its_window_the_fault_lies():
    early, late = (synthesise(TaskSpecification(), FACTS, *labelled(one)) for one in (1, 28))
    assert early.incidents == late.incidents
    assert early.truths != late.truths


def test_a_later_fault_changes_no_earlier_query():
    before, after = (synthesise(TaskSpecification(), FACTS, *labelled(*m)) for m in ([5], [5, 900]))
    assert after.incidents[:1] == before.incidents


def test_only_what_the_labels_answer_is_asked():
    incidents, truths = labelled(5, 65)
    spec = TaskSpecification(tasks=("task_2", "task_3"))
    posed = synthesise(spec, FACTS, incidents, [replace(truths[0], fault_type=None)])
    assert [query.task.name for query in posed.incidents] == ["task_3"]
    assert "1 faults are in no query" in posed.warnings[0]


def test_incidents_with_ready_made_alerts_keep_their_ids_and_are_not_asked_a_time():
    incidents, truths = labelled(*range(20))
    supplied = [replace(one, period=WHOLE_DATASET) for one in incidents]
    posed = synthesise(TaskSpecification(), FACTS, supplied, truths)
    assert [query.id for query in posed.incidents] == [one.id for one in incidents]
    assert {query.task.name for query in posed.incidents} == {"task_2", "task_3", "task_6"}


def pose(write_study, tmp_path, labels=((), ()), **settings):
    dataset = {"format": "openrca", "path": str(tmp_path), "task": "openrca", **settings}
    study = write_study(datasets={"shop": dataset}, models={"smol": {"gguf": "never-opened.gguf"}})
    return pose_queries(study, "shop", FACTS, *labels)


def test_scoring_points_become_truths_and_stay_out_of_the_incident(write_study, tmp_path):
    (tmp_path / "query.csv").write_text(QUERY)
    posed = pose(write_study, tmp_path)
    assert posed.truths == [Truth("query-000", "pod-7", None)]
    assert posed.incidents[0].start == NINE.astimezone(UTC)
    assert "pod-7" not in repr(posed.incidents)


def test_records_are_checked_against_the_scoring_points(write_study, tmp_path):
    (tmp_path / "query.csv").write_text(QUERY)
    record = Truth("r", "pod-7", "cpu", NINE + timedelta(minutes=7))
    agreed = pose(write_study, tmp_path, ((), [record]))
    assert (agreed.truths, agreed.warnings) == ([replace(record, incident="query-000")], [])
    disputed = pose(write_study, tmp_path, ((), [replace(record, location="pod-8")]))
    assert disputed.truths[0].location == "pod-7"
    assert "first at line 2" in disputed.warnings[0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("task_3", "task_9", "line 2, column task_index: unknown task"),
        ("task_3", "task_2", "line 2, column scoring_points: task_2 asks for reason"),
        ("one failure", "two failures", "line 2, column instruction: counts 2"),
        (" to 09:30", "", "line 2, column instruction: does not name one window"),
        ("The only", "A", "line 2, column scoring_points: .* is not a scoring point"),
    ],
)
def test_a_bad_query_names_its_place(write_study, tmp_path, old, new, message):
    (tmp_path / "query.csv").write_text(QUERY.replace(old, new))
    with pytest.raises(UserError, match=message):
        pose(write_study, tmp_path)


def test_a_task_specification_sets_tasks_windows_and_words(write_study, tmp_path):
    (tmp_path / "tasks.yaml").write_text(
        "tasks: task_5\nwindow_minutes: 60\nqueries: per-window\n"
        "templates: ['{failures}, {window}: {asked}']\n"
    )
    (query,) = pose(write_study, tmp_path, labelled(5, 55), task_spec="tasks.yaml").incidents
    assert query.task.name == "task_5"
    assert query.task.instruction.startswith("two failures, March 5, 2024, from 09:00 to 10:00: ")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tasks: [task_1, task_8]", r"tasks\[1\]: unknown task"),
        ("window_minutes: 35", "do not divide a day"),
        ("templates: ['{window} {asked}']", "lacks {failures}"),
        ("templates: ['{window} {failures} {asked} {component}']", "unknown placeholder"),
        ("templates: ['{window} {failures} {asked}, by 17:00']", "does not name one window"),
    ],
)
def test_a_bad_specification_names_its_place(write_study, tmp_path, text, message):
    (tmp_path / "tasks.yaml").write_text(text)
    with pytest.raises(UserError, match=f"tasks.yaml, line 1.*{message}"):
        pose(write_study, tmp_path, labelled(5), task_spec="tasks.yaml")


def test_a_rewording_counts_only_if_it_says_the_same(write_study, tmp_path, monkeypatch):
    replies = [
        "Which component caused the single failure of 5 March 2024, 9:00 to 9:30?",
        "Which component caused the single failure of 5 March 2024, 10:00 to 10:45?",
        "Which component caused the two failures of 5 March 2024, 11:00 to 11:30?",
        "When was the single failure of 5 March 2024, 12:00 to 12:30?",
    ]
    model = ScriptedModel(*replies)
    monkeypatch.setattr(posing, "open_model", lambda spec, home: model)
    (tmp_path / "tasks.yaml").write_text("tasks: task_3")
    labels = labelled(5, 65, 125, 185)
    posed = pose(write_study, tmp_path, labels, task_spec="tasks.yaml", reword_with="smol")
    assert [query.task.instruction in replies for query in posed.incidents] == [1, 0, 0, 0]
    assert posed.warnings[0].startswith("3 of 4 queries keep their template's words")
    assert "pod-" not in repr(model.requests)
