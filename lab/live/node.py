"""A real one-node cluster on this machine: control plane, containerd, kubelet, kube-proxy and CoreDNS. Needs root.

All of it lives in network, mount and PID namespaces of its own. No interface leads out of them, and every process and
mount ends with the lab. Its cgroup has a high CPU weight, so that other work on the machine injects no latency.
"""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from lab.live import images
from lab.servers import Process, tool, wait_for
from lab.servers.kubernetes import Etcd

ADDRESS = "10.200.0.1"
POD_NETWORK = "10.244.0.0/22"
POD_LOGS = Path("/var/log/pods")
DEBIAN_PACKAGES = {
    "buildah": "buildah",
    "busybox": "busybox-static",
    "conntrack": "conntrack",
    "containerd": "containerd",
    "ip": "iproute2",
    "iptables": "iptables",
    "openssl": "openssl",
    "prometheus-alertmanager": "prometheus-alertmanager",
    "runc": "runc",
    "/usr/lib/cni/ptp": "containernetworking-plugins",
}
"""Each program that the lab needs from the system, and the package that has it."""
PROGRAMS = ("etcd", "kube-apiserver", "kubelet", "kubectl", "helm", "coredns", "prometheus", "jaeger-all-in-one")
FRUGAL_GO = {"GOGC": "400"}
"""Go's servers collect garbage a quarter as often: the lab is short of CPU, not of memory."""

_FOLDER = "LAB_NODE_FOLDER"
_CGROUPS = Path("/sys/fs/cgroup")
# The kubelet insists on these machine-wide settings. It gets private files that say so, and the machine is unchanged.
_KERNEL = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}


def prepare(built: Iterable[str] = images.CONTEXTS) -> None:
    """Installs what is missing and builds the images. The namespaces have no network for that."""
    with ThreadPoolExecutor(1) as pool:
        tools = pool.map(tool, PROGRAMS)
        install_packages(DEBIAN_PACKAGES)
        images.build(built)
        list(tools)


def install_packages(packages: Mapping[str, str]) -> None:
    if missing := [package for program, package in packages.items() if not shutil.which(program)]:
        print("Installing Debian's", *missing, file=sys.stderr, flush=True)
        quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        for command in (["update"], ["install", "--yes", "--no-install-recommends", *missing]):
            subprocess.run(["apt-get", "-qq", *command], check=True, env=quiet, stdout=subprocess.DEVNULL)


def possible() -> bool:
    return sys.platform == "linux" and not os.geteuid()


def inside() -> bool:
    return _FOLDER in os.environ


def enter(command: Sequence[str]) -> int:
    """Runs a command in new namespaces, where it can call `boot`, and removes all that it leaves."""
    with tempfile.TemporaryDirectory(prefix="inquest-lab-") as folder:
        unshare = ["unshare", "--net", "--mount", "--pid", "--uts", "--fork", "--kill-child", "--mount-proc"]
        child = subprocess.Popen([*unshare, *command], env=os.environ | FRUGAL_GO | {_FOLDER: folder})
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            return child.wait()
        finally:
            child.kill()
            wait_for(lambda: _remove_cgroups(Path(folder).name), "the node's processes to end", every=1)


@contextmanager
def boot() -> Iterator[Path]:
    """Starts the node, and gives the administrator's kubeconfig."""
    folder = Path(os.environ[_FOLDER])
    _isolate(folder)
    _take_priority(folder.name)
    images.serve()
    kubeconfig = _configure(folder)
    client = f"--kubeconfig={kubeconfig}"

    def answers(*arguments: str) -> bool:
        return not subprocess.run([tool("kubectl"), client, *arguments], capture_output=True).returncode

    with ExitStack() as stack:

        def start(program: str | Path, *flags: str) -> None:
            stack.enter_context(Process([program, *flags], folder / f"{Path(program).name}.log"))

        start("containerd", "--config=containerd.toml")
        start(
            tool("kube-apiserver"),
            f"--etcd-servers={stack.enter_context(Etcd()).url}",
            f"--advertise-address={ADDRESS}",
            "--cert-dir=certificates",
            "--enable-priority-and-fairness=false",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--kubelet-preferred-address-types=InternalIP",
        )
        wait_for(lambda: answers("get", "--raw=/readyz"), "the API server", every=1)
        alone = (client, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=200")
        signing = ("--service-account-private-key-file=accounts.key", "--root-ca-file=certificates/apiserver.crt")
        start(tool("kube-controller-manager"), *alone, *signing)
        start(tool("kube-scheduler"), *alone)
        # These flags leave the machine's connection tracking as it is.
        untouched = ("max-per-core", "tcp-timeout-established", "tcp-timeout-close-wait")
        conntrack = (f"--conntrack-{setting}=0" for setting in untouched)
        start(tool("kube-proxy"), client, f"--cluster-cidr={POD_NETWORK}", "--oom-score-adj=0", *conntrack)
        start(tool("kubelet"), client, "--config=kubelet.json", f"--node-ip={ADDRESS}")
        start(tool("coredns"), "-conf=Corefile")
        wait_for(lambda: answers("wait", "--for=condition=Ready", "node/node"), "the node", every=1)
        yield kubeconfig


def _isolate(folder: Path) -> None:
    _run("mount --make-rshared /", "hostname node")
    for private in ("/run", "/var/lib/kubelet", "/var/lib/cni", "/var/log/containers", POD_LOGS, "/opt/containerd"):
        _run(f"mkdir -p {private}", f"mount -t tmpfs tmpfs {private}")
    shadows = {"/etc/resolv.conf": f"nameserver {ADDRESS}"} | {f"/proc/sys/{k}": str(v) for k, v in _KERNEL.items()}
    for path, content in shadows.items():
        (folder / Path(path).name).write_text(f"{content}\n")
        _run(f"mount --bind {folder / Path(path).name} {path}")
    _run(
        "ip link set lo up",
        "ip link add node type veth peer name dead-end",
        f"ip address add {ADDRESS}/24 dev node",
        "ip link set node up",
        "ip link set dead-end up",
        "ip route add default dev node",
    )
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")


def _hierarchies() -> list[Path]:
    return [procs.parent for procs in _CGROUPS.glob("cgroup.procs")] or [*_CGROUPS.iterdir()]


def _take_priority(name: str) -> None:
    """The lab outweighs the rest of the machine, and within it the pods outweigh the lab's own processes."""
    for hierarchy in _hierarchies():
        (hierarchy / name).mkdir(exist_ok=True)
    for setting, highest, low in (("cpu/{}/cpu.shares", 262_144, 1024), ("{}/cpu.weight", 10_000, 40)):
        if (weight := _CGROUPS / setting.format(name)).exists():
            weight.write_text(str(highest))
            (own := weight.parent / "control").mkdir()
            (own / "cgroup.procs").write_text(str(os.getpid()))
            with suppress(PermissionError):  # cgroup v2 has no such file until the kubelet delegates the controller.
                (own / weight.name).write_text(str(low))


def _remove_cgroups(name: str) -> bool:
    roots = [hierarchy / name for hierarchy in _hierarchies()]
    for root in roots:
        for path, _, _ in os.walk(root, topdown=False):
            with suppress(OSError):  # It is busy until its last process has gone.
                Path(path).rmdir()
    return not any(root.exists() for root in roots)


def _configure(folder: Path) -> Path:
    token, kubeconfig = secrets.token_hex(16), folder / "kubeconfig"
    cluster = {"server": f"https://{ADDRESS}:6443", "certificate-authority": f"{folder}/certificates/apiserver.crt"}
    routing = {"type": "host-local", "subnet": POD_NETWORK, "routes": [{"dst": "0.0.0.0/0"}]}
    files: dict[str, Any] = {
        "tokens.csv": f"{token},admin,1,system:masters\n",
        "kubeconfig": {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
        },
        "cni/lab.conflist": {"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "ptp", "ipam": routing}]},
        "containerd.toml": f"""
            version = 2
            root = "{folder}/containerd"
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{images.REGISTRY}/shop:{images.TAG}"
            restrict_oom_score_adj = true
            cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni"}}
        """,
        "kubelet.json": {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "cgroupDriver": "cgroupfs",
            "cgroupRoot": f"/{folder.name}",
            "clusterDNS": [ADDRESS],
            "clusterDomain": "cluster.local",
            "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
            "failCgroupV1": False,
            "failSwapOn": False,
            "featureGates": {"KubeletInUserNamespace": True},
            "imageGCHighThresholdPercent": 100,
            "maxPods": 400,
            "resolvConf": "",
            "serializeImagePulls": False,
        },
        "Corefile": f"""
            cluster.local {{
                bind {ADDRESS}
                kubernetes {{
                    kubeconfig {kubeconfig} lab
                    noendpoints
                }}
            }}
            . {{
                bind {ADDRESS}
                template ANY ANY {{
                    rcode NXDOMAIN
                }}
            }}
        """,
    }
    (folder / "cni").mkdir()
    for name, content in files.items():
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    _run(f"openssl genrsa -out {folder}/accounts.key 2048")
    return kubeconfig


def _run(*commands: str) -> None:
    for command in commands:
        subprocess.run(command.split(), check=True)
