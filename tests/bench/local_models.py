"""Grade, choose, serve and report, with two real models. The prompts are generated, and the prices made up.

`MODELS_URL` names an OpenAI-compatible server that has `SMALL_MODEL` and `LARGE_MODEL`.
"""

import json
import os
import random
import re
import subprocess

from harness import POINTSMAN, SCRATCH, Json, print_header, print_row, serving, write_config, write_lines

CAPITALS = (
    "France Paris, Japan Tokyo, Italy Rome, Spain Madrid, Egypt Cairo, Germany Berlin, Russia Moscow, China Beijing, "
    "Greece Athens, Norway Oslo, Peru Lima, Kenya Nairobi, Cuba Havana, Poland Warsaw, Austria Vienna, Ireland Dublin, "
    "Portugal Lisbon, Sweden Stockholm, Finland Helsinki, Hungary Budapest, Chile Santiago, Thailand Bangkok, "
    "Iran Tehran, Iraq Baghdad, Denmark Copenhagen, Belgium Brussels, Ghana Accra, Nepal Kathmandu, Canada Ottawa, "
    "Australia Canberra, Turkey Ankara, Vietnam Hanoi, Uruguay Montevideo, Latvia Riga, Senegal Dakar, Jordan Amman"
)
GRADED = 96
BRIEF = "Answer in one short sentence. Do not explain."


def prompts() -> list[Json]:
    random.seed(1)
    places = [pair.split() for pair in CAPITALS.split(", ")]
    rows = [(f"What is the capital of {country}?", capital) for country, capital in places]
    for _ in places:
        a, b, c, d = (random.randint(*span) for span in [(11, 89), (11, 89), (3, 12), (3, 12)])
        rows += [
            (f"What is {a} + {b}?", str(a + b)),
            (f"What is {c} times {d}?", str(c * d)),
            (f"I had {a + c} apples and ate {c}. How many are left?", str(a)),
        ]
    unique = list(dict(rows).items())
    random.shuffle(unique)
    return [{"text": text, "reference": reference} for text, reference in unique]


def main() -> None:
    rows, outcomes = prompts(), SCRATCH / "outcomes.jsonl"
    backends = {
        name: {"url": os.environ["MODELS_URL"], "model": os.environ[f"{name.upper()}_MODEL"], "price": price}
        for name, price in [("small", {"input": 1, "output": 1}), ("large", {"input": 3, "output": 3})]
    }
    choose = {"backends": list(backends), "outcomes": str(outcomes), "quality": 0.95}
    route = {"name": "chat", "choose": choose, "prompt": "brief", "params": {"temperature": 0, "max_tokens": 24}}
    config = write_config({"backends": backends, "prompts": {"brief": BRIEF}, "routes": [route]})

    def run(*arguments: object, store: str) -> None:
        subprocess.run([POINTSMAN, *map(str, arguments), "-c", config, "--store", SCRATCH / store], check=True)

    run("grade", write_lines("graded.jsonl", rows[:GRADED]), "-o", outcomes, "--yes", "-j", 1, store="trial")
    run(
        "grade",
        write_lines("new.jsonl", rows[GRADED:]),
        "-o",
        SCRATCH / "new-outcomes.jsonl",
        "--yes",
        "-j",
        1,
        store="trial",
    )
    run("eval", SCRATCH / "new-outcomes.jsonl", store="trial")
    right = 0
    with serving(config) as gateway:
        for row in rows[GRADED:]:
            reply = json.loads(
                gateway.fetch("/v1/chat/completions", {"messages": [{"role": "user", "content": row["text"]}]})
            )
            answer = reply["choices"][0]["message"]["content"]
            numbers = re.findall(r"\d+", answer)
            right += numbers[-1:] == [row["reference"]] if row["reference"].isdigit() else row["reference"] in answer
    print_header("Served", "Right")
    print_row(len(rows) - GRADED, right)
    run("report", "--by", "backend", store="store")


if __name__ == "__main__":
    main()
