"""Diagnoses each fault of a lab recording from its servers, and again from a plain export.

python benchmarks/lab_diagnose.py FOLDER [--live 1 2 3]

The export is made apart from the product's own fetching: every series, trace and log line of the
whole recording, in FOLDER/export.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import httpx
from lab_stack import CALLS, Monitors, monitors
from pydantic_core import from_json, to_json

from rca_pipeline.alerts.onset import LOOK_BACK
from rca_pipeline.alerts.windows import Window
from rca_pipeline.diagnosis import evidence, request, verdict
from rca_pipeline.sources.ingest import open_telemetry

# The faults are 110 s apart, so the default five minutes would hold three of them.
MINUTES = 1
RECOVERY = timedelta(seconds=30)


def rows(file: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(file.read_text().splitlines()))


def export(folder: Path, serving: Monitors) -> None:
    target, calm = folder / "export", rows(folder / "fault_free.csv")
    if (target / "logs").exists():
        return
    times = (calm[0]["start"], calm[-1]["end"])
    start, end = (int(datetime.fromisoformat(one).timestamp()) for one in times)
    start, end = start - 60, end + 60
    target.mkdir(exist_ok=True)
    with httpx.Client(timeout=600, trust_env=False) as client:
        everything = {"query": f'{{job=~".+"}}[{end - start}s]', "time": end}
        answer = client.get(f"{serving.prometheus}/api/v1/query", params=everything)
        (target / "metrics.json").write_bytes(answer.raise_for_status().content)
        traces = {}
        for name in CALLS:
            query = {"service": name, "start": start * 10**6, "end": end * 10**6, "limit": 10**6}
            answer = client.get(f"{serving.jaeger}/api/traces", params=query).raise_for_status()
            traces |= {one["traceID"]: to_json(one) for one in from_json(answer.content)["data"]}
    (target / "traces.jsonl").write_bytes(b"\n".join(traces.values()))
    (target / "logs").symlink_to(Path("..", "logs"))


def from_servers(folder: Path, serving: Monitors, at: str) -> tuple[list[str], float, float]:
    """The causes, and the command's wall and CPU seconds."""
    command = [
        *(Path(sys.executable).with_name("rca"), "diagnose", folder / "logs", "--at", at),
        *("--prometheus", serving.prometheus, "--jaeger", serving.jaeger),
        *("--minutes", str(MINUTES), "--format", "json", "--timeout", "300"),
    ]
    began, cpu = time.perf_counter(), sum(os.times()[2:4])
    answer = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    causes = [cause["location"] for cause in answer["causes"]]
    return causes, time.perf_counter() - began, sum(os.times()[2:4]) - cpu


def from_files(folder: Path, faults: list[dict[str, str]]) -> list[list[str]]:
    """The causes of each fault. It also prints how many healthy windows are declined."""
    source = request.find_source(folder / "export")

    def causes(window: Window, lookback: timedelta = LOOK_BACK) -> list[str]:
        found = verdict.diagnose(evidence.examine(source, database, window, lookback))
        return [cause.location for cause in found.causes]

    with open_telemetry(source) as database:
        # With a look-back, the answer would be the fault before, marked as ended.
        declined = [not causes(one, timedelta()) for one in healthy_windows(folder)]
        print(f"healthy windows: {len(declined)}, declined: {sum(declined)}")
        return [causes(request.find_window(source, one["start"], MINUTES)) for one in faults]


def healthy_windows(folder: Path) -> Iterator[Window]:
    """Each calm stretch in minutes, from half a minute after its start."""
    for row in rows(folder / "fault_free.csv"):
        start, end = (datetime.fromisoformat(row[edge]) for edge in ("start", "end"))
        start += RECOVERY
        while start + RECOVERY <= end:
            yield Window(start, start := min(start + timedelta(minutes=MINUTES), end))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--live", type=int, nargs="*", help="ask the servers for only these")
    options = parser.parse_args()
    faults, counts = rows(options.folder / "incidents.csv"), Counter[str]()
    with monitors(options.folder) as serving:
        export(options.folder, serving)
        offline = from_files(options.folder, faults)
        for number, (fault, causes) in enumerate(zip(faults, offline, strict=True), start=1):
            truth = [fault["location"]]
            line = f"{number:2} {fault['fault_type']:7}{truth[0]:10} files {causes}"
            counts.update({"faults": 1, "right from files": int(causes[:1] == truth)})
            if options.live is None or number in options.live:
                live, wall, cpu = from_servers(options.folder, serving, fault["start"])
                line += f"  live {live} in {wall:.1f} s ({cpu:.1f} s of CPU)"
                counts.update({"asked live": 1, "right live": int(live[:1] == truth)})
                counts.update({"same first cause": int(live[:1] == causes[:1])})
                counts.update({"same causes": int(live == causes)})
            print(line, flush=True)
    print(", ".join(f"{name}: {count}" for name, count in counts.items()))


if __name__ == "__main__":
    main()
