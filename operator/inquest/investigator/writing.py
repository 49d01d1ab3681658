"""A write to the Kubernetes API, on the client that the sources read with."""

from typing import Any

import httpx
import orjson

from inquest.sources.http import Client


def write(client: Client, method: str, path: str, body: Any) -> Any:
    """Sent once, as a write may not be safe to repeat. Raises `Refusal` for an error status."""
    access = client._access()
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    try:
        response = client._connection(access).request(
            method,
            client.url + path,
            content=orjson.dumps(body),
            headers={**access.headers, "Content-Type": kind},
            timeout=client._limits.timeout,
            extensions={"sni_hostname": access.tls.server_name} if access.tls.server_name else None,
        )
    except httpx.HTTPError as error:
        raise client._unreachable(error) from error
    if not response.is_success:
        raise client._refusal(response.status_code, response.text[:4000], access)
    return response.json()
