"""Announcing verdicts, with the status as the outbox.

The write that stores a verdict also lists the routes that are owed it, so no restart can lose a message. A replica
books each attempt in the status before it posts, so no other posts too. Only a replica that dies between the post and
the note of its success causes a repeat, which then has the same `Idempotency-Key`.
"""

import hashlib
import html
import time
from collections.abc import Mapping, Sequence
from typing import Any

import aiohttp

from inquest.controller import metrics
from inquest.controller.api import Api
from inquest.controller.events import Events
from inquest.controller.stored import Json, Stored
from inquest.resource.base import moment
from inquest.resource.brief import brief
from inquest.resource.investigation import Delivery, Workflow
from inquest.resource.recovery import Outcome
from inquest.settings.controller import MAX_ROUTES, Route, secret

TIMEOUT = 10  # seconds for one post
BOOKING = 30  # seconds for which an attempt is the booking replica's: the post, and the note of its outcome
ATTEMPTS = 24  # with pauses that double up to LONGEST_PAUSE, about two and a half hours
LONGEST_PAUSE = 600
SLACK_TEXT = 3000  # characters in one section of a Slack message


def owed(
    routes: Mapping[str, Route], stored: Stored, verdict: Json, labels: Sequence[Mapping[str, str]]
) -> list[Delivery]:
    """The deliveries of a verdict, to the routes that choose any of `labels`. Earlier ones of the same stand."""
    found = sorted((cause["kind"], cause["name"], cause["fault"]) for cause in verdict.get("causes", []))
    digest = hashlib.sha256(f"{verdict['phase']} {verdict.get('reason')} {found}".encode()).hexdigest()[:12]
    new = {
        name: Delivery(route=name, state="Pending", verdict=digest)
        for name, route in routes.items()
        if verdict["phase"] in route.phases
        and stored.ref.namespace in (route.namespaces or [stored.ref.namespace])
        and any(route.labels.items() <= each.items() for each in labels)
    }
    same = [delivery for delivery in stored.workflow.notifications if delivery.verdict == digest]
    earlier = {delivery.route: delivery for delivery in same if not delivery.about}
    # After a rerun the outcome is not known yet, so only a message about it that has gone out still counts.
    sequels = [each for each in same if each.about and (each.state != "Pending" or "recovery" in verdict)]
    return [*list((new | earlier).values())[:MAX_ROUTES], *sequels]


def sequel(workflow: Workflow, outcome: Outcome) -> list[Delivery]:
    """The deliveries, and one of the outcome to each route that is told of the verdict."""
    verdicts = [delivery for delivery in workflow.notifications if not delivery.about]
    told = {delivery.route: delivery for delivery in workflow.notifications if delivery.about == outcome}
    return verdicts + [
        told.get(each.route) or Delivery(route=each.route, state="Pending", verdict=each.verdict, about=outcome)
        for each in verdicts
    ]


def next_delivery(stored: Stored) -> tuple[float, Delivery] | None:
    """The pending delivery that is due first, and when."""
    pending = [delivery for delivery in stored.workflow.notifications if delivery.state == "Pending"]
    timed = [(delivery.retry_at.timestamp() if delivery.retry_at else 0.0, delivery) for delivery in pending]
    return min(timed, key=lambda pair: pair[0]) if timed and stored.finished else None


def plain(stored: Stored) -> Json:
    """The Investigation without its annotations, spec and bookkeeping, none of which has been redacted or is news."""
    verdict = {key: value for key, value in stored.status.items() if key not in ("conditions", "work", "workflow")}
    verdict |= (
        {"recovery": {k: v for k, v in verdict["recovery"].items() if k != "work"}} if "recovery" in verdict else {}
    )
    metadata = {**stored.ref._asdict(), "labels": stored.labels}
    return {
        "apiVersion": stored.body["apiVersion"],
        "kind": stored.body["kind"],
        "metadata": metadata,
        "status": verdict,
    }


def slack(stored: Stored, about: str | None = None) -> Json:
    """All text is `plain_text`, so that nothing in a log line can mention a channel, link or format."""
    status, ref = stored.status, stored.ref
    answer = status.get("answer", "").removeprefix(f"{status['phase']}: ") or status.get("reason", "")
    headline = f"{status['phase']} in {ref.namespace}: {answer}"
    lead = [f"{label}: {text}" for label, text in brief(status)]
    sections = ["\n".join(lead)] if status.get("causes") else [status.get("summary", ""), *lead]
    for cause in status.get("causes", []):
        lines = [f"{cause['kind']} {cause['name']}: {cause['fault']}{' (recovered)' if cause.get('recovered') else ''}"]
        lines += [cause.get("chain", ""), *(f"Next: {step}" for step in cause.get("nextSteps", [])[1:3])]
        sections.append("\n".join(filter(None, lines)))
    if about:
        news = "Recovered" if Outcome(about).recovered else "Cause gone, symptom goes on"
        headline, sections = f"{news} in {ref.namespace}: {answer}", [stored.recovery.message]
    sections.append(f"kubectl -n {ref.namespace} describe investigation {ref.name}")

    def text(words: str, limit: int) -> Json:
        return {"type": "plain_text", "text": html.escape(words, quote=False)[:limit], "emoji": False}

    blocks = [{"type": "section", "text": text(section, SLACK_TEXT)} for section in sections if section]
    return {
        "text": html.escape(headline, quote=False),
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": [{"type": "header", "text": text(headline, 150)}, *blocks],
    }


class Notifier:
    def __init__(self, routes: Mapping[str, Route], api: Api, events: Events) -> None:
        self._routes, self._api, self._events = routes, api, events

    async def attempt(self, stored: Stored) -> None:
        """Try the delivery that is due, unless another replica books it first."""
        booked: Delivery | None = None

        def book(stored: Stored) -> Json:
            nonlocal booked
            booked, due = None, next_delivery(stored)
            if due is None or due[0] > time.time():
                return stored.status
            booked = due[1]
            return _noting(stored, booked, attempts=booked.attempts + 1, retry_at=moment(time.time() + BOOKING))

        stored = await self._api.update(stored, book)
        if booked is None:
            return
        delivery, attempts = booked, booked.attempts + 1
        error, hopeless = await self._post(stored, delivery)
        if error is None:
            outcome, state, retry_at = "sent", "Sent", None
        elif hopeless or attempts >= ATTEMPTS:
            outcome, state, retry_at = "abandoned", "Abandoned", None
        else:
            outcome, state, retry_at = "retried", "Pending", moment(time.time() + min(2**attempts, LONGEST_PAUSE))
        metrics.NOTIFICATIONS.labels(outcome).inc()
        await self._api.insist(stored, lambda now: _noting(now, delivery, state=state, retry_at=retry_at, error=error))
        if outcome == "abandoned":
            self._events.say(stored.ref, "NotAnnounced", f"Route {delivery.route}: {error}", warning=True)

    async def _post(self, stored: Stored, delivery: Delivery) -> tuple[str | None, bool]:
        """What went wrong, if anything, and whether trying again is hopeless. The address is secret, and not named."""
        if (route := self._routes.get(delivery.route)) is None:
            return "This replica's settings have no such route.", False
        headers = {
            "Idempotency-Key": f"{stored.ref.uid}-{delivery.verdict}" + (f"-{delivery.about}" if delivery.about else "")
        }
        if token := secret(route.token, None):
            headers["Authorization"] = f"Bearer {token}"
        try:
            url = secret(route.url, route.url_file)
            form = route.format or ("slack" if url.startswith("https://hooks.slack.com/") else "webhook")
            body = (
                slack(stored, delivery.about)
                if form == "slack"
                else plain(stored) | {"event": delivery.about or "Verdict"}
            )
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT), trust_env=True) as session,
                session.post(url, json=body, headers=headers, allow_redirects=False) as response,
            ):
                code = response.status
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return f"The post failed with {type(error).__name__}.", False
        # A wrong address or token can be mended while the retries last. A message that is refused cannot.
        return None if code < 300 else f"The receiver answered {code}.", code in (400, 410, 413, 422)


def _noting(stored: Stored, delivery: Delivery, **changes: Any) -> Json:
    workflow = stored.workflow
    workflow.notifications = [
        each.model_copy(update=changes)
        if (each.route, each.verdict, each.about) == (delivery.route, delivery.verdict, delivery.about)
        else each
        for each in workflow.notifications
    ]
    return stored.status | {"workflow": workflow.wire()}
