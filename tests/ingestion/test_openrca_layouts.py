from datetime import UTC, date, datetime

import pytest

from rca_pipeline.core.messages import UserError
from rca_pipeline.sources.ingest import open_telemetry
from rca_pipeline.sources.source import input_files, open_source
from rca_pipeline.study.datasets import DatasetSpec
from tests.support.ingestion import ask, ingest, write_files

pytestmark = pytest.mark.slow
AT = datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)
SERIES = "timestamp,cmdb_id,kpi_name,value\n1700000000,"
MARKET_SPANS = (
    "timestamp,cmdb_id,span_id,trace_id,duration,type,status_code,operation_name,parent_span\n"
)


def source_of(folder, files, **settings):
    named = {
        f"telemetry/2023_11_15/{name.split('_')[0]}/{name}.csv": text
        for name, text in files.items()
    }
    return open_source(DatasetSpec(format="openrca", path=write_files(folder, named), **settings))


def test_market_ids_name_the_entity_its_service_and_its_host(tmp_path):
    files = {
        "metric_container": SERIES + "node-6.adservice2-0,cpu,1\n",
        "metric_mesh": SERIES + "cartservice-1.source.cartservice.redis-cart,sent,2\n",
        "metric_node": SERIES + "node-6,load,3\n",
        "metric_runtime": SERIES + "adservice2.ts:8088,heap,4\n",
        "metric_service": "service,timestamp,rr,sr,mrt,count\nadservice-grpc,1700000000,,,5,\n",
    }
    source = source_of(tmp_path / "cloudbed-2", files)
    with open_telemetry(source) as database:
        query = "SELECT entity, service, host, entity_type, metric FROM metrics ORDER BY value"
        assert database.sql(query).fetchall() == [
            ("adservice2-0", "adservice", "node-6", "Service_Instance", "cpu"),
            (
                "cartservice-1",
                "cartservice",
                None,
                "Service_Instance",
                "sent source.cartservice.redis-cart",
            ),
            ("node-6", None, None, "Host", "load"),
            ("adservice", "adservice", None, "Service", "heap adservice2"),
            ("adservice", "adservice", None, "Service", "grpc-mrt"),
        ]
        assert database.sql("SELECT DISTINCT time FROM metrics").fetchall() == [(AT,)]
    facts = source.facts
    assert (facts.name, len(facts.candidates), len(facts.fault_types)) == (
        "Market-cloudbed-2",
        56,
        15,
    )


def test_market_statuses_and_repeats(tmp_path):
    codes = ["0", "200", "OK", "Ok", "1", "4", "13", "14", "perhaps"]
    rows = [f"1700000000000,a-0,s{n},t,250,rpc,{code},get,\n" for n, code in enumerate(codes)]
    source = source_of(tmp_path, {"trace_span": MARKET_SPANS + "".join(rows + rows[:2])})
    with open_telemetry(source) as database:
        statuses = [
            row[0] for row in database.sql("SELECT status FROM spans ORDER BY span_id").fetchall()
        ]
        assert statuses == ["ok"] * 4 + ["client_error"] + ["server_error"] * 3
        shared = "SELECT DISTINCT time, duration_us, parent_id FROM spans"
        assert database.sql(shared).fetchall() == [(AT, 250, None)]
        assert database.sql("SELECT line FROM rejects").fetchall() == [(10,)]


def test_bank_is_recognised_by_its_columns(tmp_path):
    spans = "timestamp,cmdb_id,parent_id,span_id,trace_id,duration\n"
    spans += "1700000000000,IG01,s,s,t,9\n1700000000000,dockerA2,s,c,t,2\n"
    source = source_of(
        tmp_path, {"trace_span": spans, "metric_container": SERIES + "Mysql01,cpu,1\n"}
    )
    with open_telemetry(source) as database:
        query = "SELECT time, entity, parent_id, duration_us FROM spans"
        assert database.sql(query).fetchall() == [
            (AT, "IG01", None, 9000),
            (AT, "dockerA2", "s", 2000),
        ]
        assert database.sql("SELECT entity, host FROM metrics").fetchall() == [("Mysql01", None)]
    assert source.facts.name == "Bank"


def test_telecom_names_its_databases_and_hosts(tmp_path):
    spans = (
        "callType,startTime,elapsedTime,success,traceId,id,pid,cmdb_id,dsName,serviceName\n"
        "OSB,1700000000000,7.0,True,t,a,None,os_021,,osb_001\n"
        "JDBC,1700000000000,2.0,TRUE,t,b,a,docker_003,db_007,\n"
        "JDBC,1700000000000,2.0,False,t,c,a,docker_003,db_007,\n"
    )
    series = "itemid,name,bomc_id,timestamp,value,cmdb_id\n9,load,Z,1700000000000,1,"
    files = {
        "trace_span": spans,
        "metric_node": series + "os_021\n",
        "metric_service": series + "db_007\n",
    }
    with open_telemetry(source_of(tmp_path, files)) as database:
        assert database.sql(
            "SELECT parent_id, status, peer, duration_us FROM spans"
        ).fetchall() == [
            (None, "ok", None, 7000),
            ("a", "ok", "db_007", 2000),
            ("a", "server_error", "db_007", 2000),
        ]
        query = "SELECT time, entity, entity_type FROM metrics ORDER BY ALL"
        assert database.sql(query).fetchall() == [
            (AT, "db_007", "Database"),
            (AT, "os_021", "Host"),
        ]


def test_a_file_of_no_known_kind_is_pointed_out(tmp_path):
    source = source_of(tmp_path, {"metric_node": SERIES + "n,load,3\n", "metric_extra": "a,b\n"})
    assert [file.name for file in source.unread()] == ["metric_extra.csv"]
    assert [file.name for file in input_files(source.spec)] == ["metric_node.csv"]


def test_a_wrong_folder_or_day_is_explained(tmp_path):
    write_files(tmp_path, {"Market/cloudbed-1/record.csv": ""})
    with pytest.raises(UserError, match="one system's folder: Market/cloudbed-1"):
        source_of(tmp_path, {}).units()
    with pytest.raises(UserError, match=r"no folder for 2023-11-16\. .* it has 2023-11-15"):
        source_of(tmp_path, {"metric_node": ""}, days=[date(2023, 11, 16)]).units()


@pytest.mark.parametrize(("system", "queries"), [("Bank", 136), ("Telecom", 51)])
def test_the_published_records_are_all_answerable(shared_data, write_study, system, queries):
    path = str(shared_data / "openrca" / system)
    study = write_study(datasets={"d": {"format": "openrca", "path": path}})
    (warning,) = ingest(study)[1].notes["warnings"]
    assert f"{queries} of {queries} incidents have no telemetry" in warning
    windows = "SELECT DISTINCT start_time, end_time FROM {} ORDER BY ALL"
    assert ask(study, windows.format("disturbances")) == ask(study, windows.format("incidents"))
