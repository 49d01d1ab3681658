"""The stack's images. They are nearly empty: a pod borrows this machine's /usr, and its software from `.tools/`."""

import hashlib
import io
import json
import pwd
import subprocess
import tarfile
from collections.abc import Mapping
from pathlib import Path

from lab.stack import software

REGISTRY = "registry.example"
_SHOP = ("web", "orders", "catalog", "worker", "reporting", "feeds", "fulfilment", "inventory", "shipping", "tools")
IMAGES = [
    *("postgres:15", "postgres-exporter:0.11", "redis:7", "redis-exporter:1.45", "nginx:1.22", "nginx-exporter:0.11"),
    *("kafka:3.9", "lag-exporter:1", "payments:1"),
    *(f"shop/{name}:{tag}" for name in _SHOP for tag in ("1.4.0", "1.4.1", "1.5.0", "1.6.0")),
]


def postgres_user() -> int:
    return pwd.getpwnam("postgres").pw_uid


def borrowed(image: str) -> dict[str, Path]:
    """What a container of this image mounts, and from where."""
    name = image.rpartition("/")[2].partition(":")[0].removesuffix("-exporter")
    mounts = {"/usr": Path("/usr")}
    if name == "postgres":
        return mounts | {"/opt/database": software.folder("database")}
    if name in ("inventory", "kafka"):  # Debian keeps Java's settings in /etc.
        mounts |= {str(path): path for path in Path("/etc").glob("java-*")}
    if name in software.OPTIONAL_PACKAGES:
        return mounts | {f"/opt/{name}": software.folder(name)}
    if name in ("nginx", "redis"):
        return mounts
    return mounts | {"/app": software.APP / "python", "/opt/python": software.folder("python")}


def load() -> None:
    """Puts them all on the node."""
    uid = postgres_user()
    layer = _tar(
        {name: f"usr/{name}" for name in ("bin", "sbin", "lib", "lib64")}
        | dict.fromkeys(["tmp", "etc", "app", "var/lib/nginx", "var/log/nginx"])
        | {
            "etc/passwd": f"root:x:0:0::/tmp:\nnobody:x:65534:65534::/:\npostgres:x:{uid}:{uid}::/tmp:\n".encode(),
            "etc/group": b"root:x:0:\nnogroup:x:65534:\n",
        }
    )
    environment = [
        f"PATH=/opt/python/bin:{software.postgres_programs()}:/usr/sbin:/usr/bin",
        "PYTHONPATH=/opt/python",
        "PYTHONUNBUFFERED=1",
    ]
    files, manifest = {"layer.tar": layer}, []
    for number, image in enumerate(IMAGES):
        config = {"Env": [*environment, f"RELEASE={image.partition(':')[2]}"], "WorkingDir": "/app"}
        rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
        described = {"architecture": "amd64", "os": "linux", "config": config | {"Labels": {"name": image}}}
        files[f"{number}.json"] = json.dumps(described | {"rootfs": rootfs}).encode()
        manifest.append({"Config": f"{number}.json", "RepoTags": [f"{REGISTRY}/{image}"], "Layers": ["layer.tar"]})
    archive = _tar(files | {"manifest.json": json.dumps(manifest).encode()})
    subprocess.run(["ctr", "-n=k8s.io", "images", "import", "-"], input=archive, check=True, stdout=subprocess.DEVNULL)


def _tar(entries: Mapping[str, bytes | str | None]) -> bytes:
    """Bytes make a file, text a link, and None a folder."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, content in entries.items():
            info = tarfile.TarInfo(name)
            if content is None:
                info.type, info.mode = tarfile.DIRTYPE, 0o1777
            elif isinstance(content, str):
                info.type, info.linkname = tarfile.SYMTYPE, content
            else:
                info.size = len(content)
            archive.addfile(info, io.BytesIO(content) if isinstance(content, bytes) else None)
    return out.getvalue()
