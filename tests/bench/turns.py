"""A coding agent's turn, in each protocol. The text is seeded, and as full of quotes and line breaks as code is."""

import json
import random

from harness import Json

TOOLS, RESULTS = 20, 50
QUESTION = "what is my bank balance?"
WORDS = ["account", "balance", "buffer", "config", "entry", "error", "field", "index"]
WORDS += ["item", "limit", "name", "path", "reply", "request", "route", "value"]
LINES = [
    "def {0}_{1}({2}, {3}=None):",
    '    """Returns the {0} of each {1} in the {2}."""',
    '    if {0}["{1}"] != "{2}":',
    '        raise ValueError(f"no {0} in {{{1}!r}}\\n")',
    "    {0} = [{1}.{2} for {1} in {3} if {1}.{0} > 0]",
    "\treturn {0}.{1}({2}, {3})",
    "    # The {0} comes before the {1} → see {2}.",
    "",
]


def code(seeded: random.Random, size: int) -> str:
    lines, total = list[str](), 0
    while total < size:
        lines.append(seeded.choice(LINES).format(*seeded.choices(WORDS, k=4)))
        total += len(json.dumps(lines[-1]))
    return "\n".join(lines)


def prose(seeded: random.Random, words: int) -> str:
    return " ".join(seeded.choices(WORDS, k=words)).capitalize() + "."


def tool(seeded: random.Random, number: int) -> Json:
    properties = {name: {"type": "string", "description": prose(seeded, 12)} for name in seeded.sample(WORDS, 4)}
    schema = {"type": "object", "properties": properties, "required": list(properties)[:2]}
    return {"name": f"tool_{number}", "description": prose(seeded, 70), "parameters": schema}


def exchange(api: str, seeded: random.Random, size: int) -> list[Json]:
    """A model's call, and its result."""
    said, result = prose(seeded, 12), code(seeded, size)
    id, name = f"call_{seeded.randbytes(12).hex()}", f"tool_{seeded.randrange(TOOLS)}"
    arguments = {"path": f"src/{seeded.choice(WORDS)}.py", "limit": 200}
    call = {"name": name, "arguments": json.dumps(arguments)}
    if api == "chat":
        return [
            {"role": "assistant", "content": said, "tool_calls": [{"id": id, "type": "function", "function": call}]},
            {"role": "tool", "tool_call_id": id, "content": result},
        ]
    if api == "responses":
        return [
            {"role": "assistant", "content": said},
            {"type": "function_call", "call_id": id, **call},
            {"type": "function_call_output", "call_id": id, "output": result},
        ]
    use = {"type": "tool_use", "id": id, "name": name, "input": arguments}
    return [
        {"role": "assistant", "content": [{"type": "text", "text": said}, use]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]},
    ]


def agent_turn(api: str, question: str = QUESTION, **fields: object) -> Json:
    """About 200 KB."""
    seeded = random.Random(1)
    tools, system = [tool(seeded, number) for number in range(TOOLS)], prose(seeded, 900)
    history = [{"role": "user", "content": question}]
    history += [message for _ in range(RESULTS) for message in exchange(api, seeded, 3000)]
    body: Json
    if api == "chat":
        body = {"tools": [{"type": "function", "function": it} for it in tools]}
        body["messages"] = [{"role": "system", "content": system}, *history]
    elif api == "responses":
        body = {"tools": [{"type": "function", **it} for it in tools], "instructions": system, "input": history}
        body["store"] = False
    else:
        body = {"tools": [{"input_schema": it.pop("parameters"), **it} for it in tools], "system": system}
        body |= {"messages": history, "max_tokens": 4096}
    return {"model": "auto"} | body | fields
