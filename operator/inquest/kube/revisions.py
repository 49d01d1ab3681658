"""A workload's revisions, and how two of them differ. A difference names an env variable but never its value."""

from collections.abc import Iterator

from inquest.kube.objects import Json, created, dig, each, labels_of, name_of, part, quantity
from inquest.kube.snapshot import Snapshot, Workload, containers, revision_number


def revisions(workload: Workload) -> list[Json]:
    """The workload's ReplicaSets or ControllerRevisions, oldest first."""
    found = [child for child in workload.children if child["kind"] != "Job"]
    return sorted(found, key=lambda revision: (revision_number(revision), created(revision) or 0))


def revision_of(snapshot: Snapshot, pod: str) -> str | None:
    """The number of the pod's revision, or its hash. A Deployment's pod is known by its name after it has gone."""
    digest = snapshot.pods[pod].revision if pod in snapshot.pods else None
    for workload in snapshot.named.get(snapshot.names.pod(pod), ()):
        for revision in revisions(workload):
            name = name_of(revision)
            if revision_number(revision) and (name.endswith(digest) if digest else pod.startswith(f"{name}-")):
                return str(revision_number(revision))
    return digest


def configured(workload: Workload) -> float | None:
    """When the workload's pods got their present template."""
    return next((created(revision) for revision in revisions(workload)[-1:]), None) or created(workload.obj)


def template_of(revision: Json) -> Json:
    return part(revision, "spec", "template") or part(revision, "data", "spec", "template")


def limit_before(workload: Workload, container: Json, resource: str) -> str | None:
    """The container's limit in the previous revision, if the latest rollout lowered it."""
    limit = dig(container, "resources", "limits", resource)
    for revision in revisions(workload)[-2:-1] if limit else ():
        for earlier in containers(part(template_of(revision), "spec")):
            before = dig(earlier, "resources", "limits", resource)
            if earlier.get("name") == container.get("name") and (not before or quantity(before) > quantity(limit)):
                return str(before or "none")
    return None


def differences(old: Json, new: Json) -> Iterator[str]:
    before, after = ({str(c.get("name")): c for c in containers(part(t, "spec"))} for t in (old, new))
    yield from _keys("container", dict.fromkeys(before), dict.fromkeys(after))
    for name in before.keys() & after.keys():
        was, now = before[name], after[name]
        if was.get("image") != now.get("image"):
            yield f"image {was.get('image')} became {now.get('image')}"
        yield from _keys("env", *({v.get("name"): v for v in each(c, "env")} for c in (was, now)))
        for bound in ("limits", "requests"):
            amounts = [part(c, "resources", bound) for c in (was, now)]
            for resource in {*amounts[0], *amounts[1]}:
                first, second = (amount.get(resource, "none") for amount in amounts)
                if first != second:
                    yield f"{resource} {bound[:-1]} {first} became {second}"
        yield from _keys("", was, now, but=("image", "env", "resources"))
    yield from _keys("", part(old, "spec"), part(new, "spec"), but=("containers", "initContainers"))
    yield from _keys("label", labels_of(old), labels_of(new), but=("pod-template-hash",))
    yield from _keys("annotation", *(part(template, "metadata", "annotations") for template in (old, new)))


def mounted(workload: Workload, kind: str) -> set[str]:
    """The ConfigMaps or Secrets in the workload's volumes. `kind` is `configMap` or `secret`."""
    volumes = each(workload.spec, "volumes")
    sources = [*volumes, *(source for volume in volumes for source in each(volume, "projected", "sources"))]
    names = {dig(source, kind, "name") or dig(source, kind, "secretName") for source in sources}
    return names - {None, "kube-root-ca.crt"}


def used(workload: Workload, kind: str) -> set[str]:
    """The ConfigMaps or Secrets in the workload's volumes and environment."""
    names = mounted(workload, kind)
    for container in containers(workload.spec):
        names |= {dig(source, f"{kind}Ref", "name") for source in each(container, "envFrom")}
        names |= {dig(variable, "valueFrom", f"{kind}KeyRef", "name") for variable in each(container, "env")}
    return names - {None}


def _keys(noun: str, old: Json, new: Json, *, but: tuple[str, ...] = ()) -> Iterator[str]:
    for key in {*old, *new} - {*but}:
        verb = "added" if key not in old else "removed" if key not in new else "changed"
        if verb != "changed" or old[key] != new[key]:
            yield f"{noun} {key} {verb}".strip()
