"""What a judge adds. It is scripted, and so an upper bound, unless JUDGE_URL and JUDGE_MODEL name a real one."""

import os
import sys
from pathlib import Path

from harness import evaluate, print_header, print_row, read_config, read_lines, write_config
from scripted_model import perfect_judge

REAL = {
    "url": "${JUDGE_URL}",
    "model": "${JUDGE_MODEL}",
    "api_key": "${JUDGE_API_KEY:-}",
    "flavor": "${JUDGE_FLAVOR:-openai}",
}


def main(suites: Path) -> None:
    is_real = "JUDGE_URL" in os.environ
    print(f"Judge: {os.environ['JUDGE_MODEL'] if is_real else 'scripted, so these figures are an upper bound'}\n")
    print_header("Suite", "`when`", "Sent to the judge (%)", "Right (%)")
    for name in ("clinc150", "tasks"):
        config, cases = read_config(suites / name), suites / name / "cases.jsonl"
        config["backends"]["judge"] = (
            REAL if is_real else perfect_judge(read_lines(cases), config["routing"]["default"])
        )
        for when in ("no judge", "unsure", "always"):
            if when != "no judge":
                config["routing"]["judge"] = {"backend": "judge", "when": when, "timeout": "10m"}
            report = evaluate(write_config(config), cases)
            sent = report["judged"]["cases"] / report["overall"]["cases"]
            print_row(name, when, f"{100 * sent:.1f}", f"{100 * report['overall']['accuracy']:.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
