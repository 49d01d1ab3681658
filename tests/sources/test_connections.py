"""Getting in, and staying polite to a back end that is sick."""

import base64
import gzip
import json
import os
import socket
import ssl
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import pytest
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from pydantic import ValidationError

from inquest.errors import SourceError
from inquest.evidence.tables import Window
from inquest.settings.sources import SourceSettings
from inquest.sources import client
from lab.servers import Loki
from lab.servers.certificates import self_signed
from lab.servers.process import free_port, wait_for
from tests.sources.standins import forward
from tests.sources.support import calls, column, everything, gaps, kubeconfig

NO_SERVICES = {"services": []}
EMPTY = {"status": "success", "data": {"result": []}}


def spans(backends):
    return backends.source("shop").read(Window(time.time() - 100, time.time()), ["spans"])


def test_a_store_under_a_prefix_that_needs_a_tenant(connect, serve, prometheus, name, end):
    def mimir(request):
        if not request.path.startswith("/prometheus/api/v1/"):
            return 404, "404 page not found"
        if request.headers["X-Scope-OrgID"] != "team":
            return 401, "no org id"
        return forward(request._replace(path=request.path.removeprefix("/prometheus")), prometheus.url)

    def read(**settings):
        return connect(prometheus=settings).source(name).read(Window(end - 60, end), ["metrics"])

    prometheus.write([calls(name, "cart", 3, end)])
    url = serve(mimir).url
    assert column(read(url=f" {url}/prometheus/ ", tenant="team").metrics, "service") == {"cart"}
    assert gaps(read(url=f"{url}/prometheus")).endswith("Check prometheus.tenant.")
    assert gaps(read(url=url, tenant="team")).endswith("Check prometheus.url.")


@pytest.mark.skipif(not Loki.find(), reason="loki is not on PATH")
def test_real_loki_with_tenants(connect, name, end):
    with Loki(tenants=True) as loki:
        loki.write([({"namespace": name, "pod": "cart-0"}, [(end - 5, "paid")])], tenant="team")
        right, wrong, none = (
            connect(loki={"url": loki.url, "tenant": tenant}).source(name).read(Window(end - 60, end), ["logs"])
            for tenant in ("team", "other", None)
        )
    assert column(right.logs, "line") == {"paid"}
    assert "loki.tenant" in gaps(wrong)
    assert "loki.tenant" in gaps(none)


def test_a_token_file_may_rotate(connect, serve, tmp_path):
    server, file = serve(lambda _: (404, "")), tmp_path / "token"
    backends = connect(jaeger={"url": server.url, "authorization": {"credentials_file": file}})
    assert "jaeger.authorization.credentials_file" in gaps(spans(backends))
    for token in ("first", "second"):
        file.write_text(f"\ufeff{token}\r\n")
        spans(backends)
        assert server.requests[-1].headers["Authorization"] == f"Bearer {token}"


@pytest.mark.parametrize("in_url", [False, True])
def test_a_password_is_sent_and_never_repeated(connect, serve, caplog, in_url):
    caplog.set_level("INFO")
    server = serve(lambda request: (401, f"refused {request.headers['Authorization']}"))
    basic = {"url": server.url, "basic_auth": {"username": "me", "password": "hunter@2"}}
    backends = connect(jaeger={"url": server.url.replace("//", "//me:hunter%402@")} if in_url else basic)
    evidence, sent = spans(backends), base64.b64encode(b"me:hunter@2").decode()
    assert server.requests[0].headers["Authorization"] == f"Basic {sent}"
    assert "jaeger.basic_auth" in gaps(evidence)
    shown = f"{everything(evidence)} {caplog.text} {backends.source('shop').cite('spans', 'a', '', Window(0, 1))}"
    assert "hunter" not in shown
    assert sent not in shown


@pytest.fixture(params=["jaeger", "prometheus", "kubernetes"])
def section(request):
    """One back end for each library that sends requests."""
    return request.param


@pytest.fixture
def ask(connect, section, tmp_path):
    """Sends one request, and gives what went wrong, if anything."""

    def ask(url, **settings):
        try:
            if section == "kubernetes":
                connect(kubeconfig(tmp_path, {"server": url}), kubernetes=settings).kubernetes.api.json("/")
            elif section == "prometheus":
                connect(prometheus={"url": url, **settings}).prometheus.api.instant("1", 0)
            else:
                connect(jaeger={"url": url, **settings}).traces.client.json("/")
        except SourceError as error:
            return str(error)
        return ""

    return ask


@pytest.mark.parametrize("section", ["jaeger", "prometheus"])
def test_a_private_authority_and_a_client_certificate(ask, section, serve, tmp_path):
    certificate, key = self_signed(tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    url = serve(lambda _: EMPTY, tls=tls).url

    def problem(**config):
        return ask(url, tls_config=config)

    own = {"cert_file": certificate, "key_file": key}
    assert problem(ca_file=certificate, **own) == ""
    assert problem(insecure_skip_verify=True, **own) == ""
    assert f"{section}.tls_config.ca_file" in problem(**own)
    assert f"{section}.tls_config.cert_file" in problem(ca_file=certificate)
    assert f"{section}.tls_config.server_name" in problem(ca_file=certificate, server_name="other", **own)
    assert "absent: No such file" in problem(ca_file=tmp_path / "absent")


def test_a_cluster_whose_certificate_fails_the_strict_checks_is_reached(connect, serve, tmp_path, monkeypatch):
    """Older EKS clusters' have no authority key identifier, which urllib3 demands from Python 3.13 on."""
    authority, key = self_signed(tmp_path)
    issuer = x509.load_pem_x509_certificate(authority.read_bytes())
    secret = serialization.load_pem_private_key(key.read_bytes(), None)
    subject, dates = x509.Name.from_rfc4514_string("CN=api"), (issuer.not_valid_before_utc, issuer.not_valid_after_utc)
    for file, name, extension in (
        (authority, issuer.subject, x509.BasicConstraints(ca=True, path_length=None)),
        (leaf := tmp_path / "leaf.crt", subject, x509.SubjectAlternativeName([x509.DNSName("api")])),
    ):
        builder = x509.CertificateBuilder(issuer.subject, name, secret.public_key(), 1 + (file is leaf), *dates)
        signed = builder.add_extension(extension, critical=file is authority).sign(secret, hashes.SHA256())
        file.write_bytes(signed.public_bytes(serialization.Encoding.PEM))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(leaf, key)
    url = serve(lambda _: EMPTY, tls=tls).url
    strict = partial(urllib3.util.create_urllib3_context, verify_flags=ssl.VERIFY_X509_STRICT)
    monkeypatch.setattr(urllib3.connection, "create_urllib3_context", strict)
    with pytest.raises(urllib3.exceptions.SSLError, match="Missing Authority Key Identifier"):
        urllib3.PoolManager(ca_certs=authority, server_hostname="api", retries=False).request("GET", url)

    cluster = {"server": url, "certificate-authority": str(authority), "tls-server-name": "api"}
    assert connect(kubeconfig(tmp_path, cluster)).kubernetes.api.json("/") == EMPTY
    with pytest.raises(SourceError, match="CERTIFICATE_VERIFY_FAILED"):
        connect(kubeconfig(tmp_path, cluster | {"tls-server-name": "other"})).kubernetes.api.json("/")


def test_the_proxy_of_the_environment_is_used_unless_the_host_is_exempt(ask, serve, monkeypatch):
    proxy, server = serve(lambda _: EMPTY), serve(lambda _: EMPTY)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:secret@"))
    assert ask(server.url) == ""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert ask(server.url) == ""
    assert [each.headers["Proxy-Authorization"] for each in proxy.requests] == ["Basic bWU6c2VjcmV0"]
    assert len(server.requests) == 1


@pytest.mark.parametrize("url", ["jaeger:16686", "ftp://jaeger", "http://", "http://jaeger:port", "http://a b"])
def test_a_bad_address_is_refused(url):
    with pytest.raises(ValidationError, match="should be an address"):
        SourceSettings(jaeger={"url": url})


def test_sources_that_are_unset_or_down_are_gaps(connect):
    window, nowhere = Window(time.time() - 60, time.time()), {"url": f"http://127.0.0.1:{free_port()}"}
    unset = connect().source("shop").read(window)
    assert [(gap.table, gap.unset) for gap in unset.gaps] == [("metrics", True), ("spans", True), ("logs", True)]
    down = connect(prometheus=nowhere, jaeger=nowhere, loki=nowhere).source("shop").read(window)
    assert [gap.message.rpartition(" ")[2] for gap in down.gaps] == ["prometheus.url.", "jaeger.url.", "loki.url."]
    assert not down.coverage


@pytest.mark.parametrize("body", ["<html>Sign in</html>", "[]", "null", '{"services": 3}'])
def test_another_program_at_the_address_is_a_gap(connect, serve, body):
    other = {"url": serve(lambda _: body).url}
    evidence = connect(prometheus=other, jaeger=other, loki=other).source("shop").read(Window(0, time.time()))
    # Jaeger answers a wrong base path with its own web page, so its gap says more.
    wanted = ("is not what", "base path" if "<html>" in body else "is not what", "is not what")
    assert [part in gap.message for part, gap in zip(wanted, evidence.gaps, strict=True)] == [True] * 3


def test_a_hiccup_is_retried(ask, serve):
    answers = [EMPTY, (429, "busy"), (503, "starting")]
    assert (ask(serve(lambda _: answers.pop()).url), answers) == ("", [])


def test_an_endless_answer_is_dropped(ask, serve):
    assert "passed 32 MiB" in ask(serve(lambda _: iter(lambda: b" " * 2**20, None)).url)


@pytest.mark.parametrize("trickle", [False, True])
def test_a_hanging_back_end_is_a_gap_and_the_others_are_read(connect, serve, prometheus, name, end, trickle):
    def hang(_):
        while not server.closing.wait(0.05):
            yield b" " if trickle else b""

    server = serve(hang)
    prometheus.write([calls(name, "cart", 3, end)])
    backends = connect(prometheus={"url": prometheus.url}, jaeger={"url": server.url, "timeout": 0.3})
    evidence = backends.source(name).read(Window(end - 60, end), ["metrics", "spans"])
    assert column(evidence.metrics, "service") == {"cart"}
    assert gaps(evidence) == "Jaeger did not answer within 0.3 s (jaeger.timeout)."


def test_a_back_end_that_is_down_is_left_alone_and_then_tried_again(connect, serve, monkeypatch):
    monkeypatch.setattr(client, "PAUSES", (0, 0))
    monkeypatch.setattr(client, "REST", 600)
    server = serve(lambda _: (503, "overloaded"))
    backends = connect(jaeger={"url": server.url})
    assert all("overloaded" in gaps(spans(backends)) for _ in range(50))
    assert len(server.requests) == 3 * client.FAILURES

    monkeypatch.setattr(client, "REST", 0.3)
    backends = connect(jaeger={"url": server.url})
    assert all(spans(backends).gaps for _ in range(5))
    server.answer = lambda _: NO_SERVICES
    wait_for(lambda: not spans(backends).gaps, "the back end to be tried again")


def test_all_runs_share_one_cap_on_open_requests(connect, serve):
    lock, held, most = threading.Lock(), [], []

    def slow(request):
        with lock:
            held.append(request)
            most.append(len(held))
        time.sleep(0.03)
        held.pop()
        return {"services": ["cart"]} if request.path.endswith("services") else {}

    backends = connect(jaeger={"url": serve(slow).url, "concurrency": 2})
    with ThreadPoolExecutor(8) as runs:
        assert not any(evidence.gaps for evidence in runs.map(spans, [backends] * 8))
    assert (len(most) > 32, max(most)) == (True, 2)


@contextmanager
def raw_server(pieces, pause=0.0):
    """Sends these bytes to its first client, headers and all."""

    def answer():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.recv(65536)
            for piece in pieces:
                connection.sendall(piece)
                time.sleep(pause)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize("start", [b"Server: ", b"Content-Length: 99999\r\n\r\n"], ids=["headers", "body"])
def test_an_answer_that_trickles_is_given_up(ask, start):
    with raw_server([b"HTTP/1.1 200 OK\r\n" + start, *[b"x"] * 50_000], pause=0.05) as url:
        assert "did not answer within 0.5 s" in ask(url, timeout=0.5)


def test_an_answer_that_breaks_off_is_not_taken_for_whole(ask, monkeypatch):
    monkeypatch.setattr(client, "PAUSES", ())
    with raw_server([b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n", json.dumps(EMPTY).encode()]) as url:
        assert "cannot be reached" in ask(url)


def test_a_redirect_is_not_followed(ask, serve):
    elsewhere = serve(lambda _: EMPTY)
    with raw_server([f"HTTP/1.1 302 Found\r\nLocation: {elsewhere.url}\r\nContent-Length: 0\r\n\r\n".encode()]) as url:
        assert "answered 302" in ask(url)
    assert not elsewhere.requests


def test_a_compressed_answer_is_unpacked_only_up_to_the_limit(ask, monkeypatch):
    monkeypatch.setattr(client, "MAX_BYTES", 1 << 20)
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n"
    with raw_server([head, gzip.compress(json.dumps(EMPTY).encode())]) as url:
        assert ask(url) == ""
    with raw_server([head, gzip.compress(bytes(50 << 20))]) as url:
        tracemalloc.start()
        problem = ask(url)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert ("passed 1 MiB" in problem, peak < 10 << 20) == (True, True)
