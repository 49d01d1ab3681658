"""Wording that every format shares. Telemetry stays text in it: it cannot steer a terminal, and is never markup."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inquest.resource.diagnosis import Diagnosis, ModelUse
    from inquest.resource.investigation import Investigation

# Escape sequences in a log line could redraw the verdict, and bidirectional overrides could reorder a command.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])")
# GitHub makes links of bare addresses and mentions of @names, whatever is escaped, but not inside code.
_LINKED = re.compile(r"://|www\.|@")
_COMMAND = re.compile(r"(?:^|(?<=:) )(?=(?:kubectl|helm|git|flux|argocd|docker|openssl|systemctl|tc|inquest) )")


def inert(text: str) -> str:
    """The text on one line, with control characters spelled out."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def markdown(text: str) -> str:
    words = re.split(" +", inert(text))
    line = " ".join(code(word) if _LINKED.search(word) else _MARKUP.sub(r"\\\g<0>", word) for word in words)
    return re.sub(r"^(\d+)([.)])(?!\S)", r"\1\\\2", re.sub(r"^[-+=]", r"\\\g<0>", line))


def code(text: str) -> str:
    """A Markdown code span, fenced with more backticks than the text has in a row."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    pad = " " if len(fence) > 1 else ""
    return f"{fence}{pad}{inert(text)}{pad}{fence}" if text else ""


def pieces(step: str) -> tuple[str, str]:
    """A next step's prose, and the command after its colon if it has one."""
    prose, *command = _COMMAND.split(step, maxsplit=1)
    return prose, "".join(command)


def name(investigation: "Investigation") -> str:
    return "/".join(str(investigation.metadata[key]) for key in ("namespace", "name") if key in investigation.metadata)


def verdict(status: "Diagnosis") -> str:
    phase = status.phase or "Pending"
    return f"{phase}" if status.causes or not status.reason else f"{phase} ({status.reason})"


def cost(use: "ModelUse") -> str:
    spent = f"{use.name}: {use.calls} calls, {use.input_tokens:,} tokens in, {use.output_tokens:,} out."
    return f"{spent} {use.stopped or ''}".strip()
