"""Nothing but right answers raises a score, a rank or a verdict."""

import html
import json
import re
from dataclasses import replace
from datetime import timedelta

import pytest
import yaml
from hypothesis import given, settings, strategies as st

import rca_pipeline as rca
from rca_pipeline.core.domain import Attempt, KnowledgeGraph, Node, Usage
from rca_pipeline.core.truth import Truth
from rca_pipeline.report.report_stage import front_page
from rca_pipeline.report.terminal import score_tables
from rca_pipeline.scoring.scores_stage import score_attempts
from rca_pipeline.store import snapshot as records
from rca_pipeline.store.database import open_database
from rca_pipeline.store.labels import truth_row
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.store.tables import TABLES, VIEWS
from rca_pipeline.study.study import load_study
from tests.support.cli import rca as command
from tests.support.results import DATASETS, MODELS, PODS, answer, case, incidents, publish

FAILURES = ("error", "unparseable", "step_limit", "token_limit", "context_overflow")


def make_study(folder, **sections):
    (folder / "study.yaml").write_text(yaml.safe_dump({"datasets": DATASETS, **sections}))
    return load_study(folder / "study.yaml")


def front_text(study):
    page = re.sub(r"<[^>]+>", " ", front_page(study).read_text())
    return " ".join(html.unescape(page).split())


def rows(study, query):
    return rca.results(study.file).sql(query).rows()


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """24 incidents, a quarter on web-0. An agent hits 9 and crashes on 14. The model `patchy` hits
    the 5 that it ran. `lucky` hits 15, 12 and 9 in its replicates, and `steady` 13, of which 10 are
    not on web-0. `poor` hits 4 of steady's."""
    study = make_study(
        tmp_path_factory.mktemp("flattery"),
        models=dict.fromkeys(("patchy", "lucky", "steady", "poor"), MODELS["m"]),
        prices={name: {"per_million_reply_tokens": 100} for name in ("lucky", "steady")},
        arms=[
            {"workflow": "straight-shot", "model": ["patchy", "steady", "poor"]},
            {"workflow": "react", "model": "lucky", "replicate": [1, 2, 3]},
            {"command": "agent", "name": "agent"},
        ],
    )
    cases, truths = incidents(24)
    usage = Usage(calls=1, prompt_tokens=10, completion_tokens=1000)

    def tries(hits, count=24):
        return [
            answer(truth.incident, truth.location if at in hits else f"lost-{at}", usage=usage)
            for at, truth in enumerate(truths[:count])
        ]

    crashes = [Attempt(incident=str(at), status="error") for at in range(10, 24)]
    tried = {
        "straight-shot-patchy": tries(range(5), 5),
        "straight-shot-steady": tries(range(1, 14)),
        "straight-shot-poor": tries(range(1, 7)),
        "react-lucky": tries(range(15)),
        "react-lucky-r2": tries(range(12)),
        "react-lucky-r3": tries(range(9)),
        "command-agent": [*tries(range(9), 10), *crashes],
    }
    publish(study, cases, truths, tried)
    return study


@pytest.mark.slow
class TestAStudy:
    def test_a_crash_is_a_miss(self, study):
        assert rows(study, "SELECT value, n FROM rq1 WHERE arm = 'command-agent'") == [(9 / 24, 24)]

    def test_an_incomplete_arm_is_not_ranked_and_is_compared_where_both_ran(self, study):
        assert rows(study, "SELECT DISTINCT leader FROM rq1") == [("straight-shot-steady",)]
        query = "SELECT rank, gap FROM rq1 WHERE model = 'patchy'"
        assert rows(study, query) == [(None, pytest.approx(1 / 5))]
        (table,) = score_tables(study, Snapshot.of(study))
        assert table.rows[-3][0] == "straight-shot-patchy (incomplete)"

    def test_replicates_are_pooled(self, study):
        text = front_text(study)
        assert "the best model is right in 54% of incidents" in text
        assert "lucky · react small group same answer 3 replicates 2 24 50%" in text
        (row,) = rca.results(study.file).compare("react-lucky", "straight-shot-steady").to_dicts()
        assert row["value"] == pytest.approx(0.5)

    def test_beating_the_constant_guess_takes_a_paired_test(self, study):
        # Its interval starts above the guess's 25%, but 10 wins to 3 losses has a p of 0.09.
        assert rows(study, "SELECT low > constant FROM rq1 WHERE model = 'steady'") == [(True,)]
        assert "That is ahead of the constant guess, but not clearly" in front_text(study)

    @pytest.mark.parametrize("sides", ["steady poor", "straight-shot-steady straight-shot-poor"])
    def test_the_command_and_the_report_give_one_verdict(self, study, sides):
        said = command("compare", study.file, *sides.split(), "--format", "json").stdout
        (row,) = json.loads(said)
        assert row["p"] < 0.05
        assert row["verdict"] == "may be ahead"
        for query in (
            "SELECT p_holm FROM rq1_models WHERE (model, other, wins) = ('steady', 'poor', 7)",
            "SELECT gap_p_holm FROM rq1 WHERE model = 'poor'",
        ):
            assert rows(study, query) == [(pytest.approx(6 * row["p"]),)] == [(row["p_holm"],)]
        assert "it may be ahead of poor" in front_text(study).replace("steady may", "it may")

    def test_a_right_answer_has_one_cost(self, study):
        (table,) = score_tables(study, Snapshot.of(study))
        costs = [row[-1] for row in table.rows if "lucky" in row[0]]
        assert costs == ["0.20"]
        assert re.search(r"lucky · react [^·]* 0\.10 0\.20 ", front_text(study))


@pytest.mark.slow
def test_no_arm_is_called_best_while_none_is_complete(tmp_path):
    study = make_study(tmp_path, models=MODELS, arms=[{"workflow": "react", "model": "m"}])
    cases, truths = incidents(24)
    publish(study, cases, truths, {"react-m": [answer(t.incident, t.location) for t in truths[:5]]})
    text = front_text(study)
    assert "so none is ranked" in text
    assert "the best model is right" not in text and "The highest score" not in text


def with_healthy_windows(count):
    """Every third incident has no fault."""
    cases, truths = incidents(count)
    cases = [replace(c, incident=replace(c.incident, may_be_healthy=True)) for c in cases]
    return cases, [t if int(t.incident) % 3 else Truth(t.incident, "none", None) for t in truths]


def standing(study, attempts):
    """The real scores and standings of these attempts, without a store."""
    from rca_pipeline.scoring.paired import hits_in
    from rca_pipeline.scoring.standings import standings, tool_use

    cases, truths = with_healthy_windows(6)
    stored = {"scores": [], "accuracy": [], "attempts": []}
    stored["incidents"] = [records.incident_row(c.incident) for c in cases]
    stored["truths"] = [truth_row("shop", truth) for truth in truths]
    for key, own in attempts.items():
        arm, scored = study.arms[key], score_attempts(own, cases, {t.incident: [t] for t in truths})
        stored["attempts"] += [records.attempt_row("shop", arm, attempt) for attempt in own]
        for name, found in scored._asdict().items():
            stored[name] += [{"dataset": "shop", **arm.columns(), **row} for row in found]
    with open_database() as database:
        for name, found in stored.items():
            database.register(name, TABLES[name].from_rows(found))
        for name in ("accuracy_pooled", "usual_answers"):
            database.execute(f"CREATE VIEW {name} AS {VIEWS[name].sql}")
        ranked = standings(study, database, hits_in(database), tool_use(database))
    values = {(row["arm"], row["metric"]): row["value"] for row in stored["accuracy"]}
    return values, {row["arm"]: row["rank"] for row in ranked}


@pytest.mark.slow
@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.data())
def test_failing_in_place_of_answering_never_raises_a_score_or_a_rank(tmp_path_factory, data):
    arms = [{"workflow": ["triage", "pagerank"]}, {"workflow": "triage", "replicate": 2}]
    study = make_study(tmp_path_factory.mktemp("property"), arms=arms)

    def draw(incident):
        named = data.draw(st.lists(st.sampled_from(PODS), max_size=3))
        return answer(incident, *named) if named else Attempt(incident=incident, status="no_fault")

    before = {key: [draw(str(at)) for at in range(6)] for key in study.arms}
    key = data.draw(st.sampled_from(sorted(before)))
    failing = data.draw(st.dictionaries(st.integers(0, 5), st.sampled_from(FAILURES), min_size=1))
    failed = [
        Attempt(incident=str(at), status=failing[at]) if at in failing else attempt
        for at, attempt in enumerate(before[key])
    ]
    (values, ranks), (later, later_ranks) = (
        standing(study, attempts) for attempts in (before, before | {key: failed})
    )
    assert later.keys() == values.keys()
    assert all(later[name] <= values[name] for name in values)
    assert later_ranks[key] >= ranks[key]


@pytest.mark.parametrize(
    ("written", "is_right"),
    [
        *(
            (text, True)
            for text in ("Host node-4", "host: `Node-4`", "node-4 (Host)", "the node node-4.")
        ),
        *((text, False) for text in ("Host node-41", "Host node-4 or node-41", "not node-4")),
        *((text, False) for text in ("a pod on node-4", "Service node-4", "Host x.node-4")),
    ],
)
def test_an_entity_may_be_named_with_its_type(written, is_right):
    hosts = KnowledgeGraph([Node(name, "Host") for name in ("node-4", "node-41")], [])
    given_ = [answer("a", written)], [replace(case("a"), graph=hosts)]
    truths = {"a": [Truth("a", "node-4", None)]}
    assert score_attempts(*given_, truths).scores[0]["value"] == is_right
    assert score_attempts(*given_, truths, is_recorded=True).scores[0]["value"] == 0


@pytest.mark.slow
def test_a_label_that_is_no_candidate_and_a_leak_are_told(tmp_path):
    """The span of an incident's alerts gives its fault type away, and nothing gives its place."""
    study = make_study(tmp_path, arms=[{"workflow": "triage"}])
    cases, truths = incidents(40)
    for at, shown in enumerate(cases):
        kind, seconds = ("packet loss", 600) if at % 5 in (0, 2) else ("CPU load", 11)
        last = replace(shown.alerts[0], id="L2", time=shown.incident.start + timedelta(0, seconds))
        cases[at] = replace(shown, alerts=(*shown.alerts, last))
        truths[at] = replace(truths[at], fault_type=kind)
    truths[7] = replace(truths[7], location="cart_1")
    stored = publish(
        study, cases, truths, {"triage": [answer(t.incident, "web-0") for t in truths]}
    )
    text = front_text(study)
    assert set(re.findall(r"The data leaks: (.*?), and", text)) == {
        "a guess from nothing but the time from its first alert to its last gets an incident's "
        "fault type right in 100% of cases"
    }
    warning = "The label 'cart_1' of incident 7 is not among the entities that may be blamed"
    assert warning in text
    (told,) = (text for found in stored.manifests for text in found.notes.get("warnings", ()))
    assert warning in told and "'cart-1'" in told


@pytest.mark.slow
def test_on_a_fault_free_window_naming_no_cause_is_right(tmp_path):
    study = make_study(tmp_path, arms=[{"workflow": "triage"}])
    cases, truths = with_healthy_windows(12)
    attempts = [answer(truth.incident, truth.location) for truth in truths]
    statuses = {0: "no_fault", 3: "no_alerts", 6: "error", 1: "no_fault"}
    for at, status in statuses.items():
        attempts[at] = Attempt(incident=str(at), status=status)
    attempts[9] = answer("9", "web-0")
    publish(study, cases, truths, {"triage": attempts})
    query = "SELECT value, false_alarms, wrong_abstentions, chance, constant FROM rq1"
    assert rows(study, query) == [pytest.approx((9 / 12, 1 / 4, 1 / 8, 1 / 5, 4 / 12))]
    assert re.search(r"False alarms .* Wrong abstentions .* 75% .* 25% 12% ", front_text(study))
    (table,) = score_tables(study, Snapshot.of(study))
    assert (table.columns[-2:], table.rows[0][-2:]) == (
        ["false alarms", "abstained"],
        ["0.25", "0.12"],
    )
