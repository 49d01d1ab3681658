"""Stand-ins for servers that cannot be installed, and for faults that real ones cannot be made to show."""

import base64
import json
import re
import threading
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import httpx


class Request(NamedTuple):
    path: str
    query: dict
    headers: dict


class StandIn(ThreadingHTTPServer):
    """Answers each GET with `answer(request)`: a body, or a status and a body. An iterator is sent piece by piece."""

    request_queue_size = 64

    def __init__(self, answer, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.requests, self.closing = answer, [], threading.Event()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients that hang up are part of the tests."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        request = Request(url.path, dict(parse_qsl(url.query)), self.headers)
        self.server.requests.append(request)
        answer = self.server.answer(request)
        status, body = answer if isinstance(answer, tuple) else (200, answer)
        body = json.dumps(body) if isinstance(body, dict | list) else body
        self.send_response(status)
        self.end_headers()
        with suppress(OSError):
            for piece in [body] if isinstance(body, str | bytes) else body:
                self.wfile.write(piece.encode() if isinstance(piece, str) else piece)

    def log_message(self, *_):
        pass


def forward(request, url):
    answer = httpx.get(url + request.path, params=request.query, trust_env=False, verify=False, timeout=60)
    return answer.status_code, answer.content


def attributes(pairs):
    return [{"key": key, "value": {"stringValue": value}} for key, value in pairs]


def otlp(spans, *, proto=False):
    """Zipkin spans as OTLP's resource spans. With `proto`, as protobuf's JSON has them: base64 ids and named enums."""

    def identifier(text):
        return base64.b64encode(bytes.fromhex(text)).decode() if proto else text

    def convert(span):
        tags = dict(span["tags"])
        failed = tags.pop("error", None)
        resource = {key: tags.pop(key) for key in list(tags) if key.startswith("k8s.")}
        body = {
            "traceId": identifier(span["traceId"]),
            "spanId": identifier(span["id"]),
            **({"parentSpanId": identifier(span["parentId"])} if "parentId" in span else {}),
            "name": span["name"],
            "kind": f"SPAN_KIND_{span['kind']}" if proto else {"SERVER": 2, "CLIENT": 3}[span["kind"]],
            "startTimeUnixNano": str(span["timestamp"] * 1000),
            "endTimeUnixNano": str((span["timestamp"] + span["duration"]) * 1000),
            "attributes": attributes(tags.items()),
            "status": {"code": "STATUS_CODE_ERROR" if proto else 2} if failed else {},
        }
        service = ("service.name", span["localEndpoint"]["serviceName"])
        return {"resource": {"attributes": attributes([service, *resource.items()])}, "scopeSpans": [{"spans": [body]}]}

    return [convert(span) for span in spans]


class Traces:
    def __init__(self):
        self.spans = []

    def write(self, spans):
        self.spans += spans

    def services(self):
        return sorted({span["localEndpoint"]["serviceName"] for span in self.spans})

    def operations(self, service):
        return sorted({span["name"] for span in self.spans if span["localEndpoint"]["serviceName"] == service})

    def find(self, service, start, end, tags, limit, operation=None, slower=0):
        hits = [
            span
            for span in sorted(self.spans, key=lambda span: -span["timestamp"])
            if span["localEndpoint"]["serviceName"] == service
            and start <= span["timestamp"] / 1e6 <= end
            and tags.items() <= span["tags"].items()
            and operation in (None, span["name"])
            and span["duration"] >= slower * 1e6
        ]
        return list(dict.fromkeys(span["traceId"] for span in hits))[:limit]

    def of(self, traces):
        return [span for span in self.spans if span["traceId"] in traces]


class Jaeger2(Traces):
    """Jaeger's apiv3/http_gateway.go. Before 2.19 it knows only snake_case, and ignores attributes."""

    def __init__(self, *, current):
        super().__init__()
        self.current = current

    def __call__(self, request):
        if request.path == "/api/v3/services":
            return {"services": self.services()}
        if request.path == "/api/v3/operations":
            names = self.operations(request.query["service"])
            return {"operations": [{"name": name, "spanKind": "server"} for name in names]}
        if request.path != "/api/v3/traces":
            return 404, "404 page not found"
        names = ("serviceName", "startTimeMin", "startTimeMax", "searchDepth")
        names = names if self.current else ("service_name", "start_time_min", "start_time_max", "num_traces")
        older = ("service_name", "start_time_min", "start_time_max", "num_traces")  # They remain as aliases.
        pairs = zip(names, older, strict=True)
        service, *times, depth = (
            request.query.get(f"query.{new}") or request.query[f"query.{old}"] for new, old in pairs
        )
        tags = json.loads(request.query.get("query.attributes", "{}")) if self.current else {}
        names = ("operationName", "durationMin") if self.current else ("operation_name", "duration_min")
        operation, slower = (request.query.get(f"query.{name}") for name in names)
        start, end = (datetime.fromisoformat(time).timestamp() for time in times)
        found = self.find(service, start, end, tags, int(depth), operation, float((slower or "0s")[:-1]))
        if not found:
            return 404, {"error": {"httpCode": 404, "message": "No traces found"}}
        return {"result": {"resourceSpans": otlp(self.of(found))}}


class Tempo(Traces):
    """Tempo's modules/frontend: a search gives summaries, whose ids lose their leading zeros."""

    def __call__(self, request):
        if request.path == "/api/v2/search/tag/resource.service.name/values":
            return {"tagValues": [{"type": "string", "value": name} for name in self.services()]}
        if request.path == "/api/v2/search/tag/name/values":
            names = self.operations(json.loads(re.search(STRING, request.query["q"])[0]))
            return {"tagValues": [{"type": "string", "value": name} for name in names]}
        if request.path == "/api/search":
            tags = {
                key: json.loads(value)
                for key, value in re.findall(rf"resource\.([\w.]+)=({STRING})", request.query["q"])
            }
            start, end, limit = (int(request.query[key]) for key in ("start", "end", "limit"))
            traceql = request.query["q"]
            tags |= {"error": "true"} if "status=error" in traceql else {}
            name, slower = re.search(rf" name=({STRING})", traceql), re.search(r"duration>=(\d+)ms", traceql)
            conditions = name and json.loads(name[1]), int(slower[1]) / 1000 if slower else 0
            found = self.find(tags.pop("service.name"), start, end, tags, limit, *conditions)
            summaries = [{"traceID": trace.lstrip("0")} for trace in found]
            return {"traces": summaries, "metrics": {"completedJobs": 1, "totalJobs": 1}}
        spans = self.of([request.path.removeprefix("/api/traces/").rjust(32, "0")])
        return {"batches": otlp(spans, proto=True)} if spans else (404, "")


STRING = r'"(?:[^"\\]|\\.)*"'


class Loki:
    """The part of Loki's API that Inquest uses. The same tests run against a real Loki where there is one."""

    def __init__(self, metadata=()):
        """The labels named in `metadata` are structured metadata: they come with the lines, and cannot select them."""
        self.streams, self.metadata = [], metadata

    def _indexed(self, labels):
        return {name: value for name, value in labels.items() if name not in self.metadata}

    def write(self, streams):
        self.streams += [(labels, [(round(at * 1e6) * 1000, line) for at, line in lines]) for labels, lines in streams]

    def __call__(self, request):
        selector, pipeline = re.fullmatch(
            rf'(\{{(?:{STRING}|[^"])*?\}})(.*)', request.query.get("query", "{}")
        ).groups()
        matchers = re.findall(rf"(\w+)(=~|=)({STRING})", selector)

        def passes(line, labels):
            for stage, argument in re.findall(rf"(\|=|\|~|line_format) ({STRING})", pipeline):
                text, fields = json.loads(argument), labels | {"__line__": line}
                if stage == "line_format":
                    line = re.sub(r"\{\{\.?(\w+)\}\}", lambda name, fields=fields: fields.get(name[1], ""), text)
                elif not re.search(text if stage == "|~" else re.escape(text), line):
                    return False
            return True

        streams = [
            (labels, lines)
            for labels, lines in self.streams
            if all(
                re.fullmatch(
                    json.loads(value) if op == "=~" else re.escape(json.loads(value)),
                    self._indexed(labels).get(name, ""),
                )
                for name, op, value in matchers
            )
        ]
        path = request.path.removeprefix("/loki/api/v1/")
        if path == "labels":
            return {
                "status": "success",
                "data": sorted({name for labels, _ in streams for name in self._indexed(labels)}),
            }
        if path.startswith("label/"):
            values = sorted({labels.get(path.split("/")[1], "") for labels, _ in streams} - {""})
            return {"status": "success", **({"data": values} if values else {})}
        start, end, limit = (int(request.query[key]) for key in ("start", "end", "limit"))
        if limit > 5000:
            return 400, "max entries limit per query exceeded"
        entries = [
            (at, line, index)
            for index, (labels, lines) in enumerate(streams)
            for at, line in lines
            if start <= at < end and passes(line, labels)
        ]
        newest = sorted(entries, reverse=True)[:limit]
        result = [
            {"stream": labels, "values": values}
            for index, (labels, _) in enumerate(streams)
            if (values := [[str(at), line] for at, line, owner in newest if owner == index])
        ]
        return {"status": "success", "data": {"resultType": "streams", "result": result}}


class Kubelet:
    """A kubelet's /containerLogs, to stand behind a real API server."""

    def __init__(self):
        self.logs = {}

    def __call__(self, request):
        query, pod = request.query, request.path.split("/")[3]
        since = datetime.fromisoformat(query["sinceTime"]).timestamp() if "sinceTime" in query else 0
        lines = [(at, line) for at, line in self.logs.get((pod, query.get("previous") == "true"), []) if at >= since]
        stamp = "%Y-%m-%dT%H:%M:%S.%f000Z " if query.get("timestamps") == "true" else ""
        lines = lines[-int(query.get("tailLines", 0)) :]
        text = "".join(f"{datetime.fromtimestamp(at, UTC).strftime(stamp)}{line}\n" for at, line in lines)
        return text.encode()[: int(query["limitBytes"]) if "limitBytes" in query else None]
