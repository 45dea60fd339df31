# The files of OpenRCA's three systems, by name: the fields of a `Layout`.
# `time` is the column with the time, and its unit.

Market:
  metric_container: &series
    table: metrics
    columns: [timestamp, cmdb_id, kpi_name, value]
    time: [timestamp, s]
    points: {kpi_name: '"value"'}
    # Pods `x-0` and `x2-0` belong to service `x`. Taking an ending off costs a third of a pattern
    # with a group.
    fields:
      entity: regexp_replace(cmdb_id, '^[^.]*\.', '')
      service: >
        nullif(regexp_replace(regexp_replace(cmdb_id, '^[^.]*\.', ''), '2?-\d+$', ''),
        regexp_replace(cmdb_id, '^[^.]*\.', ''))
      host: nullif(regexp_extract(cmdb_id, '^([^.]*)\.', 1), '')
      entity_type: &instance "'Service_Instance'"
  metric_mesh:
    <<: *series
    points:
      kpi_name || ' ' || substr(cmdb_id, length(split_part(cmdb_id, '.', 1)) + 2): '"value"'
    fields:
      entity: split_part(cmdb_id, '.', 1)
      service: >
        nullif(regexp_replace(split_part(cmdb_id, '.', 1), '2?-\d+$', ''),
        split_part(cmdb_id, '.', 1))
      entity_type: *instance
  metric_node:
    <<: *series
    fields: {entity: cmdb_id, entity_type: "'Host'"}
  # Both deployments of a service report under it, so the metric's name keeps them apart.
  metric_runtime:
    <<: *series
    points:
      kpi_name || ' ' || split_part(cmdb_id, '.', 1): '"value"'
    fields:
      entity: &run_by regexp_replace(split_part(cmdb_id, '.', 1), '2$', '')
      service: *run_by
      entity_type: &service "'Service'"
  metric_service:
    table: metrics
    columns: [service, timestamp, rr, sr, mrt, count]
    time: [timestamp, s]
    fields:
      entity: &called regexp_replace(service, '-(grpc|http)$', '')
      service: *called
      entity_type: *service
    points:
      coalesce(nullif(regexp_extract(service, '-(grpc|http)$', 1), '') || '-', '') || 'rr': rr
      coalesce(nullif(regexp_extract(service, '-(grpc|http)$', 1), '') || '-', '') || 'sr': sr
      coalesce(nullif(regexp_extract(service, '-(grpc|http)$', 1), '') || '-', '') || 'mrt': mrt
      coalesce(nullif(regexp_extract(service, '-(grpc|http)$', 1), '') || '-', '') || 'count': '"count"'
  trace_span:
    table: spans
    columns: [timestamp, cmdb_id, span_id, trace_id, duration, type, status_code, operation_name,
      parent_span]
    time: [timestamp, ms]
    fields:
      entity: cmdb_id
      service: &of_pod nullif(regexp_replace(cmdb_id, '2?-\d+$', ''), cmdb_id)
      trace_id: trace_id
      span_id: span_id
      parent_id: parent_span
      operation: operation_name
      duration_us: try_cast(duration AS DOUBLE)
      status: >
        CASE WHEN status_code IS NULL OR status_code IN ('0', '200', 'OK', 'Ok', 'ok') THEN 'ok'
        WHEN regexp_full_match(status_code, '[123]\d\d') THEN 'ok'
        WHEN regexp_full_match(status_code, '[135679]|11|16|4\d\d') THEN 'client_error'
        WHEN regexp_full_match(status_code, '[248]|1[02345]|5\d\d') THEN 'server_error' END
      kind: '"type"'
  log_service: &logs
    table: logs
    columns: [timestamp, cmdb_id, value]
    time: [timestamp, s]
    fields:
      entity: cmdb_id
      service: *of_pod
      level: >
        upper(nullif(regexp_extract("value", '^severity: (\w+)', 1), ''))
      message: &message coalesce("value", '')
  log_proxy: *logs

Bank:
  metric_app:
    table: metrics
    columns: [timestamp, rr, sr, cnt, mrt, tc]
    time: [timestamp, s]
    fields: {entity: tc, service: tc, entity_type: *service}
    points: {"'rr'": rr, "'sr'": sr, "'cnt'": cnt, "'mrt'": mrt}
  metric_container:
    <<: *series
    fields:
      entity: cmdb_id
      service: &of_numbered nullif(regexp_replace(cmdb_id, '\d+$', ''), cmdb_id)
      entity_type: *instance
  trace_span:
    table: spans
    columns: [timestamp, cmdb_id, parent_id, span_id, trace_id, duration]
    time: [timestamp, ms]
    fields:
      entity: cmdb_id
      service: *of_numbered
      trace_id: trace_id
      span_id: span_id
      parent_id: nullif(parent_id, span_id)
      duration_us: 1000 * try_cast(duration AS DOUBLE)
      status: "'ok'"
  log_service:
    <<: *logs
    fields: {entity: cmdb_id, service: *of_numbered, message: *message}

Telecom:
  metric_app:
    table: metrics
    columns: [serviceName, startTime, avg_time, num, succee_num, succee_rate]
    time: [startTime, ms]
    fields: {entity: serviceName, service: serviceName, entity_type: *service}
    points:
      "'avg_time'": avg_time
      "'num'": num
      "'succee_num'": succee_num
      "'succee_rate'": succee_rate
  metric_container: &telecom_series
    table: metrics
    columns: [name, timestamp, value, cmdb_id]
    time: [timestamp, ms]
    fields:
      entity: cmdb_id
      entity_type: >
        CASE split_part(cmdb_id, '_', 1) WHEN 'os' THEN 'Host' WHEN 'db' THEN 'Database'
        WHEN 'redis' THEN 'Cache' ELSE 'Service_Instance' END
    points: {'"name"': '"value"'}
  metric_middleware: *telecom_series
  metric_node: *telecom_series
  metric_service: *telecom_series
  trace_span:
    table: spans
    columns: [callType, startTime, elapsedTime, success, traceId, id, pid, cmdb_id, dsName,
      serviceName]
    time: [startTime, ms]
    fields:
      entity: cmdb_id
      trace_id: traceId
      span_id: id
      parent_id: nullif(pid, 'None')
      operation: coalesce(serviceName, callType)
      duration_us: 1000 * try_cast(elapsedTime AS DOUBLE)
      status: CASE lower(success) WHEN 'true' THEN 'ok' WHEN 'false' THEN 'server_error' END
      kind: callType
      peer: dsName
      peer_type: CASE WHEN dsName IS NOT NULL THEN 'Database' END
