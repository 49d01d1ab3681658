"""What the status keeps after a verdict: what to measure, and what became of the incident."""

from enum import StrEnum

from pydantic import Field

from inquest.resource.base import Line, Model, Name, Query, Time

MAX_EARLIER = 3


class Measure(Model):
    """A series that the incident changed, and the value at which it is back to normal."""

    service: Name
    """Whose series it is."""
    signal: Name
    """`metric`, or for spans `failures` or `duration`."""
    metric: Name = ""
    """The metric's name. Absent for spans."""
    query: Query = ""
    """The metric's PromQL. Absent for spans."""
    usual: float
    """Its value before the onset."""
    threshold: float
    """The threshold between normal and abnormal values."""


class WatchedCause(Model):
    """How to tell that a cause is gone. With neither `finding` nor `measure`, it is not known."""

    name: Name
    """The culprit."""
    finding: Name = ""
    """The fault that Kubernetes' state shows. Absent if it shows none."""
    measure: Measure | None = None
    """A metric of the place where the harm starts. Absent if there is a finding."""


class Watch(Model):
    """What is measured while a confirmed incident is followed."""

    causes: list[WatchedCause] = Field([], max_length=8)
    """One for each cause."""
    gaps: int = 0
    """How many lists of objects could not be read at the verdict. A read with more gaps proves nothing."""
    harm: Name = ""
    """The kind of harm that `symptom` measures."""
    lag: float = 0.0
    """The delay of the metrics, in seconds."""
    objects: dict[str, str] = Field({})
    """For each kind of object in which a fix would show, a digest of those objects at the verdict."""
    rate: float = 0.0
    """The symptom's requests a second at the verdict. Absent if not known."""
    requests: Query = ""
    """The PromQL of that rate."""
    seen: Time
    """When the run last read the incident."""
    services: list[Name] = Field([], max_length=32)
    """The services that the findings affect."""
    step: int = 15
    """Seconds between the metrics' samples."""
    symptom: Measure | None = None
    """The proven harm. Absent if only Kubernetes' state shows it."""
    workloads: list[Name] = Field([], max_length=32)
    """The workloads of `services`, whose pods are watched."""


class Outcome(StrEnum):
    FOLLOWING = "Following"
    RECOVERED = "Recovered"
    CAUSE_REMAINS = "RecoveredWithCause"
    PERSISTS = "SymptomPersists"
    EXPIRED = "NoLongerFollowed"

    @property
    def recovered(self) -> bool:
        return self in (Outcome.RECOVERED, Outcome.CAUSE_REMAINS)


class Progress(Model):
    """The progress of following the incident, so that any replica can continue."""

    calm_margin: float = 0.0
    """By how much the samples since `calmSince` stayed within the threshold, added up. A usual sample adds 1."""
    calm_since: Time | None = None
    """Since when the symptom has been absent. Absent while it lasts."""
    findings_gone: bool = False
    """True if the last full read of Kubernetes' state showed none of the causes."""
    gone_since: Time | None = None
    """Since when every cause has been gone."""
    harm: float = 0.0
    """The failed requests, or the seconds of added waiting, so far."""
    looks: int = 0
    """How often it has been checked."""
    measured_until: Time | None = None
    """The time of the symptom's last sample."""
    next_look: Time | None = None
    """When to check again. The replica that changes this time does the check."""
    next_read: Time | None = None
    """The earliest time for another full read of Kubernetes' state."""
    objects: dict[str, str] = Field({})
    """The digests of the watched objects at the last full read."""
    reads: int = 0
    """How many full reads there have been."""


class Recovery(Model):
    """How a confirmed incident ended."""

    change: Line = ""
    """The change that came just before the end, or before the cause went away. Absent if none is known."""
    duration_seconds: int | None = None
    """From the onset to the end. Absent if either is not known."""
    ended_at: Time | None = None
    """When the symptom was first seen to be gone."""
    message: Line = ""
    """All of this in a sentence or two."""
    outcome: Outcome = Outcome.FOLLOWING
    """Absent while it is followed. Then Recovered; RecoveredWithCause if the symptom ended though the cause is still
    there; SymptomPersists if the cause is gone and the symptom is not; or NoLongerFollowed."""
    total_harm: Line = ""
    """The failed requests or the added waiting of the whole incident. Absent if it could not be counted."""
    work: Progress = Field(default_factory=Progress)
    """Bookkeeping."""


class EarlierVerdict(Model):
    """A verdict whose causes went away while the symptom stayed."""

    answer: Line
    """The verdict in a few words."""
    outcome: Line
    """What went away, when, and after which change."""
    summary: Line = ""
    """The diagnosis in a sentence or two."""
    until: Time
    """When the next run began."""
