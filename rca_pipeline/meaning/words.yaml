# What words mean, where nothing better tells. Patterns are regular expressions over a text's words,
# in lower case with one space between them. In each section the first match wins.

# The name of a series.
series:
  '\b(start|boot)(ed)? (time|timestamp)\b': constant housekeeping start_time
  '\b(build|version) info$': constant change version
  '\b(created|info|id|pid|port|version|epoch|timestamp( seconds)?|last seen)$': housekeeping
  'virtual memory|memory virtual|\blast \w+ (time|timestamp)|\b(bucket|gsum|gcount)$': housekeeping
  '\b(limits?|quota|max(imum)? (fds|files|conn\w*|clients|threads|pool size))( bytes| cores)?$': housekeeping
  'restart|oom ?kill|crash ?loop': availability restarts up
  'up ?time': availability restarts
  '(^| )(up|ready|healthy|alive|online)$|\bready\b': state availability
  '\b(unhealthy|unavailable|offline|down)$': availability up
  'retr?ans|\b(net|network|packets?|tcp)\b.*(drop|err|loss|lost)': errors network
  '(sent|send|receiv\w*) queue|(fin|close) wait': errors network
  '\bping\b|\brtt\b': latency network
  'dead ?lock|\block (wait|time|contention)|\blocks\b|\b(b?locked)\b': saturation locks
  '\b(repl\w*|slave)\b.*\b(lag|delay|behind)\b': backlog replication
  '\b(lag|backlog|unacked|unacknowledged)\b|\b(queue|oldest)\b.*\b(depth|length|size|age)\b': backlog
  '\bgc\b|garbage': saturation memory
  '(disk|dsk|\bi ?o\b).*(time|latenc|wait)': saturation disk
  '\b5xx\b|\b(code|status) 5\d\d\b': errors
  '\b4xx\b|\b(code|status) 4\d\d\b': errors refusals
  'latenc|duration|\b(resp|response|elapsed|processing|wait|service|request|query) ?time|\blat\b': latency
  '\bmem\w* fail': saturation memory
  'error|fail|\berrs?\b|exception|\btime ?outs?\b|\bfaults\b(?<!page faults)|reject|\bdropped\b': errors
  'succe|availability': availability successes
  '\bcache\b.*\bmiss|\bevict': saturation cache
  '\bhit (rate|ratio)': saturation cache down
  'cpu|\bcores?\b|\bload ?(\d|avg|average)': saturation cpu
  'mem(?!ber|cache)|heap|\brss\b|swap|working set': saturation memory
  'syscall': traffic cpu
  '\b(net|network|tcp)\b.*\b(read|writ)': traffic network
  '\bread|\br s\b|\brkb\b': saturation disk_reads
  '\bwrit|\bw s\b|\bwkb\b': saturation disk_writes
  '(disk|\bfs|file ?system|volume|storage)\b.*(used|usage|space|free|avail|capacity)': saturation disk_space
  'disk|dsk|\bi ?o\b|\biops\b|iowait': saturation disk
  '\b(conn|sess)\w*( \w+)? total$': traffic connections
  '\bconn|\bsess|socket|\bpool\b|\bfds\b|descriptors': saturation connections
  'thread|\bproc(s|esses)?\b(?! \w)|goroutine|\bworkers\b|in ?flight|in progress|concurren|(active requests|requests active)': saturation threads
  '\b(pending|queued?|waiting)\b': backlog
  '\bnet|packet|\btcp|\b[rt]x\b|bandwidth|\b(bytes|size)\b.*\b(request|response|sent|received)|\b(requests?|responses?|sent|received?|transmit\w*)\b.*\b(bytes|size)\b': traffic network
  '\b(requests?|calls?|query|queries|rpc|http)\b.*\b(seconds|milliseconds|ms|millis)\b|\bp(50|75|90|95|99)\b': latency
  'request|workload|\breqs?\b|\b[rqt]ps\b|throughput|\b(count|responses|calls|queries|transactions|hits|handled|processed|completed|accepted)\b|^load$': traffic
  '\bbytes (in|out|\d+)$': traffic network

# Housekeeping that tells what runs where, or that a target is an exporter.
placing: '^(kube (pod|node)|node uname|target) info$|build info$'

# These amend what a name's quantity implies.
spare: '\b(free|idle|avail|available|remaining)\b|\b(mem|memory) ?(free|avail)'
waiting: '\b(client|outbound|outgoing|upstream|downstream|dependency|external)\b| (db|database|sql) |^(db|database|sql) (quer|call|operation)'
# A level may climb for long, and is still no counter.
level: '\b(used|usage|size|current|active|open|length|depth|age|percent|ratio|rate|avg|mean|p\d\d|[rqt]ps|per \w+|ratio|load|workload|max|min|offset seconds)\b'
units:
  '\b(milliseconds|millis|ms)\b': milliseconds
  '\b(microseconds|micros|us)\b': microseconds
  '\b(seconds|secs?)\b(?<!per sec)': seconds
  '\b(percent|pct|perc|percentage)\b': percent
  '\b(ratio|fraction)\b': ratio
  '\bbytes\b': bytes

# Labels whose value says what is measured, as in `system.memory.usage{state=free}`.
qualifiers: '(\w+_)?(state|mode|type|direction|kind|stat|statistic|resource|metric|name)|quantile|le'
# Labels that tell how a request ended, and then what each `label=value` makes of a count of requests.
outcome_labels: '(\w+_)?(code|status|code_class|status_class|outcome|result)|statuscode|success(ful)?|errors?|error_type|failed|exception|response_flags|classification'
outcomes:
  '.*=(4\d\d|4xx|client_?error|cancell?ed|invalid_?argument|not_?found|already_?exists|permission_?denied|failed_?precondition|out_?of_?range|unauthenticated)': errors refusals
  '\w*rpc\w*=(1|3|5|6|7|9|11|16)|\w*class=4': errors refusals
  '\w*rpc\w*=([1-9]\d?|unknown)|\w*class=5|response_code=0': errors
  '.*=(5\d\d|5xx|(\w+_)?(err|error|fail|failed|failure|timeout|timed_?out|rejected|exception)|deadline_?exceeded|resource_?exhausted|aborted|unimplemented|internal|unavailable|data_?loss)': errors
  'success\w*=(false|0|no)|(errors?|error_type|failed|exception|response_flags)=(?!(none|false|no|0|-|null|nil|)$).*': errors
# Labels that name the callee of a series that no file lists, if they name a known entity.
callees: [upstream, dependency, downstream, callee, peer, peer_service, target, target_service, destination,
          remote_service, backend, server_address, db_system, vendor]
# The units that OpenTelemetry declares, beside those that are spelt out.
declared_units: {s: seconds, ms: milliseconds, us: microseconds, ns: nanoseconds, By: bytes, "%": percent}
# What people put around a service's name to name its backend, queue, process or exporter.
affixes: '^(be|bk|backend|upstream|cluster|prometheus|.*-prometheus)[-_.]|[-_.](be|backends?|back|upstream|cluster|servers?|pool|group|consumers?|cg|queue|svc|service|\d+-main|slow|(prometheus[-_])?exporters?(\W.*|_.*)?)$|@.*'

# Any mention of a resource, as in a model's answer.
resources:
  memory: 'mem|heap|\brss\b|swap'
  cpu: 'cpu|\bcores?\b'
  disk: 'disk|dsk|\bfs\b|filesystem|\bio|\bi o\b|persistence'
  network: '\bnet|packet|tcp'
  thread: 'thread'

# A log line that tells of trouble, whatever its level.
trouble: 'error|errno|fail|exception|fatal|panic|critical|severe'

# A log line that tells of another party's trouble, beside those of `dependency_down`.
another: 'downstream|upstream|remote (reset|host|service)|call(ing)? to|dependency'

# A name that is only where a call was sent.
address: '^(https?://)?(\d+(\.\d+){3}|([\w-]+\.)+(com|net|org|io|cloud|internal|local|svc))(?![a-z\d])'

# The mechanism that a log line names.
lines:
  memory: 'out of memory|\boom|heap space|cannot allocate memory|maxmemory|gc overhead limit|memory (limit|alarm)'
  disk_space: 'no space left|disk (is )?full|enospc|disk quota exceeded|disk (free )?(space )?(alarm|watermark)'
  connections: 'too many (connections|clients|open files)|pool (is )?(exhausted|full|timeout)|connection slots|max (number of )?clients|connection is not available|queue ?pool limit|(worker connections|max children|max request workers).*(not enough|reached|setting)|reached.*max (children|request workers)|no more connections allowed|(acquir|obtain|wait)\w* (for )?(a |an )?(idle |free |jdbc )?connection'
  lock: 'dead ?lock|lock (wait )?timeout|waiting for .*lock\b|(could not|unable to|failed to) (obtain|acquire) .*lock\b|(database|table) is locked'
  backlog: 'queue (is )?full|backlog|consumer lag|falling behind|back ?pressure'
  config: '(invalid|bad|missing|unknown|unrecognized|malformed) (\w+ )?(config\w*|setting|directive|option|property|environment variable)|config\w* (\w+ ){0,3}(error|invalid|failed)|(error|failed|unable|cannot|could not) (\w+ ){0,2}(load|pars|read)\w* (\w+ )?config|could not resolve placeholder'
  missing_file: 'no such file|file ?not ?found|enoent'
  denied: '(permission|access) (is )?denied|forbidden|unauthori[sz]ed|eacces|authentication failed|noauth|wrongpass|certificate (has )?expired'
  dependency_down: 'connection (refused|reset)|econn(refused|reset)|no route to host|no (live|healthy) upstream|no server (is )?available|(could not|cannot|can t|unable to|failed to) connect|no such host|name or service not known|unknown host|server has gone away|\bis down\b'
  timeout: 'timed? ?out|deadline exceeded|etimedout'
  restart: 'listening on|(application|server) start|shutting down|shutdown request|sigterm|sigkill|segfault|segmentation fault|ready to accept connections|back ?off restarting'

# The mechanism that people mean by a fault type's name.
faults:
  cpu: 'cpu'
  memory: '\bmem|heap|\boom\b|leak'
  disk_space: 'space|disk (full|fill)|full disk'
  disk_writes: '\bwrit'
  disk_reads: '\bread|disk|\bi ?o\b'
  lock: '\b(dead)?lock'
  timeout: 'time ?out'
  connections: 'connection|socket|pool'
  backlog: 'backlog|queue|\blag\b'
  network_delay: 'delay|latency|slow'
  packet_loss: 'packet|loss|network|partition'
  dependency_down: 'dependency|upstream'
  restart: 'terminat|kill|crash|restart|\bdown\b|outage|\bstop'
  missing_file: '(missing|lost|deleted) file|file (missing|not found)'
  denied: 'permission|denied|\bauth'
  config: 'config'
  errors: 'exception|error|fail|bug'
  wrong_result: 'wrong|incorrect|logic'
  traffic: 'traffic|overload|surge'
  deploy: 'deploy|rollout|release'
