"""The vocabulary of faults. A diagnosis uses the most specific name that its evidence supports."""

from enum import StrEnum
from typing import Self


class Fault(StrEnum):
    """A kind of fault: its name in the status, its family (which is its runbook's name), and its meaning."""

    family: str
    meaning: str

    def __new__(cls, name: str, family: str = "", meaning: str = "") -> Self:
        member = str.__new__(cls, name)
        member._value_, member.family, member.meaning = name, family, meaning
        return member

    ERRORS = "Errors", "errors", "Requests fail in the service's own code."
    BEHAVIOUR_CHANGE = "BehaviourChange", "errors", "Requests take another path through the code, with no error flag."
    BAD_REPLICA = "BadReplica", "errors", "One replica fails or lags while its siblings are well."
    LATENCY = "Latency", "latency", "The service is slow in its own code."
    GC_PAUSES = "GcPauses", "latency", "The runtime stalls to collect garbage."
    CPU_SATURATION = "CpuSaturation", "cpu", "CPU use jumped without a matching rise in demand."
    CPU_THROTTLED = "CpuThrottled", "cpu", "The CPU limit is too low for the usual work."
    MEMORY_LEAK = "MemoryLeak", "memory", "Memory grows without coming back."
    OUT_OF_MEMORY = "OutOfMemory", "memory", "Containers are killed at their memory limit."
    NETWORK_DELAY = "NetworkDelay", "network", "Time is lost between callers and the culprit, not inside it."
    PACKET_LOSS = "PacketLoss", "network", "Packets to or from the culprit are dropped and sent again."
    UNREACHABLE = "Unreachable", "unreachable", "Calls get no answer from the culprit."
    DNS_FAILURE = "DnsFailure", "dns", "Lookups fail for unrelated hosts."
    CERTIFICATE_INVALID = "CertificateInvalid", "certificates", "Clients reject the culprit's certificate."
    TRAFFIC_SURGE = "TrafficSurge", "traffic", "Demand rose beyond what the services behind can bear."
    BAD_ROLLOUT = "BadRollout", "changes", "The trouble began with a new revision of the workload."
    BAD_CONFIG_CHANGE = "BadConfigChange", "changes", "The trouble began with an edit to a ConfigMap that it uses."
    OTHER = "Other", "unknown", "The place is proven, and the anomaly fits no other name."

    SELECTOR_MATCHES_NO_PODS = "SelectorMatchesNoPods", "routing", "The Service's selector matches no pod."
    WRONG_TARGET_PORT = "WrongTargetPort", "routing", "The Service forwards to a port that its pods do not serve."
    WRONG_ADDRESS = "WrongAddress", "routing", "The workload is configured with an address that matches no Service."
    SCALED_TO_ZERO = "ScaledToZero", "routing", "The workload was scaled to zero while it still has callers."
    IMAGE_NOT_FOUND = "ImageNotFound", "images", "The image's name or tag does not exist."
    IMAGE_PULL_FAILURE = "ImagePullFailure", "images", "The image cannot be pulled, for another reason."
    CRASH_LOOP = "CrashLoop", "crashes", "A container exits again and again."
    READINESS_PROBE_FAILING = "ReadinessProbeFailing", "probes", "The readiness probe fails, so pods get no traffic."
