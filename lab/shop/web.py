"""The least HTTP that the shop needs. Over a hundred of its processes share two cores, so it imports no library.

Each request has a connection of its own, so that a change to a Service shows on the very next call.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from http import HTTPStatus

Headers = Mapping[str, str]
Handler = Callable[[str, Headers, bytes], Awaitable[tuple[int, bytes]]]
"""Takes a route such as `GET /cart`, the headers in lower case, and the body; gives a status and a body."""


async def serve(handler: Handler, host: str, port: int) -> asyncio.Server:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            first, headers, body = await _read(reader)
            status, reply = await handler(first.rsplit(" ", 1)[0], headers, body)
            writer.write(_message(f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", {}, reply))
        writer.close()

    return await asyncio.start_server(answer, host, port, backlog=256)


async def request(host: str, port: int, route: str, headers: Headers, body: bytes = b"") -> int:
    """Sends one request and gives its status. Raises OSError if there is no answer."""
    reader, writer = await asyncio.open_connection(host, port)
    try:
        writer.write(_message(f"{route} HTTP/1.1", {"host": host, **headers}, body))
        return int((await _read(reader))[0].split()[1])
    finally:
        writer.close()


def _message(first: str, headers: Headers, body: bytes) -> bytes:
    fields = {"content-type": "text/plain; version=0.0.4", **headers, "content-length": len(body)}
    lines = [first, *(f"{name}: {value}" for name, value in fields.items()), "connection: close", "", ""]
    return "\r\n".join(lines).encode() + body


async def _read(reader: asyncio.StreamReader) -> tuple[str, Headers, bytes]:
    try:
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().rstrip().split("\r\n")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        return first, headers, await reader.readexactly(int(headers.get("content-length", 0)))
    except asyncio.IncompleteReadError as error:
        raise ConnectionResetError from error
