"""The two stages of an attribution: where the measurement puts a part of the harm, and whose that makes it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from inquest.resource.hypothesis import Kind


class Part(StrEnum):
    OWN = "own"
    """In the service's own work."""
    TRANSIT = "transit"
    """Between a caller and a callee that both measure the call."""
    CALL = "call"
    """In a call that only the caller measures, since the callee never does."""
    UNANSWERED = "unanswered"
    """In a call that the callee, which usually measures its requests, has no record of."""
    GAVE_UP = "gave up"
    """The caller stopped waiting for a callee that took its usual time."""
    REJECTED = "rejected"
    """The callee answered, and blamed the request."""
    MORE_CALLS = "more calls"
    """The service makes more calls for each request than it did."""
    QUEUE = "queue"
    """The service does not keep up with its queue."""


class Origin(NamedTuple):
    part: Part
    service: str
    """On an edge, the caller."""
    peer: str = ""
    operation: str = ""
    """The span's name or statement, if spans tell."""
    doubt: str = ""
    """Why the measurement may not mean what it seems to."""


Split = dict[Origin, float]
"""Each origin's fraction of a harm. What they leave of 1 is unexplained."""


@dataclass(frozen=True)
class Place:
    name: str
    kind: Kind = Kind.SERVICE
    doubt: str = ""
    """Why it could as well be another. A place in doubt is ranked, and never confirmed."""
    through: str = ""
    """The service whose harm it was at first sight, and that only waits for it."""
    on_its_links: bool = False
    """The delay shows on all sides of it at once, as when its network is slow."""
    among_many: bool = False
    """Other services became slow by themselves at the same time, so its own harm says nothing of the cause."""


@dataclass
class Share:
    """All of one harm that starts at one place."""

    name: str
    kind: Kind
    origins: dict[Origin, tuple[float, Place]] = field(default_factory=dict)

    @property
    def fraction(self) -> float:
        return sum(fraction for fraction, _ in self.origins.values())

    @property
    def certain(self) -> float:
        """The part of `fraction` that is in no doubt."""
        return sum(fraction for fraction, place in self.origins.values() if not place.doubt)

    @property
    def main(self) -> Origin:
        return max(self.origins, key=lambda origin: self.origins[origin][0])

    @property
    def place(self) -> Place:
        return self.origins[self.main][1]

    @property
    def doubt(self) -> str:
        doubtful = [(fraction, place.doubt) for fraction, place in self.origins.values() if place.doubt]
        return max(doubtful)[1] if doubtful else ""

    def of(self, *parts: Part) -> float:
        """The part of its fraction that lies in these parts."""
        return sum(fraction for o, (fraction, _) in self.origins.items() if o.part in parts) / (self.fraction or 1.0)
