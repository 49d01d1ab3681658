"""What both formats say, arranged from the Investigation: its facts, its timeline and its part of the call graph."""

from datetime import UTC, datetime
from itertools import pairwise

from inquest.evidence.redaction import redact
from inquest.report import callgraph, text
from inquest.report.exhibits import Exhibits
from inquest.resource.brief import brief
from inquest.resource.investigation import Investigation

LONGEST_HEADLINE = 120  # Two lines. A longer summary stands under the short answer.
MOST_DRAWN, MOST_ON_A_PHONE = 18, 6  # More services hide the way among their calls.
WIDE, NARROW = 1200, 340  # Pixels. A wider graph would shrink its labels below a legible size.


class Story:
    def __init__(self, investigation: Investigation, exhibits: Exhibits) -> None:
        spec, status = investigation.spec, investigation.status
        self.name, self.verdict = text.name(investigation), text.verdict(status)
        short = 0 < len(status.summary) <= LONGEST_HEADLINE and not (status.causes and status.answer)
        self.headline = status.summary if short else status.answer.removeprefix(f"{status.phase}: ") or self.verdict
        self.brief = brief(status.wire())
        self.gaps = [*status.gaps, *exhibits.gaps]
        work = status.work
        self._day = (spec.started_at or work.cut or work.onset or datetime.now(UTC)).date()

        service, symptom = spec.service or "", redact(spec.symptom or "")
        facts = {
            "Symptom": symptom if service in symptom else f"{service}: {symptom}".removesuffix(": "),
            "Onset": work.onset and f"{work.onset:%Y-%m-%d %H:%M:%S} UTC",
            "Noticed": spec.started_at and self.clock(spec.started_at, dated=not work.onset),
            "Held back from": work.cut and self.clock(work.cut),
        }
        self.facts = [(label, value) for label, value in facts.items() if value]

        moments = [(each.at, each.what, "cause" if each.at == work.onset else "") for each in status.timeline]
        own = (
            (work.onset, "Onset", "cause"),
            (spec.started_at, "The symptom was noticed", "symptom"),
            (work.cut, "The cut: later data was held back for proof", "passed"),
            (status.recovery and status.recovery.ended_at, "The symptom ended", "passed"),
        )
        told = {(at, role) for at, _, role in moments}
        moments += [(at, what, role) for at, what, role in own if at and (at, role) not in told]
        self.timeline = sorted(moments, key=lambda moment: moment[0])

        ways = [(caller, callee) for cause in status.causes for callee, caller in pairwise(cause.path)]
        # Blame runs upstream too, and then the way to the symptom follows the calls instead of going against them.
        self.hot = {way[::-1] if way not in exhibits.calls and way[::-1] in exhibits.calls else way for way in ways}
        self.calls = {*exhibits.calls, *self.hot}
        services = {name for call in self.calls for name in call}
        roles = (
            [(cause.name, "cause") for cause in status.causes]
            + [(spec.service, "symptom"), *((cause.path[-1], "symptom") for cause in status.causes if cause.path)]
            + [(name, "path") for cause in status.causes for name in cause.path]
            + [(suspect.name, "suspect") for suspect in status.suspects]
        )
        self.roles: dict[str, str] = {}
        for name, role in roles:
            if name and name in services:
                self.roles.setdefault(name, role)
        if self.calls:
            self.wide = self._drawing(MOST_DRAWN, WIDE, downward=False)
            self.narrow = self._drawing(MOST_ON_A_PHONE, NARROW, downward=True)
            self.undrawn = len(services) - len(self.wide.nodes)

    def _drawing(self, most: int, width: float, *, downward: bool) -> callgraph.Drawing:
        """The way to the symptom, with as many of the nearest services as fit."""
        on_the_way = max(sum(role != "suspect" for role in self.roles.values()), 2)
        for count in range(max(most, on_the_way), on_the_way - 1, -1):
            roles = {name: self.roles.get(name, "") for name in callgraph.nearest(self.calls, list(self.roles), count)}
            if (drawing := callgraph.draw(roles, self.calls, self.hot, downward=downward)).width <= width:
                break
        return drawing

    def clock(self, time: datetime, *, dated: bool = False) -> str:
        """The date is left out on the incident's own day."""
        return time.strftime("%Y-%m-%d %H:%M:%S" if dated or time.date() != self._day else "%H:%M:%S")

    def interval(self, window: str) -> str:
        try:
            return " to ".join(self.clock(datetime.fromisoformat(end).astimezone(UTC)) for end in window.split("/"))
        except ValueError:
            return window
