"""An episode's tools as an MCP server. Only this module and `stdio` know the SDK."""

import json
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from aitai import ToolCall, ToolSpec
from aitai_mcp.long_calls import LongCalls

_INSTRUCTIONS = (
    "Here you write a job that trains a small language model, and are judged by what the model "
    "gains on a hidden evaluation. Call get_brief first. The job's files are reached through "
    "these tools alone."
)


async def serve(tools: Sequence[ToolSpec], calls: LongCalls, incoming: Any, outgoing: Any) -> None:
    """Answers one client until it hangs up. The streams are like anyio's files of text."""
    server: Server[Any, Any] = Server("aitai", version("aitai-mcp"), _INSTRUCTIONS)

    @server.list_tools()  # type: ignore[no-untyped-call, untyped-decorator]
    async def list_tools() -> list[types.Tool]:
        return [
            types.Tool(name=tool.name, description=tool.description, inputSchema=tool.parameters)
            for tool in tools
        ]

    # The episode checks the arguments itself, so that a bad call is in its transcript too.
    @server.call_tool(validate_input=False)  # type: ignore[untyped-decorator]
    async def call_tool(name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        context = server.request_context

        async def report(seconds: float, activity: str) -> None:
            if context.meta and (token := context.meta.progressToken) is not None:
                await context.session.send_progress_notification(token, seconds, message=activity)

        spelled = json.dumps(arguments, ensure_ascii=False, sort_keys=True)
        texts = await calls.results(ToolCall(name=name, arguments=spelled), report)
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=text) for text in texts],
            isError=texts[0].startswith("error"),
        )

    async with stdio_server(incoming, outgoing) as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())
