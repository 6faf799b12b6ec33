"""The time of a fresh decision on `prompts`, and of a first start."""

import statistics
import sys
import time
from pathlib import Path

from harness import PRESETS, print_header, print_row, read_lines, serving, write_config

ROUNDS = 3


def measure(suite: Path, store: str) -> list[float]:
    texts, times = [case["text"] for case in read_lines(suite / "cases.jsonl")], []
    with serving(suite / "routes.yaml", store) as gateway:
        for text in texts:
            started = time.perf_counter()
            gateway.decide(text)
            times.append(1000 * (time.perf_counter() - started))
    routes = [{"preset": path.stem, "reply": "-"} for path in PRESETS.iterdir()] + [{"name": "other", "reply": "-"}]
    started = time.perf_counter()
    with serving(write_config({"routing": {"default": "other"}, "routes": routes}), f"{store}-all"):
        return [statistics.median(times), statistics.mean(times), time.perf_counter() - started]


def main(suites: Path) -> None:
    rounds = [measure(suites / "prompts", f"store-{turn}") for turn in range(ROUNDS)]
    print_header("Fresh decision, median (ms)", "mean (ms)", "First start with all presets (s)")
    print_row(*(f"{statistics.median(column):.1f}" for column in zip(*rounds, strict=True)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
