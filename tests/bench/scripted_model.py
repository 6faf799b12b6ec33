"""A local endpoint whose replies a function writes. Figures made with it say nothing about any real model."""

import json
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import Json


def serve(reply: Callable[[Json], str]) -> str:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            usage = {"prompt_tokens": sum(len(message["content"]) for message in request["messages"]) // 4}
            choice = {"message": {"role": "assistant", "content": reply(request)}, "finish_reason": "stop"}
            body = json.dumps({"choices": [choice], "usage": usage}).encode()
            self.send_response(200)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


def fingerprint(text: str) -> str:
    """The judge is shown only the ends of a long message."""
    return text[:400] + text[-400:]


def perfect_judge(cases: list[Json], default: str) -> Json:
    """A backend that is right whenever the right route is on its shortlist."""
    labels = {fingerprint(case["text"]): case["route"] or default for case in cases}

    def reply(request: Json) -> str:
        shortlist = request["response_format"]["json_schema"]["schema"]["properties"]["route"]["enum"]
        right = labels.get(fingerprint(json.loads(request["messages"][-1]["content"])["latest_message"]))
        route, confidence = (right, 1) if right in shortlist else (shortlist[0], 0.6)
        return json.dumps({"route": route, "confidence": confidence, "reasoning": ""})

    return {"url": serve(reply), "model": "scripted"}
