import json
import re
import sys
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from lab.servers import Operator
from lab.servers.process import http, wait_for

NOW = datetime.now(UTC).replace(microsecond=0)


def settings(**values):
    return {f"INQUEST_{name.upper()}": v if isinstance(v, str) else json.dumps(v) for name, v in values.items()}


def serve_investigations(cluster):
    """The API server publishes a schema some time after it is ready, and again after each restart."""
    cluster.install_crds()
    wait_for(lambda: "apis/inquest.dev/v1alpha1" in cluster.get("/openapi/v3")["paths"], "the schema")


class Scripted(Operator):
    def __init__(self, cluster, kubeconfig=None, **values):
        env = {"GATES": str(cluster.folder), **settings(**values)}
        program = (sys.executable, Path(__file__).with_name("scripted.py"))
        super().__init__(cluster, env=env, program=program, kubeconfig=kubeconfig)
        self.log.touch()  # the fixture has installed the CRD

    def calls(self, namespace, what):
        """The services for which the agent has done `what`, in order."""
        file = self.folder / "calls"
        rows = [line.split() for line in file.read_text().splitlines()] if file.exists() else []
        return [service for where, service, did in rows if (where, did) == (namespace, what)]


class Space:
    """The Investigations of one namespace."""

    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name
        self.path = f"/apis/inquest.dev/v1alpha1/namespaces/{name}/investigations"

    def create(self, name, symptom="", labels=None, **spec):
        body = {"apiVersion": "inquest.dev/v1alpha1", "kind": "Investigation"}
        body |= {"metadata": {"name": name, "labels": labels}, "spec": {"service": name, "symptom": symptom, **spec}}
        return self.cluster.request("POST", self.path, body)

    def all(self):
        return self.cluster.get(self.path)["items"]

    def status(self, name):
        return self.cluster.get(f"{self.path}/{name}").get("status", {})

    def until(self, name, holds):
        def status():
            return now if holds(now := self.status(name)) else None

        return wait_for(status, f"the status of {name}", every=0.1)

    def reaches(self, name, phase):
        return self.until(name, lambda status: status.get("phase") == phase)

    def ended(self, name):
        return self.until(name, lambda status: "finishedAt" in status.get("workflow", {}))

    def reviewed(self):
        """All of them, once each has ended, has no alert left to follow up, and has been announced."""

        def done():
            items = self.all()
            statuses = [each.get("status", {}) for each in items]
            busy = re.search(r'"state": "(Asked|Waiting|Pending)"|"provisional"', json.dumps(statuses))
            return not busy and all("finishedAt" in status.get("workflow", {}) for status in statuses) and items

        return wait_for(done, f"the alerts of {self.name} to be answered", every=0.1)

    def settle(self):
        """Once a new Investigation has ended, the operator has seen all that came before it."""
        self.create("marker", "healthy")
        self.ended("marker")
        self.cluster.request("DELETE", f"{self.path}/marker")

    def edit(self, name, **metadata):
        self.cluster.request("PATCH", f"{self.path}/{name}", {"metadata": metadata})

    def set_status(self, name, **status):
        self.cluster.request("PATCH", f"{self.path}/{name}/status", {"status": status})

    def release(self, name):
        (self.cluster.folder / f"{self.name}.{name}").touch()

    def events(self, name, reason=None):
        listed = self.cluster.get(f"/api/v1/namespaces/{self.name}/events", fieldSelector=f"involvedObject.name={name}")
        return [event for event in listed["items"] if reason in (None, event["reason"])]

    def kubectl(self, *arguments):
        return self.cluster.kubectl("-n", self.name, *arguments)


def alert(name="HighErrorRate", at=0, ended=None, notes=None, **labels):
    """An alert as Alertmanager sends it. Times are minutes from an hour ago."""

    def time(minutes):
        return (NOW + timedelta(minutes=minutes - 60)).isoformat()

    return {
        "status": "firing" if ended is None else "resolved",
        "labels": {"alertname": name, **labels},
        "annotations": notes or {},
        "startsAt": time(at),
        "endsAt": "0001-01-01T00:00:00Z" if ended is None else time(ended),
    }


def post(operator, *alerts, **extra):
    headers = {"Authorization": f"Bearer {operator.token}"}
    return http.post(operator.webhook, json={"version": "4", "alerts": alerts, **extra}, headers=headers)


def metric(operator, series):
    lines = http.get(f"{operator.url}/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(series))


class Receiver(ThreadingHTTPServer):
    """Stands in for Slack and for a plain webhook. It answers `code`, and keeps what it accepted."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url, self.code, self.tries, self.taken = f"http://127.0.0.1:{self.server_port}", 200, 0, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, code = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.code
            self.server.tries += 1
            if code == 200:
                self.server.taken.append((self.path, self.headers, body))
            self.send_response(code)
            self.end_headers()

        def log_message(self, *_):
            pass

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
