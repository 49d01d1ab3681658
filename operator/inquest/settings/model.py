"""The language model and its limits."""

from inquest.settings.base import Section


class ModelSettings(Section):
    """The language model and its limits."""
