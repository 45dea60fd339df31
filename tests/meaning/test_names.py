"""What a bare name, or a log line, is taken to mean."""

import re

import pytest
import yaml
from hypothesis import given, strategies as st

from rca_pipeline.core.domain import Exporter, SystemFacts
from rca_pipeline.core.messages import UserError
from rca_pipeline.meaning import is_worth_fetching, meaning_of, mechanism_in, read_meanings
from rca_pipeline.meaning.vocabulary import FILES
from rca_pipeline.store.database import open_database
from rca_pipeline.study.reading import read_yaml

NAMES = """
    node_cpu_seconds_total{mode=idle}                       counter saturation cpu down
    node_vmstat_pgmajfault                                  counter saturation memory up
    node_timex_maxerror_seconds                             gauge housekeeping
    pg_stat_database_xact_commit                            counter traffic down
    pg_locks_count{mode=accessexclusivelock}                gauge saturation locks up
    pg_locks_count{mode=accesssharelock}                    gauge housekeeping
    mysql_global_status_innodb_row_lock_waits               counter saturation locks up
    kafka_consumergroup_lag_sum                             gauge backlog up
    kube_pod_status_ready{condition=true}                   state availability down
    kube_pod_status_ready{condition=false}                  state housekeeping
    kube_deployment_spec_replicas                           gauge change replicas
    http_server_requests_seconds_mean                       gauge latency up
    http_server_requests_seconds_count{status=200}          counter traffic down
    http_server_requests_seconds_count{status=503}          counter errors up
    http_server_requests_seconds_count{status=404,exception=NoSuchItem} counter errors refusals up
    http_server_requests_seconds_bucket{le=0.1}             counter housekeeping
    http_server_requests_total                              counter traffic down
    http.server.request.duration.count{error.type=timeout}  counter errors up
    http.client.request.duration_sum                        counter latency up waiting
    jvm.gc.duration.sum                                     counter saturation memory up
    grpc_server_handled_total{grpc_code=OK}                 counter traffic down
    grpc_server_handled_total{grpc_code=DeadlineExceeded}   counter errors up
    grpc_server_handled_total{grpc_code=NotFound}           counter errors refusals up
    rpc.server.duration.count{rpc.grpc.status_code=4}       counter errors up
    rpc.server.duration.count{rpc.grpc.status_code=0}       counter traffic down
    envoy_cluster_upstream_rq_xx{envoy_response_code_class=5} counter errors up
    istio_requests_total{response_code=200,response_flags=-} counter traffic down
    istio_requests_total{response_code=0,response_flags=UH} counter errors up
    vm_promscrape_scrapes_failed_total                      counter housekeeping
    ApproximateNumberOfMessagesVisible                      gauge backlog up
    checkout_seconds{quantile=0.99}                         gauge latency up
    jobs_total{result=failure}                              counter errors up
    jobs_success_total                                      counter traffic down
    request_time_seconds_total                              counter saturation up
    app_db_query_duration_seconds_count                     counter traffic down waiting
    system.memory.free                                      gauge saturation memory down
    CpuUsageRate(%)                                         gauge saturation cpu up
    PodClientLatencyP90(s)                                  gauge latency up waiting
    latency-90                                              gauge latency up
    worker_pid                                              gauge housekeeping
    listen_port                                             gauge housekeeping
    app_memory_limit_bytes                                  gauge housekeeping
    app_start_time_seconds                                  constant housekeeping start_time
    app_requests_total{handler=/metrics}                    counter housekeeping
    redis_errors_total{err=OOM}                             counter errors memory up
    wibble                                                  gauge unknown
"""


def told(metric, facts=None):
    found = meaning_of(metric, facts)
    terms = (found.kind, found.quantity, found.resource, found.bad, "waiting" * found.waiting)
    return " ".join(filter(None, terms))


@pytest.mark.parametrize("line", NAMES.strip().splitlines(), ids=lambda line: line.split()[0])
def test_a_name_means(line):
    metric, expected = line.split(maxsplit=1)
    assert told(metric) == expected


def test_facts_come_before_the_catalogue_and_that_before_words():
    own = Exporter(series={"wibble_(in|out){lane=slow}": "counter errors"})
    signals = {"mrt": "latency", "sr": "success rate", "pg_up": "change", "q_*": "backlog"}
    facts = SystemFacts(name="", signals=signals, ignore="debug_*", exporters=[own])
    names = ("app.mrt", "sr", "pg_up", "q_cpu", "debug_errors", "wibble_in{lane=slow}")
    assert [(meaning_of(name, facts).quantity) for name in names] == [
        *("latency", "availability", "change", "backlog", "housekeeping", "errors")
    ]
    assert {meaning_of(name, facts).decided_by for name in names} == {"facts"}
    sources = [meaning_of(name).decided_by for name in ("pg_up", "q_cpu", "mrt")]
    assert sources == ["catalogue", "words", ""]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_each_file_of_the_catalogue_is_valid_and_no_plain_entry_is_shadowed(file):
    for group in yaml.safe_load(file.read_text()):
        for name, terms in Exporter.model_validate(group).series.items():
            if re.fullmatch(r"\w+", name) and terms != "counter latency" and "micro" not in terms:
                assert meaning_of(name).quantity in (*terms.split(), "saturation"), name


def test_a_mistake_in_an_exporter_is_named_with_its_line(tmp_path):
    file = tmp_path / "system.yaml"
    file.write_text("name: x\nexporters:\n  - series:\n      a_b: counter erors\n")
    with pytest.raises(UserError, match=r"line \d.*'erors'.*errors"):
        read_yaml(file, SystemFacts)


def test_what_is_worth_fetching():
    wanted = ("pg_locks_count", "kube_pod_info", "process_start_time_seconds", "a_seconds_sum")
    spared = ("go_memstats_frees_total", "a_seconds_bucket", "scrape_duration_seconds")
    assert all(map(is_worth_fetching, wanted)) and not any(map(is_worth_fetching, spared))


def test_rows_without_the_columns_mean_what_their_names_do():
    with open_database() as database:
        database.execute("CREATE VIEW metrics AS SELECT 'a' AS entity, 'pg_up' AS metric")
        assert read_meanings(database) == {("a", "pg_up"): meaning_of("pg_up")}


@pytest.mark.parametrize(
    ("line", "mechanism"),
    [
        ("FATAL: sorry, too many clients already", "connections"),
        ("HikariPool-1 - Connection is not available, request timed out", "connections"),
        ("ERROR 1205 (HY000): Lock wait timeout exceeded", "lock"),
        ("process 7 still waiting for AccessShareLock on relation 9", "lock"),
        ("OOM command not allowed when used memory > 'maxmemory'", "memory"),
        ('unknown directive "prox_pass" in /etc/nginx/nginx.conf:12', "config"),
        ("connect() failed (111: Connection refused) while connecting", "dependency_down"),
        ("GET /cart 200", ""),
    ],
)
def test_a_line_names_its_mechanism(line, mechanism):
    assert mechanism_in(line) == mechanism


@given(st.text(alphabet='ab_.{}=,"*(|%é ', max_size=30), st.sampled_from(["", "_sum", "_total"]))
def test_any_name_has_a_meaning(name, suffix):
    assert meaning_of(name + suffix).kind in ("gauge", "counter", "state", "constant")
