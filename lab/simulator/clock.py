"""A recording played as if it were happening, on a clock that is moved by hand, so that waiting costs nothing."""

from collections.abc import Collection
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence.recording import Recording
from inquest.evidence.source import Past
from inquest.evidence.tables import TELEMETRY, Evidence, Table, Window


class Unfolding:
    """A live source that knows only what had happened by `clock`."""

    live = True

    def __init__(self, recording: Recording, clock: float) -> None:
        self._recording, self.clock = recording, clock
        self.namespace, self.cite = recording.namespace, recording.cite

    def now(self) -> float:
        return self.clock

    def read(
        self, window: Window, tables: Collection[Table] = TELEMETRY, focus: Collection[str] | None = None
    ) -> Evidence:
        evidence = Past(self._recording, self.clock).read(window, tables, focus)
        started = evidence.spans["time"].cast(pa.int64()).to_numpy() / 1e6
        ended = started + evidence.spans["duration"].to_numpy() <= self.clock
        return replace(evidence, spans=evidence.spans.filter(ended))

    def history(self, window: Window) -> Evidence:
        return Past(self._recording, self.clock).history(window)

    def metric(self, name: str, promql: str, window: Window) -> Evidence:
        return Past(self._recording, self.clock).metric(name, promql, window)

    def state(self, not_before: float | None = None) -> Evidence:
        first, objects = self._recording.state(), self._recording.evidence.objects
        if not_before is None:
            return first
        taken = objects["time"].cast(pa.int64()).to_numpy() / 1e6
        known = objects.filter((taken >= not_before) & (taken <= self.clock))
        if not len(known):
            return Evidence()
        return replace(first, objects=known.filter(pc.equal(known["time"], pc.max(known["time"]))))
