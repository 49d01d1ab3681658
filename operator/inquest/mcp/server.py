"""The MCP server: the investigator's own actions, a briefing, and the verifier in the place of `submit`."""

from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from inquest.errors import InquestError
from inquest.llm import schemas
from inquest.llm.actions import LOOKS, Action, Look, Submit
from inquest.mcp.incident import Incident

INSTRUCTIONS = "Finds and proves the root cause of one incident. Call `brief` first, look freely, then `verify`."
RESULT_CHARACTERS = 16_000
"""Room for a whole Pod."""


class Briefing(Action):
    """The symptom, the tables, what changed since the onset, and how to write predictions."""

    action = "brief"


class Verify(Submit):
    """Test a root cause on held-back data: pass or fail. Each test raises the bar for the next, so do not guess."""

    action = "verify"


def create_server(incident: Incident) -> Server[Any]:
    served: tuple[type[Action], ...] = (Briefing, *LOOKS, Verify)
    actions = {action.action: action for action in served}
    one_at_a_time = anyio.Lock()

    def carry_out(name: str, arguments: object) -> str:
        if name not in actions:
            raise InquestError(f"The tools are {', '.join(actions)}.")
        action = actions[name].parse(arguments)
        if isinstance(action, Look):
            incident.bench.characters = RESULT_CHARACTERS
            return action.run(incident.bench)
        return incident.verify(action) if isinstance(action, Verify) else incident.briefing()

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name,
                    description=action.__doc__,
                    input_schema=schemas.parameters(action),
                    annotations=types.ToolAnnotations(read_only_hint=action is not Verify, destructive_hint=False),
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
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def serve(incident: Incident) -> None:
    """On standard input and output, until the client leaves."""
    server = create_server(incident)

    async def run() -> None:
        async with stdio_server() as (read, write):
            await server.run(read, write, server.create_initialization_options())

    anyio.run(run)
