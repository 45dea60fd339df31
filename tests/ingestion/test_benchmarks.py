"""The readers of PetShop, RCAEval and Cloud-OpsBench, on invented files and on the real ones."""

import json
import random
import re
from datetime import UTC, datetime, timedelta
from itertools import combinations, pairwise
from pathlib import Path

import polars as pl
import pytest

import rca_pipeline as rca
from rca_pipeline.core.messages import UserError
from rca_pipeline.pipeline.stage import all_stages
from rca_pipeline.sources.benchmarks.recordings import Recording, laid_apart
from rca_pipeline.sources.ingest import open_telemetry
from rca_pipeline.sources.recognition import recognise
from rca_pipeline.sources.source import open_source
from rca_pipeline.store.cases import read_cases
from rca_pipeline.study.study import load_study
from tests.support.ingestion import ask, write_files
from tests.support.needs import ROOT
from tests.support.stages import run_stages

INJECTED = 1_700_000_000
SERVICES = ("ads", "front-end", "cart")
LOGS = 'time,timestamp,container_name,message,level\n22:13,{time}000000000,ads,"a\nb",error\n'
SPANS = (
    "time,traceID,spanID,serviceName,methodName,operationName,startTime,duration,statusCode,"
    "parentSpanID\n22:13,t,a,frontendservice,,GET,{time}000000,90,,\n"
    "22:13,t,b,ads,Get,,{time}000010,70,14.0,a\n"
)


def rcaeval_metrics(culprit, injected):
    draw, times = random.Random(0), range(injected - 600, injected + 900, 10)
    columns = {"time": list(times)}
    for name in SERVICES:
        levels = (90 if name == culprit and time >= injected else 10 for time in times)
        columns[f"{name}_cpu"] = [level + draw.random() for level in levels]
    columns["ads_latency-90"] = [None, *[0.5] * (len(times) - 1)]
    return pl.DataFrame(columns)


def write_case(folder, culprit="cart", injected=INJECTED, file="data.csv"):
    write_files(folder, {"inject_time.txt": f"{injected}\n"})
    table = rcaeval_metrics(culprit, injected)
    if file.endswith(".json"):
        series = {name: table.select("time", name).rows() for name in table.columns[1:]}
        (folder / file).write_text(json.dumps(series | {"ads_never": []}))
    elif file.endswith(".parquet"):
        table.write_parquet(folder / file)
    else:
        text = table.with_columns(again="time").write_csv()
        (folder / file).write_text(text.replace("again", "time"))


def score(study):
    stages = all_stages().values()
    wanted = (one for one in stages if one.scope == "dataset" or one.name in ("attempts", "scores"))
    return run_stages(wanted, study)


def read(folder):
    """The one source in the folder, its rows by table, and its episodes."""
    (spec,) = recognise(folder).values()
    source = open_source(spec)
    with open_telemetry(source) as database:
        tables = ("metrics", "logs", "spans", "rejects")
        rows = {name: database.sql(f"FROM {name} ORDER BY ALL").pl() for name in tables}
        return source, rows, source.labels(database).episodes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "file"),
    [
        ("RE1/RE1-OB/cart_cpu/1", "data.csv"),
        ("RE2-OB/cart_cpu/1", "simple_metrics.csv"),
        ("fse-ob/cart_cpu/1", "simple_data.csv"),
        ("RE3-TT/cart_cpu_2/1", "metrics.csv"),
        ("re2ob_cart_cpu_1", "metrics.json"),
        ("data/re2ob_cart_cpu_1", "metrics.parquet"),
    ],
)
def test_every_layout_of_rcaeval_gives_the_same_rows(tmp_path, case, file):
    folder = tmp_path / case
    write_case(folder, file=file)
    for name, text in {"logs": LOGS, "traces": SPANS}.items():
        text = text.format(time=INJECTED)
        if file.endswith(".parquet"):
            pl.read_csv(text.encode()).write_parquet(folder / f"{name}.parquet")
        else:
            (folder / f"{name}.csv").write_text(text)
    if file == "simple_metrics.csv":
        (folder / "metrics.csv").write_text(f"time,ads_raw-counter\n{INJECTED},1\n")
    _, rows, (episode,) = read(tmp_path)
    start = datetime.fromtimestamp(INJECTED, UTC)
    assert (episode.id, episode.start) == ("20231114-221320", start)
    assert [(one.location, one.fault_type) for one in episode.truths] == [("cart", "cpu")]
    assert (len(rows["metrics"]), len(rows["rejects"])) == (4 * 150 - 1, 0)
    cart = rows["metrics"].filter(entity="cart", metric="cpu").sort("time")
    assert cart["value"].to_list() == rcaeval_metrics("cart", INJECTED)["cart_cpu"].to_list()
    assert cart["time"][60] == start
    assert rows["logs"].select("time", "entity", "level", "message").rows() == [
        (start, "ads", "ERROR", "a\nb")
    ]
    assert rows["spans"].select("time", "entity", "parent_id", "operation", "status").rows() == [
        (start, "frontend", None, "GET", "ok"),
        (start + timedelta(microseconds=10), "ads", "a", "Get", "server_error"),
    ]


@pytest.mark.slow
def test_cases_recorded_at_the_same_time_are_each_diagnosed_from_their_own_files(
    tmp_path, write_study
):
    for name, file in zip(SERVICES, ("data.csv", "metrics.json", "metrics.parquet"), strict=True):
        write_case(tmp_path / "RE1" / f"{name}_mem" / "1", name, file=file)
    arms = [{"workflow": ["triage", "baro"]}]
    study = write_study(datasets={"d": {"format": "rcaeval", "path": "RE1"}}, arms=arms)
    snapshot = score(study)
    assert ask(study, "SELECT value, n FROM accuracy WHERE metric = 'LA@1'") == [(1, 3), (1, 3)]
    assert ask(study, "SELECT DISTINCT fault_type FROM truths") == [("memory load",)]
    assert not any("_mem" in repr((one.incident, one.facts)) for one in read_cases(snapshot))


@pytest.mark.slow
def test_one_case_is_diagnosed_without_its_folders_name(tmp_path):
    folder = tmp_path / "re1ob_ads_loss_1"
    write_case(folder, "cart")
    diagnosis = rca.diagnose(folder, at=str(INJECTED))
    assert diagnosis.causes[0].location == "cart"
    assert "ads_loss" not in repr(diagnosis.case.incident) + diagnosis.case.facts.name


@pytest.mark.parametrize("case", ["cart_cpu/1", "cart_cpu", "cart_cpu_1"])
def test_no_dataset_is_named_for_a_label(tmp_path, case):
    write_case(tmp_path / "cart_cpu" / "1")
    write_case(tmp_path / "cart_cpu_1")
    assert list(recognise(tmp_path / case)) == ["rcaeval"]


def test_a_folder_of_several_suites_holds_a_dataset_for_each(tmp_path):
    write_case(tmp_path / "data" / "re1ob_cart_cpu_1")
    write_case(tmp_path / "data" / "re1ss_ads_cpu_1")
    found = recognise(tmp_path / "data")
    assert {name: len(open_source(one).recordings) for name, one in found.items()} == {
        "re1ob": 1,
        "re1ss": 1,
    }
    with pytest.raises(UserError, match=r"several systems.*re1ob"):
        open_source(found["re1ob"].model_copy(update={"system": None})).units()


def test_recordings_never_overlap_and_a_new_one_moves_no_other():
    draw, origin = random.Random(0), datetime(2024, 1, 1, tzinfo=UTC)
    for _ in range(100):
        starts = [origin + timedelta(hours=draw.randrange(72)) for _ in range(12)]
        given = [
            Recording((Path(f"{n}"),), at, at + timedelta(minutes=draw.randrange(10, 3000)))
            for n, at in enumerate(starts)
        ]
        placed = laid_apart(given)
        assert placed == laid_apart(reversed(given)) and len(placed) == len(given)
        spans = [(case.first + case.shift, case.last + case.shift) for case in placed]
        assert all(span[1] < other[0] for span, other in combinations(spans, 2))
        later = Recording((Path("new"),), *[origin + timedelta(days=9)] * 2)
        assert set(placed) < set(laid_apart([*given, later]))


def test_neither_order_nor_time_of_a_published_case_tells_its_cause(shared_data):
    for spec in recognise(shared_data / "metrics").values():
        episodes = sorted(open_source(spec).labels(None).episodes, key=lambda case: case.start)
        causes = [episode.truths[0].location for episode in episodes]
        repeats = sum(cause == following for cause, following in pairwise(causes))
        by_chance = sum(causes.count(cause) - 1 for cause in causes) / len(causes)
        assert repeats <= by_chance + 2 * by_chance**0.5 + 1
        assert len({episode.start.date() for episode in episodes}) == len(episodes)
        assert len({episode.start.hour for episode in episodes}) == 1


@pytest.mark.parametrize("listed", [INJECTED + 86_400, INJECTED // 100])
def test_a_case_whose_injection_lies_outside_its_data_is_named_and_left_out(tmp_path, listed):
    write_case(tmp_path / "ads_cpu" / "1", "ads")
    write_case(tmp_path / "cart_cpu" / "1")
    (tmp_path / "cart_cpu/1/inject_time.txt").write_text(str(listed))
    (spec,) = recognise(tmp_path).values()
    labels = open_source(spec).labels(None)
    assert [episode.truths[0].location for episode in labels.episodes] == ["ads"]
    assert "cart_cpu/1 is left out" in labels.warnings[0]


def test_a_torn_row_or_a_bad_value_costs_only_itself(tmp_path):
    rows = ["time,a_cpu,b_cpu", f"{INJECTED},1,inf", f'{INJECTED + 1},"2', "soon,3,3"]
    rows += [f"{INJECTED + 3},NaN,x", f"{INJECTED + 4},5,"]
    write_files(tmp_path, {"inject_time.txt": str(INJECTED), "data.csv": "\r\n".join(rows)})
    _, rows, (episode,) = read(tmp_path)
    assert rows["metrics"]["value"].to_list() == [1, 5]
    assert rows["rejects"]["line"].to_list() == [2, 3, 4, 5]
    assert episode.truths[0].location is None


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("inject_time.txt", "noon"),
        ("data.csv", ""),
        ("data.csv", f"time,cpu\n{INJECTED},1\n"),
        ("metrics.json", "[]"),
        ("metrics.json", f'{{"a_cpu": [[{INJECTED}, 1]], "b_cpu": [[1'),
        ("metrics.parquet", "PAR1"),
        ("logs.parquet", "PAR1"),
        ("traces.csv", "id,took\n1,2\n"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, content):
    write_case(tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=name):
        read(tmp_path)


def test_a_case_of_cloudops_may_lack_its_label_but_not_its_metrics(tmp_path):
    metrics = "\ufefftime,red-db-cpu,node-1-tcp_retans\n2025-01-0{} 10:00:00,1,2\n"
    files = {"metrics/1.csv": metrics.format(2), "metrics/2.csv": metrics.format(1)}
    files |= {"labels.csv": "case,service\n1.0,red-db\n", "calls.csv": "caller,callee\nweb,red-db"}
    write_files(tmp_path, files)
    source, rows, episodes = read(tmp_path)
    assert {episode.truths[0].location for episode in episodes} == {None, "red-db"}
    kinds = dict(rows["metrics"].select("entity", "entity_type").rows())
    assert kinds == {"red-db": "Service", "node-1": "Host"}
    assert source.topology().edges == (("web", "control_flow", "red-db"),)
    (tmp_path / "metrics/1.csv").unlink()
    with pytest.raises(UserError, match=r"line 2, column case: there is no metrics/1\.csv"):
        read(tmp_path)


def test_the_shared_benchmarks_are_recognised(shared_data):
    found = [open_source(spec) for spec in recognise(shared_data / "metrics").values()]
    counts = [(one.spec.format, len(one.recordings)) for one in found]
    assert counts == [("cloudops", 21), ("cloudops", 47), *(("petshop", n) for n in (26, 8, 8))]


@pytest.mark.slow
def test_one_issue_of_petshop_comes_with_its_symptom_graph_and_fault_free_run(
    shared_data, write_study
):
    issue = shared_data / "metrics/petshop/dataset/low_traffic/test/issue_0"
    dataset = {"format": "petshop", "path": str(issue)}
    study = write_study(datasets={"d": dataset}, arms=[{"workflow": "traversal"}])
    score(study)
    assert ask(study, "SELECT incident, symptom, symptom_signal FROM incidents") == [
        ("20230418-224005", "PetSite", "latency_average")
    ]
    times = "SELECT fault_free, count(DISTINCT time) FROM metrics GROUP BY 1 ORDER BY 1"
    assert ask(study, times) == [(False, 5), (True, 589)]
    assert ask(study, "SELECT source FROM edges WHERE target = 'PetSite'") == []
    first = "SELECT hypotheses ->> '$[0].location', location FROM attempts, truths"
    assert ask(study, first) == [("petInfo_AWS::DynamoDB::Table",) * 2]


@pytest.mark.slow
def test_the_manuals_own_format_works_as_printed(tmp_path):
    section = (ROOT / "docs/datasets.md").read_text().partition("## Adding a format")[2]
    module, study, _ = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
    readings = [
        (datetime.fromtimestamp(time, UTC).isoformat(), name, "cpu", value)
        for name in SERVICES
        for time, value in rcaeval_metrics("cart", INJECTED).select("time", f"{name}_cpu").rows()
        if time < INJECTED + 300
    ]
    outage = {"start": "2023-11-14T22:13:20Z", "cause": "cart", "readings": readings}
    files = {"outages.py": module, "study.yaml": study, "data/a.outage.json": json.dumps(outage)}
    write_files(tmp_path, files)
    score(study := load_study(tmp_path / "study.yaml"))
    assert ask(study, "SELECT value, n FROM accuracy WHERE metric = 'LA@1'") == [(1, 1)]
