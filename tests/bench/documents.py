"""Retrieval on a suite of documents, and the answer gate against always sending everything. The model is scripted."""

import csv
import re
import sys
from pathlib import Path

from harness import SCRATCH, Json, evaluate, print_header, print_row, read_lines, serving, wait_until, write_config
from scripted_model import serve

QUOTED = re.compile(r'<(passage|document) [^\n]*?source="([^"]+)"[^\n]*>\n(.*?)\n</\1>', re.S)


def main(suite: Path) -> None:
    cases = read_lines(suite / "cases.jsonl")
    by_text = {case["text"].strip(): case for case in cases}

    def holds(case: Json, source: str, text: str) -> bool:
        return bool(source == case["source"] and case["answer"] in text)

    def reply(request: Json) -> str:
        """Answers only when the answer's text, from the right source, is in the prompt."""
        case, quoted = by_text[request["messages"][-1]["content"]], QUOTED.findall(request["messages"][0]["content"])
        return "Found." if any(holds(case, source, text) for _, source, text in quoted) else "INSUFFICIENT_CONTEXT"

    def config(**settings: object) -> Path:
        backends = {"model": {"url": url, "model": "scripted", "context_window": 1_000_000}}
        route = {"name": "docs", "backend": "model", "knowledge": {"source": "all", "long_context": "model"} | settings}
        return write_config(
            {"backends": backends, "knowledge": {"all": {"paths": str(suite.resolve() / "docs")}}, "routes": [route]}
        )

    url = serve(reply)
    with serving(config()) as gateway:
        wait_until(lambda: "documents are indexed" in gateway.log.read_text())
        found = [
            any(holds(case, each["source"], each["text"]) for each in gateway.decide(case["text"])["passages"])
            for case in cases
        ]
    print(f"The answer, from the right source, is in the top 5 passages for {100 * sum(found) / len(found):.1f}%.\n")
    print_header("Scripted model", "Answered (%)", "Long-context calls", "Prompt tokens")
    # No passage reaches a score of 2, so that gate always takes the long path.
    for name, settings in [("always long context", {"gate": "score", "min_score": 2}), ("`gate: answer`", {})]:
        summary = evaluate(config(**settings), suite / "cases.jsonl", "--output", str(SCRATCH / "answers.csv"))
        with (SCRATCH / "answers.csv").open(encoding="utf-8-sig") as table:
            answered = sum(row["answer"] == "Found." for row in csv.DictReader(table))
        print_row(
            name,
            f"{100 * answered / len(cases):.1f}",
            summary["paths"].get("long_context", 0),
            summary["prompt_tokens"],
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "documents")
