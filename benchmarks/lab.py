"""Records seeded faults in a stack of real packages, which a file in `labs/` describes.

python benchmarks/lab.py benchmarks/labs/one.yaml FOLDER [--seed 0] [--check]

Run it as root. It moves into network and process namespaces of its own, so the stack sees only its
own loopback and ends with this script. FOLDER gets `incidents.csv`, `fault_free.csv`, and in
`telemetry/` the metrics, traces and logs. `--check` only shows, quickly, that each fault bites.

A fault is any of `kill` or `pause` (a process), `edit` (its command), `delay` (a proxy's port),
`hold` (a command that runs meanwhile), and `run` with `undo`. It bites if the customers see it,
or else if the query in `shows` has an answer.
"""

import argparse
import asyncio
import csv
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import psutil
import yaml

PROMETHEUS, JAEGER = "http://127.0.0.1:9090", "http://127.0.0.1:16686"
SURGE = {"type": "surge", "load": 3}
_MONITORS = {
    "prometheus": "prometheus --config.file=prometheus.yml --storage.tsdb.path=prometheus",
    "jaeger": "env SPAN_STORAGE_TYPE=badger JAEGER_DISABLED=true jaeger-all-in-one"
    " --badger.ephemeral=false --badger.directory-key=jaeger --badger.directory-value=jaeger",
}
_PATIENCE_SECONDS = 5
_BITING_SHARE = 0.05


class Stack:
    """The processes, the proxies and the customers. It works in the current folder."""

    def __init__(self, described: dict[str, Any], scrape_seconds: int) -> None:
        self.described, self.load, self.delays = described, 1.0, dict[int, float]()
        self.served: list[tuple[float, bool, float]] = []
        """When each request ended, whether it failed, and its seconds."""
        self._running: dict[str, psutil.Popen] = {}
        jobs = [
            {"job_name": job, "static_configs": [{"targets": [f"localhost:{at}"]}]}
            | (at if isinstance(at, dict) else {})
            for job, at in (described["scrape"] | {"prometheus": 9090}).items()
        ]
        scraping = {"global": {"scrape_interval": f"{scrape_seconds}s"}, "scrape_configs": jobs}
        scraping |= described.get("prometheus", {})
        for name, text in (described["files"] | {"prometheus.yml": json.dumps(scraping)}).items():
            Path(name).write_text(text)
        Path("logs").mkdir()
        _shell(described["setup"])
        threading.Thread(target=asyncio.run, args=[self._traffic()], daemon=True).start()
        if described.get("jaeger"):
            self._spawn("jaeger", _MONITORS["jaeger"])
        for name in described["processes"]:
            self._start(name)
        self._spawn("prometheus", _MONITORS["prometheus"])

    @contextmanager
    def fault(self, fault: dict[str, Any]) -> Iterator[None]:
        with ExitStack() as repairs:
            self.load, self.delays = fault.get("load", 1), fault.get("delay", {})
            if name := fault.get("kill"):
                self._kill(name)
                repairs.callback(self._start, name)
            if name := fault.get("pause"):
                self._signal(name, psutil.Process.suspend)
                repairs.callback(self._signal, name, psutil.Process.resume)
            for name, (old, new) in fault.get("edit", {}).items():
                self._start(name, old, new)
                repairs.callback(self._start, name)
            if "hold" in fault:
                self._spawn("fault", fault["hold"], replace_shell=False)
                repairs.callback(self._kill, "fault")
            if "run" in fault:
                _shell(fault["run"])
                repairs.callback(_shell, fault["undo"])
            yield
            self.load, self.delays = 1, {}
        # As a supervisor would. A fault may take another process with it.
        for name in self.described["processes"]:
            if self._running[name].poll() is not None:
                self._start(name)

    def _start(self, name: str, old: str = "", new: str = "") -> None:
        if name in self._running:
            self._kill(name)
        process = self.described["processes"][name]
        self._spawn(name, process["run"].replace(old, new), process.get("log"))
        for _ in range(180):
            time.sleep(1)
            listening = (link for link in psutil.net_connections() if link.status == "LISTEN")
            if process.get("port") in (None, *(link.laddr.port for link in listening)):
                return
        raise RuntimeError(f"{name} did not start")

    def _spawn(
        self, name: str, command: str, log: str | None = None, replace_shell: bool = True
    ) -> None:
        with Path(f"logs/{log}" if log else f"{name}.out").open("ab") as output:
            command = f"exec {command}" if replace_shell else command
            self._running[name] = psutil.Popen(command, shell=True, stdout=output, stderr=output)

    def _kill(self, name: str) -> None:
        self._signal(name, psutil.Process.kill)
        self._running[name].wait()
        time.sleep(0.5)

    def _signal(self, name: str, send: Callable[[psutil.Process], None]) -> None:
        with suppress(psutil.NoSuchProcess):
            for process in (self._running[name], *self._running[name].children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    send(process)

    async def _traffic(self) -> None:
        for port, target in self.described.get("proxies", {}).items():
            await asyncio.start_server(partial(self._relay, port, target), "127.0.0.1", port)
        chance, rates = random.Random(0), self.described["load"]
        while "prometheus" not in self._running:
            await asyncio.sleep(0.1)
        client = httpx.AsyncClient(base_url="http://127.0.0.1", trust_env=False)
        async with client, asyncio.TaskGroup() as requests:
            while True:
                await asyncio.sleep(chance.expovariate(self.load * sum(rates.values())))
                (path,) = chance.choices(list(rates), list(rates.values()))
                requests.create_task(self._request(client, path))

    async def _request(self, client: httpx.AsyncClient, path: str) -> None:
        began, failed = time.time(), True
        with suppress(httpx.HTTPError):
            failed = (await client.get(path, timeout=_PATIENCE_SECONDS)).is_error
        self.served.append((time.time(), failed, time.time() - began))

    async def _relay(
        self, port: int, target: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter, key: int) -> None:
            with suppress(OSError):
                while data := await source.read(65536):
                    await asyncio.sleep(self.delays.get(key, 0))
                    sink.write(data)
            sink.close()

        with suppress(OSError):
            answers, questions = await asyncio.open_connection("127.0.0.1", target)
            await asyncio.gather(copy(reader, questions, port), copy(answers, writer, 0))
        writer.close()

    def service_since(self, start: float) -> tuple[float, float]:
        """The share of requests that failed, and the mean seconds of all."""
        _, failed, seconds = zip(*(row for row in self.served if row[0] > start), strict=True)
        return statistics.mean(failed), statistics.mean(seconds)


def record(stack: Stack, events: list[dict[str, Any]], pace: argparse.Namespace) -> None:
    _append("../incidents.csv", "start", "end", "location", "fault_type")
    _append("../fault_free.csv", "start", "end", "kind")
    began, rest = time.time(), pace.calm
    for event in [*events, None]:
        start = time.time() + pace.recovery
        time.sleep(rest)
        calm_failed, calm_seconds = stack.service_since(start)
        if calm_failed > _BITING_SHARE or any(map(_is_shown, events)):
            print(f"{_iso(start)} has not recovered, so it is not listed as calm", flush=True)
        else:
            _append("../fault_free.csv", _iso(start), _iso(time.time()), "calm")
        if event is None:
            break
        start = time.time()
        with stack.fault(event):
            time.sleep(pace.fault)
            failed, seconds = stack.service_since(start)
            is_shown = _is_shown(event)
        period = (_iso(start), _iso(time.time()))
        if event is SURGE:
            _append("../fault_free.csv", *period, "surge")
        else:
            _append("../incidents.csv", *period, event["location"], event["type"])
        is_slow = seconds > 2 * calm_seconds + 0.03
        bites = failed > _BITING_SHARE or is_slow or is_shown
        print(
            f"{period[0]} {event.get('location', '')} {event['type']}: failed {calm_failed:.0%} to"
            f" {failed:.0%}, {calm_seconds:.3f} to {seconds:.3f} s,",
            "bites" if bites else "harmless",
            flush=True,
        )
        rest = pace.between
    export(Path("../telemetry"), began, time.time(), stack.described.get("jaeger", False))


def _is_shown(event: dict[str, Any]) -> bool:
    asked = "shows" in event and _get(f"{PROMETHEUS}/api/v1/query", query=event["shows"])
    return bool(asked and asked["data"]["result"])


def export(target: Path, start: float, end: float, traces: bool) -> None:
    """Everything that the servers hold, asked for apart from the product's own fetching."""
    shutil.copytree("logs", target / "logs", dirs_exist_ok=True)
    everything = f'{{job=~".+"}}[{int(end - start)}s]'
    answers = {
        "metrics.json": _get(f"{PROMETHEUS}/api/v1/query", query=everything, time=end),
        "metadata.json": _get(f"{PROMETHEUS}/api/v1/metadata"),
    }
    for name, answer in answers.items():
        (target / name).write_text(json.dumps(answer))
    if traces:
        found, period = {}, {"start": int(start * 1e6), "end": int(end * 1e6), "limit": 10**6}
        for service in _get(f"{JAEGER}/api/services")["data"]:
            answer = _get(f"{JAEGER}/api/traces", service=service, **period)
            found |= {trace["traceID"]: json.dumps(trace) for trace in answer["data"]}
        (target / "traces.jsonl").write_text("\n".join(found.values()))


def _get(url: str, **query: Any) -> Any:
    return httpx.get(url, params=query, timeout=600, trust_env=False).raise_for_status().json()


def _shell(script: str) -> None:
    with Path("commands.out").open("ab") as output:
        subprocess.run(["bash", "-ec", script], stdout=output, stderr=output, check=True)


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _append(file: str, *cells: str) -> None:
    with Path(file).open("a", newline="") as stream:
        csv.writer(stream).writerow(cells)


def work_apart(folder: Path) -> None:
    """Start this script again in namespaces of its own, and there move into `folder/stack`."""
    if any(folder.glob("*")):
        sys.exit(f"{folder} is not empty")
    if os.getppid() != 1 or "LAB_INSIDE" not in os.environ:
        # The shell stays as the first process, and collects those that lose their parent.
        inside = ["sh", "-c", 'ip link set lo up && LAB_INSIDE=1 "$@"; exit', "sh", *sys.orig_argv]
        apart = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child", *inside]
        os.setpriority(os.PRIO_PROCESS, 0, -10)
        os.execvp("unshare", apart)
    (folder / "stack").mkdir(parents=True)
    os.chdir(folder / "stack")
    # The stack runs on the system's Python, whatever runs this script.
    os.environ.pop("PYTHONPATH", None)
    os.environ.update(PATH=f"/usr/sbin:/usr/bin:{os.environ['PATH']}", TZ="UTC")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stack", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--check", action="store_true")
    for name, seconds in {"calm": 360, "fault": 60, "between": 140, "recovery": 30}.items():
        parser.add_argument(f"--{name}", type=int, default=seconds, metavar="SECONDS")
    options = parser.parse_args()
    described = yaml.safe_load(options.stack.read_text())
    events = random.Random(options.seed).sample(described["faults"], len(described["faults"]))
    for place in range(len(events) // 4 * 4 - 1, 0, -4):
        events.insert(place, SURGE)
    if options.check:
        vars(options).update(calm=20, fault=12, between=16, recovery=10)
    work_apart(options.folder)
    record(Stack(described, scrape_seconds=5), events, options)


if __name__ == "__main__":
    main()
