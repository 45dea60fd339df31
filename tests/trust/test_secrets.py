"""Secrets in telemetry reach no prompt, cache, page, export or terminal."""

from datetime import UTC

import duckdb
import pytest
from hypothesis import given, strategies as st

from rca_pipeline.core.text import REPLACEMENT, masked
from rca_pipeline.sources.incidents_stage import incident_of
from rca_pipeline.sources.source import Episode
from rca_pipeline.store.cases import PATTERNS
from tests.support.cli import query, rca
from tests.support.shop_files import at, list_incidents, write_shop
from tests.support.standin import StandIn

# Each is put together here, so that no scanner takes this file for a leak.
TAIL = "Zq7Kudzu3dXw9Zq7Kudzu3dXw9Zq7Kudzu3dXw9"
PLANTED = [
    ("postgres://app:{}@db:5432/shop", "kudzuword"),
    ("redis://:{}@cache:6379", "k@udzu/kudzu"),
    ("app:{}@tcp(db:3306)/shop", "kudzugo"),
    ("jdbc:mysql://db/shop?user=app&password={}&ssl=true", "kudzujdbc"),
    ("Server=db;Uid=sa;Pwd={};", "kudzuodbc"),
    ("Authorization: Bearer {} refused", "kudzubearer"),
    ("sent Bearer {} twice", TAIL),
    ("'Authorization': 'Basic {}'", "cGxhbnRlZDp3b3Jk"),
    ("Cookie: {}", "sid=kudzucookie; theme=kudzutoo"),
    ('{{"api_key": "{}", "retry": 1}}', "kudzu with spaces"),
    ("aws_secret_access_key = {}", "wJalr/kudzuK7MDENG+bPx"),
    ("key {} denied", "AKIA" + "KUDZU777EXAMPLE9"),
    ("key {} denied", "AIza" + TAIL[:35]),
    ("push with {} failed", "ghp_" + TAIL),
    ("slack said no to {}", "xoxb" + "-1234567890-" + TAIL),
    ("stripe {} revoked", "sk_" + "live_" + TAIL),
    ("model key {} revoked", "sk-" + "proj-" + TAIL),
    ("expired {} today", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJwbGFudGVkIn0.cGxhbnRlZA"),
    ("AccountName=shop;AccountKey={};", TAIL + "=="),
    ("GET /blob?sv=2024&sig={}&se=1", "kudzu%2Bsig"),
    ("-----BEGIN RSA PRIVATE " + "KEY-----{}-----END RSA PRIVATE KEY-----", TAIL),
    ("no account for {} here", "jane.kudzu@example.co.uk"),
    ("card {} declined", "4111 1111 1111 1111"),
]
HARMLESS = [
    'FATAL: password authentication failed for user "app"',
    "invalid token: expired",
    "GET http://cart:8080/items/12 took 1709546400123456 us, tokens=5",
    "java.lang.Object@1b6d3586 at redis.clients.jedis.Connection.connect",
    "Bearer authentication failed",
    "trace_id=4bf92f3577b34da6a3ce929d0e0e4736 task-runner-with-a-long-name-0 is down",
]


@pytest.mark.parametrize(("line", "secret"), PLANTED)
def test_the_secret_goes_and_the_rest_stays(line, secret):
    assert masked(line.format(secret)) == line.format("[masked]")


@pytest.mark.parametrize("line", HARMLESS)
def test_an_ordinary_line_stays(line):
    assert masked(line) == line


@given(st.lists(st.sampled_from([*HARMLESS, *(a.format(b) for a, b in PLANTED), "é"]), max_size=3))
def test_duckdb_masks_as_python_does(parts):
    text, sql = " ".join(parts), "$1"
    for place in range(len(PATTERNS)):
        sql = f"regexp_replace({sql}, ${place + 2}, '{REPLACEMENT}', 'g')"
    assert duckdb.execute(f"SELECT {sql}", [text, *PATTERNS]).fetchall() == [(masked(text),)]


@pytest.mark.service
def test_secrets_reach_nothing_but_the_raw_tables(tmp_path, write_study):
    write_shop(tmp_path, {40: "pay"})
    lines = [line.format(secret) for line, secret in PLANTED]
    extra = {"logs": ["time,service,level,message"], "metrics": ["time,service,metric,value"]}
    extra["spans"] = ["time,service,trace_id,span_id,operation,duration_ms,status,peer"]
    for tick in range(200):
        now, is_struck = at(tick / 4), tick >= 160
        series = f"errors{{dsn={lines[0]}}}"
        extra["metrics"].append(f"{now},pay,{series},{50 * is_struck + tick % 2}")
        for place, line in enumerate(lines * is_struck):
            quoted = '"' + line.replace('"', '""') + '"'
            extra["logs"].append(f"{now},pay,error,{quoted}")
            extra["spans"].append(f"{now},pay,x{tick},{place},{quoted},9,error,{lines[0]}")
    for name, rows in extra.items():
        (tmp_path / "telemetry" / f"more-{name}.csv").write_text("\n".join(rows))
    (tmp_path / "peek.py").write_text(
        "import rca_pipeline as rca\n"
        "@rca.workflow(needs_model=False, needs_telemetry=True)\n"
        "def peek(case, arm, session):\n"
        "    window = case.incident.start, case.incident.end\n"
        "    seen = [case.telemetry.between(m, *window).to_pylist() for m in case.modalities]\n"
        "    return [rca.Hypothesis(location='pay', justification=str(seen))]\n"
    )
    with StandIn() as server:
        study = write_study(
            plugins=["peek"],
            datasets={"d": list_incidents(tmp_path, [40], ["pay"])},
            models={"m": server.model(context=32768)},
            arms=[{"workflow": "straight-shot", "model": "m"}, {"workflow": "peek"}],
        )
        done = [rca("run", study.file)]
    page = tmp_path / "out/report/diagnosis.html"
    done.append(rca("diagnose", study.file, "--at", at(40), "--format", "json", "--html", page))
    done.append(rca("inspect", study.file))
    views = "UNION ALL".join(
        f" SELECT t::VARCHAR FROM {view} t "
        for view in ("alerts", "baselines", "nodes", "attempts")
    )
    shown = [str(server.requests), *(run.stdout + run.stderr for run in done)]
    shown += [str(query(study.file, views))]
    outside = (f for f in study.home.rglob("*") if f.is_file() and "telemetry" not in f.parts)
    shown += [file.read_bytes().decode("latin-1") for file in outside]
    assert "[masked]" in shown[0] and "postgres://app:[masked]@db" in shown[4]
    for text in shown:
        assert "kudzu" not in text.casefold() and "4111 1111" not in text
    assert "kudzuword" in str(query(study.file, "SELECT DISTINCT message FROM logs"))


def test_the_symptom_of_a_page_is_masked():
    page = Episode(
        "i", at(0), at(5), (), "", "redis://:kudzu@cache", "no mail for kudzu@example.com"
    )
    incident = incident_of(page, "d", UTC, one_graph=False)
    assert incident.symptom == "redis://:[masked]@cache"
    assert incident.symptom_signal == "no mail for [masked]"
