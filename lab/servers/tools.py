"""Installs pinned programs from conda-forge and the Go module proxy under `.tools/`, on first use.

Each package has a folder of its own, so one is fetched only by those who need it and a changed pin disturbs no other.
`python -m lab.servers NAME...` installs programs and prints their folders, ready for PATH.
"""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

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
GO_MODULES = {
    "jaeger": "github.com/jaegertracing/jaeger/cmd/jaeger@v1.75.0",  # Jaeger 2.12 shares the tags of 1.75.
}
"""What conda-forge does not package. The first use compiles it, which takes minutes."""
_PACKAGE_OF = {program: package for package, programs in PACKAGES.items() for program in programs}


def tool(program: str) -> Path:
    """The path of a program, installed first if need be."""
    if module := GO_MODULES.get(program):
        return installed(f"{program}-{module.partition('@')[2]}", partial(_build, module, program)) / "bin" / program
    if program not in _PACKAGE_OF:
        known = ", ".join([*_PACKAGE_OF, *GO_MODULES])
        raise LookupError(f"No package is pinned for {program}. Known programs: {known}.")
    package = _PACKAGE_OF[program]
    return installed(package.replace("=", "-"), lambda prefix: asyncio.run(_install(package, prefix))) / "bin" / program


def installed(name: str, install: Callable[[Path], object]) -> Path:
    """A folder under `.tools/` that `install` has filled. Safe to call from several processes at once."""
    prefix = TOOLS / name
    complete = prefix / ".installed"
    if not complete.exists():
        prefix.mkdir(parents=True, exist_ok=True)
        with (TOOLS / f".{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                print(f"Installing {name} into {TOOLS}", file=sys.stderr, flush=True)
                install(prefix)
                complete.touch()
    return prefix


def output(*command: str | Path, **options: Any) -> str:
    """Runs a command to its end. If it fails, the error holds the last of what it wrote."""
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))[:200]} failed:\n{done.stdout[-1500:]}{done.stderr[-3000:]}")
    return done.stdout


def _build(module: str, program: str, prefix: Path) -> None:
    """`go install` refuses a module that has `replace` lines, so it becomes a tool of an empty module."""
    if not shutil.which("go"):
        raise FileNotFoundError(f"{program} is a Go module, and go is not on PATH. Install Go 1.24 or later.")
    go = partial(output, "go", cwd=prefix, env=os.environ | {"CGO_ENABLED": "0"})
    (prefix / "go.mod").unlink(missing_ok=True)
    go("mod", "init", "tools")
    go("get", "-tool", module)
    go("build", "-ldflags=-s -w", "-gcflags=all=-dwarf=false", "-o", f"bin/{program}", module.partition("@")[0])


async def _install(package: str, prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [package],
        gateway=rattler.Gateway(cache_dir=TOOLS / "cache" / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=TOOLS / "cache" / "packages", show_progress=False)
