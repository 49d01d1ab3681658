"""Child processes that cannot outlive their parent, and the life cycle that all servers share."""

import contextlib
import fcntl
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import IO, Self, TypeVar

import httpx

T = TypeVar("T")

# Far above the few seconds that a start takes, so that only a real failure reaches it on a busy machine.
PATIENCE = 180.0
# Below the range that the kernel gives to outgoing connections, which could take a stopped server's port.
PORTS = range(10_000, 32_000)
# A limited pool closes its spare connections, at times one that another thread has just been given.
UNLIMITED = httpx.Limits(max_connections=None, max_keepalive_connections=None)

# Proxy settings in the environment are not meant for loopback.
http = httpx.Client(trust_env=False, timeout=60, limits=UNLIMITED)
_given: set[int] = set()
_giving = threading.Lock()


@cache
def _reservations() -> IO[str]:
    """A lock on a byte of this file reserves the port of that number, until the process ends."""
    return Path(tempfile.gettempdir(), f"inquest-ports-{os.getuid()}").open("a")


def free_port() -> int:
    """A loopback port that is free, and that no running process, such as another test worker, has been given."""
    while True:
        port = random.SystemRandom().choice(PORTS)
        with _giving, socket.socket() as probe, contextlib.suppress(OSError):
            if port not in _given:
                # Reserved first: a probe of another's port could hold it just as its server starts.
                fcntl.lockf(_reservations(), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
                probe.bind(("127.0.0.1", port))
                _given.add(port)
                return port


def wait_for(condition: Callable[[], T | None], what: str, *, timeout: float = PATIENCE, every: float = 0.25) -> T:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout:g} s for {what}.")
        time.sleep(every)
    return value


class Process:
    """A running program, run in the folder of `log`, which takes its output. With no log, read `popen.stdout`.

    Beside it a shell waits on a pipe from this process. However this process ends, even by SIGKILL, the pipe closes
    and the shell kills the program and its children. Each gets a process group and not a session, because Linux
    shares the CPU out by session, where `nice` has no effect.
    """

    def __init__(self, command: Sequence[str | Path], log: Path | None, env: Mapping[str, str] | None = None) -> None:
        with log.open("ab") if log else contextlib.nullcontext(subprocess.PIPE) as output:
            self.popen = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=log.parent if log else None,
                env=env,
                process_group=0,
            )
        self.log = log
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -KILL -{self.popen.pid} 2>/dev/null"],
            stdin=subprocess.PIPE,
            process_group=0,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self, grace: float = 0) -> int:
        """Ends the program and returns its exit code. With `grace`, it first gets SIGTERM and that many seconds."""
        if grace:
            self.popen.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.popen.wait(grace)
        if self._guard.returncode is None:
            self._guard.communicate()
        return self.popen.wait()


class Server:
    """A program that answers on `url`. A subclass gives its `command`, and the path that says when it is ready."""

    ready_path = "/"

    def __init__(self) -> None:
        self.name = type(self).__name__.lower()
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.address}"
        self.folder = Path(tempfile.mkdtemp(prefix=f"inquest-{self.name}-"))
        self.log = self.folder / "log"
        self.process: Process | None = None

    def command(self) -> Sequence[str | Path]:
        raise NotImplementedError

    def environment(self) -> dict[str, str]:
        return dict(os.environ)

    def ready(self) -> bool:
        return http.get(self.url + self.ready_path).is_success

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self, *, wait: bool = True) -> None:
        if self.process is None:
            self.process = Process(self.command(), self.log, self.environment())
        if wait:
            wait_for(self._is_up, f"{self.name} to start", every=0.1)

    def stop(self, grace: float = 0) -> int | None:
        """Kills it, or with `grace` asks first, and returns its exit code. Its ports and data stay."""
        process, self.process = self.process, None
        return process.stop(grace) if process else None

    def restart(self) -> None:
        self.stop()
        self.start()

    def signal(self, number: signal.Signals) -> None:
        """SIGSTOP makes a server hang, and SIGCONT brings it back."""
        assert self.process, f"{self.name} is not running"
        self.process.popen.send_signal(number)

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def _is_up(self) -> bool:
        assert self.process
        if (code := self.process.popen.poll()) is not None:
            raise RuntimeError(f"{self.name} ended with exit code {code}:\n{self.output()[-3000:]}")
        try:
            return self.ready()
        except (httpx.TransportError, OSError):
            return False


class OnPath(Server):
    """A server that conda-forge does not package. It runs where one of `programs` is on PATH."""

    programs: tuple[str, ...]

    @classmethod
    def find(cls) -> str | None:
        return next(filter(None, map(shutil.which, cls.programs)), None)

    @classmethod
    def program(cls) -> str:
        if found := cls.find():
            return found
        raise FileNotFoundError(f"{' or '.join(cls.programs)} is not on PATH.")
