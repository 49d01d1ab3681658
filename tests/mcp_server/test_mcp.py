"""`inquest mcp`, as a process, with the official client."""

import os
import sys

import anyio
from mcp import Client, StdioServerParameters

from inquest.mcp.account import Notebook, fingerprint
from inquest.verify.outcome import Rule

CALLS = {
    "brief": ("brief", {}),
    "signals": ("signals", {"subject": "payment", "search": "errors"}),
    "typo": ("verify", {"name": "paymnet", "fault": "Errors", "predictions": [{"signal": "errors"}]}),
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
    assert [tool.name for tool in tools] == ["brief", "sql", "signals", "runbook", "verify"]
    assert {label for label, result in results.items() if result.is_error} == {"typo", "write", "peek", "unknown"}
    assert "Symptom in" in text["brief"]
    assert 0 <= work.cut.timestamp() - float(text["latest"].split()[-1]) < 2
    assert text["runbook"].startswith("Runbook errors")
    assert text["signals"].startswith("rises ")
    assert "Nearest: payment" in text["typo"]
    assert text["innocent"] == f"fail\nThe rule that failed: {Rule.PREDICTION}."
    assert (text["guilty"], work.tests, len(work.tested)) == ("pass", 3, 3)
    fields = [field for tool in tools for field in tool.input_schema["properties"].values()]
    fields += [inner for field in fields for inner in field.get("items", {}).get("properties", {}).values()]
    assert all(field["description"] for field in fields)
