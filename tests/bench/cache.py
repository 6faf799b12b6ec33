"""The cache by meaning, on pairs that must not hit and on ones that may, beside a plain threshold on the cosine.

The first kind are the suites' requests with one seeded change, and generated pairs. The rewordings are model-written.
"""

import json
import random
import re
import sys
from collections.abc import Callable
from pathlib import Path

import load
from harness import Gateway, print_header, print_row, read_lines, serving, write_config
from near_questions import Pair, generated

PAIRS, THRESHOLDS = 400, [0.9, 0.95]
NUMBER_WORDS = ["two", "three", "four", "five", "six", "ten", "twenty"]
NUMBER = re.compile(rf"\d+|\b(?:{'|'.join(NUMBER_WORDS)})\b")
NAME = re.compile(r"(?<=[a-z] )[A-Z][a-z]{2,}")
VERB = re.compile(r"\b(?:is|are|was|were|can|do|does|did|should|will|has|have)\b")


def changed(texts: list[str], pattern: re.Pattern[str], change: Callable[[str], str]) -> list[Pair]:
    pairs = [(text, pattern.sub(lambda found: change(found[0]), text, count=1)) for text in texts]
    differing = [(text, other) for text, other in pairs if text != other]
    return random.sample(differing, min(PAIRS, len(differing)))


def pairs_from(suites: Path) -> dict[str, list[Pair]]:
    names = ["clinc150", "banking77", "documents"]
    texts = sorted({case["text"] for name in names for case in read_lines(suites / name / "cases.jsonl")})
    all_names = sorted({name for text in texts for name in NAME.findall(text)})
    renamed = changed(texts, NAME, lambda _: random.choice(all_names))
    lines = Path(__file__).with_name("rewordings.tsv").read_text().splitlines()
    return {
        "Another number": changed(
            texts, NUMBER, lambda it: str(int(it) + 1) if it.isdigit() else random.choice(NUMBER_WORDS)
        ),
        "Another name": renamed,
        "The same in lower case": [(text.lower(), other.lower()) for text, other in renamed],
        "A name made longer": changed(texts, NAME, lambda name: f"{random.choice(['New', 'South', 'Saint'])} {name}"),
        "A negation": changed(texts, VERB, lambda verb: verb + random.choice([" not", "n't", " never", " no longer"])),
        **generated(PAIRS),
        "A rewording, which should hit": [(line.split("\t")[0], line.split("\t")[1]) for line in lines],
    }


def hits(gateway: Gateway, pairs: list[Pair], group: str) -> float:
    before = gateway.metric('response_cache_total{outcome="hit"')
    for number, pair in enumerate(pairs):
        for text in pair:
            gateway.fetch("/v1/chat/completions", load.chat(text, user=f"{group} {number}"))
    return gateway.metric('response_cache_total{outcome="hit"') - before


def cosine(gateway: Gateway, pair: Pair) -> float:
    left, right = json.loads(gateway.fetch("/v1/embeddings", {"model": "local", "input": pair}))["data"]
    return float(sum(a * b for a, b in zip(left["embedding"], right["embedding"], strict=True)))


def main(suites: Path) -> None:
    random.seed(1)
    with load.mock_backend() as mock:
        route = {"name": "chat", "backend": "mock", "cache": {"match": "meaning"}}
        with serving(write_config({"backends": {"mock": {"url": f"{mock}/whole"}}, "routes": [route]})) as gateway:
            print_header("The second request has", "Pairs", "Hits (%)", *(f"Cosine of {it}" for it in THRESHOLDS))
            for name, pairs in pairs_from(suites).items():
                cosines = [cosine(gateway, pair) for pair in pairs]
                counts = [hits(gateway, pairs, name), *(sum(it >= least for it in cosines) for least in THRESHOLDS)]
                print_row(name, len(pairs), *(f"{100 * count / len(pairs):.1f}" for count in counts))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
