"""From a fault in the first lab to a local webhook, a label and a score, with default settings.

python benchmarks/lab_alert.py FOLDER [--fault "postgres lock"]

A real Prometheus and Alertmanager watch the lab. Run it as root, with `prometheus-alertmanager`
installed beside the lab's packages. It takes about ten minutes.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import httpx
import yaml
from lab import JAEGER, PROMETHEUS, Stack, work_apart

import rca_pipeline as rca

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.cli import RCA
from tests.support.service import eventually, rca_ui
from tests.support.webhook import webhook

CALM_SECONDS = 300
FAILING = 'sum by (job) (rate(django_http_responses_total_by_status_total{status=~"5.."}[30s]))'
RULES = [
    {"alert": "RequestsFail", "expr": f"{FAILING} > 0.2", "for": "15s"},
    {"alert": "TargetDown", "expr": "up == 0", "for": "15s"},
]
STUDY = {
    "datasets": {
        "prod": {"format": "live", "path": "prod", "prometheus": PROMETHEUS, "jaeger": JAEGER}
    },
    "arms": [{"workflow": "triage"}],
    "watch": {},
    "notify": "RCA_WEBHOOK",
}


def watched(lab: dict) -> dict:
    lab["files"]["rules.yml"] = json.dumps(
        {"groups": [{"name": "shop", "interval": "5s", "rules": RULES}]}
    )
    lab["files"]["alertmanager.yml"] = "{route: {receiver: team}, receivers: [{name: team}]}"
    lab["processes"]["alertmanager"] = {
        "run": "prometheus-alertmanager --config.file=alertmanager.yml --storage.path=alerts"
        " --cluster.listen-address="
    }
    managers = [{"static_configs": [{"targets": ["localhost:9093"]}]}]
    lab["prometheus"] = {"rule_files": ["rules.yml"], "alerting": {"alertmanagers": managers}}
    return lab


def pages() -> list[dict]:
    return httpx.get("http://127.0.0.1:9093/api/v2/alerts", trust_env=False).json()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fault", default="postgres lock")
    options = parser.parse_args()
    lab = watched(yaml.safe_load(Path(__file__).with_name("labs").joinpath("one.yaml").read_text()))
    (fault,) = (f for f in lab["faults"] if f"{f['location']} {f['type']}" == options.fault)
    file = options.folder.resolve() / "study.yaml"
    work_apart(options.folder)
    stack, began = Stack(lab, scrape_seconds=5), time.monotonic()
    file.write_text(yaml.safe_dump(STUDY))
    study = rca.results(file).study
    with webhook() as hook:
        os.environ["RCA_WEBHOOK"] = hook.url
        with rca_ui(study):
            time.sleep(max(0, began + CALM_SECONDS - time.monotonic()))
            print(f"While calm: {len(pages())} alerts, {len(hook.texts)} messages", flush=True)
            with stack.fault(fault):
                name, paged = eventually(pages)[0]["labels"]["alertname"], time.monotonic()
                eventually(lambda: hook.texts)
                print(f"{time.monotonic() - paged:.0f} s after {name}:\n{hook.texts[0]}")
        with rca_ui(study):
            time.sleep(45)
        ((incident,),) = rca.results(file).sql("SELECT incident FROM incidents").rows()
        subprocess.run([RCA, "label", file, incident, "--location", fault["location"]], check=True)
        subprocess.run([RCA, "run", file], check=True)
        print(f"Messages after a restart and a run: {len(hook.texts)}")


if __name__ == "__main__":
    main()
