"""`choose` on suites of outcomes. It learns from `outcomes.jsonl`, and is scored on `cases.jsonl`."""

import statistics
import sys
import time
from pathlib import Path

from harness import Json, evaluate, print_header, print_row, read_lines, serving, write_config

PRICES = {"small": {"input": 0.6, "output": 0.6}, "large": {"input": 10, "output": 30}}
SAME_PRICE = {"input": 0.2, "output": 0.2}


def config_for(suite: Path, **choose: object) -> Path:
    names = list(read_lines(suite / "cases.jsonl")[0]["scores"])
    backends = {name: {"provider": "vllm", "price": PRICES.get(name, SAME_PRICE)} for name in names}
    return write_config({"backends": backends, "routes": [{"name": "chat", "choose": {"backends": names, **choose}}]})


def print_gap(name: str, report: Json) -> None:
    gap, chosen = report["gap"], report["configured"]
    calls = f"{100 * gap['calls_for_half']:.1f} / {100 * gap['calls_for_80_percent']:.1f}"
    print_row(name, f"{gap['apgr']:.3f}", calls, f"{chosen['delivered']:.3f}", f"{100 * chosen['shares']['large']:.1f}")


def main(suites: Path) -> None:
    pair, seven = suites / "small-or-large", suites / "specialists"
    print_header("Estimate", "APGR", "Calls for half / 80% of the gap (%)", "Delivered at 0.95", "Calls to large (%)")
    print_gap("Built in", evaluate(config_for(pair), pair / "cases.jsonl"))
    learned = config_for(pair, outcomes=str(pair / "outcomes.jsonl"))
    print_gap("Learned", evaluate(learned, pair / "cases.jsonl"))

    started = time.monotonic()
    with serving(learned) as gateway:
        ready, times = time.monotonic() - started, []
        for case in read_lines(pair / "cases.jsonl")[:200]:
            started = time.monotonic()
            gateway.decide(case["text"])
            times.append(time.monotonic() - started)
    print(f"\nA fresh decision takes {1000 * statistics.median(times):.0f} ms, and a restart {ready:.1f} s.")

    report = evaluate(config_for(seven, outcomes=str(seven / "outcomes.jsonl")), seven / "cases.jsonl")
    best = max(point["quality"] for point in report["backends"].values())
    chosen, doubt = report["configured"]["quality"], report["advantage_uncertainty"]
    print(f"specialists: {100 * chosen:.1f} ± {100 * doubt:.1f}, against {100 * best:.1f} for the best single model.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
