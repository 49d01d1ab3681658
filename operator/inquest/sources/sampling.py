"""A store answers a capped search with its newest matches, so a sample is taken slice by slice."""

from inquest.evidence.tables import Window

SLICES = 4
SHORTEST_SLICE = 5.0  # Seconds. In less, the newest matches stand for all.


def slices(window: Window, most: int = SLICES) -> list[Window]:
    count = int(min(max(window.seconds // SHORTEST_SLICE, 1), most))
    edges = [window.start + window.seconds * index / count for index in range(count)]
    return [Window(start, end) for start, end in zip(edges, [*edges[1:], window.end], strict=True)]
