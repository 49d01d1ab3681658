"""One HTTP client for every back end: credentials, deadlines, size limits, and a cap on the load.

Inquest runs when the cluster is sick, so it must not finish a back end off. All runs share one client for each back
end. It holds a fixed number of requests open at most, and after a few failures in a row it only probes now and then.
"""

import base64
import ssl
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import httpx
import orjson
import pyarrow as pa
from pydantic import SecretStr

from inquest.errors import SourceError
from inquest.evidence.redaction import redact
from inquest.settings.sources import Backend, Limits, TlsConfig

MAX_BYTES = 32 << 20  # Holds a trace of 20,000 spans or a page of 500 large pods, and parses in under a second.
PAUSES = (0.1, 0.4)  # Before each retry: enough for a dropped connection, too little to hold up a verdict.
BUSY = (429, 502, 503, 504)
FAILURES = 3  # In a row, after which a back end counts as down.
REST = 3.0  # Seconds between probes of one that is down; less than the verifier's poll, so each poll may probe.

T = TypeVar("T")
R = TypeVar("R")
Params = Mapping[str, Any]


class Refusal(SourceError):
    """The back end answered with an error status."""

    def __init__(self, message: str, status: int, reason: str) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason


class TooLarge(SourceError):
    """The answer passed the size limit."""


class Access(NamedTuple):
    """What it takes to be let in, at this moment."""

    headers: dict[str, str]
    tls: TlsConfig
    proxy: str | None = None


class Client:
    def __init__(self, name: str, url: str, limits: Limits, access: Callable[[], Access], mend: str = "") -> None:
        self.name, self.section, self.url = name, name.split()[0].lower(), without_credentials(url)
        self._limits, self._access, self._mend = limits, access, mend
        self._slots = threading.BoundedSemaphore(limits.concurrency)
        self._pool = ThreadPoolExecutor(limits.concurrency, f"inquest-{self.section}")
        self._lock = threading.Lock()
        self._connected: tuple[object, httpx.Client] | None = None
        self._failures, self._failure, self._resting_until = 0, "", 0.0
        self._closed = False

    @classmethod
    def to(cls, name: str, backend: Backend) -> "Client":
        return cls(name, str(backend.url), backend, partial(_access, name.lower(), backend))

    def get(self, path: str, params: Params | None = None, *, headers: Params | None = None) -> bytes:
        deadline = time.monotonic() + self._limits.timeout
        if not self._slots.acquire(timeout=self._limits.timeout):
            raise self._too_slow()
        try:
            self._admit()
            return self._retry(partial(self._send, path, params, headers or {}, deadline), deadline)
        finally:
            self._slots.release()

    def json(self, path: str, params: Params | None = None, *, headers: Params | None = None) -> Any:
        body = self.get(path, params, headers=headers)
        with self.parsing():
            return orjson.loads(body)

    def write(self, method: str, path: str, body: Any) -> Any:
        """Sent once, as a write may not be safe to repeat."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        deadline = time.monotonic() + self._limits.timeout
        try:
            answer = self._send(path, None, {"Content-Type": kind}, deadline, method, orjson.dumps(body))
        except httpx.HTTPError as error:
            raise self._unreachable(error) from error
        with self.parsing():
            return orjson.loads(answer)

    def each(self, read: Callable[[T], R], items: Iterable[T]) -> list[R | SourceError]:
        """Reads concurrently, and gives each item's result or failure. `read` must not call `each` itself."""

        def attempt(item: T) -> R | SourceError:
            try:
                with self.parsing():
                    return read(item)
            except SourceError as error:
                return error.with_traceback(None)

        futures = [self._pool.submit(attempt, item) for item in items]
        # What is still queued after two timeouts is dropped, or a slow back end would build a backlog without end.
        for future in wait(futures, 2 * self._limits.timeout).not_done:
            future.cancel()
        return [self._too_slow() if future.cancelled() else future.result() for future in futures]

    @contextmanager
    def parsing(self) -> Iterator[None]:
        """Turns a surprise in the shape of an answer into a SourceError."""
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, pa.ArrowException) as error:
            raise SourceError(
                f"The answer from {self.url} is not what {self.name} sends ({type(error).__name__}). "
                f"{self._check('url')}"
            ) from error

    def close(self) -> None:
        """Reads that are queued or still to come fail at once. The idle threads end when the client is collected."""
        self._closed = True
        if self._connected:
            self._connected[1].close()

    def _retry(self, send: Callable[[], bytes], deadline: float) -> bytes:
        pauses = list(PAUSES)
        while True:
            try:
                body = send()
            except httpx.TimeoutException:
                failure, pauses = self._too_slow(), []
            except (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError) as error:
                failure = self._unreachable(error)
            except Refusal as refusal:
                if refusal.status not in BUSY:
                    self._failures = 0
                    raise
                failure = refusal
            else:
                self._failures = 0
                return body
            if not pauses or self._failures >= FAILURES or time.monotonic() + pauses[0] > deadline:
                with self._lock:
                    self._failures, self._failure = self._failures + 1, str(failure)
                    self._resting_until = time.monotonic() + REST
                raise failure
            time.sleep(pauses.pop(0))

    def _admit(self) -> None:
        if self._closed:
            raise SourceError(f"{self.name} was not read, because Inquest is stopping.")
        with self._lock:
            if self._failures >= FAILURES:
                if time.monotonic() < self._resting_until:
                    raise SourceError(self._failure)
                self._resting_until = time.monotonic() + REST

    def _send(
        self,
        path: str,
        params: Params | None,
        headers: Params,
        deadline: float,
        method: str = "GET",
        content: bytes | None = None,
    ) -> bytes:
        access = self._access()
        client, timeout = self._connection(access), max(deadline - time.monotonic(), self._limits.timeout / 2)
        request = client.build_request(
            method,
            self.url + path,
            content=content,
            params=params,
            headers={**access.headers, **headers},
            # A request that queued for a while still gets time to be answered.
            timeout=timeout,
            extensions={"sni_hostname": access.tls.server_name} if access.tls.server_name else None,
        )
        with closing(self._headers(client, request, timeout + self._limits.timeout / 2)) as response:
            body = bytearray()
            for chunk in _unpacked(response):
                body += chunk
                if len(body) > MAX_BYTES:
                    raise TooLarge(f"An answer from {self.name} passed {MAX_BYTES >> 20} MiB, and was left out.")
                if time.monotonic() > deadline + self._limits.timeout / 2:
                    raise httpx.ReadTimeout("trickling")
        if not response.is_success:
            raise self._refusal(response.status_code, body[:4000].decode(errors="replace"), access)
        return bytes(body)

    def _headers(self, client: httpx.Client, request: httpx.Request, seconds: float) -> httpx.Response:
        """httpx times each read, so headers that trickle could take for ever. Closing the client ends them."""

        def give_up() -> None:
            with self._lock:
                if self._connected and self._connected[1] is client:
                    self._connected = None
            client.close()

        watchdog = threading.Timer(seconds, give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            return client.send(request, stream=True)
        except (httpx.TransportError, RuntimeError) as error:
            if client.is_closed:
                raise httpx.ReadTimeout("trickling") from error
            raise
        finally:
            watchdog.cancel()

    def _connection(self, access: Access) -> httpx.Client:
        tls = access.tls
        try:
            version = [(file, file.stat().st_mtime_ns) for file in (tls.ca_file, tls.cert_file, tls.key_file) if file]
            with self._lock:
                if not self._connected or self._connected[0] != version:
                    # The old client is left to its open requests, and closes when it is collected.
                    self._connected = version, self._connect(access)
                return self._connected[1]
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else error
            raise SourceError(
                f"The certificates for {self.name} cannot be loaded ({cause}). {self._check('tls_config')}"
            ) from error

    def _connect(self, access: Access) -> httpx.Client:
        return httpx.Client(
            verify=tls_context(access.tls, self.url),
            proxy=access.proxy,
            # Compression would cost a sick back end more than the bytes do.
            headers={"User-Agent": "inquest", "Accept-Encoding": "identity"},
            limits=httpx.Limits(max_keepalive_connections=self._limits.concurrency, keepalive_expiry=30),
        )

    def _check(self, *settings: str) -> str:
        return self._mend or f"Check {' or '.join(f'{self.section}.{setting}' for setting in settings)}."

    def _too_slow(self) -> SourceError:
        return SourceError(f"{self.name} did not answer within {self._limits.timeout:g} s ({self.section}.timeout).")

    def _unreachable(self, error: Exception) -> SourceError:
        cause, settings = redact(str(error)) or type(error).__name__, ["url"]
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            settings = ["tls_config.server_name" if "mismatch" in cause else "tls_config.ca_file"]
        elif self.url.startswith("https") and ("ALERT" in cause or not isinstance(error, httpx.ConnectError)):
            settings = ["tls_config.cert_file", "url"]
        return SourceError(
            f"{self.name} at {self.url} cannot be reached: {cause.rstrip('.')}. {self._check(*settings)}"
        )

    def _refusal(self, status: int, body: str, access: Access) -> Refusal:
        try:
            answer = orjson.loads(body)
            error = answer.get("error") or answer.get("message") or body
            body = str(error.get("message") if isinstance(error, dict) else error)
        except (orjson.JSONDecodeError, AttributeError):
            pass
        for name, value in access.headers.items():  # Some proxies repeat what they were sent.
            if name != "X-Scope-OrgID" and len(secret := value.rpartition(" ")[2]) > 3:
                body = body.replace(secret, "[redacted]")
        reason = " ".join(redact(body).split())[:300].rstrip(".")
        hint = ""
        if status in (401, 403) or "org id" in reason.lower():
            tenant = "org id" in reason.lower() or "tenant" in reason.lower()
            hint = self._check("tenant") if tenant else self._check("authorization", "basic_auth", "tenant")
        elif (status == 404 and not self._mend) or 300 <= status < 400:
            hint = self._check("url")
        return Refusal(f"{self.name} answered {status}: {reason or 'no reason given'}. {hint}".strip(), status, reason)


def tls_context(tls: TlsConfig, url: str) -> ssl.SSLContext:
    """A given CA is trusted as kubectl trusts it. From Python 3.13 the default context refuses older clusters' CAs."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if tls.insecure_skip_verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif tls.ca_file:
        context.load_verify_locations(tls.ca_file)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    elif url.startswith("https"):
        context = httpx.create_ssl_context()
    if tls.cert_file:
        context.load_cert_chain(tls.cert_file, tls.key_file, password="")
    return context


def _unpacked(response: httpx.Response) -> Iterator[bytes]:
    """The body. Some proxies compress it unasked, and a small piece may then unpack to any size."""
    if response.headers.get("Content-Encoding", "").lower() not in ("gzip", "deflate"):
        yield from response.iter_raw()
        return
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
    for piece in response.iter_raw():
        try:
            yield unpacker.decompress(piece, MAX_BYTES + 1)
        except zlib.error as error:
            raise httpx.DecodingError(str(error)) from error
        if unpacker.eof:
            return


def without_credentials(url: str) -> str:
    return str(httpx.URL(url).copy_with(userinfo=b"")).rstrip("/")


def succeeded(results: Iterable[R | SourceError]) -> list[R]:
    """The results of `Client.each`, if none failed."""
    values = []
    for result in results:
        if isinstance(result, SourceError):
            raise result
        values.append(result)
    return values


def _access(section: str, backend: Backend) -> Access:
    token, basic, url = backend.authorization, backend.basic_auth, httpx.URL(str(backend.url))
    headers = {name: value.get_secret_value().strip() for name, value in backend.headers.items()}
    if backend.tenant:
        headers["X-Scope-OrgID"] = backend.tenant.strip()
    if credentials := _secret(token.credentials, token.credentials_file, f"{section}.authorization.credentials_file"):
        headers["Authorization"] = f"{token.type} {credentials}"
    elif user := basic.username or url.username:
        password = _secret(basic.password, basic.password_file, f"{section}.basic_auth.password_file") or url.password
        headers["Authorization"] = f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise SourceError(f"The {name} header in the {section} settings has a line break or a non-ASCII character.")
    return Access(headers, backend.tls_config)


def _secret(value: SecretStr | None, file: Path | None, setting: str) -> str:
    try:
        return (file.read_text("utf-8-sig") if file else value.get_secret_value() if value else "").strip()
    except (OSError, UnicodeError) as error:
        raise SourceError(f"{file} cannot be read as text ({type(error).__name__}). Check {setting}.") from error
