"""Installs the stack's software under `.tools/`, each part on first use and again when its sources change."""

import hashlib
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lab.servers.tools import installed, output

HERE = Path(__file__).resolve().parent
APP = HERE / "app"
DEBIAN_PACKAGES = {
    "/usr/bin/python3": "python3",
    "/usr/sbin/nginx": "nginx",
    "/usr/bin/pg_ctlcluster": "postgresql",
    "/usr/bin/redis-server": "redis-server",
    **{
        f"/usr/bin/prometheus-{name}-exporter": f"prometheus-{name}-exporter" for name in ("nginx", "postgres", "redis")
    },
}
"""The pods borrow this machine's /usr, so that is where their programs must be."""
_JAVA = {"/usr/bin/javac": "default-jdk-headless", "mvn": "maven"}
OPTIONAL_PACKAGES = {"inventory": _JAVA, "kafka": _JAVA, "shipping": {"/usr/bin/node": "nodejs", "npm": "npm"}}
_AGENT = "io.opentelemetry.javaagent:opentelemetry-javaagent:2.16.0"


def postgres_programs() -> Path:
    return max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: int(path.parent.name))


def folder(name: str) -> Path:
    """Where the part is installed."""
    source, install = _PARTS[name]
    files = [source] if source.is_file() else sorted(path for path in source.rglob("*") if path.is_file())
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:8]
    return installed(f"stack-{name}-{digest}", partial(install, source)).resolve()


def _python(requirements: Path, prefix: Path) -> None:
    pip = (sys.executable, "-m", "pip", "--python=/usr/bin/python3")
    output(*pip, "install", "--upgrade", f"--target={prefix}", f"--requirement={requirements}")


def _database(seed: Path, prefix: Path) -> None:
    """Seeded once, so that each shop only copies the files. The user postgres may be unable to reach `.tools/`."""
    with tempfile.TemporaryDirectory() as scratch:
        shutil.chown(scratch, "postgres")
        data, programs = Path(scratch) / "pgdata", postgres_programs()
        run = partial(output, user="postgres", group="postgres", cwd=scratch)
        run(programs / "initdb", data, "--locale=C", "--encoding=UTF8", "--auth=trust", "--wal-segsize=1")
        with (data / "pg_hba.conf").open("a") as rules:
            rules.write("host all,replication all all scram-sha-256\n")
        control = partial(run, programs / "pg_ctl", f"--pgdata={data}", "--log=log", "--wait")
        # A replica refuses a lower max_connections than the seeded files have seen.
        settings = "-c max_connections=20 -c fsync=off -c max_wal_size=16MB -c min_wal_size=2MB"
        control(f"--options=-h '' -k {scratch} {settings}", "start")
        try:
            run(programs / "psql", "--set=ON_ERROR_STOP=1", f"--host={scratch}", input=seed.read_text())
        finally:
            control("stop")
        output("cp", "--archive", data, prefix)


def _maven(source: Path, prefix: Path, *goals: str) -> None:
    shutil.copytree(source, prefix, dirs_exist_ok=True)
    output("mvn", "--batch-mode", "--quiet", *goals, "dependency:copy-dependencies", cwd=prefix)


def _inventory(source: Path, prefix: Path) -> None:
    _maven(source, prefix, "compile", "dependency:copy", f"-Dartifact={_AGENT}")
    next(prefix.glob("target/dependency/opentelemetry-javaagent*")).rename(prefix / "opentelemetry-javaagent.jar")


def _shipping(source: Path, prefix: Path) -> None:
    shutil.copytree(source, prefix, dirs_exist_ok=True)
    output("npm", "install", "--ignore-scripts", cwd=prefix)


_PARTS: dict[str, tuple[Path, Callable[[Path, Path], None]]] = {
    "python": (APP / "python" / "requirements.txt", _python),
    "database": (HERE / "config" / "seed.sql", _database),
    "inventory": (APP / "inventory", _inventory),
    "kafka": (APP / "kafka", _maven),
    "shipping": (APP / "shipping", _shipping),
}
