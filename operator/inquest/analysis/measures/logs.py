"""Log lines grouped into templates.

A template comes from its line alone, by masking what varies, and not from clustering. So the verifier, which reads
other lines than the investigator did, arrives at the same templates.
"""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inquest.analysis.measures.series import Ints, Key, Mask, Series, encode, groups, seconds
from inquest.resource.hypothesis import Signal

WILDCARD = "<*>"
MAX_LINE = 600
"""Characters that are looked at. What tells lines apart comes early, and the rest is payload."""
MAX_WORDS = 12

_MESSAGE = r'(?:"(?:msg|message|event|body|Message)"\s*:\s*|(?:^|\s)(?:msg|message)=)"(?P<text>(?:[^"\\]|\\.)*)'
_LEVEL = r'(?:"(?:level|severity|levelname|severity_text|LogLevel)"\s*:\s*|(?:^|\s)(?:level|lvl)=)"?(?P<text>[A-Za-z]+)'
# Any word with a digit, except a line number that is joined to its class or file by `#`.
_VARIABLE = r"(^|[^\w#]|\W#)[\w-]*\d[\w.:+-]*"
_VALUE = re.compile(r"""(?<==)(?:"[^"]*"?|[^\s,;)\]}]+)|(?<!\w)'[^']*'(?!\w)|\{.*""")
_WILDCARDS = re.compile(r"<\*>(?:\W*<\*>)+")
_SEVERITY = re.compile(r"(?i)\b(?:(error|err|fatal|fail|panic|crit|critical|severe)|info|debug|trace|warn(?:ing)?)\b")
_TROUBLE = re.compile(r"(?i)exception|error|traceback|\bfailed\b|\bcannot\b|\bunable\b")


def is_error(template: str) -> bool:
    """By the first level that the line names, or else by its words."""
    level = _SEVERITY.search(template)
    return bool(level[1] if level else _TROUBLE.search(template))


def templates(lines: pa.ChunkedArray) -> tuple[Ints, list[str]]:
    """For each line, its index in the list of templates."""
    text = pc.utf8_slice_codeunits(lines.fill_null(""), 0, MAX_LINE)
    message = pc.struct_field(pc.extract_regex(text, _MESSAGE), "text")
    if message.null_count < len(message):
        level = pc.struct_field(pc.extract_regex(pc.if_else(message.is_valid(), text, None), _LEVEL), "text")
        text = pc.coalesce(pc.binary_join_element_wise(level.fill_null(""), message, " "), text)
    masked, distinct = encode(pc.replace_substring_regex(text, _VARIABLE, rf"\1{WILDCARD}"))
    template, names = encode(pa.array([_shorten(line) for line in distinct], pa.string()))
    return template[masked], names


def _shorten(masked: str) -> str:
    masked = masked[0] + _VALUE.sub(WILDCARD, masked[1:]) if masked else ""
    return " ".join(_WILDCARDS.sub(WILDCARD, masked).split()[:MAX_WORDS])[:200]


class Logs:
    def __init__(self, table: pa.Table, trace: Ints) -> None:
        """`table` has a time and a service in every row, and `trace` numbers its trace identifiers."""
        self._lines, self.trace = table["line"], trace
        self.time = seconds(table["time"])
        self.service, self.names = encode(table["service"])
        self.template, self.templates = templates(table["line"])

    def series(self) -> Iterator[tuple[Key, Series]]:
        ones = np.ones(len(self.time))
        for (service,), rows in groups(self.time, self.service):
            yield Key(Signal.LOG, self.names[service]), Series(self.time[rows], ones[: len(rows)])
        for (service, template), rows in groups(self.time, self.service, self.template):
            if text := self.templates[template]:
                yield Key(Signal.LOG, self.names[service], text), Series(self.time[rows], ones[: len(rows)])

    def containing(self, service: str, text: str) -> Series:
        """The service's lines that have this template, or contain this text."""
        rows = np.flatnonzero(self.service == (self.names.index(service) if service in self.names else -1))
        pattern = ".*".join(re.escape(part) for part in text.split(WILDCARD))
        found: Mask = (
            pc.match_substring_regex(self._lines.take(rows), pattern).fill_null(False).to_numpy(zero_copy_only=False)
        )
        time = np.sort(self.time[rows[found]])
        return Series(time, np.ones(len(time)))
