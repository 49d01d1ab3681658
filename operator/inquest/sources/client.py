"""What every back end's client does: credentials, deadlines, size limits, retries, and a cap on the load.

Inquest runs when the cluster is sick, so it must not finish a back end off. All runs share one client for each back
end. It holds a fixed number of requests open at most, and after a few failures in a row it only probes now and then.
A subclass for each library sends the requests.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import orjson
import pyarrow as pa
from tenacity import Retrying, retry_if_exception, stop_after_attempt, stop_before_delay, wait_chain, wait_fixed

from inquest.errors import SourceError
from inquest.evidence.redaction import redact
from inquest.settings.sources import Backend, Limits
from inquest.sources.access import Access, from_settings, without_credentials
from inquest.sources.priority import PRIORITY

MAX_BYTES = 32 << 20  # Holds a trace of 20,000 spans or a page of 500 large pods, and parses in under a second.
PAUSES = (0.1, 0.4)  # Before each retry: enough for a dropped connection, too little to hold up a verdict.
BUSY = (429, 502, 503, 504)
FAILURES = 3  # In a row, after which a back end counts as down.
REST = 3.0  # Seconds between probes of one that is down; less than the verifier's poll, so each poll may probe.
IDLE = 30.0  # Seconds after which a connection is not used again: a load balancer may have dropped it without a word.
HEADERS = {"User-Agent": "inquest", "Accept-Encoding": "identity"}  # Compression costs a sick back end more than bytes.


class Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closable)
T = TypeVar("T")
R = TypeVar("R")
Params = Mapping[str, Any]


class Refusal(SourceError):
    """The back end answered with an error status."""

    def __init__(self, message: str, status: int, reason: str, details: Any = None) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason
        self.details = details
        """Kubernetes names the object and the causes here."""


class TooLarge(SourceError):
    """The answer passed the size limit."""


class Broken(Exception):
    """How a transport says that a connection failed, or could not be made."""

    def __init__(self, cause: BaseException, *, connected: bool) -> None:
        super().__init__(redact(str(cause)).rstrip(".") or type(cause).__name__)
        self.connected = connected


class Unreachable(SourceError):
    """There was no answer."""

    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message)
        self.cause = cause


class Attempt(NamedTuple, Generic[C]):
    """What a transport needs to send one request."""

    connection: C
    access: Access
    timeout: float


class Client(ABC, Generic[C]):
    def __init__(self, name: str, url: str, limits: Limits, access: Callable[[], Access], advice: str = "") -> None:
        self.name, self.section, self.url = name, name.split()[0].lower(), without_credentials(url)
        self._limits, self._access, self._advice = limits, access, advice
        self._slots = threading.BoundedSemaphore(limits.concurrency)
        self._pool = ThreadPoolExecutor(limits.concurrency, f"inquest-{self.section}")
        self._lock = threading.Lock()
        self._connected: tuple[object, C] | None = None
        self._failures, self._failure, self._resting_until = 0, "", 0.0
        self._closed = False
        self.max_bytes = MAX_BYTES

    @classmethod
    def to(cls, name: str, backend: Backend) -> Self:
        return cls(name, str(backend.url), backend, partial(from_settings, name.lower(), backend))

    def call(self, send: Callable[[Attempt[C]], T]) -> T:
        """Sends a read when it has its turn, and again after a failure that may pass."""
        PRIORITY.give_way()
        deadline = time.monotonic() + self._limits.timeout
        if not self._slots.acquire(timeout=self._limits.timeout):
            raise self._too_slow()
        try:
            self._admit()
            return self._retry(partial(self.once, send, deadline), deadline)
        finally:
            self._slots.release()

    def once(self, send: Callable[[Attempt[C]], T], deadline: float | None = None) -> T:
        access, timeout = self._access(), self._limits.timeout
        connection = self._connection(access)
        if deadline is not None:  # A request that queued for a while still gets time to be answered.
            timeout = max(deadline - time.monotonic(), timeout / 2)
        try:
            return send(Attempt(connection, access, timeout))
        except TimeoutError as error:
            raise self._too_slow() from error
        except Broken as error:
            raise self._unreachable(error) from error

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

    def decode(self, body: bytes) -> Any:
        with self.parsing():
            return orjson.loads(body)

    def close(self) -> None:
        """Reads that are queued or still to come fail at once. The idle threads end when the client is collected."""
        self._closed = True
        if self._connected:
            self._connected[1].close()

    def _retry(self, send: Callable[[], T], deadline: float) -> T:
        def may_pass(error: BaseException) -> bool:
            return _is_down(error) and not isinstance(error.__cause__, TimeoutError) and self._failures < FAILURES

        try:
            result = Retrying(
                retry=retry_if_exception(may_pass),
                wait=wait_chain(*map(wait_fixed, (*PAUSES, 0))),
                stop=stop_after_attempt(len(PAUSES) + 1) | stop_before_delay(deadline - time.monotonic()),
                reraise=True,
            )(send)
        except (Refusal, Unreachable) as failure:
            with self._lock:
                self._failures, self._failure = self._failures + 1 if _is_down(failure) else 0, str(failure)
                self._resting_until = time.monotonic() + REST
            raise
        self._failures = 0
        return result

    def _admit(self) -> None:
        if self._closed:
            raise SourceError(f"{self.name} was not read, because Inquest is stopping.")
        with self._lock:
            if self._failures >= FAILURES:
                if time.monotonic() < self._resting_until:
                    raise SourceError(self._failure)
                self._resting_until = time.monotonic() + REST

    def _body(self, status: int, chunks: Iterable[bytes], attempt: Attempt[C]) -> bytes:
        """The body of a success, read within the limits of size and time."""
        body, deadline = bytearray(), time.monotonic() + attempt.timeout + self._limits.timeout / 2
        for chunk in chunks:
            body += chunk
            if len(body) > self.max_bytes:
                raise TooLarge(f"An answer from {self.name} passed {self.max_bytes >> 20} MiB, and was left out.")
            if time.monotonic() > deadline:
                raise TimeoutError
        if not 200 <= status < 300:
            raise self._refusal(status, body[:4000].decode(errors="replace"), attempt.access)
        return bytes(body)

    def _connection(self, access: Access) -> C:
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

    @abstractmethod
    def _connect(self, access: Access) -> C:
        """The library's pool of connections. It is made anew when a certificate changes."""

    def _check(self, *settings: str) -> str:
        return self._advice or f"Check {' or '.join(f'{self.section}.{setting}' for setting in settings)}."

    def _too_slow(self) -> SourceError:
        message = f"{self.name} did not answer within {self._limits.timeout:g} s ({self.section}.timeout)."
        return Unreachable(message, "timed out")

    def _unreachable(self, error: Broken) -> SourceError:
        cause, settings = str(error), ["url"]
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            settings = ["tls_config.server_name" if "mismatch" in cause else "tls_config.ca_file"]
        elif self.url.startswith("https") and ("ALERT" in cause or error.connected):
            settings = ["tls_config.cert_file", "url"]
        return Unreachable(f"{self.name} at {self.url} cannot be reached: {cause}. {self._check(*settings)}", cause)

    def _refusal(self, status: int, body: str, access: Access) -> Refusal:
        details = None
        try:
            answer = orjson.loads(body)
            details = answer.get("details")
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
        elif (status == 404 and not self._advice) or 300 <= status < 400:
            hint = self._check("url")
        message = f"{self.name} answered {status}: {reason or 'no reason given'}. {hint}".strip()
        return Refusal(message, status, reason, details)


def _is_down(error: BaseException) -> bool:
    return isinstance(error, Unreachable) or (isinstance(error, Refusal) and error.status in BUSY)


def succeeded(results: Iterable[R | SourceError]) -> list[R]:
    """The results of `Client.each`, if none failed."""
    values = []
    for result in results:
        if isinstance(result, SourceError):
            raise result
        values.append(result)
    return values
