"""Consumes the topic `orders`, and commits each message once it is done."""

from common import RELEASE, env  # isort: split

import json
import logging
import signal
import sys
import time
from contextlib import closing

from kafka import KafkaConsumer
from opentelemetry import trace

PACKING_SECONDS = 4 if RELEASE == "1.5.0" else 0.15

log, tracer = logging.getLogger("fulfilment"), trace.get_tracer("fulfilment")


def pack(value: bytes) -> None:
    with tracer.start_as_current_span("pack"):
        order = json.loads(value)
        quantity = int(order["quantity"])
        time.sleep(PACKING_SECONDS)
        log.info("packed order %s, %d items", order["id"], quantity)


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
options = {"enable_auto_commit": False, "auto_offset_reset": "earliest", "max_poll_records": 1}
with closing(
    KafkaConsumer("orders", bootstrap_servers=env["KAFKA_SERVERS"], group_id="fulfilment", **options)
) as topic:
    for message in topic:
        while True:
            try:
                pack(message.value)
                break
            except ValueError:  # The bug: it retries for ever, so one bad message blocks the partition.
                log.exception("could not process the message at offset %d, retrying", message.offset)
                time.sleep(2)
        topic.commit()
