"""Prices, budgets, forecasts and early stopping."""

import json

import numpy as np
import pytest
import yaml

import rca_pipeline as rca
from rca_pipeline.pipeline.plan import build_cells
from rca_pipeline.pipeline.stage import Cell, arm_cells, chosen_cells
from rca_pipeline.report.terminal import score_tables
from rca_pipeline.scoring.budget import money, read_budget
from rca_pipeline.scoring.early_stopping import drops
from rca_pipeline.scoring.rounds import run_in_rounds
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.study.study import load_study
from rca_pipeline_assets.cli.study_run import print_estimate
from tests.support import small_study
from tests.support.recordings import cause, record, write_runs, write_shop
from tests.support.results import DATASETS, MODELS
from tests.support.standin import StandIn, completion

ONE_CALL = """
import rca_pipeline as rca

def run(case, arm, session):
    session.say([rca.Message(role="user", content=f"{arm.replicate} {case.incident.id}")])
    return [{"location": "mail-0" if int(case.incident.id) % 2 else "web-0"}]
"""


def rewrite(file, sections):
    file.write_text(yaml.safe_dump(sections))
    return file


@pytest.mark.slow
def test_a_budget_stops_all_arms_level_and_the_next_run_resumes(tmp_path, capsys):
    (tmp_path / "one_call.py").write_text(ONE_CALL)
    sections = write_shop(tmp_path / "shop", [record(number) for number in range(4)])
    sections["arms"] = [{"workflow": "one_call:run", "model": "m", "replicate": [1, 2]}]
    sections["prices"] = {"M": {"per_million_prompt_tokens": 1000}}
    costs = "SELECT DISTINCT attempts, cost, cost_per_right FROM rq1"
    with StandIn(lambda body: (200, completion(body, "Fine.", prompt_tokens=1000))) as server:
        file = rewrite(tmp_path / "study.yaml", sections | {"models": {"m": server.model()}})
        assert rca.run(file, budget=5).sql(costs).rows() == [(2, 1, 2)]
        assert len(server.requests) == 4
        said = capsys.readouterr().err
        assert "Stopped at the budget" in said and "Spent 4.00 of 5.00." in said

        study = load_study(file)
        print_estimate(study, arm_cells(study), None)
        total = next(one for one in capsys.readouterr().out.splitlines() if "total" in one).split()
        assert (total[1:4], total[-1]) == (["4", "4", "4,000"], "4.00")

        results = rca.run(file, budget="9k tokens")
        assert len(server.requests) == 8
        assert "Stopped" not in capsys.readouterr().err
        assert set(results.status()["state"]) == {"done"}

        sections["prices"]["M"]["per_million_prompt_tokens"] = 3000
        rewrite(file, sections | {"models": {"m": server.model()}})
        assert rca.results(file).status().filter(state="stale")["dataset"].to_list() == [None]
        assert rca.run(file).sql(costs).rows() == [(4, 3, 6)]


@pytest.mark.slow
def test_the_budget_holds_for_the_judge_which_goes_on_in_the_next_run(tmp_path, capsys):
    sections = write_shop(
        tmp_path / "shop", [record(number, cause("mail-0")) for number in range(4)]
    )
    sections |= {"judge": {"model": "m", "planted": 0}}
    sections["prices"] = {"m": {"per_million_prompt_tokens": 1000}}

    def reply(body):
        return 200, completion(body, json.dumps(small_study.answer(body)), prompt_tokens=1000)

    with StandIn(reply) as server:
        models = {"models": {"m": server.model(in_flight=1)}}
        file = rewrite(tmp_path / "study.yaml", sections | models)
        rca.run(file, budget=2)
        assert len(server.requests) == 2
        assert "Spent 2.00 of 2.00." in capsys.readouterr().err
        judged = "SELECT count(*) FROM assessments WHERE annotator = 'm' AND len(codes) > 0"
        assert rca.run(file).sql(judged).item() == 4


@pytest.mark.slow
def test_the_budget_and_the_cost_count_what_an_outside_agent_reports(tmp_path):
    answer = {"hypotheses": [{"location": "mail-0"}], "usage": {"cost": 1.5}}
    (tmp_path / "answer.json").write_text(json.dumps(answer))
    sections = write_shop(tmp_path / "shop", [record(number) for number in range(4)])
    file = rewrite(tmp_path / "study.yaml", sections | {"arms": [{"command": "cat answer.json"}]})
    assert rca.run(file, budget=4).sql("SELECT attempts, cost FROM rq1").rows() == [(2, 1.5)]


@pytest.mark.slow
def test_an_arm_that_trails_is_dropped_marked_and_can_be_finished(tmp_path):
    right = [record(number, cause("mail-0")) for number in range(15)]
    sections = write_shop(tmp_path / "shop", right) | {"early_stopping": {"seed": 3}}
    study = load_study(rewrite(tmp_path / "study.yaml", sections))
    order = study.in_order(list(map(str, range(15))))
    assert order[:10] != list(map(str, range(10)))
    for model, hits in {"tiny": order[:10], "weak": order[:2]}.items():
        places = {one: "mail-0" if one in hits else "web-0" for one in order}
        write_runs(tmp_path / "shop", [record(one, cause(places[one])) for one in order], model)

    results = rca.run(study.file)
    standings = results.sql("SELECT model, n, dropped_after FROM rq1").rows()
    assert standings == [("tiny", 15, None), ("weak", 10, 10)]
    tried = results.sql("SELECT incident FROM attempts WHERE model = 'weak'")["incident"]
    assert set(tried) == set(order[:10])
    assert "was dropped" in results.sql("SELECT confounds FROM rq1_models LIMIT 1").item()
    (table,) = score_tables(results.study, Snapshot.of(results.study))
    assert table.rows[1][0] == "react-weak-recorded (dropped)"

    results = rca.run(rewrite(study.file, sections | {"early_stopping": False}))
    assert results.sql("SELECT DISTINCT n, dropped_after FROM rq1").rows() == [(15, None)]


@pytest.mark.slow
def test_a_dead_server_ends_its_arm_at_once_and_is_reported_once(tmp_path):
    sections = write_shop(tmp_path / "shop", [record(number) for number in range(4)])
    with StandIn() as server:
        sections["models"] = {"m": server.model(retries=0)}
    sections["arms"] = [{"workflow": "straight-shot", "model": "m"}]
    study, built = load_study(rewrite(tmp_path / "study.yaml", sections)), []

    def build(cells, limit, force):
        built.extend(cells)
        return build_cells(study, cells, limit)

    assert len(run_in_rounds(study, chosen_cells(study), build, budget="1m tokens")) == 1
    assert built.count(Cell("shop", "straight-shot-m")) == 1


def test_the_rule_needs_evidence_from_different_faults_and_ignores_errors():
    faults = list(map(str, range(100)))
    leader, close, behind = (np.arange(100) % 10 < hits for hits in (8, 7, 1))
    broken = np.where(behind, 1, np.nan)
    scores = np.array([leader, close, behind, broken], dtype=float)
    dropped = drops(scores, faults, [100] * 4)
    assert dropped[2] == 10 < dropped[1]
    assert 0 not in dropped
    assert 3 not in dropped
    assert drops(scores[[0, 2]], ["one"] * 10 + faults[10:], [10, 10]) == {}


def test_arms_of_equal_skill_are_seldom_dropped_early():
    random, faults = np.random.default_rng(0), list(map(str, range(100)))
    runs = [drops(1.0 * (random.random((2, 100)) < 0.3), faults, [50, 50]) for _ in range(300)]
    assert np.mean([0 in dropped for dropped in runs]) < 0.2


@pytest.mark.parametrize(
    ("typed", "amount"),
    [(2.5, 2.5), (" .5", 0.5), ("1,000", 1000), ("500K tokens", 5e5), ("1.5m tokens", 1.5e6)],
)
def test_a_budget_as_people_type_it(write_study, typed, amount):
    study = write_study(datasets=DATASETS, models=MODELS, prices={"m": {"per_hour": 1}})
    assert read_budget(study, typed, ["m"]).amount == amount


@pytest.mark.parametrize("typed", ["0", "-1", "nan", "30m", "2,5", "", "5"])
def test_a_budget_that_cannot_be_kept_is_refused(write_study, typed):
    with pytest.raises(rca.UserError, match="a price for 'm'" if typed == "5" else "no amount"):
        read_budget(write_study(datasets=DATASETS, models=MODELS), typed, ["m"])


@pytest.mark.parametrize(
    ("sections", "said"),
    [
        ({"prices": {"n": {"per_hour": 1}}}, "prices.n: unknown model"),
        ({"prices": {"m": {"per_hour": -1}}}, "prices.m.per_hour"),
        ({"prices": {"m": {}}}, "is empty"),
        ({"early_stopping": "soon"}, "early_stopping"),
        ({"early_stopping": True, "watch": {}}, "would finish the arms"),
    ],
)
def test_mistakes_in_the_study_file_are_named(write_study, sections, said):
    with pytest.raises(rca.UserError, match=said):
        write_study(datasets=DATASETS, models=MODELS, **sections)


def test_a_small_cost_is_never_shown_as_nothing():
    assert list(map(money, (0, 0.00042, 0.5, 1234.5))) == ["0.00", "0.00042", "0.50", "1,234.50"]
