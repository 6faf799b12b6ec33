"""An MCP server that lists its tools a page at a time, under awkward names, and whose tools misbehave."""

import json
import os
import sys

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

NAMES = ["files.read", "files_read", "x" * 80, "die", "hang", "flood", "refuse", "whoami", "stall"]
SCHEMA = {"type": "object", "properties": {"customer": {"type": "integer"}}, "x-kept": True}
if sys.argv[1:]:
    SCHEMA = {"type": "object"} | json.loads(sys.argv[1])


async def list_tools(_context, params):
    cursor = params.cursor if params else None
    page = 0 if cursor is None else len(cursor) + 1
    tools = [types.Tool(name=NAMES[page], input_schema=SCHEMA)]
    return types.ListToolsResult(tools=tools, next_cursor="+" * page if page + 1 < len(NAMES) else None)


async def call_tool(_context, params):
    print("noise " * 50_000, file=sys.stderr, flush=True)
    if params.name == "die":
        os._exit(1)
    if params.name == "hang":
        await anyio.sleep_forever()
    if params.name == "stall" and params.request_state != "++":
        return types.InputRequiredResult(request_state=(params.request_state or "") + "+")
    identity = {"pid": os.getpid(), "environment": list(os.environ), "arguments": params.arguments}
    text = (
        "x" * 100_000_000
        if params.name == "flood"
        else json.dumps(identity)
        if params.name == "whoami"
        else params.name
    )
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=params.name == "refuse")


async def main():
    server = Server("awkward", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


anyio.run(main)
