"""Exporters' signals, read from a real Prometheus."""

import json
from typing import get_args

import pytest

from inquest.catalog.files import load
from inquest.catalog.signals import Role, Unit, exporters, signal
from inquest.evidence.tables import Window
from inquest.sources.feeds import SignalFeed
from tests.sources.support import cited, column, counter, deployment, gauge, levels, pod, rows, service

ORDERS = {"topic": "orders", "consumergroup": "billing"}
HEAP = {"area": "heap"}
# For each exporter: its gauges, its counters with their rates, and what Inquest makes of them.
CASES = {
    "PostgreSQL": (
        [("pg_up", {}, 1), ("pg_settings_max_connections", {}, 60), ("pg_replication_lag_seconds", {}, 4),
         ("pg_stat_database_numbackends", {"datname": "a"}, 10), ("pg_stat_database_numbackends", {"datname": "b"}, 20),
         ("pg_stat_activity_count", {"state": "active", "usename": "web", "wait_event_type": "Lock"}, 14),
         ("pg_stat_activity_count", {"state": "idle in transaction", "usename": "web"}, 1),
         ("pg_locks_count", {"mode": "accessexclusivelock"}, 1), ("pg_locks_count", {"mode": "rowexclusivelock"}, 9),
         ("pg_stat_activity_max_tx_duration", {}, 90), ("pg_settings_default_transaction_read_only", {}, 0),
         ("pg_replication_is_replica", {}, 1), ("process_open_fds", {}, 9), ("process_max_fds", {}, 10)],
        [("pg_stat_database_tup_returned", {}, 500), ("pg_stat_database_xact_commit", {}, 7),
         ("pg_stat_database_xact_rollback", {}, 1), ("pg_stat_database_deadlocks", {}, 0)],
        {"server_up": 1, "db_connections": 30, "db_connections_of_limit": 0.5, "db_client_connections": 15,
         "db_active_connections": 14, "db_idle_in_transaction": 1, "db_lock_waits": 14, "db_exclusive_locks": 1,
         "db_longest_transaction": 90, "db_rows_scanned": 500, "db_transactions": 8, "db_rollbacks": 1,
         "db_deadlocks": 0, "db_read_only": 1, "replica_lag": 4},
    ),
    "MySQL": (
        [("mysql_up", {}, 1), ("mysql_global_status_threads_connected", {}, 30),
         ("mysql_global_variables_max_connections", {}, 120), ("mysql_global_variables_read_only", {}, 1),
         ("mysql_global_status_innodb_row_lock_current_waits", {}, 3),
         ("mysql_slave_status_seconds_behind_master", {}, 8)],
        [("mysql_global_status_handlers_total", {"handler": "read_rnd_next"}, 900),
         ("mysql_global_status_handlers_total", {"handler": "commit"}, 5), ("mysql_global_status_slow_queries", {}, 2)],
        {"server_up": 1, "db_connections": 30, "db_connections_of_limit": 0.25, "db_read_only": 1, "db_lock_waits": 3,
         "replica_lag": 8, "db_rows_scanned": 900, "db_transactions": 5, "db_slow_queries": 2},
    ),
    "Redis": (
        [("redis_up", {}, 1), ("redis_memory_used_bytes", {}, 24), ("redis_memory_max_bytes", {}, 32),
         ("redis_key_size", {"db": "db1", "key": "celery"}, 70)],
        [("redis_keyspace_hits_total", {}, 3), ("redis_keyspace_misses_total", {}, 1),
         ("redis_evicted_keys_total", {}, 2), ("redis_commands_processed_total", {}, 40),
         ("redis_total_error_replies", {}, 5)],
        {"server_up": 1, "cache_memory_of_limit": 0.75, "queue_length": 70, "cache_miss_ratio": 0.25,
         "cache_evictions": 2, "cache_commands": 40, "cache_errors": 5},
    ),
    "RabbitMQ": (
        [("rabbitmq_queue_messages_ready", {}, 12), ("rabbitmq_queue_consumers", {}, 0)],
        [("rabbitmq_global_messages_received_total", {}, 6), ("rabbitmq_global_messages_delivered_total", {}, 1)],
        {"queue_length": 12, "queue_consumers": 0, "queue_in": 6, "queue_out": 1},
    ),
    "Kafka": (
        [("kafka_brokers", {}, 3), ("kafka_consumergroup_members", {"consumergroup": "billing"}, 2),
         *(("kafka_consumergroup_lag", ORDERS | {"partition": str(lag)}, lag) for lag in (-1, 30, 12))],
        [("kafka_topic_partition_current_offset", {"topic": "orders"}, 5),
         ("kafka_topic_partition_current_offset", {"topic": "__consumer_offsets"}, 99),
         ("kafka_consumergroup_current_offset", ORDERS, 4)],
        {"server_up": 1, "queue_consumers": 2, "queue_length": 42, "queue_in": 5, "queue_out": 4},
    ),
    "nginx": (
        [("nginx_up", {}, 1), ("nginx_connections_writing", {}, 40), ("nginx_connections_reading", {}, 1)],
        [("nginx_http_requests_total", {}, 5)],
        {"server_up": 1, "in_flight": 41, "proxy_requests": 5},
    ),
    "Spring Boot": (
        [("hikaricp_connections_active", {}, 10), ("hikaricp_connections_max", {}, 10),
         ("hikaricp_connections_pending", {}, 7), ("jvm_memory_used_bytes", HEAP | {"id": "eden"}, 20),
         ("jvm_memory_max_bytes", HEAP | {"id": "eden"}, -1), ("jvm_memory_used_bytes", HEAP | {"id": "old"}, 60),
         ("jvm_memory_max_bytes", HEAP | {"id": "old"}, 100), ("jvm_memory_used_bytes", {"area": "nonheap"}, 500),
         ("tomcat_threads_busy_threads", {}, 50), ("tomcat_threads_config_max_threads", {}, 200),
         ("process_files_open_files", {}, 1), ("process_files_max_files", {}, 10)],
        [("hikaricp_connections_timeout_total", {}, 2), ("jvm_gc_pause_seconds_sum", {}, 0.25)],
        {"pool_in_use": 10, "pool_of_limit": 1, "pool_waiting": 7, "pool_timeouts": 2, "heap_of_limit": 0.8,
         "gc_time": 0.25, "workers_of_limit": 0.25, "open_files_of_limit": 0.1},
    ),
    "any process": (
        [("up", {}, 0), ("process_open_fds", {}, 9), ("process_max_fds", {}, 10),
         ("http_server_active_requests", {}, 8)],
        [],
        {"target_up": 0, "open_files_of_limit": 0.9, "in_flight": 8},
    ),
}  # fmt: skip


def scraped(case, target, end, scale=1):
    gauges, counters, _ = CASES[case]
    yield from (gauge(metric, target | own, value * scale, end) for metric, own, value in gauges)
    yield from (counter(metric, target | own, rate * scale, end) for metric, own, rate in counters)


def read(source, end):
    return source.read(Window(end - 60, end), ["metrics"])


@pytest.mark.parametrize("case", CASES)
def test_a_sidecars_signals_are_its_pods_and_can_be_cited(connect, prometheus, name, end, case):
    for namespace, workload, scale in ((name, "db", 1), (name, "bystander", 2), (f"not-{name}", "db", 3)):
        target = {"namespace": namespace, "pod": f"{workload}-0", "instance": f"{workload}.{namespace}", "job": "pods"}
        prometheus.write(scraped(case, target, end, scale))
    source = connect(prometheus={"url": prometheus.url}).source(name)
    expected = CASES[case][2]
    assert levels(read(source, end), service="db", pod="db-0") == expected
    assert {metric: cited(prometheus, source, end, "db", metric) for metric in expected} == {
        metric: [pytest.approx(value)] for metric, value in expected.items()
    }


def test_prometheus_accepts_every_query_and_each_signal_is_described(prometheus):
    for exporter in exporters():
        for query in exporter.queries:
            feed = SignalFeed(
                name="", matchers=('a="b"',), label="pod", main_metric="", lookback=38,
                exporter=exporter, queries={query.signal: query},
            )  # fmt: skip
            assert prometheus.query(feed.query(query.signal)) == []
            assert signal(query.signal)
    for info in map(signal, [*load("signals")["signals"], "latency_p99", "client_latency_p50"]):
        assert (info.unit in get_args(Unit), info.role in get_args(Role)) == (True, True)
        assert info.merge in ("sum", "max", "min")
    assert signal("latency_p99").description == "p99 latency"
    assert signal("ours") is None


@pytest.mark.parametrize(
    ("workload", "container"),
    [
        ("lag", {"args": ["--kafka.server=events:9092"]}),
        ("lag", {"env": [{"name": "DSN", "value": "postgresql://monitor:hunter2@events/shop"}]}),
        ("lag", {"env": [{"name": "ADDR", "value": "redis://events.$.svc.cluster.local:6379"}]}),
        ("prometheus-events-exporter", {}),
    ],
)
def test_a_lone_exporters_signals_are_its_servers(cluster, connect, prometheus, namespace, end, workload, container):
    container = json.loads(json.dumps(container).replace("$", namespace))
    exporter = deployment(workload, image="kafka-exporter:1", **container)
    cluster.apply(exporter, deployment("events"), service("events"), service("other"), namespace=namespace)
    target = {"namespace": namespace, "pod": f"{workload}-7d9f8b6c5d-x2x4z", "instance": "10.0.0.9:9308"}
    prometheus.write([*scraped("Kafka", target, end), gauge("up", target, 1, end)])
    source = connect(cluster.kubeconfig, prometheus={"url": prometheus.url}).source(namespace)
    evidence = read(source, end)
    assert levels(evidence, service="events") == CASES["Kafka"][2]
    assert levels(evidence, service=workload) == {"target_up": 1}
    assert column(evidence.metrics, "labels", metric="queue_length") == {'{"group":"billing","queue":"orders"}'}
    assert cited(prometheus, source, end, "events", "queue_length") == [42]


def test_a_volume_is_its_workloads_and_only_the_namespaces_nodes_are_read(cluster, connect, prometheus, namespace, end):
    db = pod("db-0", "db", f"{namespace}-a")
    db["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}]
    cluster.apply(db, namespace=namespace)
    claim = {"namespace": namespace, "persistentvolumeclaim": "data-db-0"}
    sizes = {"available_bytes": 10, "capacity_bytes": 100, "inodes_used": 1, "inodes": 4}
    prometheus.write([gauge(f"kubelet_volume_stats_{part}", claim, size, end) for part, size in sizes.items()])
    for node in "ab":
        own = {"instance": f"{namespace}-{node}:9100", "namespace": "monitoring"}
        disk, memory = own | {"fstype": "ext4", "mountpoint": "/"}, own | {"fstype": "tmpfs", "mountpoint": "/run"}
        prometheus.write(
            [
                counter("node_cpu_seconds_total", own | {"mode": "idle"}, 0.25, end),
                gauge("node_memory_MemAvailable_bytes", own, 1, end),
                gauge("node_memory_MemTotal_bytes", own, 2, end),
                *(gauge("node_filesystem_avail_bytes", each, free, end) for each, free in ((disk, 3), (memory, 0))),
                *(gauge("node_filesystem_size_bytes", each, 10, end) for each in (disk, memory)),
                gauge("node_filesystem_readonly", disk, 0, end),
            ]
        )
    source = connect(cluster.kubeconfig, prometheus={"url": prometheus.url}).source(namespace)
    evidence = read(source, end)
    assert levels(evidence, service="db") == {"volume_of_limit": 0.9, "inodes_of_limit": 0.25}
    assert column(evidence.metrics, "labels", service="db") == {'{"claim":"data-db-0"}'}
    assert {row["node"] for row in rows(evidence.metrics, service=None)} == {f"{namespace}-a"}
    assert levels(evidence, service=None) == {"cpu_of_limit": 0.75, "memory_of_limit": 0.5, "disk_of_limit": 0.7}
    assert cited(prometheus, source, end, "db", "volume_of_limit") == [pytest.approx(0.9)]
    assert cited(prometheus, source, end, f"{namespace}-a", "cpu_of_limit") == [pytest.approx(0.75)]
