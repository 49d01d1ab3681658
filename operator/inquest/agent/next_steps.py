"""What to try next: the step most likely to end the incident first, and then the runbook's."""

from inquest.agent.state import Run
from inquest.faults import Fault
from inquest.signals.comparison import Comparison
from inquest.verify.outcome import Proof

MAX_STEPS = 5


def next_steps(run: Run, view: Comparison, proof: Proof) -> tuple[str | None, list[str]]:
    """The runbook's name, and the steps. For a suspect, `proof` holds what is only believed."""
    change = proof.trigger.change if proof.trigger else None
    steps = [*(proof.finding.next_steps if proof.finding else ()), *(change.next_steps if change else ())][:3]
    fault = next((fault for fault in Fault if fault == proof.fault), None)
    pages = run.library.search(proof.name if fault else f"{proof.name} {proof.fault}", fault)
    steps += pages[0].steps(name=proof.name, namespace=run.source.namespace) if pages else []
    return pages[0].name if pages else None, list(dict.fromkeys(steps))[:MAX_STEPS]
