"""What a judge adds. It is scripted, and so an upper bound, unless JUDGE_URL and JUDGE_MODEL name a real one.

With JUDGE_CASES, only that many of the unsure cases of `prompts` are judged, which suits a slow model.
"""

import os
import random
import sys
import time
from pathlib import Path

from harness import Json, evaluate, print_header, print_row, read_config, read_lines, serving, write_config
from scripted_model import perfect_judge

REAL = {
    "url": "${JUDGE_URL}",
    "model": "${JUDGE_MODEL}",
    "api_key": "${JUDGE_API_KEY:-}",
    "flavor": "${JUDGE_FLAVOR:-openai}",
}


def with_judge(config: Json, backend: Json, when: str) -> Path:
    routing = config["routing"] | {"judge": {"backend": "judge", "when": when, "timeout": "10m"}}
    return write_config(config | {"routing": routing, "backends": config["backends"] | {"judge": backend}})


def whole(suite: Path) -> None:
    config, cases = read_config(suite), suite / "cases.jsonl"
    backend = REAL if "JUDGE_URL" in os.environ else perfect_judge(read_lines(cases), config["routing"]["default"])
    for when in ("no judge", "unsure", "always"):
        report = evaluate(write_config(config) if when == "no judge" else with_judge(config, backend, when), cases)
        sent = report["judged"]["cases"] / report["overall"]["cases"]
        print_row(suite.name, when, f"{100 * sent:.1f}", f"{100 * report['overall']['accuracy']:.1f}")


def sampled(suite: Path, count: int) -> None:
    config, cases = read_config(suite), read_lines(suite / "cases.jsonl")
    default = config["routing"]["default"]
    scripted = perfect_judge(cases, default)
    random.Random(1).shuffle(cases)
    with serving(with_judge(config, scripted, "unsure")) as gateway:
        unsure = [case for case in cases if gateway.decide(case["text"])["stage"] == "judge"][:count]
    cells = []
    for backend in (None, scripted, REAL):
        with serving(with_judge(config, backend, "unsure") if backend else write_config(config)) as gateway:
            started, decisions = time.monotonic(), [gateway.decide(case["text"]) for case in unsure]
        right = sum(it["route"] == (case["route"] or default) for it, case in zip(decisions, unsure, strict=True))
        cells.append(f"{100 * right / len(unsure):.0f}")
    verdicts = sum("reasoning" in decision for decision in decisions)
    print_row(suite.name, len(unsure), *cells, verdicts, f"{(time.monotonic() - started) / len(unsure):.1f}")


def main(suites: Path) -> None:
    print(f"Judge: {os.environ.get('JUDGE_MODEL', 'scripted, so these figures are an upper bound')}\n")
    if "JUDGE_CASES" in os.environ:
        print_header("Suite", "Unsure cases", "Right (%): no judge", "scripted", "real", "Verdicts", "Seconds each")
        sampled(suites / "prompts", int(os.environ["JUDGE_CASES"]))
        return
    print_header("Suite", "`when`", "Sent to the judge (%)", "Right (%)")
    for name in ("prompts", "clinc150", "tasks"):
        whole(suites / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
