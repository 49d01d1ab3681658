"""The steps that prove: hypothesise, verify, and decide whether to finish, wait or widen."""

import hashlib
from typing import Literal

from inquest.agent import rules
from inquest.agent.briefing import brief, unexplained
from inquest.agent.investigate import tell
from inquest.agent.state import State, Trial
from inquest.attribution.waiting import SYMPTOMS
from inquest.evidence.source import Past
from inquest.resource.base import moment
from inquest.resource.diagnosis import MAX_PENDING, MAX_TESTED, Phase, Test, Work
from inquest.resource.hypothesis import Hypothesis, Signal
from inquest.signals import wording
from inquest.verify import predictions
from inquest.verify.outcome import Outcome, Rule
from inquest.verify.verifier import Verifier

LAST_CYCLE = 1
MAX_ROUNDS = 3
"""Times that a model is asked, learning in between only which rule each of its hypotheses failed."""


def hypothesise(state: State) -> State:
    """The rules always propose. A model's hypotheses are kept in the status, as they would cost another call."""
    work = state["work"]
    proposed = [*rules.propose(state["candidates"], faint=False), *work.pending]
    # Each test raises the bar for the next, so the rules' faint guesses wait until a model has had its turns.
    if work.cycle > 0 and (state["run"].model is None or work.rounds >= MAX_ROUNDS):
        proposed += [each for each in rules.propose(state["candidates"], faint=True) if each not in proposed]
    known = {test.claim for test in work.tested}
    if names := dict.fromkeys(f"{each.name} ({each.fault})" for each in proposed if _claim(each) not in known):
        message = f"Testing {wording.listing(list(names)[:4])} on held-back data."
        tell(state["run"], work, "Hypothesised", message, Phase.VERIFYING)
    return {"hypotheses": proposed}


def ask(state: State) -> State:
    run, work = state["run"], state["work"]
    assert run.model
    tell(run, work, "Asking", f"Asking {run.model.use.name} to investigate.")
    run.model.use = work.model or run.model.use
    asked = run.model.propose(brief(state))
    # A model that has nothing more to say is not asked again.
    rounds = work.rounds + 1 if asked else MAX_ROUNDS
    pending = [*work.pending, *asked][-MAX_PENDING:]
    return {"work": work.model_copy(update={"pending": pending, "rounds": rounds, "model": run.model.use})}


def verifier_for(state: State) -> Verifier:
    """The held-back data is read anew once the run has waited, or what it is compared with has changed."""
    old, view, run = state.get("verifier"), state["view"], state["run"]
    if old and old.view.context is view.context and not state["work"].resume_at:
        return old
    return Verifier(run.source, state["timing"], view.context, view.past, state["gathered"].focus)


def trial(state: State, work: Work, verifier: Verifier, hypothesis: Hypothesis) -> tuple[Work, Trial]:
    """A new hypothesis spends from the budget, unless it cannot be measured. A known one keeps its number."""
    past = Past(state["run"].source, state["timing"].cut)
    for prediction in hypothesis.predictions:
        if why := predictions.unmeasurable(state["view"], prediction, past):
            return work, Trial(hypothesis, Outcome(rule=Rule.MEASURABLE, why=why))
    test = next((test for test in work.tested if test.claim == _claim(hypothesis)), None)
    if test is None:
        taken = state["question"].cluster.taken
        of_state = taken and any(finding.name == hypothesis.name for finding in state["view"].context.findings)
        test = Test(
            claim=_claim(hypothesis), number=work.tests + 1, seen=moment(taken + 0.999) if of_state and taken else None
        )
        work = work.model_copy(update={"tests": test.number, "tested": [*work.tested, test][:MAX_TESTED]})
    return work, Trial(hypothesis, verifier.test(hypothesis, test.number, test.seen.timestamp() if test.seen else None))


def verify(state: State) -> State:
    verifier, trials = verifier_for(state), []
    work = state["work"].model_copy(update={"resume_at": None})
    for hypothesis in state["hypotheses"]:
        work, tried = trial(state, work, verifier, hypothesis)
        trials.append(tried)
    if state["run"].source.live and not work.wait_until:
        work = work.model_copy(update={"wait_until": moment(verifier.read_at + state["run"].settings.proof.wait)})
    return {"verifier": verifier, "trials": trials, "work": work}


def decide(state: State) -> Literal["finish", "wait", "widen", "ask", "read_state"]:
    run, work, trials, verifier = state["run"], state["work"], state["trials"], state["verifier"]
    assert verifier
    proven = [each for each in trials if each.outcome.proof]
    if run.model and run.settings.model.always and not work.rounds:
        return "ask"
    # The second read may show a lasting fault that a passing one hid.
    if not proven and len(verifier.state.objects) and verifier.state is not state["question"].state and run.source.live:
        return "read_state"
    if work.wait_until and run.source.now() < work.wait_until.timestamp() and _worth_waiting(state, verifier):
        return "wait"
    if not proven and work.cycle < LAST_CYCLE:
        return "widen"
    wanted = (unexplained(trials) and not work.rounds) if proven else work.rounds < MAX_ROUNDS
    return "ask" if run.model and wanted else "finish"


def _worth_waiting(state: State, verifier: Verifier) -> bool:
    """A verdict in hand waits only briefly for a second one, and what merely changed is not waited for."""
    outcomes = [(each.hypothesis, each.outcome) for each in state["trials"]]
    if any(outcome.proof for _, outcome in outcomes):
        rivals = (
            o.open and o.rule in (Rule.STRICT, Rule.STEADY, Rule.FRESH) and not verifier.enough for _, o in outcomes
        )
        unread = (o.open and o.due and each.fault not in SYMPTOMS for each, o in outcomes)
        return any(rivals) or any(unread) or any(outcome.proof and outcome.open for _, outcome in outcomes)
    harmed = bool(state["harms"]) or state["timing"].onset_seen
    if harmed and not state["gathered"].settled:
        return True
    return any(
        outcome.open and (harmed or each.proposed_by != "rules" or each.predictions[0].signal is Signal.STATE)
        for each, outcome in outcomes
    )


def widen(state: State) -> State:
    work = state["work"].model_copy(update={"cycle": state["work"].cycle + 1})
    tell(state["run"], work, "Widened", "Nothing is proven yet. Checking smaller anomalies.")
    return {"work": work}


def _claim(hypothesis: Hypothesis) -> str:
    claim = hypothesis.model_dump_json(include={"name", "place", "caller", "predictions"})
    return hashlib.sha256(claim.encode()).hexdigest()[:12]
