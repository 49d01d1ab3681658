"""Routes and probes, told in the same way for spans and for access logs. The patterns suit both Python and RE2."""

import re

import pyarrow as pa
import pyarrow.compute as pc

ID = "{id}"
# A path segment that names one thing among many: a number, a UUID or hash, an address, or a code with several digits.
_ID = r"/(?:[0-9]+|[0-9a-fA-F-]{16,}|[^/]*(?:@|%40)[^/]*|[^/]*[0-9]{3}[^/]*|(?:[^/0-9]*[0-9]){4}[^/]*)(/|$)"
_AROUND_PATH = r"^[a-zA-Z][a-zA-Z0-9+.-]*://[^/?#]*|[?#;].*"

PROBE_PATH = (
    r"^(?:/api|/actuator|/management|/q|/-|/stats)?"
    r"/_*(?:health(?:z|y|[_-]?check)?|live(?:z|ness)?|read(?:y|yz|iness)|startupz?|ping|metrics|prometheus)"
    r"(?:/(?:live|liveness|ready|readiness|startup|started))?/?$"
    r"|^/app-health/|^/(?:nginx|stub)_status$|^/?grpc\.health\.v1\.Health/"
)
PROBE_AGENT = (
    r"^(?:kube-probe|Prometheus|vm_promscrape|vmagent|Alloy|GrafanaAgent|ELB-HealthChecker|GoogleHC|Envoy/HC"
    r"|Consul Health Check)\b"
)


def path(url: str) -> str:
    """The path of a URL or a request target, without its query and with its ids masked."""
    text = re.sub(_AROUND_PATH, "", url)
    for _ in range(2):  # A match takes the slash after it, so of two ids in a row the second is left for a second pass.
        text = re.sub(_ID, rf"/{ID}\1", text)
    return text or "/"


def paths(urls: pa.Array) -> pa.Array:
    """`path` for a column."""
    encoded = pc.replace_substring_regex(urls, _AROUND_PATH, "").dictionary_encode()
    texts = encoded.dictionary
    for _ in range(2):
        texts = pc.replace_substring_regex(texts, _ID, rf"/{ID}\1")
    return pc.if_else(pc.equal(texts, ""), "/", texts).take(encoded.indices)
