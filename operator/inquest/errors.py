"""Errors whose message is fit to show to a user as one line."""


class InquestError(Exception):
    """Inquest cannot do its job. The message names the cause."""


class SettingsError(InquestError):
    """A setting is unknown, or has a value that cannot be used."""


class RecordingError(InquestError):
    """A folder is not a readable recording, or a recording cannot be written."""


class SourceError(InquestError):
    """A back end refused a request, timed out, or answered with something unreadable."""
