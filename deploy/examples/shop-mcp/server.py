"""An MCP server about a made-up cafe: over stdio, or over Streamable HTTP if given a port."""

import re
import sys

import uvicorn

try:
    from mcp.server.mcpserver import MCPServer
except ImportError:  # version 1 of the package
    from mcp.server.fastmcp import FastMCP as MCPServer  # type: ignore[no-redef,attr-defined,unused-ignore]

DOCUMENTS = {
    "hours": "The cafe opens at 7:30 and closes at 18:00, every day but Monday.",
    "drinks": "A flat white costs 3.40. Oat milk and soy milk are free of charge.",
    "house-rules": "Dogs are welcome on the terrace. Laptops are welcome except at lunch time.",
}
server = MCPServer("cafe")


@server.tool()
def search(query: str) -> str:
    """Finds the cafe's documents that share words with the query."""
    words = set(re.findall(r"\w{3,}", query.lower()))
    found = [f"{name}: {text}" for name, text in DOCUMENTS.items() if words & set(re.findall(r"\w+", text.lower()))]
    return "\n".join(found) or "Nothing was found."


@server.tool()
def get_document(name: str) -> str:
    """Returns one of the cafe's documents."""
    return DOCUMENTS[name]


if __name__ == "__main__":
    if len(sys.argv) > 1:
        uvicorn.run(server.streamable_http_app(), host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
