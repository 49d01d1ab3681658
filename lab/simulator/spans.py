"""The traffic's spans as a table, with the attributes that OpenTelemetry's HTTP instrumentation sets."""

import numpy as np
import pyarrow as pa

from inquest.evidence.tables import conform
from lab.simulator.columns import hexadecimal, of_pods, render, times
from lab.simulator.sampling import Sample
from lab.simulator.traffic import Status, Traffic
from lab.simulator.world import Floats, Ints, World


def table(world: World, traffic: Traffic, sample: Sample) -> pa.Table:
    """The spans that ended while the collector lived and the recording ran, in the order of their starts."""
    batches = traffic.spans
    rows = ((*batch.requests, batch.parent, batch.end, batch.error, batch.status) for batch in batches)
    start, pod, trace, span, parent, end, error, status = (np.concatenate(column) for column in zip(*rows, strict=True))
    kept = np.flatnonzero((end < min(world.collector_died, world.end)) & sample.keeps(start, trace))
    kept = kept[np.argsort(start[kept])]
    batch = np.repeat(np.arange(len(batches)), [len(batch.end) for batch in batches])[kept]
    statuses = list(traffic.statuses)
    columns = {
        "time": times(world, start[kept]),
        "duration": (end - start)[kept],
        "trace_id": hexadecimal(trace[kept], 32),
        "span_id": hexadecimal(span[kept]),
        "parent_id": hexadecimal(parent[kept]),
        "operation": pa.array([each.operation for each in batches]).take(batch),
        "kind": pa.array(["client" if each.peer else "server" for each in batches]).take(batch),
        "peer": pa.array([each.peer for each in batches]).take(batch),
        "error": error[kept],
        # Only a server knows the template that a path matched.
        "route": pa.array([None if each.peer else each.operation.split()[1] for each in batches]).take(batch),
        "code": pa.array([each.code for each in statuses]).take(status[kept]),
        "exception": pa.array([each.exception for each in statuses], pa.string()).take(status[kept]),
        "message": _messages(world, statuses, status[kept], start[kept]),
        "version": pa.array([pod.revision.tag for pod in world.pods]).take(pod[kept]),
    }
    return conform("spans", pa.table(columns | of_pods(world, pod[kept])))


def _messages(world: World, statuses: list[Status], status: Ints, time: Floats) -> pa.Array:
    rng = np.random.default_rng(int(world.epoch))
    messages = np.full(len(status), None, object)
    for index, each in enumerate(statuses):
        if each.message:
            rows = status == index
            messages[rows] = render(world, rng, each.message, time[rows]).to_numpy(zero_copy_only=False)
    return pa.array(messages, pa.string())
