"""Exports Kafka's offsets and its consumer groups' lag, under the names and labels of kafka_exporter."""

from collections.abc import Iterator
from signal import pause

from kafka import KafkaAdminClient, KafkaConsumer
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily as Gauge

admin = KafkaAdminClient(bootstrap_servers="kafka:9092")
consumer = KafkaConsumer(bootstrap_servers="kafka:9092")


class Offsets:
    def collect(self) -> Iterator[Gauge]:
        members = Gauge("kafka_consumergroup_members", "Members of the group.", labels=["consumergroup"])
        written = Gauge("kafka_topic_partition_current_offset", "The newest offset.", labels=["topic", "partition"])
        labels = ["consumergroup", "topic", "partition"]
        read = Gauge("kafka_consumergroup_current_offset", "The committed offset.", labels=labels)
        lag = Gauge("kafka_consumergroup_lag", "Messages that the group has yet to read.", labels=labels)
        ends = {}
        for group, *_ in admin.list_consumer_groups():
            members.add_metric([group], len(admin.describe_consumer_groups([group])[0].members))
            committed = admin.list_consumer_group_offsets(group)
            ends |= consumer.end_offsets(list(committed))
            for partition, position in committed.items():
                read.add_metric([group, *map(str, partition)], position.offset)
                lag.add_metric([group, *map(str, partition)], ends[partition] - position.offset)
        for partition, end in ends.items():
            written.add_metric([*map(str, partition)], end)
        yield from (Gauge("kafka_brokers", "Brokers in the cluster.", value=1), members, written, read, lag)


registry = CollectorRegistry()
registry.register(Offsets())
start_http_server(9308, registry=registry)
pause()
