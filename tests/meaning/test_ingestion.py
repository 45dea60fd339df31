"""What series mean, and whom they are about, once they are read together."""

import json

import pytest

from tests.support.exports import START, nanos, otlp, prometheus, read, span
from tests.support.ingestion import write_files

Z = "2024-03-05T10:00:00Z"
POD = "pay-6d8f7c9b54-x2k4p"
RISING = [100 + 10 * step for step in range(25)]
EVIDENCE = "FROM metrics WHERE quantity <> 'housekeeping'"
PLACES = f"SELECT DISTINCT entity, split_part(metric, '{{', 1) {EVIDENCE}"


def target(job, instance, *names, **labels):
    return [({"__name__": n, "job": job, "instance": instance, **labels}, [1, 2]) for n in names]


def folder(path, *series, **files):
    named = {name.replace("_", "."): text for name, text in files.items()}
    return write_files(path, {"m.json": prometheus(*series), **named})


def test_behaviour_tells_the_kind_and_later_points_change_nothing(tmp_path):
    series = {
        "wibbles": [*RISING, *[5, 3] * 40],
        "late_wibbles": [*[5, 3] * 12, *range(6, 200)],
        "heap_used": RISING,
        "saved_rate_total": [5, 3] * 12,
        "leader": [0, 1, 1, 0],
        "shard": [7] * 4,
    }
    query = "SELECT metric, kind, decided_by, arg_min(value, time) FROM metrics GROUP BY ALL"
    for length in (24, 999):
        cut = (({"__name__": name}, values[:length]) for name, values in series.items())
        assert read(folder(tmp_path, *cut), query) == [
            ("heap_used", "gauge", "words", 100),
            ("late_wibbles", "gauge", "", 5),
            ("leader", "state", "behaviour", 0),
            ("saved_rate_total", "gauge", "", 5),
            ("shard", "constant", "behaviour", 7),
            ("wibbles", "counter", "behaviour", 1),
        ]


def test_declared_types_come_from_metadata_and_from_the_text_format(tmp_path):
    types = {"a": "counter", "b_total": "gauge", "kafka_topic_partition_current_offset": "gauge"}
    metadata = {name: [{"type": kind, "help": "", "unit": ""}] for name, kind in types.items()}
    text = f'# TYPE c counter\nc{{job="x"}} 0 {START}000\nc{{job="x"}} 30 {START + 10}.0\nd 7\n'
    series = (({"__name__": name}, RISING if "kafka" in name else [0, 20]) for name in types)
    files = {"metadata_json": json.dumps({"status": "success", "data": metadata}), "x_prom": text}
    query = "SELECT metric, kind, max(value) FROM metrics GROUP BY ALL"
    assert read(folder(tmp_path, *series, **files), query) == [
        ("a", "counter", 2),
        ("b_total", "gauge", 20),
        ("c", "counter", 3),
        ("kafka_topic_partition_current_offset", "counter", 1),
    ]


def test_totals_of_time_give_a_mean_and_a_rate(tmp_path):
    series = (
        ({"__name__": "pay_seconds_sum"}, [0, 5, 5]),
        ({"__name__": "pay_seconds_count"}, [0, 20, 20]),
        ({"__name__": "only_seconds_bucket", "le": "1"}, [0, 10]),
        ({"__name__": "only_seconds_bucket", "le": "3"}, [0, 20]),
        ({"__name__": "only_seconds_bucket", "le": "+Inf"}, [0, 20]),
        ({"__name__": "apache_duration_ms_total", "job": "www"}, [0, 90]),
        ({"__name__": "apache_accesses_total", "job": "www"}, [0, 30]),
        ({"__name__": "jvm_gc_pause_seconds_sum"}, [0, 1]),
        ({"__name__": "jvm_gc_pause_seconds_count"}, [0, 4]),
    )
    query = f"SELECT metric, quantity, list(value ORDER BY time) {EVIDENCE} GROUP BY ALL"
    assert read(folder(tmp_path, *series), query) == [
        ("apache_accesses_total", "traffic", [3]),
        ("apache_duration_ms_mean", "latency", [3]),
        ("jvm_gc_pause_seconds_sum", "saturation", [0.1]),
        ("only_seconds_count", "traffic", [2]),
        ("only_seconds_mean", "latency", [1.25]),
        ("pay_seconds_count", "traffic", [2, 0]),
        ("pay_seconds_mean", "latency", [0.25]),
    ]


def test_otlps_unit_makes_an_unknown_histogram_a_latency(tmp_path):
    points = [{"timeUnixNano": nanos(10 * n), "count": 5 * n, "sum": 100 * n} for n in (1, 2)]
    metric = {"name": "wibble", "unit": "ms", "histogram": {"dataPoints": points}}
    write_files(tmp_path, {"m": otlp("Metrics", {"net.host.name": "vm-b"}, metric)})
    assert read(tmp_path, f"SELECT entity, metric, quantity, unit, value {EVIDENCE}") == [
        ("vm-b", "wibble.count", "traffic", "", 0.5),
        ("vm-b", "wibble.mean", "latency", "milliseconds", 20),
    ]


OWN = ("go_goroutines", "process_cpu_seconds_total", "up")
PAY = target("pay", "127.0.0.1:8001", "hits")
KSM = {"pod": POD, "kubernetes_pod_name": "kube-state-metrics-0"}
ENVOY = {"cluster_name": "outbound|80||pay.shop.svc.cluster.local"}
SUBJECTS = {
    "an exporter's runtime is nobody's, and its scrape is its server's": (
        target("pg-exporter", "x:9187", "pg_up", *OWN),
        {"postgres": "pg_up up"},
    ),
    "a server is named for its exporter": (
        target("orders-db-exporter", "x:9104", "mysql_up"),
        {"orders-db": "mysql_up"},
    ),
    "one job for all exporters": (
        target("all", "x:1", "redis_up") + target("all", "x:2", "mysql_up"),
        {"mysql": "mysql_up", "redis": "redis_up"},
    ),
    "one exporter for several servers": (
        target("targets", "redis://carts:6379", "redis_up"),
        {"carts": "redis_up"},
    ),
    "an exporter without a file": (
        target("squid_exporter", "x:1", "squid_up", "squid_hits", *OWN),
        {"squid": "squid_hits squid_up up"},
    ),
    "a client of a server is no server": (
        target("pay", "x:1", "redis_up", "app_hits", "app_errors", "go_goroutines"),
        {"pay": "app_errors app_hits go_goroutines redis_up"},
    ),
    "a host": (target("node", "n1:9100", "node_load1", *OWN), {"n1": "node_load1 up"}),
    "a monitor under any name": (target("tsdb", "x:1", "vm_app_version", "wibble", *OWN), {}),
    "a process": (
        target("cache", "x:1", "redis_up")
        + target("p", "x:2", "namedprocess_namegroup_num_procs", "up", groupname="redis-server")
        + target("p", "x:2", "namedprocess_namegroup_num_procs", groupname="prometheus-node"),
        {"cache": "namedprocess_namegroup_num_procs redis_up"},
    ),
    "a consumer group": (
        PAY + target("kafka", "x:1", "kafka_consumergroup_lag", consumergroup="pay-consumers"),
        {"pay": "hits kafka_consumergroup_lag"},
    ),
    "a queue that is named for nobody": (
        target("mq", "x:1", "rabbitmq_queue_messages", queue="jobs"),
        {"mq": "rabbitmq_queue_messages"},
    ),
    "a backend": (
        PAY + target("lb", "x:1", "haproxy_server_up", backend="be_pay", server="s1"),
        {"pay": "haproxy_server_up hits"},
    ),
    "a route": (
        PAY + target("edge", "x:1", "traefik_service_server_up", service="shop-pay-80@kubernetes"),
        {"pay": "hits traefik_service_server_up"},
    ),
    "a lag from an exporter without a file": (
        target("kminion", "x:1", "kminion_kafka_consumer_group_topic_lag", group_id="pay"),
        {"pay": "kminion_kafka_consumer_group_topic_lag"},
    ),
    "an exporter's container, and a service that exports reports": (
        target("db", "x:1", "pg_up")
        + target("cadvisor", "x:2", "container_threads", name="postgres-exporter")
        + target("cadvisor", "x:2", "container_threads", name="report-exporter"),
        {"db": "pg_up", "report-exporter": "container_threads"},
    ),
    "OTLP's own names": (
        target("", "", "go.goroutine.count", **{"service.name": "pay"}),
        {"pay": "go.goroutine.count"},
    ),
    "a cluster": (
        target("mesh", "x:1", "envoy_cluster_upstream_rq_timeout", **ENVOY),
        {"pay": "envoy_cluster_upstream_rq_timeout"},
    ),
    "a probe by its address": (
        PAY + target("blackbox", "http://127.0.0.1:8001/health", "probe_success", "up"),
        {"pay": "hits probe_success"},
    ),
    "a probe by its port": (
        target("db", "x:1", "pg_up") + target("blackbox", "10.0.0.1:5432", "probe_success"),
        {"db": "pg_up probe_success"},
    ),
    "a pod": (
        target("pods", "x:1", "kube_pod_status_ready", **KSM),
        {POD: "kube_pod_status_ready"},
    ),
}


@pytest.mark.parametrize("case", SUBJECTS)
def test_a_series_goes_to_its_subject(tmp_path, case):
    series, expected = SUBJECTS[case]
    found = read(folder(tmp_path, *series), PLACES)
    assert set(found) == {(at, name) for at, names in expected.items() for name in names.split()}


def test_a_series_of_calls_names_the_other_end(tmp_path):
    mesh = {"pod": "web-0", "source_workload": "web", "destination_workload": "pay"}
    series = (
        *target("pods", "x:1", "istio_requests_total", response_code="503", **mesh),
        *target("db", "x:2", "pg_stat_database_numbackends", datname="web"),
        *target("web", "x:3", "go_sql_in_use_connections", db_name="web"),
        *target("web", "x:3", "calls_total", upstream="pay:80"),
    )
    query = "SELECT DISTINCT entity, quantity, peer, waiting FROM metrics WHERE peer <> ''"
    assert read(folder(tmp_path, *series), query) == [
        ("pay", "errors", "web", False),
        ("web", "saturation", "db", True),
        ("web", "traffic", "pay", True),
    ]


def three_names(path, *more):
    call = span("1", tags={"db.system": "postgresql", "db.name": "shop"}, kind=3)
    files = {
        "t.json": otlp("Spans", {"service.name": "shop"}, call),
        "postgresql-15-main.log": f"{Z} ERROR x\n",
        "loadgen.log": f"{Z} ERROR x\n",
    }
    return write_files(folder(path, *target("orders-db", "x:1", "pg_up"), *more), files)


NAMES = (
    "SELECT DISTINCT entity, entity_type FROM metrics",
    "SELECT entity FROM logs",
    "SELECT entity, peer, peer_type FROM spans",
)


def test_a_database_has_one_name_in_metrics_logs_and_spans(tmp_path):
    assert read(three_names(tmp_path), *NAMES) == [
        [("orders-db", "Database")],
        [("loadgen",), ("orders-db",)],
        [("shop", "orders-db", "Database")],
    ]


def test_of_two_databases_only_the_facts_can_choose(tmp_path):
    other = target("users-db", "x:2", "pg_stat_database_numbackends", datname="shop")
    _, logs, spans = read(three_names(tmp_path, *other), *NAMES)
    assert (logs[1], spans) == (("postgresql-15-main",), [("shop", "users-db", "Database")])
    facts = tmp_path / "facts.yaml"
    facts.write_text("name: x\naliases: {orders-db: postgresql-15-main}\nignore: [load*]\n")
    assert read(tmp_path, NAMES[1], system=str(facts)) == [("orders-db",)]


def test_datadogs_and_cloudwatchs_series_land_on_their_service(tmp_path):
    def dog(metric, scope):
        return {"metric": metric, "scope": scope, "pointlist": [[START * 1e3, 1]]}

    def watched(label):
        return {"Id": "m1", "Label": label, "Timestamps": [Z], "Values": [2]}

    dogs = (
        dog("kubernetes.cpu.usage.total", "host:n1,kube_deployment:a,pod_name:N/A"),
        dog("system.cpu.user", "host:n1,service:a"),
    )
    labels = (
        "AWS/ApplicationELB targetgroup/b/8ff85300e78f74c8 app/lb/50dc6c49 TargetResponseTime p99",
        "AWS/ECS prod c CPUUtilization",
        "d Errors Sum",
    )
    files = {
        "d.json": {"series": list(dogs)},
        "w.json": {"MetricDataResults": list(map(watched, labels))},
    }
    write_files(tmp_path, {name: json.dumps(document) for name, document in files.items()})
    assert read(tmp_path, "SELECT entity, metric, quantity FROM metrics") == [
        ("a", "kubernetes.cpu.usage.total", "saturation"),
        ("b", "TargetResponseTime", "latency"),
        ("c", "CPUUtilization", "saturation"),
        ("d", "Errors", "errors"),
        ("n1", "system.cpu.user", "saturation"),
    ]


def test_a_severitys_number_overrules_its_text(tmp_path):
    told = {"ERR": 17, "alert": "23", "50": "SEVERITY_NUMBER_ERROR2", "warn": 0}
    records = (
        {"timeUnixNano": nanos(0), "severityText": text, "severityNumber": number}
        for text, number in told.items()
    )
    write_files(tmp_path, {"l": otlp("Logs", {"service.name": "a"}, *records)})
    assert read(tmp_path, "SELECT level FROM logs") == [
        ("ERROR",),
        ("ERROR",),
        ("FATAL",),
        ("WARN",),
    ]


def test_a_series_that_begins_later_renames_no_earlier_one(tmp_path):
    labels = {"__name__": "queue_depth", "job": "pay"}
    files = {"m.json": prometheus((labels | {"queue": "cards"}, [1, 2, 1]))}
    query = "SELECT DISTINCT metric FROM metrics"
    before = read(write_files(tmp_path, files), query)
    later = json.loads(prometheus((labels | {"queue": "refunds"}, [4, 5, 4])))
    for point in later["data"]["result"][0]["values"]:
        point[0] += 3600
    after = read(write_files(tmp_path, {"later.json": json.dumps(later)}), query)
    assert after == [*before, ("queue_depth{queue=refunds}",)]
