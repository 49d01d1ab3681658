"""A container, played by a plain process. Its state, exit code, restarts, log and usage are that process's own."""

import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from lab.servers import ROOT, Process, free_port
from lab.servers.kubernetes import Object

Line = tuple[float, str]

# The kubelet's own back-off: the first restart is immediate, and later ones wait from 10 s up to five minutes.
FIRST_BACK_OFF, LAST_BACK_OFF = 10, 300


def stamp(at: float | None = None, timespec: str = "seconds") -> str:
    return datetime.fromtimestamp(at or time.time(), UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


class Container(threading.Thread):
    """Runs the spec's `command`, with this Python for `python`, and restarts it until it is stopped."""

    def __init__(
        self,
        spec: Object,
        env: Mapping[str, str],
        on_change: Callable[["Container"], None],
        on_line: Callable[["Container", Line], None],
    ) -> None:
        super().__init__(name=spec["name"], daemon=True)
        self.spec, self._on_change, self._on_line = spec, on_change, on_line
        self.port, self.admin_port = free_port(), free_port()
        self._env = {
            "PYTHONPATH": str(ROOT),
            "PYTHONUNBUFFERED": "1",
            "LISTEN_PORT": str(self.port),
            "ADMIN_PORT": str(self.admin_port),
            **env,
            **{variable["name"]: variable["value"] for variable in spec.get("env", [])},
        }
        self.lines: list[Line] = []
        self.previous_lines: list[Line] | None = None
        self.status: Object = {"name": self.name, "image": spec["image"], "imageID": "", "restartCount": 0}
        self.status |= {"ready": False, "started": False, "state": {"waiting": {"reason": "ContainerCreating"}}}
        self._process: Process | None = None
        self._reason = "Error"
        self._stopped = threading.Event()

    def run(self) -> None:
        back_off = 0
        while not self._stopped.is_set():
            ended = self._run_once()
            self.previous_lines = self.lines
            message = f"back-off {back_off}s restarting failed container={self.name}"
            waiting = {"waiting": {"reason": "CrashLoopBackOff", "message": message}}
            self._report(ready=False, started=False, state=waiting if back_off else ended, lastState=ended)
            self._stopped.wait(back_off)
            back_off = min(back_off * 2 or FIRST_BACK_OFF, LAST_BACK_OFF)
            self.status["restartCount"] += 1

    def kill(self, reason: str = "Error") -> None:
        self._reason = reason
        if self._process:
            self._process.popen.kill()

    def stop(self) -> None:
        self._stopped.set()
        while self.is_alive():
            self.kill()
            self.join(0.1)

    def usage(self) -> tuple[float, int] | None:
        """CPU seconds so far and resident bytes, or None while nothing runs."""
        try:
            folder = Path(f"/proc/{self._process and self._process.popen.pid}")
            nanoseconds, pages = (
                (folder / "schedstat").read_text().split()[0],
                (folder / "statm").read_text().split()[1],
            )
        except OSError:
            return None
        return int(nanoseconds) / 1e9, int(pages) * os.sysconf("SC_PAGE_SIZE")

    def _run_once(self) -> Object:
        # -S skips site-packages, which the shop does not need, and halves the time to start.
        program, *arguments = self.spec["command"]
        command = [sys.executable, "-S", *arguments] if program == "python" else [program, *arguments]
        started, self.lines, self._reason = stamp(), [], "Error"
        with Process(command, None, self._env) as self._process:
            popen = self._process.popen
            reader = threading.Thread(target=self._read, args=[popen.stdout], daemon=True)
            reader.start()
            while popen.poll() is None and not self._serving():
                time.sleep(0.2)
            if popen.poll() is None:
                self._report(ready=True, started=True, state={"running": {"startedAt": started}})
            code = popen.wait()
        reader.join()
        return {
            "terminated": {
                "exitCode": code if code >= 0 else 128 - code,
                "reason": self._reason if code else "Completed",
                "startedAt": started,
                "finishedAt": stamp(),
            }
        }

    def _serving(self) -> bool:
        if "readinessProbe" not in self.spec:
            return True
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _read(self, output: IO[bytes]) -> None:
        with output:
            for raw in output:
                self.lines.append(line := (time.time(), raw.decode(errors="replace").rstrip("\n")))
                self._on_line(self, line)

    def _report(self, **change: object) -> None:
        self.status |= change
        if not self._stopped.is_set():
            self._on_change(self)
