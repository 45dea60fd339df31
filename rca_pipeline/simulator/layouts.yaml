# The raw layouts that a simulation can be written in.
#   words:   a `Vocabulary`: the faults to inject, and what the layout calls them and its entities
#   metrics: the layout's name for each simulated metric that it keeps
#   files:   for OpenRCA's layouts, a query for each file. It reads `logs`, `spans`, `points` (the
#            kept metrics, each with its `name`) or `service_minutes`.

market:
  words:
    reasons:
      cpu: container CPU load
      memory: container memory load
      disk: container read I/O load
      latency: container network latency
      errors: container packet loss
      crash: container process termination
      host_cpu: node CPU load
      host_memory: node memory consumption
    timezone: Asia/Shanghai
    whole_services: true
  metrics:
    cpu: container_cpu_usage_seconds
    memory: container_memory_usage_MB
    disk_read: container_fs_reads./dev/vda
    packets: container_network_receive_packets.eth0
    host_cpu: system.cpu.pct_usage
    host_memory: system.mem.used
  files:
    metric_container: >
      SELECT epoch_ms(time) // 1000 AS timestamp, host || '.' || entity AS cmdb_id,
      name AS kpi_name, value FROM points WHERE entity_type = 'Service_Instance'
    metric_node: >
      SELECT epoch_ms(time) // 1000 AS timestamp, entity AS cmdb_id, name AS kpi_name, value
      FROM points WHERE entity_type = 'Host'
    metric_service: >
      SELECT service || '-grpc' AS service, epoch_ms(time) // 1000 AS timestamp, 100.0 AS rr,
      success_rate AS sr, response_ms AS mrt, requests::INT AS count FROM service_minutes
    trace_span: >
      SELECT epoch_ms(time) AS timestamp, entity AS cmdb_id, span_id, trace_id,
      duration_us::BIGINT AS duration, if(peer IS NULL, 'rpc', 'db') AS type,
      if(status = 'ok', 0, 14) AS status_code, operation AS operation_name,
      parent_id AS parent_span FROM spans
    log_service: >
      SELECT left(md5(trace_id || time || message), 20) AS log_id,
      epoch_ms(time) // 1000 AS timestamp, entity AS cmdb_id,
      'log_' || service || '-service_application' AS log_name,
      'severity: ' || lower(level) || ', message: ' || message AS value FROM logs

# It has no hosts, and its spans have no status or operation.
bank:
  words:
    reasons:
      cpu: high CPU usage
      memory: high memory usage
      disk: high disk I/O read usage
      latency: network latency
      errors: network packet loss
    timezone: Asia/Shanghai
    instance: "{service}{ordinal:02}"
  metrics:
    cpu: OSLinux-CPU_CPU_CPUCpuUtil
    memory: OSLinux-MEMORY_MEMORY_NoCacheMemPerc
    disk_read: OSLinux-LOCALDISK_sda_DSKRead
    packets: OSLinux-NETWORK_eth0_NETPacketsIn
  files:
    metric_app: >
      SELECT epoch_ms(time) // 1000 AS timestamp, 100.0 AS rr, success_rate AS sr,
      requests::INT AS cnt, response_ms AS mrt, service AS tc FROM service_minutes
    metric_container: >
      SELECT epoch_ms(time) // 1000 AS timestamp, entity AS cmdb_id, name AS kpi_name,
      if(metric = 'memory', value / 10, value) AS value FROM points
    trace_span: >
      SELECT epoch_ms(time) AS timestamp, entity AS cmdb_id,
      coalesce(parent_id, span_id) AS parent_id, span_id, trace_id,
      (duration_us / 1000)::BIGINT AS duration FROM spans
    log_service: >
      SELECT md5(trace_id || time || message) AS log_id, epoch_ms(time) // 1000 AS timestamp,
      entity AS cmdb_id, 'application' AS log_name, level || ' ' || message AS value FROM logs

# It has no logs, and names the database that a span calls.
telecom:
  words:
    reasons:
      cpu: CPU fault
      host_latency: network delay
      errors: network loss
      database: db connection limit
    timezone: Asia/Shanghai
    instance: "docker_{number:03}"
    host: "os_{number:03}"
    database: "db_{number:03}"
  metrics:
    cpu: container_cpu_used
    memory: container_mem_used
    host_cpu: CPU_util_pct
    host_memory: Memory_used_pct
    host_queue: Sent_queue
    connections: Sess_Connect
  files:
    metric_app: >
      SELECT 'osb_001' AS serviceName, epoch_ms(time) AS startTime, response_ms / 1000 AS avg_time,
      requests::INT AS num, (requests * success_rate / 100)::INT AS succee_num,
      success_rate / 100 AS succee_rate FROM service_minutes WHERE service = 'frontend'
    metric_container: >
      SELECT md5_number_lower(entity || name) % 1000000000 AS itemid, name, 'ZJ-001' AS bomc_id,
      epoch_ms(time) AS timestamp, value, entity AS cmdb_id
      FROM points WHERE entity_type = 'Service_Instance'
    metric_node: >
      SELECT md5_number_lower(entity || name) % 1000000000 AS itemid, name, 'ZJ-001' AS bomc_id,
      epoch_ms(time) AS timestamp, value, entity AS cmdb_id FROM points WHERE entity_type = 'Host'
    metric_service: >
      SELECT md5_number_lower(entity || name) % 1000000000 AS itemid, name, 'ZJ-001' AS bomc_id,
      epoch_ms(time) AS timestamp, value, entity AS cmdb_id
      FROM points WHERE entity_type = 'Database'
    trace_span: >
      SELECT CASE WHEN peer IS NOT NULL THEN 'JDBC' WHEN kind = 'client' THEN 'CSF'
      ELSE 'RemoteProcess' END AS callType, epoch_ms(time) AS startTime,
      duration_us / 1000 AS elapsedTime, if(status = 'ok', 'True', 'False') AS success,
      trace_id AS traceId, span_id AS id, coalesce(parent_id, 'None') AS pid, entity AS cmdb_id,
      peer AS dsName, if(peer IS NULL, operation, NULL) AS serviceName FROM spans

# GAIA's MicroSS, whose faults are told in the messages of a run table.
gaia:
  dataset: {format: gaia}
  words:
    reasons:
      memory: high memory usage
      crash: unexpected process termination
      latency: session timeout
      errors: file missing
    timezone: Asia/Shanghai
    instance: "{service}{ordinal}"
    host: "0.0.0.{number}"

# A team's own exports: OTLP spans, Prometheus metrics, logs as CSV and an incident list.
exports:
  dataset: {format: exports, incidents: incidents.csv}
  words:
    reasons:
      cpu: CPU load
      memory: memory load
      disk: disk load
      latency: network latency
      errors: application error
      crash: process termination
      host_cpu: node CPU load
      database: slow database
