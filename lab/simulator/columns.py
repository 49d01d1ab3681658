"""Arrays of the simulation as columns of a recording."""

from string import Formatter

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


def render(world: World, rng: np.random.Generator, template: str, time: Floats) -> pa.Array:
    """The template once for each time. `{id}` stands for an identifier and `{n}` for a small number."""
    count = len(time)
    parts: list[str | pa.Array] = [pa.repeat("", count)]
    for text, name, _, _ in Formatter().parse(template):
        parts.append(text)
        if name == "time":
            stamp = times(world, time).cast(pa.timestamp("ms"), safe=False).cast(pa.string())
            parts += [pc.binary_replace_slice(stamp, 10, 11, "T"), "Z"]
        elif name == "id":
            parts.append(hexadecimal(rng.integers(1, 2**63, count), 8))
        elif name == "n":
            parts.append(pa.array(rng.integers(1, 10, count)).cast(pa.string()))
    return pc.binary_join_element_wise(*parts, "")


def of_pods(world: World, pod: Ints) -> dict[str, pa.Array]:
    """The columns that say where each row comes from."""
    return {
        "service": pa.array([pod.service for pod in world.pods]).take(pod),
        "pod": pa.array([pod.name for pod in world.pods]).take(pod),
        "node": pa.array([pod.node for pod in world.pods]).take(pod),
        "namespace": pa.repeat(NAMESPACE, len(pod)),
    }
