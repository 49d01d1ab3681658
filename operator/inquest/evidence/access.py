"""Requests from access logs: nginx, ingress-nginx, Envoy and Istio, HAProxy, gunicorn and Apache.

Each format is a pattern that tells its lines, and a function that finds their fields.
"""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from inquest.evidence import routes
from inquest.evidence.tables import TIME

SCHEMA = pa.schema(
    {
        "row": pa.int64(),
        "time": TIME,
        "service": pa.string(),
        "pod": pa.string(),
        "route": pa.string(),
        "code": pa.string(),
        "duration": pa.float64(),
        "upstream": pa.string(),
        "upstream_duration": pa.float64(),
        "outbound": pa.bool_(),
    }
)

Fields = dict[str, pa.Array]

_REQUEST = r'"(?P<method>[A-Z]+) (?P<target>[^ "]+) HTTP/[0-9.]+"'
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_SECONDS = r"[0-9]+\.[0-9]+"
# nginx lists each upstream that it tried. The last one gave the answer.
_TRIES = r"(?:[^ ,\"]+(?:, | : ))*"


def requests(logs: pa.Table) -> pa.Table:
    """One row for each access log line but those of probes, in the order of `logs`, into which `row` is an index.

    `code` is null if there was no answer. `upstream` is a host or an address, without its port. Durations are seconds.
    `outbound` marks a call that the service made, as its sidecar logged it; the other rows are requests that it served.
    """
    hint = pc.match_substring_regex(logs["line"], r' HTTP/[0-9.]+"|"response_code"').fill_null(False)
    rows, lines = pc.indices_nonzero(hint.combine_chunks()), logs["line"].filter(hint).combine_chunks()
    parts = [SCHEMA.empty_table()]
    for shape, parse in _FORMATS:
        mine = pc.match_substring_regex(lines, shape)
        if mine.true_count:
            parts.append(_table(logs, rows.filter(mine), parse(lines.filter(mine))))
            rows, lines = rows.filter(pc.invert(mine)), lines.filter(pc.invert(mine))
    return pa.concat_tables(parts).sort_by("row")


def _common(lines: pa.Array) -> Fields:
    """The common log format, the combined one, and what nginx's users and ingress-nginx add to its end."""
    fields = _fields(lines, rf"\] {_REQUEST} (?P<code>[0-9]{{3}}) ")
    rest = _fields(lines, r'HTTP/[0-9.]+" [0-9]{3} [0-9-]+(?: "[^"]*" "(?P<agent>[^"]*)")?(?P<rest>.*)')
    end = rest["rest"]
    ingress = _fields(
        end,
        rf"^ [0-9]+ (?P<total>{_SECONDS}) \[[^\]]*\](?: \[[^\]]*\])? {_TRIES}(?P<address>[^ ]+) {_TRIES}[^ ]+ "
        rf"{_TRIES}(?P<waited>[^ ]+) ",
    )
    bare = _fields(end, rf'^(?: {_QUOTED})* "?(?P<total>{_SECONDS})"?(?:$| "?{_TRIES}(?P<waited>{_SECONDS})?)')

    def named(keys: str, value: str) -> pa.Array:
        return _fields(end, rf'\b(?:{keys})[=:] ?"?{_TRIES}(?P<value>{value})')["value"]

    total, waited = named("rt|request_time", _SECONDS), named("urt|upstream_response_time|upstream_time", _SECONDS)
    address = named("ua|upstream|upstream_addr", r'[^ ",/]+:[0-9]+')
    return fields | {
        "agent": rest["agent"],
        "duration": _number(pc.coalesce(ingress["total"], total, bare["total"])),
        "upstream": pc.coalesce(ingress["address"], address),
        "upstream_duration": _number(pc.coalesce(ingress["waited"], waited, bare["waited"])),
    }


def _envoy(lines: pa.Array) -> Fields:
    """Envoy's default format. Istio's has more fields after the flags, and the upstream cluster."""
    pattern = (
        rf'\] {_REQUEST} (?P<code>[0-9]+) [^ ]+(?: [^ ]+ [^ ]+ "[^"]*")? [0-9]+ [0-9]+ (?P<duration>[0-9]+) '
        r'(?P<waited>[^ ]+) "[^"]*" "(?P<agent>[^"]*)" "[^"]*" "[^"]*" "(?P<address>[^"]*)"(?: (?P<cluster>[^ ]+))?'
    )
    return _from_envoy(_fields(lines, pattern))


def _envoy_json(lines: pa.Array) -> Fields:
    keys = {
        "method": "method",
        "target": "path|x-envoy-origin-path",
        "code": "response_code",
        "duration": "duration",
        "waited": "upstream_service_time|x-envoy-upstream-service-time",
        "agent": "user_agent|user-agent",
        "address": "upstream_host",
        "cluster": "upstream_cluster",
    }
    value = r'": ?(?:"(?P<text>[^"]*)"|(?P<number>[0-9]+))'
    return _from_envoy(
        {name: pc.coalesce(*_fields(lines, f'"(?:{key}){value}').values()) for name, key in keys.items()}
    )


def _from_envoy(fields: Fields) -> Fields:
    # Istio calls a cluster inbound|PORT|| or outbound|PORT|SUBSET|HOST. The inbound one is the pod's own application.
    inbound = pc.starts_with(fields["cluster"], "inbound", ignore_case=True).fill_null(False)
    host = _fields(fields["cluster"], r"^outbound\|.*\|(?P<host>[^|;]+)")["host"]
    return fields | {
        "duration": _number(fields["duration"], 1000),
        "upstream": pc.if_else(inbound, None, pc.coalesce(host, fields["address"])),
        "upstream_duration": _number(fields["waited"], 1000),
        "inbound": inbound,
    }


def _haproxy(lines: pa.Array) -> Fields:
    """`option httplog`. Its timers are those of the request, the queue, the connection, the answer and all of it."""
    timers = r"-?[0-9]+/-?[0-9]+/-?[0-9]+/(?P<waited>-?[0-9]+)/\+?(?P<total>[0-9]+)"
    fields = _fields(lines, rf"\] [^ ]+ (?P<backend>[^ /]+)/(?P<server>[^ ]+) {timers} (?P<code>-?[0-9]+) ")
    return (
        fields
        | _fields(lines, _REQUEST)
        | {
            "duration": _number(fields["total"], 1000),
            "upstream": fields["backend"],
            "upstream_duration": _number(fields["waited"], 1000),
        }
    )


_FORMATS: tuple[tuple[str, Callable[[pa.Array], Fields]], ...] = (
    (r'^\{.*"response_code"', _envoy_json),
    (r'^\[[0-9]{4}-[^\]]+\] "', _envoy),
    (r"\] [^ ]+ [^ /]+/[^ ]+ (?:-?[0-9]+/){4}", _haproxy),
    (rf"\] {_REQUEST} [0-9]{{3}} ", _common),
)


def _table(logs: pa.Table, rows: pa.Array, fields: Fields) -> pa.Table:
    columns = {name: logs[name].take(rows) for name in ("time", "service", "pod")}
    paths = routes.paths(fields["target"])
    probe = pc.match_substring_regex(paths, routes.PROBE_PATH)
    if "agent" in fields:
        agent = fields["agent"].fill_null("")
        probe = pc.and_not(probe, pc.starts_with(agent, "Mozilla"))
        probe = pc.or_(probe, pc.match_substring_regex(agent, routes.PROBE_AGENT))
    # A gateway has only outbound clusters, and serves what it passes on. A sidecar has inbound ones too.
    inbound = fields.get("inbound", pa.repeat(False, len(rows)))
    sidecars = columns["service"].filter(inbound).unique()
    columns |= {
        "row": rows.cast(pa.int64()),
        "route": pc.binary_join_element_wise(fields["method"], paths, " "),
        "code": pc.if_else(pc.match_substring_regex(fields["code"], "^[1-9][0-9][0-9]$"), fields["code"], None),
        "duration": fields["duration"],
        "upstream": pc.utf8_trim(pc.replace_substring_regex(fields["upstream"], r"^\w+://|:[0-9]+$", ""), "[]"),
        "upstream_duration": fields["upstream_duration"],
        "outbound": pc.and_not(pc.is_in(columns["service"], sidecars), inbound),
    }
    return pa.table(columns, schema=SCHEMA).filter(pc.and_not(columns["route"].is_valid(), probe))


def _fields(lines: pa.Array, pattern: str) -> Fields:
    """The named groups. One that is missing, empty or `-` is null."""
    found, absent = pc.extract_regex(lines, pattern), pa.array(["", "-"])
    groups = zip(found.type, found.flatten(), strict=True)
    return {field.name: pc.if_else(pc.is_in(text, absent), None, text) for field, text in groups}


def _number(texts: pa.Array, per_second: float = 1) -> pa.Array:
    """In seconds. What is no number, as HAProxy's -1 for a step that never ended, is null."""
    valid = pc.match_substring_regex(texts, r"^[0-9]+(?:\.[0-9]+)?$")
    return pc.divide(pc.if_else(valid, texts, None).cast(pa.float64()), float(per_second))
