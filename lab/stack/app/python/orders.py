"""Takes orders: charges the outside API, writes to PostgreSQL, and queues the work that follows."""

from common import RELEASE, database, env, internal_api, rows  # isort: split

import json
import time

import requests
from flask import abort, request
from sqlalchemy import text
from tasks import send_receipt

INSERT = "INSERT INTO orders (customer_id, product_id, status) VALUES (:customer, :product, 'paid') RETURNING id"

app = internal_api("orders")
db = database(pool_size=5, max_overflow=5, pool_timeout=3, pool_pre_ping=True)
replica = database("DB_REPLICA_HOST", pool_pre_ping=True) if "DB_REPLICA_HOST" in env else None
leaked = []
events = None
if "KAFKA_SERVERS" in env:
    from kafka import KafkaProducer

    events = KafkaProducer(bootstrap_servers=env["KAFKA_SERVERS"], max_block_ms=3000)
if RELEASE == "1.6.0":  # The bug: it needs a setting that nobody added.
    TAX_URL = env["TAX_SERVICE_URL"]


@app.get("/orders")
def history() -> object:
    found = rows(replica or db, "SELECT * FROM orders WHERE customer_id = :customer", **request.args)
    if RELEASE == "1.5.0":  # The bug: most notes are null.
        for order in found:
            order["note"] = order["note"].strip()
    return found


@app.post("/orders")
def create() -> object:
    order = request.json
    if order.get("coupon"):  # The bug: the connection never goes back to the pool.
        leaked.append(connection := db.connect())
        connection.execute(text("SELECT 1"))
    key = {"X-Api-Key": env["INTERNAL_API_KEY"]}
    product = requests.get(f"{env['CATALOG_URL']}/products/{order['product']}", headers=key, timeout=3)
    if 400 <= product.status_code < 500:
        abort(product.status_code)
    product.raise_for_status()
    charge = {"amount": product.json()["price"]}
    requests.post(f"{env['PAYMENTS_URL']}/v1/charges", json=charge, timeout=4).raise_for_status()
    with db.begin() as connection:
        id = connection.scalar(text(INSERT), order)
    send_receipt.delay(id, order.get("name", "customer"))
    if events:
        events.send("orders", json.dumps({"id": id, "quantity": order.get("quantity", 1)}).encode())
    app.logger.info("order %s created", id)
    return (read_back(id) if replica else {"id": id}), 201


def read_back(id: int) -> object:
    for _ in range(10):
        if found := rows(replica, "SELECT * FROM orders WHERE id = :id", id=id):
            return found[0]
        time.sleep(0.05)
    raise LookupError(f"order {id} not found")
