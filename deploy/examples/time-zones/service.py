"""The three time tools. Usage: python3 service.py [PORT]"""

import json
import sys
from collections.abc import Callable
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit
from zoneinfo import ZoneInfo


def now(timezone: str) -> str:
    return f"{datetime.now(ZoneInfo(timezone)):%A %H:%M} in {timezone}"


def difference(first: str, second: str) -> str:
    behind, ahead = (datetime.now(ZoneInfo(zone)).utcoffset() or timedelta() for zone in (first, second))
    return f"{second} is {(ahead - behind) / timedelta(hours=1):+g} hours from {first}"


def convert(time: str, source: str, target: str) -> str:
    hour, minute = map(int, time.split(":"))
    moment = datetime.now(ZoneInfo(source)).replace(hour=hour, minute=minute)
    return f"{time} in {source} is {moment.astimezone(ZoneInfo(target)):%H:%M} in {target}"


TOOLS: dict[str, Callable[..., str]] = {"/time": now, "/difference": difference, "/convert": convert}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer(dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True)))

    def do_POST(self) -> None:
        self.answer(json.loads(self.rfile.read(int(self.headers["content-length"]))))

    def answer(self, arguments: dict[str, str]) -> None:
        # One write, so that the lines of parallel calls stay apart.
        print(f"{json.dumps(arguments)}\n", end="", flush=True)
        try:
            status, text = 200, TOOLS[urlsplit(self.path).path](**arguments)
        except (KeyError, OSError, TypeError, ValueError) as error:
            status, text = 400, str(error)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if len(sys.argv) > 1 else 9000), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
