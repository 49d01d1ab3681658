"""The level of a log line: debug, info, warning, error or fatal."""

import re

import pyarrow as pa
import pyarrow.compute as pc

_WORDS = {
    "debug": "trace debug fine finer finest trce dbug dbg",
    "info": "info information notice inf",
    "warning": "warn warning wrn",
    "error": "error err severe fail",
    "fatal": "fatal critical crit panic emerg alert ftl",
}
_LEVELS = {word: level for level, words in _WORDS.items() for word in words.split()}
# Only in their own formats: klog's and MongoDB's letters, PostgreSQL's LOG, Redis's marks, pino's and bunyan's numbers.
_MARKS = {"d": "debug", "i": "info", "w": "warning", "e": "error", "f": "fatal", "log": "info", "*": "info"}
_MARKS |= {"#": "warning", "10": "debug", "20": "debug", "30": "info", "40": "warning", "50": "error", "60": "fatal"}
_SEVERITIES = (("fatal", 21), ("error", 17), ("warning", 13), ("info", 9), ("debug", 1))

_ANY = "|".join(sorted(_LEVELS, key=len, reverse=True))
_FIELD = rf'(?:[Ll]evel|levelname|lvl|[Ss]everity|severity_text)(?:": ?"?|="?)(?:(?i:{_ANY})|[1-6]0)\b|"s":"[DIWEF]"'
_INFO = (
    r'^(?:[^A-Za-z]|[0-9][TZ])*(?:\[[^\]A-Z]*\] *)?\[?INFO[\s\]:]|(?:"level"|"severity"|\blevel)(?:: ?"|=)(?i:info)\b'
)
_WRITTEN = (
    rf"{_FIELD}|(?:^|[\s\[(|:])(?:{_ANY.upper()})(?:[\s\]):|/]|$)| LOG: |\[(?i:{_ANY})\]|[\t:](?:{_ANY})[\t\]]"
    rf"|^(?:{_ANY}): |^[IWEF][01][0-9][0-3][0-9] | 20[0-9][0-9] [0-9:]{{8}}\.[0-9]{{3}} [*#] "
)


def named(word: str | None) -> str | None:
    """The level for a severity in structured metadata. OpenTelemetry numbers the shades of one, as in `ERROR2`."""
    return _LEVELS.get((word or "").lower().rstrip("234"))


def numbered(severity: str | None) -> str | None:
    """The level for OpenTelemetry's severity number, which has four steps for each from trace to fatal."""
    number = int(severity) if severity and severity.isdecimal() else 0
    return next((level for level, least in _SEVERITIES if number >= least), None)


def levels(lines: pa.Array) -> pa.Array:
    """The first level that each line names."""
    # Matching is ten times faster than extracting, and most lines are plainly `info`.
    other = pc.invert(pc.match_substring_regex(lines, _INFO)).fill_null(True)
    lines = lines.filter(other)
    found = _first(lines, _WRITTEN)
    # In a structured line the message may come first, and quote a level. That matters only if it is a bad one.
    bad = pc.is_in(found, pa.array(["warning", "error", "fatal"]))
    found = pc.replace_with_mask(found, bad, pc.coalesce(_first(lines.filter(bad), _FIELD), found.filter(bad)))
    return pc.replace_with_mask(pa.repeat("info", len(other)), other, found)


def _first(lines: pa.Array, pattern: str) -> pa.Array:
    marks = pc.struct_field(pc.extract_regex(lines, f"(?P<mark>{pattern})"), "mark")
    # Dates and times are dropped, which leaves few different marks.
    encoded = pc.utf8_ltrim(marks, " 0123456789:.").dictionary_encode()
    return pa.array(map(_level, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)


def _level(mark: str) -> str | None:
    word = re.findall(r"[a-z]+|[*#]|(?<![a-z0-9])[1-6]0", mark.lower())[-1]
    return _LEVELS.get(word) or _MARKS.get(word)
