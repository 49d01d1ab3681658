"""Next steps that change an object. What Git manages is changed in Git."""

import json

from inquest.kube.objects import Json, each, labels_of, name_of, part
from inquest.kube.snapshot import Snapshot, Workload


def gitops(obj: Json) -> str | None:
    """What keeps the object in step with Git, and would undo a change made by hand."""
    marks = {**labels_of(obj), **part(obj, "metadata", "annotations")}
    managers = {write.get("manager") for write in each(obj, "metadata", "managedFields")}
    if app := marks.get("argocd.argoproj.io/tracking-id") or marks.get("argocd.argoproj.io/instance"):
        return f"Argo CD application {app.partition(':')[0]}"
    for label, kind in (("kustomize", "Kustomization"), ("helm", "HelmRelease")):
        if name := marks.get(f"{label}.toolkit.fluxcd.io/name"):
            return f"Flux {kind} {name}"
    if managers & {"argocd-controller", "argocd-application-controller"}:
        return "Argo CD"
    return "Flux" if managers & {"kustomize-controller", "helm-controller"} else None


def fix(obj: Json, what: str, command: str) -> str:
    """A step that changes an object: the command, or the same change in Git if that is where the object comes from."""
    if manager := gitops(obj):
        return f"{what} in Git: {manager} manages {name_of(obj)} and would undo a change made with kubectl."
    return f"{what}: {command}"


def revert(snapshot: Snapshot, workload: Workload) -> str:
    return fix(workload.obj, "Revert the rollout", snapshot.kubectl("rollout", "undo", workload.ref))


def edit(snapshot: Snapshot, workload: Workload, what: str) -> str:
    """The pods of a Job or a bare pod cannot be edited; they have to be made again."""
    if workload.kind in ("Job", "Pod"):
        return f"{what} in the manifest of {workload}, and create it again."
    return fix(workload.obj, what, snapshot.kubectl("edit", workload.ref))


def patch(snapshot: Snapshot, obj: Json, what: str, change: Json) -> str:
    text = json.dumps(change, separators=(",", ":"))
    return fix(obj, what, snapshot.kubectl("patch", obj["kind"].lower(), name_of(obj), "--type=merge", "-p", text))
