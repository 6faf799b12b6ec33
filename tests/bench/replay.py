"""Records requests, and replays them under the same config and under an edited one. The backend is an instant mock."""

import json
import sys
from itertools import cycle, islice
from pathlib import Path

import load
from harness import SCRATCH, Json, measured, print_header, print_row, read_config, read_lines, serving, write_config


def agent_turn(text: str) -> Json:
    """About 200 KB, with an address in it to be masked."""
    turns: list[Json] = [{"role": "user", "content": text}]
    for step in range(50):
        call = {"id": f"c{step}", "type": "function", "function": {"name": "read", "arguments": "{}"}}
        result = f"by dev{step}@corp.org\n" + "".join(
            f"let value{step}_{line} = compute({line});\n" for line in range(130)
        )
        turns += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{step}", "content": result},
        ]
    return {"model": "auto", "messages": turns}


def run(name: str, config: Json, bodies: list[Json], mock: str) -> None:
    config = config | {"backends": {"model": {"url": f"{mock}/large"}}, "ledger": {"record": {}}}
    with serving(write_config(config), store=name) as gateway:
        load.send_all(gateway.origin, bodies, connections=8 if len(bodies) > 10_000 else 1)
    for edit, routes in [("None", config["routes"]), ("One route removed", config["routes"][1:])]:
        path = write_config(config | {"routes": routes})
        output, took, peak = measured("replay", path, "--json", "--store", SCRATCH / name)
        replay = json.loads(output)
        print_row(name, edit, f"{replay['requests']:,}", f"{replay['changed']:,}", f"{took:.0f}", f"{peak:.0f}")


def main(suites: Path) -> None:
    def texts(suite: str, count: int) -> list[str]:
        """All differ, so that none is decided from the cache."""
        cases = cycle(case["text"] for case in read_lines(suites / suite / "cases.jsonl"))
        return [f"{text} {number}" for number, text in enumerate(islice(cases, count))]

    clinc, presets = read_config(suites / "clinc150"), read_config(suites / "prompts")
    print_header("Traffic", "Edit", "Requests", "Changed", "Time (s)", "Peak memory (MB)")
    with load.mock_backend() as mock:
        run("clinc150", clinc, [load.chat(text) for text in texts("clinc150", 100_000)], mock)
        run("prompts", presets, [load.chat(text) for text in texts("prompts", 5000)], mock)
        run("agent turns", clinc, [agent_turn(text) for text in texts("clinc150", 2000)], mock)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
