"""Fits the numbers of src/routing/constants.rs to the suites, and says what each earns. `--write` rewrites that file.

Each constant is tried a step up, a step down and, if it is a weight, at zero. The moves that help are then applied
in turn. To cross-validate, that choice is made again without each suite, and scored on that suite alone.
"""

import json
import re
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

import yaml
from harness import POINTSMAN, PRESETS, SCRATCH, Json, print_header, print_row, read_config, read_lines, write_lines
from own_routes import DESCRIBED, noisy_labels, written_examples

SOURCE = Path(__file__).parents[2] / "src/routing/constants.rs"
WORKBENCH = Path(POINTSMAN).with_name("workbench")
Name = tuple[str, str]
Values = dict[Name, float]
Scores = dict[str, float]

STEP = 1.25
# No suite measures what these groups are for.
CHOSEN = {"caution", "vetting"}
# A move must add this many points to the mean of the suites, or it may be chance.
MIN_GAIN = 0.04
# Zero would break these, and not switch them off.
NOT_WEIGHTS = re.compile("sharpness|ridge|steepness|claimed|cohesion|ramp|clear|switch_margin|follows")

# What is measured on each config, with the least that is acceptable, in percent. A shortfall counts several times.
SHORTFALL_WEIGHT = 3
CALIBRATION_WEIGHT = 0.25
FLOORS: dict[str, Scores] = {
    "prompts": {"overall": 86, "real": 84, "real_other_language": 78, "none_other_language": 88, "calibration": 95},
    "prompts beside narrow routes": {"broad": 86, "narrow": 90},
    "prompts on the utterances of tasks": {"overall": 59},
    "clinc150 before prose": {"out_of_scope": 88},
    "clinc150": {"best_candidate": 89.6, "in_scope": 87.8, "out_of_scope": 80.6},
    "clinc150 before broad routes": {"out_of_scope": 90},
    "banking77": {"best_candidate": 86.4, "in_scope": 85},
    "sofmattress": {"best_candidate": 78.7, "in_scope": 72.2, "out_of_scope": 70},
    "few-routes": {"in_scope": 94, "out_of_scope": 93.5},
    "tasks": {"in_scope": 72.5},
    "tasks with presets": {"in_scope": 86.2},
    "pasted": {"first": 92, "last": 90},
    "dialogues": {"follow_up": 88.2, "switch": 95.5, "aside": 75},
    "multi-intent": {"several": 85.7, "one": 94.8},
    "departments": {"overall": 80, "legal": 68, "none": 85},
    "departments described": {"overall": 68, "none": 85},
    "departments taught": {"overall": 86, "legal": 80, "none": 85},
    "domains": {"overall": 62},
    "domains taught": {"overall": 76},
    "domains tuned": {"overall": 86},
    "subjects": {"overall": 62},
    "subjects taught": {"overall": 76},
    "subjects tuned": {"overall": 84},
}
SUITES = sorted({name.split()[0] for name in FLOORS})


def read_values() -> Values:
    groups = re.findall(r"^    (\w+): For\w+ \{(.*?)^    \}", SOURCE.read_text(), re.MULTILINE | re.DOTALL)
    found = [(group, re.findall(r"(\w+) = ([\d.]+),", body)) for group, body in groups if group not in CHOSEN]
    return {(group, name): float(value) for group, listed in found for name, value in listed}


def write_values(values: Values) -> None:
    text = SOURCE.read_text()
    for (group, name), value in values.items():
        text = re.sub(rf"(    {group}: For.*? {name} = )[\d.]+", rf"\g<1>{value}", text, count=1, flags=re.DOTALL)
    SOURCE.write_text(text)


class Run:
    """One config with its cases, kept open so that no text is encoded twice."""

    def __init__(self, name: str, config: Json, cases: list[Json], labels: Sequence[Json] = ()) -> None:
        own = f"run-{len(list(SCRATCH.glob('*.yaml')))}"
        (SCRATCH / f"{own}.yaml").write_text(json.dumps(config))
        files = [write_lines(f"{own}.{at}.jsonl", rows) for at, rows in enumerate([cases, labels]) if rows]
        self.process = subprocess.Popen(
            [WORKBENCH, "try-constants", SCRATCH / f"{own}.yaml", *files],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        fields = {"topics": ["utterances", "description"], "kinds": ["preset"], "reading": ["backend"]}
        fields["broad"] = fields["topics"]
        used = {field for route in config["routes"] for field in route}
        self.groups = {group for group, own in fields.items() if used.intersection(own)}
        self.name = name
        self.known: dict[str, Scores] = {}

    def figures(self, values: Values) -> Scores:
        line = json.dumps(
            {it: {name: values[group, name] for group, name in values if group == it} for it in self.groups}
        )
        if line not in self.known:
            assert self.process.stdin and self.process.stdout
            print(line, file=self.process.stdin, flush=True)
            report = json.loads(self.process.stdout.readline())
            shares = report | report["tags"] | {"calibration": {"accuracy": 1 - report["calibration_error"]}}
            self.known[line] = {it: 100 * shares[it]["accuracy"] for it in [*FLOORS[self.name], "calibration"]}
        return self.known[line]


def start_runs(suites: Path) -> list[Run]:
    def of(folder: Path) -> tuple[Json, list[Json]]:
        return read_config(folder), read_lines(folder / "cases.jsonl")

    runs = [Run(name, *of(path.parent)) for name in SUITES for path in sorted((suites / name).rglob("routes.yaml"))]
    for suite, file in DESCRIBED.items():
        described = yaml.safe_load((suites / suite / file).read_text())
        own_cases = of(suites / suite)[1]
        runs.append(Run(f"{suite} taught", described, own_cases, written_examples(suite)))
        if f"{suite} described" in FLOORS:
            runs.append(Run(f"{suite} described", described, own_cases))
        if f"{suite} tuned" in FLOORS:
            runs.append(Run(f"{suite} tuned", described, own_cases, noisy_labels(suites / suite)[:500]))
    tasks, cases = of(suites / "tasks")
    # The 80 cases of `tasks` alone would let a move in by chance.
    runs.append(Run("prompts on the utterances of tasks", tasks, of(suites / "prompts")[1]))
    # Each further window of a long text is a chance of a false match.
    paragraphs = [it for path in sorted((suites / "documents/docs").iterdir()) for it in path.read_text().split("\n\n")]
    prose = [{"text": paragraph, "route": None} for paragraph in paragraphs if len(paragraph.split()) > 40]
    runs.append(Run("clinc150 before prose", read_config(suites / "clinc150"), prose))
    tasks["routes"] = [
        {"preset": it["name"], "backend": "model"} if "utterances" in it else it for it in tasks["routes"]
    ]
    (prompts, broad), (narrow, own) = of(suites / "prompts"), of(suites / "few-routes/01")
    prompts["routes"] += [route for route in narrow["routes"] if "utterances" in route]
    mixed = [case | {"tag": "broad"} for case in broad] + [case | {"tag": "narrow"} for case in own if case["route"]]
    # Broad routes with many utterances of their own must leave everyday requests alone.
    written = [
        {"name": name, "backend": "model", "utterances": (PRESETS / f"{name}.txt").read_text().split("\n")[:60]}
        for name in ("code", "writing")
    ]
    everyday = [case | {"route": None} for case in of(suites / "clinc150")[1][::5]]
    runs.append(
        Run(
            "clinc150 before broad routes",
            prompts | {"routes": [*written, {"name": "unmatched", "backend": "model"}]},
            everyday,
        )
    )
    return [*runs, Run("tasks with presets", tasks, cases), Run("prompts beside narrow routes", prompts, mixed)]


def figures(runs: list[Run], values: Values, suites: Sequence[str] = SUITES) -> dict[str, Scores]:
    runs = [run for run in runs if run.name.split()[0] in suites]
    with ThreadPoolExecutor(3) as pool:
        each = list(zip(runs, pool.map(lambda run: run.figures(values), runs), strict=True))
    return {
        it.name: {measure: mean(own[measure] for run, own in each if run.name == it.name) for measure in measured}
        for it, measured in each
    }


def points(runs: list[Run], values: Values, suites: Sequence[str] = SUITES) -> float:
    def of(name: str, own: Scores) -> float:
        each = [own[it] - SHORTFALL_WEIGHT * max(0, floor - own[it]) for it, floor in FLOORS[name].items()]
        return mean(each) - CALIBRATION_WEIGHT * (100 - own["calibration"])

    return mean(of(name, own) for name, own in figures(runs, values, suites).items())


def steps(name: Name, value: float) -> list[float]:
    return [float(f"{value * factor:.3g}") for factor in (1 / STEP, STEP)] + [0.0] * (not NOT_WEIGHTS.search(name[1]))


def fit(runs: list[Run], start: Values, suites: Sequence[str]) -> Values:
    """The best moves first, each kept only if it still helps beside the others."""
    gains = {(name, it): points(runs, start | {name: it}, suites) for name in start for it in steps(name, start[name])}
    values, best = start, points(runs, start, suites)
    for name, value in sorted((move for move in gains if gains[move] >= best + MIN_GAIN), key=lambda it: -gains[it]):
        if values[name] == start[name] and (score := points(runs, values | {name: value}, suites)) >= best + MIN_GAIN:
            values, best = values | {name: value}, score
    return values


def main(folder: Path, options: list[str]) -> None:
    runs, start = start_runs(folder), read_values()
    print_header("Constant", "Value", "Points gained a step down", "a step up", "at zero")
    for name, value in start.items():
        gains = [f"{points(runs, start | {name: it}) - points(runs, start):+.2f}" for it in steps(name, value)]
        print_row(".".join(name), value, *[*gains, ""][:3])
    fitted = fit(runs, start, SUITES)
    print("\nMoves:", {".".join(name): value for name, value in fitted.items() if value != start[name]}, "\n")
    if "--write" in options:
        write_values(fitted)
    print_header("Config", "Measures (%)", "As it stands", "Fitted on all suites", "Fitted on the others")
    for suite in SUITES:
        others = fit(runs, start, [other for other in SUITES if other != suite])
        columns = [figures(runs, values, [suite]) for values in (start, fitted, others)]
        for config in columns[0]:
            cells = [" / ".join(f"{column[config][it]:.1f}" for it in FLOORS[config]) for column in columns]
            print_row(config, " / ".join(FLOORS[config]), *cells)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
