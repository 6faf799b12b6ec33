"""How often the right tool is among the ten that are offered from a large catalog. No model is called."""

import sys
from pathlib import Path

from harness import read_lines, serving, write_config


def main(suite: Path) -> None:
    listed = read_lines(suite / "tools.jsonl")
    tools = {tool["name"]: {"description": tool["description"], "parameters": tool["inputSchema"]} for tool in listed}
    route = {"name": "all", "backend": "none", "tools": list(tools), "tool_mode": "calls", "max_tools": 10}
    config = {"backends": {"none": {"url": "http://127.0.0.1:1"}}, "tools": tools, "routes": [route]}
    with serving(write_config(config | {"routes": [route | {"max_tools": len(tools)}]})) as gateway:
        offered_as = dict(zip(tools, gateway.decide("all of them")["tools"], strict=True))
    with serving(write_config(config)) as gateway:
        found = [
            offered_as[case["tool"]] in gateway.decide(case["text"])["tools"]
            for case in read_lines(suite / "cases.jsonl")
        ]
    print(
        f"The right tool of {len(tools)} is among the ten offered for {100 * sum(found) / len(found):.1f}% of requests."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "tool-catalog")
