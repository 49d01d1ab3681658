"""The two endpoints of a kubelet that others read: container logs for the API server, and usage for Prometheus."""

import ssl
import sys
import time
from collections.abc import Mapping
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from lab.demo.container import stamp
from lab.demo.running import Pod
from lab.servers import free_port


class KubeletApi(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, pods: Mapping[tuple[str, str], Pod], certificate: Path, key: Path) -> None:
        super().__init__(("127.0.0.1", free_port()), Handler)
        self.pods = pods
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def handle_error(self, *_: object) -> None:
        if not isinstance(sys.exception(), OSError):  # A client may hang up at any time.
            raise

    def logs(self, namespace: str, pod: str, name: str, options: Mapping[str, str]) -> tuple[int, bytes]:
        if (namespace, pod) not in self.pods:
            return 404, f'pod "{pod}" does not exist'.encode()
        container = self.pods[namespace, pod].containers[name]
        lines = container.previous_lines if options.get("previous") == "true" else container.lines
        if lines is None:
            return 400, f'previous terminated container "{name}" in pod "{pod}" not found'.encode()
        since = time.time() - float(options.get("sinceSeconds", "inf"))
        if "sinceTime" in options:
            since = datetime.fromisoformat(options["sinceTime"]).timestamp()
        lines = lines[max(len(lines) - int(options.get("tailLines", len(lines))), 0) :]
        dated = options.get("timestamps") == "true"
        text = "".join(
            f"{stamp(at, 'microseconds')[:-1]}000Z {line}\n" if dated else f"{line}\n"
            for at, line in lines
            if at >= since
        )
        return 200, text.encode()[: int(options.get("limitBytes", sys.maxsize))]

    def usage(self) -> bytes:
        lines = []
        for pod in list(self.pods.values()):
            for container in pod.containers.values():
                if usage := container.usage():
                    labels = f'{{namespace="{pod.namespace}",pod="{pod.name}",container="{container.name}"}}'
                    lines.append(f"container_cpu_usage_seconds_total{labels} {usage[0]}\n")
                    lines.append(f"container_memory_working_set_bytes{labels} {usage[1]}\n")
        return "".join(lines).encode()


class Handler(BaseHTTPRequestHandler):
    server: KubeletApi
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        match url.path.strip("/").split("/"):
            case ["containerLogs", namespace, pod, container]:
                status, body = self.server.logs(namespace, pod, container, dict(parse_qsl(url.query)))
            case ["metrics", "cadvisor"]:
                status, body = 200, self.server.usage()
            case _:
                status, body = 404, b""
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
