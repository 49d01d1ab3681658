"""Triage: from shifts and findings to ranked leads, with culprits told from victims and bystanders.

The rules run it before the cut, to know what to propose. The verifier runs it again on held-back data, to know
whether a proposed culprit's anomaly is its own.
"""

from collections.abc import Iterable

from inquest.analysis.detect import Shift
from inquest.analysis.measures.series import Key
from inquest.analysis.triage.clues import LAGGING, Clue, Clues, Lead, Scene, best, gather, weight
from inquest.analysis.triage.inheritance import Inheritance
from inquest.analysis.triage.naming import name_fault
from inquest.analysis.triage.shared import shared_causes
from inquest.analysis.triage.standing import judge
from inquest.analysis.triage.state import state_leads
from inquest.faults import Fault
from inquest.resource.hypothesis import Kind, Signal

_CONTEXT = (Clue.DEMAND, Clue.WAITING, Clue.RETRANSMITS)
"""Clues that are about other parties, and never make their subject a lead."""
_SUPPORT = 0.25
"""What each further kind of clue adds of its weight. They tend to be one fact seen twice."""


def triage(scene: Scene, shifts: Iterable[Shift]) -> list[Lead]:
    clues = gather(shifts)
    leads = {lead.name: lead for lead in state_leads(scene, clues)}
    down = {
        victim: lead.name
        for lead in reversed(leads.values())
        if lead.finding and lead.stands and lead.finding.outage
        for victim in lead.finding.victims
    }
    inheritance = Inheritance(scene, clues, down)
    for subject in clues.keys() - scene.nodes.keys() - scene.comparison.past.metrics.nodes:
        if lead := _from_telemetry(subject, clues[subject], scene, inheritance):
            _merge(leads, lead)
    for lead in leads.values():
        name_fault(lead, scene)

    origins = sorted((lead for lead in leads.values() if not lead.cleared and not lead.finding), key=lambda x: x.name)
    for cause, accounted in list(shared_causes(scene, clues, origins)):
        for lead in accounted:
            lead.cleared = f"that comes with the {cause.fault} at {cause.name}"
        _merge(leads, cause)
    return judge(sorted(leads.values(), key=lambda lead: lead.name), scene, clues)


def _from_telemetry(subject: str, clues: Clues, scene: Scene, inheritance: Inheritance) -> Lead | None:
    telling = {
        clue: shifts
        for clue, shifts in clues.items()
        if clue not in _CONTEXT and (clue is not Clue.OUTGOING or inheritance.lags_to_all(subject))
    }
    # Clients complain and retry all day. Where spans show that the calls were answered, the spans are believed.
    if Clue.COMPLAINED_OF in telling and not best(telling, Clue.UNANSWERED, Clue.FAILS, Clue.ERRORS, Clue.QUIET):
        answered = scene.comparison.after(Key(Signal.TRANSIT_TIME, subject), scene.window)
        if len(answered) >= telling[Clue.COMPLAINED_OF][0].hits / 2:
            del telling[Clue.COMPLAINED_OF]
    if not telling:
        return None
    sources = {clue: inheritance.source(subject, clue) for clue in telling}
    own = {clue: shifts for clue, shifts in telling.items() if sources[clue] is None}
    # A victim also logs and behaves oddly, so such signs count only where nothing is inherited.
    if len(own) < len(telling) and own.keys() <= {Clue.ODD, Clue.LOUD}:
        own = {}
    # Any service has a few slow requests. Beside a far clearer sign they say nothing.
    if clear := best(own, Clue.PATH, Clue.FAILS):
        own = {clue: s for clue, s in own.items() if clue not in LAGGING or weight(s[0]) >= weight(clear) / 2}
    weights = sorted((weight(shifts[0]) for shifts in (own or telling).values()), reverse=True)
    outside = "." in subject and subject not in scene.comparison.past.services
    lead = Lead(Kind.EXTERNAL if outside else Kind.SERVICE, subject, Fault.OTHER, weights[0], own or telling)
    lead.weight += _SUPPORT * sum(weights[1:])
    if not own:
        clue, source = next((clue, source) for clue, source in sources.items() if source)
        lead.cleared = f"it gets fewer calls from {source}" if clue is Clue.QUIET else f"that comes from {source}"
        lead.victim_of = "" if clue is Clue.QUIET else source
    return lead


def _merge(leads: dict[str, Lead], new: Lead) -> None:
    """One lead for each name. A harmful finding keeps its place and gains the clues."""
    old = leads.get(new.name)
    if old and old.finding and (old.stands or (not old.cleared and old.weight > max(new.weight, 2.0))):
        old.clues = new.clues
    elif (
        not old
        or (not new.cleared, new.weight) > (not old.cleared, old.weight)
        or (old.cleared and not old.finding)
        or (old.doubt and new.stands and old.finding)
    ):
        leads[new.name] = new
