"""Log lines grouped into templates.

A template comes from its line alone, by masking what varies, and not from clustering. So the verifier, which reads
other lines than the investigator did, arrives at the same templates.
"""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence.batches import in_batches, whole
from inquest.resource.hypothesis import Signal
from inquest.signals.series import Ints, Key, Series, encode, groups, parties, seconds

WILDCARD = "<*>"
MAX_LINE = 1000
"""Characters that are looked at. What tells lines apart comes early, and the rest is payload."""
MAX_WORDS, MAX_TEMPLATE = 10, 170

_MESSAGE = r'(?:"(?:msg|message|event|body|Message)"\s*:\s*|(?:^|\s)(?:msg|message)=)"(?P<text>(?:[^"\\]|\\.)*)'
_LEVEL = r'(?:"(?:level|severity|levelname|severity_text|LogLevel)"\s*:\s*|(?:^|\s)(?:level|lvl)=)"?(?P<text>[A-Za-z]+)'
_ERROR = r'(?:"(?:err|error|exception)"\s*:\s*|\s(?:err|error)=)"(?P<text>(?:[^"\\]|\\.)*)'
# Any word with a digit, except a line number that is joined to its class or file by `#`.
_NUMBERED = r"[\w-]*\d[\w.:+-]*"
_VARIABLE = rf"(^|[^\w#]|\W#){_NUMBERED}"
_VALUE = re.compile(r"""(?<==)(?:"[^"]*"?|[^\s,;)\]}]+)|(?<!\w)'[^']*'(?!\w)|\{.*|(?<=: )[^\[\]]+\]+""")
_TRACE_FIELDS = re.compile(r"(?i)\b(?:trace|span)[_.]?id[=:] ?<\*>")
_WILDCARDS = re.compile(r"<\*>(?:\W*<\*>)+")
_SEVERITY = re.compile(r"(?i)\b(?:(error|err|fatal|fail|panic|crit|critical|severe)|info|debug|trace|warn(?:ing)?)\b")
_WARNING = re.compile(r"(?i)\bwarn(?:ing)?\b")
_TROUBLE = re.compile(r"(?i)exception|error|traceback|\bfailed\b|\bcannot\b|\bunable\b")


@lru_cache(4096)
def is_error(template: str) -> bool:
    """By the first level that the line names, or else by its words."""
    level = _SEVERITY.search(template)
    return bool(level[1] if level else _TROUBLE.search(template))


def is_trouble(template: str) -> bool:
    """An error, or a warning."""
    return is_error(template) or bool(_WARNING.search(template))


def templates(table: pa.Table) -> tuple[Ints, list[str]]:
    """For each log record, its index in the list of templates."""
    numbers: dict[str, int] = {}
    indices = [
        np.array([numbers.setdefault(_shorten(one), len(numbers)) for one in distinct], np.int64)[line]
        for line, distinct in in_batches(_mask, table.select(["line", "level", "exception"]))
    ]
    return np.concatenate(indices), list(numbers)


def _mask(table: pa.Table) -> tuple[Ints, list[str]]:
    text = _cut(_headlines(*map(whole, table.columns)).fill_null(""), MAX_LINE)
    if (structured := pc.match_substring_regex(text, _MESSAGE)).true_count:
        some = text.filter(structured)
        level, said = (pc.struct_field(pc.extract_regex(some, field), "text") for field in (_LEVEL, _MESSAGE))
        text = pc.replace_with_mask(text, structured, pc.binary_join_element_wise(level.fill_null(""), said, " "))
    text = _cut(text, 2 * MAX_TEMPLATE)
    # A replacement that keeps no group is twice as fast, and only a number after a `#` calls for one.
    hashed = pc.match_substring_regex(text, r"#[\w-]*\d")
    plain = pc.replace_substring_regex(pc.if_else(hashed, None, text), _NUMBERED, WILDCARD)
    others = pc.replace_substring_regex(text.filter(hashed), _VARIABLE, rf"\1{WILDCARD}")
    distinct = pc.replace_with_mask(plain, hashed, others).dictionary_encode()
    line, texts = encode(_cut(distinct.dictionary, MAX_TEMPLATE))
    return line[distinct.indices.to_numpy()], texts


def _cut(texts: pa.Array, characters: int) -> pa.Array:
    fits = (pc.max(pc.binary_length(texts)).as_py() or 0) <= characters
    return texts if fits else pc.utf8_slice_codeunits(texts, 0, characters)


def message(line: str) -> str:
    """What a line in JSON or logfmt says: its message, and then its error. Any other line is all message."""
    said = [found["text"] for field in (_MESSAGE, _ERROR) if (found := re.search(field, line[:MAX_LINE]))]
    return ": ".join(said).replace('\\"', '"').replace("\\n", "\n") if re.search(_MESSAGE, line[:MAX_LINE]) else line


def masked(text: str) -> str:
    return re.sub(_VARIABLE, rf"\1{WILDCARD}", text)


def _shorten(line: str) -> str:
    line = line[:1] + _VALUE.sub(WILDCARD, line[1:])
    words = _WILDCARDS.sub(WILDCARD, _TRACE_FIELDS.sub("", line)).split()
    return " ".join(words[words[:1] == [WILDCARD] :][:MAX_WORDS])


class Logs:
    def __init__(self, table: pa.Table, trace: Ints) -> None:
        """`table` has a time and a service in every row, and `trace` numbers its trace identifiers."""
        self._table, self._lines, self._exceptions, self.trace = table, table["line"], table["exception"], trace
        self.time = seconds(table["time"])
        self.service, self.names = encode(table["service"])

    @cached_property
    def _templated(self) -> tuple[Ints, list[str]]:
        return templates(self._table)

    @property
    def template(self) -> Ints:
        """For each line, its index in `templates`."""
        return self._templated[0]

    @property
    def templates(self) -> list[str]:
        return self._templated[1]

    def series(self) -> Iterator[tuple[Key, Series]]:
        ones, (pod, pods) = np.broadcast_to(1.0, len(self.time)), parties(self._table["pod"])
        for (service,), rows in groups(self.time, self.service):
            yield Key(Signal.LOG, self.names[service]), Series(self.time[rows], ones[: len(rows)], pod[rows], pods)
        for (service, template), rows in groups(self.time, self.service, self.template):
            if text := self.templates[template]:
                key = Key(Signal.LOG, self.names[service], text)
                yield key, Series(self.time[rows], ones[: len(rows)], pod[rows], pods)

    def containing(self, service: str, text: str) -> Series:
        """The service's lines that contain the text, in which `<*>` stands for anything."""
        pattern = "(?s)" + ".*".join(map(re.escape, text.split(WILDCARD)))
        found = pc.match_substring_regex(self._lines, pattern).fill_null(False).to_numpy(zero_copy_only=False)
        time = np.sort(
            self.time[found & (self.service == (self.names.index(service) if service in self.names else -1))]
        )
        return Series(time, np.ones(len(time)))

    def record(self, service: str, template: str) -> tuple[str, str | None] | None:
        """The last record of the template: its text, and its exception if it has one."""
        if service not in self.names or template not in self.templates:
            return None
        found = (self.service == self.names.index(service)) & (self.template == self.templates.index(template))
        return next(((self._lines[r].as_py(), self._exceptions[r].as_py()) for r in np.flatnonzero(found)[-1:]), None)

    def written(self, service: str, template: str) -> str:
        """The template as a search of the raw log finds it: without a level that was put before the message."""
        record, (level, _, rest) = self.record(service, template), template.partition(" ")
        following = rest.partition(WILDCARD)[0].partition(" ")[0]
        added = record and rest and _SEVERITY.fullmatch(level) and f"{level} {following}" not in record[0]
        return rest if added else template


def _headlines(lines: pa.Array, level: pa.Array, exceptions: pa.Array) -> pa.Array:
    """A stack trace is known by its exception, and a line whose level is kept apart by both."""
    if exceptions.null_count < len(lines):
        lines = pc.coalesce(pc.binary_join_element_wise("ERROR", exceptions, " "), lines)
    severe = pc.is_in(level, pa.array(["error", "fatal"]))
    if severe.true_count:
        some = lines.filter(severe)
        bare = pc.invert(pc.match_substring_regex(some, _SEVERITY.pattern)).fill_null(False)
        if bare.true_count:
            some = pc.if_else(bare, pc.binary_join_element_wise("ERROR", some, " "), some)
            lines = pc.replace_with_mask(lines, severe, some)
    return lines
