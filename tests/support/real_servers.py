"""A real Prometheus, VictoriaMetrics or Jaeger on loopback, loaded with given data."""

import json
import os
import random
import subprocess
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx

from tests.support.needs import program
from tests.support.service import free_port

_JAEGER_PORTS = (
    *("admin.http.host-port", "http-server.host-port", "query.grpc-server.host-port"),
    *("collector.grpc-server.host-port", "collector.http-server.host-port"),
    *("processor.jaeger-binary.server-host-port", "processor.jaeger-compact.server-host-port"),
    *("processor.zipkin-compact.server-host-port", "collector.zipkin.host-port"),
    "query.http-server.host-port",
)


def until(holds, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.HTTPError):
            if found := holds():
                return found
        time.sleep(0.1)
    raise TimeoutError


def ask(url, **query):
    return httpx.get(url, params=query, trust_env=False, timeout=60).raise_for_status()


@contextmanager
def _serving(command, ready, folder, **environment):
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "output").open("ab") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, cwd=folder, env=os.environ | environment
        )
    try:
        until(lambda: process.poll() is not None or ask(ready))
        assert process.poll() is None, (folder / "output").read_text()
        yield
    finally:
        process.kill()
        process.wait()


def _series_text(labels):
    pairs = ",".join(f'{key}="{text}"' for key, text in labels.items() if key != "__name__")
    return labels["__name__"] + (pairs and f"{{{pairs}}}")


def backfill(folder, series):
    """`series` are pairs of labels and points, as in `monitoring`."""
    folder.mkdir(parents=True, exist_ok=True)
    with (text := folder / "samples.txt").open("w") as stream:
        for labels, points in series:
            name = _series_text(labels)
            stream.writelines(f"{name} {value} {second}\n" for second, value in points)
        stream.write("# EOF\n")
    command = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics", text, "data"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    text.unlink()


@contextmanager
def prometheus(folder, series=(), **settings):
    if series:
        backfill(folder, series)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "prometheus.yml").write_text(json.dumps(settings))
    address = f"127.0.0.1:{free_port()}"
    command = [
        *(program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"),
        *("--storage.tsdb.retention.time=100y", f"--web.listen-address={address}"),
    ]
    with _serving(command, f"http://{address}/-/ready", folder):
        yield f"http://{address}"


@contextmanager
def watched_shop(folder, **settings):
    """A Prometheus that scrapes two simulated services and has ten minutes of their history. It
    gives its URL and an event, on which `pay` fails and `RequestsFail` fires for `web`."""
    broken, chance, totals = threading.Event(), random.Random(0), Counter()

    def scrape(service):
        failing = 0.6 * broken.is_set()
        totals[service, "200"] += round(chance.gauss(100, 3) * (1 - failing))
        totals[service, "500"] += round(100 * failing)
        for code in ("200", "500"):
            yield "http_requests_total", {"code": code}, totals[service, code]
        is_the_cause = failing and service == "pay"
        yield "process_open_fds", {}, round(chance.gauss(1000 if is_the_cause else 40, 1))
        yield "process_resident_memory_bytes", {}, chance.gauss(9e8 if is_the_cause else 1e8, 1e5)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            for name, labels, value in scrape(self.path[1:]):
                self.wfile.write(f"{_series_text({'__name__': name, **labels})} {value}\n".encode())

        def log_message(self, *_):
            pass

    now, history, jobs = int(time.time()), defaultdict(list), []
    with HTTPServer(("127.0.0.1", 0), Handler) as shop:
        for service in ("web", "pay"):
            own = {"job": service, "instance": service}
            target = {"targets": [f"127.0.0.1:{shop.server_port}"], "labels": own}
            jobs.append(
                {"job_name": service, "metrics_path": f"/{service}", "static_configs": [target]}
            )
            for second in range(now - 600, now, 2):
                for name, labels, value in scrape(service):
                    history[*(own | labels | {"__name__": name}).items()].append((second, value))
        failures = 'sum by (job) (rate(http_requests_total{job="web",code="500"}[6s])) > 0'
        rules = {
            "groups": [{"name": "shop", "rules": [{"alert": "RequestsFail", "expr": failures}]}]
        }
        backfill(folder, [(dict(labels), points) for labels, points in history.items()])
        (folder / "rules.yml").write_text(json.dumps(rules))
        settings["global"] = dict.fromkeys(("scrape_interval", "evaluation_interval"), "2s")
        threading.Thread(target=shop.serve_forever, daemon=True).start()
        try:
            with prometheus(
                folder, scrape_configs=jobs, rule_files=["rules.yml"], **settings
            ) as url:
                until(
                    lambda: len(ask(f"{url}/api/v1/query", query="up").json()["data"]["result"]) > 1
                )
                yield url, broken
        finally:
            shop.shutdown()


@contextmanager
def victoria_metrics(folder, series):
    url = f"http://127.0.0.1:{free_port()}"
    flags = ["-storageDataPath=data", "-retentionPeriod=100y", f"-httpListenAddr={url[7:]}"]
    lines = (
        {"metric": labels, "values": values, "timestamps": [second * 1000 for second in seconds]}
        for labels, points in series
        for seconds, values in [zip(*points, strict=True)]
    )
    with _serving([program("victoria-metrics"), *flags], f"{url}/health", folder):
        body = "\n".join(map(json.dumps, lines))
        httpx.post(f"{url}/api/v1/import", content=body, trust_env=False).raise_for_status()

        def holds_all():
            ask(f"{url}/internal/force_flush")
            held = ask(f"{url}/api/v1/export", **{"match[]": '{__name__!=""}'}).text
            return held.count("\n") >= len(series)

        until(holds_all)
        yield url


@contextmanager
def jaeger(folder, traces):
    """`traces` are as in `monitoring`."""
    addresses = {flag: f"127.0.0.1:{free_port()}" for flag in _JAEGER_PORTS}
    addresses["reporter.grpc.host-port"] = addresses["collector.grpc-server.host-port"]
    command = [program("jaeger-all-in-one"), *(f"--{k}={at}" for k, at in addresses.items())]
    url, collector = (f"http://{addresses[flag]}" for flag in _JAEGER_PORTS[:-3:-1])
    spans = [
        {"traceId": trace, "id": span, "name": "GET", "kind": "SERVER", "timestamp": start}
        | {"duration": duration, "localEndpoint": {"serviceName": service}}
        | {"tags": {"error": "true"} if failed else {}}
        | ({"parentId": parent} if parent else {})
        for spans in traces
        for trace, span, parent, service, start, duration, failed in spans
    ]
    # Jaeger would otherwise trace the queries that it is asked, and send that to a fixed port.
    with _serving(command, url, folder, JAEGER_DISABLED="true"):
        httpx.post(f"{collector}/api/v2/spans", json=spans, trust_env=False).raise_for_status()
        everything = {"service": traces[0][0][3], "start": 1, "limit": len(traces)}

        def held():
            return ask(f"{url}/api/traces", **everything).json()["data"]

        until(lambda: sum(len(trace["spans"]) for trace in held()) == len(spans))
        # `/api/v3` is a gateway to a gRPC port, and waits a while if its first try came too early.
        until(lambda: "services" in httpx.get(f"{url}/api/v3/services", trust_env=False).json())
        yield url
