"""Arrays of the simulation as columns of a recording."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence.tables import TIME
from lab.simulator.world import NAMESPACE, Floats, Ints, World


def times(world: World, time: Floats) -> pa.Array:
    return pa.array(np.rint((world.epoch + time) * 1e6).astype(np.int64), TIME)


def hexadecimal(ids: Ints, digits: int = 16) -> pa.Array:
    """Identifiers of 8, 16 or 32 digits, null for 0."""
    words = np.column_stack([ids * 0x5851F42D4C957F2D, ids]).view(np.uint8)[:, 16 - digits // 2 :]
    text = pa.py_buffer(words.tobytes().hex().encode())
    strings = pa.StringArray.from_buffers(
        len(ids), pa.py_buffer(np.arange(len(ids) + 1, dtype=np.int32) * digits), text
    )
    return pc.if_else(ids == 0, None, strings)


def of_pods(world: World, pod: Ints) -> dict[str, pa.Array]:
    """The columns that say where each row comes from."""
    return {
        "service": pa.array([pod.service for pod in world.pods]).take(pod),
        "pod": pa.array([pod.name for pod in world.pods]).take(pod),
        "node": pa.array([pod.node for pod in world.pods]).take(pod),
        "namespace": pa.repeat(NAMESPACE, len(pod)),
    }
