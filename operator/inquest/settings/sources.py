"""Where the evidence comes from."""

from inquest.settings.base import Section


class SourceSettings(Section):
    """Where the evidence comes from."""
