"""Other encoders' memory and accuracy, and whether every set of instructions that this CPU has decides alike."""

import json
import sys
from pathlib import Path

import load
from harness import Json, evaluate, megabytes, print_header, print_row, read_config, read_lines, serving, write_config

MODELS = [
    "Xenova/all-MiniLM-L6-v2",
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "paraphrase-multilingual-MiniLM-L12-v2",
]
# With the flag by which Linux shows that the CPU has them.
INSTRUCTIONS = {"avx512-vnni": "avx512_vnni", "avx2": "avx2", "arm-dot": "asimddp", "portable": "processor"}
SUITES = [
    "prompts",
    "departments",
    "clinc150",
    "banking77",
    "sofmattress",
    "tasks",
    "pasted",
    "dialogues",
    "multi-intent",
]


def models(suite: Path) -> None:
    print_header("Encoder", "Right on prompts (%)", "Peak memory of a first start and all cases (MB)", "At the end")
    for model in MODELS:
        config = write_config(read_config(suite) | {"encoder": {"model": model}})
        with serving(config, store=model.replace("/", "-")) as gateway:
            for case in read_lines(suite / "cases.jsonl"):
                gateway.decide(case["text"])
            memory = [f"{megabytes(gateway.pid, field):.0f}" for field in ("VmHWM", "VmRSS")]
        print_row(model, f"{100 * evaluate(config, suite / 'cases.jsonl')['overall']['accuracy']:.1f}", *memory)


def decisions(suite: Path, instructions: str) -> list[Json]:
    """Each case's route and confidence. The store is new, so the utterances are encoded with these instructions too."""
    forced = ["env", f"POINTSMAN_INSTRUCTIONS={instructions}"]
    with serving(suite / "routes.yaml", f"{suite.name}-{instructions}", forced) as gateway:
        cases = read_lines(suite / "cases.jsonl")
        bodies = [{"messages": case["messages"]} if "messages" in case else load.chat(case["text"]) for case in cases]
        answers = [json.loads(gateway.fetch("/v1/route", body)) for body in bodies]
    return [(answer["route"], answer["confidence"]) for answer in answers]


def agreement(suites: Path) -> None:
    flags = Path("/proc/cpuinfo").read_text().split()
    offered = [name for name, flag in INSTRUCTIONS.items() if flag in flags]
    made = {name: [each for suite in SUITES for each in decisions(suites / suite, name)] for name in offered}
    print_header("Instructions", "Decisions", f"With the route and confidence of {offered[0]} (%)")
    for name in offered[1:]:
        same = sum(own == other for own, other in zip(made[name], made[offered[0]], strict=True))
        print_row(name, len(made[name]), f"{100 * same / len(made[name]):.2f}")


if __name__ == "__main__":
    models(Path(sys.argv[1]) / "prompts")
    print()
    agreement(Path(sys.argv[1]))
