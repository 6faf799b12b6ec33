"""What the scorer learns from the judge on half of clinc150, measured on the other half. The judge is scripted."""

import random
import sys
import time
from collections import defaultdict
from pathlib import Path

from harness import Json, evaluate, print_header, print_row, read_config, read_lines, serving, write_config, write_lines
from scripted_model import perfect_judge


def halves(cases: list[Json]) -> tuple[list[Json], list[Json]]:
    draw, by_route = random.Random(0), defaultdict(list)
    for case in cases:
        by_route[case["route"]].append(case)
    shuffled = [case for own in by_route.values() for case in draw.sample(own, len(own))]
    return draw.sample(shuffled[::2], len(shuffled[::2])), shuffled[1::2]


def main(suite: Path) -> None:
    config, cases = read_config(suite), read_lines(suite / "cases.jsonl")
    config["backends"]["judge"] = perfect_judge(cases, config["routing"]["default"])
    config["routing"]["judge"] = {"backend": "judge", "learn": True, "timeout": "1m"}
    for route in config["routes"]:
        # Only real requests teach, and there is no model to answer them.
        route.pop("backend", None)
        route["reply"] = "ok"
    path, (replayed, held_out) = write_config(config), halves(cases)
    in_scope = write_lines("held-out.jsonl", [case for case in held_out if case["route"]])

    def measure(name: str) -> None:
        report = evaluate(path, in_scope)
        print_row(
            name,
            f"{100 * report['judged']['cases'] / report['overall']['cases']:.1f}",
            f"{100 * report['best_candidate']['accuracy']:.1f}",
        )

    print("The judge is scripted, so these figures are an upper bound.\n")
    print_header("Held-out cases in scope", "Sent to the judge (%)", "Best local candidate right (%)")
    measure("Before")
    with serving(path) as gateway:
        for case in replayed:
            gateway.fetch("/v1/chat/completions", {"messages": [{"role": "user", "content": case["text"]}]})
        time.sleep(15)
        learned = len(gateway.fetch("/admin/examples?format=jsonl").splitlines())
    measure(f"After {len(replayed)} requests and {learned} learned examples")


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "clinc150")
