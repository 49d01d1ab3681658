"""A full recording: all that there is to read of one incident, whatever an investigation would choose.

`python -m lab.stack.record NAMESPACE SPEC OPENED FOLDER` is started at the page. It is a process of its own, so that
its work does not delay the users' threads.
"""

import sys
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np

from inquest.evidence.recording import Recorder
from inquest.evidence.tables import Window
from inquest.resource.spec import Spec
from inquest.settings import load
from inquest.sources.live import Backends

AFTER = 60.0
"""Seconds that are recorded after the page."""
SLICE = 60.0
"""A read's sample has a fixed size, so short reads make a dense one."""
ARRIVAL = 10.0
"""Seconds within which a span gets through the SDK's and the collector's batches."""


def record(namespace: str, spec: Spec, opened: float, folder: Path) -> None:
    assert spec.started_at
    paged = spec.started_at.timestamp()
    with closing(Backends(load(None))) as backends:
        recorder = Recorder(backends.source(namespace, paged))
        recorder.state()
        edges = np.linspace(opened, paged, round((paged - opened) / SLICE) + 1).tolist()
        before = [Window(*pair) for pair in pairwise(edges)]
        for window in reversed(before):  # At once, since the kubelet keeps only a crashing container's last runs.
            recorder.read(window, ("logs",))
        _sleep_until(paged + AFTER)
        recorder.state(paged + AFTER)
        whole = Window(opened, recorder.now())
        recorder.read(after := Window(paged, whole.end), ("logs",))
        _sleep_until(whole.end + ARRIVAL)
        for window in (*before, after):
            recorder.read(window, ("spans",))
        recorder.read(whole, ("metrics",))
        recorder.history(whole)
        recorder.recording(spec, None).save(folder)


def _sleep_until(moment: float) -> None:
    time.sleep(max(moment - time.time(), 0))


if __name__ == "__main__":
    record(sys.argv[1], Spec.model_validate_json(sys.argv[2]), float(sys.argv[3]), Path(sys.argv[4]))
