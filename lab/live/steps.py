"""Tries the commands in a confirmed cause's next steps, as the person on call would.

Each one that only reads must run without error. If the first step is a fix, it is applied, and the alert must end.
"""

import re
import shlex
import subprocess
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import Literal

from inquest.report.text import pieces
from lab.live import monitoring
from lab.live.api import Api, Object
from lab.servers import wait_for

Effect = Literal["reads", "changes", "needs a person", "needs metrics-server"]

RUNS_WITHIN = 20.0
ENDS_WITHIN = 150.0
"""A rollout, the minute over which a rule averages, and a scrape and an evaluation after that."""

_READS = r"get|describe|logs|events|explain|auth can-i|rollout (history|status)|exec"
_INTERACTIVE = r"edit|debug|attach|port-forward"
_WRITES = (
    r"(?i)\b(pg_(terminate|cancel|reload|wal_replay_resume)\w*|alter|create|drop|update|delete"
    r"|config set|del|flush\w+|kill|unpause)\b"
)
"""What makes a command inside `kubectl exec` a change, in SQL, Redis or a shell."""


def commands(step: str) -> list[list[str]]:
    """The arguments of the step's kubectl commands. No shell is run, so a pipe and what follows are left off."""
    words = [list(takewhile("|".__ne__, shlex.split(text))) for text in pieces(step)[1].split(" && ")]
    return [each[1:] for each in words if each[:1] == ["kubectl"]]


def effect(arguments: Sequence[str]) -> Effect:
    own = list(takewhile("--".__ne__, arguments))
    verb = re.sub(r"^((-n|--namespace)[ =]\S+ )+", "", " ".join(own))
    if re.match(_INTERACTIVE, verb) or {"-it", "--follow", "--watch", "-w"} & set(own):
        return "needs a person"
    if verb.startswith("top"):
        return "needs metrics-server"
    return "reads" if re.match(_READS, verb) and not re.search(_WRITES, " ".join(arguments[len(own) :])) else "changes"


def check(api: Api, investigations: Sequence[Object], namespaces: Collection[str], rule: str = ".+") -> list[Object]:
    """Each command with its `effect`, and its `problem` if it was tried. `rule` names the alert that must end."""
    causes = [cause for each in investigations for cause in each.get("status", {}).get("causes", [])]
    steps = [[commands(step) for step in cause.get("nextSteps", [])] for cause in causes]
    listed = {shlex.join(each): each for cause in steps for step in cause for each in step}
    results = {text: {"command": f"kubectl {text}", "effect": effect(each)} for text, each in listed.items()}
    for text, result in results.items():
        if result["effect"] == "reads":
            result["problem"] = _run(api, listed[text])

    firsts = [cause[0] for cause in steps if cause and "needs a person" not in map(effect, cause[0])]
    fixes = {shlex.join(each): each for step in firsts for each in step if effect(each) == "changes"}
    for text, arguments in fixes.items():
        own = _namespace(arguments) in namespaces  # Any other could break the shops next door.
        results[text]["problem"] = _run(api, arguments) if own else "It changes something outside the shop."
    if fixes and not any(results[text]["problem"] for text in fixes):
        namespace = investigations[0]["metadata"]["namespace"]
        try:
            wait_for(
                lambda: not monitoring.firing(api, namespace, rule), "the alert to end", timeout=ENDS_WITHIN, every=3
            )
        except TimeoutError as error:
            results[next(iter(fixes))]["problem"] = f"It did not end the symptom. {error}"
    return list(results.values())


def problems(results: Sequence[Object]) -> list[str]:
    return [f"`{each['command']}`: {each['problem']}" for each in results if each.get("problem")]


def _namespace(arguments: Sequence[str]) -> str | None:
    found = re.search(r"(?:^| )(?:-n|--namespace)[ =](\S+)", " ".join(takewhile("--".__ne__, arguments)))
    return found[1] if found else None


def _run(api: Api, arguments: Sequence[str]) -> str:
    try:
        api.kubectl(*arguments, timeout=RUNS_WITHIN)
    except subprocess.TimeoutExpired:  # `rollout status` is meant to wait, as long as the rollout is stuck.
        return "" if "status" in arguments else f"It did not end in {RUNS_WITHIN:g} s."
    except RuntimeError as error:
        return str(error).strip().splitlines()[-1]
    return ""
