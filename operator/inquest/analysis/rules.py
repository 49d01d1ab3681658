"""The default hypothesiser. It needs no key and no network: it turns triage's leads into testable predictions."""

from inquest.analysis import phrases
from inquest.analysis import thresholds as th
from inquest.analysis.brief import Brief
from inquest.analysis.detect import Shift
from inquest.analysis.measures.series import Key
from inquest.analysis.triage.clues import LAGGING, Clue, Lead, Scene, best, striking
from inquest.resource.hypothesis import Hypothesis, Prediction, Signal

MAX_LEADS = 5
MAX_WAYS = 3
"""Ways in which one lead is put to the test. Each spends from the budget, so the best comes first."""


class Rules:
    def propose(self, brief: Brief) -> list[Hypothesis]:
        return [hypothesis for hypothesis in brief.leads if hypothesis not in brief.failed]


def hypotheses(leads: list[Lead], scene: Scene, *, doubtful: bool) -> list[Hypothesis]:
    """For the leads that stand, and if `doubtful`, for those that more data might make stand."""
    chosen = [lead for lead in leads if lead.stands or (doubtful and not lead.cleared)][:MAX_LEADS]
    ways = [[hypothesis(lead, scene, way) for way in predictions(lead, scene)[:MAX_WAYS]] for lead in chosen]
    return [way[rank] for rank in range(MAX_WAYS) for way in ways if rank < len(way)]


def hypothesis(lead: Lead, scene: Scene, prediction: Prediction) -> Hypothesis:
    seen = [*(lead.finding.evidence if lead.finding else ()), *([lead.change.statement] if lead.change else ())]
    shifts = [shifts[0] for clue, shifts in lead.clues.items() if clue is not Clue.ODD or len(lead.clues) == 1]
    quoted = any(" logs: " in line or " logged" in line for line in seen)
    seen += [(not quoted and scene.comparison.present.example(shift.key)) or phrases.change(shift) for shift in shifts]
    return Hypothesis(
        kind=lead.kind,
        name=lead.name,
        fault=lead.fault,
        statement=phrases.statement(lead, scene),
        evidence=list(dict.fromkeys(seen))[:6],
        predictions=[prediction],
    )


def predictions(lead: Lead, scene: Scene) -> list[Prediction]:
    """That what was seen goes on: one for each kind of clue, the most telling first."""
    if lead.finding:
        return [Prediction(signal=Signal.STATE, subject=lead.name, detail=lead.finding.fault)]
    kinds = [shifts for clue, shifts in lead.clues.items() if clue is not Clue.ODD or len(lead.clues) == 1]
    shifts = [
        striking(lead.clues) if len(lead.clues) == 1 else None,
        phrases.telling(lead),
        *(shifts[0] for shifts in kinds),
        *(s for shifts in kinds for s in shifts[1:2]),
    ]
    ways = [_goes_on(shift) for shift in {shift.key: shift for shift in shifts if shift}.values()]
    # The commonest reason for a delay is a want of CPU, which a coarse metric has had no time to show.
    cpu = scene.comparison.past.get(Key(Signal.METRIC, lead.name, "cpu"))
    if (
        best(lead.clues, *LAGGING)
        and len(cpu)
        and cpu.time[-1] < scene.cut - th.MIN_SEEN
        and Clue.CPU not in lead.clues
    ):
        ways.insert(1, Prediction(signal=Signal.METRIC, subject=lead.name, detail="cpu"))
    return ways


def _goes_on(shift: Shift) -> Prediction:
    signal, subject, detail = shift.key
    return Prediction(signal=signal, subject=subject, detail=detail, direction="rises" if shift.rises else "falls")
