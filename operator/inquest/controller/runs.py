"""One run of an Investigation: claim it, advance the agent until it has finished, and store the verdict.

The status is the run's only state. Every write first checks that the claim is still this run's, under a
`resourceVersion` precondition, so a replica that was taken for dead may go on thinking but cannot write. Clocks
decide only when a takeover happens, never whether it is safe.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn, Protocol

from pydantic import ValidationError

from inquest.controller import claims, endings, metrics, notifications
from inquest.controller.api import Api, ApiError, Gone
from inquest.controller.claims import NotOurs
from inquest.controller.events import Events
from inquest.controller.pool import Pool, Worker
from inquest.controller.precedents import with_precedents
from inquest.controller.stored import Json, Stored
from inquest.errors import InquestError
from inquest.resource.base import moment
from inquest.resource.diagnosis import Diagnosis, Phase
from inquest.resource.investigation import Workflow
from inquest.resource.spec import Spec
from inquest.settings.controller import ControllerSettings

MAX_KEPT = 16  # waiting runs that keep their evidence in memory; the oldest read it again when they resume
MAX_TAKEOVERS = 5  # a run that outlives more replicas than this is likely what kills them
MAX_EVENTS = 40  # three cycles of every step fit; a long wait must not bury them
PROGRESS = 1.0  # seconds between writes of progress, so that a quick run writes only claim, cut and verdict
PRECEDENTS = 5.0  # seconds to search earlier Investigations; much longer, and the claim would lapse
HANDOVER = 3.0  # seconds to give a claim up at shutdown, after which it simply lapses

log = logging.getLogger(__name__)


class Agent(Protocol):
    def advance(self) -> Diagnosis: ...


Investigate = Callable[[str, Spec, Diagnosis | None, Callable[[str, str, Diagnosis], None]], Agent]
"""Makes the agent, from a namespace, a spec, the diagnosis to resume and the listener for its steps."""


@dataclass
class Replica:
    """What the runs of one process share."""

    name: str
    settings: ControllerSettings
    api: Api
    events: Events
    pool: Pool
    investigate: Investigate
    keeping: list["Run"] = field(default_factory=list)
    """The waiting runs that keep their agent, oldest first."""


class Run:
    def __init__(self, replica: Replica, stored: Stored) -> None:
        self._replica, self._stored, self._ref = replica, stored, stored.ref
        self._limits = replica.settings.operator
        self._holder = f"{replica.name}/{secrets.token_hex(3)}"
        self._loop = asyncio.get_running_loop()
        self._progress: Json = {}
        self._agent: Agent | None = None
        self._said: set[tuple[str, str]] = set()
        self._writing = asyncio.Lock()
        self._over = self._waited = False

    async def carry_out(self) -> None:
        try:
            if self._replica.pool.full:
                self._stored = await self._replica.api.update(self._stored, claims.pending)
            await self._claim_and_work()
        except NotOurs:
            log.debug("Another replica has the run.", extra={"investigation": self._ref})
        except asyncio.CancelledError:
            if self._progress:
                with suppress(NotOurs, ApiError, TimeoutError):
                    await asyncio.wait_for(self._write(release=True), HANDOVER)
            raise
        finally:
            self._over, self._agent = True, None
            if self in self._replica.keeping:
                self._replica.keeping.remove(self)

    async def _claim_and_work(self) -> None:
        claimed = asyncio.Event()
        work, hold = asyncio.create_task(self._work(claimed)), asyncio.create_task(self._hold(claimed))
        try:
            done, _ = await asyncio.wait([work, hold], return_when=asyncio.FIRST_COMPLETED)
        finally:
            work.cancel(), hold.cancel()
            await asyncio.gather(work, hold, return_exceptions=True)
        try:
            await self._finish(done.pop().result())
        except (NotOurs, Gone):
            raise
        except Exception as error:
            if not claimed.is_set():
                raise
            log.exception("The run failed.", extra={"investigation": self._ref})
            await self._finish(endings.after_error(self._progress, error))

    async def _work(self, claimed: asyncio.Event) -> Diagnosis:
        pool = self._replica.pool
        try:
            async with asyncio.timeout(None) as deadline:
                async with pool.worker(self._ref.namespace) as worker:
                    workflow = await self._claim()
                    claimed.set()
                    if workflow.takeovers > MAX_TAKEOVERS:
                        raise InquestError(f"{workflow.takeovers} replicas died in this run; it may need more memory.")
                    assert workflow.deadline
                    if (left := workflow.deadline.timestamp() - time.time()) <= 0:
                        return endings.at_deadline(self._progress, self._limits.deadline)
                    deadline.reschedule(self._loop.time() + left)
                    diagnosis = await self._advance(worker)
                while not (diagnosis.phase and diagnosis.phase.finished):
                    await self._wait(diagnosis)
                    # A lane of their own, so that new runs and waiting ones cannot starve each other.
                    async with pool.worker((self._ref.namespace, "resumed")) as worker:
                        diagnosis = await self._advance(worker)
                return diagnosis
        except TimeoutError:
            if not deadline.expired():
                raise
            return endings.at_deadline(self._progress, self._limits.deadline)

    async def _claim(self) -> Workflow:
        before = self._stored

        def claim(stored: Stored) -> Json:
            nonlocal before
            before = stored
            return claims.take(stored, self._holder, self._limits)

        self._stored = await self._replica.api.update(self._stored, claim)
        self._progress = self._stored.diagnosis
        if silent := before.workflow.claim:
            metrics.TAKEOVERS.inc()
            self._say("TakenOver", f"{silent.replica} fell silent, so {self._replica.name} goes on.")
        elif claims.unexplained(before):
            self._say("Rerun", "Investigating again, as the symptom has outlasted its cause.")
        elif before.finished:
            self._say("Rerun", "Investigating again, as the annotation asks.")
        return self._stored.workflow

    async def _hold(self, claimed: asyncio.Event) -> NoReturn:
        """Renew the claim, and show progress."""
        await claimed.wait()
        while True:
            await asyncio.sleep(min(PROGRESS, self._limits.claim / 3))
            claim = self._stored.workflow.claim
            lapsing = not claim or claim.until.timestamp() - time.time() < self._limits.claim * 2 / 3
            if lapsing or _news(self._progress) != _news(self._stored.diagnosis):
                await self._write()

    async def _advance(self, worker: Worker) -> Diagnosis:
        def advance() -> Diagnosis:
            if (agent := self._agent) is None:
                resume = Diagnosis.model_validate(self._progress) if "work" in self._progress else None
                spec = self._stored.spec
                agent = self._agent = self._replica.investigate(self._ref.namespace, spec, resume, self._step)
            return agent.advance()

        return await worker.run(advance)

    async def _wait(self, diagnosis: Diagnosis) -> None:
        self._progress = diagnosis.wire()
        keeping = self._replica.keeping
        # Most waits are short, so a new run takes the place of the one that has waited longest.
        if self not in keeping and (not self._waited or len(keeping) < MAX_KEPT):
            keeping.append(self)
            if len(keeping) > MAX_KEPT:
                keeping.pop(0)._agent = None
        if self not in keeping:
            self._agent = None
        self._waited = True
        resume_at = diagnosis.work.resume_at.timestamp() if diagnosis.work.resume_at else 0.0
        with metrics.RUNS.labels("waiting").track_inprogress():
            await asyncio.sleep(max(resume_at - time.time(), 0.2))

    def _step(self, name: str, _message: str, diagnosis: Diagnosis) -> None:
        """Called in the worker's thread. It waits for the API server only once: to store the cut."""
        if self._over:
            raise NotOurs
        if diagnosis.phase and diagnosis.phase.finished:
            return  # the verdict is announced only once it is stored
        # An agent that is rebuilt goes through its steps again, and the suspects on show must not vanish meanwhile.
        self._progress = self._progress | diagnosis.wire()
        self._loop.call_soon_threadsafe(self._say, name, _headline(diagnosis))
        if diagnosis.work.cut and "cut" not in self._stored.status.get("work", {}):
            asyncio.run_coroutine_threadsafe(self._write(), self._loop).result()

    def _say(self, reason: str, message: str) -> None:
        if not self._over and len(self._said) < MAX_EVENTS and (reason, message) not in self._said:
            self._said.add((reason, message))
            self._replica.events.say(self._ref, reason, message)

    async def _write(self, verdict: Diagnosis | None = None, *, release: bool = False) -> None:
        def change(stored: Stored) -> Json:
            workflow, now = stored.workflow, time.time()
            if self._over or not workflow.claim or workflow.claim.replica != self._holder:
                raise NotOurs
            workflow.claim = None if verdict or release else claims.renewed(self._holder, self._limits)
            diagnosis = verdict.wire() if verdict else dict(self._progress)
            if verdict:
                workflow.finished_at = moment(now)
                routes = self._replica.settings.notify
                workflow.notifications = notifications.owed(routes, stored, diagnosis, [stored.labels])
            # Outside agents spend from the same budget of tests, and what is spent stays spent.
            if (tests := stored.status.get("work", {}).get("tests", 0)) > diagnosis.get("work", {}).get("tests", 0):
                diagnosis["work"] = diagnosis.get("work", {}) | {"tests": tests}
            return stored.showing(diagnosis, workflow, now)

        async with self._writing:
            self._stored = await self._replica.api.insist(self._stored, change)

    async def _finish(self, verdict: Diagnosis) -> None:
        if verdict.causes:
            with suppress(ApiError, TimeoutError, ValidationError):
                found = with_precedents(self._replica.api, self._ref, verdict)
                verdict.causes = await asyncio.wait_for(found, min(PRECEDENTS, self._limits.claim / 3))
        await self._write(verdict)
        self._over = True
        assert verdict.phase
        self._replica.events.say(self._ref, verdict.phase, _headline(verdict), warning=verdict.phase is Phase.FAILED)
        metrics.FINISHED.labels(verdict.phase, verdict.reason).inc()
        if deadline := self._stored.workflow.deadline:
            metrics.RUN_SECONDS.observe(max(time.time() - deadline.timestamp() + self._limits.deadline, 0))


def _headline(diagnosis: Diagnosis) -> str:
    """For Events and the log. More people can read those than the status, so it has names and codes, but no quotes."""
    if diagnosis.causes:
        return "Cause: " + ", ".join(f"{cause.kind} {cause.name} ({cause.fault})" for cause in diagnosis.causes) + "."
    best = [f"Best suspect: {suspect.kind} {suspect.name} ({suspect.fault})." for suspect in diagnosis.suspects[:1]]
    return " ".join([f"{diagnosis.reason or diagnosis.phase or Phase.INVESTIGATING}.", *best])


def _news(diagnosis: Json) -> Json:
    """What is worth a write of its own: all but the time of the next look for fresh data."""
    return diagnosis | {"work": diagnosis.get("work", {}) | {"resumeAt": None}}
