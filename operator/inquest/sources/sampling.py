"""A store answers a capped search with its newest matches, so a sample is taken slice by slice."""

from inquest.evidence.tables import Window

SLICES = 4
SHORTEST_SLICE = 5.0  # Seconds. In less, the newest matches stand for all.


def slices(window: Window, most: int = SLICES) -> list[Window]:
    count = int(min(max(window.seconds // SHORTEST_SLICE, 1), most))
    edges = [window.start + window.seconds * index / count for index in range(count)]
    return [Window(start, end) for start, end in zip(edges, [*edges[1:], window.end], strict=True)]


def whole_hours(window: Window) -> dict[str, int]:
    """The `start` and `end` of a look-up of names, rounded outwards so that a run's reads share the answer."""
    return {"start": int(window.start // 3600 * 3600), "end": int(window.end // 3600 * 3600 + 3600)}
