"""The MCP server: the investigator's own actions, a briefing, and the verifier in the place of `submit`."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, Protocol

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from inquest.errors import InquestError
from inquest.llm import schemas
from inquest.llm.actions import Action, Look, Submit
from inquest.mcp.incident import Incident

RESULT_CHARACTERS = 16_000
"""Room for a whole Pod."""


class Briefing(Action):
    """Start here: the harm and its shares, what changed, the limits of the data, the tables, and the rules of proof."""

    action = "brief"


class Verify(Submit):
    """Test a root cause on held-back data. A failure names the rule of proof. Each test makes the next stricter."""

    action = "verify"


class Tools(Protocol):
    instructions: str

    @property
    def actions(self) -> Sequence[type[Action]]:
        """Only those that can work."""

    def writes(self, action: type[Action]) -> bool: ...

    def run(self, action: Action) -> str: ...


class IncidentTools:
    instructions = (
        "Finds and proves the root cause of one incident. Call `brief` first, explore the data, then `verify`."
    )

    def __init__(self, incident: Incident) -> None:
        self._incident = incident
        self.actions: Sequence[type[Action]] = (Briefing, *incident.looks, Verify)

    def writes(self, action: type[Action]) -> bool:
        return action is Verify

    def run(self, action: Action) -> str:
        if isinstance(action, Look):
            self._incident.bench.characters = RESULT_CHARACTERS
            return action.run(self._incident.bench)
        return str(self._incident.verify(action)) if isinstance(action, Verify) else self._incident.briefing()


def create_server(tools: Tools) -> Server[Any]:
    actions = {action.action: action for action in tools.actions}
    one_at_a_time = anyio.Lock()

    def carry_out(name: str, arguments: object) -> str:
        if name not in actions:
            raise InquestError(f"The tools are {', '.join(actions)}.")
        return tools.run(actions[name].parse(arguments))

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name,
                    description=action.__doc__,
                    input_schema=schemas.parameters(action),
                    annotations=types.ToolAnnotations(read_only_hint=not tools.writes(action), destructive_hint=False),
                )
                for name, action in actions.items()
            ]
        )

    async def call_tool(_context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            async with one_at_a_time:
                text, failed = await anyio.to_thread.run_sync(carry_out, params.name, params.arguments or {}), False
        except InquestError as error:
            text, failed = str(error), True
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)

    return Server(
        "inquest",
        version=version("inquest"),
        instructions=tools.instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def serve(tools: Tools) -> None:
    """On standard input and output, until the client leaves."""
    server = create_server(tools)

    async def run() -> None:
        async with stdio_server() as (read, write):
            await server.run(read, write, server.create_initialization_options())

    anyio.run(run)
