"""A change that Kubernetes cannot see: a setting that a service says, in its own log, was changed while it ran."""

import pyarrow as pa
import pyarrow.compute as pc

from inquest import thresholds as th
from inquest.attribution import witnesses
from inquest.kube.findings import ChangeKind
from inquest.signals.comparison import Comparison
from inquest.signals.errors import one_line
from inquest.signals.logs import masked

_SETTING = r"(?:parameter|setting|config\w*|option|flag|variable|limit)s?"
_CHANGED = (
    rf"(?i)\b{_SETTING}\b.{{0,80}}\b(?:changed|set to|updated|reloaded|enabled|disabled)\b"
    rf"|\b(?:new|reload\w*|applied|updated) (?:\w+ ){{0,2}}{_SETTING}\b|\b(?:config set|set global|alter system)\b"
)


def logged_change(view: Comparison, name: str) -> tuple[float, str] | None:
    """The last such line near the onset, with its time, unless it is routine. A new pod lists its settings too."""
    rolled = any(change.kind is ChangeKind.ROLLOUT for change in witnesses.changes(view, name))
    return (
        view.once(("logged change", name), lambda: _last(view, name))
        if view.context.onset_seen and not rolled
        else None
    )


def _last(view: Comparison, name: str) -> tuple[float, str] | None:
    logs = view.context.telemetry.logs.select(["time", "service", "line"])
    logs = logs.filter(pc.and_(pc.equal(logs["service"], name), logs["time"].is_valid()))
    logs = logs.filter(pc.match_substring_regex(logs["line"], _CHANGED)).sort_by("time")
    if len(logs) > th.FEW**2:  # It writes such lines all the time.
        return None
    times = (time / 1e6 for time in logs["time"].cast(pa.int64()).to_pylist())
    said = list(zip(times, map(one_line, logs["line"].to_pylist()), strict=True))
    start, end = view.context.onset - th.MAJORITY * th.TAKES_EFFECT, view.context.onset + th.REPORTING
    routine = {masked(line) for time, line in said if not start <= time <= end}
    return next((each for each in reversed(said) if masked(each[1]) not in routine), None)
