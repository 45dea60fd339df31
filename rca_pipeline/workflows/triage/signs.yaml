# What an alert is a sign of. Names in capitals are members of `Sign`.

# By a series' quantity and resource, the resource alone, or the quantity alone.
series:
  errors/network: LOST_PACKETS
  latency/network: SLOW_NETWORK
  availability/successes: ERRORS
  /cpu: CPU
  /memory: MEMORY
  /disk: DISK_WRITES
  /disk_reads: DISK_READS
  /disk_writes: DISK_WRITES
  /disk_space: DISK_SPACE
  /connections: CONNECTIONS
  /threads: THREADS
  /locks: LOCK
  /config: CONFIG
  latency/: SLOW
  errors/: ERRORS
  availability/: DOWN
  backlog/: BACKLOG
  saturation/: STRAIN

# By the mechanism that a log line names.
lines:
  memory: MEMORY
  disk_space: DISK_SPACE
  connections: CONNECTIONS
  lock: LOCK
  backlog: BACKLOG
  config: CONFIG
  missing_file: MISSING_FILE
  denied: DENIED
  dependency_down: UNREACHABLE
  restart: DOWN

# By modality and kind of alert.
kinds:
  metric/vanished: DOWN
  trace/slow_self: SLOW_CODE
  trace/slow_network: SLOW_NETWORK
  trace/PD: SLOW
  trace/400: ERRORS
  trace/500: ERRORS
  trace/cut_short: SKIPPED_WORK
  trace/vanished: IDLE
  log/error: ERRORS
  log/vanished: SKIPPED_WORK

# Each kind of fault: its name, the signs that define it, and its side effects.
mechanisms:
  cpu: [CPU load, [CPU], [SLOW_CODE, SLOW, THREADS]]
  memory: [memory load, [MEMORY], [THREADS]]
  disk_space: [full disk, [DISK_SPACE], [DISK_WRITES, DISK_READS, CPU, MEMORY]]
  disk_writes: [disk write load, [DISK_WRITES], [CPU, MEMORY]]
  disk_reads: [disk read load, [DISK_READS], [CPU, MEMORY]]
  connections: [exhausted connections, [CONNECTIONS], [THREADS, ERRORS]]
  network_delay: [network delay, [SLOW_NETWORK, SLOW], []]
  packet_loss: [packet loss, [LOST_PACKETS], [SLOW_NETWORK, SLOW, ERRORS, TRAFFIC]]
  restart: [process termination, [DOWN, MEMORY_FREED], [IDLE, ERRORS]]
  lock: [lock contention, [LOCK], [SLOW, CONNECTIONS, THREADS, ERRORS]]
  backlog: [backlog, [BACKLOG], [IDLE, MEMORY]]
  missing_file: [missing file, [MISSING_FILE], []]
  denied: [denied access, [DENIED], [ERRORS]]
  errors: [failing requests, [ERRORS], [SKIPPED_WORK]]
  config: [bad configuration, [CONFIG], [ERRORS, DENIED, DOWN]]
  dependency_down: [dependency down, [UNREACHABLE], [ERRORS]]
  wrong_result: [wrong result, [SKIPPED_WORK], []]
  traffic: [traffic surge, [TRAFFIC], [CPU, SLOW]]
  deploy: [bad deploy, [CHANGE], [ERRORS, SLOW]]
