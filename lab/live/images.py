"""Builds the images with buildah and serves them to the node, with no Docker engine and nothing pulled.

The base is made from the Python that runs the lab. Images are kept as an OCI layout under `.tools/`, and a small
registry serves that folder, so the node pulls them as any node does and a missing tag is a real 404.
"""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from lab.servers.tools import ROOT, TOOLS, output

REGISTRY_PORT = 5000
REGISTRY = f"localhost:{REGISTRY_PORT}"
TAG = "lab"
CONTEXTS = {"shop": ROOT / "lab" / "shop", "inquest": ROOT}
LAYOUT = TOOLS / "images"
BASE = f"localhost/inquest-lab-base:{sys.version_info.major}.{sys.version_info.minor}"
_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"
_WHEELS_EXPECT = r"/\S+/lib(?:stdc\+\+|gcc_s|z|dl|rt|pthread|util|resolv|m)\.so\.\d+$"
"""The system libraries that manylinux wheels may link to."""


def build(names: Iterable[str] = CONTEXTS) -> None:
    if subprocess.run(["buildah", "inspect", "--type=image", BASE], capture_output=True).returncode:
        _make_base()
    for name in names:
        image, context = f"localhost/inquest-lab-{name}", CONTEXTS[name]
        output("buildah", "bud", "--layers", "--isolation=chroot", f"--build-arg=BASE={BASE}", "-t", image, context)
        output("buildah", "push", "--disable-compression", image, f"oci:{LAYOUT}:{name}")


def serve() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", REGISTRY_PORT), _Registry)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def _make_base() -> None:
    """Python under /usr/local with pip, the libraries it needs, busybox, and the machine's certificate authorities."""
    with tempfile.TemporaryDirectory() as folder:
        root, python = Path(folder), Path(sys.executable).resolve()
        library = root / "usr/local/lib" / Path(sysconfig.get_path("stdlib")).name
        unused = shutil.ignore_patterns("site-packages", "test", "idlelib", "*tkinter*", "config-*", "*.opt-?.pyc")
        shutil.copytree(sysconfig.get_path("stdlib"), library, ignore=unused)
        needed = re.findall(r"(/\S+) \(0x", output("ldd", python, *library.glob("lib-dynload/*.so")))
        needed += re.findall(_WHEELS_EXPECT, output("ldconfig", "--print-cache"), re.MULTILINE)
        files = {"usr/local/bin/python3": python, "bin/busybox": shutil.which("busybox")}
        files |= {f"lib/{Path(path).name}" if "ld-linux" not in path else path[1:]: path for path in needed}
        files |= {_AUTHORITIES[1:]: _AUTHORITIES}
        for target, source in files.items():
            (root / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(str(source), root / target)
        (root / "tmp").mkdir()
        (root / "tmp").chmod(0o1777)
        container = output("buildah", "from", "scratch").strip()
        output("buildah", "add", container, root, "/")
        environment = ["PATH=/usr/local/bin:/usr/bin:/bin", f"PIP_CERT={_AUTHORITIES}", f"SSL_CERT_FILE={_AUTHORITIES}"]
        output("buildah", "config", *(f"--env={each}" for each in environment), container)
        for command in ("/bin/busybox --install -s /bin", "python3 -m ensurepip"):
            output("buildah", "run", "--isolation=chroot", container, *command.split())
        output("buildah", "commit", "--rm", container, BASE)


class _Registry(BaseHTTPRequestHandler):
    """The two calls of the distribution API that a pull makes: `/v2/NAME/manifests/REF` and `/v2/NAME/blobs/DIGEST`."""

    def do_HEAD(self) -> Path | None:
        *_, name, _, reference = self.path.partition("?")[0].split("/")
        index = json.loads((LAYOUT / "index.json").read_bytes())["manifests"]
        tagged = {each.get("annotations", {}).get("org.opencontainers.image.ref.name"): each for each in index}
        digest = tagged[name]["digest"] if reference == TAG and name in tagged else reference
        blob = LAYOUT / "blobs" / digest.replace(":", "/", 1)
        if not blob.is_file():
            self.send_error(404)
            return None
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
        self.send_header("Content-Length", str(blob.stat().st_size))
        self.send_header("Docker-Content-Digest", digest)
        self.end_headers()
        return blob

    def do_GET(self) -> None:
        if blob := self.do_HEAD():
            with blob.open("rb") as file:
                self.connection.sendfile(file)

    def log_message(self, *_: object) -> None:
        pass
