"""Log lines in which a client says that it cannot reach something.

Arrow finds the few lines that hold a client's error and folds those that differ only in times and ids, so Python
reads each distinct wording once however many lines there are.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inquest.kube.addresses import HOST, LOCAL, Directory, is_ip
from inquest.kube.findings import ClientError, Complaint
from inquest.kube.objects import quote

_ANSWERED = (
    r"(?:answered|returned|responded|replied)(?: with| http| status| code|:){0,4} 5\d\d\b"
    r"|\b5\d\d server error: |\[5\d\d[\w ]{0,30}\] during \["
)
# The first that matches wins: a failed lookup often says "timeout" too, and gRPC calls everything "unavailable".
WORDINGS = {
    ClientError.LOOKUP: (
        r"no such host|lookup \S+ on \S+:\d|bad address '|can't resolve '"
        r"|unknownhostexception|name or service not known|enotfound|eai_again"
        r"|failure in name resolution|(?:could not|failed to|unable to|cannot) resolve (?:host|address|'|\S+:\d)"
        r"|nameresolutionerror|(?:dns|name) resolution failed|name resolver error|produced zero addresses"
        r"|could not be resolved|host not found|could not translate host name|nxdomain|nodename nor servname"
        r"|no address associated with hostname|name does not resolve"
    ),
    ClientError.CERTIFICATE: (
        r"x509: |certificate.verify.failed|certificate (?:has )?expired|cert_has_expired|pkix path|certificateexpired"
        r"|self.signed.cert|unable.to.verify.(?:the first certificate|leaf)|remote certificate is invalid"
        r"|certificate verify error|err_tls_cert_altname_invalid|tls: bad certificate"
    ),
    ClientError.REFUSED: r"connection refused|econnrefused|actively refused|connect error: 111|connectionrefused",
    ClientError.TIMED_OUT: (
        r"i/o timeout|timed out|etimedout|deadline.?exceeded|timeout ?(?:exception|error)|client\.timeout"
        r"|(?:connect|connection|read|request) ?timeout(?:$|[^=:\w\"])|timeout of \d+|httpclient\.timeout"
        r"|timeout (?:reading from|writing to|connecting to)"
    ),
    ClientError.RESET: r"connection reset|econnreset|broken pipe|socket hang up|prematurely closed|remotedisconnected",
    ClientError.UNAVAILABLE: (
        r"no route to host|ehostunreach|(?:network|host) is unreachable|no healthy upstream|upstream connect error"
        r"|no live upstreams|code ?= ?\"?unavailable|unavailable: |statuscode\.unavailable|service unavailable"
        r"|no (?:servers|instances) available|unable to find instance|not contain an instance"
        r"|(?:failed|unable|not possible|n't able) to connect|(?:could not|cannot|can't) connect"
        rf"|communications link failure|{_ANSWERED}"
    ),
}
_WORDINGS = {error: re.compile(pattern) for error, pattern in WORDINGS.items()}
NO_SUCH_HOST = re.compile(
    r"(?is)^(?!.*(?:temporary failure|try again))(?:.*)(?:no such host|unknownhostexception|name or service not known"
    r"|enotfound|nxdomain|host not found|nodename nor servname|no address associated|name does not resolve)"
)
"""DNS answered, so it works, and the name is wrong. A lookup that times out or must be tried again got no answer."""
_ANY = "(?i)" + "|".join(WORDINGS.values())

# Where known clients put the host, the most exact first.
_CLIENT_PLACES = (
    rf"lookup ({HOST}) on \S+:\d|(?<![a-z] )lookup ({HOST}): ",
    rf"(?:unknownhostexception: |enotfound |eai_again |resolve (?:host:? |address |')'?"
    rf"|bad address '|host name \\?\")({HOST})",
    rf"resolution failed for (?:target )?(?:dns:/*)?({HOST})|can't find ({HOST}): nxdomain",
    rf"({HOST}) could not be resolved \(\d|not found in upstream \"({HOST})",
    rf"upstream: \"\w+://({HOST})|outbound\|\d+\|[\w-]*\|({HOST})",
    rf"host='({HOST})'|server (?:at|on) \\?[\"']({HOST})|remote host \(({HOST})\)",
    rf"(?:(?:servers|instances) available for(?: service:)?|instance for(?: the service)?) ({HOST})",
    rf"(?:\b(?:get|post|put|patch|delete|head|request (?:for|to)|url:?|upstream|calling|connect\w* to|\] to)"
    rf" [\\\"'\[(]{{0,2}}\w+|(?<![a-z])(?!http)[a-z+]{{2,20}})://(?:[^/@\s]{{0,256}}@|/)?({HOST})",
    rf"(?<![\w.-])({HOST})/(?:<unresolved>|[\d.]{{7,15}}):\d",
    rf"->({HOST}):\d",
    rf"(?:dial \w+ |econn\w+ |etimedout |connect\w* to \w{{0,9}}? ?(?:at )?|refused:? \(?)({HOST}):\d{{2,5}}(?!\w)",
    rf"(?<![\w./-])([a-z0-9-]{{1,63}}\.{HOST}):\d{{2,5}}(?!\w|[:.]\d)|\[([0-9a-f]*:[0-9a-f:]+)\]:\d",
    rf"\bto (?:host )?({HOST}) port \d|\('({HOST})', \d+\)",
)
# Anywhere else a word is a host only if the caller is known to use it, or if it is a Service's with a port or a scheme.
_OTHER_PLACES = (rf"\w://(?:[^/@\s]{{0,256}}@|/)?({HOST})", rf"(?<![\w.-])({HOST})(?::| port )\d{{2,5}}(?!\w|[:.]\d)")
_PLACES = [(re.compile(place), place in _CLIENT_PLACES) for place in (*_CLIENT_PLACES, *_OTHER_PLACES)]
_SOURCE_FILE = re.compile(r"\.(go|java|py|js|mjs|ts|cs|cc|cpp|c|h|rb|rs|php|kt|scala|ex)$|^[\d.]{1,6}$|^[\d-]+t\d+$")
_OWN_FIELDS = re.compile(
    r"\b(?:client|server|host|referrer): \"?[^\s,]+(?=,|$)|\"(?:logger|service|app|name|pod|hostname)\": ?\"[^\"]*\""
)
_READ_MORE = re.compile(r"\b(?:see|visit|refer|look at|read|more info|documentation)\b[^/]{0,120}https?://\S+")
# A gRPC status other than these two came from the callee, so the error inside it is the callee's own complaint.
_RELAYED = re.compile(r"rpc error: code = (?!unavailable|deadlineexceeded)")
# Times, ids and memory addresses; and numbers in a URL's path or query.
_VOLATILE = (
    r"\d{4}[-/]\d\d[-/]\d\d[T ]?|\d\d:\d\d:\d\d(?:[.,]\d+)?|\b[0-9a-f]{8}[0-9a-f-]{8,}\b|\b\d{6,}\b|\b0x[0-9a-f]+"
    r"|(?:/|[?&]\w+=)\d+(?:[\s/&?\"']|$)"
)
LINE_LENGTH = 2000
"""A client names the error and the host early; the rest of a long line is a stack or a payload."""
MAX_WORDINGS = 20_000
"""Past this many distinct lines, numbers are folded too and the rarest wordings are left unread."""


def client_error(line: str) -> ClientError | None:
    line = line.lower()
    return next((error for error, wording in _WORDINGS.items() if wording.search(line)), None)


def read_complaints(
    logs: pa.Table, directory: Directory, known: Collection[str], callees: Mapping[str, Collection[str]]
) -> list[Complaint]:
    """The most frequent first. `known` names the services that the telemetry has, and `callees` what each one calls."""
    logs = logs.select(["time", "service", "line"])
    logs = logs.filter(pc.and_(pc.is_valid(logs["service"]), pc.match_substring_regex(logs["line"], _ANY)))
    if not len(logs):
        return []
    groups: dict[tuple[str, str, ClientError], list[tuple[str, list[float | None]]]] = defaultdict(list)
    for service, example, times in _fold(logs):
        caller, error = directory.resolve(service) or service, client_error(example)
        if error and (target := failed_host(example, caller, directory, callees.get(caller, ()), known)):
            groups[caller, target, error].append((example, times))
    complaints = [
        Complaint(
            *key,
            times=tuple(sorted(time for _, times in rows for time in times if time is not None)),
            count=sum(len(times) for _, times in rows),
            example=_excerpt(rows[0][0], key[2]),
            answered=key[2] is ClientError.UNAVAILABLE and all(re.search(_ANSWERED, x.lower()) for x, _ in rows),
            no_such_host=key[2] is ClientError.LOOKUP and all(NO_SUCH_HOST.search(x) for x, _ in rows),
        )
        for key, rows in groups.items()
    ]
    return sorted(complaints, key=lambda complaint: (-complaint.count, complaint.caller, complaint.target))


def _fold(logs: pa.Table) -> list[tuple[str, str, list[float | None]]]:
    """Each service's distinct wordings, the commonest first, with the first line and the times of all."""
    lines = pc.utf8_slice_codeunits(logs["line"], 0, LINE_LENGTH)
    seconds = pc.divide(logs["time"].cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
    wording = pc.replace_substring_regex(lines, _VOLATILE, "")
    if pc.count_distinct(wording).as_py() > MAX_WORDINGS:
        wording = pc.replace_substring_regex(wording, r"([^\w.-])\d+(?:\.\d+)?([^\d.]|$)|:\d+->", r"\1\2")
    # Arrow's own grouping would load its dataset and file system libraries, a tenth of the operator's memory.
    kind = pc.binary_join_element_wise(logs["service"], wording, "\n").combine_chunks().dictionary_encode().indices
    order, counts = np.argsort(kind.to_numpy(), kind="stable"), np.bincount(kind.to_numpy())
    ends, times = counts.cumsum(), seconds.take(order).to_pylist()
    commonest = np.argsort(-counts, kind="stable")[:MAX_WORDINGS]
    starts, ends = (ends - counts)[commonest], ends[commonest]
    services, examples = (column.take(order[starts]).to_pylist() for column in (logs["service"], lines))
    return list(
        zip(services, examples, (times[start:end] for start, end in zip(starts, ends, strict=True)), strict=True)
    )


def failed_host(
    line: str, caller: str, directory: Directory, callees: Collection[str], known: Collection[str] = ()
) -> str | None:
    """Whom a client's error is about: a service's name where the address resolves to one, else the host."""

    def resolve(host: str) -> str | None:
        short = directory.shorten(host)
        return directory.resolve(short) or (
            short if short in known or (short in callees and not is_ip(short)) else None
        )

    line = _OWN_FIELDS.sub("", _READ_MORE.sub("", line[:LINE_LENGTH].lower()))
    if _RELAYED.search(line):
        return None
    unknown_ip = None
    for place, by_client in _PLACES:
        for found in place.finditer(line):
            host = found[found.lastindex or 0].rstrip(".-")
            if host in LOCAL:
                return None
            if _SOURCE_FILE.search(host) or (service := resolve(host)) == caller:
                continue
            if service or (by_client and not is_ip(host)):
                return service or directory.shorten(host)
            if is_ip(host) and not unknown_ip:
                port = re.match(r"\]?:(\d+)", line[found.end(found.lastindex or 0) :])
                unknown_ip = (port and directory.configured_at(caller, int(port[1]))) or host
    words = set(re.findall(r"(?<![\w/.-])[a-z][a-z0-9.-]*[a-z0-9]", line))
    named = {service for word in words if (service := resolve(word)) and service in callees} - {caller}
    return unknown_ip or (named.pop() if len(named) == 1 else None)


def _excerpt(line: str, error: ClientError) -> str:
    found = _WORDINGS[error].search(line.lower())
    start = max(0, found.start() - 160) if found else 0
    return quote(("…" if start else "") + line[start : start + 280])
