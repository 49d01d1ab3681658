"""Pods that have a node, and whose containers the kubelet cannot bring up."""

import re

from inquest.faults import Fault
from inquest.kube.context import Context, Problem
from inquest.kube.objects import Json, dig, each, listed, quote
from inquest.kube.snapshot import Pod
from inquest.kube.steps import edit

PATIENCE = 60.0
"""Seconds for which the kubelet's retries may still fix a sandbox, or a pull from a busy registry."""
_PULLING = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError")
_FAILING = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_WRAPPING = re.compile(
    r"^.*(?:runc create failed|unable to start container process): |/run/containerd/\S*?/rootfs|: unknown$"
)
"""What containerd and runc put around the error itself."""
_PULLS = (
    (
        Fault.REGISTRY_UNREACHABLE,
        "its registry cannot be reached",
        r"no such host|name resolution|server misbehaving|dial tcp|i/o timeout|network is unreachable|x509"
        r"|TLS handshake timeout|HTTP response to HTTPS client",
    ),
    (Fault.IMAGE_NOT_FOUND, "it does not exist", r"NotFound|not found|manifest unknown|name unknown|invalid reference"),
    (
        Fault.IMAGE_PULL_UNAUTHORIZED,
        "its registry refuses the pull",
        r"(?i)unauthorized|failed to authorize|forbidden|denied|authentication required|no basic auth",
    ),
)


def waiting(pod: Pod, *reasons: str) -> Json | None:
    return next((status for status in pod.statuses if dig(status, "state", "waiting", "reason") in reasons), None)


def said(context: Context, pod: Pod, *reasons: str) -> list[str]:
    """What the kubelet says in the containers' states and in Events with these reasons, newest first."""
    states = [dig(status, "state", "waiting", "message") for status in pod.statuses]
    return [*filter(None, states), *(event.message for event in context.warnings(pod, *reasons))]


def missing_configuration(context: Context, pod: Pod) -> Problem | None:
    refused = waiting(pod, "CreateContainerConfigError")
    if not refused and (pod.phase != "Pending" or waiting(pod, *_PULLING) or any(map(_has_run, pod.statuses))):
        return None
    pattern = (
        r'(?P<kind>secret|configmap)s? "(?P<name>[^"]+)" not found|find key (?P<key>\S+) in (?P<of>\w+) \S+/(?P<in>\S+)'
    )
    for message in said(context, pod, "Failed" if refused else "FailedMount"):
        if found := re.search(pattern, message, re.I):
            secret = (found["kind"] or found["of"]).lower() == "secret"
            kind, name = "Secret" if secret else "ConfigMap", found["name"] or found["in"]
            if not secret and not found["key"] and name in context.all("ConfigMap"):
                return None
            lack = f"has no key {found['key']}" if found["key"] else "does not exist"
            remedy = f"Add {found['key']} to" if found["key"] else "Create"
            return Problem(
                Fault.MISSING_SECRET if secret else Fault.MISSING_CONFIG_MAP,
                f"{pod.workload} cannot start: {kind} {name} {lack}",
                (quote(message),),
                (
                    edit(context.snapshot, pod.workload, f"{remedy} {kind} {name}, or correct the reference"),
                    f"Look for it under another name: {context.kubectl('get', kind.lower())}",
                ),
            )
    return None


def image_not_pulled(context: Context, pod: Pod) -> Problem | None:
    if not (status := waiting(pod, *_PULLING)):
        return None
    image = pod.container(status.get("name")).get("image") or status.get("image") or "its image"
    fault, why, evidence = Fault.IMAGE_PULL_FAILURE, "the pull fails", []
    if waiting(pod, "InvalidImageName"):
        fault, why = Fault.IMAGE_NOT_FOUND, "that is no valid name"
    elif waiting(pod, "ErrImageNeverPull"):
        fault, why = Fault.IMAGE_NOT_FOUND, "it is not on the node, and imagePullPolicy is Never"
    for message in said(context, pod, "Failed"):
        if match := next((pull for pull in _PULLS if re.search(pull[2], message.replace(image, ""))), None):
            fault, why, evidence = match[0], match[1], [quote(message)]
            break
        evidence = max(evidence, [quote(message)], key=lambda found: len("".join(found)))
    if fault is Fault.IMAGE_PULL_UNAUTHORIZED:
        secrets = [secret.get("name") for secret in each(pod.spec, "imagePullSecrets")]
        why += f" with the pull secret {listed(secrets)}" if secrets else ", and the pod has no imagePullSecrets"
        evidence += [quote(event.message) for event in context.warnings(pod, "FailedToRetrieveImagePullSecret")[:1]]
        if re.fullmatch(r"(docker\.io/)?(library/)?[^/]+", image):
            # Docker Hub's own images are all public, and it answers "denied" for a name that it does not know.
            fault, why = Fault.IMAGE_NOT_FOUND, "Docker Hub has no such public image"
    unexplained = fault is Fault.IMAGE_PULL_FAILURE and context.now - (pod.born or 0) < PATIENCE
    why = f"{why}: {evidence[0]}" if fault is Fault.IMAGE_PULL_FAILURE and evidence else why
    remedy = (
        "Give it a valid imagePullSecret"
        if fault is Fault.IMAGE_PULL_UNAUTHORIZED
        else "Use an image that can be pulled"
    )
    statement, steps = f"{pod.workload} cannot pull {image}: {why}", (edit(context.snapshot, pod.workload, remedy),)
    return Problem(fault, statement, tuple(evidence), steps, settling=unexplained)


def cannot_start(context: Context, pod: Pod) -> Problem | None:
    ends = [dig(status, state, "terminated") or {} for status in pod.statuses for state in ("state", "lastState")]
    failed = [end.get("message") or "" for end in ends if end.get("reason") in ("StartError", "ContainerCannotRun")]
    sandbox = pod.phase == "Pending" and not any(map(_has_run, pod.statuses))
    failed += [""] * bool(context.warnings(pod, "FailedPostStartHook"))
    if pod.ready or not (failed or sandbox or waiting(pod, *_FAILING)):
        return None
    messages = [*filter(None, failed), *said(context, pod, "FailedCreatePodSandBox" if sandbox else "Failed", "Failed")]
    messages = [*(event.message for event in context.warnings(pod, "FailedPostStartHook")[:1]), *messages]
    # A busy runtime fails now and then for reasons of its own, so the error that repeats most comes first.
    usual = max(context.warnings(pod, "Failed"), key=lambda event: event.count, default=None)
    messages = [usual.message.removeprefix("Error: "), *messages] if failed and usual and usual.count > 1 else messages
    if not messages:
        return None
    denied = "permission denied" in messages[0].lower()
    return Problem(
        Fault.PERMISSION_DENIED if denied else Fault.CONTAINER_CANNOT_START,
        f"{pod.workload} cannot start: {quote(_WRAPPING.sub('', messages[0]))}",
        steps=(edit(context.snapshot, pod.workload, "Correct what the message names"),),
        settling=not (failed or waiting(pod, *_FAILING)) and context.now - (pod.born or 0) < PATIENCE,
    )


def _has_run(status: Json) -> bool:
    return bool(status.get("restartCount")) or dig(status, "state", "waiting") is None
