"""Accuracy on routes that users write: by description, with utterances, with a teacher, and after `tune`.

The teacher is scripted. It writes what `written/` holds, and looks labels up. `TEACHER_URL` and `TEACHER_MODEL` name
an OpenAI-compatible server whose real model is then tried as the teacher too.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import scripted_model
import yaml
from harness import POINTSMAN, SCRATCH, Json, print_header, print_row, read_lines, write_config, write_lines

WRITTEN = Path(__file__).with_name("written")
DESCRIBED = {"departments": "described.yaml", "domains": "routes.yaml", "subjects": "routes.yaml"}
WRONG_SHARE = 0.05


def written_examples(suite: str) -> list[Json]:
    """As cases. A near miss belongs to the default."""
    routes = yaml.safe_load((WRITTEN / f"{suite}.yaml").read_text())
    messages = [{"text": text, "route": route} for route, own in routes.items() for text in own["messages"]]
    return messages + [{"text": text, "route": None} for own in routes.values() for text in own["near_misses"]]


def noisy_labels(folder: Path) -> list[Json]:
    rows = read_lines(folder / "traffic.jsonl")
    routes = sorted({row["route"] for row in rows}, key=str)
    chance = random.Random(1)
    for row in chance.sample(rows, int(WRONG_SHARE * len(rows))):
        row["route"] = chance.choice([route for route in routes if route != row["route"]])
    return rows


def scripted_teacher(folder: Path, default: str) -> Json:
    written = yaml.safe_load((WRITTEN / f"{folder.name}.yaml").read_text())
    known = written_examples(folder.name) + (noisy_labels(folder) if (folder / "traffic.jsonl").exists() else [])
    labels = {scripted_model.fingerprint(row["text"].strip()): row["route"] or default for row in known}

    def reply(request: Json) -> str:
        asked = json.loads(request["messages"][-1]["content"])
        if "route" in asked:
            return json.dumps(written[asked["route"]["name"]])
        return json.dumps({"route": labels[scripted_model.fingerprint(asked["message"].strip())]})

    return {"url": scripted_model.serve(reply), "model": "scripted"}


def with_teacher(config: Json, backend: Json) -> Json:
    routing = config["routing"] | {"teacher": "teacher"}
    return config | {"routing": routing, "backends": config["backends"] | {"teacher": backend}}


def with_ten_utterances(config: Json, suite: str, keeps_descriptions: bool) -> Json:
    written = yaml.safe_load((WRITTEN / f"{suite}.yaml").read_text())
    routes = [dict(route) for route in config["routes"]]
    for route in (route for route in routes if route.get("name") in written):
        route["utterances"] = written[route["name"]]["messages"][:20:2]
        if not keeps_descriptions:
            del route["description"]
    return config | {"routes": routes}


def regrouped(folder: Path, grouping: Json) -> tuple[Json, Path]:
    """A config of described routes, and a folder of this suite's cases under those routes."""
    routes = grouping["routes"]
    homes = {label: name for name, route in routes.items() for label in route["takes"]}
    homes |= dict.fromkeys(grouping["unrelated"])
    known = [case for case in read_lines(folder / "cases.jsonl") if case[grouping["label"]] in homes]
    (SCRATCH / folder.name).mkdir()
    cases = [{"text": case["text"], "route": homes[case[grouping["label"]]]} for case in known]
    listed = [{"name": name, "description": route["description"], "reply": "-"} for name, route in routes.items()]
    config = {"routing": {"default": "other"}, "routes": [*listed, {"name": "other", "reply": "-"}]}
    return config, write_lines(f"{folder.name}/cases.jsonl", cases).parent


def measure(label: str, folder: Path, config: Json, *before: str, may_fail: bool = False) -> None:
    """On a new store, after the command `before`."""
    options = ["-c", str(write_config(config)), "--store", tempfile.mkdtemp(dir=SCRATCH)]
    if before:
        subprocess.run([POINTSMAN, *before, *options], stdout=sys.stderr, check=not may_fail)
    command = [POINTSMAN, "eval", "--json", str(folder / "cases.jsonl"), *options]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    shares = [report["overall"], report["tags"].get("legal"), report["out_of_scope"], report["confident"]]
    print_row(label, folder.name, *[f"{100 * share['accuracy']:.1f}" if share else "" for share in shares])


def main(suites: Path) -> None:
    print_header("The routes have", "Suite", "Right (%)", "Legal posts", "Of no route", "At a confidence of 0.9")
    company = suites / "departments"
    measure("A description and five utterances", company, yaml.safe_load((company / "routes.yaml").read_text()))
    for suite, file in DESCRIBED.items():
        folder = suites / suite
        config = yaml.safe_load((folder / file).read_text())
        taught = with_teacher(config, scripted_teacher(folder, config["routing"]["default"]))
        measure("A description", folder, config)
        measure("Ten utterances", folder, with_ten_utterances(config, suite, keeps_descriptions=False))
        measure("Both", folder, with_ten_utterances(config, suite, keeps_descriptions=True))
        measure("A description and a scripted teacher", folder, taught, "examples", "write")
        if (folder / "traffic.jsonl").exists():
            measure("A description and `tune`", folder, taught, "tune", str(folder / "traffic.jsonl"), "--yes")
        if "TEACHER_URL" in os.environ:
            real = {"provider": "vllm", "url": os.environ["TEACHER_URL"], "model": os.environ["TEACHER_MODEL"]}
            label = f"A description and {real['model']}"
            measure(label, folder, with_teacher(config, real), "examples", "write", may_fail=True)
    for suite, grouping in yaml.safe_load((WRITTEN / "regrouped.yaml").read_text()).items():
        config, folder = regrouped(suites / suite, grouping)
        measure("A description", folder, config)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
