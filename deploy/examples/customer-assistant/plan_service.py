"""The assistant's two tools. Usage: python3 plan_service.py [PORT]"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

COPAY = 15
CLINICS = {"dent": "Harbour Dental", "cardi": "Northgate Heart Centre", "derm": "Elm Street Skin Clinic"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        result: dict[str, object]
        if url.path == "/yearly-cost":
            result = {"total": 12 * float(query["monthly_premium"]) + COPAY * int(query["visits"])}
        else:
            result = {"clinics": [name for stem, name in CLINICS.items() if stem in query["specialty"].lower()]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(result).encode())


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if len(sys.argv) > 1 else 9000), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
