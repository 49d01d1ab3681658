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
    BAD_REPLICA = "BadReplica", "errors", "One replica fails or lags while its siblings are healthy."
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
    TRAFFIC_SURGE = "TrafficSurge", "traffic", "Demand rose beyond what the services can handle."
    RETRY_STORM = "RetryStorm", "timeouts", "The culprit's retries of failed calls multiply the load on its dependency."
    WORKERS_BUSY = "WorkersBusy", "pools", "All of a service's workers are busy, so requests wait for one."
    BAD_ROLLOUT = "BadRollout", "changes", "The problem began with a new revision of the workload."
    BAD_CONFIG_CHANGE = "BadConfigChange", "changes", "The problem began with an edit to a ConfigMap that it uses."
    OTHER = "Other", "unknown", "The place is proven, and the anomaly fits no other name."

    CPU_QUOTA_EXCEEDED = "CpuQuotaExceeded", "admission", "The namespace's CPU quota refuses new pods."
    MEMORY_QUOTA_EXCEEDED = "MemoryQuotaExceeded", "admission", "The namespace's memory quota refuses new pods."
    POD_QUOTA_EXCEEDED = "PodQuotaExceeded", "admission", "The namespace has as many pods as its quota allows."
    SERVICE_QUOTA_EXCEEDED = "ServiceQuotaExceeded", "admission", "The namespace's quota refuses new Services."
    STORAGE_QUOTA_EXCEEDED = (
        "StorageQuotaExceeded",
        "admission",
        "The namespace's storage quota refuses pods or claims.",
    )
    QUOTA_EXCEEDED = "QuotaExceeded", "admission", "A quota on another resource refuses new objects."
    ADMISSION_DENIED = "AdmissionDenied", "admission", "A webhook, a LimitRange or Pod Security refuses the pods."
    MISSING_SERVICE_ACCOUNT = "MissingServiceAccount", "configuration", "The pods' ServiceAccount does not exist."
    ACCESS_FORBIDDEN = "AccessForbidden", "configuration", "RBAC refuses the workload's calls to the Kubernetes API."
    MISSING_SECRET = "MissingSecret", "configuration", "A Secret that the pods need, or a key of it, does not exist."
    MISSING_CONFIG_MAP = "MissingConfigMap", "configuration", "A ConfigMap that the pods need, or a key, is missing."

    INSUFFICIENT_CPU = "InsufficientCpu", "scheduling", "No node has the CPU that the pods request."
    INSUFFICIENT_MEMORY = "InsufficientMemory", "scheduling", "No node has the memory that the pods request."
    NODE_SELECTOR_MISMATCH = "NodeSelectorMismatch", "scheduling", "No usable node matches the pods' nodeSelector."
    NODE_AFFINITY_MISMATCH = "NodeAffinityMismatch", "scheduling", "No usable node meets the pods' node affinity."
    POD_AFFINITY_CONFLICT = "PodAffinityConflict", "scheduling", "Pod affinity, anti-affinity or spread leaves no node."
    UNTOLERATED_TAINT = "UntoleratedTaint", "scheduling", "The nodes that would fit have a taint that is not tolerated."
    NODE_CORDONED = "NodeCordoned", "scheduling", "The nodes that would fit are cordoned."
    PREEMPTED = "Preempted", "scheduling", "Pods of a higher priority took the place of the workload's pods."
    UNSCHEDULABLE = "Unschedulable", "scheduling", "The pods cannot be scheduled, for another reason."

    STORAGE_CLASS_MISMATCH = "StorageClassMismatch", "storage", "The claim's storage class has no volume to offer."
    VOLUME_SELECTOR_MISMATCH = "VolumeSelectorMismatch", "storage", "The claim's selector matches no volume."
    VOLUME_TOO_SMALL = "VolumeTooSmall", "storage", "The claim asks for more than the volume holds."
    ACCESS_MODE_MISMATCH = "AccessModeMismatch", "storage", "The volume lacks the access mode that the claim asks for."
    VOLUME_ALREADY_BOUND = "VolumeAlreadyBound", "storage", "The volume that would fit belongs to another claim."
    CLAIM_UNBOUND = "ClaimUnbound", "storage", "The claim is missing, or does not bind for another reason."
    VOLUME_MOUNT_FAILURE = "VolumeMountFailure", "storage", "A volume cannot be attached or mounted."
    DISK_FULL = "DiskFull", "storage", "A container has run out of disk space."

    IMAGE_NOT_FOUND = "ImageNotFound", "images", "The image's name or tag does not exist."
    IMAGE_PULL_UNAUTHORIZED = "ImagePullUnauthorized", "images", "The registry wants credentials that the pods lack."
    REGISTRY_UNREACHABLE = "RegistryUnreachable", "images", "The registry cannot be looked up or reached."
    IMAGE_PULL_FAILURE = "ImagePullFailure", "images", "The image cannot be pulled, for another reason."

    LIVENESS_PROBE_WRONG_PORT = "LivenessProbeWrongPort", "probes", "A liveness probe asks a port that is not served."
    LIVENESS_PROBE_WRONG_PROTOCOL = (
        "LivenessProbeWrongProtocol",
        "probes",
        "A liveness probe speaks another protocol than its port.",
    )
    LIVENESS_PROBE_TOO_EARLY = "LivenessProbeTooEarly", "probes", "A probe kills the container before it has started."
    LIVENESS_PROBE_FAILING = "LivenessProbeFailing", "probes", "A liveness probe fails, so containers are restarted."
    READINESS_PROBE_WRONG_PORT = (
        "ReadinessProbeWrongPort",
        "probes",
        "The readiness probe asks a port that is not served.",
    )
    READINESS_PROBE_WRONG_PROTOCOL = (
        "ReadinessProbeWrongProtocol",
        "probes",
        "The readiness probe speaks another protocol than its port.",
    )
    READINESS_PROBE_FAILING = "ReadinessProbeFailing", "probes", "The readiness probe fails, so pods get no traffic."

    CRASH_LOOP = "CrashLoop", "crashes", "A container exits again and again."
    PORT_CONFLICT = "PortConflict", "crashes", "Two containers of a pod want the same port."
    PERMISSION_DENIED = (
        "PermissionDenied",
        "crashes",
        "The container's user may not use a file or volume that it needs.",
    )
    CONTAINER_CANNOT_START = "ContainerCannotStart", "crashes", "The runtime cannot create or start the container."
    EVICTED = "Evicted", "memory", "The kubelet evicts the pods for what they use."
    AUTOSCALER_AT_LIMIT = "AutoscalerAtLimit", "traffic", "The autoscaler wants more replicas than it may have."
    AUTOSCALER_FAILING = "AutoscalerFailing", "traffic", "The autoscaler cannot read its metrics or its target."

    JOB_FAILED = "JobFailed", "jobs", "A Job's pods fail, or it has used up its time."
    JOB_STUCK = "JobStuck", "jobs", "A Job's run does not end."
    JOB_NOT_STARTED = "JobNotStarted", "jobs", "A Job or CronJob is suspended, or misses its runs."

    INIT_CONTAINER_STUCK = "InitContainerStuck", "waiting", "An init container does not end, so the pod never starts."
    POD_NOT_READY = "PodNotReady", "waiting", "A pod stays unready, for a reason that has no other name."
    REPLICAS_MISSING = "ReplicasMissing", "waiting", "A workload has fewer pods than it wants."
    ROLLOUT_STUCK = "RolloutStuck", "waiting", "A rollout cannot go on, though its pods are healthy."
    DELETION_STUCK = "DeletionStuck", "waiting", "An object stays terminating, most often for a finalizer."
    EVICTION_BLOCKED = "EvictionBlocked", "waiting", "A PodDisruptionBudget allows no eviction, so drains hang."

    SELECTOR_TOO_WIDE = "SelectorTooWide", "routing", "The Service also selects pods that do not serve its port."
    LISTENS_ON_LOOPBACK = "ListensOnLoopback", "routing", "The server listens only on its pod's loopback address."
    SELECTOR_MATCHES_NO_PODS = "SelectorMatchesNoPods", "routing", "The Service's selector matches no pod."
    WRONG_TARGET_PORT = "WrongTargetPort", "routing", "The Service forwards to a port that its pods do not serve."
    WRONG_PROTOCOL = "WrongProtocol", "routing", "The Service's port has another protocol than its pods'."
    WRONG_ADDRESS = "WrongAddress", "routing", "The workload calls a host or port that matches no Service."
    MISSING_SERVICE = "MissingService", "routing", "The workload runs, but the Service that its callers use is gone."
    WRONG_ROUTE = "WrongRoute", "routing", "An Ingress or a gateway sends the service's requests to the wrong place."
    SCALED_TO_ZERO = "ScaledToZero", "routing", "The workload was scaled to zero while it still has callers."
    NETWORK_POLICY_BLOCKS = "NetworkPolicyBlocks", "network", "A NetworkPolicy drops calls that the service needs."
    WRONG_DNS_POLICY = "WrongDnsPolicy", "dns", "The pods' DNS settings bypass the cluster's DNS."

    CREDENTIALS_REJECTED = "CredentialsRejected", "databases", "A database or broker rejects the workload's login."
    WRONG_DATABASE_ADDRESS = (
        "WrongDatabaseAddress",
        "databases",
        "The workload cannot connect to a database that is up.",
    )
    CONNECTIONS_EXHAUSTED = "ConnectionsExhausted", "databases", "The database accepts no more connections."
    DATABASE_READ_ONLY = "DatabaseReadOnly", "databases", "The database refuses writes."

    KUBELET_DOWN = "KubeletDown", "nodes", "The node's kubelet has stopped reporting."
    CONTAINER_RUNTIME_DOWN = "ContainerRuntimeDown", "nodes", "The node's container runtime does not answer."
    KUBE_PROXY_DOWN = "KubeProxyDown", "nodes", "Service addresses do not work from the node."
    NODE_PRESSURE = "NodePressure", "nodes", "The node is short of memory, disk or process ids."
    NODE_NOT_READY = "NodeNotReady", "nodes", "The node, or its pod network, is not ready, for another reason."
    SCHEDULER_DOWN = "SchedulerDown", "control-plane", "No scheduler looks at new pods."
    CONTROLLER_MANAGER_DOWN = "ControllerManagerDown", "control-plane", "No controller acts on changed workloads."
