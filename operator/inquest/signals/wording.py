"""Series and their changes in words, for a person who has just been woken."""

from collections.abc import Iterable
from datetime import UTC, datetime

from inquest.resource.hypothesis import Signal
from inquest.signals.comparison import Shift
from inquest.signals.meaning import meaning_of
from inquest.signals.series import Key
from inquest.signals.steps import LOGGED, THEN

MIB = 2**20


def of(name: str) -> str:
    return f"{name}'" if name.endswith("s") else f"{name}'s"


def clock(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%H:%M:%S")


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 or not share else f"{share:.1%}"


def amount(key: Key, value: float) -> str:
    """A value of the series, with its unit."""
    unit = meaning_of(key).unit
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}" if abs(value) >= 10 else f"{value:.2g}"
    if unit == "seconds":
        return f"{number} s" if value >= 1 else f"{value * 1000:.3g} ms"
    if unit == "ratio":
        return percent(value)
    if unit == "bytes":
        return f"{value / MIB:,.0f} MiB"
    return number + {"cores": " cores", "per_second": "/s", "bytes_per_second": " B/s", "lines": " lines/min"}.get(
        unit, ""
    )


def requests(key: Key) -> str:
    """The requests that the series is about."""
    if key.peer:
        return f"{of(key.subject)} calls to {key.peer}"
    return f"{of(key.subject)} requests" + (f" for {key.route}" if key.route else "")


def measure(key: Key) -> str:
    """What the series measures."""
    signal, name, detail, route, peer = key
    where = f" in {detail}" if detail else ""
    before, _, after = (f'"{part.removeprefix(LOGGED)}"' for part in detail.partition(THEN))
    part = f" on calls to {peer}" if peer else f" on {route}" if route else ""
    return {
        Signal.METRIC: f"{of(name)} {meaning_of(key).description if signal is Signal.METRIC else ''}{part}",
        Signal.FAILURES: f"failures among {requests(key)}",
        Signal.REJECTIONS: f"rejections among {requests(key)}",
        Signal.DURATION: f"the mean duration of {requests(key)}",
        Signal.ERRORS: f"failures that start in {name}{where}",
        Signal.OWN_TIME: f"{of(name)} own time" + (f' in "{detail[:160]}"' if detail else ""),
        Signal.TRANSIT_TIME: f"time in transit from {name} to {peer}" if peer else f"time in transit to {name}",
        Signal.UNANSWERED: f"unanswered or failed calls to {name}",
        Signal.STEP: f"requests in {name} that go on from {before} to {after}",
        Signal.LOG: f'{of(name)} log lines like "{detail}"' if detail else f"{of(name)} log lines",
        Signal.COMPLAINT: f"{of(name)} log lines about failing to reach {peer}"
        if peer
        else f"log lines about failing to reach {name}" + (f" ({detail})" if detail else ""),
        Signal.SHARE: f"{of(name)} share of the harm",
        Signal.STATE: f"{of(name)} state",
    }[signal]


def observed(shift: Shift) -> str:
    unit = (
        "samples"
        if shift.key.signal is Signal.METRIC
        else "lines"
        if meaning_of(shift.key).role == "log"
        else "requests"
    )
    now, then = amount(shift.key, shift.observed), amount(shift.key, shift.usual)
    return f"{now} over {shift.count} {unit}, against {then} before the onset"


def change(shift: Shift) -> str:
    verb = "rose" if shift.observed > shift.usual else "fell"
    return f"{measure(shift.key)} {verb} from {amount(shift.key, shift.usual)} to {amount(shift.key, shift.observed)}"


def listing(names: Iterable[str]) -> str:
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last


def sentence(clause: str) -> str:
    """Names keep their case, so only a clause that starts with a plain word is capitalised."""
    plain = clause.partition(" ")[0] in ("the", "failures", "rejections", "time", "requests", "log", "unanswered", "it")
    return (clause[:1].upper() + clause[1:] if plain else clause) + ("" if clause.endswith(".") else ".")
