"""Redaction: terminal escapes, credentials, email addresses and card numbers are removed where evidence enters.

The patterns are run by Arrow over whole columns, so their cost is linear in the text. One pass finds the few rows that
could hold a secret, and only those are rewritten. Hosts, ports, user names and the names of Secrets stay, because
diagnoses are made of them.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence import patterns
from inquest.evidence.batches import in_batches, whole
from inquest.evidence.patterns import HARMLESS, HINT, KEEP, NAME, Group
from inquest.evidence.tables import Evidence

MASK = "[redacted]"
KEY_LINES = 110  # An RSA key of 8,192 bits has 100.

_IDS = ("trace_id", "span_id", "parent_id")
_SECRET_NAME = rf"(?i:(?:{NAME}|\bpass(?:_\w+)?|authorization|cookie)"
# Objects without any of these need not be parsed.
_OBJECT_HINT = rf'{HINT}|{_SECRET_NAME}")|"ConfigMap"|"Secret"|\\u00|\\[bf]|[A-Za-z0-9+/]{{64}}'
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def redact(text: str) -> str:
    # Arrow compiles its patterns at each call, which takes longer than Python does to clear a short text.
    if len(text) < 300 and not _compiled(HINT).search(text):
        return text
    return str(redact_column(pa.array([text.encode(errors="replace")], pa.string()))[0].as_py())


def redact_column(column: pa.Array | pa.ChunkedArray, streams: pa.Table | None = None) -> pa.Array | pa.ChunkedArray:
    """Neighbouring rows may be lines of one private key. Where rows of several writers mix, `streams` names them."""
    batches = in_batches(_redacted, column)
    clean = pa.chunked_array([texts for texts, _ in batches])
    if any(has_key for _, has_key in batches):
        return _without_key_lines(whole(clean), streams)
    return clean if isinstance(column, pa.ChunkedArray) and len(batches) > 1 else whole(clean)


def _redacted(batch: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, bool]:
    """Each row by itself, and whether any speaks of a private key."""
    batch = whole(batch)
    suspect = pc.match_substring_regex(batch, HINT).fill_null(False)
    if not suspect.true_count:
        return batch, False
    encoded = batch.filter(suspect).dictionary_encode()
    texts = _masked(_where(encoded.dictionary, patterns.ESCAPES, partial(_replaced, pattern=patterns.ESCAPES, by="")))
    has_key = pc.match_substring_regex(texts, "PRIVATE KEY").true_count > 0
    return pc.replace_with_mask(batch, suspect, texts.take(encoded.indices)), has_key


def _where(texts: pa.Array, pattern: str, rewrite: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Matching alone is many times faster than rewriting."""
    hit = pc.match_substring_regex(texts, pattern)
    if not hit.true_count:
        return texts
    return pc.replace_with_mask(texts, hit, rewrite(texts.filter(hit))) if hit.true_count < len(hit) else rewrite(texts)


def _replaced(texts: pa.Array, pattern: str, by: str) -> pa.Array:
    return pc.replace_substring_regex(texts, pattern, by)


def _masked(texts: pa.Array) -> pa.Array:
    for group in patterns.GROUPS:
        texts = _where(texts, group.hint, partial(_applied, group))
    return _where(texts, patterns.CARD, _without_cards)


def _applied(group: Group, texts: pa.Array) -> pa.Array:
    for rules, between in ((group.exceptions, KEEP), (group.rules, MASK)):
        for rule in rules:
            texts = _where(texts, rule, partial(_replaced, pattern=rule, by=rf"\1{between}\2"))
    return pc.replace_substring(texts, KEEP, "") if group.exceptions else texts


def _without_cards(texts: pa.Array) -> pa.Array:
    def masked(match: re.Match[str]) -> str:
        digits = [int(digit) for digit in reversed(match[0]) if digit.isdigit()]
        luhn = sum(digits[::2]) + sum(2 * digit - 9 * (digit > 4) for digit in digits[1::2])
        return match[0] if luhn % 10 else MASK

    card = _compiled(rf"(?<!\d\.){patterns.CARD}")  # not the decimals of a number
    return pa.array([card.sub(masked, text) for text in texts.to_pylist()], pa.string())


def _without_key_lines(column: pa.Array, streams: pa.Table | None) -> pa.Array:
    """Masks the base64 near a private key's first and last line. The rows may be in either order of time."""
    order = np.arange(len(column))
    if streams is not None:
        order = pc.sort_indices(streams, [(name, "ascending") for name in streams.column_names]).to_numpy()
    begins, ends = (
        pc.match_substring_regex(column, marker).fill_null(False).to_numpy(zero_copy_only=False)[order]
        for marker in (patterns.KEY_BEGINS, patterns.KEY_ENDS)
    )
    markers = np.flatnonzero(begins ^ ends)
    places = np.arange(len(column))
    near = np.searchsorted(markers, places + KEY_LINES, "right") > np.searchsorted(markers, places - KEY_LINES)
    newest_first = len(markers) > 1 and ends[markers[0]] and begins[markers[-1]] and len(markers) % 2 == 0
    last = np.isin(places, np.flatnonzero(ends & ~begins) + (1 if newest_first else -1))
    for group, rows in ((patterns.NEAR_A_KEY, near), (patterns.LAST_OF_A_KEY, last)):
        chosen = pa.array(rows[np.argsort(order)])
        column = pc.replace_with_mask(column, chosen, _applied(group, column.filter(chosen).fill_null("")))
    return column


def redact_evidence(evidence: Evidence) -> Evidence:
    return replace(
        evidence,
        metrics=redact_table(evidence.metrics),
        spans=redact_table(evidence.spans),
        logs=redact_table(evidence.logs),
        calls=redact_table(evidence.calls),
        objects=ObjectRedactor().table(evidence.objects),
        gaps=tuple(replace(gap, message=redact(gap.message)) for gap in evidence.gaps),
    )


def redact_table(table: pa.Table) -> pa.Table:
    """Every column of text, so that a new one cannot be forgotten."""
    repeated = {}
    for index, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if column.type != pa.string() or column.null_count == len(column):
            continue
        if name == "line":
            table = table.set_column(index, name, redact_column(column, table.select(["service", "pod"])))
        elif name not in _IDS or not pc.all(pc.ascii_is_printable(column)).as_py():
            repeated[index] = column.unique()
    # These columns repeat a few values. One search clears them all, as compiling its pattern takes most of the time.
    if repeated and pc.match_substring_regex(pa.concat_arrays(list(repeated.values())), HINT).true_count:
        for index, values in repeated.items():
            if not (clean := whole(redact_column(values))).equals(values):
                table = table.set_column(index, table.field(index), clean.take(pc.index_in(table[index], values)))
    return table


def _is_secret(name: str) -> bool:
    return bool(_compiled(f"{_SECRET_NAME})$").search(name[-253:]) and not _compiled(f"(?i){HARMLESS}$").search(name))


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
            return
        if key in ("annotations", "parameters", "volumeAttributes", "options"):
            value.pop(_LAST_APPLIED, None)
            for name in filter(_is_secret, value):
                value[name] = self._mask(name, value[name])
        elif "value" in value and _is_secret(str(value.get("name"))):
            value["value"] = self._mask(str(value["name"]), value["value"])
        elif lists := [value[part] for part in ("command", "args") if isinstance(value.get(part), list)]:
            self._mask_command(lists)

    def _mask_command(self, lists: list[list[Any]]) -> None:
        """A command whose words are separate strings."""
        places = [(words, index) for words in lists for index, word in enumerate(words) if isinstance(word, str)]
        line = " ".join(words[index] for words, index in places)
        flags = [flag for flag in patterns.FLAGS if _compiled(rf"\b{flag.programs}\b").search(line)]
        before = ""
        for words, index in places:
            word = words[index]
            kept = [flag.attached for flag in flags]
            kept += [flag.user for flag in flags if flag.separate and re.fullmatch(flag.separate, before)]
            if re.fullmatch(r"--?[\w.-]+", before) and _is_secret(before) and not word.startswith("-"):
                kept.append("")
            if match := next(filter(None, (re.fullmatch(f"(?s)({prefix})(.+)", word) for prefix in kept[::-1])), None):
                words[index] = f"{match[1]}{self._mask(before, match[2])}"
            before = word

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
