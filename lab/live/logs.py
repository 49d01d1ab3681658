"""Loki on the node, where one is on PATH, and a shipper that follows the shops' log files as Alloy would."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import httpx

from lab.live import node
from lab.servers import Loki
from lab.servers.loki import Stream


@contextmanager
def loki() -> Iterator[str | None]:
    """Gives the address at which pods reach it, or None."""
    if not Loki.find():
        yield None
        return
    server, stop = Loki(), threading.Event()
    file = server.folder / "loki.yaml"
    config = json.loads(file.read_text())
    config["server"]["http_listen_address"] = "0.0.0.0"
    file.write_text(json.dumps(config))

    def ship() -> None:
        offsets: dict[Path, int] = {}
        unsent: list[Stream] = []
        while not stop.wait(1):
            unsent += _new_lines(offsets)
            with suppress(RuntimeError, httpx.HTTPError):  # Loki is busy. The lines go with the next batch.
                if unsent:
                    server.write(unsent)
                    unsent.clear()

    with server:
        shipper = threading.Thread(target=ship)
        shipper.start()
        try:
            yield f"http://{node.ADDRESS}:{server.port}"
        finally:
            stop.set()
            shipper.join()


def _new_lines(offsets: dict[Path, int]) -> Iterator[Stream]:
    with suppress(FileNotFoundError):  # A pod has just gone. The other files are read next time.
        for path in node.POD_LOGS.glob("shop-*/*/*.log"):
            if path.stat().st_size == offsets.setdefault(path, 0):
                continue
            with path.open("rb") as file:
                file.seek(offsets[path])
                whole = [line for line in file if line.endswith(b"\n")]
            offsets[path] += sum(map(len, whole))
            namespace, pod, _ = path.parents[1].name.split("_")
            labels = {"namespace": namespace, "pod": pod, "container": path.parent.name, "app": path.parent.name}
            rows = (line.decode().removesuffix("\n").split(" ", 3) for line in whole)
            yield labels, [(datetime.fromisoformat(time).timestamp(), text) for time, _, _, text in rows]
