"""The parts that need much memory or a process of their own: `python -m bench.speed.worker JOB ARGUMENT...`."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

ONSET_BEFORE_NOTICE = 30  # Seconds, in the Nezha recordings. BARO is told the onset; Inquest must find it.


def simulate(size: str, folder: str) -> None:
    from lab import simulator

    recording, _ = simulator.simulate("quietService", size=getattr(simulator, size))
    recording.save(Path(folder))
    print(f"{len(recording.evidence.spans):,} spans and {len(recording.evidence.logs):,} log lines")


def baro(*folders: str) -> None:
    """BARO reads the metrics and nothing else."""
    import pyarrow.parquet as pq

    from bench import baselines
    from inquest.evidence.recording import Manifest, Recording
    from inquest.evidence.tables import Evidence

    if not (method := baselines.installed().get("BARO")):
        sys.exit(f"BARO is not installed: {baselines.INSTALL}")

    def rank(folder: Path) -> None:
        manifest = Manifest.model_validate_json((folder / "recording.json").read_bytes())
        recording = Recording(manifest, Evidence(pq.ParquetFile(folder / "metrics.parquet").read()))
        method(recording, (manifest.spec.started_at or manifest.end).timestamp() - ONSET_BEFORE_NOTICE)

    _each(rank, folders)


def replay(*folders: str) -> None:
    from inquest.cli import running
    from inquest.settings import Settings

    _each(lambda folder: running.replay(folder, Settings()), folders)


def redact() -> None:
    """Prints the seconds, and the CPU seconds, to redact a million lines that each hold another secret."""
    import pyarrow as pa

    from inquest.evidence.redaction import MASK, redact_column

    shapes = (
        "INFO user {0} logged in with password=pw{0:x}!",
        "ERROR cannot connect to postgres://shop:pw{0:x}@db:5432/orders after {0} ms",
        '{{"level": "debug", "msg": "call {0}", "authorization": "Bearer t0ken{0:016x}"}}',
        "INFO receipt {0} sent to user{0}@example.com",
    )
    lines = pa.array([shapes[number % len(shapes)].format(number) for number in range(1_000_000)])
    began, spent = time.perf_counter(), time.process_time()
    clean = redact_column(lines)
    cost = [time.perf_counter() - began, time.process_time() - spent]
    if not all(MASK in line for line in clean.to_pylist()):
        sys.exit("A secret was left.")
    print(json.dumps(cost))


def _each(work: Callable[[Path], object], folders: tuple[str, ...]) -> None:
    """Prints the seconds, and the CPU seconds, that a case takes once the libraries are loaded."""
    began, spent = time.perf_counter(), time.process_time()
    for folder in folders:
        work(Path(folder))
    print(json.dumps([(time.perf_counter() - began) / len(folders), (time.process_time() - spent) / len(folders)]))


def mcp(program: str, folder: str, sql: str) -> None:
    """Starts the server, takes the briefing and runs one query, with the official client."""
    import resource

    import anyio
    from mcp import ClientSession, StdioServerParameters, stdio_client

    async def converse() -> float:
        began = time.perf_counter()
        server = StdioServerParameters(command=program, args=["mcp", folder], env=dict(os.environ))
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()
            for tool, arguments in (("brief", {}), ("sql", {"query": sql})):
                if (result := await session.call_tool(tool, arguments)).is_error:
                    sys.exit(str(result.content))
            return time.perf_counter() - began

    wall, usage = anyio.run(converse), resource.getrusage(resource.RUSAGE_CHILDREN)
    print(json.dumps([wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024]))


if __name__ == "__main__":
    jobs: list[Callable[..., None]] = [simulate, baro, replay, redact, mcp]
    next(job for job in jobs if job.__name__ == sys.argv[1])(*sys.argv[2:])
