"""Removes five of a sample of 30 routes, sends the cases of all 30, and asks `discover` for the missing ones."""

import json
import random
import sys
from collections import Counter
from pathlib import Path

import load
from harness import SCRATCH, Json, measured, print_header, print_row, read_config, read_lines, serving, write_config

SEEDS, SAMPLED, REMOVED, PURE = range(10), 30, 5, 0.8


def record(suite: Path, seed: int, mock: str) -> tuple[list[str], dict[str, str], list[object]]:
    """The routes that were removed, each text's true route, and the options that name the config and the store."""
    config, cases = read_config(suite), read_lines(suite / "cases.jsonl")
    sampled = random.Random(seed).sample(sorted({case["route"] for case in cases if case["route"]}), SAMPLED)
    labels = {" ".join(case["text"].split()): case["route"] for case in cases if case["route"] in sampled}
    routes = [route for route in config["routes"] if route["name"] not in sampled[:REMOVED]]
    path = write_config(
        config | {"backends": {"model": {"url": f"{mock}/whole"}}, "ledger": {"record": {}}, "routes": routes}
    )
    with serving(path, store=f"{suite.name}-{seed}") as gateway:
        load.send_all(gateway.origin, [load.chat(text) for text in labels])
    return sampled[:REMOVED], labels, ["-c", path, "--store", SCRATCH / f"{suite.name}-{seed}"]


def found_in(groups: list[Json], removed: list[str], labels: dict[str, str]) -> dict[str, int]:
    """For each removed route that has a pure group, how many of its texts the largest such group holds."""
    found: dict[str, int] = {}
    for group in groups:
        ((route, count),) = Counter(labels[text] for text in group["texts"]).most_common(1)
        if route in removed and count >= PURE * len(group["texts"]):
            found.setdefault(route, count)
    return found


def main(suites: Path) -> None:
    print_header("Suite", "Found of 5, for each seed", "Of a found route's requests, in its group (%)", "Time (s)")
    with load.mock_backend() as mock:
        for name in ["clinc150", "banking77"]:
            counts, shares, times = [], list[float](), []
            for seed in SEEDS:
                removed, labels, options = record(suites / name, seed, mock)
                output, took, _ = measured("discover", "--json", *options)
                found, sizes = found_in(json.loads(output)["groups"], removed, labels), Counter(labels.values())
                counts.append(len(found))
                shares += [count / sizes[route] for route, count in found.items()]
                times.append(took)
            print_row(name, " ".join(map(str, counts)), f"{100 * sum(shares) / len(shares):.0f}", f"{max(times):.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
