# What each metric means, and how the usual exporters give it.

# A description fits "postgres's <description> rose from 3 to 97". `merge` joins a service's pods and labels.
signals:
  requests: {unit: per_second, role: traffic, merge: sum, description: request rate}
  error_ratio: {unit: ratio, role: errors, merge: max, description: share of failed requests}
  rejected_ratio: {unit: ratio, role: errors, merge: max, description: share of rejected requests}
  latency_mean: {unit: seconds, role: latency, merge: max, description: mean latency}
  cpu: {unit: cores, role: resource, merge: sum, description: CPU use}
  cpu_of_limit: {unit: ratio, role: saturation, merge: max, description: share of the CPU limit in use}
  cpu_throttled: {unit: ratio, role: saturation, merge: max, description: share of throttled CPU periods}
  cpu_pressure: {unit: ratio, role: saturation, merge: max, description: share of time spent waiting for CPU}
  memory: {unit: bytes, role: resource, merge: max, description: memory use}
  memory_of_limit: {unit: ratio, role: saturation, merge: max, description: share of the memory limit in use}
  memory_pressure: {unit: ratio, role: saturation, merge: max, description: share of time spent waiting for memory}
  oom_kills: {unit: per_second, role: errors, merge: sum, description: rate of out-of-memory kills}
  network_rx: {unit: bytes_per_second, role: resource, merge: sum, description: incoming network traffic}
  network_tx: {unit: bytes_per_second, role: resource, merge: sum, description: outgoing network traffic}
  tcp_retransmit_ratio: {unit: ratio, role: errors, merge: max, description: share of TCP segments sent again}
  conntrack_of_limit: {unit: ratio, role: saturation, merge: max, description: share of the conntrack table in use}
  disk_of_limit: {unit: ratio, role: saturation, merge: max, description: share of disk space in use}
  disk_busy: {unit: ratio, role: saturation, merge: max, description: share of time that the disk is busy}
  volume_of_limit: {unit: ratio, role: saturation, merge: max, description: share of volume space in use}
  inodes_of_limit: {unit: ratio, role: saturation, merge: max, description: share of inodes in use}
  restarts: {unit: count, role: state, merge: sum, description: number of container restarts}
  target_up: {unit: flag, role: state, merge: min, description: availability to Prometheus}
  server_up: {unit: flag, role: state, merge: min, description: availability to its exporter}

  db_connections: {unit: count, role: resource, merge: sum, description: number of connections}
  db_connections_of_limit: {unit: ratio, role: saturation, merge: max, description: share of the connection limit in use}
  db_client_connections: {unit: count, role: resource, merge: sum, description: number of client connections}
  db_active_connections: {unit: count, role: saturation, merge: sum, description: number of running statements}
  db_idle_in_transaction: {unit: count, role: saturation, merge: sum, description: number of idle open transactions}
  db_lock_waits: {unit: count, role: saturation, merge: sum, description: number of statements waiting for a lock}
  db_exclusive_locks: {unit: count, role: state, merge: sum, description: number of exclusive table locks}
  db_longest_transaction: {unit: seconds, role: latency, merge: max, description: longest open transaction}
  db_rows_scanned: {unit: per_second, role: resource, merge: sum, description: rate of rows scanned}
  db_transactions: {unit: per_second, role: traffic, merge: sum, description: transaction rate}
  db_rollbacks: {unit: per_second, role: traffic, merge: sum, description: rollback rate}
  db_slow_queries: {unit: per_second, role: latency, merge: sum, description: rate of slow queries}
  db_deadlocks: {unit: per_second, role: errors, merge: sum, description: deadlock rate}
  db_failed_connections: {unit: per_second, role: errors, merge: sum, description: rate of failed connection attempts}
  db_read_only: {unit: flag, role: state, merge: max, description: read-only flag}
  replica_lag: {unit: seconds, role: backlog, merge: max, description: replication lag}

  cache_miss_ratio: {unit: ratio, role: saturation, merge: max, description: share of cache misses}
  cache_memory_of_limit: {unit: ratio, role: saturation, merge: max, description: share of maxmemory in use}
  cache_evictions: {unit: per_second, role: saturation, merge: sum, description: eviction rate}
  cache_commands: {unit: per_second, role: traffic, merge: sum, description: command rate}
  cache_errors: {unit: per_second, role: errors, merge: sum, description: rate of failed commands}
  cache_command_time: {unit: seconds, role: latency, merge: max, description: mean time per command}
  cache_keys: {unit: count, role: resource, merge: sum, description: number of keys}
  cache_connections_of_limit: {unit: ratio, role: saturation, merge: max, description: share of the client limit in use}

  queue_length: {unit: count, role: backlog, merge: sum, description: number of waiting messages}
  queue_unacknowledged: {unit: count, role: resource, merge: sum, description: number of unacknowledged messages}
  queue_consumers: {unit: count, role: state, merge: sum, description: number of consumers}
  queue_in: {unit: per_second, role: traffic, merge: sum, description: rate of published messages}
  queue_out: {unit: per_second, role: traffic, merge: sum, description: rate of consumed messages}
  queue_redeliveries: {unit: per_second, role: errors, merge: sum, description: rate of redelivered messages}
  under_replicated_partitions: {unit: count, role: state, merge: sum, description: number of under-replicated partitions}

  pool_in_use: {unit: count, role: resource, merge: sum, description: number of pooled connections in use}
  pool_of_limit: {unit: ratio, role: saturation, merge: max, description: share of the connection pool in use}
  pool_waiting: {unit: count, role: saturation, merge: sum, description: number of requests waiting for the pool}
  pool_timeouts: {unit: per_second, role: errors, merge: sum, description: rate of connection pool timeouts}
  workers_of_limit: {unit: ratio, role: saturation, merge: max, description: share of busy workers}
  in_flight: {unit: count, role: saturation, merge: sum, description: number of requests in progress}
  proxy_requests: {unit: per_second, role: traffic, merge: sum, description: rate of proxied requests}
  dropped_connections: {unit: per_second, role: errors, merge: sum, description: rate of dropped connections}
  gc_time: {unit: ratio, role: saturation, merge: max, description: share of time in garbage collection}
  heap_of_limit: {unit: ratio, role: saturation, merge: max, description: share of the heap in use}
  threads: {unit: count, role: resource, merge: max, description: number of threads}
  event_loop_lag: {unit: seconds, role: saturation, merge: max, description: event loop lag}
  open_files_of_limit: {unit: ratio, role: saturation, merge: max, description: share of the open file limit in use}

# `about` says whose the series are:
#   pod      the pod that they name (the default)
#   server   the same for a sidecar; for a stand-alone exporter, the server that it watches
#   claim    the pods that mount the volume
#   node     a node on which the namespace has pods
#
# In a query, `$in` stands for the namespace's matchers, `$by` for the labels to keep, and `$range` for the rate window.
# `metric{$in}` must exist. `labels` maps a label of Inquest's to the exporter's. Of several queries for one signal,
# the first whose metrics and labels exist is used, and of several exporters for one pod, the first.
exporters:
  - name: cAdvisor
    essential: true
    cached: true
    # `max`, because a restarted container, or a kubelet that is scraped twice, gives one container several series.
    terms:
      cpu: max by ($by, container) (rate(container_cpu_usage_seconds_total{$in,container!="",container!="POD"}[$range]))
      memory: max by ($by, container) (last_over_time(container_memory_working_set_bytes{$in,container!="",container!="POD"}[$range]))
    queries:
      cpu: sum by ($by) ($cpu)
      cpu_of_limit:
        - max by ($by) ($cpu / (max by ($by, container) (container_spec_cpu_quota{$in} / container_spec_cpu_period{$in}) > 0))
        - max by ($by) ($cpu / (max by ($by, container) (kube_pod_container_resource_limits{$in,resource="cpu"}) > 0))
      cpu_throttled: max by ($by) (rate(container_cpu_cfs_throttled_periods_total{$in,container!="",container!="POD"}[$range]) / (rate(container_cpu_cfs_periods_total{$in}[$range]) > 0))
      memory: sum by ($by) ($memory)
      memory_of_limit:
        - max by ($by) ($memory / (max by ($by, container) (container_spec_memory_limit_bytes{$in}) > 0))
        - max by ($by) ($memory / (max by ($by, container) (kube_pod_container_resource_limits{$in,resource="memory"}) > 0))
      network_rx: sum by ($by) (max by ($by, interface) (rate(container_network_receive_bytes_total{$in}[$range])))
      network_tx: sum by ($by) (max by ($by, interface) (rate(container_network_transmit_bytes_total{$in}[$range])))

  - name: kubeletstats
    essential: true
    queries:
      cpu: max by ($by) (last_over_time(k8s_pod_cpu_usage{$in}[$range]))
      memory: max by ($by) (last_over_time(k8s_pod_memory_working_set_bytes{$in}[$range]))

  - name: kube-state-metrics
    essential: true
    queries:
      restarts: max by ($by) (changes(kube_pod_container_status_restarts_total{$in}[$range]))

  - name: kubelet volumes
    about: claim
    queries:
      volume_of_limit:
        # Not used over capacity: a file system keeps some blocks back, and is full before they are used.
        query: max by ($by) (1 - kubelet_volume_stats_available_bytes{$in} / (kubelet_volume_stats_capacity_bytes{$in} > 0))
        labels: {claim: persistentvolumeclaim}
      inodes_of_limit:
        query: max by ($by) (kubelet_volume_stats_inodes_used{$in} / (kubelet_volume_stats_inodes{$in} > 0))
        labels: {claim: persistentvolumeclaim}

  - name: scrapes
    queries:
      target_up: min by ($by) (up{$in})

  - name: PostgreSQL
    about: server
    queries:
      server_up: min by ($by) (pg_up{$in})
      db_connections: sum by ($by) (pg_stat_database_numbackends{$in})
      db_connections_of_limit: sum by ($by) (pg_stat_database_numbackends{$in}) / max by ($by) (pg_settings_max_connections{$in})
      db_client_connections:
        - query: &clients sum by ($by) (pg_stat_activity_count{$in,usename!=""})
          labels: {user: usename, application: application_name}
        - {query: *clients, labels: {user: usename}}
      db_active_connections: sum by ($by) (pg_stat_activity_count{$in,state="active"})
      db_idle_in_transaction: sum by ($by) (pg_stat_activity_count{$in,state=~"idle in transaction.*"})
      db_lock_waits:
        query: sum by ($by) (pg_stat_activity_count{$in,wait_event_type="Lock"} or 0 * pg_stat_activity_count{$in})
        needs: [wait_event_type]
      db_exclusive_locks: sum by ($by) (pg_locks_count{$in,mode=~"(access|sharerow)?exclusivelock|sharelock"})
      db_longest_transaction: max by ($by) (pg_stat_activity_max_tx_duration{$in})
      db_rows_scanned: sum by ($by) (rate(pg_stat_database_tup_returned{$in}[$range]))
      db_transactions: sum by ($by) (rate(pg_stat_database_xact_commit{$in}[$range]) + rate(pg_stat_database_xact_rollback{$in}[$range]))
      db_rollbacks: sum by ($by) (rate(pg_stat_database_xact_rollback{$in}[$range]))
      db_deadlocks: sum by ($by) (rate(pg_stat_database_deadlocks{$in}[$range]))
      db_read_only:
        - max by ($by) (pg_settings_default_transaction_read_only{$in} > 0 or pg_settings_in_hot_standby{$in})
        - max by ($by) (pg_settings_default_transaction_read_only{$in} > 0 or pg_replication_is_replica{$in})
        - max by ($by) (pg_settings_default_transaction_read_only{$in})
      replica_lag:
        - max by ($by) (pg_replication_lag_seconds{$in})
        - max by ($by) (pg_replication_lag{$in})

  - name: MySQL
    about: server
    queries:
      server_up: min by ($by) (mysql_up{$in})
      db_connections: max by ($by) (mysql_global_status_threads_connected{$in})
      db_connections_of_limit: max by ($by) (mysql_global_status_threads_connected{$in} / mysql_global_variables_max_connections{$in})
      db_client_connections:
        query: sum by ($by) (mysql_info_schema_processlist_processes_by_user{$in})
        labels: {user: mysql_user}
      db_active_connections: max by ($by) (mysql_global_status_threads_running{$in})
      db_lock_waits: max by ($by) (mysql_global_status_innodb_row_lock_current_waits{$in})
      db_rows_scanned: sum by ($by) (rate(mysql_global_status_handlers_total{$in,handler=~"read_(rnd_next|next|prev)"}[$range]))
      db_transactions: sum by ($by) (rate(mysql_global_status_handlers_total{$in,handler=~"commit|rollback"}[$range]))
      db_slow_queries: max by ($by) (rate(mysql_global_status_slow_queries{$in}[$range]))
      db_deadlocks:
        - max by ($by) (rate(mysql_global_status_innodb_deadlocks{$in}[$range]))
        - max by ($by) (rate(mysql_info_schema_innodb_metrics_lock_lock_deadlocks_total{$in}[$range]))
      db_failed_connections: max by ($by) (rate(mysql_global_status_aborted_connects{$in}[$range]))
      db_read_only: max by ($by) (mysql_global_variables_read_only{$in})
      replica_lag:
        - max by ($by) (mysql_slave_status_seconds_behind_source{$in})
        - max by ($by) (mysql_slave_status_seconds_behind_master{$in})

  - name: Redis
    about: server
    terms:
      misses: rate(redis_keyspace_misses_total{$in}[$range])
    queries:
      server_up: min by ($by) (redis_up{$in})
      cache_miss_ratio: max by ($by) ($misses / ($misses + rate(redis_keyspace_hits_total{$in}[$range]) > 0))
      cache_memory_of_limit: max by ($by) (redis_memory_used_bytes{$in} / (redis_memory_max_bytes{$in} > 0))
      cache_evictions: max by ($by) (rate(redis_evicted_keys_total{$in}[$range]))
      cache_commands: max by ($by) (rate(redis_commands_processed_total{$in}[$range]))
      cache_errors:
        - max by ($by) (rate(redis_total_error_replies{$in}[$range]))
        - sum by ($by) (rate(redis_commands_rejected_calls_total{$in}[$range]) + rate(redis_commands_failed_calls_total{$in}[$range]))
        - sum by ($by) (rate(redis_errors_total{$in}[$range]))
      cache_command_time: sum by ($by) (rate(redis_commands_duration_seconds_total{$in}[$range])) / (sum by ($by) (rate(redis_commands_total{$in}[$range])) > 0)
      cache_keys: sum by ($by) (redis_db_keys{$in})
      cache_connections_of_limit: max by ($by) (redis_connected_clients{$in} / redis_config_maxclients{$in})
      replica_lag: max by ($by) (redis_connected_slave_lag_seconds{$in})
      queue_length:
        query: sum by ($by) (redis_key_size{$in})
        labels: {queue: key}

  - name: Memcached
    about: server
    queries:
      server_up: min by ($by) (memcached_up{$in})
      cache_miss_ratio: sum by ($by) (rate(memcached_commands_total{$in,command="get",status="miss"}[$range])) / (sum by ($by) (rate(memcached_commands_total{$in,command="get"}[$range])) > 0)
      cache_memory_of_limit: max by ($by) (memcached_current_bytes{$in} / memcached_limit_bytes{$in})
      cache_evictions: max by ($by) (rate(memcached_items_evicted_total{$in}[$range]))
      cache_commands: sum by ($by) (rate(memcached_commands_total{$in}[$range]))

  # RabbitMQ's own plugin adds up all queues, unless it is asked for each. The stand-alone exporter names each.
  - name: RabbitMQ
    about: server
    queries:
      queue_length:
        - {query: &ready 'sum by ($by) (rabbitmq_queue_messages_ready{$in})', labels: {queue: queue}}
        - *ready
      server_up: min by ($by) (rabbitmq_up{$in})
      queue_unacknowledged:
        - {query: &unacked 'sum by ($by) (rabbitmq_queue_messages_unacked{$in})', labels: {queue: queue}}
        - *unacked
      queue_consumers:
        - {query: &consumers 'sum by ($by) (rabbitmq_queue_consumers{$in})', labels: {queue: queue}}
        - *consumers
      queue_in:
        - query: sum by ($by) (rate(rabbitmq_queue_messages_published_total{$in}[$range]))
          labels: {queue: queue}
        - sum by ($by) (rate(rabbitmq_global_messages_received_total{$in}[$range]))
      queue_out:
        - query: sum by ($by) (rate(rabbitmq_queue_messages_delivered_total{$in}[$range]))
          labels: {queue: queue}
        - sum by ($by) (rate(rabbitmq_global_messages_delivered_total{$in}[$range]))
      queue_redeliveries: sum by ($by) (rate(rabbitmq_global_messages_redelivered_total{$in}[$range]))

  - name: Kafka
    about: server
    queries:
      server_up: min by ($by) (kafka_brokers{$in} > bool 0)
      queue_length:
        # The lag of a partition with no committed offset is -1.
        query: sum by ($by) (clamp_min(kafka_consumergroup_lag{$in}, 0))
        labels: {queue: topic, group: consumergroup}
      queue_consumers:
        query: max by ($by) (kafka_consumergroup_members{$in})
        labels: {group: consumergroup}
      queue_in:
        query: sum by ($by) (rate(kafka_topic_partition_current_offset{$in,topic!~"__.*"}[$range]))
        labels: {queue: topic}
      queue_out:
        query: sum by ($by) (rate(kafka_consumergroup_current_offset{$in}[$range]))
        labels: {queue: topic, group: consumergroup}
      under_replicated_partitions: sum by ($by) (kafka_topic_partition_under_replicated_partition{$in})

  # The Collector's kafkametrics receiver, and kafka-lag-exporter.
  - name: Kafka lag
    about: server
    queries:
      queue_length:
        - {query: 'sum by ($by) (kafka_consumer_group_lag_ratio{$in})', labels: &lag {queue: topic, group: group}}
        - {query: 'sum by ($by) (kafka_consumer_group_lag{$in})', labels: *lag}
        - {query: 'sum by ($by) (kafka_consumergroup_group_lag{$in})', labels: *lag}

  - name: nginx
    about: server
    queries:
      server_up: min by ($by) (nginx_up{$in})
      in_flight: max by ($by) (nginx_connections_writing{$in} + nginx_connections_reading{$in})
      # Not `requests`: it counts probes and the exporter's own, and has no status.
      proxy_requests: max by ($by) (rate(nginx_http_requests_total{$in}[$range]))
      dropped_connections: max by ($by) (rate(nginx_connections_accepted{$in}[$range]) - rate(nginx_connections_handled{$in}[$range]))

  - name: HikariCP
    queries:
      pool_in_use: sum by ($by) (hikaricp_connections_active{$in})
      pool_of_limit: max by ($by) (hikaricp_connections_active{$in} / (hikaricp_connections_max{$in} > 0))
      pool_waiting: sum by ($by) (hikaricp_connections_pending{$in})
      pool_timeouts: sum by ($by) (rate(hikaricp_connections_timeout_total{$in}[$range]))

  - name: OpenTelemetry connection pool
    queries:
      pool_in_use:
        - sum by ($by) (db_client_connection_count{$in,db_client_connection_state="used"})
        - sum by ($by) (db_client_connections_usage{$in,state="used"})
      pool_of_limit:
        - max by ($by) (db_client_connection_count{$in,db_client_connection_state="used"} / ignoring (db_client_connection_state) db_client_connection_max{$in})
        - max by ($by) (db_client_connections_usage{$in,state="used"} / ignoring (state) db_client_connections_max{$in})
      pool_waiting:
        - sum by ($by) (db_client_connection_pending_requests{$in})
        - sum by ($by) (db_client_connections_pending_requests{$in})
      pool_timeouts:
        - sum by ($by) (rate(db_client_connection_timeouts_total{$in}[$range]))
        - sum by ($by) (rate(db_client_connections_timeouts_total{$in}[$range]))

  - name: Go connection pool
    queries:
      pool_in_use: sum by ($by) (go_sql_in_use_connections{$in})
      pool_of_limit: max by ($by) (go_sql_in_use_connections{$in} / (go_sql_max_open_connections{$in} > 0))

  - name: JVM
    queries:
      heap_of_limit:
        - query: sum by ($by) (jvm_memory_used_bytes{$in,area="heap"}) / sum by ($by) (jvm_memory_max_bytes{$in,area="heap"} > 0)
        - query: sum by ($by) (jvm_memory_bytes_used{$in,area="heap"}) / sum by ($by) (jvm_memory_bytes_max{$in,area="heap"} > 0)
      gc_time:
        - sum by ($by) (rate(jvm_gc_pause_seconds_sum{$in}[$range]))
        - sum by ($by) (rate(jvm_gc_pause_milliseconds_sum{$in}[$range])) / 1000
        - sum by ($by) (rate(jvm_gc_collection_seconds_sum{$in}[$range]))
      threads:
        - max by ($by) (jvm_threads_live_threads{$in})
        - max by ($by) (jvm_threads_current{$in})
      open_files_of_limit: max by ($by) (process_files_open_files{$in} / process_files_max_files{$in})
      workers_of_limit:
        - max by ($by) (tomcat_threads_busy_threads{$in} / (tomcat_threads_config_max_threads{$in} > 0))
        - max by ($by) (jetty_threads_busy{$in} / (jetty_threads_config_max{$in} > 0))
      in_flight:
        - sum by ($by) (http_server_requests_active_seconds_gcount{$in})
        - sum by ($by) (http_server_requests_active_seconds_count{$in})
        - sum by ($by) (http_server_requests_active_seconds_active_count{$in})

  - name: OpenTelemetry JVM
    queries:
      heap_of_limit: sum by ($by) (jvm_memory_used_bytes{$in,jvm_memory_type="heap"}) / sum by ($by) (jvm_memory_limit_bytes{$in,jvm_memory_type="heap"})
      gc_time: sum by ($by) (rate(jvm_gc_duration_seconds_sum{$in}[$range]))
      threads: sum by ($by) (jvm_thread_count{$in})

  - name: Node.js
    queries:
      event_loop_lag:
        - max by ($by) (nodejs_eventloop_lag_p99_seconds{$in})
        - max by ($by) (nodejs_eventloop_delay_p99_seconds{$in})
      gc_time:
        - sum by ($by) (rate(nodejs_gc_duration_seconds_sum{$in}[$range]))
        - sum by ($by) (rate(v8js_gc_duration_seconds_sum{$in}[$range]))

  - name: requests in progress
    queries:
      in_flight:
        - sum by ($by) (http_server_active_requests{$in})
        - sum by ($by) (http_requests_inprogress{$in})
        - sum by ($by) (starlette_requests_in_progress{$in})

  - name: PHP-FPM
    about: server
    queries:
      server_up: min by ($by) (phpfpm_up{$in})
      in_flight: sum by ($by) (phpfpm_active_processes{$in} + phpfpm_listen_queue{$in})

  - name: process
    terms:
      # An exporter's process metrics are its own, and say nothing of the server beside it.
      exporters: '{__name__=~"(pg|mysql|redis|memcached|nginx|phpfpm|rabbitmq)_up|kafka_brokers",$in}'
    queries:
      open_files_of_limit: max by ($by) (process_open_fds{$in} / process_max_fds{$in} unless on (job, instance) $exporters)

  - name: node-exporter
    about: node
    terms:
      disks: fstype!~"tmpfs|ramfs|overlay|squashfs|erofs|nsfs|fuse.*",mountpoint!~".*/(pods|plugins)/.*"
    queries:
      cpu_of_limit: 1 - avg by ($by) (rate(node_cpu_seconds_total{$in,mode="idle"}[$range]))
      cpu_pressure: max by ($by) (rate(node_pressure_cpu_waiting_seconds_total{$in}[$range]))
      memory_of_limit: max by ($by) (1 - node_memory_MemAvailable_bytes{$in} / node_memory_MemTotal_bytes{$in})
      memory_pressure: max by ($by) (rate(node_pressure_memory_waiting_seconds_total{$in}[$range]))
      oom_kills: max by ($by) (rate(node_vmstat_oom_kill{$in}[$range]))
      disk_of_limit: max by ($by) (1 - node_filesystem_avail_bytes{$in,$disks} / (node_filesystem_size_bytes{$in} > 0) unless node_filesystem_readonly{$in} == 1)
      inodes_of_limit: max by ($by) (1 - node_filesystem_files_free{$in,$disks} / (node_filesystem_files{$in} > 0) unless node_filesystem_readonly{$in} == 1)
      disk_busy: max by ($by) (rate(node_disk_io_time_seconds_total{$in}[$range]))
      conntrack_of_limit: max by ($by) (node_nf_conntrack_entries{$in} / node_nf_conntrack_entries_limit{$in})
      open_files_of_limit: max by ($by) (node_filefd_allocated{$in} / node_filefd_maximum{$in})
      tcp_retransmit_ratio: max by ($by) (rate(node_netstat_Tcp_RetransSegs{$in}[$range]) / (rate(node_netstat_Tcp_OutSegs{$in}[$range]) > 0))
