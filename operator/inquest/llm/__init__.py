"""A language model as a hypothesiser: free to look at anything before the cut, and held to the same proof.

Importing this package loads no model library. That happens on a model's first call.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inquest.llm.brief import ModelHypothesiser
    from inquest.llm.ledger import Ledger
    from inquest.settings import Settings


def create(settings: "Settings", ledger: "Ledger | None" = None) -> "ModelHypothesiser | None":
    """An investigator for one run, or None if no model is set. Without a ledger, the user's own file is used."""
    if settings.model.name is None:
        return None
    from inquest.llm.ledger import FileLedger
    from inquest.llm.loop import Investigator

    return Investigator(settings, ledger or FileLedger())
