"""`POST /alerts`, for Alertmanager and Grafana.

The status code is the sender's only cue. 200 means that every alert is stored or was not wanted; 503 that the same
message should be sent again; and 4xx, which Alertmanager does not retry, that it never will be taken.
"""

import asyncio
import base64
import hmac
import logging
import re
from collections import Counter
from contextlib import suppress

from aiohttp import web

from inquest.controller import metrics
from inquest.controller.alerts import Alert, Message, parse
from inquest.controller.api import ApiError, Gone
from inquest.controller.intake import Intake
from inquest.settings.controller import NAMESPACE, ControllerSettings, secret
from inquest.sources.priority import PRIORITY

MAX_BODY = 16 * 2**20  # ten thousand alerts as kube-prometheus writes them
NAMESPACES_AT_ONCE = 16  # so that one message about a whole cluster leaves connections for the runs

log = logging.getLogger(__name__)


class Rejected(Exception):
    def __init__(self, code: int, cause: str) -> None:
        super().__init__(cause)
        self.code = code


class Webhook:
    def __init__(self, settings: ControllerSettings, intake: Intake, own_namespace: str) -> None:
        self._settings, self._served, self._intake = settings.webhook, settings.operator.namespaces, intake
        self._home = settings.webhook.home or own_namespace

    async def handle(self, request: web.Request) -> web.Response:
        with metrics.WEBHOOK_SECONDS.time():
            try:
                self._authorise(request.headers.get("Authorization", ""))
                response = await self._take(await _read(request))
            except Rejected as rejected:
                challenge = {"WWW-Authenticate": "Bearer"} if rejected.code == 401 else {}
                response = web.json_response({"error": str(rejected)}, status=rejected.code, headers=challenge)
        metrics.WEBHOOK_REQUESTS.labels(response.status).inc()
        if response.status != 200:
            log.warning("A post to /alerts got %s: %s", response.status, response.text)
        return response

    def _authorise(self, header: str) -> None:
        try:
            token = secret(self._settings.token, self._settings.token_file).encode()
        except (OSError, ValueError) as error:
            raise Rejected(503, f"webhook.token_file cannot be read: {type(error).__name__}.") from error
        if not token:
            raise Rejected(401, "The operator has no webhook.token, so it takes no alerts.")
        scheme, _, given = header.encode(errors="replace").partition(b" ")
        if scheme.lower() == b"basic":  # all that older Grafanas can send: the token is the password
            with suppress(ValueError):
                given = base64.b64decode(given).partition(b":")[2]
        if scheme.lower() not in (b"bearer", b"basic") or not hmac.compare_digest(given.strip(), token):
            raise Rejected(401, "Send the operator's webhook.token as a bearer token.")

    async def _take(self, message: Message) -> web.Response:
        tally: Counter[tuple[str, str]] = Counter()
        tally["refused", "Malformed"] = len(message.malformed)
        problems = [f"{problem}." for problem in message.malformed]
        by_namespace: dict[str, list[Alert]] = {}
        for alert in message.alerts:
            if reason := alert.skipped(self._settings):
                tally["skipped", reason] += 1
            elif not re.fullmatch(NAMESPACE, namespace := alert.target.namespace or self._home):
                tally["refused", "InvalidNamespace"] += 1
                problems.append(f"The namespace label of {alert.rule} is not a namespace's name.")
            elif not self._served or namespace in self._served:
                by_namespace.setdefault(namespace, []).append(alert)
            elif alert.target.namespace:
                tally["skipped", "NamespaceNotServed"] += 1
            else:
                tally["refused", "NoHome"] += 1
                problems.append(
                    f"{alert.rule} belongs to no namespace: set webhook.home to one of operator.namespaces."
                )

        turns = asyncio.Semaphore(NAMESPACES_AT_ONCE)

        async def store(namespace: str, alerts: list[Alert]) -> None:
            try:
                async with turns:
                    unmatched = await self._intake.store(namespace, alerts, message.truncated_alerts)
                tally["stored", "Accepted"] += len(alerts) - unmatched
                tally["skipped", "AlreadyResolved"] += unmatched
            except ApiError as error:
                tally["refused", "NoSuchNamespace" if isinstance(error, Gone) else "NotStored"] += len(alerts)
                problems.append(str(error))

        with PRIORITY.urgent():
            await asyncio.gather(*(store(*pair) for pair in by_namespace.items()))
        answer = {"stored": 0, "skipped": 0, "refused": 0}
        for (outcome, reason), count in (+tally).items():
            metrics.ALERTS.labels(outcome, reason).inc(count)
            answer[outcome] += count
        if not problems:
            return web.json_response(answer)
        error = " ".join(list(dict.fromkeys(problems))[:5])
        unreadable = 400 if message.malformed and not message.alerts else 422
        return web.json_response(answer | {"error": error}, status=503 if tally["refused", "NotStored"] else unreadable)


async def _read(request: web.Request) -> Message:
    too_large = Rejected(413, f"A message may have {MAX_BODY >> 20} MiB: set max_alerts in the sender.")
    if (request.content_length or 0) > MAX_BODY:
        raise too_large
    try:
        return parse(await request.read())
    except web.HTTPRequestEntityTooLarge as error:
        raise too_large from error
    except ValueError as error:
        raise Rejected(400, f"This is not an Alertmanager message. {error}") from error
