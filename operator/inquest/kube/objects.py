"""Reading Kubernetes objects as plain JSON, in which any field may be absent or null."""

import re
import shlex
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

Json = dict[str, Any]

PROBE_HANDLERS = {"httpGet": "HTTP", "grpc": "gRPC", "tcpSocket": "TCP"}
_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?)([KMGTPE]i|[numkMGTPE])?")
_SCALES = {
    **{f"{prefix}i": 1024.0**power for power, prefix in enumerate("KMGTPE", 1)},
    **{prefix: 1000.0**power for power, prefix in enumerate("num kMGTPE", -3)},
}
QUOTE_LENGTH = 300
"""Enough for an error's own words; a status line holds 1,024 characters."""


def dig(obj: Any, *path: str) -> Any:
    """The value at the path, or None."""
    for key in path:
        if not isinstance(obj, dict):
            return None
        obj = obj.get(key)
    return obj


def each(obj: Any, *path: str) -> list[Any]:
    """The list at the path, or an empty one."""
    return dig(obj, *path) or []


def part(obj: Any, *path: str) -> Json:
    """The mapping at the path, or an empty one."""
    return dig(obj, *path) or {}


def name_of(obj: Json) -> str:
    return dig(obj, "metadata", "name") or ""


def labels_of(obj: Json) -> dict[str, str]:
    return part(obj, "metadata", "labels")


def when(obj: Any, *path: str) -> float | None:
    """The timestamp at the path."""
    try:
        return datetime.fromisoformat(dig(obj, *path)).timestamp()
    except (TypeError, ValueError):
        return None


def created(obj: Json) -> float | None:
    return when(obj, "metadata", "creationTimestamp")


def edited(obj: Json) -> float | None:
    """The last write to anything but the status, by the server's own bookkeeping."""
    writes = each(obj, "metadata", "managedFields")
    return latest(when(write, "time") for write in writes if write.get("subresource") != "status")


def earliest(times: Iterable[float | None]) -> float | None:
    return min((time for time in times if time is not None), default=None)


def latest(times: Iterable[float | None]) -> float | None:
    return max((time for time in times if time is not None), default=None)


def condition(obj: Json, kind: str) -> Json:
    return next((found for found in each(obj, "status", "conditions") if found.get("type") == kind), {})


def owner(obj: Json) -> tuple[str, str] | None:
    """The kind and name of the object's controller."""
    owners = each(obj, "metadata", "ownerReferences")
    found = next((o for o in owners if o.get("controller")), owners[0] if owners else None)
    return (found.get("kind", ""), found.get("name", "")) if found else None


def quantity(text: object) -> float:
    """Cores or bytes; zero if absent."""
    found = _QUANTITY.fullmatch(str(text))
    return float(found[1]) * _SCALES.get(found[2], 1.0) if found else 0.0


def selects(selector: Json, labels: Mapping[str, str]) -> bool:
    """Whether a label selector, or a node selector's term, matches."""
    return part(selector, "matchLabels").items() <= labels.items() and all(
        _holds(term.get("operator"), labels.get(term.get("key")), each(term, "values"))
        for term in each(selector, "matchExpressions")
    )


def _holds(operator: str, value: str | None, values: list[str]) -> bool:
    match operator:
        case "In" | "NotIn":
            return (value in values) == (operator == "In")
        case "Exists" | "DoesNotExist":
            return (value is not None) == (operator == "Exists")
    sign = 1 if operator == "Gt" else -1
    return value is not None and all(sign * (quantity(value) - quantity(bound)) > 0 for bound in values)


def spell(selector: Json) -> str:
    """A label selector as kubectl takes it."""
    terms = [f"{key}={value}" for key, value in part(selector, "matchLabels").items()]
    for term in each(selector, "matchExpressions"):
        key, operator = term.get("key"), str(term.get("operator"))
        unary = {"Exists": f"{key}", "DoesNotExist": f"!{key}"}
        terms.append(unary.get(operator) or f"{key} {operator.lower()} ({','.join(each(term, 'values'))})")
    return ",".join(terms)


def listed(names: Iterable[object], most: int = 4) -> str:
    """Names as prose: "a, b and 3 more"."""
    words = sorted({str(name) for name in names})
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def quote(text: str) -> str:
    """Somebody else's words on one line. A long message keeps its end too, where the innermost error stands."""
    half = QUOTE_LENGTH // 2
    text = text if len(text) <= QUOTE_LENGTH else f"{text[:half]} … {text[-half:]}"
    return " ".join(text.split())


def kubectl(*words: str) -> str:
    return shlex.join(["kubectl", *words])


def span(seconds: float) -> str:
    """A length of time, as one would say it."""
    size, unit = next(((s, u) for s, u in ((86400, "days"), (3600, "h"), (60, "min")) if seconds >= 2 * s), (1, "s"))
    return f"{seconds / size:.0f} {unit}"


def probe_port(container: Json, probe: Json) -> int | str | None:
    """The port that a probe asks: a number, or a name that the container does not have."""
    port = next((dig(probe, handler, "port") for handler in PROBE_HANDLERS if probe.get(handler)), None)
    return next((p.get("containerPort") for p in each(container, "ports") if port and p.get("name") == port), port)
