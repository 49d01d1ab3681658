"""How the operator runs."""

from inquest.settings.base import Section


class ControllerSettings(Section):
    """How the operator runs."""
