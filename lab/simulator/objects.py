"""The Kubernetes objects of the world at one moment, with the timestamps and Events that a cluster would give them."""

import json
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from inquest.evidence.tables import conform, iso
from lab.shop.topology import PORT
from lab.simulator.columns import times
from lab.simulator.world import NAMESPACE, NEVER, START_UP, Crash, Pod, Revision, Workload, World

Json = dict[str, Any]

EVENT_LIFE = 3600.0
PROBE_EVERY = 2
PROGRESS_DEADLINE = 600.0
_APPS = "apps/v1"
_VERSIONS = {"Deployment": _APPS, "ReplicaSet": _APPS, "EndpointSlice": "discovery.k8s.io/v1"}
_REVISION = "deployment.kubernetes.io/revision"


class Snapshot:
    def __init__(self, world: World, now: float) -> None:
        self.world, self.now = world, now

    def table(self) -> pa.Table:
        objects = [self._node(name) for name in self.world.nodes]
        for workload in self.world.inside:
            objects += self._workload(workload)
        columns = {
            "time": times(self.world, np.full(len(objects), self.now)),
            "kind": [each["kind"] for each in objects],
            "namespace": [each["metadata"].get("namespace") for each in objects],
            "name": [each["metadata"]["name"] for each in objects],
            "body": [json.dumps(each) for each in objects],
        }
        return conform("objects", pa.table(columns))

    def _workload(self, workload: Workload) -> Iterator[Json]:
        pods = [pod for pod in workload.pods if pod.created <= self.now < pod.deleted]
        ready = [pod for pod in pods if pod.ready(np.array([self.now]))[0]]
        revisions = [revision for revision in workload.revisions if revision.created <= self.now]
        deployment = self._deployment(workload, revisions[-1], pods, ready)
        yield deployment
        yield from self._scaling_events(workload, deployment)
        for revision in revisions:
            count, up = (sum(pod.revision is revision for pod in some) for some in (pods, ready))
            template = _template(workload, revision, hashed=True)
            replica_set = self._object(
                "ReplicaSet",
                f"{workload.name}-{revision.hash}",
                revision.created,
                {"labels": template["metadata"]["labels"], "annotations": {_REVISION: str(revision.number)}}
                | _owned_by(deployment),
                spec={"replicas": count, "selector": {"matchLabels": template["metadata"]["labels"]}}
                | {"template": template},
                status={"replicas": count, "readyReplicas": up, "availableReplicas": up},
            )
            yield replica_set
            for pod in workload.pods:
                if pod.revision is revision and pod.created <= self.now:
                    metadata = template["metadata"] | _owned_by(replica_set)
                    spec = template["spec"] | {"nodeName": pod.node}
                    status = self._status(pod, pod in ready)
                    body = self._object("Pod", pod.name, pod.created, metadata, spec=spec, status=status)
                    yield from [body] if pod in pods else []
                    yield from self._pod_events(pod, body)
        edit = self._edited(workload, {"f:data": {"f:settings.json": {}}}, workload.config_edited)
        yield self._object("ConfigMap", workload.name, workload.created, edit, data={"settings.json": ""})
        if workload.service.routes:
            yield from self._service(workload, pods, ready)

    def _deployment(self, workload: Workload, revision: Revision, pods: list[Pod], ready: list[Pod]) -> Json:
        emptied, grown = workload.scaled_to_zero <= self.now, workload.scaled_up <= self.now
        wanted, generation = 0 if emptied else workload.replicas + grown, revision.number + emptied + grown
        current = [pod for pod in workload.pods if pod.created == revision.created]
        rolled_out = max(self._first_ready(pod) for pod in current)
        stuck = rolled_out > self.now > revision.created + PROGRESS_DEADLINE
        waiting = "ProgressDeadlineExceeded" if stuck else "ReplicaSetUpdated"
        available = len(ready) >= wanted
        changed = min(workload.scaled_to_zero, workload.scaled_up) if emptied or grown else revision.created
        conditions = [
            self._condition(
                "Available",
                available,
                max((self._ready_changed(pod) for pod in pods), default=workload.created),
                reason="MinimumReplicasAvailable" if available else "MinimumReplicasUnavailable",
            ),
            self._condition(
                "Progressing",
                not stuck,
                revision.created + PROGRESS_DEADLINE if stuck else workload.created,
                reason="NewReplicaSetAvailable" if rolled_out <= self.now else waiting,
                lastUpdateTime=self._time(rolled_out if rolled_out <= self.now else revision.created),
            ),
        ]
        fields: Json = {"f:spec": {"f:replicas" if emptied or grown else "f:template": {}}}
        return self._object(
            "Deployment",
            workload.name,
            workload.created,
            {"labels": {"app": workload.name}, "annotations": {_REVISION: str(revision.number)}}
            | {"generation": generation}
            | self._edited(workload, fields, changed if generation > 1 else NEVER),
            spec={"replicas": wanted, "selector": {"matchLabels": {"app": workload.name}}}
            | {"template": _template(workload, revision)},
            status={
                "observedGeneration": generation,
                "replicas": len(pods),
                "updatedReplicas": sum(pod.revision is revision for pod in pods),
                "readyReplicas": len(ready),
                "availableReplicas": len(ready),
                "unavailableReplicas": max(wanted - len(ready), 0),
                "conditions": conditions,
            },
        )

    def _service(self, workload: Workload, pods: list[Pod], ready: list[Pod]) -> Iterator[Json]:
        unselected, misported = workload.selector_broken <= self.now, workload.port_broken <= self.now
        target, edited = PORT + misported, min(workload.selector_broken, workload.port_broken)
        address = f"10.96.0.{list(self.world.workloads).index(workload.name) + 20}"
        service = self._object(
            "Service",
            workload.name,
            workload.created,
            {"labels": {"app": workload.name}}
            | self._edited(workload, {"f:spec": {"f:selector" if unselected else "f:ports": {}}}, edited),
            spec={
                "type": "ClusterIP",
                "clusterIP": address,
                "selector": {"app": f"{workload.name}-v2" if unselected else workload.name},
                "ports": [{"name": "http", "port": PORT, "protocol": "TCP", "targetPort": target}],
            },
        )
        yield service
        moments = [edited, *(pod.deleted for pod in workload.pods), *map(self._ready_changed, pods)]
        changed = max((moment for moment in moments if moment <= self.now), default=workload.created)
        yield self._object(
            "EndpointSlice",
            f"{workload.name}-{workload.revisions[0].hash[:5]}",
            workload.created,
            {"labels": {"kubernetes.io/service-name": workload.name}}
            | {"annotations": {"endpoints.kubernetes.io/last-change-trigger-time": self._time(changed)}}
            | _owned_by(service),
            addressType="IPv4",
            ports=[{"name": "http", "port": target, "protocol": "TCP"}],
            endpoints=[
                {
                    "addresses": [pod.ip],
                    "conditions": {"ready": pod in ready, "serving": pod in ready, "terminating": False},
                    "nodeName": pod.node,
                    "targetRef": {"kind": "Pod", "name": pod.name, "namespace": NAMESPACE},
                }
                for pod in ([] if unselected else pods)
            ],
        )

    def _status(self, pod: Pod, ready: bool) -> Json:
        crashes, image = self._crashes(pod), _image(pod.service, pod.revision)
        waiting = bool(crashes) and crashes[-1].restarted > self.now
        started = crashes[-1].restarted if crashes else pod.started
        state: Json = {"waiting": {"reason": "ContainerCreating"}}
        if waiting:
            pause = round(crashes[-1].restarted - crashes[-1].at)
            message = f"back-off {pause}s restarting failed container={pod.service} pod={pod.name}_{NAMESPACE}"
            state = {"waiting": {"reason": "CrashLoopBackOff", "message": message}}
        elif started <= self.now:
            state = {"running": {"startedAt": self._time(started)}}
        elif started == NEVER:
            state = {"waiting": {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}"'}}
        container = {"name": pod.service, "image": image, "imageID": "", "ready": ready, "started": "running" in state}
        container |= {"restartCount": len(crashes) - waiting, "state": state, "lastState": {}}
        if crashes:
            last = crashes[-1]
            ended = {"reason": last.reason, "exitCode": 137 if last.reason == "OOMKilled" else 1}
            ended |= {"startedAt": self._time(last.started), "finishedAt": self._time(last.at)}
            container["lastState"] = {"terminated": ended}
        why = {} if ready else {"reason": "ContainersNotReady"}
        return {
            "phase": "Running" if pod.started <= self.now else "Pending",
            "podIP": pod.ip,
            "startTime": self._time(pod.created),
            "conditions": [
                *(self._condition(name, True, pod.created) for name in ("PodScheduled", "Initialized")),
                *(
                    self._condition(name, ready, self._ready_changed(pod), **why)
                    for name in ("ContainersReady", "Ready")
                ),
            ],
            "containerStatuses": [container],
        }

    def _pod_events(self, pod: Pod, body: Json) -> Iterator[Json]:
        image, name, until = _image(pod.service, pod.revision), pod.service, min(self.now, pod.deleted)
        starts = [pod.started, *(crash.restarted for crash in pod.crashes)]
        events = [
            ("Normal", "Scheduled", f"Successfully assigned {NAMESPACE}/{pod.name} to {pod.node}", [pod.created]),
            ("Normal", "Started", f"Started container {name}", starts),
            ("Normal", "Killing", f"Stopping container {name}", [pod.deleted]),
            (
                "Warning",
                "BackOff",
                f"Back-off restarting failed container {name} in pod {pod.name}_{NAMESPACE}",
                [at for crash in pod.crashes[1:] for at in (crash.at, crash.restarted - 1)],
            ),
        ]
        if pod.started == NEVER:
            pulls = [pod.created + wait for wait in (1, 14, 38, 82, 170, *range(340, int(self.now), 300))]
            failure = f'Failed to pull image "{image}": rpc error: code = NotFound desc = {image}: not found'
            events += [("Warning", "Failed", failure, pulls), ("Warning", "Failed", "Error: ErrImagePull", pulls)]
        if not pod.passes_probe:
            message = "Readiness probe failed: HTTP probe failed with statuscode: 404"
            events.append(("Warning", "Unhealthy", message, list(np.arange(pod.started + 2, until, PROBE_EVERY))))
        for event in events:
            yield from self._event(body, *event)

    def _scaling_events(self, workload: Workload, deployment: Json) -> Iterator[Json]:
        for revision in workload.revisions:
            gone = max(pod.deleted for pod in workload.pods if pod.revision is revision)
            name, count = f"{workload.name}-{revision.hash}", workload.replicas
            for message, at in (
                (f"Scaled up replica set {name} from 0 to {count}", revision.created),
                (f"Scaled down replica set {name} from {count} to 0", gone),
                (f"Scaled up replica set {name} from {count} to {count + 1}", workload.scaled_up),
            ):
                yield from self._event(deployment, "Normal", "ScalingReplicaSet", message, [at])

    def _event(self, about: Json, type_: str, reason: str, message: str, moments: list[float]) -> Iterator[Json]:
        """One Event for all its repeats so far, unless it has expired."""
        moments = [moment for moment in moments if moment <= self.now]
        if moments and moments[-1] > self.now - EVENT_LIFE:
            subject = {key: about["metadata"][key] for key in ("name", "namespace", "uid")}
            yield self._object(
                "Event",
                f"{subject['name']}.{uuid.uuid5(uuid.NAMESPACE_OID, message).hex[:16]}",
                moments[0],
                {},
                involvedObject={"kind": about["kind"]} | subject,
                type=type_,
                reason=reason,
                message=message,
                count=len(moments),
                firstTimestamp=self._time(moments[0]),
                lastTimestamp=self._time(moments[-1]),
            )

    def _node(self, name: str) -> Json:
        joined = min(workload.created for workload in self.world.inside) - EVENT_LIFE
        room = {"cpu": "16", "memory": "64Gi", "pods": "110"}
        conditions = [self._condition(f"{what}Pressure", False, joined) for what in ("Memory", "Disk", "PID")]
        conditions.append(self._condition("Ready", True, joined, reason="KubeletReady"))
        status = {"capacity": room, "allocatable": room, "conditions": conditions}
        node = self._object("Node", name, joined, {"labels": {"kubernetes.io/hostname": name}}, spec={}, status=status)
        del node["metadata"]["namespace"]
        return node

    def _crashes(self, pod: Pod) -> list[Crash]:
        return [crash for crash in pod.crashes if crash.at <= self.now]

    def _first_ready(self, pod: Pod) -> float:
        at = pod.started + START_UP
        return at if pod.passes_probe and not (pod.crashes and pod.crashes[0].at < at) else NEVER

    def _ready_changed(self, pod: Pod) -> float:
        """When the pod last became ready or stopped being so."""
        if self._first_ready(pod) > self.now:
            return pod.created
        flips = [at for crash in self._crashes(pod) for at in (crash.at, crash.restarted + START_UP)]
        return max(at for at in (self._first_ready(pod), *flips) if at <= self.now)

    def _edited(self, workload: Workload, fields: Json, at: float) -> Json:
        """The managed fields of an object that was applied with its workload, and perhaps edited since."""
        writes = [("helm", workload.created, {"f:metadata": {"f:labels": {}}}), ("kubectl-edit", at, fields)]
        return {
            "managedFields": [
                {"manager": manager, "operation": "Update", "time": self._time(time), "fieldsV1": written}
                for manager, time, written in writes
                if time <= self.now
            ]
        }

    def _object(self, kind: str, name: str, created: float, metadata: Json, **body: object) -> Json:
        uid = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{kind}/{name}"))
        identity = {"name": name, "namespace": NAMESPACE, "uid": uid, "creationTimestamp": self._time(created)}
        return {"apiVersion": _VERSIONS.get(kind, "v1"), "kind": kind, "metadata": identity | metadata, **body}

    def _condition(self, name: str, holds: bool, since: float, **more: str) -> Json:
        return {"type": name, "status": str(holds), "lastTransitionTime": self._time(since), **more}

    def _time(self, time: float) -> str:
        return iso(self.world.epoch + time)


def _template(workload: Workload, revision: Revision, *, hashed: bool = False) -> Json:
    container = {
        "name": workload.name,
        "image": _image(workload.name, revision),
        "env": [{"name": name, "value": value} for name, value in revision.addresses.items()],
        "resources": {
            "limits": {"cpu": f"{revision.cpu_limit * 1000:.0f}m", "memory": f"{revision.memory_limit:.0f}Mi"},
            "requests": {"cpu": "10m", "memory": "16Mi"},
        },
        "volumeMounts": [{"name": "settings", "mountPath": "/etc/shop"}],
    }
    if workload.service.routes:
        container["ports"] = [{"name": "http", "containerPort": PORT, "protocol": "TCP"}]
        container["readinessProbe"] = {"httpGet": {"path": revision.probe, "port": PORT}, "periodSeconds": PROBE_EVERY}
    return {
        "metadata": {"labels": {"app": workload.name} | ({"pod-template-hash": revision.hash} if hashed else {})},
        "spec": {"containers": [container], "volumes": [{"name": "settings", "configMap": {"name": workload.name}}]},
    }


def _image(name: str, revision: Revision) -> str:
    return f"registry.example/shop/{name}:{revision.tag}"


def _owned_by(owner: Json) -> Json:
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    return {"ownerReferences": [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]}
