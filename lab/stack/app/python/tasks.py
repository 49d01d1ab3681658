"""Celery's task, which orders queues and the worker runs."""

from common import database, env  # isort: split

import logging
import threading
import time

from celery import Celery
from sqlalchemy import text

app = Celery("tasks", broker=env["BROKER_URL"])
db = database(pool_pre_ping=True)
log = logging.getLogger("tasks")
template = threading.Lock()


@app.task
def send_receipt(id: int, name: str) -> None:
    with template:
        if name == "":  # The bug: it takes the lock twice, and stops without a word.
            template.acquire()
    while True:
        try:
            f"Dear {name}".encode("ascii")
            break
        except UnicodeError:  # The bug: it retries for ever, so one bad message blocks the queue.
            log.exception("could not render the receipt of order %s, retrying", id)
            time.sleep(2)
    with db.begin() as connection:
        connection.execute(text("UPDATE orders SET status = 'sent' WHERE id = :id"), {"id": id})
