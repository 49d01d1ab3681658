"""Which of a container's last lines says why it failed. It is seldom the very last one, which tells of the shutdown."""

import re
from collections.abc import Iterable

from pydantic_core import from_json

KEPT_LINES = 60
"""How far from the end, stack frames aside, a line may be and still say why the process ended."""
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_FRAME = re.compile(r'\s+(at |\.\.\. \d+ |File "|from \S+:\d)|[\s^~*{}=-]*$|\t/|goroutine \d+|#\d+ ')
_SHUTDOWN = re.compile(
    r"(?i)\bon shutdown|shut(ting)? ?down\W*$|shutting down: |worker failed to boot|haltserver|application run failed"
    r"|application (startup failed|failed to start)|worker \(pid\S+ exited|^npm (err!|error) (?!missing)|elifecycle"
    r"|^exit status \d|command failed with exit code|^traceback \(most|rerun .{0,40}debug|re-run your application"
    r"|during handling of the above|was the direct cause|error response from daemon|^\s*throw |^\s*raise "
)
_BARE = re.compile(r"(?i)(?:[\W\d]|(?<=\d)[TZ]|error|fatal|abort(?:ing|ed)|exiting|failed)*")
"""A line that says that something went wrong, and not what."""
_EXCEPTION = r"(?<![\w.$])(?:[\w$]+[.\\:]{1,2})*(?:[A-Z]\w*)?(?:Error|Exception)(?: \[\w+\])?(?:: | \(|$)"
# The best kind of line first. Of the lines of one kind, the last is taken.
_RANKS = (
    re.compile(rf"{_EXCEPTION}|^Caused by: |(?i:\b(?:panic|fatal|emerg|crit(?:ical)?)\b)|^F\d{{4}} "),
    re.compile(r"(?i)\berr(or)?\b(?!s?[\"']?[=:] ?(0|null|nil|<nil>|false))|^E\d{4} "),
    re.compile(
        r"(?i)fail|cannot|can't|could ?n[o']t|invalid|missing|unable|denied|refused|forbidden|required|unknown|illegal"
        r"|unrecogni[sz]ed|unsupported|not (?:found|defined|set|allowed|permitted|exist)|no such|must |too (?:l|m|few)"
    ),
)
ERROR_LINE = r"\b(error|fatal|panic|critical|emerg|severe)\b[^s=]|\w(Exception|Error): |^[EF]\d{4} "
"""A line that reports an error, as Arrow can match it."""
_WAITING = re.compile(r"(?i)wait|retry|not (yet|ready|there|available|up)|unavailable|attempt|refused|can't|fail|error")
_NUMBERS = re.compile(r"\d{4}[-/]\d\d[-/]\d\d\S*|\d\d:\d\d:\d\d\S*")


def readable(records: Iterable[str]) -> list[str]:
    """The last lines, without colours and stack frames. Of a JSON record, the level, the message and the error."""
    lines = (line for record in records for line in _COLOUR.sub("", record).splitlines())
    return [_plain(line) for line in [line for line in lines if not _FRAME.match(line)][-KEPT_LINES:]]


def root_error(lines: list[str]) -> str:
    """The line that tells most about a failure, or "" if none tells of one."""
    candidates = [index for index, line in enumerate(lines) if not _SHUTDOWN.search(line) and not _BARE.fullmatch(line)]
    for rank in _RANKS:
        if found := [index for index in candidates if rank.search(lines[index])]:
            return _with_context(lines, found)
    return ""


def repeated(lines: list[str]) -> list[str]:
    """What a process says in each round of a loop in which it waits. Empty if it is getting on with its work."""
    recent = list(dict.fromkeys(_NUMBERS.sub("", line) for line in reversed(lines[-12:])))
    if len(recent) <= len(lines[-12:]) / 2:
        return [next(x for x in reversed(lines) if _NUMBERS.sub("", x) == text) for text in reversed(recent[:3])]
    return lines[-2:] if lines and _WAITING.search(lines[-1]) else []


def _with_context(lines: list[str], found: list[int]) -> str:
    last = first = found[-1]
    # Python prints the root cause first, and then each exception that it led to.
    while earlier := [index for index in found if index < first]:
        if not any(re.match("During handling|The above exception", x) for x in lines[earlier[-1] : first]):
            break
        first = earlier[-1]
    text = lines[last].removeprefix("Caused by: ").strip()
    if text.endswith(":"):
        text = " ".join(line.strip() for line in [text, *lines[last + 1 : last + 3]])
    return text if first == last else f"{lines[first].strip()}; then {text}"


def _plain(line: str) -> str:
    try:
        record = from_json(line) if line.startswith("{") else None
    except ValueError:
        return line
    fields = ("level", "severity", "msg", "message", "error", "err", "exception")
    values = [str(record[field]) for field in fields if record.get(field)] if isinstance(record, dict) else []
    return ": ".join(values) if len(values) > 1 else line
