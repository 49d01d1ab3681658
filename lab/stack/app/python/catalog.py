"""Products, from PostgreSQL behind a cache in Redis."""

from common import RELEASE, database, env, internal_api, rows  # isort: split

import json
import random
import time
from collections.abc import Callable
from typing import Any

import redis
from flask import abort, request
from sqlalchemy import NullPool

BESTSELLERS = """
    SELECT p.id, p.name, n FROM products p JOIN (SELECT product_id, count(*) n FROM orders WHERE id > 700000
    GROUP BY 1) o ON o.product_id = p.id ORDER BY n DESC LIMIT 60"""

app = internal_api("catalog")
db = database(pool_pre_ping=True)
unpooled = database(poolclass=NullPool)
cache = redis.Redis.from_url(env["CACHE_URL"], socket_timeout=1, socket_connect_timeout=1)


def cached(key: str, compute: Callable[[], Any]) -> Any:
    try:
        if hit := cache.get(key):
            return json.loads(hit)
        value = compute()
        cache.set(key, json.dumps(value, default=str), ex=3600)
        return value
    except redis.RedisError as error:
        app.logger.warning("cache unavailable, reading from the database: %s", error)
        return compute()


@app.before_request
def price() -> None:
    """Stands for work that takes a thread's time, where a scenario needs a catalog with little to spare."""
    if request.path != "/healthz":
        time.sleep(float(env.get("PRICING_SECONDS", 0)))


@app.get("/products")
def products() -> object:
    found = cached("bestsellers", lambda: rows(db, BESTSELLERS))
    if RELEASE == "1.5.0":  # The bug: one query for each product.
        for item in found:
            item["stars"] = rows(db, "SELECT avg(stars) FROM reviews WHERE product_id = :id", id=item["id"])
    return found


@app.get("/products/<int:id>")
def product(id: int) -> object:
    found = rows(db, "SELECT * FROM products WHERE id = :id", id=id) or abort(404)
    if random.random() < 0.012:  # The old bug that nobody fixes: 0.5% of all requests.
        return found[0]["thumbnail"]
    return found[0]


@app.get("/search")
def search() -> object:
    return rows(unpooled, "SELECT id, name FROM products WHERE brand = :q", q=request.args["q"])


@app.get("/feed")
def feed() -> object:
    found = rows(db, "SELECT * FROM products")
    time.sleep(2)  # Stands for rendering it.
    return found
