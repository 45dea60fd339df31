"""What a model's code can and cannot do. Every file and server here is the test's own."""

import socket
from datetime import datetime

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rca_pipeline.core.messages import UserError
from rca_pipeline.workflows.rca_agent.executor import Limits, open_executor
from tests.support.needs import program

LABEL = "the-true-component"
TABLES = {
    "metrics": pa.table(
        {
            "time": [datetime(2024, 3, 5, 9, minute) for minute in range(30)],
            "entity": ["cart"] * 30,
            "value": [float(minute) for minute in range(30)],
        }
    )
}
LIMITS = Limits(rows=5, characters=500, megabytes=400)


@pytest.fixture(scope="module")
def sql():
    with open_executor("sql", TABLES, LIMITS) as executor:
        yield executor


@pytest.fixture(scope="module")
def python():
    program("bwrap")
    with open_executor("python", TABLES, LIMITS) as executor:
        yield executor


@pytest.fixture
def labels(tmp_path):
    (tmp_path / "record.csv").write_text(f"component\n{LABEL}\n")
    pq.write_table(pa.table({"location": [LABEL]}), tmp_path / "truths.parquet")
    return tmp_path


@pytest.fixture
def server():
    """The port of a loopback server. It fails the test if anything connected."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        socket.create_connection(address).close()
        listener.accept()[0].close()
        yield address[1]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def refused(executor, code):
    outcome = executor.run(code)
    assert not outcome.ok, outcome.output
    assert LABEL not in outcome.output
    return outcome.output


def test_sql_sees_the_telemetry_and_no_other_table(sql):
    assert sql.run("SHOW TABLES").output == "name\nmetrics"
    assert sql.run("SELECT avg(value) AS mean FROM metrics").output == "mean\n14.5"
    assert "does not exist" in refused(sql, "FROM truths")
    assert "read-only" in refused(sql, "DELETE FROM metrics")


@pytest.mark.parametrize(
    "code",
    [
        "FROM read_csv('{}/record.csv')",
        "FROM read_text('{}/record.csv')",
        "FROM '{}/truths.parquet'",
        "FROM glob('{}/*')",
    ],
)
def test_sql_cannot_read_the_labels(sql, labels, code):
    assert "Permission" in refused(sql, code.format(labels))


@pytest.mark.parametrize(
    "code", ["COPY metrics TO '{}/out.csv'", "EXPORT DATABASE '{}/out'", "ATTACH '{}/out.db'"]
)
def test_sql_cannot_write_a_file(sql, tmp_path, code):
    assert "Permission" in refused(sql, code.format(tmp_path))
    assert not list(tmp_path.iterdir())


def test_sql_cannot_reach_a_server(sql, server):
    assert "Permission" in refused(sql, f"FROM read_csv('http://127.0.0.1:{server}/a.csv')")


@pytest.mark.parametrize(
    "setting", ["enable_external_access = true", "lock_configuration = false", "threads = 4"]
)
def test_sql_cannot_change_its_settings(sql, setting):
    assert "locked" in refused(sql, f"SET {setting}")


def test_rows_and_characters_are_capped(sql, python):
    assert sql.run("FROM range(1e12::BIGINT)").output.split("\n")[1:] == [
        *"01234",
        "[only the first 5 rows are shown]",
    ]
    for outcome in (sql.run("SELECT repeat('x', 100000)"), python.run("print('x' * 100000)")):
        assert len(outcome.output) < 600
        assert outcome.output.endswith("cut]")


def test_a_query_that_needs_too_much_memory_fails(sql):
    output = refused(sql, "SELECT len(list(range)) FROM range(1e10::BIGINT)")
    assert "memory" in output.casefold()
    assert sql.run("SELECT 1 AS one").ok


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "runaway", "simple"),
    [
        ("sql", "SELECT sum(hash(range)) FROM range(1e15::BIGINT)", "SELECT 1"),
        ("python", "while True: pass", "1"),
    ],
)
def test_runaway_code_is_stopped_and_leaves_no_process(language, runaway, simple):
    if language == "python":
        program("bwrap")
    before = set(psutil.Process().children(recursive=True))
    with open_executor(language, TABLES, Limits(seconds=1)) as executor:
        assert executor.run(simple).ok
        started = set(psutil.Process().children(recursive=True)) - before
        assert started
        assert "ran past the limit of 1 seconds" in refused(executor, runaway)
        _, left = psutil.wait_procs(started, timeout=5)
        assert all(one.status() == psutil.STATUS_ZOMBIE for one in left)
        assert executor.run(simple).ok


def test_python_keeps_its_names_and_shows_the_last_expression(python):
    assert python.run("mean = metrics['value'].mean()").output == ""
    assert python.run("print('mean:')\nmean").output == "mean:\n14.5"
    assert refused(python, "metrics['nothing']") == "KeyError: 'nothing'"
    assert refused(python, "raise SystemExit(3)") == "SystemExit: 3"
    assert python.run("mean, object()").output == "(np.float64(14.5), <object object>)"


def test_python_cannot_read_the_labels_or_the_project(python, labels):
    for path in (labels / "record.csv", __file__):
        assert "FileNotFoundError" in refused(python, f"open({str(path)!r}).read()")


def test_python_writes_in_its_scratch_folder_alone(python, tmp_path):
    assert python.run("open('note', 'w').write('kept'); open('note').read()").output == "kept"
    assert "FileNotFoundError" in refused(python, f"open({str(tmp_path / 'out')!r}, 'w')")
    for path in ("/out", "/telemetry/metrics.parquet"):
        assert "Read-only" in refused(python, f"open({path!r}, 'a')")
    assert python.run("import os; os.access(pd.__file__, os.W_OK)").output == "False"
    assert not list(tmp_path.iterdir())


def test_python_cannot_reach_a_server(python, server):
    output = refused(python, f"import socket; socket.create_connection(('127.0.0.1', {server}), 2)")
    assert "ConnectionRefusedError" in output


def test_python_is_stopped_at_the_memory_limit_and_gets_none_of_our_environment(
    python, monkeypatch
):
    monkeypatch.setenv("RCA_TEST_SETTING", LABEL)
    hoard = "import time; hoard = b'x' * 500 * 2**20; time.sleep(20)"
    assert "limit of 400 MB" in refused(python, hoard)
    assert python.run("import os; 'RCA_TEST_SETTING' in os.environ").output == "False"


@pytest.mark.parametrize("broken", [False, True])
def test_python_is_refused_without_a_working_bubblewrap(tmp_path, monkeypatch, broken):
    if broken:
        (tmp_path / "bwrap").write_text("#!/bin/sh\necho no user namespaces >&2\nexit 1\n")
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    cause = "no user namespaces" if broken else "not on PATH"
    with pytest.raises(UserError, match=cause), open_executor("python", TABLES, LIMITS):
        pass
