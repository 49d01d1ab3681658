"""The operator, wired to the real agent and back ends.

The agent is imported and its graph compiled before the port opens, so that the first verdict is as quick as the rest.
"""

from contextlib import closing

from inquest import llm
from inquest.agent.graph import graph
from inquest.agent.inquiry import Inquiry, OnStep
from inquest.agent.recovery import Look
from inquest.agent.watch import watch
from inquest.controller.serving import operate
from inquest.llm.ledger import LeaseLedger
from inquest.resource.diagnosis import Diagnosis
from inquest.resource.recovery import Recovery
from inquest.resource.spec import Spec
from inquest.runbooks import Library
from inquest.settings import Settings
from inquest.sources.checkups import Checkups
from inquest.sources.kubeclient import configure
from inquest.sources.live import Backends


class FollowedInquiry(Inquiry):
    """Its verdict also says what to measure to see the incident end."""

    def advance(self) -> Diagnosis:
        diagnosis = super().advance()
        if diagnosis.causes and self.state["run"].settings.operator.follow:
            self.state["work"] = diagnosis.work.model_copy(update={"watch": watch(self.state, diagnosis)})
        return self.diagnosis


def run(settings: Settings, *, context: str | None = None) -> None:
    """Serve until SIGTERM or SIGINT."""
    cluster, own_namespace = configure(context)
    ledger = LeaseLedger(own_namespace, context=context)
    Library(settings.runbooks, settings.prometheus.queries)  # a bad page stops the start, and not every run
    graph()
    with closing(Backends(settings, context=context)) as backends:
        checkups = Checkups(backends)

        def investigate(namespace: str, spec: Spec, resume: Diagnosis | None, on_step: OnStep) -> Inquiry:
            source = backends.source(namespace, spec.started_at.timestamp() if spec.started_at else None)
            model = llm.create(settings, ledger)
            return FollowedInquiry(spec, source, settings, resume=resume, model=model, on_step=on_step)

        def look(namespace: str, spec: Spec, verdict: Diagnosis, so_far: Recovery, last: bool) -> Recovery:
            return Look(checkups, settings.operator, namespace, spec, verdict, so_far).take(last=last)

        operate(settings, cluster, own_namespace, investigate, look)
