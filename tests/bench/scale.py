"""Ingestion, memory and search as a knowledge base grows. Its chunks are short runs of the suite's own words."""

import json
import random
import statistics
import sys
import time
from pathlib import Path

from harness import SCRATCH, Gateway, megabytes, print_header, print_row, read_lines, serving, wait_until, write_config

WORDS_IN_CHUNK, CHUNKS_IN_FILE = 16, 100


def write_documents(words: list[str], chunks: int) -> Path:
    folder, draw = SCRATCH / f"documents-{chunks}", random.Random(chunks)
    folder.mkdir()
    for file in range(chunks // CHUNKS_IN_FILE):
        starts = (draw.randrange(len(words) - WORDS_IN_CHUNK) for _ in range(CHUNKS_IN_FILE))
        sections = (
            f"# {file * CHUNKS_IN_FILE + n}\n{' '.join(words[at : at + WORDS_IN_CHUNK])}\n"
            for n, at in enumerate(starts)
        )
        (folder / f"{file}.md").write_text("".join(sections))
    return folder


def search_ms(gateway: Gateway, question: str) -> float:
    started = time.perf_counter()
    if len(gateway.decide(question)["passages"]) != 5:
        raise RuntimeError("the search found too little")
    return 1000 * (time.perf_counter() - started)


def main(suite: Path) -> None:
    words = [word for file in sorted((suite / "docs").iterdir()) for word in file.read_text().split() if word.isalnum()]
    questions = [case["text"] for case in read_lines(suite / "cases.jsonl")[::6]]
    print_header("Chunks", "Ingestion", "For each chunk", "Peak memory", "Median search, with encoding")
    for size in (10_000, 15_000, 100_000):
        knowledge = {"all": {"paths": str(write_documents(words, size))}}
        with serving(
            write_config({"knowledge": knowledge, "routes": [{"name": "a", "knowledge": {"source": "all"}}]}),
            f"store-{size}",
        ) as gateway:
            started = time.monotonic()
            wait_until(lambda: "documents are indexed" in gateway.log.read_text())
            seconds, chunks = (
                time.monotonic() - started,
                json.loads(gateway.fetch("/admin/status"))["knowledge"]["all"]["chunks"],
            )
            search = statistics.median(search_ms(gateway, question) for question in questions)
            print_row(
                chunks,
                f"{seconds:.0f} s",
                f"{1000 * seconds / chunks:.1f} ms",
                f"{megabytes(gateway.pid, 'VmHWM'):.0f} MB",
                f"{search:.1f} ms",
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "documents")
