"""Redaction: credentials are removed once, where evidence enters.

The rules are RE2 patterns run by Arrow over whole columns, so their cost is linear in the text. One pass finds the
few rows that could hold a secret, and only those are rewritten. Hosts, ports, user names and the names of Secrets
stay, because diagnoses are made of them.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence.tables import Evidence

MASK = "[redacted]"

_PASSWORD = r"(?:pass(?:word|wd|phrase)|pwd|[_.-]pass|[_.-]pw|requirepass|masterauth)"
_TOKEN = (
    r"(?:secret|token|credentials?|signature|session[_.-]?id|[_.-]auth|"
    r"(?:api|access|secret|private|account|signing|encryption|licen[cs]e|master|auth|client|app)[_.-]?key(?:[_-]base)?)"
)
_KEY = rf"(?:{_PASSWORD}|{_TOKEN})"
_BARE = r"""[^\s"'\\,;&]"""
_IS = r"""\\*["']?\s*(?:=>|[:=])\s*"""

# Each rule keeps its first group and its second, and masks what lies between them.
_RULES = (
    r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----)(?s:.*?)(-----END [A-Z ]*-----|$)",
    # A line of a key that was logged line by line: 64 characters of base64 that are no hexadecimal digest.
    r"^()(?:[A-Za-z0-9+/]{63}[G-Zg-z+/]|[G-Zg-z+][A-Za-z0-9+/]{63})()$",
    # scheme://user:password@host, a token in the user's place, Go's user:password@tcp(host), Oracle's user/password@.
    r"""(://[^\s:/@"']*:)(?:[^\s/"']+|[0-9]*[^\s@"'0-9/][^\s@"']*)(@)""",
    r"""(://)[^\s:/@"']{20,}(@)""",
    r"""(\w:)[^\s"']+(@(?:tcp|unix)\()""",
    r"""(jdbc:oracle:\w+:\w+/)[^\s@]+(@)""",
    rf"""(?i)(authorization{_IS}\[?\\*["']?(?:bearer|basic|token|apikey|negotiate) +)"""
    r"""(?:\[redacted\]|[^\s"'\\,;\]]+)()""",
    rf"""(?i)(authorization{_IS}\[?\\*["']?){_BARE}{{16,}}()""",
    r"(?i)(\bbearer +)(?:[\w.~+/=-]{16,}|[a-z]+[0-9][\w.~+/=-]*)()",
    rf"""(?i)(cookie{_IS}\[?\\*["']?)[^\s"'=]+=[^\s"']*(?:; [^\s"']+)*()""",
    # A quoted value, also inside JSON that is itself quoted; then a bare one.
    rf"""(?i)({_KEY}["']?\s*(?:=>|[:=])\s*\[?")(?:[^"\\]|\\.)+("|$)""",
    rf"""(?i)({_KEY}{_IS}\\+")[^"]*[^"\\](\\+"|$)""",
    rf"""(?i)({_KEY}{_IS}')[^']+('|$)""",
    rf"""(?i)({_PASSWORD}(?:=|: *| = ))[^\s"'\\][^\s"]*?((?:[,;&] ?[\w ]+=|[,;]?\s|\\*"|$))""",
    rf"""(?i)({_PASSWORD}\\*["']: *)[0-9]+()""",
    rf"""(?i)((?:{_TOKEN}|\bpass|[?&](?:key|sig))=){_BARE}+()""",
    # After "token: " an error's next clause may follow, so a plain word, a host or a URL is not taken for the value.
    rf"""(?i)({_TOKEN}(?:: *| = ))(?:[\w+=-]*[0-9_]|[\w+=-]{{16}}|(?-i:[\w-]{{3,}}[A-Z]\w\w)){_BARE}*()""",
    rf"""(?i)((?:[\w-](?:secret|token)|(?:api|access|secret|private)[_.-]?key)(?:: *| = )){_BARE}+()""",
    rf"""(?i)((?:^|\s)--?[\w-]*{_KEY} +)(?:"[^"]*"|'[^']*'|[^\s"'-]\S*)()""",
    r"""(\b(?:curl\b[^|;]* (?:-u|--user) +["']?[^\s:]+:|mysql\w* (?:[^|;]* )?-p|redis-cli (?:[^|;]* )?-a +))\S+()""",
    r"""(?i)((?:identified by|with password|password is) +')[^']+(')""",
    r"""(?i)(<[\w:]*(?:password|secret|token)>)[^<]+(</)""",
    # Tokens that are known by their shape.
    r"()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*()",
    r"()\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|(?:gh[pousr]|github_pat|[sr]k_live|[sr]k_test|npm|hf|glsa)_\w{16,}"
    r"|(?:glpat|xox[abeprs])-[\w-]{10,}|sk-(?:ant-|proj-)[\w-]{16,}|sk-\w{20,}|hvs\.[\w-]{20,})()",
    r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]+()",
)
# What every match of a rule contains, and ordinary lines do not.
_HINT = (
    rf"(?i:{_KEY}\\*[\"']?\s*[:=>]|-{_KEY} |--{_KEY} |--\w+{_KEY} |pass=|[?&](?:key|sig)=|authorization|bearer |cookie"
    r"|identified by|with password|password is| -\w*password )|PRIVATE KEY|^[A-Za-z0-9+/]{64}$|://\S*@|@tcp\(|@unix\("
    r"|jdbc:oracle|curl |mysql\w* |redis-cli |eyJ|AKIA|ASIA|AIza|gh[pousr]_|github_pat_|k_live_|k_test_|npm_|hf_|glsa_"
    r"|glpat-|xox.-|\bsk-|hvs\.|hooks\.slack|/api/webhooks"
)
_SECRET_NAME = re.compile(
    rf"(?i)(?:{_KEY}|^pass|[_.-]key|[_.-]salt|authorization|cookie)s?(?:[_.-]?(?:\d+|value|b64))?$"
)
_SECRET_FLAG = re.compile(rf"(?i)--?[\w-]*{_KEY}")
# Objects without any of these, and without a hint, need not be parsed.
_OBJECT_HINT = rf'{_HINT}|(?i:(?:{_KEY}|"pass|[_.-]key|[_.-]salt)s?(?:[_.-]?(?:\d+|value|b64))?")|"ConfigMap"|"Secret"'
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@cache
def _hint() -> re.Pattern[str]:
    return re.compile(_HINT)


def redact(text: str) -> str:
    # Arrow compiles its patterns at each call, which takes longer than Python does to clear a short text.
    if len(text) < 1000 and not _hint().search(text):
        return text
    return str(redact_column(pa.array([text.encode(errors="replace")], pa.string()))[0].as_py())


def redact_column(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    suspect = pc.match_substring_regex(column, _HINT).fill_null(False)
    if not pc.any(suspect).as_py():
        return column
    if isinstance(column, pa.ChunkedArray):
        column, suspect = column.combine_chunks(), suspect.combine_chunks()
    encoded = column.filter(suspect).dictionary_encode()
    texts = encoded.dictionary
    for rule in _RULES:
        # Matching alone is many times faster than rewriting with groups.
        if pc.any(hit := pc.match_substring_regex(texts, rule)).as_py():
            texts = pc.replace_with_mask(
                texts, hit, pc.replace_substring_regex(texts.filter(hit), rule, rf"\1{MASK}\2")
            )
    return pc.replace_with_mask(column, suspect, texts.take(encoded.indices))


def redact_evidence(evidence: Evidence) -> Evidence:
    return replace(
        evidence,
        metrics=_redact_columns(evidence.metrics, "labels"),
        spans=_redact_columns(evidence.spans, "operation", "peer", "route", "message", "statement"),
        logs=_redact_columns(evidence.logs, "line"),
        objects=ObjectRedactor().table(evidence.objects),
        gaps=tuple(replace(gap, message=redact(gap.message)) for gap in evidence.gaps),
    )


def _redact_columns(table: pa.Table, *names: str) -> pa.Table:
    for name in names if len(table) else ():
        table = table.set_column(table.column_names.index(name), name, redact_column(table[name]))
    return table


class ObjectRedactor:
    """Redacts Kubernetes objects. A variable's different values get different masks, so a rollout's change shows."""

    def __init__(self) -> None:
        self._seen: dict[str, dict[str, int]] = {}

    def table(self, objects: pa.Table) -> pa.Table:
        if not len(objects):
            return objects
        bodies = objects["body"].combine_chunks()
        suspect = pc.match_substring_regex(bodies, _OBJECT_HINT).fill_null(False)
        parsed = [_parse(body) for body in bodies.filter(suspect).to_pylist()]
        self.redact(parsed)
        clean = pa.array([orjson.dumps(item) for item in parsed], pa.string())
        return objects.set_column(
            objects.column_names.index("body"), "body", pc.replace_with_mask(bodies, suspect, clean)
        )

    def redact(self, objects: list[Any]) -> None:
        """Changes the objects in place."""
        for item in objects:
            if isinstance(item, dict) and item.get("kind") in ("ConfigMap", "Secret"):
                for field in ("data", "binaryData", "stringData"):
                    if isinstance(item.get(field), dict):
                        item[field] = dict.fromkeys(item[field], "")
        if not (places := list(self._strings(objects))):
            return
        before = pa.array([holder[key] for holder, key in places], pa.string())
        after = redact_column(before)
        for index in pc.indices_nonzero(pc.not_equal(before, after)).to_pylist():
            holder, key = places[index]
            holder[key] = after[index].as_py()

    def _strings(self, root: list[Any]) -> Iterator[tuple[Any, Any]]:
        """Where each string stands. Values that are secret by their name are masked on the way."""
        holders: list[Any] = [root]
        while holders:
            holder = holders.pop()
            for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
                if isinstance(value, str):
                    yield holder, key
                elif isinstance(value, (dict, list)):
                    self._mask_named(key, value)
                    holders.append(value)

    def _mask_named(self, key: object, value: dict[str, Any] | list[Any]) -> None:
        if isinstance(value, list):
            for index in range(1, len(value)) if key in ("args", "command") else ():
                if _SECRET_FLAG.fullmatch(str(value[index - 1])) and not str(value[index]).startswith("-"):
                    value[index] = self._mask(value[index - 1], value[index])
        elif key in ("annotations", "parameters", "volumeAttributes", "options"):
            value.pop(_LAST_APPLIED, None)
            for name in filter(_SECRET_NAME.search, value):
                value[name] = self._mask(name, value[name])
        elif "value" in value and _SECRET_NAME.search(str(value.get("name"))):
            value["value"] = self._mask(str(value["name"]), value["value"])

    def _mask(self, name: str, value: object) -> object:
        if not isinstance(value, str) or re.fullmatch(r"|true|false|\[redacted( \d+)?\]|\$\(\w+\)", value):
            return value
        seen = self._seen.setdefault(name, {})
        number = seen.setdefault(value, len(seen) + 1)
        return MASK if number == 1 else f"[redacted {number}]"


def _parse(body: str) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        return body
