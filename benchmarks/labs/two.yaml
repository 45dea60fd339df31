# Held out: nothing is developed on this stack, and its first recording is the test.
# That was made with --fault 75 --between 165. With 90 and 210, five minutes hold only one fault.
debian: >-
  prometheus haproxy apache2 libapache2-mod-php php-mysql php-memcached php-amqp mariadb-server
  memcached rabbitmq-server amqp-tools prometheus-apache-exporter prometheus-mysqld-exporter
  prometheus-blackbox-exporter prometheus-node-exporter prometheus-process-exporter

setup: |
  mkdir -p logs/storefront logs/checkout logs/mariadb logs/rabbitmq rabbit
  mariadb-install-db --no-defaults --datadir=$PWD/maria --skip-test-db
  chown -R root maria
  echo '[rabbitmq_prometheus].' > rabbit/plugins
  echo "127.0.0.1 localhost $(hostname) memcached" > hosts
  mount --bind hosts /etc/hosts

processes:
  mariadb:
    run: >-
      mariadbd --no-defaults --user=root --datadir=$PWD/maria --socket=$PWD/maria.sock --port=13306
      --max-connections=30 --init-file=$PWD/schema.sql --skip-name-resolve
    log: mariadb/error.log
    port: 13306
  memcached: {run: memcached -u nobody -p 21211 -v, log: memcached.log}
  rabbitmq:
    run: >-
      env HOME=$PWD/rabbit RABBITMQ_NODENAME=rabbit@localhost RABBITMQ_MNESIA_BASE=$PWD/rabbit
      RABBITMQ_LOG_BASE=$PWD/logs/rabbitmq RABBITMQ_ENABLED_PLUGINS_FILE=$PWD/rabbit/plugins
      RABBITMQ_CONFIG_FILE=$PWD/rabbitmq.conf RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='+S 1 +sbwt none'
      /usr/lib/rabbitmq/bin/rabbitmq-server
    port: 5672
  mailer:
    run: >-
      bash -c 'while :; do amqp-declare-queue -d -q receipts >/dev/null &&
      amqp-consume -q receipts -p 1 -- sh -c "cat >/dev/null"; sleep 2; done' mailer
  storefront: {run: "setsid env LAB=$PWD SITE=storefront PORT=8001 PASSWORD=shop RELEASE=1 apache2 -D FOREGROUND -D storefront -f $PWD/apache.conf"}
  checkout: {run: "setsid env LAB=$PWD SITE=checkout PORT=18002 PASSWORD=shop RELEASE=1 apache2 -D FOREGROUND -D checkout -f $PWD/apache.conf"}
  haproxy: {run: "env STOREFRONT=8001 haproxy -db -f haproxy.cfg", log: haproxy.log}
  storefront-exporter: {run: "prometheus-apache-exporter --scrape_uri=http://127.0.0.1:8001/server-status?auto"}
  checkout-exporter:
    run: prometheus-apache-exporter --scrape_uri=http://127.0.0.1:8002/server-status?auto --telemetry.address=:9118
  mariadb-exporter: {run: "env DATA_SOURCE_NAME='root:root@tcp(127.0.0.1:3306)/' prometheus-mysqld-exporter"}
  blackbox-exporter: {run: prometheus-blackbox-exporter --config.file=blackbox.yml}
  node-exporter: {run: prometheus-node-exporter --no-collector.systemd}
  process-exporter: {run: prometheus-process-exporter -config.path processes.yml -threads=false}

proxies: {3306: 13306, 11211: 21211, 8002: 18002}
scrape:
  haproxy: 8404
  storefront: 9117
  checkout: 9118
  mariadb: 9104
  rabbitmq: 15692
  node: 9100
  process: 9256
  blackbox:
    metrics_path: /probe
    params: {module: [memcached], target: ["memcached:11211"]}
    static_configs: [{targets: ["localhost:9115"], labels: {instance: "memcached:11211"}}]
load: {/browse.php: 3, /buy.php: 1.5}

faults:
  - {location: mariadb, type: lock, hold: "(echo 'lock tables products write;'; sleep 900) | mariadb -S maria.sock shop"}
  - {location: mariadb, type: exhausted connections,
     hold: "for n in $(seq 31); do mariadb -h 127.0.0.1 -ushop -pshop -e 'system sleep 900' & sleep 0.05; done; wait"}
  - {location: mariadb, type: down, kill: mariadb}
  - {location: mariadb, type: hang, pause: mariadb}
  - {location: mariadb, type: network delay, delay: {3306: 0.1}}
  - {location: mariadb, type: bad configuration,
     run: mariadb -S maria.sock -e 'set global read_only = 1', undo: mariadb -S maria.sock -e 'set global read_only = 0'}
  - {location: memcached, type: down, kill: memcached}
  - {location: memcached, type: hang, pause: memcached}
  - {location: memcached, type: network delay, delay: {11211: 0.15}}
  - {location: rabbitmq, type: down, kill: rabbitmq}
  - {location: rabbitmq, type: hang, pause: rabbitmq}
  - {location: rabbitmq, type: memory limit,
     run: HOME=$PWD/rabbit /usr/lib/rabbitmq/bin/rabbitmqctl -n rabbit@localhost set_vm_memory_high_watermark absolute 1MB,
     undo: HOME=$PWD/rabbit /usr/lib/rabbitmq/bin/rabbitmqctl -n rabbit@localhost set_vm_memory_high_watermark 0.4}
  - {location: mailer, type: backlog, pause: mailer, shows: rabbitmq_queue_messages > 2}
  - {location: mailer, type: down, kill: mailer, shows: rabbitmq_queue_messages > 2}
  - {location: storefront, type: down, kill: storefront}
  - {location: storefront, type: bad deploy, edit: {storefront: [RELEASE=1, RELEASE=2]}}
  - {location: checkout, type: hang, pause: checkout}
  - {location: checkout, type: network delay, delay: {8002: 0.4}}
  - {location: checkout, type: bad configuration, edit: {checkout: [PASSWORD=shop, PASSWORD=stale]}}
  - {location: haproxy, type: bad configuration, edit: {haproxy: [STOREFRONT=8001, STOREFRONT=8009]}}
  - {location: haproxy, type: down, kill: haproxy}

files:
  schema.sql: |
    create database if not exists shop;
    create user if not exists shop@'127.0.0.1' identified by 'shop';
    grant select, insert on shop.* to shop@'127.0.0.1';
    grant all on *.* to root@'127.0.0.1' identified by 'root';
    create table if not exists shop.products (id int primary key, name text) select seq as id, md5(seq) as name from shop.seq_1_to_2000;
    create table if not exists shop.orders (id serial, product int);
  rabbitmq.conf: |
    collect_statistics_interval = 2000
  blackbox.yml: |
    modules:
      memcached:
        prober: tcp
        timeout: 2s
        tcp: {preferred_ip_protocol: ip4, query_response: [{send: "version\r"}, {expect: ^VERSION}]}
  processes.yml: |
    process_names:
      - {name: "{{.Matches.site}}", comm: [apache2], cmdline: ['-D (?P<site>storefront|checkout)']}
      - {name: mailer, comm: [amqp-consume]}
      - {name: rabbitmq, comm: [beam.smp], cmdline: [rabbit boot]}
      - {name: "{{.Comm}}", comm: [mariadbd, memcached, haproxy]}
  haproxy.cfg: |
    global
      log stdout format rfc3164 local0
    defaults
      mode http
      log global
      timeout connect 1s
      timeout client 10s
      timeout server 3s
      retries 0
    frontend www
      bind 127.0.0.1:80
      option httplog
      use_backend checkout if { path_beg /buy }
      default_backend storefront
    backend storefront
      server storefront "127.0.0.1:${STOREFRONT}" check
    backend checkout
      server checkout 127.0.0.1:8002 check
    frontend stats
      bind 127.0.0.1:8404
      no log
      http-request use-service prometheus-exporter
  apache.conf: |
    LoadModule mpm_prefork_module /usr/lib/apache2/modules/mod_mpm_prefork.so
    LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
    LoadModule status_module /usr/lib/apache2/modules/mod_status.so
    Include /etc/apache2/mods-available/php*.load
    ServerName localhost
    Listen 127.0.0.1:${PORT}
    User www-data
    Group www-data
    PidFile ${LAB}/${SITE}.pid
    DefaultRuntimeDir ${LAB}
    DocumentRoot ${LAB}
    MaxRequestWorkers 14
    ErrorLog ${LAB}/logs/${SITE}/error.log
    CustomLog ${LAB}/logs/${SITE}/access.log "%h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\""
    php_value log_errors 1
    php_value display_errors 0
    <Files *.php>
      SetHandler application/x-httpd-php
    </Files>
    <Location /server-status>
      SetHandler server-status
    </Location>
  browse.php: |
    <?php
    $sessions = new Memcached();
    $sessions->setOption(Memcached::OPT_POLL_TIMEOUT, 1000);
    $sessions->addServer('memcached', 11211);
    if (!$sessions->set('session' . rand(1, 500), time(), 300))
        throw new RuntimeException('cannot save the session: ' . $sessions->getResultMessage());
    if (getenv('RELEASE') == 2 && rand(0, 1)) format_price(null);
    $shop = new mysqli('127.0.0.1', 'shop', getenv('PASSWORD'), 'shop');
    $shop->query('set lock_wait_timeout = 2');
    echo $shop->query('select name from products where id = ' . rand(1, 2000))->fetch_column();
  buy.php: |
    <?php
    $shop = new mysqli('127.0.0.1', 'shop', getenv('PASSWORD'), 'shop');
    $shop->query('insert into orders (product) values (' . rand(1, 2000) . ')');
    $shop->close();
    $broker = new AMQPConnection(['host' => '127.0.0.1'] + array_fill_keys(['connect_timeout', 'read_timeout', 'rpc_timeout'], 2));
    $broker->connect();
    $channel = new AMQPChannel($broker);
    $channel->confirmSelect();
    $channel->setConfirmCallback(fn () => false);
    (new AMQPExchange($channel))->publish('thank you', 'receipts');
    $channel->waitForConfirm(2);
