"""The model's loop."""

from inquest.analysis.brief import Brief
from inquest.investigator.ledger import Ledger
from inquest.resource.diagnosis import ModelUse
from inquest.resource.hypothesis import Hypothesis
from inquest.settings import Settings


class Investigator:
    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self.use = ModelUse(name=settings.model.name or "")

    def propose(self, brief: Brief) -> list[Hypothesis]:
        raise NotImplementedError
