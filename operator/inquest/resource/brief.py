"""What the person on call reads first. The status, the command line, the report and the notifications all start so."""

from collections.abc import Mapping
from typing import Any


def brief(status: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Labels and texts, from a status in its JSON form. With several causes, each line names its culprit."""
    causes = status.get("causes", [])
    lines = [("Harm", status.get("harm", ""))]
    for cause in causes:
        of = f" ({cause['name']})" if len(causes) > 1 else ""
        lines += [
            (f"Why{of}", cause["account"]),
            (f"Trigger{of}", cause.get("trigger") or "None is known."),
            (f"First step{of}", next(iter(cause.get("nextSteps", [])), "")),
        ]
    lines += [("Seen before", cause.get("seenBefore", "")) for cause in causes]
    if (recovery := status.get("recovery", {})).get("outcome"):
        lines.append(("Outcome", recovery.get("message", "")))
    lines += [("Earlier", f"{each['answer']}. {each['outcome']}") for each in status.get("earlier", [])[-1:]]
    return [(label, text) for label, text in lines if text]
