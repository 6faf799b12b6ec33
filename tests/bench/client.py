"""The gateway's own HTTP client beside hyper's pooled one, on the paths of `bench-paths`.

Both gateways are one binary, built with the feature `hyper-client`.
"""

import os
import statistics
import sys
from contextlib import ExitStack
from pathlib import Path

import load
from harness import print_header, print_row, read_config, serving, write_config
from load import on_core
from paths import CASES, ROUNDS, rate


def compare(suite: Path, label: str, mock: str, kind: str) -> list[float]:
    """For each case, the own client's rate over hyper's."""
    config, ratios = write_config(load.with_mock_routes(read_config(suite), mock, kind)), []
    with ExitStack() as stack:
        gateways = [
            stack.enter_context(
                serving(config, client, [*on_core(0), *load.TRUSTING_THE_MOCK, f"POINTSMAN_CLIENT={client}"])
            )
            for client in ("own", "hyper")
        ]
        for case in (case for case in CASES if case.kind == kind):
            # In turns, so that a slow minute of the machine hits both alike.
            rounds = [[rate(it.pid, it.origin + case.path, case.body) for it in gateways] for _ in range(ROUNDS)]
            own, hyper = (statistics.median(each) for each in zip(*rounds, strict=True))
            ratios.append(own / hyper)
            print_row(case.name, label, f"{own:,.0f}", f"{hyper:,.0f}", f"{own / hyper:.2f}")
        if "hyper's client" not in gateways[1].log.read_text():
            raise RuntimeError("this binary lacks the feature `hyper-client`")
    return ratios


def main(suite: Path) -> None:
    os.sched_setaffinity(0, {1})
    print_header("Path", "Backend", "Own client", "hyper", "Ratio")
    with load.mock_backends() as (plain, tls):
        for label, mock in [("plain", plain), ("TLS", tls)]:
            ratios = [ratio for kind in ["large", "stream"] for ratio in compare(suite, label, mock, kind)]
            print_row("Geometric mean", label, "", "", f"{statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "clinc150")
