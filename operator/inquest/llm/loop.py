"""The model as a LangGraph subgraph: `ask` it, `act` on its reply, and repeat until it submits or a limit is met.

The program prescribes no step. It only narrows the choice to submitting or abstaining when there is room for one more
request, or when the model goes round in circles. One-shot mode is the same graph, in which the model can only submit.
After a failed test the conversation goes on, so that what the model has learned is not paid for twice.
"""

import logging
import time
from typing import Literal, TypedDict

from langchain_core.messages import AIMessage
from langgraph.graph import END, START, StateGraph

from inquest.llm import prompt, schemas
from inquest.llm.actions import (
    LOOKS,
    RESULT_CHARACTERS,
    Abstain,
    Action,
    Look,
    PromQl,
    ReadRunbook,
    Sql,
    Submit,
    Workbench,
    storable,
)
from inquest.llm.brief import Brief
from inquest.llm.chat import BYTES_PER_TOKEN, Chat, Rejected, Stop, TooLong, size, within
from inquest.llm.ledger import Ledger
from inquest.llm.sql import ActionError
from inquest.llm.transcript import Call, Transcript
from inquest.resource.diagnosis import MAX_QUERIES, ModelUse
from inquest.resource.hypothesis import Hypothesis
from inquest.settings import Settings

ENDINGS: tuple[type[Action], ...] = (Submit, Abstain)
MAX_WASTED = 3
"""Replies in a row that do nothing new. After the second, the model may only submit or abstain."""
MAX_PARALLEL = 4
"""Calls carried out from one reply."""
MIN_INCIDENT_CHARACTERS = 600
"""With less room than this, the model would be guessing."""
LAST_SHARE_OF_TIME = 0.25
"""The end of the time limit is kept for the model's answer."""

log = logging.getLogger(__name__)


class Turn(TypedDict, total=False):
    """What flows through the subgraph."""

    chat: Chat
    brief: Brief
    bench: Workbench
    offered: tuple[type[Action], ...]
    """The actions that the last request allowed."""
    reply: AIMessage | None
    """None if the request must be made again in another form."""
    seen: frozenset[str]
    """The looks that have been carried out."""
    wasted: int
    found: list[Hypothesis]


class Investigator:
    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self._limits, self._runbooks, self._ledger = settings.model, settings.runbooks, ledger
        self.use = ModelUse(name=self._limits.name or "")
        self._oneshot = self._limits.mode == "oneshot"
        self._actions: tuple[type[Action], ...] = ()
        self._transcript = Transcript(self._actions, as_json=self._limits.driver == "json")
        self._context, self._seconds = self._limits.context_tokens, self._limits.timeout
        self._promql: dict[str, str] = {}
        self._deadline, self._abstained = 0.0, False
        flow = StateGraph(Turn)
        flow.add_node("ask", self._ask)
        flow.add_node("act", self._act)
        flow.add_edge(START, "ask")
        flow.add_conditional_edges("ask", lambda turn: "act" if turn["reply"] else "ask", ["ask", "act"])
        flow.add_conditional_edges("act", self._go_on, {"ask": "ask", "end": END})
        self.graph = flow.compile(name="model")

    def propose(self, brief: Brief) -> list[Hypothesis]:
        if self.use.stopped or self._abstained or (self._oneshot and self.use.calls):
            return []
        if not self._actions:
            works: dict[type[Look], bool] = {ReadRunbook: self._limits.runbooks, PromQl: brief.promql}
            looks = [look for look in LOOKS if works.get(look, True)]
            self._actions = (Submit,) if self._oneshot else (*looks, *ENDINGS)
            self._transcript = Transcript(self._actions, as_json=self._transcript.as_json)
        bench = Workbench(brief.source, brief.evidence, brief.incident.start, self._runbooks, brief.signals)
        bench.promql = self._promql
        try:
            chat = Chat(self._limits, self._ledger)
            self._deadline = time.monotonic() + self._seconds
            turn = Turn(chat=chat, brief=brief, bench=bench, seen=frozenset(), wasted=0, found=[])
            # Each request counts against max_calls, which ends the graph before this limit does.
            found: list[Hypothesis] = self.graph.invoke(turn, {"recursion_limit": 2 * self._limits.max_calls + 8})[
                "found"
            ]
            self._seconds = self._deadline - time.monotonic()
            return found
        except TimeoutError:
            why = f"It did not answer within model.timeout ({self._limits.timeout:g} s)."
        except Stop as stop:
            why = str(stop)
        except Exception as error:
            why = f"The investigator failed: {type(error).__name__}: {error}"
        finally:
            bench.close()
        self._record(stopped=storable(why))
        log.warning("The model stopped: %s", self.use.stopped)
        return []

    def _ask(self, state: Turn) -> Turn:
        brief, bench = state["brief"], state["bench"]
        room = self._context - min(self._limits.reply_tokens, self._context // 2)
        free = (room - self._transcript.overhead) * BYTES_PER_TOKEN
        bench.characters = min(RESULT_CHARACTERS, free // 4)
        incident, note = self._describe(brief, bench, free), prompt.progress(brief)
        messages, actions = self._transcript.messages(incident, note, room), self._actions
        if not self._oneshot and (state["wasted"] == MAX_WASTED - 1 or self._last_request(size(messages))):
            actions = ENDINGS
            messages = self._transcript.messages(incident, f"{note}\nNow submit or abstain.".strip(), room)
        as_json, metrics = self._transcript.as_json, prompt.metric_names(bench.evidence)
        tools, schema = ([], schemas.response_format(actions, metrics)) if as_json else (schemas.tools(actions), None)
        try:
            reply = state["chat"].ask(messages, tools=tools, schema=schema, use=self.use, deadline=self._deadline)
        except TooLong:
            self._context = min(self._context // 2, size(messages) + self._limits.reply_tokens)
            return {"reply": None}
        except Rejected as rejected:
            if self._turn_to_json():
                return {"reply": None}
            raise Stop(f"The model's server refused the request: {rejected}") from rejected
        again = not self._transcript.calls(reply) and self._turn_to_json()
        return {"reply": None if again else reply, "offered": actions}

    def _act(self, state: Turn) -> Turn:
        reply, seen = state["reply"], set(state["seen"])
        assert reply
        calls = self._transcript.calls(reply)
        found: list[Hypothesis] = []
        results = [self._carry_out(call, state, seen, found) for call in calls[:MAX_PARALLEL]]
        results += ["Too many calls at once."] * len(calls[MAX_PARALLEL:])
        self._transcript.add(reply, calls, results or ["That was not an action. Reply with one."])
        return {"found": found, "seen": frozenset(seen), "wasted": 0 if seen > state["seen"] else state["wasted"] + 1}

    def _go_on(self, state: Turn) -> Literal["ask", "end"]:
        if state["found"] or self._abstained:
            return "end"
        if state["wasted"] >= MAX_WASTED:
            raise Stop(f"{MAX_WASTED} replies in a row repeated a call or had no valid call.")
        return "ask"

    def _describe(self, brief: Brief, bench: Workbench, free: int) -> str:
        """Half of the free room is kept for results. With no turn to ask for a runbook, one is handed over."""
        characters = min(prompt.INCIDENT_CHARACTERS, free * 3 // 4 if self._oneshot else free // 2)
        if characters < MIN_INCIDENT_CHARACTERS:
            raise Stop("The prompt does not fit the model's context. See model.context_tokens and model.reply_tokens.")
        incident = prompt.describe(brief, characters=characters, tables=not self._oneshot, leads=self._limits.leads)
        if self._oneshot and self._limits.runbooks and brief.observations:
            bench.characters = characters // 10
            incident += "\n" + ReadRunbook(search=" ".join(brief.observations[:3])[:1024]).run(bench)
        return incident

    def _last_request(self, tokens: int) -> bool:
        limits, use = self._limits, self.use
        two_more = 2 * (tokens + self._transcript.overhead + limits.reply_tokens) + RESULT_CHARACTERS // BYTES_PER_TOKEN
        return (
            use.calls + 1 >= limits.max_calls
            or use.input_tokens + use.output_tokens + two_more > limits.max_tokens
            or self._deadline - time.monotonic() < LAST_SHARE_OF_TIME * limits.timeout
        )

    def _turn_to_json(self) -> bool:
        """Give up on tool calls, unless they are insisted on or have worked."""
        if self._limits.driver != "auto" or self._transcript.as_json or len(self._transcript):
            return False
        self._transcript = Transcript(self._actions, as_json=True)
        return True

    def _carry_out(self, call: Call, state: Turn, seen: set[str], found: list[Hypothesis]) -> str:
        offered, bench = {action.action: action for action in state["offered"]}, state["bench"]
        try:
            if call.name not in offered:
                raise ActionError(f"The actions are {', '.join(offered)}.")
            action = offered[call.name].parse(call.arguments)
            if isinstance(action, Submit):
                hypothesis = action.hypothesis(self.use.name, bench)
                # One that cannot go on is passed on all the same, so that the status names what it blamed.
                mendable = state["offered"] is not ENDINGS and not self._oneshot
                if mendable and (
                    why := " ".join(filter(None, map(state["brief"].unmeasurable, hypothesis.predictions)))
                ):
                    raise ActionError(why)
                found.append(hypothesis)
                return "Submitted."
            if not isinstance(action, Look):
                self._abstained = True
                return "Stopped."
            # The same SQL is new once more rows have been loaded.
            key = f"{action!r} {bench.loads if isinstance(action, Sql) else ''}"
            if key in seen:
                raise ActionError("You already ran this.")
            seen.add(key)
            self._record(queries=[*self.use.queries, storable(_as_text(action))][-MAX_QUERIES:])
            return within(self._deadline - time.monotonic(), lambda: action.run(bench))
        except ActionError as error:
            return f"Error: {storable(str(error))}"

    def _record(self, **changes: object) -> None:
        """Through validation, which clips what is too long for the status."""
        checked = ModelUse.model_validate(dict(self.use) | changes)
        for name in changes:
            setattr(self.use, name, getattr(checked, name))


def _as_text(action: Look) -> str:
    if isinstance(action, Sql | PromQl):
        return action.query
    return f"{action.action} {' '.join(f'{name}={value}' for name, value in action)}"
