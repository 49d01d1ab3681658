"""A conversation with a model, in one of two dialects: tool calls, or JSON bound to a schema."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from inquest.llm import prompt, schemas
from inquest.llm.actions import Action
from inquest.llm.chat import size, tokens


class Call(NamedTuple):
    name: str
    arguments: object
    id: str | None = None


class Transcript:
    def __init__(self, actions: Sequence[type[Action]], *, as_json: bool) -> None:
        self.as_json = as_json
        self._system = SystemMessage(f"{prompt.TASK}\n{schemas.manual(actions)}" if as_json else prompt.TASK)
        self._tools = 0 if as_json else tokens(json.dumps(schemas.tools(actions)))
        self._turns: list[list[BaseMessage]] = []

    def __len__(self) -> int:
        return len(self._turns)

    @property
    def overhead(self) -> int:
        """The tokens that every request spends on the task and the actions."""
        return size([self._system]) + self._tools

    def calls(self, reply: AIMessage) -> list[Call]:
        """The actions that a reply asks for; none if it is prose."""
        if not self.as_json:
            return [Call(c["name"] or "", c["args"], c["id"]) for c in (*reply.tool_calls, *reply.invalid_tool_calls)]
        try:
            arguments = json.loads(reply.text)["call"]
            name = str(arguments.pop("action"))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return []
        return [Call(name, arguments)]

    def add(self, reply: AIMessage, calls: Sequence[Call], results: Sequence[str]) -> None:
        if calls and not self.as_json:
            answers = [ToolMessage(result, tool_call_id=call.id) for call, result in zip(calls, results, strict=True)]
            self._turns.append([reply, *answers])
        else:
            self._turns.append([AIMessage(reply.text.strip() or "[empty]"), HumanMessage("\n".join(results))])

    def messages(self, incident: str, note: str, room: int) -> list[BaseMessage]:
        """The incident, as many of the latest turns as fit into `room` tokens, and a closing note."""
        room -= self.overhead + tokens(incident, note) + 32
        kept: list[BaseMessage] = []
        for turn in reversed(self._turns):
            if (room := room - size(turn)) < 0:
                incident += "\n[Earlier steps were cut to fit.]"
                break
            kept[:0] = turn
        messages = [self._system, HumanMessage(incident), *kept]
        if note:
            # Some chat templates refuse two messages in a row from the user.
            messages[-1] = messages[-1].model_copy(update={"content": f"{messages[-1].content}\n{note}"})
        return messages
