"""A model whose replies a test scripts. It proves the gateway's logic, and nothing about any model."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def calls(*pairs):
    functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in pairs]
    return {
        "tool_calls": [{"id": f"c{n}", "index": n, "type": "function", "function": f} for n, f in enumerate(functions)]
    }


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


class Model:
    """`script` maps a request to a text or a message."""

    def __init__(self, script):
        self.requests, self.headers = [], []
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                model.requests.append(request)
                model.headers.append(self.headers)
                said = script(request)
                message = {"role": "assistant"} | ({"content": said} if isinstance(said, str) else said)
                key, streams = ("delta", True) if request.get("stream") else ("message", False)
                usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
                choices = [{"index": 0, key: message, "finish_reason": "stop"}]
                body = json.dumps({"id": "c", "created": 1, "model": "scripted", "choices": choices, "usage": usage})
                self.send_response(200)
                self.send_header("content-type", "text/event-stream" if streams else "application/json")
                self.end_headers()
                self.wfile.write((f"data: {body}\n\ndata: [DONE]\n\n" if streams else body).encode())

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/v1"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
