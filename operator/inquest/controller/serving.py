"""Starting and stopping the operator, and its one port.

One event loop does all the talking, and worker threads do the investigating.
"""

import asyncio
import gc
import logging
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from aiohttp import web
from kubernetes.client import Configuration
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from inquest.controller import logs, memory, metrics
from inquest.controller.api import Api, scopes
from inquest.controller.events import Events
from inquest.controller.following import Follower, Look
from inquest.controller.intake import Intake
from inquest.controller.pool import Pool
from inquest.controller.reconciler import Reconciler
from inquest.controller.runs import Investigate, Replica
from inquest.controller.watch import Watch
from inquest.controller.webhook import MAX_BODY, Webhook
from inquest.errors import InquestError
from inquest.settings.controller import ControllerSettings

PATIENCE = 5  # resyncs that the watch may lag, or a worker outlive the deadline, before liveness fails
GOODBYE = 11.0  # seconds to stop in: one notification's timeout, and well inside a pod's 30 s of grace
SWITCH_INTERVAL = (
    0.001  # seconds. At Python's 5 ms, busy workers make each of the webhook's system calls wait that long.
)

log = logging.getLogger(__name__)


def operate(
    settings: ControllerSettings, cluster: Configuration, own_namespace: str, investigate: Investigate, look: Look
) -> None:
    logs.configure(settings.operator.log_level)
    memory.share_one_heap()
    sys.setswitchinterval(SWITCH_INTERVAL)
    gc.freeze()  # or each full collection stops the webhook to walk through all that the imports made
    asyncio.run(_serve(settings, cluster, own_namespace, investigate, look))


async def _serve(
    settings: ControllerSettings, cluster: Configuration, own_namespace: str, investigate: Investigate, look: Look
) -> None:
    api, name, stop = Api(cluster), socket.gethostname(), asyncio.Event()
    pool, events = Pool(settings.operator.workers), Events(api, name)
    follower = Follower(settings.operator, api, events, look)
    reconciler = Reconciler(Replica(name, settings, api, events, pool, investigate), follower)
    watch = Watch(settings.operator, api, reconciler)
    metrics.WATCH_LAG.set_function(watch.lag)

    async def alive(_: web.Request) -> web.Response:
        patience = PATIENCE * settings.operator.resync
        if watch.lag() > patience:
            return web.Response(status=503, text=f"The watch has been missing changes for {watch.lag():.0f} s.")
        if pool.longest_call() > settings.operator.deadline + patience:
            return web.Response(status=503, text=f"A worker has been stuck for {pool.longest_call():.0f} s.")
        return web.Response(text="ok")

    app = web.Application(client_max_size=MAX_BODY)
    webhook = Webhook(settings, Intake(settings, api), own_namespace)
    for method in ("POST", "PUT"):  # Grafana offers both
        app.router.add_route(method, "/{path:alerts/?}", webhook.handle)
    app.router.add_get("/healthz", alive)
    app.router.add_get("/readyz", _ready)
    app.router.add_get("/metrics", _metrics)

    async with AsyncExitStack() as stack:
        stack.push_async_callback(api.close)
        for namespace in scopes(settings.operator.namespaces):
            await api.wait_until_served(namespace)
        endless = (events.post(), watch.follow(stop.set), watch.audit(), memory.give_back(pool))
        chores = [asyncio.create_task(chore) for chore in endless]
        async with _listening(app, settings):
            log.info("Serving %s.", ", ".join(settings.operator.namespaces) or "all namespaces")
            if not (settings.webhook.token or settings.webhook.token_file):
                log.warning("webhook.token is not set, so every alert will be refused.")
            done, _ = await asyncio.wait([*chores, asyncio.create_task(stop.wait())], return_when="FIRST_COMPLETED")
        with suppress(TimeoutError):
            async with asyncio.timeout(GOODBYE):
                await reconciler.stop()
                await asyncio.wait_for(events.flush(), 2)
        for chore in chores:
            chore.cancel()
        await asyncio.wait(chores, timeout=2)
        done.pop().result()  # a chore ends only by failing
    log.info("Stopped.")
    if not pool.idle:
        os._exit(0)  # the runs are handed back, and Python would wait for a thread that is stuck in a back end


@asynccontextmanager
async def _listening(app: web.Application, settings: ControllerSettings) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.webhook.host, settings.webhook.port, backlog=1024).start()
        except OSError as error:
            raise InquestError(f"webhook.port {settings.webhook.port} cannot be opened: {error.strerror}") from error
        yield
    finally:
        await runner.cleanup()


async def _ready(_: web.Request) -> web.Response:
    return web.Response(text="ok")


async def _metrics(_: web.Request) -> web.Response:
    return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})
