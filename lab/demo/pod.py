"""The shop's program, wired to the played network: `python -m lab.demo.pod NAME [PAGE...]`.

Given pages, it plays the shoppers who visit them.
"""

import asyncio
import os
import random
import sys
from pathlib import Path

from lab.demo.network import Network
from lab.demo.topology import RATE, slowed
from lab.shop.service import Replica
from lab.shop.topology import Call


class Visitor(Replica):
    async def visit(self, page: str, tasks: asyncio.TaskGroup) -> None:
        while True:
            await asyncio.sleep(random.uniform(0.7, 1.3) / RATE)
            tasks.create_task(self._call(Call("frontend", page)))


async def resolve(host: str, port: int) -> tuple[str, int]:
    return Network(Path(os.environ["NETWORK"])).resolve(host, port, os.environ.get("POD_NAMESPACE", ""))


async def main(name: str, *pages: str) -> None:
    topology = slowed(float(os.environ.get("SLOWNESS", 1)))
    replica = (Visitor if pages else Replica)(name, topology, resolve=resolve)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(replica.run("127.0.0.1", int(os.environ["LISTEN_PORT"]), int(os.environ["ADMIN_PORT"])))
        if isinstance(replica, Visitor):
            for page in pages:
                tasks.create_task(replica.visit(page, tasks))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
