"""Running an agent's program on one case, with the tools on a port of this machine."""

import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import IO, Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from rca_pipeline.core.domain import Attempt, Case, ToolCall
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.text import masked
from rca_pipeline.study.arms import Agent, Arm
from rca_pipeline.workflows.outside.investigation import Answer, Investigation, complaint, handout

MOST_OUTPUT_BYTES = 16 * 2**20
_MOST_ERROR_BYTES = 256 * 2**20
_MOST_CALL_BYTES = 2**20
_WATCH_SECONDS = 0.02
_GUARD = "trap '' HUP INT TERM; read _; kill -9 -$$"
_USUAL_VARIABLES = re.compile(
    "PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|TMPDIR|LANG|LANGUAGE|LC_[A-Z]+|XDG_[A-Z]+_(HOME|DIRS?)"
    "|VIRTUAL_ENV|CONDA_PREFIX|PYTHONPATH|NODE_PATH|JAVA_HOME|LD_LIBRARY_PATH|CUDA_VISIBLE_DEVICES"
    "|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|(?i:(https?|all|no)_proxy)"
)


class _Call(BaseModel):
    name: str
    arguments: dict[str, Any] = {}
    reasoning: str = ""


def attempt_by_program(case: Case, arm: Arm) -> Attempt:
    """Whatever goes wrong with the program is this attempt's error."""
    assert arm.agent
    with closing(Investigation(case, arm.max_steps)) as under_way, _serving(under_way) as url:
        tools = [tool.declaration for tool in under_way.tools.values()]
        extras = {"replicate": arm.replicate, "tools": tools, "tools_url": url}
        outcome = _outcome(arm.agent, to_json(handout(case) | extras, inf_nan_mode="null"))
        attempt = under_way.attempt(outcome)
    return attempt.model_copy(update={"provenance": {"command": arm.agent.command}})


def _outcome(agent: Agent, given: bytes) -> Answer | str:
    # Files and not pipes: a program that reads nothing, or a child that outlives it, blocks no one.
    with (
        tempfile.TemporaryFile() as stdin,
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
    ):
        stdin.write(given + b"\n")
        stdin.seek(0)
        if problem := _run(agent, stdin, stdout, stderr):
            stderr.seek(max(0, _size(stderr) - 400))
            last_words = " ".join(stderr.read(400).decode(errors="replace").split())
            return f"The command {problem}. {masked(last_words)}".strip()
        stdout.seek(0)
        output = stdout.read(MOST_OUTPUT_BYTES)
    try:
        return Answer.model_validate_json(output.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        return (
            f"The command's output is no answer ({complaint(error)}). It began "
            f"{output[:80].decode(errors='replace')!r}. Print one JSON object such as "
            '{"hypotheses": [{"location": "NAME"}]}, and all else to standard error.'
        )


def _run(agent: Agent, stdin: IO[bytes], stdout: IO[bytes], stderr: IO[bytes]) -> str:
    """What went wrong, or nothing. All that the program started ends with it, or with us."""
    deadline, environment = time.monotonic() + agent.timeout_seconds, _environment(agent)
    # The guard kills its group when its input closes, which even a kill of this process does.
    with subprocess.Popen(_GUARD, shell=True, stdin=subprocess.PIPE, process_group=0) as guard:
        process = subprocess.Popen(
            agent.command,
            shell=True,
            cwd=agent.folder,
            env=environment,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            process_group=guard.pid,
        )
        try:
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_WATCH_SECONDS)
                if _size(stdout) > MOST_OUTPUT_BYTES or _size(stderr) > _MOST_ERROR_BYTES:
                    return "wrote far too much"
                if process.returncode is None and time.monotonic() > deadline:
                    return f"ran past timeout_seconds ({agent.timeout_seconds:g})"
            return f"ended with exit code {process.returncode}" if process.returncode else ""
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(guard.pid, signal.SIGKILL)
            process.kill()  # It may have left the group.
            process.wait()


def _environment(agent: Agent) -> dict[str, str]:
    """The usual variables, and those that the arm names. It finds a `python`, and the tools past
    a proxy."""
    if unset := [name for name in agent.env if name not in os.environ]:
        place, remedy = f"the arm '{agent.name}', env", "Export it, or take it off the list."
        raise UserError(f"the variable {unset[0]} is not set", place=place, remedy=remedy)
    passed = (name for name in os.environ if name in agent.env or _USUAL_VARIABLES.fullmatch(name))
    ours = {name: os.environ[name] for name in passed}
    folders = [ours.get("PATH", os.defpath), str(Path(sys.executable).parent)]
    direct = ",".join(filter(None, [ours.get("no_proxy") or ours.get("NO_PROXY"), "127.0.0.1"]))
    return ours | {"PATH": os.pathsep.join(folders), "no_proxy": direct}


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


@contextmanager
def _serving(investigation: Investigation) -> Iterator[str]:
    """The address of the tools. Its secret path keeps other users of the machine out."""
    secret = f"/{secrets.token_urlsafe()}"

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            length = self.headers.get("Content-Length", "")
            if self.path != secret or not length.isdecimal() or int(length) > _MOST_CALL_BYTES:
                self.send_error(400 if self.path == secret else 404)
                return
            try:
                asked = _Call.model_validate_json(self.rfile.read(int(length)))
                call = ToolCall(name=asked.name, arguments=asked.arguments)
                result, is_error = investigation.call(call, asked.reasoning)
            except ValidationError as error:
                result, is_error = f"Error: that is no tool call ({complaint(error)}).", True
            reply = to_json({"result": result, "is_error": is_error})
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, format: str, *args: Any) -> None:
            """The transcript is the log."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(_WATCH_SECONDS,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{secret}"
        finally:
            server.shutdown()
