"""Routing accuracy on a folder of suites, beside the `semantic-router` package. No model is called."""

import sys
from collections import defaultdict
from pathlib import Path

import peer
from harness import PRESETS, Json, evaluate, print_header, print_row, read_config, read_lines, write_config, write_lines

Results = dict[str, list[bool]]

ROWS = [
    ("prompts", "all", ["overall"]),
    ("prompts", "real / in other languages / textbook", ["real", "real_other_language", "textbook"]),
    ("prompts", "none / in other languages", ["none", "none_other_language"]),
    ("clinc150", "best candidate right", ["best_candidate"]),
    ("clinc150", "in scope / out of scope", ["in_scope", "out_of_scope"]),
    ("banking77", "best candidate right", ["best_candidate"]),
    ("sofmattress", "best candidate right", ["best_candidate"]),
    ("sofmattress", "in scope / out of scope", ["in_scope", "out_of_scope"]),
    ("few-routes", "in scope / unrelated", ["in_scope", "out_of_scope"]),
    ("tasks", "its own utterances", ["in_scope"]),
    ("pasted", "request first / last", ["first", "last"]),
    ("dialogues", "follow-ups / switches / asides", ["follow_up", "switch", "aside"]),
    ("multi-intent", "several / one", ["several", "one"]),
]


def shares(report: Json) -> Results:
    named = {name: report[name] for name in ("overall", "best_candidate", "in_scope", "out_of_scope")} | report["tags"]
    return {name: [case < share["right"] for case in range(share["cases"])] for name, share in named.items()}


def peer_results(suite: Path) -> Results:
    config = read_config(suite)
    # The peer has no presets, so it gets their utterances.
    for route in (route for route in config["routes"] if "preset" in route):
        lines = (PRESETS / f"{route['preset']}.txt").read_text().splitlines()
        route |= {"name": route["preset"], "utterances": [line.replace("\\n", "\n") for line in lines]}
    router, results = peer.router(config), defaultdict(list)
    for case in read_lines(suite / "cases.jsonl"):
        chosen = router(case.get("text") or case["messages"][-1]["content"]).name
        expected = case.get("routes") or [case["route"]]
        for name in [
            "overall",
            case.get("tag"),
            *(["out_of_scope"] if expected == [None] else ["in_scope", "best_candidate"]),
        ]:
            results[name].append([chosen] == expected)
    return results


def percentages(runs: list[Results], names: list[str]) -> str:
    pooled = [[result for run in runs for result in run[name]] for name in names]
    return " / ".join(f"{100 * sum(results) / len(results):.1f}" for results in pooled)


def with_presets(names: list[str], cases: Path) -> Results:
    routes = [{"preset": name, "reply": "-"} for name in names] + [{"name": "other", "reply": "-"}]
    return shares(evaluate(write_config({"routing": {"default": "other"}, "routes": routes}), cases))


def main(suites: Path) -> None:
    reports: dict[str, list[Json]] = {}
    peers: dict[str, list[Results]] = {}
    print_header("Suite", "Measure (%)", "Pointsman", "semantic-router")
    for name, measure, keys in ROWS:
        if name not in reports:
            folders = [path.parent for path in sorted((suites / name).rglob("routes.yaml"))]
            reports[name] = [evaluate(folder / "routes.yaml", folder / "cases.jsonl") for folder in folders]
            peers[name] = [peer_results(folder) for folder in folders]
        print_row(name, measure, percentages(list(map(shares, reports[name])), keys), percentages(peers[name], keys))
    tasks = [route["name"] for route in read_config(suites / "tasks")["routes"] if "utterances" in route]
    print_row(
        "tasks", "presets instead", percentages([with_presets(tasks, suites / "tasks/cases.jsonl")], ["in_scope"]), ""
    )
    unrelated = [{"text": case["text"], "route": None} for case in read_lines(suites / "clinc150/cases.jsonl")[::5]]
    rejected = with_presets(["code", "writing"], write_lines("unrelated.jsonl", unrelated))
    print_row(
        "clinc150", "left alone by the presets `code` and `writing`", percentages([rejected], ["out_of_scope"]), ""
    )
    print_row(
        "prompts",
        "wrong at a confidence of 0.95 or more",
        f"{100 - 100 * reports['prompts'][0]['sure']['accuracy']:.1f}",
        "",
    )
    for name in ("prompts", "clinc150", "few-routes"):
        errors = [report["calibration_error"] for report in reports[name]]
        print_row(name, "calibration error (a fraction)", f"{sum(errors) / len(errors):.3f}", "")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
