"""Whether a UI that is left running with `watch` recovers from trouble by itself.

    python -m benchmarks.soak [--seed 0] [--events 30]

Random events befall a simulated study and a stand-in model server while the daemon runs. Then all
is mended. Every partition must become done and in sync, the results must equal those of a run in
an empty home, and no finished model call may have been made twice.
"""

import argparse
import json
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path

import psutil
import yaml

import rca_pipeline as rca
from rca_pipeline.pipeline.plan import Plan, State
from rca_pipeline.simulator.scenario import TINY
from rca_pipeline.study.study import load_study
from rca_pipeline_assets.history import open_instance, process_tags
from tests.support.cli import RCA
from tests.support.service import Ui, add_a_day, eventually, free_port, results, running, shop
from tests.support.small_study import answer
from tests.support.standin import StandIn

_LATER_ARMS = [
    {"workflow": "triage"},
    {"workflow": "straight-shot", "model": "m", "modalities": "no-logs"},
    {"workflow": "majority-vote"},
]
_MOST_SECONDS_BETWEEN_EVENTS = 12
_SECONDS_TO_SETTLE = 1500


class Soak:
    """Each event is a method, which says whether it could happen."""

    def __init__(self, folder: Path, chance: random.Random) -> None:
        self.folder, self.chance, self.file = folder, chance, folder / "study.yaml"
        self.dataset, self.days = shop(folder / "shop", services=3, incidents=2), 1
        self.arms = [{"workflow": "straight-shot", "model": "m"}]
        self.broken: dict[Path, bytes] = {}
        self.calls: list[str] = []
        self.interrupted: Counter[str] = Counter()
        self.port, self.server, self.service = free_port(), None, ExitStack()
        self.server_up()
        self.model = self.server.model(retries=0, in_flight=1)
        self.write_study(self.file, "out")
        self.study = load_study(self.file)
        self.start()

    def write_study(self, file: Path, home: str) -> None:
        sections = {"home": home, "datasets": {"shop": self.dataset}, "models": {"m": self.model}}
        sections |= {"arms": self.arms, "watch": {"settle_seconds": 1, "every_seconds": 10}}
        file.write_text(yaml.safe_dump(sections))

    def start(self) -> None:
        self.ui = Ui(free_port())
        command = (RCA, "ui", self.file, "--port", self.ui.port)
        self.process = self.service.enter_context(running(*command))
        self.ui.wait_until_loaded()

    def reply(self, body: dict) -> object:
        self.calls.append(json.dumps(body, sort_keys=True))
        time.sleep(0.3)
        return answer(body)

    def excuse_the_call_in_flight(self) -> None:
        self.interrupted.update(self.calls[-1:])

    def break_a_file(self) -> bool:
        telemetry = sorted((self.folder / "shop" / "telemetry").rglob("*.csv"))
        choices = [self.file, self.folder / "shop" / "record.csv", self.chance.choice(telemetry)]
        if (file := self.chance.choice(choices)) in self.broken:
            return False
        self.broken[file] = content = file.read_bytes()
        if self.chance.random() < 0.3:
            file.unlink()
        else:
            file.write_bytes(content[: len(content) // 2] + b'\n"[: no, 35th of May\n')
        return True

    def mend_a_file(self, file: Path | None = None) -> bool:
        if (file := file or next(iter(self.broken), None)) not in self.broken:
            return False
        file.write_bytes(self.broken.pop(file))
        return True

    def add_an_arm(self) -> bool:
        if len(self.arms) > len(_LATER_ARMS) or self.file in self.broken:
            return False
        self.arms.append(_LATER_ARMS[len(self.arms) - 1])
        self.write_study(self.file, "out")
        return True

    def add_a_day(self) -> bool:
        if self.folder / "shop" / "record.csv" in self.broken or self.days > 3:
            return False
        scenario = {"services": 3, "seed": self.days, "day": TINY.day + timedelta(days=self.days)}
        add_a_day(self.folder / "shop", self.folder / f"day-{self.days}", **scenario)
        self.days += 1
        return True

    def kill_a_run(self) -> bool:
        with open_instance(self.study) as instance:
            runs = [run for run in instance.get_runs() if not run.is_finished]
        claims = (run.tags.get(next(iter(process_tags())), "").split() for run in runs)
        own = {one.pid: one for one in psutil.Process(self.process.pid).children(recursive=True)}
        found = [own[int(claim[1])] for claim in claims if claim and int(claim[1]) in own]
        for process in found:
            with suppress(psutil.NoSuchProcess):
                process.kill()
            self.excuse_the_call_in_flight()
        return bool(found)

    def server_down(self) -> bool:
        if not self.server:
            return False
        self.server.die()
        self.server = None
        self.excuse_the_call_in_flight()
        return True

    def server_up(self) -> bool:
        if self.server:
            return False
        self.server = StandIn(self.reply, port=self.port).__enter__()
        self.server.handle_error = lambda *_: None  # Killed clients hang up.
        return True

    def restart(self) -> bool:
        """By Ctrl-C, or as after a power cut."""
        if self.file in self.broken:
            return False
        if self.chance.random() < 0.5:
            service = psutil.Process(self.process.pid)
            for process in [service, *service.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
        self.service.close()
        self.excuse_the_call_in_flight()
        self.start()
        return True

    def has_settled(self) -> bool:
        time.sleep(3)
        states = {state for state, _ in Plan(load_study(self.file)).overview().values()}
        return states == {State.DONE} and self.ui.is_idle() and not self.ui.unsynced()


def measure(folder: Path, seed: int, count: int) -> bool:
    soak = Soak(folder, chance := random.Random(seed))
    with soak.service:
        events = [soak.break_a_file, soak.mend_a_file, soak.kill_a_run] * 3 + [soak.restart]
        events += [soak.add_an_arm, soak.add_a_day, soak.server_down, *[soak.server_up] * 2]
        for number in range(1, count + 1):
            time.sleep(chance.uniform(0, _MOST_SECONDS_BETWEEN_EVENTS))
            while not (event := chance.choice(events))():
                pass
            print(f"{number:3} {event.__name__.replace('_', ' ')}", flush=True)
        while soak.mend_a_file() or soak.server_up():
            pass
        mended = time.monotonic()
        eventually(soak.has_settled, _SECONDS_TO_SETTLE)
        outcomes = Counter(status.lower() for *_, status in soak.ui.runs())
    print(
        f"Settled {time.monotonic() - mended:.0f} s after the last repair. Runs: {dict(outcomes)}"
    )
    again = Counter(soak.calls) - Counter(set(soak.calls))
    repeated = (again - soak.interrupted).total()
    print(f"Model calls: {len(soak.calls)}; cut off and made again: {again.total() - repeated}")
    print(f"Finished calls made again: {repeated}")
    soak.write_study(folder / "clean.yaml", "clean")
    is_equal = results(rca.run(folder / "clean.yaml").study) == results(load_study(soak.file))
    print(f"Results equal a clean run's: {'yes' if is_equal else 'NO'}")
    return is_equal and not repeated


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--events", type=int, default=30)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not measure(Path(scratch), arguments.seed, arguments.events))
