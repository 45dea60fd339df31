"""`format: live`: snapshots, incidents from alerts, and labels added later."""

import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

import rca_pipeline as rca
from rca_pipeline.sources.ingest import open_telemetry
from rca_pipeline.sources.live import collector, source as live
from rca_pipeline.sources.live.collecting import collect
from rca_pipeline.sources.live.receipts import SECOND, AlertedIncident, Stretch, left_out
from rca_pipeline.sources.live.source import LiveSource, add_to_list, incidents_of
from rca_pipeline.study.datasets import LiveKeys
from tests.support.monitoring import AT, FIRST, LAST, ONSET, shop_traces

MINUTE = timedelta(minutes=1)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=LAST, monotonic=collector.time.monotonic)
    clock.time = lambda: clock.now
    monkeypatch.setattr(collector, "time", clock)
    return clock


@pytest.fixture
def live_study(stack, write_study, clock):
    def write(**keys):
        dataset = {"format": "live", "path": "prod", "prometheus": stack.url, "jaeger": stack.url}
        arms, watch = [{"workflow": "triage"}], {"settle_seconds": 0}
        return write_study(datasets={"prod": dataset | keys}, arms=arms, watch=watch)

    return write


def listed(study):
    episodes = LiveSource(study.datasets["prod"]).listed()
    return [(row.start.timestamp() - ONSET, row.end.timestamp() - ONSET) for row in episodes]


@pytest.mark.slow
def test_an_alert_is_diagnosed_then_labelled_with_the_servers_gone(stack, live_study, tmp_path):
    study = live_study()
    assert set(rca.results(study.file).status()["state"]) == {"missing"}
    assert stack.requests == []
    assert not (tmp_path / "prod").exists()

    stack.alert("PayFails", ONSET + 30, ONSET + 90, ONSET + 200, job="web", severity="page")
    results = rca.run(study.file)
    assert results.sql("SELECT symptom, symptom_signal FROM incidents").rows() == [
        ("web", "PayFails")
    ]
    (attempt,) = results.attempts("prod", "triage")
    assert attempt.hypotheses[0].location == "pay"

    stack.interfere = lambda *_: (500, "gone")
    assert set(results.status()["state"]) == {"done"}
    incidents = tmp_path / "prod" / "incidents.csv"
    incidents.write_text(incidents.read_text().replace(",,,PayFails", ",pay,,PayFails"))
    stack.requests.clear()
    assert rca.run(study.file).sql("SELECT location FROM truths").rows() == [("pay",)]
    assert ["ALERTS" in query["query"] for _, query, _ in stack.requests] == [True]


@pytest.mark.slow
def test_a_study_runs_before_its_first_alert(live_study, capsys):
    assert rca.run(live_study().file).sql("FROM incidents").is_empty()
    assert "no alert has fired yet" in capsys.readouterr().err


@pytest.mark.slow
def test_only_what_was_never_answered_is_asked(stack, live_study, tmp_path):
    (tmp_path / "list.csv").write_text(f"start,end\n{ONSET},{ONSET + 180}\n")
    study = live_study(incidents="list.csv", time_unit="s", loki=stack.url)
    stack.interfere = lambda path, *_: path.startswith("/loki") and (401, "who?")
    (problem,) = collect(study, ["prod"])
    assert problem.startswith(f"prod: Loki at {stack.url} refused access")

    def asked_again():
        stack.requests.clear()
        assert collect(study, ["prod"]) == []
        return {path.split("/")[1] for path, _, _ in stack.requests}

    stack.interfere = lambda *_: None
    assert asked_again() == {"loki"}
    assert asked_again() == set()
    with (tmp_path / "list.csv").open("a") as file:
        file.write(f"{ONSET + 300},{ONSET + 400}\n{LAST},{LAST + 60}\n")
    assert asked_again() == {"loki", "api"}
    files = sorted((tmp_path / "prod" / "snapshots").glob("loki-*"))
    assert [file.stem for file in files] == [
        "loki-20250304T093000-20250304T103300",
        "loki-20250304T103300-20250304T103640",
    ]
    files[0].unlink()
    assert asked_again() == {"loki"}
    assert asked_again() == set()


@pytest.mark.slow
def test_a_snapshot_that_broke_off_is_tried_again_but_not_for_ever(stack, live_study, tmp_path):
    (tmp_path / "list.csv").write_text(f"start,end\n{ONSET},{ONSET + 180}\n")
    study, early = (
        live_study(incidents="list.csv", time_unit="s", prometheus=None),
        (ONSET - 600) * SECOND,
    )
    stack.interfere = lambda _, query, __: int(query.get("end", 1e20)) <= early and (500, "disk")
    asked = []
    for _ in range(4):
        stack.requests.clear()
        collect(study, ["prod"])
        asked.append(bool(stack.requests))
        stack.traces = stack.traces[::2]
    assert asked == [True, True, True, False]
    (receipt,) = LiveSource(study.datasets["prod"]).ledger.receipts
    assert "disk" in receipt.failure
    assert receipt.took.startswith("195 traces")
    assert (tmp_path / "prod" / "snapshots" / receipt.file_name).read_text().count("\n") == 195


@pytest.fixture
def listed_study(stack, live_study, tmp_path):
    """One listed incident, and only Jaeger."""
    (tmp_path / "list.csv").write_text(f"start,end\n{ONSET},{ONSET + 180}\n")
    stack.traces = shop_traces(every=20)
    return live_study(incidents="list.csv", time_unit="s", prometheus=None)


def held(tmp_path):
    (file,) = (tmp_path / "prod" / "snapshots").glob("jaeger-*")
    return file, set(file.read_text().splitlines())


@pytest.mark.parametrize("why", ["it broke off", "the receipts are gone"])
def test_fetching_again_keeps_what_the_server_has_dropped(stack, listed_study, tmp_path, why):
    if why == "it broke off":
        early = (ONSET - 600) * SECOND
        stack.interfere = lambda _, query, __: int(query.get("end", 1e20)) <= early and (500, "")
    collect(listed_study, ["prod"])
    file, before = held(tmp_path)
    if why == "the receipts are gone":
        file.with_name(".receipts.json").unlink()
    stack.traces, stack.interfere = stack.traces[62:], lambda *_: None
    collect(listed_study, ["prod"])
    assert held(tmp_path)[1] == before
    assert bool(left_out(tmp_path / "prod", AT, AT + MINUTE)) == (why == "it broke off")


def test_a_snapshot_whose_file_was_cut_short_is_not_whole(stack, listed_study, tmp_path):
    collect(listed_study, ["prod"])
    file, before = held(tmp_path)
    file.write_bytes(file.read_bytes()[:5000])
    (receipt,) = LiveSource(listed_study.datasets["prod"]).ledger.receipts
    assert "now holds. The result lacks some of its traces" in "".join(receipt.warnings())
    collect(listed_study, ["prod"])
    assert held(tmp_path)[1] == before
    assert left_out(tmp_path / "prod", AT, AT + MINUTE) == []


@pytest.mark.parametrize(
    ("edit", "opened_after", "kept"),
    [
        (lambda rows: [rows[0].replace(",,,", ",pay,,"), *rows[1:]], 1, "ABC"),
        (lambda rows: [rows[0].replace(",,,", ",pay,,"), *rows[1:]], 3, "ABC"),
        (lambda rows: rows[1:], 2, "BC"),
        (lambda rows: rows[:1], 2, "AC"),
        (lambda rows: rows[:2], 3, "AB"),
        (lambda rows: rows[::2], 3, "AC"),
    ],
)
def test_a_save_of_an_older_copy_loses_no_incident_and_a_deleted_row_stays_out(
    stack, live_study, clock, tmp_path, edit, opened_after, kept
):
    study, file, copies = live_study(jaeger=None), tmp_path / "prod" / "incidents.csv", []
    for name, fired in zip("ABC", range(ONSET - 600, LAST, 400), strict=True):
        stack.alert(name, fired, fired, fired + 30)
        clock.now = fired + 100
        collect(study, ["prod"])
        copies.append(file.read_text().splitlines(keepends=True))
    header, *rows = copies[opened_after - 1]
    file.write_text(saved := "".join([header, *edit(rows)]))
    for _ in range(2):
        collect(study, ["prod"])
        assert file.read_text().startswith(saved)
        assert "".join(row[-1] for row in file.read_text().splitlines()[1:]) == kept


def test_an_edit_that_is_saved_while_a_row_is_added_is_kept(
    stack, live_study, tmp_path, monkeypatch
):
    study, file = live_study(jaeger=None), tmp_path / "prod" / "incidents.csv"
    file.parent.mkdir()
    file.write_text(f"start,end,location,alerts\n{AT - MINUTE * 9},{AT - MINUTE * 8},,\n")
    find_header = live.find_header

    def save_meanwhile(*arguments):
        file.write_text(file.read_text().replace(",,", ",pay,"))
        return find_header(*arguments)

    monkeypatch.setattr(live, "find_header", save_meanwhile)
    stack.alert("PayFails", ONSET, ONSET + 60, LAST)
    collect(study, ["prod"])
    assert [row.split(",", 2)[2] for row in file.read_text().splitlines()[1:]] == [
        "pay,",
        ",PayFails",
    ]


def test_a_snapshot_of_a_server_that_lags_is_not_whole(stack, live_study, clock, tmp_path):
    study, whole = live_study(jaeger=None), stack.series
    stack.series = [(labels, points[:75]) for labels, points in whole]
    stack.alert("PayFails", ONSET, ONSET + 60, LAST)
    clock.now = ONSET + 100
    assert "has no samples of the incident's end" in collect(study, ["prod"], hurried=True)[0]
    assert left_out(tmp_path / "prod", AT, AT + MINUTE)
    stack.series, clock.now = whole, LAST
    assert collect(study, ["prod"], hurried=True) == []
    assert left_out(tmp_path / "prod", AT, AT + MINUTE) == []


@pytest.mark.parametrize(
    ("labels", "symptom"),
    [
        ({"job": "kube-state-metrics", "namespace": "web", "deployment": "pay"}, "pay"),
        ({"job": "web", "groupname": "Pay"}, "pay"),
        ({"job": "pay-exporter"}, "pay"),
        ({"instance": "web:80"}, "web"),
        ({"team": "pay"}, ""),
    ],
)
def test_the_symptom_is_the_entity_that_the_alert_is_about(stack, live_study, labels, symptom):
    study = live_study(jaeger=None)
    stack.alert("Fails", ONSET, ONSET + 60, LAST, **labels)
    collect(study, ["prod"])
    source = LiveSource(study.datasets["prod"])
    with open_telemetry(source) as database:
        assert [episode.symptom for episode in source.labels(database).episodes] == [symptom]


def test_an_alert_is_listed_once_and_only_when_its_window_has_passed(stack, live_study, clock):
    study = live_study(jaeger=None)
    stack.alert("PayFails", ONSET, ONSET + 60, LAST)
    for clock.now, expected in [(ONSET + 80, []), (ONSET + 90, [(-120, 90)])]:
        collect(study, ["prod"])
        assert listed(study) == expected
    file = LiveSource(study.datasets["prod"]).incident_list
    file.write_text(file.read_text().splitlines()[0])
    clock.now = LAST
    collect(study, ["prod"])
    assert listed(study) == []


def test_alerts_that_fired_while_prometheus_was_away_are_not_lost(stack, live_study):
    study = live_study(jaeger=None)
    stack.alert("PayFails", ONSET, ONSET + 60, LAST)
    stack.interfere = lambda *_: (500, "starting")
    assert "New alerts wait for it" in collect(study, ["prod"], hurried=True)[0]
    stack.interfere = lambda *_: None
    assert collect(study, ["prod"], hurried=True) == []
    assert listed(study) == [(-120, 90)]


def test_alerts_are_grouped_into_incidents(stack):
    stack.series = []
    stack.alert("Old", FIRST, FIRST, LAST)
    stack.alert("Watchdog", FIRST + 300, FIRST + 300, LAST)
    stack.alert("OnlyPending", FIRST + 300, FIRST + 400, FIRST + 400)
    stack.alert("Slow", ONSET, ONSET + 30, ONSET + 200, job="pay")
    stack.alert("=Follows", ONSET + 150, ONSET + 180, ONSET + 200)
    stack.alert("Slow", ONSET + 450, ONSET + 480, LAST, job="pay")
    series = [{"metric": labels, "values": values} for labels, values in stack.series]

    def found(**keys):
        return [
            (*(time // SECOND - ONSET for time in window), *(a["alertname"] for a in fired))
            for window, _, fired in incidents_of(series, FIRST * SECOND, LiveKeys(**keys))
        ]

    assert found() == [(-120, 60, "Slow", "=Follows"), (330, 510, "Slow")]
    assert found(alerts="*follows", alert_lead_seconds=0) == [(150, 210, "=Follows")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_an_alert_joins_a_list_as_a_spreadsheet_saved_it(tmp_path, encoding):
    file, text = (
        tmp_path / "list.csv",
        "Root cause;Started at;Note;End\r\npay;2025-03-04 09:00;Zoë;",
    )
    file.write_bytes(text.encode(encoding))
    window = Stretch.between(*(datetime(2025, 3, 4, 10, minute, tzinfo=UTC) for minute in (0, 5)))
    add_to_list(file, AlertedIncident(window, 0, [{"alertname": "Slow"}]), UTC)
    added = "\r\n;2025-03-04 10:00:00+00:00;;2025-03-04 10:05:00+00:00\r\n"
    assert file.read_bytes() == (text + added).encode(encoding)


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ({"prometheus": None, "jaeger": None}, "names no server"),
        ({"prometheus": None}, "alerts need a Prometheus"),
        ({"path": "study.yaml"}, "Give a folder"),
    ],
)
def test_a_dataset_that_cannot_work_says_why(live_study, keys, told):
    assert told in rca.results(live_study(**keys).file).status()["reason"][0]


def test_snapshots_of_the_last_release_are_not_asked_for_again(stack, listed_study, tmp_path):
    receipt = {"kind": "jaeger", "url": stack.url, "took": "1 traces", "lacks": ["is a sample"]}
    receipt |= {"stretch": [(ONSET - 3600) * SECOND, (ONSET + 180) * SECOND]}
    ledger = {"receipts": [receipt | {"failure": "", "tries": 1}], "alerts_until": None}
    (folder := tmp_path / "prod" / "snapshots").mkdir(parents=True)
    (folder / "jaeger-20250304T093000-20250304T103300.jsonl").write_text("{}\n")
    (folder / ".receipts.json").write_text(json.dumps(ledger))
    assert (collect(listed_study, ["prod"]), stack.requests) == ([], [])
    assert left_out(folder.parent, AT, AT + MINUTE) == [f"Jaeger at {stack.url} is a sample."]
