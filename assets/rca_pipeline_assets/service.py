"""`rca ui`: Dagster's UI and daemon for one study, and a server for its report, because a browser
will not follow a file link from a page."""

import io
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dagster as dg
import psutil

from rca_pipeline.core.files import digest, write_atomically
from rca_pipeline.core.messages import RunError, UserError, console
from rca_pipeline.core.text import printable
from rca_pipeline.pipeline.plan import explaining_a_full_disk
from rca_pipeline.study.study import Study
from rca_pipeline_assets.definitions import definitions_of
from rca_pipeline_assets.history import dagster_home, end_dead_runs, is_sound, open_instance
from rca_pipeline_assets.metadata import URL_VARIABLE

_CODE_LOCATION = """from rca_pipeline_assets.definitions import definitions_of

defs = definitions_of({study_file!r})
"""
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SECONDS_TO_STOP = 3
_LOG_LINES_SHOWN = 15
LOOPBACK = "127.0.0.1"
_NO_REPORT_YET = b"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta http-equiv="refresh" content="5">
<title>No report yet</title>
<body style="font-family: sans-serif; max-width: 40em; margin: 4em auto; line-height: 1.5">
<h1>There is no report yet</h1>
<p>Launch the job <code>fill_missing</code> in Dagster, or use <code>rca run</code>.
This page then turns into the report.</p>
"""


def serve(study: Study, port: int) -> None:
    _require_free(port)
    definitions_of(study.file)  # A mistake is easier to read here than in Dagster's log.
    with explaining_a_full_disk(study.home), open_instance(study) as instance:
        folder = dagster_home(study)
        for run_log in (file for file in folder.glob("history/runs/*.db") if not is_sound(file)):
            run_log.unlink()
        end_dead_runs(instance, patience=0)  # No daemon is left that could still start them.
        location, log = folder / "rca_study.py", study.home / "dagster" / "ui.log"
        write_atomically(location, _CODE_LOCATION.format(study_file=str(study.file)))
        command = [sys.executable, "-m", "dagster", "dev", "-f", str(location), "-d", str(folder)]
        command += ["--host", LOOPBACK, "--port", str(port), "--log-level", "warning"]
        with serving_report(study.home, port + 1) as report, log.open("wb") as output:
            for stop in _STOPS:
                signal.signal(stop, signal.default_int_handler)
            # In a session of its own, so that Ctrl-C reaches only this process, which tidies up.
            dagster = psutil.Popen(
                command,
                env=os.environ | {"DAGSTER_HOME": str(folder), URL_VARIABLE: report},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                console.print(f"Dagster: http://{LOOPBACK}:{port}/\nReport:  {report}")
                console.print(f"Log:     {log}\nStop with Ctrl-C.")
                with suppress(KeyboardInterrupt):
                    raise _stopped_by_itself(dagster.wait(), log)
            finally:
                _stop(dagster, instance)


def _stopped_by_itself(code: int | None, log: Path) -> RunError:
    lines = log.read_text(encoding="utf-8", errors="replace").splitlines()[-_LOG_LINES_SHOWN:]
    return RunError("\n".join([f"Dagster stopped with exit code {code}. {log} ends:", *lines]))


def _stop(dagster: psutil.Popen, instance: dg.DagsterInstance) -> None:
    """Dagster by itself would leave its runs, and the servers that wait for them, alive."""
    for stop in _STOPS:
        signal.signal(stop, signal.SIG_IGN)
    with suppress(OSError):  # The terminal may be gone.
        console.print("Stopping.")
    family: list[psutil.Process] = [dagster]
    with suppress(psutil.NoSuchProcess):
        family += dagster.children(recursive=True)
    # A kill loses nothing: partitions are published by a rename, and calls cached one by one.
    with suppress(ProcessLookupError):
        os.killpg(dagster.pid, signal.SIGKILL)
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(family, _SECONDS_TO_STOP)
    for cell in end_dead_runs(instance, patience=0):
        console.print(printable(f"Stopped the run of {cell}. Its finished work is kept."))


def _require_free(port: int) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise UserError(
            f"port {port}: {error.strerror}", remedy="Choose one with --port."
        ) from None


def _path_of(folder: Path) -> str:
    """Each study has its own, since the next study is served on the same port."""
    return f"/{digest(folder)[:8]}/"


class _Handler(SimpleHTTPRequestHandler):
    def send_head(self) -> Any:
        # Another site could point its own name at loopback and read the telemetry.
        if urlsplit(f"//{self.headers.get('Host', '')}").hostname not in (LOOPBACK, "localhost"):
            return self.send_error(HTTPStatus.FORBIDDEN)
        own = _path_of(Path(self.directory))
        if self.path == "/":
            self.send_response(HTTPStatus.FOUND)
            self.send_header("Location", own)
            return self.end_headers()
        if not self.path.startswith(own):
            explain = "This address is of another study's report. Start `rca ui` for that study"
            return self.send_error(HTTPStatus.NOT_FOUND, explain=explain)
        if (Path(self.directory) / "index.html").exists():
            self.path = self.path[len(own) - 1 :]
            return super().send_head()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        return io.BytesIO(_NO_REPORT_YET)

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not worth a line in the terminal."""


@contextmanager
def serving_report(home: Path, preferred_port: int) -> Iterator[str]:
    handler = partial(_Handler, directory=str(home / "report"))
    try:
        server = ThreadingHTTPServer((LOOPBACK, preferred_port), handler)
    except (OSError, OverflowError):
        server = ThreadingHTTPServer((LOOPBACK, 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"http://{LOOPBACK}:{server.server_port}{_path_of(home / 'report')}"
    finally:
        server.shutdown()
        server.server_close()
