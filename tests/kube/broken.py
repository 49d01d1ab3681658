"""One way to cause each fault that Kubernetes' state can show, with the culprit and words that must explain it."""

from inquest.faults import Fault as F
from tests.kube.world import ago, condition

CASES = {}
REFUSED = "dial tcp cart:8080: connect: connection refused"


def case(fault, words, culprit="cart", harmful=True):
    def register(breaker):
        CASES[f"{fault}-{len(CASES)}"] = breaker, fault, culprit, words, harmful
        return breaker

    return register


def refuse(w, message):
    w.roll()
    w.remove_pod()
    w.event(w["ReplicaSet", "cart-r2"], "FailedCreate", f'Error creating: pods "cart-r2-" is forbidden: {message}')


for resource, fault in {
    "requests.cpu": F.CPU_QUOTA_EXCEEDED,
    "limits.memory": F.MEMORY_QUOTA_EXCEEDED,
    "count/pods": F.POD_QUOTA_EXCEEDED,
    "requests.ephemeral-storage": F.STORAGE_QUOTA_EXCEEDED,
    "requests.nvidia.com/gpu": F.QUOTA_EXCEEDED,
}.items():
    said = f"exceeded quota: team, requested: {resource}=2, used: {resource}=9, limited: {resource}=10"
    case(fault, f"{resource} is at 9 of 10", "shop")(lambda w, said=said: refuse(w, said))

case(F.ADMISSION_DENIED, "PodSecurity")(lambda w: refuse(w, 'violates PodSecurity "restricted:latest"'))
case(F.MISSING_SERVICE_ACCOUNT, "ServiceAccount api")(lambda w: refuse(w, 'serviceaccount "api" not found'))


@case(F.MISSING_SERVICE, "no Service cart")
def no_service(w):
    del w.objects["Service", "cart"]
    w.log("web", "dial tcp: lookup cart on 10.96.0.10:53: no such host")


@case(F.SERVICE_QUOTA_EXCEEDED, "2 of 2 Services", "shop")
def service_quota(w):
    no_service(w)
    w.add("ResourceQuota", "team", status={"hard": {"services": "2"}, "used": {"services": "2"}})


@case(F.MISSING_SECRET, "Secret login has no key user")
def secret_key(w):
    w.waits(w.roll(), "CreateContainerConfigError", "couldn't find key user in Secret shop/login")


@case(F.MISSING_CONFIG_MAP, "ConfigMap rules does not exist")
def mounted_config_map(w):
    pod = w.waits(w.roll(), "ContainerCreating")
    w.event(pod, "FailedMount", 'MountVolume.SetUp failed for volume "v" : configmap "rules" not found')


@case(F.INSUFFICIENT_CPU, "cpu 16, and the largest node has 4")
def cpu(w):
    w.pending(w.roll(resources={"requests": {"cpu": "16"}}), "1 node(s) had untolerated taint, 2 Insufficient cpu")


@case(F.INSUFFICIENT_MEMORY, "memory 6Gi, and no node has that much left")
def memory(w):
    w.pending(w.roll(resources={"requests": {"memory": "6Gi"}}), "1 Insufficient cpu, 2 Insufficient memory")


NO_MATCH = "2 node(s) didn't match Pod's node affinity/selector"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
case(F.NODE_SELECTOR_MISMATCH, "disk=ssd")(
    lambda w: w.pending(w.roll(spec={"nodeSelector": {"disk": "ssd"}}), NO_MATCH)
)
case(F.UNSCHEDULABLE, "free ports")(lambda w: w.pending(w.roll(), "2 node(s) didn't have free ports"))
case(F.UNSCHEDULABLE, "scheduler fancy")(lambda w: w.pending(w.roll(spec={"schedulerName": "fancy"})))
case(F.SCHEDULER_DOWN, "no verdict", "control")(lambda w: w.pending(w.roll()))


@case(F.NODE_AFFINITY_MISMATCH, "zone in (b)")
def affinity(w):
    terms = [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]}]
    w.pending(w.roll(spec={"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}), NO_MATCH)


@case(F.POD_AFFINITY_CONFLICT, "podAntiAffinity on tier=back")
def anti_affinity(w):
    rule = {"labelSelector": {"matchLabels": {"tier": "back"}}, "topologyKey": "zone"}
    pod = w.roll(spec={"affinity": {"podAntiAffinity": {REQUIRED: [rule]}}})
    w.pending(pod, "2 node(s) didn't match pod anti-affinity rules")


@case(F.UNTOLERATED_TAINT, "gpu=yes:NoSchedule on n1")
def taint(w):
    w["Node", "n1"]["spec"]["taints"] = [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]
    w.pending(w.roll(spec={"nodeSelector": {"kubernetes.io/hostname": "n1"}}), NO_MATCH)


@case(F.NODE_CORDONED, "cordoned (n1 and n2)")
def cordon(w):
    for node in w.workers:
        node["spec"]["unschedulable"] = True
    w.pending(w.roll(), "1 node(s) had untolerated taint, 2 node(s) were unschedulable")


def claim(w, volume=None, **asks):
    pod = w.roll(spec={"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]})
    w.pending(pod, "pod has unbound immediate PersistentVolumeClaims")
    modes = {"accessModes": ["ReadWriteOnce"]}
    w.add("PersistentVolume", "disk", spec={"capacity": {"storage": "1Gi"}, **modes, **(volume or {})})
    spec = {"resources": {"requests": {"storage": "1Gi"}}, **modes, **asks}
    w.add("PersistentVolumeClaim", "data", spec=spec, status={"phase": "Pending"})


case(F.STORAGE_CLASS_MISMATCH, "class fast does not exist")(lambda w: claim(w, storageClassName="fast"))
case(F.VOLUME_SELECTOR_MISMATCH, "tier=gold")(lambda w: claim(w, selector={"matchLabels": {"tier": "gold"}}))
case(F.VOLUME_TOO_SMALL, "holds 1Gi")(lambda w: claim(w, resources={"requests": {"storage": "2G"}}))
case(F.ACCESS_MODE_MISMATCH, "ReadWriteMany")(lambda w: claim(w, accessModes=["ReadWriteMany"]))
case(F.VOLUME_ALREADY_BOUND, "another claim")(lambda w: claim(w, {"claimRef": {}}))


@case(F.CLAIM_UNBOUND, "claim data, which does not exist")
def no_claim(w):
    claim(w)
    del w.objects["PersistentVolumeClaim", "data"]
    w.add("ResourceQuota", "roomy", status={"hard": {"requests.storage": "1Ti"}, "used": {"requests.storage": "1Gi"}})


@case(F.STORAGE_QUOTA_EXCEEDED, "9Gi of 10Gi", "shop")
def storage_quota(w):
    no_claim(w)
    w.add("ResourceQuota", "team", status={"hard": {"requests.storage": "10Gi"}, "used": {"requests.storage": "9Gi"}})


@case(F.VOLUME_MOUNT_FAILURE, "Multi-Attach")
def attach(w):
    w.event(w.waits(w.roll(), "ContainerCreating"), "FailedAttachVolume", 'Multi-Attach error for volume "disk"')


for fault, words, said in [
    (F.IMAGE_NOT_FOUND, "does not exist", "rpc error: code = NotFound desc = failed to resolve reference"),
    (F.IMAGE_PULL_UNAUTHORIZED, "no imagePullSecrets", "failed to authorize: 401 Unauthorized"),
    (F.REGISTRY_UNREACHABLE, "cannot be reached", "dial tcp: lookup registry.test: no such host"),
    (F.IMAGE_PULL_FAILURE, "registry.test/cart:2", "429 Too Many Requests"),
]:
    case(fault, words)(lambda w, said=said: w.waits(w.roll(image="registry.test/cart:2"), "ErrImagePull", said))


def killed(w, probe, message, ran=30, **container):
    pod = w.crashes(w.roll(livenessProbe=probe, **container), code=137, ran=ran)
    w.event(pod, "Killing", "Container app failed liveness probe, will be restarted", warning=False)
    w.event(pod, "Unhealthy", f"Liveness probe failed: {message}")


def unready(w, probe, message):
    w.event(w.unready(w.roll(readinessProbe=probe)), "Unhealthy", f"Readiness probe failed: {message}")


CLOSED, GARBLED = "dial tcp 10.1.0.9:81: connect: connection refused", "malformed HTTP response"
HERE, ELSEWHERE = {"httpGet": {"port": "main"}}, {"httpGet": {"port": 81}}
HASTY = {**HERE, "periodSeconds": 1, "failureThreshold": 2}
case(F.LIVENESS_PROBE_WRONG_PORT, "port 81, and the container serves 8080")(lambda w: killed(w, ELSEWHERE, CLOSED))
case(F.LIVENESS_PROBE_WRONG_PROTOCOL, "gRPC to port 8080")(lambda w: killed(w, {"grpc": {"port": 8080}}, "timeout"))
case(F.LIVENESS_PROBE_TOO_EARLY, "only 2 s")(lambda w: killed(w, HASTY, CLOSED, ran=3))
case(F.LIVENESS_PROBE_FAILING, "statuscode: 500")(lambda w: killed(w, HERE, "HTTP probe failed with statuscode: 500"))
case(F.READINESS_PROBE_WRONG_PORT, "asks port 81")(lambda w: unready(w, ELSEWHERE, CLOSED))
case(F.READINESS_PROBE_WRONG_PROTOCOL, "speaks HTTP")(lambda w: unready(w, HERE, GARBLED))
case(F.READINESS_PROBE_FAILING, "404")(lambda w: unready(w, HERE, "HTTP probe failed with statuscode: 404"))

for fault, words, said in [
    (F.CRASH_LOOP, "code 1 again and again: panic: no TAX_RATE", "panic: no TAX_RATE"),
    (F.PERMISSION_DENIED, "/data/lock", "open /data/lock: permission denied"),
    (F.DISK_FULL, "disk is full", "write /data/wal: no space left on device"),
    (F.CREDENTIALS_REJECTED, "login is rejected", 'FATAL: password authentication failed for user "shop"'),
    (F.WRONG_DATABASE_ADDRESS, "db is ready", "org.postgresql.util.PSQLException: Connection refused"),
]:
    case(fault, words)(lambda w, said=said: w.crashes(w.roll(), "starting", said, "\tat Main.run(Main.java:9)"))


@case(F.CPU_THROTTLED, "CPU limit from none to 10m")
def starved(w):
    killed(w, HERE, CLOSED, resources={"limits": {"cpu": "10m"}})


case(F.DISK_FULL, "cannot write", harmful=False)(lambda w: w.log("cart", "write /data/a: no space left on device"))


@case(F.PORT_CONFLICT, "container proxy claims its port 8080")
def port_conflict(w):
    pod = w.crashes(w.roll(), "listen tcp :8080: bind: address already in use")
    pod["spec"]["containers"].append({"name": "proxy", "args": ["--admin=:8080"]})


@case(F.OUT_OF_MEMORY, "lowered its limit from 256Mi to 32Mi")
def oom(w):
    w.crashes(w.roll(resources={"limits": {"memory": "32Mi"}}), code=137, reason="OOMKilled")


case(F.CONTAINER_CANNOT_START, "not found in $PATH")(
    lambda w: w.waits(w.roll(), "RunContainerError", 'exec: "serve": executable file not found in $PATH')
)


@case(F.INIT_CONTAINER_STUCK, "init container wait, which has run for 5 min")
def stuck_init(w):
    pod = w.waits(w.roll(), "PodInitializing")
    pod["status"]["initContainerStatuses"] = [{"name": "wait", "state": {"running": {}}}]


@case(F.EVICTED, "ephemeral")
def evicted(w):
    w.unready(w.pod(), phase="Failed")["status"].update(reason="Evicted", message="ephemeral storage over its limit")


@case(F.JOB_FAILED, "backoff limit", "export")
def job(w):
    w.add("CronJob", "export")
    failed = condition("Failed", "True", message="Job has reached the specified backoff limit")
    owners = {"ownerReferences": [{"kind": "CronJob", "name": "export"}]}
    w.add("Job", "export-1", metadata=owners, status={"failed": 3, "conditions": [failed]})


def scaler(w, found):
    spec = {"scaleTargetRef": {"name": "cart"}, "maxReplicas": 4}
    w.add("HorizontalPodAutoscaler", "cart", spec=spec, status={"conditions": [found]})


AT_LIMIT = condition("ScalingLimited", "True", reason="TooManyReplicas")
BLIND = condition("ScalingActive", "False", reason="FailedGetResourceMetric", message="missing request for cpu")
case(F.AUTOSCALER_AT_LIMIT, "maxReplicas 4", harmful=False)(lambda w: scaler(w, AT_LIMIT))
case(F.AUTOSCALER_FAILING, "missing request", harmful=False)(lambda w: scaler(w, BLIND))


@case(F.SELECTOR_MATCHES_NO_PODS, "Service cart selects no pods")
def selector(w):
    w.edit("Service", "cart", selector={"app": "kart"})
    w["EndpointSlice", "cart"]["endpoints"] = None


def port(**fields):
    return lambda w: w.edit("Service", "cart", ports=[{"port": 8080, **fields}])


def address(value):
    return lambda w: w.roll("web", env=[{"name": "CART_ADDR", "value": value}])


case(F.WRONG_TARGET_PORT, "8080 to 9090, and its pods serve 8080")(port(targetPort=9090))
case(F.WRONG_TARGET_PORT, "port named http")(port(targetPort="http"))
case(F.WRONG_PROTOCOL, "as UDP")(port(protocol="UDP"))
case(F.WRONG_ADDRESS, "cartt:8080, which matches no Service", "web")(address("http://cartt.shop.svc:8080/api"))
case(F.WRONG_ADDRESS, "has only port 8080", "web")(address("cart:8081"))


@case(F.SCALED_TO_ZERO, "web must call it")
def zero(w):
    w.remove_pod()
    w["ReplicaSet", "cart-r1"]["spec"]["replicas"] = 0
    w.edit("Deployment", "cart", replicas=0)["metadata"]["managedFields"][0]["subresource"] = "scale"


@case(F.WRONG_ROUTE, "Service carts, which does not exist")
def ingress(w):
    path = {"path": "/cart", "backend": {"service": {"name": "carts", "port": {"number": 8080}}}}
    w.add("Ingress", "shop", age=60, spec={"rules": [{"http": {"paths": [path]}}]})


@case(F.WRONG_ROUTE, "every request under /cart", harmful=False)
def lost_route(w):
    w.log("web", '10.0.0.1 - - "GET /api/cart/7 HTTP/1.1" 200 9', age=100)
    w.log("web", '10.0.0.1 - - "GET /api/cart/7 HTTP/1.1" 404 9')
    w.log("web", '10.0.0.1 - - "GET /favicon.ico HTTP/1.1" 404 9')


@case(F.NETWORK_POLICY_BLOCKS, "no ingress from web to cart")
def policy(w):
    rule = {"from": [{"podSelector": {"matchLabels": {"app": "admin"}}}]}
    w.add("NetworkPolicy", "lock", age=60, spec={"podSelector": {"matchLabels": {"app": "cart"}}, "ingress": [rule]})
    w.log("web", "dial tcp cart:8080: i/o timeout")


@case(F.WRONG_DNS_POLICY, "name server 192.0.2.1")
def dns_policy(w):
    w.crashes(w.roll(spec={"dnsPolicy": "None", "dnsConfig": {"nameservers": ["192.0.2.1"]}}))
    w.log("cart", "getaddrinfo EAI_AGAIN db")


case(F.CONNECTIONS_EXHAUSTED, "no connections left for cart", "db")(
    lambda w: w.log("cart", "pq: sorry, too many clients already")
)
case(F.DATABASE_READ_ONLY, "refuses writes", "db")(
    lambda w: w.log("cart", "ERROR: cannot execute INSERT in a read-only transaction")
)


def node(*conditions):
    return lambda w: w["Node", "n2"]["status"].update(conditions=list(conditions))


case(F.KUBELET_DOWN, "stopped reporting", "n2")(node(condition("Ready", "Unknown")))
case(F.CONTAINER_RUNTIME_DOWN, "runtime", "n2")(node(condition("Ready", "False", message="container runtime is down")))
case(F.NODE_NOT_READY, "cni plugin", "n2")(node(condition("Ready", "False", message="cni plugin not initialized")))


@case(F.NODE_PRESSURE, "DiskPressure", "n2")
def pressure(w):
    node(condition("Ready", "True"), condition("DiskPressure", "True"))(w)
    evicted(w)


def system_pod(w, name, app):
    status = {"conditions": [condition("Ready", "False")]}
    labels = {"labels": {"k8s-app": app}}
    w.add("Pod", name, namespace="kube-system", metadata=labels, spec={"nodeName": "n1"}, status=status)


@case(F.KUBE_PROXY_DOWN, "kube-proxy on Node n1", "n1")
def kube_proxy(w):
    system_pod(w, "kube-proxy-abc", "kube-proxy")
    w.log("web", REFUSED)


@case(F.KUBE_PROXY_DOWN, "only callers on Node n1", "n1", harmful=False)
def kube_proxy_outside_a_pod(w):
    w.log("web", REFUSED)
    w.log("web", "dial tcp db:5432: i/o timeout")


@case(F.DNS_FAILURE, "cluster's DNS", "kube-dns")
def cluster_dns(w):
    system_pod(w, "coredns-abc", "kube-dns")
    w.log("web", "lookup cart on 10.96.0.10:53: i/o timeout")


@case(F.CONTROLLER_MANAGER_DOWN, "nothing acts on Deployment cart", "control")
def controller_manager(w):
    spec = {"holderIdentity": "control_1f", "renewTime": ago(300)}
    w.add("Lease", "kube-controller-manager", namespace="kube-system", spec=spec)
    w.remove_pod()


@case(F.REPLICAS_MISSING, "has 1 of 3 pods: etcd is full")
def pods_missing(w):
    w["Deployment", "cart"]["spec"]["replicas"] = 3
    w.event(w["Deployment", "cart"], "ReplicaSetUpdateError", "etcd is full", first=300)
