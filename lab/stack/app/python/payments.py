"""The outside API, over TLS. The file /tmp/mode breaks it: `hang`, `expired`, or the status of 80% of the answers."""

import random
import socket
import ssl
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MODE = Path("/tmp/mode")


def context(certificate: str) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(f"/tls/{certificate}.pem")
    return tls


class Server(ThreadingHTTPServer):
    valid, expired = context("valid"), context("expired")

    def finish_request(self, request: socket.socket, address: tuple[str, int]) -> None:
        tls = self.expired if MODE.read_text() == "expired" else self.valid
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), tls.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, address)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        mode = MODE.read_text()
        time.sleep(60 if mode == "hang" else random.uniform(0.04, 0.12))
        self.send_response(int(mode) if mode.isdigit() and random.random() < 0.8 else 200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")


MODE.touch()
Server(("", 443), Handler).serve_forever()
