"""`inquest mcp`, as a process, with the official client."""

import os
import sys

import anyio
from mcp import Client, StdioServerParameters

from inquest.mcp.account import Notebook, fingerprint

CALLS = {
    "brief": ("brief", {}),
    "wider": ("fetch", {"table": "spans", "minutes": 1440}),
    "latest": ("sql", {"query": "select floor(epoch(max(time))) from spans"}),
    "write": ("sql", {"query": "drop view spans"}),
    "peek": ("sql", {"query": "from spans", "held_back": True}),
    "runbook": ("runbook", {"search": "errors"}),
    "innocent": ("verify", {"name": "cart", "fault": "Errors", "predictions": [{"signal": "errors"}]}),
    "guilty": ("verify", {"name": "payment", "fault": "Errors", "predictions": [{"signal": "errors"}]}),
    "unknown": ("reveal", {}),
}


def test_an_agent_explores_and_verifies_on_the_shells_budget(folder, shell):
    shell("verify", folder, "checkout", "Errors", "--rises", "errors")
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "inquest", "mcp", str(folder)], env=dict(os.environ)
    )

    async def session():
        async with Client(server) as client:
            tools = (await client.list_tools()).tools
            return tools, {label: await client.call_tool(*call) for label, call in CALLS.items()}

    tools, results = anyio.run(session)
    text = {label: result.content[0].text for label, result in results.items()}
    work = Notebook(fingerprint(folder)).read().work
    assert [tool.name for tool in tools] == ["brief", "sql", "fetch", "promql", "runbook", "verify"]
    assert {label for label, result in results.items() if result.is_error} == {"write", "peek", "unknown"}
    assert "Symptom in" in text["brief"]
    assert 0 <= work.cut.timestamp() - float(text["latest"].split()[-1]) < 2
    assert text["runbook"].startswith("Runbook errors")
    assert (text["innocent"], text["guilty"], work.tests) == ("fail", "pass", 3)
