"""The shop's front, which calls one service for each page."""

from common import env  # isort: split

from typing import Any

import requests
from flask import Flask, abort, request
from prometheus_flask_exporter import PrometheusMetrics

TIMEOUT = float(env.get("HTTP_TIMEOUT", 5))
RETRIES = int(env.get("HTTP_RETRIES", 0))

app = Flask("web")
PrometheusMetrics(app, group_by="url_rule").start_http_server(9464)
http = requests.Session()
http.headers["X-Api-Key"] = env["INTERNAL_API_KEY"]
http.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=32))


def call(method: str, service: str, path: str, retries: int = RETRIES, **options: Any) -> object:
    try:
        reply = http.request(method, env[f"{service.upper()}_URL"] + path, timeout=TIMEOUT, **options)
    except requests.Timeout:
        if method != "GET" or not retries:
            raise
        app.logger.warning("GET %s timed out, retrying", path)
        return call(method, service, path, retries - 1, **options)
    if 400 <= reply.status_code < 500:
        abort(reply.status_code)
    reply.raise_for_status()
    return reply.json()


@app.get("/healthz")
def healthz() -> object:
    return "ok"


@app.get("/products")
def products() -> object:
    return call("GET", "catalog", "/products")


@app.get("/products/<int:id>")
def product(id: int) -> object:
    return call("GET", "catalog", f"/products/{id}")


@app.get("/search")
def search() -> object:
    return call("GET", "catalog", "/search", params=request.args)


@app.get("/account/orders")
def history() -> object:
    return call("GET", "orders", "/orders", params=request.args)


@app.post("/checkout")
def checkout() -> object:
    return call("POST", "orders", "/orders", json=request.json), 201


@app.get("/stock/<int:id>")
def stock(id: int) -> object:
    return call("GET", "inventory", f"/stock/{id}", params=request.args)


@app.get("/delivery")
def delivery() -> object:
    return call("GET", "shipping", "/quote", params=request.args)


@app.post("/upload")
def upload() -> object:
    """Holds a gunicorn thread for as long as the client takes to send its body."""
    return {"bytes": len(request.get_data())}
