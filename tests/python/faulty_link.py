"""A proxy in front of a real S3 server, which spoils chosen requests."""

import contextlib
import http.client
import re
import threading
import time
import urllib.parse
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULTS = ["an error", "a refusal", "no connection", "a lost reply", "a cut reply", "a delay"]
ERRORS = {"an error": (500, "InternalError"), "a refusal": (403, "AccessDenied")}


def kind_of(method, target, headers, body):
    """The operation, and the table or folder of the store that it is for."""
    if "list-type" in target:
        method = "LIST"
    elif "?delete" in target:
        method = "DELETE"
    elif "range" in headers:
        method = "GET a range"
    deleted = body.decode() if method == "DELETE" else ""
    table = re.search(r"[/=>]prefix/(?:\d+/)?([a-z]+)", urllib.parse.unquote(target) + deleted)
    return method, table[1] if table else "the store"


class Link:
    """`spoil` maps a request's kind to one of `FAULTS`, to "a trickle" of 200 KB a second, or to None."""

    def __init__(self, s3, spoil=lambda _: None):
        self.kinds, self.spoiled = Counter(), 0
        link, far = self, urllib.parse.urlsplit(s3.environment["AWS_ENDPOINT"]).netloc

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                kind = kind_of(self.command, self.path, self.headers, body)
                link.kinds[kind] += 1
                fault = spoil(kind)
                link.spoiled += bool(fault)
                if fault in ERRORS:
                    status, code = ERRORS[fault]
                    error = f"<Error><Code>{code}</Code></Error>".encode()
                    return self.reply(status, [("content-length", len(error))], error)
                if fault == "no connection":
                    return
                time.sleep(0.3 * (fault == "a delay"))
                with contextlib.closing(http.client.HTTPConnection(far)) as connection:
                    connection.request(self.command, self.path, body, dict(self.headers))
                    reply = connection.getresponse()
                    data = reply.read()
                headers = [it for it in reply.getheaders() if it[0].lower() != "transfer-encoding"]
                headers += [("content-length", len(data))] * (reply.getheader("content-length") is None)
                if fault != "a lost reply":
                    self.reply(reply.status, headers, data[: len(data) // 2] if fault == "a cut reply" else data, fault)

            def reply(self, status, headers, data, fault=None):
                with contextlib.suppress(OSError):
                    self.send_response_only(status)
                    for header in headers:
                        self.send_header(*header)
                    self.end_headers()
                    for start in range(0, len(data) * (self.command != "HEAD"), 20_000):
                        self.wfile.write(data[start : start + 20_000])
                        time.sleep(0.1 * (fault == "a trickle" and len(data) > 20_000))

            do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self.server = Server(("127.0.0.1", 0), Handler)
        self.environment = s3.environment | {"AWS_ENDPOINT": f"http://127.0.0.1:{self.server.server_port}"}

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()
