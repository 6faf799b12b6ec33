"""Retrieval on a suite of documents, and the answer gate against always sending everything. The model is scripted."""

import csv
import html
import re
import sys
from pathlib import Path

import printed
from harness import SCRATCH, Json, evaluate, print_header, print_row, read_lines, serving, wait_until, write_config
from scripted_model import serve

QUOTED = re.compile(r'<(passage|document) [^\n]*?source="([^"]+)"[^\n]*>\n(.*?)\n</\1>', re.S)


def print_to_pdf(articles: Path) -> Path:
    (folder := SCRATCH / "printed").mkdir()
    for article in articles.iterdir():
        blocks = [html.escape(block) for block in article.read_text().split("\n\n")]
        body = "".join(f"<h1>{it.lstrip('# ')}</h1>" if it.startswith("#") else f"<p>{it}</p>" for it in blocks)
        (page := SCRATCH / "page.html").write_text(f'<!doctype html><meta charset="utf-8">{body}')
        printed.chromium(page, folder / f"{article.stem}.pdf")
    return folder


def main(suite: Path) -> None:
    cases, articles = read_lines(suite / "cases.jsonl"), suite.resolve() / "docs"
    by_text = {case["text"].strip(): case for case in cases}

    def holds(case: Json, source: str, text: str) -> bool:
        return Path(source).stem == Path(case["source"]).stem and case["answer"] in text

    def reply(request: Json) -> str:
        """Answers only when the answer's text, from the right source, is in the prompt."""
        case, quoted = by_text[request["messages"][-1]["content"]], QUOTED.findall(request["messages"][0]["content"])
        return "Found." if any(holds(case, source, text) for _, source, text in quoted) else "INSUFFICIENT_CONTEXT"

    def config(folder: Path, **settings: object) -> Path:
        backends = {"model": {"url": url, "model": "scripted", "context_window": 1_000_000}}
        route = {"name": "docs", "backend": "model", "knowledge": {"source": "all", "long_context": "model"} | settings}
        return write_config({"backends": backends, "knowledge": {"all": {"paths": str(folder)}}, "routes": [route]})

    url = serve(reply)
    print_header("Articles", "The answer, from the right source, is in the top 5 passages (%)")
    for name, folder in [("Markdown", articles), ("Printed to PDF by Chromium", print_to_pdf(articles))]:
        with serving(config(folder)) as gateway:
            wait_until(lambda: "documents are indexed" in gateway.log.read_text())
            found = [
                any(holds(case, each["source"], each["text"]) for each in gateway.decide(case["text"])["passages"])
                for case in cases
            ]
        print_row(name, f"{100 * sum(found) / len(found):.1f}")
    print()
    print_header("Scripted model", "Answered (%)", "Long-context calls", "Prompt tokens")
    # No passage reaches a score of 2, so that gate always takes the long path.
    for name, settings in [("always long context", {"gate": "score", "min_score": 2}), ("`gate: answer`", {})]:
        summary = evaluate(
            config(articles, **settings), suite / "cases.jsonl", "--output", str(SCRATCH / "answers.csv")
        )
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
