"""Stack traces of Python, Java, Node, Go, .NET and Ruby: the shapes of their lines, and their root cause.

The patterns in capitals suit both Python and RE2, and are matched at the start of a line.
"""

import re
from collections.abc import Iterator
from typing import Any

import orjson

MAX_EXCEPTION = 1000  # Characters.

PYTHON_FRAME = r'[ |]+File "[^"]*", line [0-9]'
GO_FRAME = r"\t[^ ]+\.(?:go|s):[0-9]"
RUBY_FRAME = r"(?:[ \t]+from |[ \t]*)[^ \t]+:[0-9]+:in [`'][^']*'$"
FRAME = rf"{PYTHON_FRAME}|{GO_FRAME}|{RUBY_FRAME}|[ \t]+at (?:[^ ]+\(|.*:[0-9]+\)?|.*\))"

_TYPE = r"(?:[\w$]+(?:\.|::))+[A-Z][\w$]*[a-z][\w$`]*|\w*(?:Error|Exception)"
_CODE = r"(?: \[\w+\]| \(\w+\))?"  # As in Node's `Error [ERR_X]: ` and .NET's `SocketException (111): `.
RUBY_HEADER = r"[^ \t]+:[0-9]+:in [`'][^']*': "
HEADER = (
    rf"""(?:Exception in thread "[^"]*" |Unhandled [eE]xception[.:] |Uncaught )?(?:{_TYPE}){_CODE}(?::|$| \()"""
    rf"|Traceback \(most recent call last\)|panic: |fatal error: |{RUBY_HEADER}"
)
"""The first line of a trace."""
CHAIN = r"Caused by:|During handling of the above|The above exception was|goroutine [0-9]+ .*\[|---"
"""It goes on with another part of the same trace."""
TAIL = r"[ \t]|$|\}$|\[SQL: |\[parameters: |\(Background on |(?:DETAIL|HINT|CONTEXT|LINE [0-9]+): |exit status [0-9]"
"""What may follow the last frame or the exception's own line."""

_FRAME = re.compile(f"(?m)^(?:{FRAME})")
_PYTHON_FRAME = re.compile(f"(?m)^{PYTHON_FRAME}")
_PYTHON = re.compile(r"(?m)^(?: +\| )?([A-Za-z_][\w.<>]*)(?:: (.*))?$")
_TYPED = rf"({_TYPE}){_CODE}(?:: ?(.*?)(?= ---> |$)|$)"
# Each of these lists causes from the outermost to the root.
_CAUSES = (
    re.compile(rf"(?m)(?:^Caused by: |---> (?:\(Inner Exception #\d+\) )?|\[cause\]: ){_TYPED}"),
    re.compile(rf"(?m)^{RUBY_HEADER}(?P<message>.*) \((?P<type>[A-Z][\w:]*)\)$"),
    re.compile(r"(?m)^(?:Caused by: )?([A-Z][\w:]*) \((.*)\):?$"),
)
_GO = re.compile(r"(?m)\b(panic|fatal error)(?: serving \S+| recovered)?:\s(.*?)(?: \[recovered.*)?$")
_HEADERS = (re.compile(rf"(?m)^[ \t]*{_TYPED}"), re.compile(rf"(?m)(?<![\w$.:]){_TYPED}"))


def root_cause(record: str) -> str | None:
    """The innermost exception of a record that holds a stack trace, as `Type: message`."""
    text = _unpacked(record) if record.startswith("{") else record
    if not (frame := _FRAME.search(text)):
        return None
    if python := _PYTHON_FRAME.match(text, frame.start()):  # It prints the root cause first.
        return _named(_PYTHON.search(text, python.end()))
    for pattern in _CAUSES:
        if causes := list(pattern.finditer(text)):
            return _named(causes[-1])
    head = text[max(frame.start() - 4 * MAX_EXCEPTION, 0) : frame.start()]
    return _named(next(filter(None, (pattern.search(head) for pattern in (_GO, *_HEADERS))), None))


def exception(kind: str, message: str | None) -> str:
    first = (message or "").strip().partition("\n")[0]
    return (f"{kind}: {first}" if first else kind)[:MAX_EXCEPTION]


def _named(found: re.Match[str] | None) -> str | None:
    return found and exception(*(found.group("type", "message") if found.re.groupindex else found.group(1, 2)))


def _unpacked(record: str) -> str:
    """A JSON logger writes the trace into a field."""
    try:
        return "\n".join(text for text in _strings(orjson.loads(record)) if "\n" in text)
    except orjson.JSONDecodeError:  # It was cut short, or is no JSON.
        return re.sub(r'":\s?"', "\n", record).replace("\\n", "\n").replace("\\t", "\t").replace('\\"', '"')


def _strings(value: Any) -> Iterator[str]:
    values = [value]
    while values:
        if isinstance(value := values.pop(), str):
            yield value.replace("\r", "")
        elif isinstance(value, dict | list):
            values += reversed(list(value.values() if isinstance(value, dict) else value))
