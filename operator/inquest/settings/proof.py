"""How long the verifier may wait."""

from inquest.settings.base import Seconds, Section


class ProofSettings(Section):
    wait: Seconds = 240.0
    """How long to wait for fresh data before giving up."""
    poll: Seconds = 5.0
    """How often to look for fresh data meanwhile."""
