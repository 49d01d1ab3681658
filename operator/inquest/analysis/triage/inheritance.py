"""Whose trouble is it? A clue is inherited when a dependency, a caller or a rise in demand accounts for it."""

from collections import Counter
from collections.abc import Callable

from inquest.analysis import thresholds as th
from inquest.analysis.detect import Shift
from inquest.analysis.triage.clues import (
    FAILING,
    LAGGING,
    Clue,
    Clues,
    Scene,
    after_call,
    best,
    delay,
    errors_heard,
    striking,
    weight,
)
from inquest.kube.findings import ClientError
from inquest.resource.hypothesis import Signal

TIMEOUT = 0.3
"""Seconds of added delay from which a callee can make its callers fail."""
_NO_CONTACT = {ClientError.REFUSED, ClientError.LOOKUP, ClientError.CERTIFICATE}


class Inheritance:
    def __init__(self, scene: Scene, clues: dict[str, Clues], down: dict[str, str]) -> None:
        """`down` maps each service that Kubernetes' state keeps from working to the culprit of that state."""
        self._scene, self._clues, self._down = scene, clues, down
        self._graph = scene.graph

    def source(self, subject: str, clue: Clue) -> str | None:
        """Who accounts for the subject's clue, or None if it is the subject's own."""
        mine = self._of(subject)
        shift = mine[clue][0]
        if self._down.get(subject, subject) != subject:
            return self._down[subject]
        if clue in (Clue.FAILS, Clue.UNANSWERED) and not self._scene.comparison.past.traces.linked:
            return self._below(subject, self._fails)
        match clue:
            case Clue.ERRORS:
                return None if self._owns(subject, Clue.FAILS) else self._failing_below(subject)
            case Clue.LATENCY | Clue.WAITING:
                if self._owns(subject, Clue.SLOW):
                    return None
                return self._lagging_below(subject, shift) or self._slow_sender(subject)
            case Clue.FAILS:
                silent = self._silent_callee(subject, unseen=True)
                return self._untraced_callee(subject, FAILING) or silent or self._below(subject, self._times_out)
            case Clue.SLOW:
                # Asynchronous code hangs its calls under other spans, so that waiting for them looks like own time.
                awaited = self._below(subject, lambda name: delay(self._of(name)) >= shift.change / 3 >= th.NOTICEABLE)
                untraced = self._untraced_callee(subject, (*FAILING, *LAGGING))
                return awaited or untraced or self._silent_callee(subject, unseen=True)
            case Clue.TRANSIT:
                return self._struggling_caller(shift)
            case Clue.UNANSWERED | Clue.COMPLAINED_OF:
                return self._unreached(subject, shift)
            case Clue.QUIET:
                return self._not_called(subject)
            case Clue.PATH:
                return (
                    self._diverted_by(subject)
                    or self._failing_below(subject)
                    or self._below(subject, lambda name: self._strays(name, shift))
                )
            case Clue.CPU | Clue.THROTTLED | Clue.MEMORY:
                return self._strained_by(subject, shift)
            case _:
                harmed = self._failing_below(subject) or self._below(subject, self._times_out)
                return harmed or self._below(subject, lambda name: self._strays(name, shift))

    def _of(self, subject: str) -> Clues:
        return self._clues.get(subject, {})

    def _owns(self, subject: str, clue: Clue) -> bool:
        return clue in self._of(subject) and self.source(subject, clue) is None

    def _below(self, subject: str, test: Callable[[str], bool]) -> str | None:
        """The nearest dependency that passes. In a cycle of calls, only one with weightier trouble."""
        for name in self._graph.below(subject):
            if test(name) and not (subject in self._graph.below(name) and self._load(name) < self._load(subject)):
                return name
        return None

    def _load(self, name: str) -> tuple[bool, float, str]:
        return name in self._down, max((weight(shifts[0]) for shifts in self._of(name).values()), default=0.0), name

    def _times_out(self, name: str) -> bool:
        lag = best(self._of(name), *LAGGING)
        # A slow tail in a service that is traced, with nothing in its spans, is too thin to make callers fail.
        solid = lag is not None and not lag.stale and lag.strength >= 2 and lag.change >= TIMEOUT
        traced = lag is not None and lag.key.signal is Signal.METRIC and self._scene.reports(Signal.OWN_TIME, name)
        return solid and not traced and Clue.ERRORS not in self._of(name)

    def _strays(self, name: str, than: Shift) -> bool:
        stops = self._of(name).get(Clue.PATH, ())
        return any(not after_call(s) and weight(s) >= weight(than) / 2 for s in stops) and not self._diverted_by(name)

    def _diverted_by(self, subject: str) -> str | None:
        """A service that gets far fewer requests because a caller stops short sees another mix of them."""
        if (self._scene.factor(subject, "requests") or 1.0) > 0.7:
            return None
        for caller in self._graph.callers(subject):
            if any(s.key.detail.endswith(f" to {subject}") for s in self._of(caller).get(Clue.PATH, ())):
                return caller
        return None

    def _fails(self, name: str) -> bool:
        failure = best(self._of(name), *FAILING)
        return name in self._down or (failure is not None and not failure.stale)

    def _failing_below(self, subject: str) -> str | None:
        found = self._below(subject, self._fails) or self._below(subject, self._times_out)
        if found or not best(self._of(subject), Clue.ERRORS, Clue.FAILS):
            return found
        return self._silent_callee(subject) or self._striking_callee(subject)

    def _silent_callee(self, subject: str, *, unseen: bool = False) -> str | None:
        """A callee that went quiet, unless the caller's own new errors say that it fails before it gets to call.

        With `unseen`, only one to which calls make no span, so that a failed call would look like the caller's own.
        """
        mine = self._of(subject)
        silent = [name for name in self._graph.callees(subject) if Clue.QUIET in self._of(name)]
        if unseen or Clue.FAILS in mine:
            silent = [name for name in silent if not self._scene.reports(Signal.UNANSWERED, name)]
        lines = [shift.key.detail for shift in mine.get(Clue.LOUD, ())]
        return next((name for name in silent if not lines or any(name in line for line in lines)), None)

    def _striking_callee(self, subject: str) -> str | None:
        """An unfamiliar sign explains a caller only if nothing tells that the caller's trouble is its own."""
        if best(self._of(subject), Clue.FAILS, Clue.SLOW, Clue.CPU, Clue.THROTTLED, Clue.MEMORY):
            return None
        found = [name for name in self._graph.callees(subject) if striking(self._of(name))]
        return found[0] if len(found) == 1 and not striking(self._of(subject)) else None

    def _lagging_below(self, subject: str, shift: Shift) -> str | None:
        rate = self._scene.level(subject, "requests", usual=True)

        def explains(name: str) -> bool:
            theirs = self._of(name)
            if name in self._down or best(theirs, Clue.UNANSWERED, Clue.COMPLAINED_OF):
                return True
            if not (lag := best(theirs, *LAGGING)) or lag.stale:
                return False
            mine, added = (self._scene.burden(one, "latency_mean", shift.window) for one in (subject, name))
            if mine and added is not None and lag.key.signal is Signal.METRIC:
                return added >= mine / 2.5
            calls = max(self._scene.level(name, "requests", usual=True) / rate, 1.0) if rate else 3.0
            # A callee that is slow only in its tail cannot make every request slower by more than that tail.
            if (typical := _typical(self._of(subject))) >= TIMEOUT and _tail_only(theirs):
                return delay(theirs) * calls >= 0.8 * typical
            enough = delay(theirs) * calls >= shift.change / 3 and weight(lag) >= shift.strength / 3
            return enough or (lag.strength >= shift.strength and delay(theirs) >= th.EXPLAINS * shift.change)

        failing = Clue.ERRORS in self._of(subject) and not self._owns(subject, Clue.FAILS)
        found = self._below(subject, explains) or (self._failing_below(subject) if failing else None)
        return found or self._striking_callee(subject)

    def _slow_sender(self, subject: str) -> str | None:
        """A server's clock runs while a request trickles in, so a caller on a slow link puts a tail on its callees."""
        mine = self._of(subject)
        for caller in self._graph.callers(subject) if _tail_only(mine) else ():
            theirs = self._of(caller)
            if _typical(theirs) >= max(delay(mine), TIMEOUT) and not self._lagging_below(
                caller, theirs[Clue.LATENCY][0]
            ):
                return caller
        return None

    def _untraced_callee(self, subject: str, kinds: tuple[Clue, ...]) -> str | None:
        """A call that makes no span looks like the caller's own work."""
        for name in self._graph.callees(subject):
            theirs = self._of(name)
            troubled = name in self._down or best(theirs, *kinds) is not None
            spanless = not self._scene.reports(Signal.UNANSWERED, name)
            if troubled and Clue.UNANSWERED not in theirs and (spanless or name in self._down or Clue.QUIET in theirs):
                return name
        return None

    def _struggling_caller(self, shift: Shift) -> str | None:
        """A caller that is starved or cut off sees delay on the way to all of its callees."""
        caller = _main(shift.parties)
        if caller and (best(self._of(caller), Clue.CPU, Clue.THROTTLED) or self.lags_to_all(caller)):
            return None if best(self._of(shift.key.subject), Clue.CPU, Clue.THROTTLED) else caller
        stalled = (best(self._of(name), Clue.SLOW, Clue.TRANSIT) for name in [caller] if name)
        return caller if any(lag and lag.change >= shift.change and lag.hits >= shift.hits for lag in stalled) else None

    def lags_to_all(self, caller: str) -> bool:
        callees = self._graph.callees(caller)
        late = [n for n in callees if any(_main(s.parties) == caller for s in self._of(n).get(Clue.TRANSIT, ()))]
        return len(late) >= max(2, len(callees) / 2)

    def _unreached(self, subject: str, shift: Shift) -> str | None:
        if subject in self._down:
            return None
        if shift.parties and all(caller in self._down for caller in shift.parties):
            return self._down[next(iter(shift.parties))]
        if _NO_CONTACT & set(errors_heard(self._of(subject))):
            return None
        if self._owns(subject, Clue.FAILS) or self._owns(subject, Clue.SLOW):
            return None
        return self._below(subject, self._fails) or self._below(subject, self._times_out)

    def _not_called(self, subject: str) -> str | None:
        """Silence is the service's own only if its callers still try, and suffer for it."""
        if subject in self._down or self._owns(subject, Clue.UNANSWERED) or self._owns(subject, Clue.COMPLAINED_OF):
            return None
        callers = self._graph.callers(subject) if self._scene.mapped else [self._scene.symptom or subject]
        for caller in callers:
            if (
                Clue.QUIET not in self._of(caller)
                and caller not in self._down
                and best(self._of(caller), Clue.ERRORS, Clue.FAILS)
            ):
                blamed = self._failing_below(caller) if self._scene.mapped else subject
                if blamed == subject or (blamed and not self._fails(blamed) and Clue.QUIET in self._of(blamed)):
                    return None
        return next((caller for caller in callers if caller != subject), "its callers")

    def _strained_by(self, subject: str, shift: Shift) -> str | None:
        """More requests take more CPU, and so do retries and queues for a dependency in trouble."""
        demand = best(self._of(subject), Clue.DEMAND)
        if demand and demand.strength >= shift.strength / 2:
            return next(iter(self._graph.callers(subject)), "its callers")
        severe = shift.strength >= 2.5 or (shift.key.detail.endswith("_of_limit") and shift.observed >= th.SATURATED)
        if severe or self._owns(subject, Clue.SLOW):
            return None
        sources = (self.source(subject, clue) for clue in (Clue.ERRORS, Clue.LATENCY) if clue in self._of(subject))
        return next((source for source in sources if source), None)


def _typical(clues: Clues) -> float:
    """The seconds by which the median or mean request got slower."""
    return max((s.change for s in clues.get(Clue.LATENCY, ()) if th.tail(s.key.detail) >= 0.5), default=0.0)


def _tail_only(clues: Clues) -> bool:
    return not best(clues, Clue.SLOW, Clue.TRANSIT, Clue.CPU, Clue.THROTTLED) and _typical(clues) < delay(clues) / 10


def _main(parties: Counter[str]) -> str | None:
    """The party behind four in five of the hits."""
    return next((name for name, count in parties.most_common(1) if count >= 0.8 * parties.total()), None)
