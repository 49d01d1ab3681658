"""Logs as one JSON object a line.

Libraries' lines may quote anything, so every line is redacted. An exception's text may quote telemetry, so a traceback
has only the frames and the type; the text of a run's failure is in its status.
"""

import json
import logging
import traceback
from datetime import UTC, datetime

from inquest.evidence.redaction import redact


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": redact(record.getMessage()),
        }
        if hasattr(record, "investigation"):
            line["investigation"] = str(record.investigation)
        if record.exc_info and (error := record.exc_info[1]):
            line["traceback"] = "".join([*traceback.format_tb(error.__traceback__), type(error).__name__])
        return json.dumps(line)


def configure(level: str) -> None:
    """Libraries log warnings only: below that, HTTP clients print addresses, and Slack's address is its secret."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("inquest").setLevel(level.upper())
    logging.captureWarnings(True)
