"""Running a model's code in another process, on one window's telemetry and within limits."""

import importlib.util
import json
import math
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from rca_pipeline.core.messages import UserError
from rca_pipeline.store.database import open_database
from rca_pipeline.workflows.rca_agent import worker

START_SECONDS = 120
WATCH_SECONDS = 0.1
MAX_REPLY_BYTES = 2**20
# Nothing of the caller's environment is passed on: it may hold keys.
_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
TELEMETRY = "/telemetry"
SCRATCH = "/scratch"
SCRATCH_BYTES = 256 * 2**20
# Not all of /usr: people keep projects, and so labels, in /usr/src and /usr/local.
_SYSTEM_LIBRARIES = ("/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache")
_PACKAGES = ("pandas", "numpy", "pyarrow", "dateutil")
_SANDBOX_ENVIRONMENT = {"HOME": SCRATCH, "TMPDIR": SCRATCH}


@dataclass(frozen=True)
class Limits:
    rows: int = 20
    characters: int = 4000
    seconds: float = 30
    megabytes: int = 2048
    processes: int = 16


class Outcome(BaseModel):
    ok: bool
    output: str


class Executor:
    """Keeps what code defines from one call to the next, until a limit stops its process."""

    def __init__(self, command: list[str], limits: Limits) -> None:
        self._command, self._limits = command, limits
        self._child: subprocess.Popen[bytes] | None = None
        self._breach, self._deadline = "", math.inf

    def run(self, code: str) -> Outcome:
        if self._child is None:
            pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
            self._breach = ""
            self._child = child = subprocess.Popen(
                self._command, env=_ENVIRONMENT, stderr=subprocess.STDOUT, **pipes
            )
            threading.Thread(target=self._watch, args=(child,), daemon=True).start()
            if not (greeting := self._exchange(b"", START_SECONDS)).ok:
                raise RuntimeError(f"The executor did not start. {greeting.output}")
        return self._exchange(f"{json.dumps(code)}\n".encode(), self._limits.seconds)

    def close(self) -> None:
        if child := self._child:
            self._child = None
            with suppress(BrokenPipeError), child:
                child.kill()  # Bubblewrap takes everything inside it along.

    def _exchange(self, request: bytes, seconds: float) -> Outcome:
        assert self._child and self._child.stdin and self._child.stdout
        self._deadline = time.monotonic() + seconds
        with suppress(BrokenPipeError):
            self._child.stdin.write(request)
            self._child.stdin.flush()
        reply, self._deadline = self._child.stdout.readline(MAX_REPLY_BYTES), math.inf
        try:
            return Outcome.model_validate_json(reply)
        except ValidationError:
            self.close()
        said = reply[-300:].decode(errors="replace").strip()
        reason = self._breach or f"its process ended. {said}".strip(". ")
        return Outcome(ok=False, output=f"Stopped: {reason}. What earlier code defined is lost.")

    def _watch(self, child: subprocess.Popen[bytes]) -> None:
        """Code can leave work running after it has answered, so the watch is never off."""
        limits, breach = self._limits, ""
        while not breach and child.returncode is None:
            time.sleep(WATCH_SECONDS)
            with suppress(psutil.NoSuchProcess):
                root = psutil.Process(child.pid)
                family = [root, *root.children(recursive=True)]
                if time.monotonic() > self._deadline:
                    breach = f"it ran past the limit of {limits.seconds:g} seconds"
                elif len(family) > limits.processes:
                    breach = f"it passed the limit of {limits.processes} processes"
                elif sum(part.memory_info().rss for part in family) > limits.megabytes * 2**20:
                    breach = f"it passed the limit of {limits.megabytes} MB of memory"
        if child is self._child:
            self._breach = breach
        child.kill()


@contextmanager
def open_executor(
    language: str, tables: Mapping[str, pa.Table], limits: Limits
) -> Iterator[Executor]:
    """An executor of `sql` or `python` that sees copies of `tables` and no other data."""
    script = Path(worker.__file__)
    with tempfile.TemporaryDirectory(prefix="rca-executor-") as name:
        folder = Path(name)
        if language == "sql":
            command = [sys.executable, "-P", str(script), language, name]
            with open_database(folder / worker.DATABASE) as database:
                for table, rows in tables.items():
                    database.from_arrow(rows).create(table)
        else:
            command = [*sandboxed_python(folder, script), language, TELEMETRY]
            for table, rows in tables.items():
                pq.write_table(rows, folder / f"{table}.parquet")
        with closing(Executor([*command, json.dumps(asdict(limits))], limits)) as executor:
            yield executor


def sandboxed_python(telemetry: Path, script: Path) -> list[str]:
    """A command that runs `script` with no network, and that sees Python's libraries and
    `telemetry`, read-only, and an empty scratch folder in memory."""
    python = Path(sys.executable).resolve()
    specs = filter(None, map(importlib.util.find_spec, _PACKAGES))
    packages = sorted({str(Path(spec.origin).parents[1]) for spec in specs if spec.origin})
    own = [str(python), sysconfig.get_path("stdlib"), str(python.parents[1] / "lib"), *packages]
    if not (bubblewrap := shutil.which("bwrap")):
        raise _refusal("bwrap is not on PATH")
    command = [bubblewrap, "--unshare-all", "--die-with-parent", "--new-session"]
    command += ["--cap-drop", "ALL", "--hostname", "executor"]
    for path in dict.fromkeys([*_SYSTEM_LIBRARIES, *own]):
        command += ["--ro-bind-try", path, path]
    for name, value in {**_SANDBOX_ENVIRONMENT, "PYTHONPATH": ":".join(packages)}.items():
        command += ["--setenv", name, value]
    command += ["--ro-bind", str(telemetry), TELEMETRY, "--ro-bind", str(script), "/worker.py"]
    command += ["--size", str(SCRATCH_BYTES), "--tmpfs", SCRATCH, "--chdir", SCRATCH]
    command += ["--dev", "/dev", "--remount-ro", "/dev", "--remount-ro", "/", str(python)]
    trial = subprocess.run([*command, "-S", "-c", ""], env={}, capture_output=True, text=True)
    if trial.returncode:
        raise _refusal(f"it fails here ({trial.stderr.strip()[:300] or trial.returncode})")
    return [*command, "/worker.py"]


def _refusal(cause: str) -> UserError:
    return UserError(
        f"a model's Python code runs only under bubblewrap, and {cause}",
        place="rca-agent with 'executor: python'",
        remedy="Install bubblewrap 0.8 or later and allow user namespaces, or use 'executor: sql'.",
    )
