"""Changes that can end an incident but set none off: something missing was created, or a Job was stopped."""

from collections.abc import Iterator

from inquest.kube.changes import writer
from inquest.kube.findings import Change, ChangeKind
from inquest.kube.objects import Json, created, dig, each, edited, name_of
from inquest.kube.revisions import used
from inquest.kube.snapshot import Snapshot


def read_repairs(snapshot: Snapshot) -> Iterator[Change]:
    for name, obj in snapshot.all("Service").items():
        yield from _change(obj, "created", created(obj), snapshot.called(name))
    for workload in snapshot.workloads:
        needed = {
            "ConfigMap": used(workload, "configMap"),
            "PersistentVolumeClaim": {
                dig(volume, "persistentVolumeClaim", "claimName") for volume in each(workload.spec, "volumes")
            },
            "ServiceAccount": {workload.spec.get("serviceAccountName")},
        }
        for kind, names in needed.items():
            for name in names & snapshot.all(kind).keys():
                obj = snapshot.all(kind)[name]
                yield from _change(obj, "created", created(obj), workload.service)
        for job in workload.jobs:
            if dig(job, "spec", "suspend"):
                yield from _change(job, "suspended", edited(job), workload.service)


def _change(obj: Json, verb: str, time: float | None, service: str) -> Iterator[Change]:
    if time:
        statement = f"{obj['kind']} {name_of(obj)} was {verb}"
        yield Change(time, frozenset({service}), statement, None, kind=ChangeKind.CONFIG, by=writer(obj, time))
