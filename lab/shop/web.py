"""The least HTTP that the shop needs. Over a hundred of its processes share two cores, so it works on bare
sockets, which cost less than asyncio's streams.

Each request has a connection of its own, so that a change to a Service shows on the very next call.
"""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus

Headers = Mapping[str, str]
Handler = Callable[[str, Headers, bytes], Awaitable[tuple[int, bytes]]]
"""Takes a route such as `GET /cart`, the headers in lower case, and the body; gives a status and a body."""


@contextmanager
def serve(handler: Handler, host: str, port: int) -> Iterator[None]:
    loop, answering = asyncio.get_running_loop(), set[asyncio.Task[None]]()

    async def answer(connection: socket.socket) -> None:
        with connection, suppress(OSError):
            connection.setblocking(False)
            first, headers, body = await _read(connection)
            status, reply = await handler(first.rsplit(" ", 1)[0], headers, body)
            await loop.sock_sendall(connection, _message(f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", {}, reply))

    def accept() -> None:
        with suppress(OSError):
            answering.add(task := loop.create_task(answer(listener.accept()[0])))
            task.add_done_callback(answering.discard)

    with socket.create_server((host, port), backlog=256) as listener:
        listener.setblocking(False)
        loop.add_reader(listener, accept)
        try:
            yield
        finally:
            loop.remove_reader(listener)


async def request(host: str, port: int, route: str, headers: Headers, body: bytes = b"") -> int:
    """Sends one request and gives its status. Raises OSError if there is no answer."""
    loop = asyncio.get_running_loop()
    with socket.socket() as connection:
        connection.setblocking(False)
        await loop.sock_connect(connection, (host, port))
        await loop.sock_sendall(connection, _message(f"{route} HTTP/1.1", {"host": host, **headers}, body))
        return int((await _read(connection))[0].split()[1])


def _message(first: str, headers: Headers, body: bytes) -> bytes:
    fields = {"content-type": "text/plain; version=0.0.4", **headers, "content-length": len(body)}
    lines = [first, *(f"{name}: {value}" for name, value in fields.items()), "connection: close", "", ""]
    return "\r\n".join(lines).encode() + body


async def _read(connection: socket.socket) -> tuple[str, Headers, bytes]:
    async def more() -> bytes:
        if chunk := await asyncio.get_running_loop().sock_recv(connection, 1 << 16):
            return chunk
        raise ConnectionResetError

    data = await more()
    while b"\r\n\r\n" not in data:
        data += await more()
    head, _, body = data.partition(b"\r\n\r\n")
    first, *lines = head.decode().split("\r\n")
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    while len(body) < int(headers.get("content-length", 0)):
        body += await more()
    return first, headers, body
