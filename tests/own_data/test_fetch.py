"""Against a server on loopback that answers as GitHub's tree API and raw files do."""

import hashlib
import json
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from rca_pipeline.core.messages import RunError, UserError
from rca_pipeline.core.text import shipped
from rca_pipeline.sources import download
from rca_pipeline_assets.cli.commands.data import fetch
from tests.support.cli import rca

STUDY = download.Repository(**shipped("sources/public_data.yaml")["study"])
RUN = "results/v4/a model:3b/run #1.txt"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.tokens.append(self.headers["Authorization"])
        if status_and_headers := hub.first.pop(0) if hub.first else None:
            return self.answer(status_and_headers[0], b"", headers=status_and_headers[1])
        if self.path == f"/repos/{STUDY.name}/git/trees/{STUDY.commit}?recursive=1":
            tree = [listed(name, content) for name, content in hub.files.items()]
            return self.answer(200, json.dumps({"tree": tree + hub.also_listed}).encode())
        name = unquote(self.path).removeprefix(f"/{STUDY.name}/{STUDY.commit}/")
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.resumes else 0
        hub.requests.append((name, start))
        body = hub.instead.get(name, hub.files.get(name))
        if body is None:
            return self.answer(404, b"")
        return self.answer(206 if start else 200, body[start:], hub.cut_after)

    def answer(self, status, body, cut_after=None, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value.replace("PATH", self.path))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:cut_after])

    def log_message(self, *_):
        pass


def listed(name, content, mode="100644"):
    sha = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
    return {"path": name, "mode": mode, "sha": sha, "size": len(content)}


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setattr(download, "PAUSES_SECONDS", (0,))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {"LICENSE": b"", RUN: bytes(range(250)) * 4, "src/code.py": b"pass"}
        server.requests, server.also_listed, server.instead = [], [], {}
        server.tokens, server.first = [], []
        server.cut_after, server.resumes = None, True
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.fetch = lambda into: download.fetch(STUDY, into, download.Hosts(*[server.url] * 2))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_only_the_data_is_downloaded_and_only_once(hub, tmp_path):
    hub.also_listed = [listed("results/v4/link", b"/etc", mode="120000")]
    done = rca("fetch", "study", "--mirror", hub.url, cwd=tmp_path)
    assert "2 file(s) downloaded" in done.stdout
    assert (tmp_path / "data/study" / RUN).read_bytes() == hub.files[RUN]
    assert hub.fetch(tmp_path / "data/study") == (0, 2)
    assert hub.requests == [(RUN, 0)]


@pytest.mark.parametrize("resumes", [True, False])
def test_a_broken_download_goes_on_where_it_stopped(hub, tmp_path, resumes):
    hub.cut_after = 300
    with pytest.raises(RunError, match="same command again"):
        hub.fetch(tmp_path)
    assert not (tmp_path / RUN).exists()
    hub.cut_after, hub.resumes = None, resumes
    assert hub.fetch(tmp_path) == (1, 1)
    assert [start for _, start in hub.requests] == [0, 300, 600 if resumes else 0]
    assert (tmp_path / RUN).read_bytes() == hub.files[RUN]


@pytest.mark.parametrize(
    ("body", "message"), [(b"x" * 1000, "discarded"), (b"x" * 9000, "discarded"), (None, "404")]
)
def test_a_wrong_answer_is_never_kept(hub, tmp_path, body, message):
    hub.instead = {RUN: body}
    with pytest.raises(RunError, match=message):
        hub.fetch(tmp_path)
    assert not (tmp_path / RUN).exists()
    hub.instead = {}
    assert hub.fetch(tmp_path) == (1, 1)


def test_nothing_is_written_outside_the_folder_or_over_a_file(hub, tmp_path):
    folder = tmp_path / "a" / "b"
    hub.also_listed = [listed("results/v4/../../../out.txt", b"x")]
    with pytest.raises(RunError, match="leads out"):
        hub.fetch(folder)
    hub.also_listed = []
    (folder / "LICENSE").write_text("mine")
    with pytest.raises(UserError, match="never overwritten"):
        hub.fetch(folder)
    assert (folder / "LICENSE").read_text() == "mine"
    assert hub.requests == []


def test_a_wait_that_the_server_asks_for_is_kept(hub, tmp_path, monkeypatch):
    pauses, now = [], time.time()
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=pauses.append, time=lambda: now))
    monkeypatch.setattr(download, "PAUSES_SECONDS", (0, 0))
    limit = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(now) + 60)}
    hub.first = [(403, limit), (429, {"Retry-After": "7"}), None]
    hub.first += [(503, {"Retry-After": formatdate(now + 30, usegmt=True)})]
    assert hub.fetch(tmp_path) == (2, 0)
    assert pauses == pytest.approx([60, 7, 30], abs=1)
    hub.first = [(429, {"Retry-After": "3600"})]
    with pytest.raises(RunError, match="60 minutes"):
        hub.fetch(tmp_path)


def test_redirects_are_followed_and_a_token_stays_with_its_host(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "for-github")
    fetch("study", tmp_path / "a", hub.url)
    assert set(hub.tokens) == {None}
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as front:
        front.tokens, front.first = [], [(302, {"Location": f"{hub.url}PATH"})] * 2
        threading.Thread(target=front.serve_forever, args=(0.01,), daemon=True).start()
        fetch("study", tmp_path / "b", f"http://127.0.0.1:{front.server_port}", "made-up")
        front.shutdown()
    assert (tmp_path / "b" / RUN).read_bytes() == hub.files[RUN]
    assert front.tokens == ["Bearer made-up"] * 2
    assert set(hub.tokens) == {None}


@pytest.mark.slow
def test_the_large_datasets_get_directions(hub):
    assert "GAIA-DataSet" in rca("fetch", "GAIA", "--mirror", hub.url).stdout
    assert "Did you mean 'nezha'" in rca("fetch", "neza", "--mirror", hub.url, expect=2).stderr
