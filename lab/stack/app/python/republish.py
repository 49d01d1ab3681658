"""A Job that publishes old orders again, faster than they can be packed."""

from common import env  # isort: split

import itertools
import json
import logging
import time

from kafka import KafkaProducer

events = KafkaProducer(bootstrap_servers=env["KAFKA_SERVERS"])
for id in itertools.count(1):
    events.send("orders", json.dumps({"id": id, "quantity": 1}).encode())
    if id % 100 == 0:
        logging.info("published %d orders", id)
    time.sleep(0.07)
