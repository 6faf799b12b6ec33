"""Memory over ten minutes of pinned, streamed, long and never-seen requests, with a reload every 20 s."""

import subprocess
import sys
import time
from pathlib import Path

import load
from harness import megabytes, print_header, print_row, read_config, serving, write_config
from load import chat

MINUTES = 10
TRAFFIC = [
    (chat("hello", "route/to-whole"), 1),
    (chat("hello", "stream", stream=True), 1),
    (chat("a line of an agent's log\n" * 8000, "large"), 1),
    (chat("what is the weather in @@"), 4),
]


def main(suite: Path) -> None:
    print_header("Minute", "Requests so far", "Resident memory, the highest of 3 readings")
    with load.mock_backend() as mock:
        config = load.with_mock_routes(read_config(suite), mock)
        with serving(write_config(config)) as gateway:
            commands = [
                load.wrk_command(f"{gateway.origin}/v1/chat/completions", *kind, MINUTES * 60) for kind in TRAFFIC
            ]
            clients = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
            for minute in range(MINUTES):
                readings = []
                for step in range(3):
                    config["routes"][-1]["utterances"] = [f"edit number {3 * minute + step}"]
                    write_config(config)
                    time.sleep(19.9)
                    readings.append(megabytes(gateway.pid))
                    # The log would fill the disk.
                    gateway.log.write_text("")
                print_row(minute + 1, f"{gateway.metric('requests_total'):,.0f}", f"{max(readings):.0f} MB")
            for client in clients:
                load.read_load(client.communicate()[0])


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "clinc150")
