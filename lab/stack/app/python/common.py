"""What every service shares. Import it first: it starts OpenTelemetry's instrumentation, after gunicorn's fork."""

import logging
import os
from typing import Any

from opentelemetry.instrumentation.auto_instrumentation import initialize

initialize()
logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s [%(name)s] %(message)s")
logging.getLogger("kafka").setLevel(logging.WARNING)

env = os.environ
RELEASE = env["RELEASE"]
"""Baked into the image, so that a rollout changes nothing but the tag."""


def database(host: str = "DB_HOST", **options: Any) -> Any:
    import sqlalchemy  # The instrumentation must have wrapped it first.

    url = f"postgresql+psycopg2://{env['DB_USER']}:{env['DB_PASSWORD']}@{env[host]}:5432/shop"
    return sqlalchemy.create_engine(url, connect_args={"connect_timeout": 5}, **options)


def rows(engine: Any, sql: str, **values: object) -> list[dict[str, Any]]:
    from sqlalchemy import text

    with engine.connect() as connection:
        return [dict(row) for row in connection.execute(text(sql), values).mappings()]


def internal_api(name: str) -> Any:
    from flask import Flask, request

    app = Flask(name)
    app.add_url_rule("/healthz", "healthz", lambda: "ok")

    @app.before_request
    def authenticate() -> object:
        if request.path != "/healthz" and request.headers.get("X-Api-Key") != env["INTERNAL_API_KEY"]:
            app.logger.warning("rejected request from %s: invalid API key", request.remote_addr)
            return {"error": "unauthorized"}, 401
        return None

    return app
