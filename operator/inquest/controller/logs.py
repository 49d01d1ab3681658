"""Logs as one JSON object a line. Libraries' lines and tracebacks may quote anything, so every line is redacted."""

import json
import logging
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
        if record.exc_info:
            line["traceback"] = redact(self.formatException(record.exc_info))
        return json.dumps(line)


def configure(level: str) -> None:
    """Libraries log warnings only: below that, HTTP clients print addresses, and Slack's address is its secret."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("inquest").setLevel(level.upper())
    logging.captureWarnings(True)
