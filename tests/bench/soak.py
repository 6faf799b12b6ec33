"""Memory over ten minutes of agents' turns in each protocol, to a backend behind TLS, with a reload every 20 s."""

import os
import subprocess
import sys
import time
from pathlib import Path

import load
from harness import Json, megabytes, print_header, print_row, read_config, serving, write_config
from load import CHAT, MESSAGES, RESPONSES, chat
from turns import agent_turn

MINUTES = int(os.environ.get("MINUTES", 10))
FIELDS: list[Json] = [{}, {"model": "stream", "stream": True}]
TRAFFIC = [
    *(
        (path, agent_turn(api, **fields), 2)
        for api, path in [("chat", CHAT), ("responses", RESPONSES), ("messages", MESSAGES)]
        for fields in FIELDS
    ),
    (CHAT, agent_turn("chat", "what is the weather in @@"), 2),
    (CHAT, chat("what is the weather in @@"), 2),
]


def main(suite: Path) -> None:
    print_header("Minute", "Requests so far", "Resident memory, the highest of 3 readings")
    with load.mock_backends() as (_, mock):
        config = load.with_mock_routes(read_config(suite), mock, "large")
        with serving(write_config(config), prefix=load.TRUSTING_THE_MOCK) as gateway:
            commands = [load.wrk_command(gateway.origin + path, body, n, MINUTES * 60) for path, body, n in TRAFFIC]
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
