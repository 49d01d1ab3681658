"""Installs pinned programs from conda-forge under `.tools/`, on first use.

Each package has a folder of its own, so one is fetched only by those who need it and a changed pin disturbs no other.
`python -m lab.servers NAME...` installs programs and prints their folders, ready for PATH.
"""

import asyncio
import fcntl
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"

PACKAGES = {
    "etcd=3.4.16": ["etcd", "etcdctl"],
    "kubernetes-server=1.34.3": ["kube-apiserver", "kube-controller-manager", "kube-scheduler"],
    "kubernetes-node=1.34.3": ["kubelet", "kube-proxy"],
    "kubernetes-client=1.34.3": ["kubectl"],
    "kubernetes-helm=4.2.0": ["helm"],
    "prometheus=2.34.0": ["prometheus"],
    "jaeger-all-in-one=1.31.0": ["jaeger-all-in-one"],
    "jaeger-example-hotrod=1.31.0": ["example-hotrod"],
    "coredns=1.8.4": ["coredns"],
}
_PACKAGE_OF = {program: package for package, programs in PACKAGES.items() for program in programs}


def tool(program: str) -> Path:
    """The path of a program, installed first if need be. Safe to call from several processes at once."""
    if program not in _PACKAGE_OF:
        raise LookupError(f"No package is pinned for {program}. Known programs: {', '.join(_PACKAGE_OF)}.")
    package = _PACKAGE_OF[program]
    prefix = TOOLS / package.replace("=", "-")
    complete = prefix / ".installed"
    if not complete.exists():
        TOOLS.mkdir(exist_ok=True)
        with (TOOLS / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                print(f"Installing {package} from conda-forge into {TOOLS}", file=sys.stderr, flush=True)
                asyncio.run(_install(package, prefix))
                complete.touch()
    return prefix / "bin" / program


async def _install(package: str, prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [package],
        gateway=rattler.Gateway(cache_dir=TOOLS / "cache" / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=TOOLS / "cache" / "packages", show_progress=False)
